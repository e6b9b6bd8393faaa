"""What the kernel is asked to make: where each image lands on its canvas, and in what format."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from packtool.arrays import Floats, Integers

MAX_SIDE, MAX_CHANNELS = 1 << 24, 64
Size = tuple[int, int]
PerSample: TypeAlias = Any  # one number for all the samples, or an array with one for each. NumPy takes both alike
# NumPy has no bfloat16, so its bits travel as uint16. The order is that of Type in kernel.h.
DTYPES = {"uint8": "uint8", "float16": "float16", "float32": "float32", "bfloat16": "uint16"}
_TYPES = (*DTYPES, "uint16", "int16")  # the last two are only ever stored


class Placement(NamedTuple):
    """A box of an image, resized to the placed size and laid at (top, left) on a black canvas, which may cut it.

    `flip` then mirrors the canvas.
    """

    height: PerSample
    width: PerSample
    box_top: PerSample
    box_left: PerSample
    box_height: PerSample
    box_width: PerSample
    placed_height: PerSample
    placed_width: PerSample
    top: PerSample = 0
    left: PerSample = 0
    flip: PerSample = 0

    def table(self) -> Integers:
        """As the kernel reads it: a row for each image, or one for all if every member is one number."""
        rows = np.empty((np.broadcast(*self).size, len(self)), np.int64)
        for column, values in enumerate(self):
            rows[:, column] = values
        return rows


def whole(height: PerSample, width: PerSample, top: PerSample = 0, left: PerSample = 0) -> Placement:
    """The whole image at its own size."""
    return Placement(height, width, 0, 0, height, width, height, width, top, left)


def center_offset(side: PerSample, canvas_side: int) -> PerSample:
    """Where torchvision's CenterCrop puts an image: it rounds half a cut to even, and half a padding down."""
    excess = side - canvas_side
    cut = excess // 2 + (excess % 4 == 3)
    return (excess < 0) * (-excess // 2) - (excess >= 0) * cut  # for arrays and for numbers alike


@dataclass(frozen=True, eq=False)
class OutputFormat:
    """How stored values become a canvas's.

    `scale_and_bias` normalises whole numbers, and `nodata` becomes 0. Floats are normalised already: there it only
    gives black and white, for padding and, with `clip`, to cut bicubic overshoot. `stream` writes past the caches.
    """

    scale_and_bias: Floats
    source_dtype: str = "uint8"
    dtype: str = "uint8"
    planar: bool = False
    bicubic: bool = False
    clip: bool = True
    stream: bool = False
    value_range: tuple[float, float] = (0, 255)
    nodata: int | None = None
    is_depth: bool = False

    @property
    def channels(self) -> int:
        return int(self.scale_and_bias.shape[1])

    @property
    def pixel_bytes(self) -> int:
        return self.channels * np.dtype(DTYPES[self.dtype]).itemsize

    def shape(self, height: int, width: int) -> tuple[int, int, int]:
        return (self.channels, height, width) if self.planar else (height, width, self.channels)

    @functools.cached_property
    def for_native(self) -> tuple[object, ...]:
        types = map(_TYPES.index, (self.source_dtype, self.dtype))
        nodata = 1 << 20 if self.nodata is None else self.nodata  # no value of 16 bits equals that
        return self.scale_and_bias, *types, self.planar, self.clip, self.stream, self.value_range, nodata
