"""AugMix: a weighted sum of the image and of several chains of operations on it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.policies import ENHANCEMENTS, NAMES, apply_named, rung
from packtool.augment.step import Step
from packtool.augment.warps import matrix_through, nearest_or_bilinear
from packtool.errors import whole_number
from packtool.kernel import program
from packtool.kernel.program import Code

_BINS, _MOST_CHAINED = 10, 100


class _Chains(Step):
    _moves_pixels = _hides_targets = _needs_bytes = True

    def _operate(self, samples: Samples) -> None:
        """One random operation."""
        raise NotImplementedError

    def _add_up(self, samples: Samples, width: int, depth: int, alpha: float) -> None:
        own = samples.beta(alpha)
        samples.add(Code.ADD_BRANCH, own, mode=program.TRUNK)
        for number, share in enumerate(samples.dirichlet(alpha, width)):
            depths = np.full(len(samples), depth) if depth > 0 else 1 + samples.below(3)
            for turn in range(depth if depth > 0 else 3):
                self._operate(samples.part(depths > turn))
            mode = program.BRANCH if number + 1 < width else program.LAST_BRANCH
            samples.add(Code.ADD_BRANCH, (1 - own) * share, mode=mode)


@dataclass(frozen=True)
class AugMix(_Chains):
    """`mixture_width` chains of `chain_depth` operations, or of one to three. `severity` is from 1 to 10."""

    severity: int = 3
    mixture_width: int = 3
    chain_depth: int = -1
    alpha: float = 1.0
    all_ops: bool = True
    interpolation: Any = "bilinear"
    fill: Any = None
    _is_v1: bool = field(default=False, kw_only=True, repr=False)

    def _checked(self) -> dict[str, object]:
        return {
            "severity": whole_number("severity", self.severity, 1, _BINS),
            "mixture_width": whole_number("mixture_width", self.mixture_width, 1, _MOST_CHAINED),
            "chain_depth": whole_number("chain_depth", self.chain_depth, -1, _MOST_CHAINED),
            "alpha": arguments.number("alpha", self.alpha, 1e-6),
            **nearest_or_bilinear(self.interpolation),
        }

    def _plan(self, samples: Samples) -> None:
        self._add_up(samples, self.mixture_width, self.chain_depth, self.alpha)

    def _operate(self, samples: Samples) -> None:
        names = [name for name in NAMES[1:] if self.all_ops or name not in ENHANCEMENTS]
        chosen = samples.below(len(names))
        for at, name in enumerate(names):
            if len(part := samples.part(chosen == at)):
                self._apply(part, name, part.below(self.severity), part.signs())

    def _apply(self, samples: Samples, name: str, bins: Any, signs: Any) -> None:
        """torchvision runs these on a tensor, whose warps blend the image's edge with the fill."""
        heights, widths = samples.size
        if name == "Rotate":
            turn, middle = np.radians(signs * rung(0, 30, _BINS, bins)), (widths / 2, heights / 2)
            matrix = list(matrix_through((np.cos(turn), -np.sin(turn), np.sin(turn), np.cos(turn)), middle, middle))
        elif name.startswith(("Shear", "Translate")):
            matrix, is_across = [1, 0, 0, 0, 1, 0], name.endswith("X")
            if name.startswith("Shear"):
                matrix[1 if is_across else 3] = signs * rung(0, 0.3, _BINS, bins)
            else:
                matrix[2 if is_across else 5] = signs * np.trunc(
                    rung(0, (widths if is_across else heights) / 3, _BINS, bins)
                )
        else:
            amounts = {
                "Posterize": np.rint(4 - bins / ((_BINS - 1) / 4)),
                "Solarize": np.ceil(255 * rung(1, 0, _BINS, bins)),
            }.get(name, 1 + signs * rung(0, 0.9, _BINS, bins))
            apply_named(samples, name, amounts, self.interpolation, self.fill)
            return
        samples.project(matrix, self.interpolation, "constant", self.fill)


@dataclass(frozen=True)
class TimmAugMix(_Chains):
    ops: Any = field(repr=False)  # TimmOperations
    width: int
    depth: int
    alpha: float

    def _plan(self, samples: Samples) -> None:
        self._add_up(samples, self.width, self.depth, self.alpha)

    def _operate(self, samples: Samples) -> None:
        chosen = samples.below(len(self.ops))
        for at, operation in enumerate(self.ops):
            operation._plan(samples.part(chosen == at))
