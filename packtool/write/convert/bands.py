"""For --color all and --dtype uint16: values are measurements, to be kept whole, and some may be missing."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.errors import SampleError
from packtool.pack import Recipe
from packtool.pixels import Array, band_formats, bands, decode, single, traits
from packtool.pixels.canvas import OutputFormat, Placement, Size
from packtool.pixels.tiff import BANDS_REMEDY


class Levels(NamedTuple):
    """H x W x C values in the units of the recipe's range, and where they are missing, if anywhere."""

    values: Array
    is_missing: Array | None
    orientation: int
    traits: list[str]


@dataclass(frozen=True)
class BandReading:
    """`nodata` is the option: a number, "none", or None to obey each file. `bounds` are those of --input-range."""

    keeps_all: bool
    nodata: str | None = None
    bounds: tuple[float, float] | None = None

    def bands_of(self, image: bytes | Array, max_pixels: int) -> bands.Bands:
        if isinstance(image, bytes):
            found = bands.read(image, max_pixels, joins_pages=self.keeps_all)
        else:
            decode.check_pixels(image.shape[0], image.shape[1], max_pixels)
            found = bands.Bands(image * np.uint8(255) if image.dtype == bool else image, [])
        found = found._replace(values=found.values.astype(found.values.dtype.newbyteorder("="), copy=False))
        if self.nodata is None:
            return found
        return found._replace(nodata=None if self.nodata == "none" else float(self.nodata))

    def levels_of(self, image: bytes | Array, recipe: Recipe, max_pixels: int) -> Levels:
        values, found, nodata, orientation = self.bands_of(image, max_pixels)
        values = self._with_channels(values, recipe.channels, found)
        is_missing = _missing(values, [each for each in (nodata, recipe.nodata) if each is not None])
        if is_missing is not None:
            found.append(traits.NO_DATA)
        return Levels(self._in_range(values, is_missing, recipe, found), is_missing, orientation, found)

    def _with_channels(self, values: Array, channels: int, found: list[str]) -> Array:
        count = values.shape[2]
        if count == channels or (count, channels) == (1, 3):
            return values.repeat(channels // count, axis=2) if count != channels else values
        if self.keeps_all:
            raise SampleError(f"it has {counted(count, 'band')}, and the pack's images have {channels}")
        if count > 4:
            raise SampleError(f"it has {count} bands. {BANDS_REMEDY}")
        if count in (2, 4):
            found.append(traits.LOST_BANDS)
            values = values[:, :, :-1]
        changed = decode.with_channels(values, channels)
        return changed if changed.dtype == values.dtype else np.rint(changed).astype(values.dtype)

    def _in_range(self, values: Array, is_missing: Array | None, recipe: Recipe, found: list[str]) -> Array:
        if recipe.dtype != "uint8":
            low, high = recipe.value_range or (0, 255)
            if values.dtype != np.uint8 or high <= 255:
                return values
            found.append(traits.WIDENED)
            widened: Array = np.rint(low + values * ((high - low) / 255))
            return widened
        if values.dtype == np.uint8:
            return values
        if not self.bounds and values.dtype != np.uint16:
            raise SampleError(f"to store its {values.dtype} values as uint8, give their range with --input-range")
        low, high = self.bounds or (0, 65535)
        found.append(traits.ROUNDED)
        known = values if is_missing is None else np.where(is_missing, low, values)
        return np.rint((known.astype(np.float64) - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def _missing(values: Array, nodata_values: list[float]) -> Array | None:
    is_missing = ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros((), bool)
    for nodata in set(nodata_values):
        with np.errstate(over="ignore"):  # a file's text may have more digits than its floats
            is_missing = is_missing | (values == (values.dtype.type(nodata) if values.dtype.kind == "f" else nodata))
    return is_missing if is_missing.any() else None


def stored_values(levels: Levels, recipe: Recipe) -> Array:
    """Whole numbers of the recipe's dtype, or normalised float32 in which a missing value is 0."""
    values, is_missing = levels.values, levels.is_missing
    if recipe.dtype == "uint8":
        return values
    if is_missing is not None:
        if not recipe.normalized and recipe.nodata is None:
            raise SampleError(
                "it has NaN or no-data values, and the pack has no value for those. Choose one with --nodata"
            )
        values = np.where(is_missing, np.float64(recipe.nodata or 0), values)
    if recipe.normalized:
        (low, high), most = recipe.value_range or (0, 255), np.finfo(recipe.dtype).max
        normalized = ((values.astype(np.float64) - low) / (high - low) - np.array(recipe.mean)) / np.array(recipe.std)
        normalized = normalized if is_missing is None else np.where(is_missing, 0, normalized)
        return normalized.clip(-most, most).astype(np.float32)
    if values.dtype != recipe.dtype:
        limits, least, most = np.iinfo(recipe.dtype), values.min(), values.max()
        if least < limits.min or most > limits.max or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
            other = "int16 or float32" if least < 0 == limits.min else "float32"
            raise SampleError(
                f"its {values.dtype} values go from {least:.6g} to {most:.6g}, and {recipe.dtype} can't hold them all "
                f"exactly. Pass --dtype {other}"
            )
    return values.astype(recipe.dtype, copy=False)


def placed_16_bits(values: Array, placement: Placement, size: Size, recipe: Recipe) -> Array:
    """Missing values have no weight. A pixel that is made mostly of those is missing too."""
    bicubic, limits = recipe.interpolation == "bicubic", np.iinfo(recipe.dtype)
    format = OutputFormat(band_formats.identity(recipe.channels), recipe.dtype, "float32", bicubic=bicubic, clip=False)
    placed = single.draw(values, placement, size, dataclasses.replace(format, nodata=recipe.nodata))
    if recipe.nodata is None or not (is_missing := values == recipe.nodata).any():
        return np.rint(placed).clip(limits.min, limits.max).astype(recipe.dtype)
    missing_share = single.draw(is_missing.astype(recipe.dtype), placement, size, format)
    known = np.rint(placed / np.maximum(1 - missing_share, 0.5)).clip(limits.min, limits.max)
    return np.where(missing_share > 0.5, recipe.nodata, known).astype(recipe.dtype)
