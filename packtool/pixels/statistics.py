"""The mean and standard deviation that turn pixels in 0..1 into a model's input."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.errors import OptionError
from packtool.pixels import Array


@dataclass(frozen=True)
class Statistics:
    """One mean and one std for each channel, in units of 0..1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def is_unit(self) -> bool:
        return self == unit(len(self.mean))


IMAGENET = Statistics((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def unit(channels: int) -> Statistics:
    return Statistics((0.0,) * channels, (1.0,) * channels)


def named(name: str, channels: int) -> Statistics:
    if name == "unit":
        return unit(channels)
    if name != "imagenet":
        raise OptionError(f"normalize must be 'pack', 'imagenet', 'unit' or (mean, std), not {name!r}.")
    if channels != 3:
        raise OptionError("The ImageNet statistics are for RGB, and these images are gray. Use unit, or give a mean.")
    return IMAGENET


def given(mean: Any, std: Any, channels: int) -> Statistics:
    """Check a user's mean and std. One number serves every channel."""
    statistics = Statistics(_per_channel("mean", mean, channels), _per_channel("std", std, channels))
    if min(statistics.std) < 1e-6:
        raise OptionError(f"std must be above 0, not {std}.")
    return statistics


def _per_channel(name: str, value: Any, channels: int) -> tuple[float, ...]:
    try:
        numbers = tuple(np.asarray(value, np.float64).ravel().tolist())
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) not in (1, channels) or not all(map(math.isfinite, numbers)):
        raise OptionError(f"{name} must be one number, or one for each of the {channels} channel(s), not {value!r}.")
    if max(map(abs, numbers)) > 1:
        found, wanted = (",".join(f"{number / divisor:.6g}" for number in numbers) for divisor in (1, 255))
        raise OptionError(f"{name} {found} is in 0..255 units, but it applies to pixels in 0..1. Use {wanted}.")
    return numbers * (channels // len(numbers))


def moments(image: Array) -> Array:
    """Rows count, sum and sum of squares for each channel of an H x W x C image, in levels of 0..255."""
    planes = np.ascontiguousarray(image.reshape(-1, image.shape[2]).T, np.float64)
    if image.dtype != np.uint8:
        planes = planes * 255
    return np.array([[planes.shape[1]] * len(planes), planes.sum(axis=1), np.square(planes).sum(axis=1)])


def measured(total: Array) -> Statistics:
    """The statistics of summed `moments`. A channel that never varies gets a std of 1."""
    mean = total[1] / total[0]
    std = np.sqrt(np.maximum(total[2] / total[0] - mean**2, 0))
    return Statistics(
        tuple(round(value / 255, 6) for value in mean.tolist()),
        tuple(round(value / 255, 6) or 1.0 for value in std.tolist()),
    )
