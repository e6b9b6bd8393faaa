"""One field's values for every sample of a pack."""

from typing import Any

import numpy as np

from packtool.errors import PackError
from packtool.pack.manifest import Field
from packtool.pack.npy import REPAIR
from packtool.pixels.arrays import Array

_BLOCK = 1 << 18


def running_starts(shapes: Array, factor: int, total: int, where: object) -> Array:
    """Where each of the arrays with these N x D shapes starts among flat values, and where the last one ends."""
    starts = np.zeros(len(shapes) + 1, np.int64)
    for first in range(0, len(shapes), _BLOCK):
        block = shapes[first : first + _BLOCK]
        sizes = np.full(len(block), float(factor))  # floats can't wrap around, and are exact up to any real size
        for sides in block.T:
            sizes *= sides
        if block.min() < 0 or starts[first] + sizes.sum() > min(total, 2**53):
            break
        starts[first + 1 : first + 1 + len(block)] = starts[first] + np.cumsum(sizes)
    else:
        if starts[-1] == total:
            return starts
    raise PackError(f"{where}: its shapes don't add up to the {total:,} values that are stored. {REPAIR}")


class Column:
    def __init__(self, field: Field, values: Array, shapes: Array | None, where: object) -> None:
        self.values, self.shapes, self._is_text = values, shapes, field.dtype == "text"
        if shapes is not None:
            self._starts = running_starts(shapes, 1, len(values), where)
            sides = zip(field.shape, shapes.T, strict=True)
            if any(side is not None and (found != side).any() for side, found in sides):
                raise PackError(f"{where}: its shapes contradict the manifest. {REPAIR}")

    def __getitem__(self, index: int) -> Any:
        """One sample's value, which the caller owns: a Python number, text or an array."""
        if self.shapes is None:
            return self.values[index].item() if self.values.ndim == 1 else self.values[index].copy()
        flat = self.values[self._starts[index] : self._starts[index + 1]]
        if self._is_text:
            return decode_text(flat.tobytes())
        try:
            return flat.reshape(self.shapes[index]).copy()
        except ValueError:  # no values, in a shape too large for NumPy
            raise PackError(f"Sample {index:,} has the impossible shape {self.shapes[index]}. {REPAIR}") from None

    def take(self, indices: Array) -> Any:
        """Many samples' values: one array, or a list where lengths vary."""
        if self.shapes is None:
            return self.values.take(indices, axis=0)
        return [self[index] for index in indices.tolist()]


def encode_text(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which JSON and Windows names can hold
        return text.encode("utf-8", "backslashreplace")


def decode_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
