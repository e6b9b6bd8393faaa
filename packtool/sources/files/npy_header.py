"""The header of a .npy file."""

import math
import tokenize
from typing import IO, Any, NamedTuple

import numpy as np


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    is_fortran: bool
    start: int  # of the values

    @property
    def end(self) -> int:
        return int(self.start + math.prod(self.shape) * self.dtype.itemsize)


def read_header(file: IO[bytes]) -> Header:
    """Raises ValueError if it is none."""
    formats: Any = np.lib.format
    try:
        read = formats.read_array_header_1_0 if formats.read_magic(file)[0] == 1 else formats.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    except (SyntaxError, TypeError, IndexError, OverflowError, RecursionError, tokenize.TokenError) as error:
        raise ValueError(error) from None
    if min(shape, default=0) < 0 or len(shape) > 32 or max(shape, default=0) >= 1 << 48 or dtype.shape:
        raise ValueError(f"it has the shape {shape}")
    return Header(tuple(map(int, shape)), dtype, is_fortran, file.tell())
