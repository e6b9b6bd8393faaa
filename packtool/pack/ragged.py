"""A column whose samples differ in length: text, lists of classes, boxes."""

from typing import Any

import numpy as np

from packtool.errors import REPAIR, PackError
from packtool.pack import Field
from packtool.pack.offsets import starts_of
from packtool.pack.opened import Column, reshaped
from packtool.pixels import Array


class RaggedColumn(Column):
    """`values` is flat, and `shapes` has a row for each sample."""

    shapes: Array

    def __init__(self, field: Field, values: Array, shapes: Array, where: str) -> None:
        super().__init__(field, values, shapes)
        self.starts, self._where = starts_of(shapes, len(values), where), where
        for side, found in zip(field.shape, shapes.T, strict=True):
            if side is not None and (found != side).any():
                raise PackError(f"{where}: its shapes contradict the manifest. {REPAIR}")

    def __getitem__(self, index: int) -> Any:
        flat = self.values[self.starts[index] : self.starts[index + 1]]
        if self.field.dtype == "text":
            return flat.tobytes().decode("utf-8", "surrogateescape")
        return reshaped(flat, self.shapes[index], self._where).copy()

    def take(self, indices: Array) -> list[Any]:
        if self.field.dtype != "text":
            return [self[index] for index in indices.tolist()]
        data, spans = self.values.data, zip(self.starts[indices].data, self.starts[indices + 1].data, strict=True)
        return [str(data[start:end], "utf-8", "surrogateescape") for start, end in spans]


def only(column: Column, is_kept: Array) -> Column:
    """Some of its samples."""
    if not isinstance(column, RaggedColumn):
        return Column(column.field, column.values[is_kept])
    values = column.values[np.repeat(is_kept, np.diff(column.starts))]
    return RaggedColumn(column.field, values, column.shapes[is_kept], "a column")
