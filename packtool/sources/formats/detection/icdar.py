"""ICDAR's text detection, which SROIE and others follow: four corners and a transcription, with commas between them.

The one class is `text`, `flags` marks the text `###`, and transcriptions are left out.
"""

from collections.abc import Iterator

import numpy as np

from packtool.images.geometry import bounding_boxes
from packtool.sources.files.text import lines_of, read_text
from packtool.sources.formats.detection import shapes, turned_boxes
from packtool.sources.formats.detection.annotation import TURNED, Annotation, Layout, Reading, numbers
from packtool.sources.formats.detection.turned_boxes import ROTATED

_ILLEGIBLE = "###"


def _read(reading: Reading) -> Iterator[Annotation]:
    outlines, flags = [], []
    for number, line in enumerate(map(str.strip, lines_of(read_text(reading.file, reading.limit_bytes))), 1):
        if line.strip(","):
            cells = line.rstrip(",").split(",")
            outlines.append(numbers([cells[:8]], (8,), f"line {number:,}", "eight numbers, and then the text")[0])
            flags.append(cells[-1].strip() == _ILLEGIBLE)
    reading.report.read_as("boxes", TURNED)
    reading.report.leave_out("transcription(s)", count=flags.count(False))
    masks = [shapes.of_polygons([outline], "") for outline in outlines] if reading.options.keeps("masks") else None
    corners = np.reshape(outlines, (-1, 4, 2))
    boxes = bounding_boxes(corners)
    turned_boxes.tell_left_out(corners, reading.report)
    yield Annotation(
        (reading.reference, reading.reference.replace("gt_", "", 1)),
        "",
        boxes,
        ["text"] * len(outlines),
        flags=np.array(flags, bool),
        shapes=None if masks is None else shapes.ObjectShapes(tuple(masks)),
        turned=turned_boxes.kept(boxes, corners) if reading.options.keeps(ROTATED) else None,
    )


_SIGN = r"(?m)^(?:-?[\d.]+ ?, ?){8}(?:[^\W\d]|#)"
TEXT = Layout("ICDAR", ".txt", _SIGN, _read, is_per_image=True, boxes_on="stored", flags_mean="difficult")
CSV = TEXT._replace(extension=".csv")
