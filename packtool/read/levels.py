"""`reader.normalize` and `reader.denormalize`: from plain pixels to a Reader's floats, and back."""

from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Floats
from packtool.errors import OptionError
from packtool.kernel.canvas import OutputFormat
from packtool.read.augmentation import Given


def scale_and_bias_for(images: Any, format: OutputFormat) -> Floats:
    """Shaped for these images, an array or a tensor, which must be plain pixels."""
    if format.source_dtype != "uint8" or not str(images.dtype).endswith("uint8"):
        raise OptionError(
            f"normalize() takes the uint8 pixels of a uint8 pack, and got {images.dtype}. "
            "Floats from a Reader are normalised already."
        )
    return _shaped(format, images, "normalize")


def _shaped(format: OutputFormat, images: Any, method: str) -> Floats:
    if images.ndim < 3 or images.shape[-3 if format.planar else -1] != format.channels:
        raise OptionError(
            f"{method}() takes {'NCHW' if format.planar else 'NHWC'} images of {counted(format.channels, 'channel')}"
            f", as this Reader gives them, and got the shape {tuple(images.shape)}."
        )
    return format.scale_and_bias[:, :, None, None] if format.planar else format.scale_and_bias


def normalized(images: Any, format: OutputFormat) -> Any:
    if isinstance(images, list):
        return [normalized(image, format) for image in images]
    scale, bias = scale_and_bias_for(np.asarray(images), format)
    values = np.asarray(images).astype(np.float32, order="C")
    values *= scale
    values += bias
    return values


def denormalized(images: Any, given: Given) -> Any:
    """Of arrays, or of tensors on any device."""
    if isinstance(images, list):
        return [denormalized(image, given) for image in images]
    recipe, is_tensor = given.normalisation.recipe, hasattr(images, "detach")
    if recipe.input_range == "normalized" and recipe.mean is None:
        raise OptionError(f"These images come {given.normalisation}, by statistics that the Reader can't know.")
    if "float" not in str(images.dtype):
        raise OptionError(f"denormalize() takes a Reader's floats, and got {images.dtype}, which is plain already.")
    values: Any = images.detach().float() if is_tensor else np.asarray(images, np.float32)
    rows = _shaped(given.format, images, "denormalize")
    scale, bias = values.new_tensor(rows) if is_tensor else rows
    values = (values - bias) / scale
    if recipe.value_range and recipe.dtype != "uint8":
        return values
    levels = values.round().clip(0, 255)
    return levels.byte() if is_tensor else levels.astype(np.uint8)
