"""Apple's CreateML JSON, which Roboflow and labelImg write too. A box is its centre and its size, in pixels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.sources.files.json_stream import JsonStream
from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, corners, member, numbers
from packtool.sources.splits import Fault
from packtool.sources.tables.boxes import as_corners

_NAME_KEYS, _OBJECT_KEYS = ("image", "imagefilename", "imageFilename"), ("annotations", "annotation")


def _annotation(item: dict[str, Any], name: str, spot: str) -> Annotation:
    objects = member(item, next(filter(item.__contains__, _OBJECT_KEYS), _OBJECT_KEYS[0]), list, spot)
    written = [
        [member(each, "coordinates", dict, spot).get(key) for key in ("x", "y", "width", "height")] for each in objects
    ]
    boxes = as_corners(numbers(written, (4,), spot, "coordinates with x, y, width and height"), "cxcywh")
    return Annotation((name,), spot, corners(np.asarray(boxes)), [member(each, "label", str, spot) for each in objects])


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    with TextFile(reading.file, reading.limit_bytes).open() as text:
        stream = JsonStream(text)
        for at, item in enumerate(stream.items()):
            spot = f"[{at}]"
            names = [item[key] for key in _NAME_KEYS if isinstance(item, dict) and isinstance(item.get(key), str)]
            try:
                if not names:
                    raise Malformed(spot, "it has no text under the key 'image'")
                yield _annotation(item, names[0], spot)
            except Malformed as error:
                yield reading.fault(names[0] if names else spot, error)
        stream.end()


_SIGN = r'(?s)\A\s*\[.*?"annotations?"\s*:\s*\[\s*(?:\]|\{.{0,400}?"coordinates"\s*:\s*\{)'
JSON = Layout("CreateML", ".json", _SIGN, _read, is_per_image=False, boxes_on="upright", lists_every_image=False)
