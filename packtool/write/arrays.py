"""Images that come as arrays: what their black and white are, and how they become a pack's values exactly once."""

import numpy as np
from PIL import Image

from packtool.errors import SampleError, SourceError
from packtool.pack.recipe import Recipe
from packtool.pixels import decode
from packtool.pixels.arrays import Array

WHITE = {"0-1": 1, "0-255": 255, "0-65535": 65535}
ROUNDED = "rounded to 8 bits"
_SLACK = 1e-3  # resizing in floats overshoots a little


def _extremes(images: list[Array]) -> tuple[float, float]:
    return float(np.min([image.min() for image in images])), float(np.max([image.max() for image in images]))


def guess_range(images: list[Array], where: str) -> str:
    """From some of a source's images. Each of the others is checked against the answer."""
    kind, (low, high) = images[0].dtype.kind, _extremes(images)
    if kind == "b" or (kind == "f" and low >= -_SLACK and high <= 1 + _SLACK):
        return "0-1"
    if low >= 0 and high <= 255 and (kind != "f" or high > 32):
        return "0-255"
    if images[0].dtype.newbyteorder("=") == np.uint16:
        return "0-65535"
    if kind == "f" and -16 < low < -0.25 and high < 16:
        return "normalized"
    raise SourceError(
        f"{where}: values from {low:.6g} to {high:.6g} ({images[0].dtype.name}) leave doubt about what black and white "
        "are. Say it with --input-range 0-1, 0-255 or 0-65535, or pass --input-range normalized to store "
        "them as they are."
    )


def fits_uint8(image: Array, input_range: str) -> bool:
    """Whether uint8 keeps all that matters. 16-bit integers are scaled to it, as 16-bit image files are."""
    if input_range == "normalized" or image.dtype.kind != "f":
        return input_range != "normalized"
    levels = image.astype(np.float32) * np.float32(255 / WHITE[input_range])
    return bool(np.abs(levels - np.rint(levels)).max() <= (0.07 if image.dtype.itemsize == 2 else 1e-3))


def pixels_of(image: Array, recipe: Recipe, traits: list[str]) -> Array:
    """uint8 pixels, or float32 that is normalised, with the recipe's channels."""
    if recipe.input_range == "normalized":
        if image.shape[2] != recipe.channels:
            raise SampleError(
                f"it has {image.shape[2]} channels, and normalised values can't be turned into {recipe.channels}"
            )
        low, high = _extremes([image])
        if not max(-low, high) <= np.finfo(recipe.dtype).max.item():
            raise SampleError(f"its values go from {low:.6g} to {high:.6g}, which {recipe.dtype} can't hold")
        return image.astype(np.float32, copy=False)
    if image.dtype != np.uint8 or recipe.input_range != "0-255":
        (low, high), white = _extremes([image]), WHITE[recipe.input_range]
        if not (low >= -_SLACK * white and high <= (1 + _SLACK) * white):
            raise SampleError(
                f"its values go from {low:.6g} to {high:.6g}, outside the input range {recipe.input_range} "
                "(--input-range)"
            )
        if white > 1 and image.dtype.kind == "f" and 0 < high <= 1 and (image != np.rint(image)).any():
            raise SampleError(f"its values are in 0..1, and the input range is {recipe.input_range} (--input-range)")
        unit = np.clip(image.astype(np.float32) / np.float32(white), 0, 1)
        if recipe.normalized and image.shape[2] != 4:
            mean, std = np.array([recipe.statistics.mean, recipe.statistics.std], np.float32)
            normalized: Array = (decode.with_channels(unit, recipe.channels) - mean) / std
            return normalized
        traits += [ROUNDED] * (white == 65535 or not fits_uint8(image, recipe.input_range))
        image = np.rint(unit * 255).astype(np.uint8)
    if image.shape[2] == 4:
        image, _, found = decode.from_pillow(Image.fromarray(image), recipe.background)
        traits += found
    return decode.with_channels(image, recipe.channels)
