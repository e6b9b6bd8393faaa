"""A field's values for every sample."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.arrays import Array, Bools, Integers
from packtool.errors import REPAIR, PackError
from packtool.kernel.program import spelled_out
from packtool.pack import Field

_BLOCK = 1 << 18


class Column:
    """One field's values for every sample. Only a RaggedColumn has `shapes` and `starts`."""

    starts: Integers

    def __init__(self, field: Field, values: Array, shapes: Array | None = None) -> None:
        self.field, self.values, self.shapes = field, values, shapes

    @property
    def sample_shapes(self) -> Integers:
        """A row for each sample."""
        if self.shapes is not None:
            return self.shapes
        return np.broadcast_to(np.array(self.values.shape[1:], np.int64), (len(self.values), self.values.ndim - 1))

    def __getitem__(self, index: int) -> Any:
        """One sample's value, which the caller owns: a Python number, text or an array."""
        return self.values.item(index) if self.values.ndim == 1 else self.values[index].copy()

    def take(self, indices: Integers) -> Any:
        """Many samples' values: one array, or a list where lengths vary."""
        return self.values.take(indices, 0)

    def take_rows(self, indices: Integers) -> tuple[Array, Integers]:
        """The same end to end, for values whose rows have one shape; and the count of each sample's rows."""
        values = self.take(indices)
        return np.concatenate(list(values)), np.array(list(map(len, values)), np.int64)


def reshaped(values: Array, shape: Any, where: str) -> Array:
    try:
        return values.reshape(shape)
    except ValueError:  # no values, in a shape too large for NumPy
        raise PackError(f"{where} has the impossible shape {shape}. {REPAIR}") from None


class RaggedColumn(Column):
    """Of samples that differ in length, as text and boxes do. `values` is flat, and `shapes` has a row for each."""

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

    def take(self, indices: Integers) -> list[Any]:
        spans = zip(self.starts[indices].data, self.starts[indices + 1].data, strict=True)
        if self.field.dtype != "text":
            values, shaped = np.asarray(self.values), zip(spans, self.shapes[indices].tolist(), strict=True)
            return [reshaped(values[start:end], shape, self._where).copy() for (start, end), shape in shaped]
        data = self.values.data
        return [str(data[start:end], "utf-8", "surrogateescape") for start, end in spans]

    def take_rows(self, indices: Integers) -> tuple[Array, Integers]:
        counts, row = self.shapes[indices, 0].astype(np.int64), self.shapes[indices[0], 1:].tolist()
        if not (size := math.prod(row)):
            return super().take_rows(indices)
        firsts = self.starts[indices] // size
        return np.asarray(self.values).reshape(-1, *row).take(spelled_out(firsts, firsts + counts)[1], 0), counts


class ListedColumn(Column):
    """An array in memory for each sample."""

    def __init__(self, field: Field, arrays: list[Array]) -> None:
        self.field, self._arrays = field, arrays

    @functools.cached_property
    def values(self) -> Array:  # type: ignore[override]
        return np.concatenate([each.ravel() for each in self._arrays])

    @functools.cached_property
    def starts(self) -> Integers:  # type: ignore[override]
        return np.cumsum([0, *(each.size for each in self._arrays)])

    def __getitem__(self, index: int) -> Any:
        return self._arrays[index].copy()

    def take(self, indices: Integers) -> list[Any]:
        return [self[index] for index in indices.tolist()]


def only(column: Column, is_kept: Bools) -> Column:
    """Some of its samples."""
    if not isinstance(column, RaggedColumn):
        return Column(column.field, column.values[is_kept])
    values = column.values[np.repeat(is_kept, np.diff(column.starts))]
    return RaggedColumn(column.field, values, column.shapes[is_kept], "a column")


def starts_of(rows: Array, total: int, where: str, length_of: Callable[..., Array] | None = None) -> Integers:
    """Where each of some arrays starts if they lie end to end, and where the last ends. `rows` has their shapes."""
    starts = np.zeros(len(rows) + 1, np.int64)
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        sides = block.T.astype(float, order="C")  # floats can't wrap around, and are exact up to any real size
        lengths = length_of(*sides) if length_of else sides.prod(axis=0)
        if block.min() < 0 or not starts[first] + lengths.sum() <= min(total, 2**53):
            raise PackError(f"{where}: its shapes need more than is stored. {REPAIR}")
        starts[first + 1 : first + 1 + len(block)] = starts[first] + np.cumsum(lengths)
    if starts[-1] != total:
        raise PackError(f"{where}: its shapes add up to {starts[-1]:,}, and {total:,} is stored. {REPAIR}")
    return starts
