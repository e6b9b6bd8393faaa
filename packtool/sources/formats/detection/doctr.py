"""docTR's two layouts: an `x.jpg.json` for each image, and one `labels.json` for them all.

They also give the field `polygons`, and `flags` marks `boxes_3`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable
from packtool.images.geometry import bounding_boxes
from packtool.sources.files.text import Malformed, read_json
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, member, numbers
from packtool.sources.splits import Fault

_CLASS = "words"


def _polygons(value: Any, spot: str) -> Array:
    return numbers(value, (4, 2), spot, "a list of polygons of four [x, y] points")


def _read_page(reading: Reading) -> Iterator[Annotation]:
    content, keys = read_json(reading.file, reading.limit_bytes), ("boxes_1", "boxes_2", "boxes_3")
    groups = [_polygons(member(content, key, list), f"key {key}") for key in keys]
    polygons = np.concatenate(groups)
    is_doubtful = np.arange(len(polygons)) >= len(polygons) - len(groups[2])
    reading.classes[:] = [_CLASS]
    yield Annotation(
        (reading.reference,), "", bounding_boxes(polygons), [_CLASS] * len(polygons), polygons, is_doubtful
    )


def _read_set(reading: Reading) -> Iterator[Annotation | Fault]:
    """img_dimensions is not checked: docTR never reads it, and its files have it in either order."""
    content, classes = read_json(reading.file, reading.limit_bytes), set(reading.classes)
    if not isinstance(content, dict):
        raise Malformed("", "it should map the names of images to their polygons")
    for name, entry in content.items():
        spot = f"key {printable(name)}"
        try:
            is_named = isinstance(entry, dict) and isinstance(entry.get("polygons"), dict)
            lists = entry["polygons"] if is_named else {_CLASS: member(entry, "polygons", list, spot)}
            groups = {label: _polygons(value, spot) for label, value in lists.items()}
        except Malformed as error:
            yield reading.fault(name, error)
            continue
        classes.update(label for label, group in groups.items() if is_named or len(group))
        polygons = np.concatenate([np.empty((0, 4, 2)), *groups.values()])
        labels = [label for label, group in groups.items() for _ in group]
        yield Annotation((name,), spot, bounding_boxes(polygons), labels, polygons)
    reading.classes[:] = sorted(classes) or [_CLASS]


PAGES = Layout("docTR's pages", ".json", r'"boxes_[123]"\s*:', _read_page, is_per_image=True, boxes_on="stored")
SET = Layout("docTR", ".json", r'"polygons"\s*:', _read_set, is_per_image=False, boxes_on="stored")
