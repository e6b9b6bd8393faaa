"""Steps that give the images of a batch one size, which may differ from batch to batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array, Integers
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.errors import OptionError
from packtool.kernel.canvas import Size
from packtool.kernel.program import Code
from packtool.pack import IMAGE


def _greatest_in_batch(samples: Samples, values: Array) -> Array:
    """For each sample. `values` has a column for each."""
    _, firsts, counts = np.unique(samples.batches, return_index=True, return_counts=True)
    return np.maximum.reduceat(values, firsts, axis=-1).repeat(counts, axis=-1)


@dataclass(frozen=True)
class BatchResize(Step):
    """Resizes a whole batch to one of `sizes`, each a side of a square or (height, width). All ranks draw the same."""

    sizes: Any
    interpolation: Any = "bilinear"
    _moves_pixels = _sets_size = _may_follow_normalize = _sizes_batches = True

    def _checked(self) -> dict[str, object]:
        given = list(self.sizes) if isinstance(self.sizes, range) else self.sizes
        if not arguments.is_sequence(given) or not len(given):
            raise OptionError(f"sizes must be a list, such as [480, 640, 800], not {self.sizes!r}.")
        if isinstance(given, tuple) and len(given) == 2 and not any(map(arguments.is_sequence, given)):
            raise OptionError(f"sizes={given!r} may be two squares or one rectangle. Write {list(given)} or {[given]}.")
        return {"sizes": tuple(arguments.size("each of sizes", each) for each in given)}

    @property
    def _draws(self) -> bool:  # type: ignore[override]
        return len(set(self.sizes)) > 1

    def _size_after(self, size: Size | None) -> Size | None:
        return None if self._draws else self.sizes[0]

    def _plan(self, samples: Samples) -> None:
        heights, widths = np.array(self.sizes)[samples.of_batches().below(len(self.sizes)) if self._draws else 0].T
        samples.resize((0, 0, *samples.sides), (heights, widths), self.interpolation)


@dataclass(frozen=True)
class PadToMultiple(Step):
    """The Reader's `pad_to_multiple`. It pads below and on the right with 0, in the units of the batch."""

    multiple: int
    _moves_pixels = _sizes_batches = _erases = True
    _draws = False

    def _size_after(self, size: Size | None) -> Size | None:
        return size and (size[0] + -size[0] % self.multiple, size[1] + -size[1] % self.multiple)

    def _plan(self, samples: Samples) -> None:
        heights, widths = own = np.array(samples.size)
        greatest = _greatest_in_batch(samples, own) if np.ndim(samples.sides[0]) or np.ndim(samples.sides[1]) else own
        height, width = greatest + -greatest % self.multiple
        samples.roles = IMAGE, *samples.plan.roles
        samples.add(Code.CROP, 0, 0, True, size=(height, width), only=(heights < height) | (widths < width))
        samples.add(Code.ERASE, heights, 0, height - heights, width, only=heights < height)
        samples.add(Code.ERASE, 0, widths, heights, width - widths, only=widths < width)


def fitted(sizes: Integers, size: int) -> Integers:
    """Rows of a height and a width, resized to this long side."""
    resized: Integers = -(-sizes * size // sizes.max(axis=1, keepdims=True))
    return resized


@dataclass(frozen=True)
class RectangularLetterbox(Step):
    """YOLO's, for validation: a batch has whole strides, with half of one to spare, around its images."""

    long_side: int
    stride: int
    fill: Any
    _moves_pixels = _sets_size = _sizes_batches = True

    def _size_after(self, size: Size | None) -> None:
        return None

    def _plan(self, samples: Samples) -> None:
        heights, widths = own = fitted(np.column_stack(samples.size), self.long_side).T
        height, width = np.ceil(_greatest_in_batch(samples, own) / self.stride + 0.5).astype(np.int64) * self.stride
        samples.resize((0, 0, *samples.sides), (heights, widths), "opencv-linear")
        samples.crop(-((height - heights) // 2), -((width - widths) // 2), (height, width), "constant", self.fill)
