"""The shape of an image that comes as one row of values."""

import math

from packtool.errors import SourceError

_LEAST_SIDE = 4


def square_side(length: int) -> int:
    """Of a gray or an RGB square with this many values, or 0. No length fits both."""
    sides = (math.isqrt(length // channels) for channels in (1, 3) if length % channels == 0)
    return next((side for side in sides if side >= _LEAST_SIDE and length in (side * side, 3 * side * side)), 0)


def shape_of_flat(length: int, axes: str | None, where: str) -> tuple[int, ...]:
    """H x W, H x W x 3 or 3 x H x W."""
    side = square_side(length)
    if not side:
        raise SourceError(
            f"{where} has {length:,} values for each image, which make no gray or RGB square. Save the images as an "
            "array of N x H x W or N x H x W x 3."
        )
    if length == side * side:
        return side, side
    if not axes:
        raise SourceError(
            f"{where} has rows for RGB images of {side} x {side}. Pass --axes NHWC if each pixel's three values stand "
            "together, or --axes NCHW if all the red ones come first, as in CIFAR."
        )
    return (3, side, side) if axes == "NCHW" else (side, side, 3)
