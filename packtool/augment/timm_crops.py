"""timm's own steps that choose the image's size."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.augment.crops import CenterCrop, Window
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.errors import OptionError
from packtool.kernel.canvas import PerSample, Size


@dataclass(frozen=True)
class ResizeKeepRatio(Step):
    """With `longest` at 0 the image covers `size`, and at 1 it fits inside."""

    size: Any
    interpolation: Any = "bilinear"
    longest: float = 0.0
    random_scale_prob: float = 0.0
    random_scale_range: Any = (0.85, 1.05)
    random_scale_area: bool = False
    random_aspect_prob: float = 0.0
    random_aspect_range: Any = (0.9, 1.11)
    _moves_pixels = _sets_size = _may_follow_normalize = True

    @property
    def _is_random(self) -> bool:
        return bool(self.random_scale_prob or self.random_aspect_prob)

    def _resized(self, height: PerSample, width: PerSample, scale: PerSample = 1, aspect: PerSample = 1) -> Any:
        ratios = height / self.size[0], width / self.size[1]
        ratio = np.maximum(*ratios) * self.longest + np.minimum(*ratios) * (1 - self.longest)
        sides = height * (scale / aspect) / ratio, width * (scale * aspect) / ratio
        return tuple(np.maximum(np.rint(side), 1).astype(np.int64) for side in sides)

    def _size_after(self, size: Size | None) -> Size | None:
        if size is None or self._is_random:
            return None
        height, width = self._resized(*size)
        return int(height), int(width)

    def _plan(self, samples: Samples) -> None:
        scale = samples.uniform(*self.random_scale_range) ** (-0.5 if self.random_scale_area else 1)
        aspect = np.exp(samples.uniform(*map(math.log, self.random_aspect_range)) / 2)
        scale[samples.uniform() >= self.random_scale_prob] = aspect[samples.uniform() >= self.random_aspect_prob] = 1
        samples.resize((0, 0, *samples.sides), self._resized(*samples.sides, scale, aspect), self.interpolation)


@dataclass(frozen=True)
class CenterCropOrPad(CenterCrop):
    padding_mode: str = "constant"


@dataclass(frozen=True)
class RandomCropOrPad(Window):
    fill: Any = 0
    padding_mode: str = "constant"

    def _plan(self, samples: Samples) -> None:
        spares = (side - wanted for side, wanted in zip(samples.size, self.size, strict=True))
        top, left = (np.sign(spare) * samples.below(np.abs(spare) + 1) for spare in spares)
        self._crop(samples, top, left)


@dataclass(frozen=True)
class TrimBorder(Step):
    border_size: int
    _moves_pixels, _may_follow_normalize, _draws = True, True, False

    def _size_after(self, size: Size | None) -> Size | None:
        return size and (size[0] - 2 * self.border_size, size[1] - 2 * self.border_size)

    def _plan(self, samples: Samples) -> None:
        height, width = (side - 2 * self.border_size for side in samples.sides)
        if np.min([height, width]) < 1:
            raise OptionError(f"{self} leaves nothing of an image with a side of {np.min(samples.size)}.")
        samples.crop(self.border_size, self.border_size, (height, width))
