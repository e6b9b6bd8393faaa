"""Steps that change colours, and leave every pixel in its place."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Doubles
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import ChanceStep, Step
from packtool.errors import OptionError, whole_number
from packtool.kernel.program import MOST_BLUR_RADIUS, PILLOW_JPEG, ROUNDED, Code

_MOST_FACTOR = 10_000


def _in_255ths(turns: Doubles) -> Doubles:
    return np.trunc(turns * 255)


def _checked_spans(given: dict[str, Any]) -> dict[str, object]:
    """Of brightness, contrast, saturation and hue. One that changes nothing is None."""
    checked: dict[str, object] = {}
    for name in ("brightness", "contrast", "saturation", "hue"):
        middle, lowest, highest = (0, -0.5, 0.5) if name == "hue" else (1, 0, _MOST_FACTOR)
        span = arguments.span_around(name, 0 if given[name] is None else given[name], middle, lowest, highest)
        checked[name] = None if span == (middle, middle) else span
    return checked


@dataclass(frozen=True)
class ColorJitter(Step):
    """Changes each of the four by a random amount, in a random order. One number says how far it may move."""

    brightness: Any = None
    contrast: Any = None
    saturation: Any = None
    hue: Any = None

    def _checked(self) -> dict[str, object]:
        return _checked_spans(vars(self))

    def _plan(self, samples: Samples) -> None:
        spans = {Code[name.upper()]: span for name, span in vars(self).items() if span}
        if not spans:
            return
        codes, amounts = np.array(list(spans)), np.array([samples.uniform(*span) for span in spans.values()])
        amounts[codes == Code.HUE] = _in_255ths(amounts[codes == Code.HUE])
        for chosen in samples.orders(len(spans)):
            samples.add(codes[chosen], amounts[chosen, np.arange(len(samples))])


@dataclass(frozen=True)
class RandomPhotometricDistort(Step):
    """SSD's: each of the four changes, and a shuffle of the channels, with a chance of `p` of its own."""

    brightness: Any = (0.875, 1.125)
    contrast: Any = (0.5, 1.5)
    saturation: Any = (0.5, 1.5)
    hue: Any = (-0.05, 0.05)
    p: float = 0.5
    _needs_bytes = True

    def _checked(self) -> dict[str, object]:
        return _checked_spans(vars(self))

    def _plan(self, samples: Samples) -> None:
        is_early = samples.uniform() < 0.5
        turns = (
            ("brightness", True),
            ("contrast", is_early),
            ("saturation", True),
            ("hue", True),
            ("contrast", ~is_early),
        )
        for name, is_its_turn in turns:
            if span := getattr(self, name):
                amounts, is_chosen = samples.uniform(*span), is_its_turn & (samples.uniform() < self.p)
                samples.add(Code[name.upper()], _in_255ths(amounts) if name == "hue" else amounts, only=is_chosen)
        shuffle_channels(samples.by_chance(self.p))


@dataclass(frozen=True)
class RandomHSV(Step):
    """YOLO's: the hue turns by up to `hue` of the circle, and the other two gain or lose up to that share."""

    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4
    _needs_bytes = True

    def _checked(self) -> dict[str, object]:
        return {name: arguments.probability(name, reach) for name, reach in vars(self).items()}

    def _plan(self, samples: Samples) -> None:
        turn, richer, brighter = (samples.uniform(-reach, reach) for reach in vars(self).values())
        samples.add(Code.SCALE_HSV, turn, 1 + richer, 1 + brighter, only=any(vars(self).values()))


@dataclass(frozen=True)
class RandomGrayscale(ChanceStep):
    """Takes the colour out. The image keeps its three channels."""

    p: float = 0.1
    _draws = False

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.GRAY)


