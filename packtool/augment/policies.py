"""torchvision's policies. Each chooses among the same named operations, at one of a ladder of magnitudes."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.augment.learned_policies import LEARNED
from packtool.augment.plan import Fill, Samples
from packtool.augment.step import Step
from packtool.augment.warps import rotate
from packtool.errors import one_of, whole_number
from packtool.kernel.program import Code

ENHANCEMENTS = {
    "Brightness": Code.BRIGHTNESS,
    "Color": Code.SATURATION,
    "Contrast": Code.CONTRAST,
    "Sharpness": Code.SHARPNESS,
}
_CODES = {
    **ENHANCEMENTS, "Posterize": Code.POSTERIZE, "Solarize": Code.SOLARIZE, "SolarizeAdd": Code.SOLARIZE_ADD,
    "Invert": Code.SOLARIZE, "AutoContrast": Code.AUTOCONTRAST, "Equalize": Code.EQUALIZE,
}  # fmt: skip
_PLACES_IN_MATRIX = {"ShearX": 1, "TranslateX": 2, "ShearY": 3, "TranslateY": 5}
NAMES = (
    "Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color", "Contrast",
    "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize",
)  # fmt: skip


def apply_named(samples: Samples, name: str, amounts: Any, interpolation: str, fill: Fill) -> None:
    """An amount is a slope, pixels, degrees, a factor, bits or a level. Where there is none, it is 0."""
    if name == "Rotate":
        rotate(samples, amounts, interpolation, fill)
    elif name in _PLACES_IN_MATRIX:
        matrix = [1, 0, 0, 0, 1, 0]
        matrix[_PLACES_IN_MATRIX[name]] = amounts
        samples.warp(tuple(matrix), interpolation, fill)
    elif name != "Identity":
        samples.add(_CODES[name], amounts)


def rung(start: Any, end: Any, count: int, at: Array) -> Array:
    """torch.linspace(start, end, count)[at]. Its float32 rounding shows where the result is cut to a whole number."""
    start, end = (np.asarray(each, np.float32) for each in (start, end))
    step = ((end - start) / np.float32(count - 1)).astype(np.float64)
    rungs: Array = np.where(at < count // 2, start + step * at, end - step * (count - 1 - at))
    return rungs.astype(np.float32).astype(np.float64)


class _Strongest(NamedTuple):
    shear: float
    shift_pixels: float | None  # or 150 / 331 of the side
    degrees: float
    enhancement: float
    dropped_bits: int


@dataclass(frozen=True)
class _Policy(Step):
    # v1 and v2 round Solarize's threshold differently, so at some magnitudes they disagree on one level.
    _is_v1: bool = field(default=False, kw_only=True, repr=False)
    _strongest: ClassVar[_Strongest] = _Strongest(0.3, None, 30.0, 0.9, 4)
    _moves_pixels = True

    def _apply(self, samples: Samples, name: str, bins: Any, bin_count: int) -> None:
        if len(samples):
            amounts = self._amounts(samples, name, bins, bin_count)
            apply_named(samples, name, amounts, vars(self)["interpolation"], vars(self)["fill"])

    def _amounts(self, samples: Samples, name: str, bins: Array, count: int) -> Any:
        most = self._strongest
        if name == "Posterize":
            return np.rint(8 - bins.astype(np.float32) / np.float32((count - 1) / most.dropped_bits))
        if name == "Solarize":
            return np.ceil(rung(255, 0, count, bins) if self._is_v1 else 255 * rung(1, 0, count, bins))
        if name.startswith("Translate"):
            side = samples.sides[name == "TranslateX"]
            return samples.signs() * np.trunc(rung(0, most.shift_pixels or 150 / 331 * side, count, bins))
        if name.startswith("Shear") or name == "Rotate":
            return samples.signs() * rung(0, most.degrees if name == "Rotate" else most.shear, count, bins)
        return 1 + samples.signs() * rung(0, most.enhancement, count, bins) if name in ENHANCEMENTS else 0

    def _apply_any(self, samples: Samples, bins: Array, bin_count: int) -> None:
        chosen = samples.below(len(NAMES))
        for at, name in enumerate(NAMES):
            is_its = chosen == at
            self._apply(samples.part(is_its), name, bins[is_its] if np.ndim(bins) else bins, bin_count)


@dataclass(frozen=True)
class RandAugment(_Policy):
    """`num_ops` random operations, each at this magnitude."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    def _checked(self) -> dict[str, object]:
        bin_count = whole_number("num_magnitude_bins", self.num_magnitude_bins, 2)
        return {
            "num_ops": whole_number("num_ops", self.num_ops, 0, 1000),
            "magnitude": whole_number("magnitude", self.magnitude, 0, bin_count - 1),
        }

    def _plan(self, samples: Samples) -> None:
        for _ in range(self.num_ops):
            self._apply_any(samples, np.array(self.magnitude), self.num_magnitude_bins)


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """One random operation, at a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None
    _strongest = _Strongest(0.99, 32.0, 135.0, 0.99, 6)

    def _plan(self, samples: Samples) -> None:
        self._apply_any(samples, samples.below(self.num_magnitude_bins), self.num_magnitude_bins)


@dataclass(frozen=True)
class AutoAugment(_Policy):
    """One of the 25 pairs of operations that were learned on "imagenet", "cifar10" or "svhn"."""

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Any = None

    def _checked(self) -> dict[str, object]:
        return {"policy": one_of("policy", getattr(self.policy, "value", self.policy), LEARNED)}

    def _plan(self, samples: Samples) -> None:
        pairs = LEARNED[self.policy]
        chosen = samples.below(len(pairs))
        for turn in zip(*pairs, strict=True):
            names, probabilities, bins = (np.array(column)[chosen] for column in zip(*turn, strict=True))
            happens = samples.uniform() < probabilities
            for name in (*NAMES, "Invert"):
                applies = happens & (names == name)
                self._apply(samples.part(applies), name, bins[applies], 10)
