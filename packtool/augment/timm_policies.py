"""timm's policies. Their magnitudes run from 0 to 10, and may be jittered for each operation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.policies import ENHANCEMENTS, apply_named
from packtool.augment.step import Step
from packtool.errors import OptionError, one_of, whole_number
from packtool.kernel import program

# For each of timm's names: the operation, and its amount at a strength of magnitude / 10 and a random sign.
# A translation's amount is a share of its reach.
_OPERATIONS: dict[str, tuple[str, Callable[[Array, Array], Any]]] = {
    **{name: (name, lambda strength, sign: 0) for name in ("AutoContrast", "Equalize", "Invert")},
    **{name: (name, lambda strength, sign: strength * 1.8 + 0.1) for name in ENHANCEMENTS},
    **{
        f"{name}Increasing": (name, lambda strength, sign: np.maximum(1 + sign * strength * 0.9, 0.1))
        for name in ENHANCEMENTS
    },
    **{f"Shear{axis}": (f"Shear{axis}", lambda strength, sign: sign * strength * 0.3) for axis in "XY"},
    **{f"Translate{axis}{unit}": (f"Translate{axis}", np.multiply) for axis in "XY" for unit in ("", "Rel")},
    "Rotate": ("Rotate", lambda strength, sign: sign * strength * 30),
    "Posterize": ("Posterize", lambda strength, sign: np.trunc(strength * 4).clip(0, 8)),
    "PosterizeIncreasing": ("Posterize", lambda strength, sign: (4 - np.trunc(strength * 4)).clip(0, 8)),
    "PosterizeOriginal": ("Posterize", lambda strength, sign: (4 + np.trunc(strength * 4)).clip(0, 8)),
    "Solarize": ("Solarize", lambda strength, sign: np.trunc(strength * 256).clip(0, 256)),
    "SolarizeIncreasing": ("Solarize", lambda strength, sign: 256 - np.trunc(strength * 256).clip(0, 256)),
    "SolarizeAdd": ("SolarizeAdd", lambda strength, sign: np.trunc(strength * 110).clip(0, 128)),
    "Desaturate": ("Color", lambda strength, sign: 0.5 - 0.5 * strength.clip(0, 1)),
    "GaussianBlur": ("Blur", lambda strength, sign: 0.1 + 1.9 * strength.clip(0, 1)),
    "GaussianBlurRand": ("Blur", lambda strength, sign: 2 * strength.clip(0, 1)),
}
_INCREASING = (
    "AutoContrast", "Equalize", "Invert", "Rotate", "PosterizeIncreasing", "SolarizeIncreasing", "SolarizeAdd",
    "ColorIncreasing", "ContrastIncreasing", "BrightnessIncreasing", "SharpnessIncreasing", "ShearX", "ShearY",
    "TranslateXRel", "TranslateYRel",
)  # fmt: skip


def _blur_as_pillow(samples: Samples, sigmas: Array) -> None:
    """Three box blurs across and three down, which together have the Gaussian's variance."""
    variance = sigmas**2 / 3
    whole = np.floor((np.sqrt(12 * variance + 1) - 1) / 2)
    part = (2 * whole + 1) * (3 * variance - whole * (whole + 1)) / (6 * ((whole + 1) ** 2 - variance))
    for reach in 3 * [(whole + 1, 0)] + 3 * [(0, whole + 1)]:
        samples.add(program.Code.BLUR, whole + part, *reach, mode=program.BOX, only=whole + part > 0)


@dataclass(frozen=True, kw_only=True)
class _TimmPolicy(Step):
    magnitude: float = 9
    magnitude_std: float = 0.5
    magnitude_max: float = 10
    p: float = 0.5
    interpolation: Any = "bicubic"
    fill: Any = 128
    translate_pct: float = 0.45
    translate_const: float = 250
    _moves_pixels = True

    def _checked(self) -> dict[str, object]:
        names = "magnitude", "magnitude_max", "translate_pct", "translate_const"
        checked: dict[str, object] = {name: arguments.number(name, getattr(self, name), 0, 10_000) for name in names}
        if self.magnitude_std != math.inf:
            checked["magnitude_std"] = arguments.number("magnitude_std", self.magnitude_std, 0)
        return checked

    def _apply(self, samples: Samples, name: str) -> None:
        samples = samples.by_chance(self.p)
        if not len(samples):
            return
        if self.magnitude_std == math.inf:
            magnitudes = samples.uniform(0, self.magnitude)
        else:
            magnitudes = self.magnitude + self.magnitude_std * samples.normal()
        operation, amount_of = _OPERATIONS[name]
        amounts = amount_of(magnitudes.clip(0, self.magnitude_max) / 10, samples.signs())
        if operation.startswith("Translate"):
            side = samples.size[1] if operation == "TranslateX" else samples.size[0]
            amounts = amounts * self.translate_pct * side if name.endswith("Rel") else amounts * self.translate_const
        if operation == "Blur":
            _blur_as_pillow(samples, samples.uniform(0.1, amounts) if name == "GaussianBlurRand" else amounts)
        else:
            apply_named(samples, operation, amounts, self.interpolation, self.fill)


@dataclass(frozen=True, kw_only=True)
class TimmOperation(_TimmPolicy):
    """One named operation of timm's AutoAugment."""

    name: str

    def _checked(self) -> dict[str, object]:
        return super()._checked() | {"name": one_of("name", self.name, _OPERATIONS)}

    def __repr__(self) -> str:
        return f"TimmOperation({self.name!r}, p={self.p}, magnitude={self.magnitude:g})"

    def _plan(self, samples: Samples) -> None:
        self._apply(samples, self.name)


@dataclass(frozen=True, kw_only=True)
class TimmRandAugment(_TimmPolicy):
    """timm's RandAugment. The defaults are its "rand-m9-mstd0.5-inc1": two of `ops`, each applied with probability `p`.

    With `weights`, no operation is chosen twice.
    """

    num_layers: int = 2
    ops: Any = _INCREASING
    weights: Any = None

    def _checked(self) -> dict[str, object]:
        if not arguments.is_sequence(self.ops) or not len(self.ops):
            raise OptionError(f"ops must be a list of timm's names for operations, not {self.ops!r}.")
        ops = tuple(one_of("each of ops", name, _OPERATIONS) for name in self.ops)
        weights = None if self.weights is None else arguments.weights("weights", self.weights, len(ops))
        layers = whole_number("num_layers", self.num_layers, 0, sum(map(bool, weights)) if weights else 1000)
        return super()._checked() | {"ops": ops, "weights": weights, "num_layers": layers}

    def _plan(self, samples: Samples) -> None:
        if self.weights:  # a race in which each operation arrives after an exponential wait, at the rate of its weight
            waits = [-np.log1p(-samples.uniform()) / max(weight, 1e-300) for weight in self.weights]
            layers = list(np.argsort(waits, axis=0, kind="stable")[: self.num_layers])
        else:
            layers = [samples.below(len(self.ops)) for _ in range(self.num_layers)]
        for chosen in layers:
            for at, name in enumerate(self.ops):
                self._apply(samples.part(chosen == at), name)