@dataclass(frozen=True)
class GaussianBlur(Step):
    """`kernel_size` is one odd number, or (width, height)."""

    kernel_size: Any
    sigma: Any = (0.1, 2.0)

    def _checked(self) -> dict[str, object]:
        sides = arguments.sides("kernel_size", self.kernel_size, (1, 2), 1, 2 * MOST_BLUR_RADIUS + 1)
        if not all(side % 2 for side in sides):
            raise OptionError(f"kernel_size must be odd, not {self.kernel_size!r}.")
        sigma = tuple(self.sigma) if arguments.is_sequence(self.sigma) else (self.sigma,)
        sigma = arguments.span("sigma", sigma * 2 if len(sigma) == 1 else sigma, 1e-6, _MOST_FACTOR)
        return {"kernel_size": (sides[0], sides[-1]), "sigma": sigma}

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.BLUR, samples.uniform(*self.sigma), *(side // 2 for side in self.kernel_size))


@dataclass(frozen=True)
class RandomSolarize(ChanceStep):
    """Inverts the levels from `threshold` on."""

    threshold: float
    p: float = 0.5
    _draws = False

    def _checked(self) -> dict[str, object]:
        return {"threshold": arguments.number("threshold", self.threshold, 0, 256)}

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.SOLARIZE, math.ceil(self.threshold))


@dataclass(frozen=True)
class RandomPosterize(ChanceStep):
    """Keeps the high `bits` of each level."""

    bits: int
    p: float = 0.5
    _draws = False

    def _checked(self) -> dict[str, object]:
        return {"bits": whole_number("bits", self.bits, 0, 8)}

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.POSTERIZE, self.bits)


@dataclass(frozen=True)
class RandomAdjustSharpness(ChanceStep):
    """A factor of 0 blurs, 1 changes nothing, and 2 sharpens."""

    sharpness_factor: float
    p: float = 0.5
    _draws = False

    def _checked(self) -> dict[str, object]:
        return {"sharpness_factor": arguments.number("sharpness_factor", self.sharpness_factor, 0, _MOST_FACTOR)}

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.SHARPNESS, self.sharpness_factor)


@dataclass(frozen=True)
class RandomEqualize(ChanceStep):
    """Makes each channel's histogram flat."""

    p: float = 0.5
    _draws = False

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.EQUALIZE)


@dataclass(frozen=True)
class RandomAutocontrast(ChanceStep):
    """Stretches each channel's levels from black to white."""

    p: float = 0.5
    _draws = False

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.AUTOCONTRAST)


@dataclass(frozen=True)
class RandomInvert(ChanceStep):
    """Makes a negative."""

    p: float = 0.5
    _draws = False

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.SOLARIZE, 0)


def shuffle_channels(samples: Samples) -> None:
    samples.add(Code.MIX_CHANNELS, *(taken == channel for taken in samples.orders(3) for channel in range(3)))


@dataclass(frozen=True)
class RandomChannelPermutation(Step):
    """Puts the channels in a random order."""

    _needs_bytes = True

    def _plan(self, samples: Samples) -> None:
        shuffle_channels(samples)


@dataclass(frozen=True)
class SwapRedAndBlue(ChanceStep):
    p: float
    _needs_bytes, _draws = True, False

    def _apply(self, samples: Samples) -> None:
        samples.add(Code.MIX_CHANNELS, *np.eye(3)[::-1].ravel())


@dataclass(frozen=True)
class GaussianNoise(Step):
    """`mean` and `sigma` are in units of 0..1, and the sum is cut to that range."""

    mean: float = 0.0
    sigma: float = 0.1
    _is_rounded: bool = field(default=True, kw_only=True, repr=False)  # on uint8, torchvision cuts the noise's fraction
    _needs_bytes = True

    def _checked(self) -> dict[str, object]:
        return {
            "mean": arguments.number("mean", self.mean, -1, 1),
            "sigma": arguments.number("sigma", self.sigma, 0, 10),
        }

    def _plan(self, samples: Samples) -> None:
        samples.add(
            Code.ADD_NOISE, 255 * self.mean, 255 * self.sigma, mode=ROUNDED * self._is_rounded, key=samples.seeds()
        )


@dataclass(frozen=True)
class JPEG(Step):
    """Compresses and decodes the image. `quality` is one number, or the least and the most."""

    quality: Any
    _needs_bytes = True

    def _checked(self) -> dict[str, object]:
        given = arguments.sides("quality", self.quality, (1, 2), 1, 100)
        return {"quality": tuple(map(int, arguments.span("quality", (given[0], given[-1]))))}

    def _plan(self, samples: Samples) -> None:
        low, high = self.quality
        samples.add(Code.COMPRESS, low + samples.below(high - low + 1), mode=PILLOW_JPEG)
