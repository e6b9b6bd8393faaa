"""What black and white are in an array. A sample of the images decides, and each is then checked against that.

| Values | Range | Stored as |
|---|---|---|
| integers up to 255, or floats that go above 32 | `0-255` | uint8, or float32 if that would round them |
| floats in 0..1, or integers that are all 0 or 1 | `0-1`, never divided again | the same |
| uint16 above 255 | `0-65535` | uint8, or uint16 if only the low bits are used |
| small floats on both sides of 0 | `normalized` | floats, as they are |

Anything else needs `--input-range`. For normalised floats, `--mean` and `--std` only record what was applied.
"""

import dataclasses

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.errors import SampleError, SourceError
from packtool.images import decode, traits
from packtool.images.tiff import BANDS_REMEDY
from packtool.pack import Recipe
from packtool.pack.normalisation import statistics_of
from packtool.write.options import bounds_of

_SLACK = 1e-3  # resizing in floats overshoots a little


def _extremes(images: list[Array]) -> tuple[float, float]:
    return float(np.min([image.min() for image in images])), float(np.max([image.max() for image in images]))


def is_zero_and_one(image: Array) -> bool:
    return bool(image.dtype.kind in "iu" and image.max() == 1 and image.min() == 0)


def guess_range(images: list[Array], where: str) -> str:
    """From some of a source's images. Each of the others is checked against the answer."""
    kind, (low, high) = images[0].dtype.kind, _extremes(images)
    if (
        kind == "b"
        or (kind == "f" and low >= -_SLACK and high <= 1 + _SLACK)
        or (len(images) > 1 and (low, high) == (0, 1) and any(map(is_zero_and_one, images)))
    ):
        return "0-1"
    if low >= 0 and high <= 255 and (kind != "f" or high > 32):
        return "0-255"
    if images[0].dtype.newbyteorder("=") == np.uint16:
        return "0-65535"
    if kind == "f" and -16 < low < -0.25 and high < 16:
        return "normalized"
    raise SourceError(
        f"{where}: values from {low:.6g} to {high:.6g} ({images[0].dtype.name}) leave doubt about what black and white "
        "are. Say it with --input-range LOW-HIGH, such as 0-1 or 0-4095, or pass --input-range normalized to store "
        "them as they are."
    )


def fits_uint8(image: Array, input_range: str) -> bool:
    """Whether uint8 keeps all that matters. 16-bit integers are scaled to it, as 16-bit image files are."""
    if input_range == "normalized" or image.dtype.kind != "f":
        return input_range != "normalized"
    low, high = bounds_of(input_range)
    levels = (image.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low))
    return bool(np.abs(levels - np.rint(levels)).max() <= (0.07 if image.dtype.itemsize == 2 else 1e-3))


def pixels_of(image: Array, recipe: Recipe, stated_range: str | None, found: list[str]) -> Array:
    """uint8 pixels, or float32 that is normalised, with the recipe's channels. Their traits are added to `found`."""
    input_range, alpha = stated_range or recipe.input_range, None
    if input_range == "normalized":
        return _kept(image, recipe)
    if image.shape[2] not in (1, 3, 4):
        raise SampleError(f"it has {image.shape[2]} bands. {BANDS_REMEDY}")
    if image.shape[2] == 4:
        found.append(traits.ALPHA)
        if not recipe.background and image[:, :, 3].min() < bounds_of(input_range)[1]:
            found.append(traits.LOST_BANDS)
    if image.dtype == np.uint8 and input_range == "0-255":
        if image.shape[2] == 4:
            image, _, own = decode.from_pillow(Image.fromarray(image), recipe.background)
            found += [trait for trait in own if trait in traits.INK.values()]
        return decode.with_channels(image, recipe.channels)
    if input_range == "0-65535" and not stated_range:
        found += traits.darkness(image.max())
    if image.shape[2] == 4:
        image, alpha = image[:, :, :3], _unit(image[:, :, 3:], input_range) if recipe.background else None
    return scaled(image, alpha, input_range, recipe, found)


def _kept(image: Array, recipe: Recipe) -> Array:
    if image.shape[2] != recipe.channels:
        raise SampleError(
            f"it has {image.shape[2]} channels, and normalised values can't be turned into {recipe.channels}"
        )
    low, high = _extremes([image])
    if not max(-low, high) <= np.finfo(recipe.dtype).max.item():
        raise SampleError(f"its values go from {low:.6g} to {high:.6g}, which {recipe.dtype} can't hold")
    return image.astype(np.float32, copy=False)


def _unit(image: Array, input_range: str) -> Array:
    """float32 in 0..1."""
    (least, most), (black, white) = _extremes([image]), bounds_of(input_range)
    slack = _SLACK * (white - black)
    if not (least >= black - slack and most <= white + slack):
        raise SampleError(
            f"its values go from {least:.6g} to {most:.6g}, outside the input range {input_range} (--input-range)"
        )
    unit: Array = np.clip((image.astype(np.float32) - np.float32(black)) / np.float32(white - black), 0, 1)
    return unit


def scaled(image: Array, alpha: Array | None, input_range: str, recipe: Recipe, found: list[str]) -> Array:
    """As `pixels_of`, for gray or RGB values of this range. `alpha` is in 0..1."""
    unit, (black, white) = _unit(image, input_range), bounds_of(input_range)
    if (
        black == 0
        and white >= 255
        and image.dtype.kind == "f"
        and 0 < image.max() <= 1
        and (image != np.rint(image)).any()
    ):
        raise SampleError(f"its values are in 0..1, and the input range is {input_range} (--input-range)")
    if alpha is not None and recipe.background:
        unit = unit * alpha + np.array(recipe.background, np.float32) / 255 * (1 - alpha.astype(np.float32))
    if recipe.normalized:
        mean, std = np.array(dataclasses.astuple(statistics_of(recipe)), np.float32)
        normalized: Array = (decode.with_channels(unit, recipe.channels) - mean) / std
        return normalized
    if white - black > 255 or not fits_uint8(image, input_range):
        found.append(traits.ROUNDED)
    return decode.with_channels(np.rint(unit * 255).astype(np.uint8), recipe.channels)
