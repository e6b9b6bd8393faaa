"""Images of 16 bits, or of other than 1 or 3 channels, are normalised first and then moved as floats. See bands.c."""

import dataclasses

import numpy as np

from packtool.arrays import Array
from packtool.kernel.canvas import OutputFormat


def is_of_bands(format: OutputFormat) -> bool:
    return format.source_dtype.endswith("int16") or format.channels not in (1, 3)


def has_float_tiles(format: OutputFormat) -> bool:
    return format.source_dtype != "uint8" or is_of_bands(format)


def identity(channels: int) -> Array:
    """A scale and bias that leave values as they are."""
    return np.array([[1] * channels, [0] * channels], np.float32)


def of_float_tiles(format: OutputFormat) -> OutputFormat:
    """The format as the kernel applies it: the floats for a uint8 canvas are its levels."""
    return dataclasses.replace(format, scale_and_bias=identity(format.channels)) if format.dtype == "uint8" else format


def normalized(image: Array, scale_and_bias: Array, nodata: int | None) -> Array:
    """H x W x C stored values as float32. Floats are normalised already."""
    if image.dtype.kind == "f":
        return image.astype(np.float32, copy=False)
    values: Array = image.astype(np.float32) * scale_and_bias[0] + scale_and_bias[1]
    if nodata is not None:
        values[image == nodata] = 0
    return values
