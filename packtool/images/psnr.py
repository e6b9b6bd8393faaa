"""How far a lossy store's pixels are from those that it was given."""

import math

import numpy as np

from packtool.arrays import Array

MOST_DB = 60  # an exact image's PSNR is infinite. Rounding to 256 levels alone gives about this much


def squared_error(one: Array, other: Array) -> int:
    """The sum over two uint8 images."""
    distances = np.maximum(one, other) - np.minimum(one, other)
    return int(np.square(distances, dtype=np.uint16).sum(dtype=np.int64))


def psnr_of(error: int, value_count: int) -> float:
    """In dB, from the sum of the squared errors of so many values."""
    return min(10 * math.log10(255**2 * value_count / error), MOST_DB) if error else MOST_DB
