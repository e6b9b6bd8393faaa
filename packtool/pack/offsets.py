"""Where values of several lengths lie in a file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.errors import REPAIR, PackError
from packtool.pixels import Array

_BLOCK = 1 << 18


def starts_of(rows: Array, total: int, where: str, length_of: Callable[..., Any] | None = None) -> Array:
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
