"""The step for a function of arrays and a generator."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.augment import arguments
from packtool.augment.origins import library_of, name_of
from packtool.augment.step import Step
from packtool.errors import OptionError

Sample = dict[str, Any]  # its image and its other fields, by their names


def takes(function: Any, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(getattr(function, "forward", function)).bind(*range(count))
    except ValueError:  # a built-in may have no signature
        return count == 1
    except TypeError:
        return False
    return True


@dataclass(frozen=True)
class Python(Step):
    """Calls `function(image, rng)` with H x W x C stored values and that sample's `numpy.random.Generator`.

    It gets plain pixels even after `ToTensor`, and gives values of the same type and shape, or of `size` if that is
    given. To read boxes and masks, say that it leaves pixels in their places with `moves_pixels=False`. Or pass
    `targets=True`: in place of the image, it then takes and gives a dict of the sample's fields and roles, with boxes
    as corners in pixels. Roles must come back in scale.
    """

    function: Callable[[Any, "np.random.Generator"], Any]
    _: KW_ONLY
    size: Any = None
    moves_pixels: bool = True
    targets: bool = False

    def _checked(self) -> dict[str, object]:
        if library_of(type(self.function)) or not takes(self.function, 2):  # v2 takes any number, and would do nothing
            raise OptionError(
                f"function must be callable as function(image, rng), not {self.function!r}. "
                "A step that takes only an image goes among the steps as it is."
            )
        if self.size is not None and not self.moves_pixels:
            raise OptionError("a function that sets the size moves pixels.")
        return {"size": None if self.size is None else arguments.size("size", self.size)}

    def __repr__(self) -> str:
        return f"Python({name_of(self.function)}{f', size={self.size}' if self.size else ''})"

    def _call(self, sample: Sample, seed: int) -> Sample:
        rng, image = np.random.Generator(np.random.PCG64(seed)), sample["image"]
        if not self.targets:
            return {**sample, "image": self._like(image, self.function(image, rng), self.size or image.shape[:2])}
        result = self.function(dict(sample), rng)
        if not isinstance(result, dict) or result.keys() != sample.keys():
            raise OptionError(f"{self!r} must give a dict with the keys that it got: {', '.join(sample)}.")
        return {**result, "image": self._like(image, result["image"], self.size or np.shape(result["image"])[:2])}

    def _like(self, image: Array, given: object, size: tuple[int, ...]) -> Array:
        shape, result = (*size, image.shape[2]), np.asarray(given)
        result = result[:, :, None] if result.ndim == 2 else result
        if result.dtype != image.dtype or result.shape != shape:
            raise OptionError(
                f"{self!r} must give {image.dtype} of the shape {shape}, and gave {result.dtype} of {result.shape}. "
                + ("The Reader normalises afterwards." if result.shape == shape else "To change the size, pass size=.")
            )
        return result
