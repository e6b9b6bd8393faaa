"""Random erasing. It happens as the image is normalised, so a step that changes pixels after it can't be native.

It can't go with `pad_to_multiple`. Its `value` is in the units of the place where it stands, and with no `ToTensor` in
those of the batch, where 0 is the mean colour.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import ChanceStep
from packtool.errors import OptionError, one_of
from packtool.kernel import program
from packtool.kernel.draws import uniform

_TRIES = 10


@dataclass(frozen=True)
class RandomErasing(ChanceStep):
    """Fills a box of a random share (`scale`) of the area with `value`, in the units of the normalised image.

    "random" is normal noise, which timm calls "pixel", and "rand" one random colour. With a `count` of (least, most),
    several boxes share that area.
    """

    p: float = 0.5
    scale: arguments.Span = (0.02, 0.33)
    ratio: arguments.Span = (0.3, 3.3)
    value: Any = 0.0
    inplace: bool = field(default=False, repr=False)
    count: Any = field(default=1, kw_only=True)
    # If it stands before the steps that normalise: the stored levels that 0 and 1 mean where it stands.
    _levels: tuple[float, float] | None = field(default=None, kw_only=True, repr=False)
    _erases = _may_follow_normalize = True

    def _checked(self) -> dict[str, object]:
        if isinstance(self.value, str):
            value: Any = one_of("value", self.value, ("random", "pixel", "rand")).replace("pixel", "random")
        else:
            value = arguments.several(
                "value", self.value if arguments.is_sequence(self.value) else [self.value], (1, 3)
            )
        counts = arguments.sides("count", self.count, (1, 2), 1, 1000)
        if counts[0] > counts[-1]:
            raise OptionError(f"count must have the smaller number first, not {self.count!r}.")
        return {
            "scale": arguments.span("scale", self.scale, 0, 1),
            "ratio": arguments.span("ratio", self.ratio, 1e-6, 1e6),
            "value": value,
            "count": (counts[0], counts[-1]),
        }

    def _apply(self, samples: Samples) -> None:
        counts = self.count[0] + samples.below(self.count[1] - self.count[0] + 1)
        for number in range(self.count[1]):
            self._erase(samples.part(counts > number), counts[counts > number])

    def _erase(self, samples: Samples, counts: Array) -> None:
        heights, widths = samples.size
        tall, wide = heights.copy(), widths.copy()  # which is too large, until a try fits
        rows = np.arange(len(samples))  # of those that still need one
        for area_key, ratio_key in [(samples.next_key(), samples.next_key()) for _ in range(_TRIES)]:
            if not len(rows):
                break
            positions, height, width = samples.positions[rows], heights[rows], widths[rows]
            area = height * width * uniform(area_key, positions, *self.scale) / counts[rows]
            ratio = np.exp(uniform(ratio_key, positions, *map(math.log, self.ratio)))
            tall[rows], wide[rows] = sides = np.rint(np.sqrt(area * ratio)), np.rint(np.sqrt(area / ratio))
            rows = rows[(sides[0] >= height) | (sides[1] >= width)]
        top, left = samples.below(heights - tall + 1), samples.below(widths - wide + 1)
        if isinstance(self.value, str):
            values = [samples.normal() for _ in range(3)]
        else:
            low, high = self._levels or (0, 255)  # before normalising, the kernel takes a level over 255
            values = [each / (255 / (high - low)) + low / 255 for each in self.value * (3 // len(self.value))]
        mode = (program.NOISE if self.value == "random" else 0) | (program.BEFORE_NORMALIZE if self._levels else 0)
        fits = (tall > 0) & (tall < heights) & (wide > 0) & (wide < widths)
        samples.add(program.Code.ERASE, top, left, tall, wide, *values, mode=mode, key=samples.seeds(), only=fits)
