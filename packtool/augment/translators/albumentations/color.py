"""Albumentations' steps that leave every pixel in its place."""

from typing import Any

import numpy as np

from packtool.arrays import Integers
from packtool.augment.color import shuffle_channels
from packtool.augment.plan import Samples
from packtool.augment.translators.albumentations.step import Translated, whole_numbers
from packtool.augment.translators.surroundings import Surroundings
from packtool.kernel import program
from packtool.kernel.canvas import PerSample
from packtool.kernel.program import Code

_GRAY = 0.299, 0.587, 0.114


class _Recolouring(Translated):
    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        return super()._fits(given, surroundings) and bool(cls._takes(given))

    @staticmethod
    def _takes(given: Any) -> object:
        """Whether packtool has what these arguments ask for."""
        return True


def _is_rgb(samples: Samples) -> bool:
    return samples.plan.format.channels == 3


class RandomBrightnessContrast(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return not given.ensure_safe_range

    def _plan(self, samples: Samples) -> None:
        gain, offset = 1 + samples.uniform(*self.given.contrast_limit), samples.uniform(*self.given.brightness_limit)
        if self.given.brightness_by_max:
            samples.add(Code.SCALE, *[gain] * 3, *[255 * offset] * 3)
        else:
            samples.add(Code.SCALE, *[gain] * 3, 0, 0, 0, offset, mode=program.WHOLE_MEAN)


class RGBShift(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        shifts = (np.trunc(255 * samples.uniform(*span)) for span in self.given.noise_params["ranges"])
        samples.add(Code.SCALE, 1, 1, 1, *shifts)


class MultiplicativeNoise(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return not given.elementwise

    def _plan(self, samples: Samples) -> None:
        gains = [samples.uniform(*self.given.multiplier) for _ in range(3)]
        samples.add(Code.SCALE, *(gains if self.given.per_channel else gains[:1] * 3))


class RandomGamma(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        samples.add(Code.GAMMA, samples.uniform(*self.given.gamma_limit) / 100)


class RandomToneCurve(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        points = []
        for middle in 0.25, 0.75:
            drawn = [(middle + self.given.scale * samples.normal()).clip(0, 1) for _ in range(3)]
            points += drawn if self.given.per_channel else drawn[:1] * 3
        samples.add(Code.CURVE, *points)


class HueSaturationValue(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        given = self.given
        hue, saturation, value = (
            samples.uniform(*span) for span in (given.hue_shift_limit, given.sat_shift_limit, given.val_shift_limit)
        )
        if _is_rgb(samples):
            changes = (hue != 0) | (saturation != 0) | (value != 0)
            samples.add(Code.SHIFT_HSV, np.floor(hue) % 180, np.trunc(saturation), np.trunc(value), only=changes)
        else:
            samples.add(Code.SCALE, 1, 1, 1, np.trunc(value))


class ColorJitter(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        given = self.given
        brightness, contrast, saturation, hue = (
            samples.uniform(*span) for span in (given.brightness, given.contrast, given.saturation, given.hue)
        )
        matrix = [(1 - saturation) * _GRAY[at % 3] + saturation * (at % 4 == 0) for at in range(9)]
        for turn in samples.orders(4):
            samples.add(Code.SCALE, *[brightness] * 3, only=(turn == 0) & (brightness != 1))
            chosen = (turn == 1) & (contrast != 1)
            samples.add(Code.SCALE, *[contrast] * 3, 0, 0, 0, 1 - contrast, mode=program.GRAY_MEAN, only=chosen)
            samples.add(Code.MIX_CHANNELS, *matrix, only=(turn == 2) & (saturation != 1))
            samples.add(Code.SHIFT_HSV, np.floor(180 * hue) % 180, only=(turn == 3) & (hue != 0))


class ToGray(_Recolouring):
    _draws = False

    @staticmethod
    def _takes(given: Any) -> object:
        return given.method == "weighted_average" and given.num_output_channels == 3

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.GRAY)


class ChannelShuffle(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        shuffle_channels(samples)


class InvertImg(_Recolouring):
    _draws = False

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.SOLARIZE, 0)


class Solarize(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        samples.add(Code.SOLARIZE, np.ceil(255 * samples.uniform(*self.given.threshold_range)))


class Posterize(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return not isinstance(given.num_bits, list)

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.POSTERIZE, whole_numbers(samples, *self.given.num_bits))


class Equalize(_Recolouring):
    _draws = False

    @staticmethod
    def _takes(given: Any) -> object:
        return given.mode == "cv" and given.by_channels and given.mask is None

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.EQUALIZE_HISTOGRAM)


class CLAHE(_Recolouring):
    @property
    def _is_random(self) -> bool:
        return bool(np.ptp(self.given.clip_limit))

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.CLAHE, samples.uniform(*self.given.clip_limit), *self.given.tile_grid_size)


class GaussNoise(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return given.noise_scale_factor == 1

    def _plan(self, samples: Samples) -> None:
        mean, spread = (255 * samples.uniform(*span) for span in (self.given.mean_range, self.given.std_range))
        mode = 0 if self.given.per_channel else program.SHARED
        samples.add(Code.ADD_NOISE, mean, spread, mode=mode, key=samples.seeds())


class ImageCompression(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        codec = program.JPEG if self.given.compression_type == "jpeg" else program.WEBP
        samples.add(Code.COMPRESS, whole_numbers(samples, *self.given.quality_range), mode=codec)


class Downscale(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        pair = self.given.interpolation_pair
        samples.add(Code.DOWNSCALE, samples.uniform(*self.given.scale_range), pair["downscale"], pair["upscale"])


class Blur(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return max(given.blur_limit) < 2 * program.MOST_BLUR_RADIUS

    def _radii(self, samples: Samples) -> Integers:
        low, high = (max(side // 2, 1) for side in self.given.blur_limit)
        return whole_numbers(samples, low, max(low, high))

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.BLUR, *[self._radii(samples)] * 3, mode=program.REFLECTED_BOX)


class MedianBlur(Blur):
    def _plan(self, samples: Samples) -> None:
        samples.add(Code.MEDIAN, 2 * self._radii(samples) + 1)


class MotionBlur(Blur):
    def _plan(self, samples: Samples) -> None:
        given, radii = self.given, self._radii(samples)
        direction = samples.uniform(*given.direction_range).clip(-1, 1)
        ends = -radii * (1 - direction.clip(0)), radii * (1 + direction.clip(None, 0))
        shifts = (samples.uniform(-0.5, 0.5) * radii * given.allow_shifted for _ in range(2))
        samples.add(Code.MOTION_BLUR, 2 * radii + 1, samples.uniform(*given.angle_range), *ends, *shifts)


class GaussianBlur(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return min(given.sigma_limit) > 0 and max(max(given.blur_limit) / 2, 3.5 * max(given.sigma_limit)) < 49

    def _plan(self, samples: Samples) -> None:
        sigma, sides = samples.uniform(*self.given.sigma_limit), whole_numbers(samples, *self.given.blur_limit)
        samples.add(Code.BLUR, sigma, *[np.where(sides, sides // 2, np.floor(3.5 * sigma))] * 2)


def _filter(samples: Samples, alpha: PerSample, weights: list[PerSample]) -> None:
    """`alpha` of the filtered image, and the rest of the image itself."""
    samples.add(Code.FILTER, *(alpha * weight + (1 - alpha) * (at == 4) for at, weight in enumerate(weights)))


class Sharpen(_Recolouring):
    @staticmethod
    def _takes(given: Any) -> object:
        return given.method == "kernel"

    def _plan(self, samples: Samples) -> None:
        middle = 8 + samples.uniform(*self.given.lightness)
        _filter(samples, samples.uniform(*self.given.alpha), [-1, -1, -1, -1, middle, -1, -1, -1, -1])


class Emboss(_Recolouring):
    def _plan(self, samples: Samples) -> None:
        slope = samples.uniform(*self.given.strength)
        _filter(
            samples, samples.uniform(*self.given.alpha), [-1 - slope, -slope, 0, -slope, 1, slope, 0, slope, 1 + slope]
        )
