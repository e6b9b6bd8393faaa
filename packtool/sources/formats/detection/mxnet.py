"""MXNet's detection records, with coordinates in 0..1 or in pixels."""

# A label is `A, B`, more header up to A values, then B values for each object.

import contextlib
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, SourceError, StorageError
from packtool.sources.formats.detection.image_ids import is_number
from packtool.sources.formats.recordio import Records, files_by_split
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Splits
from packtool.storage.place import Place

_SNIFFED_RECORDS = 200


class DetectionRecords(Records):
    def __init__(self, places: list[Place], options: SourceOptions, report: Report) -> None:
        super().__init__(places, options, report)
        self._object_width = 5
        self._keys_are_numbers = all(is_number(key) for part in self._parts for key in part.keys)
        # The file doesn't say whether these are pixels, and relative ones can pass 1, so the typical box decides.
        reaches = []
        for index in range(self.count):
            with contextlib.suppress(SampleError):
                reaches += self.load(index).fields["boxes"].max(axis=1).tolist()
            if index >= _SNIFFED_RECORDS and (reaches or index >= 50 * _SNIFFED_RECORDS):
                break
        self.boxes_are_relative = not reaches or bool(np.median(reaches) <= 2)
        report.read_as("layout", f"MXNet's records, with boxes in {'0..1' if self.boxes_are_relative else 'pixels'}")
        report.leave_out("column(s) after each object's class and box", count=self._object_width - 5)

    def load(self, index: int) -> Sample:
        key = self.name(index)
        return super().load(index)._replace(image_id=int(key) if self._keys_are_numbers else key)

    def _fields(self, labels: Array) -> dict[str, Any]:
        header, width = labels[:2].tolist() if len(labels) >= 2 else (0.0, 0.0)
        is_whole = header.is_integer() and width.is_integer() and (np.abs(labels) < 1e30).all()
        if not (is_whole and 2 <= header <= len(labels) and 5 <= width < 1e6 and (len(labels) - header) % width == 0):
            raise SampleError("its label is not a detection label: header width, object width, then the objects")
        self._object_width = int(width)
        objects = labels[int(header) :].reshape(-1, int(width))
        objects = objects[objects[:, 0] >= 0]  # -1 is padding
        return {"boxes": objects[:, 1:5], "label": np.minimum(objects[:, 0], 2**31).astype(np.int64)}


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    found = {
        split: DetectionRecords(places, options, report)
        for split, places in files_by_split(place, options, report).items()
    }
    return {
        split: Indexed(each, detection=True, boxes_are_relative=each.boxes_are_relative)
        for split, each in found.items()
    }


def has_boxes(file: Place, options: SourceOptions) -> bool:
    """Nothing marks a label as one of boxes, but few others have that form."""
    with contextlib.suppress(SourceError, StorageError):
        records = DetectionRecords([file], options, Report(file, options))
        return any(len(records.load(index).fields["boxes"]) for index in range(min(records.count, 20)))
    return False
