"""What the kernel is asked to make."""

from dataclasses import dataclass

import numpy as np

from packtool.pixels.arrays import Array

# NumPy has no bfloat16, so its bits travel as uint16. The order is that of Type in kernel.h.
DTYPES: dict[str, type[np.generic]] = {
    "uint8": np.uint8,
    "float16": np.float16,
    "float32": np.float32,
    "bfloat16": np.uint16,
}


@dataclass(frozen=True, eq=False)
class Style:
    """How stored values become a canvas's.

    `levels` normalises uint8 sources. Float sources are normalised already: there it only says what black and white
    are, for padding and, with `clip`, for cutting bicubic overshoot. `stream` writes past the CPU's caches.
    """

    levels: Array
    source_dtype: str = "uint8"
    dtype: str = "uint8"
    planar: bool = False
    bicubic: bool = False
    clip: bool = True
    stream: bool = False

    @property
    def channels(self) -> int:
        return int(self.levels.shape[1])

    def shape(self, height: int, width: int) -> tuple[int, int, int]:
        return (self.channels, height, width) if self.planar else (height, width, self.channels)
