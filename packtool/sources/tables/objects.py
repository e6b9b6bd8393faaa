"""Hugging Face's column `objects`: each row's boxes and classes, as lists under a key each or as a list of objects."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.images.geometry import bounding_boxes
from packtool.sources.report import Report
from packtool.sources.tables.boxes import FORM_NAMES, as_corners, could_be_corners
from packtool.sources.tables.record_fields import numbers_in
from packtool.sources.tables.table import Table

KEY = "objects"
_BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
_SNIFFED_ROWS = 2000


def lists_in(objects: Any) -> dict[str, list[Any]]:
    """A value for each object, by its key."""
    if isinstance(objects, list) and all(isinstance(each, dict) for each in objects):
        return {
            key: [each.get(key) for each in objects] for key in dict.fromkeys(key for each in objects for key in each)
        }
    lists = objects.items() if isinstance(objects, dict) else ()
    return {str(key): list(value) for key, value in lists if isinstance(value, list | tuple | np.ndarray)}


def _boxes(written: list[Any]) -> Array:
    found = numbers_in(written)
    if found is None or (found.size and found.shape[1:] != (4,)) or not np.isfinite(found).all():
        raise SampleError("its boxes do not each have four numbers")
    return np.asarray(found, np.float64).reshape(-1, 4)


@dataclass(frozen=True)
class Objects:
    """Gives a row's boxes as corners, and their labels. Without a `label_key`, they are all of the class 0."""

    box_key: str
    label_key: str
    form: str
    are_named: bool

    def __call__(self, row: dict[str, Any]) -> tuple[Array, list[Any]]:
        lists = lists_in(row.get(KEY))
        boxes = as_corners(_boxes(lists.get(self.box_key, [])), self.form)
        labels = lists.get(self.label_key, []) if self.label_key else [0] * len(boxes)
        labels = [int(each) if isinstance(each, float) and each.is_integer() else each for each in labels]
        fits = all(
            isinstance(each, str) if self.are_named else isinstance(each, int | np.integer) and each >= 0
            for each in labels
        )
        if len(labels) != len(boxes) or not fits:
            raise SampleError(f"it has {len(boxes):,} boxes, and not a class for each")
        return bounding_boxes(boxes.reshape(-1, 2, 2)), labels


def _form(boxes: Array, areas: Any, report: Report, where: object) -> str:
    """The hub's sets have COCO's corner and size, or corners. An area that is the box's own tells them apart."""
    if report.options.box_format or not could_be_corners(boxes):
        return report.options.box_format or "xywh"
    sides = {"xywh": boxes[:, 2:], "xyxy": boxes[:, 2:] - boxes[:, :2]}
    has_areas = areas is not None and areas.shape == (len(boxes),)
    fitting = [
        form for form in sides if has_areas and np.isclose(sides[form].prod(axis=1), areas, 0.05, 1).mean() > 0.9
    ]
    if len(fitting) != 1:
        choices = {f"For {FORM_NAMES[form]}": ["--box-format", form] for form in sides}
        report.stop(f"The boxes of {where} could be corners, or a corner and a size.", choices)
    return fitting[0]


def objects_of(rows: Iterable[dict[str, Any]], report: Report, where: object) -> Objects | None:
    """From a table's first rows. None if they have no boxes."""
    columns: dict[str, list[Any]] = {}
    for row in itertools.islice(rows, _SNIFFED_ROWS):
        for key, values in lists_in(row.get(KEY)).items():
            columns.setdefault(key, []).extend(values)
    if not (box_key := next((key for key in _BOX_KEYS if columns.get(key)), None)):
        return None
    written = [box for box in columns.pop(box_key) if (found := numbers_in(box)) is not None and found.shape == (4,)]
    if not written:
        return None
    form = _form(np.array(written, float).reshape(-1, 4), numbers_in(columns.get("area")), report, where)
    chosen = report.options.label_column
    label_key = chosen if chosen in columns else "".join(Table(where, columns).label(report))
    for key in (key for key in columns if key != label_key):
        report.leave_out_once(f"key(s) of {KEY}", key)
    report.read_as("boxes", f"{FORM_NAMES[form]}, in {KEY}.{box_key}")
    report.read_as("labels", f"in {KEY}.{printable(label_key)}" if label_key else "every object has the class 0")
    return Objects(
        box_key, label_key or "", form, any(isinstance(each, str) for each in columns.get(label_key or "", ()))
    )
