"""Tells a mask that JPEG or antialiasing has blurred from one with many small classes.

A value is solid if it fills a 3 x 3 block somewhere, and otherwise thin. Blur makes thin values that lie on the slope
between their neighbours, or that differ a little from a solid one.
"""

import numpy as np

from packtool.arrays import Array

_SLOPE_SHARE = 0.65  # of the thin values' pixels. Noise has about 0.53
_MANY_VALUES = 100
_NEAR_COLOR = 12  # in each channel


def channels_of(colors: Array) -> Array:
    """Numbers of the form 0xRRGGBB, as red, green and blue along a new last axis."""
    return np.stack([colors >> shift & 255 for shift in (16, 8, 0)], axis=-1).astype(np.int32)


def values_in(values: Array) -> Array:
    """As numpy.unique, but quick where values come in runs."""
    flat = values.ravel()
    return np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]]))


def solid_values(values: Array) -> Array:
    same_across, same_down = values[:, 1:] == values[:, :-1], values[1:, 1:-1] == values[:-1, 1:-1]
    in_threes = same_across[:, 1:] & same_across[:, :-1]
    is_solid = in_threes[:-2] & in_threes[1:-1] & in_threes[2:] & same_down[:-1] & same_down[1:]
    is_solid[:, 1:] &= ~is_solid[:, :-1]  # one pixel of each stretch is enough
    return np.unique(values[1:-1, 1:-1][is_solid])


def is_blurred(values: Array, are_colors: bool = False) -> bool:
    """`values` is H x W."""
    present = values_in(values)
    if len(present) < 4 or min(values.shape) < 3:
        return False
    if len(present) >= 64 and not are_colors and is_soft_black_and_white(values):
        return True
    solid = solid_values(values)
    thin = np.setdiff1d(present, solid)
    if len(thin) < 2 or (not len(solid) and len(present) < _MANY_VALUES):
        return False
    if _count_near_solid_ones(thin, solid, are_colors) >= 3:
        return True
    levels = channels_of(values).sum(axis=-1) if are_colors else values
    is_on_a_slope = _is_between(levels[1:-1].T).T | _is_between(levels[:, 1:-1])
    is_thin = np.isin(values[1:-1, 1:-1], thin)
    return bool(np.count_nonzero(is_on_a_slope & is_thin) > _SLOPE_SHARE * np.count_nonzero(is_thin))


def _count_near_solid_ones(thin: Array, solid: Array, are_colors: bool) -> int:
    """Ids that are near each other are ordinary, but not those just below a solid 255."""
    if not are_colors:
        has_white = 255 in solid or (255 in thin and not solid.any() and len(thin) > 16)  # as a thin crack has
        return int(np.count_nonzero((thin >= 224) & (thin < 255))) if has_white and len(solid) <= 8 else 0
    distances = np.abs(channels_of(thin[:4096])[:, None] - channels_of(solid[:256])).max(axis=-1)
    return int(np.count_nonzero((distances <= _NEAR_COLOR).any(axis=1)))


def _is_between(levels: Array) -> Array:
    """For all but the first and last row: whether a pixel lies strictly between those above and below it."""
    above, middle, below = levels[:-2], levels[1:-1], levels[2:]
    is_between: Array = ((above < middle) & (middle < below)) | ((above > middle) & (middle > below))
    return is_between


def is_soft_black_and_white(values: Array) -> bool:
    """For gray levels: black and a bright level fill areas, and dozens of levels lie between them, as along a road."""
    if values.dtype != np.uint8 or len(values_in(values)) < 64:
        return False
    counts = np.trim_zeros(np.bincount(values.ravel()), "b")
    return bool(len(counts) > 200 and min(counts[0], counts[-1]) > 3 * counts[1:-1].max())
