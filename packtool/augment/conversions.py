"""`ToTensor`, `ToDtype`, `Normalize` and their like are not run. They are read, in order, for the normalisation they
mean.

Steps after `ToTensor` still run on whole levels, with their fill and threshold converted. After `Normalize`, flips,
resizes, crops that don't pad, erasing and mixing stay native. Any other step there, or after `RandomErasing`, is
foreign, or refused if it is packtool's.

`ToDtype` or `ConvertImageDtype` on floats scales nothing. On 16 bits, 0..1 stands for the pack's range, where
torchvision would divide by the type's largest value. Albumentations' `Normalize` divides by its `max_pixel_value`
itself, so after `ToFloat` it is refused unless that is 1. The axes are the Reader's `layout`, with or without
`ToTensorV2`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.augment.origins import Untranslatable, origin
from packtool.augment.translators.torchvision import for_images
from packtool.errors import OptionError
from packtool.images import statistics
from packtool.images.statistics import Statistics

_TO_UINT8_TENSOR = {"ToImage", "PILToTensor", "MaybePILToTensor", "ToNumpy"}
_TO_DTYPE = {"ToDtype", "ConvertImageDtype"}
_NAMES = {"ToTensor", "MaybeToTensor", "Normalize", "ToPILImage", "ToPureTensor", *_TO_UINT8_TENSOR, *_TO_DTYPE}
_ONCE = "The Reader does that exactly once, so take one of them out."
TWO_NORMALIZES = f"The steps have two Normalizes. {_ONCE}"


def is_conversion(given: Any) -> bool:
    library, name = origin(given)
    if library == "albumentations":
        is_fixed = (
            name in ("Normalize", "ToFloat", "ToTensorV2") and getattr(given, "normalization", "standard") == "standard"
        )
        return is_fixed and given.p >= 1
    return library in ("v1", "v2", "timm", "own") and name in _NAMES and (library, name) != ("timm", "ToTensor")


@dataclass
class Conversions:
    """What those so far would have made of a Pillow image."""

    channels: int
    value_range: tuple[float, float] | None = None  # of bands
    stored_dtype: str = "uint8"
    is_tensor: bool = False
    dtype: str | None = None  # of the floats, once there are any
    scaled_by: str | None = None  # the step that divided by 255
    divisor: float | None = None  # of stored values, where Albumentations has divided them
    normalize: Statistics | None = None
    image_type: str = "pil"  # or "array". See torchvision.for_images for the others

    def read(self, given: Any) -> None:
        """Raises Untranslatable, with nothing changed, for one that must run as itself."""
        library, name = origin(given)
        if library == "albumentations":
            self._read_albumentations(given, name)
            return
        if name == "Normalize":
            self._normalize(given)
        elif name in _TO_DTYPE:
            self._to_dtype(given)
        elif name in ("ToTensor", "MaybeToTensor"):
            self._scale(name, "float32")
        elif name == "ToPILImage" and (self.dtype or self.normalize or given.mode):
            raise Untranslatable("it has a mode, or comes after the image has become floats")
        self.is_tensor = name != "ToPILImage"
        if name not in ("Normalize", *_TO_DTYPE):
            self.image_type = {"ToPILImage": "pil", "ToImage": "tv_tensor"}.get(name, "tensor")

    def chosen(self) -> Statistics | None:
        """At the end. None if these steps choose no normalisation."""
        if self.dtype and not self.scaled_by and not self.normalize:
            raise OptionError("ToDtype without scale=True leaves floats in 0..255. Pass scale=True, for 0..1.")
        return self.of_floats()

    def of_floats(self) -> Statistics | None:
        """What would give the values that the image has now. None while those are the stored ones."""
        if self.normalize or not self.dtype:
            return self.normalize
        if self.scaled_by and not self.divisor:
            return statistics.unit(self.channels)
        return self._from_stored_units(np.zeros(1), np.array([self.divisor or 1]))

    def _from_stored_units(self, mean: Array, std: Array) -> Statistics:
        low, high = self.value_range or (0, 255)
        mean, std = (np.resize(each / (high - low), self.channels) for each in (mean - low, std))
        return Statistics(tuple(_as_written(mean)), tuple(_as_written(std)))

    def _read_albumentations(self, given: Any, name: str) -> None:
        """Its Normalize does its own dividing, and its ToTensorV2 none."""
        self.is_tensor, self.image_type = True, "tensor" if name == "ToTensorV2" else "array"
        if name == "ToFloat" and not self.dtype:  # it leaves floats alone
            self._scale(name, "float32")
            self.divisor = given.max_value or (65535 if self.stored_dtype == "uint16" else 255)
        if name != "Normalize":
            return
        if self.normalize:
            raise OptionError(TWO_NORMALIZES)
        if self.scaled_by and given.max_pixel_value >= 255:
            raise OptionError(
                f"Normalize divides by its max_pixel_value, and {self.scaled_by} has scaled the pixels to 0..1 before "
                f"it. {_ONCE}"
            )
        factor = given.max_pixel_value * (self.divisor or (255 if self.scaled_by else 1))
        mean, std = (np.array(each, float).ravel() * factor for each in (given.mean, given.std))
        self._check(mean / 255 * (not self.value_range), std / 255 if not self.value_range else np.ones_like(std))
        self.normalize, self.dtype = self._from_stored_units(mean, std), "float32"
        self.scaled_by = self.scaled_by or "Normalize"

    def _scale(self, name: str, dtype: str) -> None:
        if self.normalize and not self.scaled_by:
            raise OptionError(f"{name} comes after Normalize, whose mean and std are for 0..1. Move it before.")
        if earlier := self.scaled_by or (self.dtype and "ToDtype"):
            raise OptionError(
                f"{name} scales the pixels to 0..1, and {earlier} has made floats of them before it. {_ONCE}"
            )
        self.scaled_by, self.dtype = name, dtype

    def _to_dtype(self, given: Any) -> None:
        dtype = str(for_images(given.dtype, self.image_type)).removeprefix("torch.")
        if dtype == "None" or (dtype == "uint8" and not self.dtype and not self.normalize):
            return
        if dtype not in ("float32", "float16", "bfloat16"):
            raise Untranslatable(f"the Reader's images can't become {dtype} there")
        if getattr(given, "scale", True) and not self.dtype:  # floats are never scaled
            self._scale(type(given).__name__, dtype)
        self.dtype = dtype

    def _normalize(self, given: Any) -> None:
        if self.normalize:
            raise OptionError(TWO_NORMALIZES)
        mean, std = (
            np.array(each.tolist() if hasattr(each, "tolist") else each, float) for each in (given.mean, given.std)
        )
        if self.dtype and not self.scaled_by:
            if std.max() <= 1 and self.value_range != (0, 1):
                raise OptionError(
                    "ToDtype without scale=True leaves floats in 0..255, and the Normalize after it is for 0..1. "
                    "Pass scale=True."
                )
            low, high = self.value_range or (0, 255)
            mean, std = (mean - low) / (high - low), std / (high - low)
        self.normalize = self._check(mean, std)

    def _check(self, mean: Array, std: Array) -> Statistics:
        try:
            return statistics.given(_as_written(mean), _as_written(std), self.channels, self.value_range)
        except OptionError as error:
            remedy = (
                " For three channels, convert the source with --color rgb." if mean.size == 3 > self.channels else ""
            )
            raise OptionError(f"Normalize: {error}{remedy}") from None


def _as_written(values: Array) -> list[float]:
    """timm keeps them as float32, where 0.485 is 0.48500001."""
    return [float(f"{each:.7g}") for each in values.ravel()]
