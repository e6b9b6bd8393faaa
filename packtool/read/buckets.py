"""`buckets=`: each batch has one shape, which is near its images' own."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from packtool.arrays import Integers
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.errors import OptionError, whole_number
from packtool.kernel.canvas import Size
from packtool.kernel.program import MOST_TILE_SIDE


@dataclass(frozen=True)
class Buckets:
    """Shapes of at most `area` pixels, whose sides are multiples of `step` and at most `max_ratio` times each other.

    An image goes to the shape that is nearest its own aspect, is shrunk or enlarged to cover it, and is cropped at the
    centre, or with `random_crop` anywhere. That takes the place of `crop`, and later steps must keep the shape.

    With several ranks, a few of the largest batches are halved so that all take the same number of steps. A state
    resumes with the same batches and crops, and with another world size still gives each sample that was left, once.
    The batch size can change only between epochs. `drop_last` is refused if a bucket would then never come. `weights`,
    `shares`, `repeats` and `shuffle_window` are refused: for a sample to come more often, list it again in `indices`.
    """

    area: int = 1024 * 1024
    step: int = 64
    _: KW_ONLY
    max_ratio: float = 4.0
    random_crop: bool = False
    interpolation: object = "lanczos"

    def __post_init__(self) -> None:
        step = whole_number("Buckets: step", self.step, 1, MOST_TILE_SIDE)
        area = whole_number("Buckets: area", self.area, 1, MOST_TILE_SIDE**2 // 64)
        if area < 4 * step * step:
            raise OptionError(
                f"Buckets: area counts pixels, and {area:,} leaves no choice of shapes in steps of {step}. For "
                f"images of about {area} x {area}, pass area={area} * {area}."
            )
        checked = {
            "step": step,
            "area": area,
            "max_ratio": arguments.several("Buckets: max_ratio", [self.max_ratio], (1,), 1, 64)[0],
            "interpolation": arguments.interpolation("Buckets: interpolation", self.interpolation),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def shapes(self) -> Integers:
        """Rows of a height and a width, from the widest to the tallest. Each short side has the longest that fits."""
        short = np.arange(1, math.isqrt(self.area) // self.step + 1) * self.step
        long = self.area // short // self.step * self.step
        wide = np.column_stack([short, long])[long <= self.max_ratio * short]
        shapes = np.unique(np.concatenate([wide, wide[:, ::-1], [[short[-1], short[-1]]]]), axis=0)
        ordered: Integers = shapes[np.argsort(shapes[:, 0] / shapes[:, 1])]
        return ordered

    def assigned(self, sizes: Integers) -> tuple[Integers, Integers]:
        """Its shapes, and the number among them for each row of a height and a width."""
        shapes = self.shapes
        aspects = shapes[:, 0] / shapes[:, 1]
        return shapes, np.sqrt(aspects[:-1] * aspects[1:]).searchsorted(sizes[:, 0] / sizes[:, 1])


@dataclass(frozen=True)
class ToBucket(Step):
    """The first step of a Reader with buckets, whose order keeps each batch to one of them."""

    buckets: Buckets
    _moves_pixels = _sets_size = _sizes_batches = True

    def __repr__(self) -> str:
        return repr(self.buckets)

    @property
    def _draws(self) -> bool:  # type: ignore[override]
        return self.buckets.random_crop

    def _size_after(self, size: Size | None) -> Size | None:
        if size is None:
            return None
        shapes, (number,) = self.buckets.assigned(np.array([size]))
        return int(shapes[number, 0]), int(shapes[number, 1])

    def _plan(self, samples: Samples) -> None:
        own = np.array(samples.size)
        shapes, numbers = self.buckets.assigned(own.T)
        height, width = wanted = shapes[numbers].T
        heights, widths = np.maximum(np.rint(own * (wanted / own).max(axis=0)).astype(np.int64), wanted)
        samples.resize((0, 0, *own), (heights, widths), str(self.buckets.interpolation))
        spare = np.array(samples.size) - wanted
        top, left = (samples.below(each + 1) for each in spare) if self._draws else spare // 2
        samples.crop(top, left, (height, width))
