"""Any pack's pixels as 8-bit RGB. Measurements seldom fill their range, so their contrast is stretched."""

import numpy as np

from packtool.arrays import Array
from packtool.images import traits
from packtool.pack import Manifest, Recipe

_PERCENTILES = 2, 98
_HOLE = 255, 0, 255


def is_stretched(recipe: Recipe) -> bool:
    return recipe.value_range is not None or recipe.channels not in (1, 3)


def shown_bands(channels: int) -> list[int]:
    """12 or 13 bands are most often Sentinel-2's, whose red, green and blue are these."""
    if channels in (12, 13):
        return [3, 2, 1]
    return [0, 1, 2] if channels >= 3 else [0]


def note(recipe: Recipe) -> str:
    """For a pack that `is_stretched`."""
    if recipe.depth:
        return "Depth goes from black to white, from {} to {} percent of each image's. Holes are magenta.".format(
            *_PERCENTILES
        )
    bands = shown_bands(recipe.channels)
    shown = "band 0 as gray" if len(bands) == 1 else "bands {}, {} and {} as red, green and blue".format(*bands)
    counted_from = f" (of {recipe.channels}, counted from 0)" if recipe.channels > 1 else ""
    span = "from {} to {} percent".format(*_PERCENTILES)
    return f"Shown: {shown}{counted_from}. Each image's contrast is stretched {span}. No-data is black."


def as_rgb(image: Array, manifest: Manifest) -> Array:
    """`image` is H x W x C, either as it is stored or normalised as the pack says."""
    recipe = manifest.recipe
    if recipe.depth:
        is_hole = ~np.isfinite(image) | (image == 0)
        return np.where(is_hole, np.array(_HOLE, np.uint8), _stretched(image, is_hole))
    if is_stretched(recipe):
        is_blank = _blanks(image, manifest)
        image = np.dstack([_stretched(image[:, :, at], is_blank[:, :, at]) for at in shown_bands(recipe.channels)])
    elif image.dtype != np.uint8:
        image = np.nan_to_num(image.astype(np.float32))
        if recipe.normalized and recipe.mean is None:  # nothing says what black and white are
            image = (image - image.min()) / max(float(np.ptp(image)), 1e-12) * 255
        else:
            scale, bias = recipe.scale_and_bias()
            image = (image - bias) / scale
        image = np.clip(np.rint(image), 0, 255).astype(np.uint8)
    return image.repeat(3 // image.shape[2], axis=2)


def _blanks(image: Array, manifest: Manifest) -> Array:
    """Where there is no measurement: no-data, which is 0 once it is normalised, and the pack's padding."""
    recipe, is_normalized = manifest.recipe, image.dtype.kind == "f"
    is_blank: Array = ~np.isfinite(image)
    if is_normalized and traits.NO_DATA in manifest.counts:
        is_blank |= image == 0
    elif not is_normalized and recipe.nodata is not None:
        is_blank |= image == recipe.nodata
    if recipe.fit == "pad" or recipe.crop:
        black = recipe.scale_and_bias()[1].astype(image.dtype) if is_normalized else 0
        is_blank |= (image == black).all(axis=2, keepdims=True)
    return is_blank


def _stretched(band: Array, is_blank: Array) -> Array:
    if is_blank.all():
        return np.zeros(band.shape, np.uint8)
    band = band.astype(np.float64)
    known = band[~is_blank]
    low, high = np.percentile(known, _PERCENTILES)
    if low == high:  # a few bright spots on an even ground
        low, high = known.min(), known.max()
    levels = (band - low) * (255 / (high - low)) if high > low else 128
    return np.rint(np.where(is_blank, 0, levels)).clip(0, 255).astype(np.uint8)
