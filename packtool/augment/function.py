"""The step for whatever packtool has no step for."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.errors import OptionError
from packtool.kernel.canvas import Size
from packtool.kernel.program import Code


def _takes_two_arguments(function: Any) -> bool:
    if type(function).__module__.startswith(("torchvision.", "timm.")):  # v2 takes any number, and would do nothing
        return False
    try:
        inspect.signature(function).bind("image", "rng")
    except ValueError:  # a built-in may have no signature
        return True
    except TypeError:
        return False
    return True


@dataclass(frozen=True)
class Python(Step):
    """Calls `function(image, rng)` with uint8 H x W x C and that sample's numpy.random.Generator, in several threads.

    It gives uint8 pixels of the same shape, or of `size` if that is given. Boxes and masks can't follow it, so to read
    those, say that it leaves pixels in their places with `moves_pixels=False`.
    """

    function: Callable[[Array, "np.random.Generator"], Any]
    _: KW_ONLY
    size: Any = None
    moves_pixels: bool = True

    def _checked(self) -> dict[str, object]:
        if not _takes_two_arguments(self.function):
            raise OptionError(
                f"function must be callable as function(image, rng), not {self.function!r}. "
                "For a step that takes a Pillow image, write lambda image, rng: step(Image.fromarray(image.squeeze()))."
            )
        if self.size is not None and not self.moves_pixels:
            raise OptionError("a function that sets the size moves pixels.")
        return {"size": None if self.size is None else arguments.size("size", self.size)}

    @property
    def _sets_size(self) -> bool:  # type: ignore[override]
        return self.size is not None

    @property
    def _moves_pixels(self) -> bool:  # type: ignore[override]
        return self.moves_pixels

    def __repr__(self) -> str:
        size = f", size={self.size}" if self.size else ""
        return f"Python({getattr(self.function, '__name__', type(self.function).__name__)}{size})"

    def _size_after(self, size: Size | None) -> Size | None:
        return self.size or size

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.PYTHON, samples.plan.functions.index(self._call), samples.seeds(), size=self.size)

    def _call(self, image: Array, seed: int) -> Array:
        shape = (*(self.size or image.shape[:2]), image.shape[2])
        result = np.asarray(self.function(image, np.random.Generator(np.random.PCG64(seed))))
        result = result[:, :, None] if result.ndim == 2 else result
        if result.dtype != np.uint8 or result.shape != shape:
            raise OptionError(
                f"{self!r} must give uint8 of the shape {shape}, and gave {result.dtype} of {result.shape}. "
                + ("The Reader normalises afterwards." if result.shape == shape else "To change the size, pass size=.")
            )
        return result
