"""The mean and standard deviation that turn pixels in 0..1 into a model's input."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError


@dataclass(frozen=True)
class Statistics:
    """One mean and one std for each channel, in units of 0..1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def is_unit(self) -> bool:
        return self == unit(len(self.mean))


_LEAST_STD, _LEAST_STD_OF_BANDS = 1e-6, 1e-20  # measurements in floats may be tiny
IMAGENET = Statistics((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def unit(channels: int) -> Statistics:
    return Statistics((0.0,) * channels, (1.0,) * channels)


def named(name: str, channels: int) -> Statistics:
    if name == "unit":
        return unit(channels)
    if name != "imagenet":
        raise OptionError(f"normalize must be 'pack', 'imagenet', 'unit' or (mean, std), not {name!r}.")
    if channels != 3:
        these = "are gray" if channels == 1 else f"have {channels} bands"
        raise OptionError(f"The ImageNet statistics are for RGB, and these images {these}. Use unit, or give a mean.")
    return IMAGENET


def given(mean: Any, std: Any, channels: int, value_range: tuple[float, float] | None = None) -> Statistics:
    """Check a user's mean and std. One number serves every channel.

    Bands have a `value_range`. Their statistics are published in the units of their values, and may be given so.
    """
    is_picture = value_range is None
    means, stds = _per_channel("mean", mean, channels, is_picture), _per_channel("std", std, channels, is_picture)
    statistics = Statistics(means, stds)
    if value_range and max(map(abs, (*means, *stds))) > 1:
        low, span = value_range[0], value_range[1] - value_range[0]
        statistics = Statistics(tuple((each - low) / span for each in means), tuple(each / span for each in stds))
    if min(statistics.std) < (_LEAST_STD if is_picture else _LEAST_STD_OF_BANDS):
        raise OptionError(f"std must be above 0, not {std}.")
    return statistics


def _per_channel(name: str, value: Any, channels: int, is_picture: bool) -> tuple[float, ...]:
    try:
        numbers = tuple(np.asarray(value, np.float64).ravel().tolist())
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) not in (1, channels) or not all(map(math.isfinite, numbers)):
        raise OptionError(f"{name} must be one number, or one for each of the {channels} channel(s), not {value!r}.")
    if is_picture and max(map(abs, numbers)) > 1:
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


def band_moments(values: Array, is_missing: Array | None) -> Array:
    """As `moments`, in the values' own units, and without those that are missing."""
    moments = np.empty((3, values.shape[2]))
    for band in range(values.shape[2]):
        plane = values[:, :, band] if is_missing is None else values[:, :, band][~is_missing[:, :, band]]
        plane = plane.astype(np.float64, order="C")
        moments[:, band] = plane.size, plane.sum(), np.square(plane).sum()
    return moments


def measured_bands(total: Array, value_range: tuple[float, float]) -> Statistics:
    """As `measured`, of summed `band_moments`. Values may use little of their range, so more digits are kept."""
    low, span = value_range[0], value_range[1] - value_range[0]
    mean, mean_square = total[1:] / np.maximum(total[0], 1)
    std = np.sqrt(np.maximum(mean_square - mean**2, 0))
    is_constant = std <= 1e-6 * np.abs(mean)  # what is left is the rounding of the sums
    std = np.where(is_constant, 1.0, np.maximum(std / span, _LEAST_STD_OF_BANDS))
    return Statistics(_to_eight_digits((mean - low) / span), _to_eight_digits(std))


def _to_eight_digits(numbers: Array) -> tuple[float, ...]:
    return tuple(float(f"{each:.8g}") for each in numbers)
