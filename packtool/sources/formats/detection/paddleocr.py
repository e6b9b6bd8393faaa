"""PaddleOCR's text detection, as PPOCRLabel writes it: an image's path, a tab, and a JSON list of its outlines.

It is read as ICDAR's is. `flags` marks `difficult`, and the texts `###` and `*`. `key_cls` is not read.
"""

import json
import re
from collections.abc import Iterator

import numpy as np

from packtool.errors import printable
from packtool.sources.files.text import Malformed, TextFile, json_faults
from packtool.sources.formats.detection import shapes, turned_boxes
from packtool.sources.formats.detection.annotation import AROUND, Annotation, Layout, Reading, member, numbers
from packtool.sources.formats.detection.turned_boxes import ROTATED
from packtool.sources.splits import Fault

_ILLEGIBLE = ("###", "*")
_LINE = re.compile(r"(.*?\S)\s+(\[\s*(?:\{.*|\]))")


def _annotation(name: str, listed: str, number: int, reading: Reading) -> Annotation:
    spot = f"line {number:,}"
    with json_faults(number - 1):
        texts = json.loads(listed, strict=False)
    outlines = [numbers(member(each, "points", list, spot), (2,), spot, "a list of points") for each in texts]
    if any(len(outline) < 2 for outline in outlines):
        raise Malformed(spot, "an outline has fewer than two points")
    flags = [each.get("transcription") in _ILLEGIBLE or each.get("difficult") is True for each in texts]
    reading.report.leave_out("transcription(s)", count=len(texts))
    boxes = np.reshape(list(map(turned_boxes.box_around, outlines)), (-1, 4))
    masks = [shapes.of_polygons([each.ravel()], spot) for each in outlines] if reading.options.keeps("masks") else None
    own = None if masks is None else shapes.ObjectShapes(tuple(masks))
    turned_boxes.tell_left_out(list(filter(turned_boxes.has_four_corners, outlines)), reading.report)
    turned = turned_boxes.kept(boxes, outlines) if reading.options.keeps(ROTATED) else None
    return Annotation(
        (name,), spot, boxes, ["text"] * len(texts), flags=np.array(flags, bool), shapes=own, turned=turned
    )


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    reading.report.read_as("boxes", AROUND)
    for number, line in enumerate(map(str.strip, TextFile(reading.file, reading.limit_bytes).lines()), 1):
        if parts := _LINE.fullmatch(line):
            try:
                yield _annotation(parts[1], parts[2], number, reading)
            except Malformed as error:
                yield reading.fault(parts[1], error)
        elif line:
            cause = f"it should be an image's name and a JSON list, and is {printable(line[:40])}"
            yield reading.fault(line.partition("\t")[0], Malformed(f"line {number:,}", cause))


_SIGN = r'\w\s+\[\s*\{(?=[^\n{}]*"transcription")[^\n{}]*"points"'
TEXT = Layout(
    "PaddleOCR",
    ".txt",
    _SIGN,
    _read,
    is_per_image=False,
    boxes_on="upright",
    lists_every_image=False,
    flags_mean="difficult",
)
