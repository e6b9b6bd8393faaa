"""With `--color all` or `--dtype uint16`, values are measurements, to be kept whole, and some may be missing.

- Without `--dtype`, the source's own uint8, uint16 or int16 is stored, and any other type as float32.
- `uint16` stores whole numbers exactly, and as int16 if any is negative. To learn that, up to 100,000 signed files of
  each split are read once more, while a Writer always keeps them int16. A value that does not fit makes a bad sample.
  An 8-bit image among 16-bit unsigned ones is scaled up.
- `uint8` stores `--input-range` as 0 to 255, and clips and counts the values outside it.
- A resize filters as Pillow does, with weights of 14 bits, and padding is 0.

The range is `--input-range`, and by default 0-255 for 8 bits, 0-65535 for 16, and 0-1 for other floats. A pack's
statistics are in units of it. `--mean` and `--std`, like a Reader's `normalize`, are in the values' own units if any is
above 1, except for a uint8 pack. Measured ones are from the first split before any resize, and a constant band becomes
0. A Writer can't measure, so for floats it needs `mean` and `std`, `like`, or `normalize="unit"`.

NaN, infinity, floats beyond 1e18 and the no-data value are missing, band by band, and stay out of the statistics. That
value is `--nodata`, or what a GeoTIFF declares, or else -9999, -32767 or -32768. A missing value is 0 in a batch, as
the mean is, and has no weight in a conversion's resize. A 16-bit pack needs `--nodata` to hold a NaN. In a uint8 pack
it keeps its number, or is 0 if the source is deeper, and is normalised like any other.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from packtool import kernel
from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SampleError
from packtool.images import bands, decode, traits
from packtool.images.tiff import BANDS_REMEDY
from packtool.kernel import band_formats
from packtool.kernel.canvas import OutputFormat, Placement, Size
from packtool.pack import Recipe

# No measurement is as large. Programs fill gaps with such floats, as -3.4e38, often without declaring it.
_LEAST_FILL_VALUE = np.float32(1e18)


class Measurements(NamedTuple):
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
        """As the source has them. Raises BadImage."""
        if isinstance(image, bytes):
            found = bands.read(image, max_pixels, self.keeps_all)
        else:
            decode.check_pixels(image.shape[0], image.shape[1], max_pixels)
            bands.check_count(image.shape[2])
            found = bands.Bands(image * np.uint8(255) if image.dtype == bool else image, [])
        found = found._replace(values=found.values.astype(found.values.dtype.newbyteorder("="), copy=False))
        if self.nodata is None:
            return found
        return found._replace(nodata=None if self.nodata == "none" else float(self.nodata))

    def measurements_of(self, image: bytes | Array, recipe: Recipe, max_pixels: int) -> Measurements:
        """With the recipe's channels. Raises BadImage or SampleError."""
        values, found, nodata, orientation = self.bands_of(image, max_pixels)
        values = self._without_alpha(values, recipe.channels, found)
        is_missing = missing_in(values, nodata, recipe.nodata)
        if is_missing is not None:
            found.append(traits.NO_DATA)
            if recipe.dtype.endswith("int16") and recipe.nodata is None:
                raise SampleError(
                    "it has NaN or no-data values, and the pack has no value for those. Choose one with "
                    "--nodata, or pass --color all --dtype float32"
                )
        elif values.dtype.kind != "u" and self.nodata is None and (least := values.min()) < 0:
            found += [trait for value, trait in traits.UNDECLARED_NO_DATA.items() if float(least) == value]
        values, is_missing = _with_channels(values, is_missing, recipe.channels)
        if recipe.dtype == "uint8":
            values = self._as_8_bits(values, is_missing, found)
        elif values.dtype == np.uint8:
            values = _widened(values, recipe, found)
        return Measurements(values, is_missing, orientation, found)

    def _without_alpha(self, values: Array, channels: int, found: list[str]) -> Array:
        """Only --color all keeps it. Bands that can't become the pack's channels are refused."""
        count = values.shape[2]
        if self.keeps_all:
            if count != channels and not (count == 1 and channels == 3 and traits.GRAY in found):
                raise SampleError(
                    f"it has {counted(count, 'band')}, and the pack's images have {channels}. With --color all, every "
                    "image needs the same bands"
                )
            return values
        if count > 4:
            raise SampleError(f"it has {count} bands. {BANDS_REMEDY}")
        if count in (2, 4):
            found.append(traits.LOST_BANDS)
            return values[:, :, :-1]
        return values

    def _as_8_bits(self, values: Array, is_missing: Array | None, found: list[str]) -> Array:
        """The input range becomes 0..255. A missing value of a deeper image becomes 0."""
        is_range_for_8_bits = self.bounds and self.bounds != (0, 255) and 1 < self.bounds[1] <= 255
        if values.dtype == np.uint8 and not is_range_for_8_bits:
            return values
        if not self.bounds and values.dtype != np.uint16:
            raise SampleError(
                f"its values are {values.dtype}, and the pack's are uint8. Give their range with --input-range, or "
                "pass --dtype float32"
            )
        low, high = self.bounds or (0, 65535)
        values = values.astype(np.float64)
        if is_missing is not None:
            values[is_missing] = low
        found += [traits.ROUNDED, *([] if self.bounds else traits.darkness(values.max()))]
        if values.min() < low or values.max() > high:
            found.append(traits.CLIPPED)
        return np.rint((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def missing_in(values: Array, *nodata_values: float | None) -> Array | None:
    """Where values are NaN, infinite, a fill value or one of these. None if none is."""
    is_float = values.dtype.kind == "f"
    is_missing = ~(np.abs(values) < _LEAST_FILL_VALUE) if is_float else np.zeros((), bool)
    for nodata in {each for each in nodata_values if each is not None}:
        with np.errstate(over="ignore"):  # a file's text may have more digits than its floats
            is_missing = is_missing | (values == (values.dtype.type(nodata) if is_float else nodata))
    return is_missing if is_missing.any() else None


def _with_channels(values: Array, is_missing: Array | None, channels: int) -> tuple[Array, Array | None]:
    """Gray to RGB, or RGB to gray, which is missing where any colour is."""
    if values.shape[2] == channels:
        return values, is_missing
    if is_missing is not None:
        values = np.where(is_missing, 0, values).astype(values.dtype)
        is_missing = is_missing.any(axis=2, keepdims=True).repeat(channels, axis=2)
    changed = decode.with_channels(values, channels)
    return changed if changed.dtype == values.dtype else np.rint(changed).astype(values.dtype), is_missing


def _widened(values: Array, recipe: Recipe, found: list[str]) -> Array:
    """An 8-bit image among deeper ones gets their black and white, if the pack can hold those."""
    low, high = recipe.value_range or (0, 255)
    if high <= 255 or (recipe.dtype == "int16" and high > np.iinfo(np.int16).max):
        return values
    found.append(traits.WIDENED)
    widened: Array = np.rint(low + values * ((high - low) / 255))
    return widened


def stored_values(measurements: Measurements, recipe: Recipe) -> Array:
    """Whole numbers of the recipe's dtype, or normalised float32 in which a missing value is 0."""
    values, is_missing = measurements.values, measurements.is_missing
    if recipe.normalized:
        return _normalized(values, is_missing, recipe)
    if is_missing is not None and recipe.nodata is not None:
        values = np.where(is_missing, np.float64(recipe.nodata), values)
    if values.dtype != recipe.dtype:
        _check_exact(values, recipe.dtype)
    return values.astype(recipe.dtype, copy=False)


def _normalized(values: Array, is_missing: Array | None, recipe: Recipe) -> Array:
    (low, high), most = recipe.value_range or (0, 255), float(np.finfo(recipe.dtype).max)
    known = values if is_missing is None else np.where(is_missing, 0, values)
    normalized: Array = ((known.astype(np.float64) - low) / (high - low) - np.array(recipe.mean)) / np.array(recipe.std)
    if is_missing is not None:
        normalized[is_missing] = 0
    if (largest := np.abs(normalized).max()) > most:
        raise SampleError(
            f"normalised, its values reach {largest:.6g}, which {recipe.dtype} can't hold. Pass --dtype float32"
        )
    return normalized.astype(np.float32)


def _check_exact(values: Array, dtype: str) -> None:
    limits, least, most = np.iinfo(dtype), values.min().item(), values.max().item()
    has_fractions = values.dtype.kind == "f" and (values != np.rint(values)).any()
    if has_fractions or least < limits.min or most > limits.max:
        fits_int16 = not has_fractions and least >= -32768 and most <= 32767
        raise SampleError(
            f"its values go from {least:.6g} to {most:.6g}{', with fractions' if has_fractions else ''}, and {dtype} "
            f"can't hold them exactly. Pass {'--dtype int16' if fits_int16 else '--color all --dtype float32'}"
        )


def placed_16_bits(values: Array, placement: Placement, size: Size, recipe: Recipe) -> Array:
    """Resized, cropped and padded with 0. Missing values have no weight. A pixel mostly of those is missing."""
    bicubic, limits, nodata = recipe.interpolation == "bicubic", np.iinfo(recipe.dtype), recipe.nodata
    format = OutputFormat(band_formats.identity(recipe.channels), recipe.dtype, "float32", bicubic=bicubic, clip=False)
    placed = kernel.draw(values, placement, size, dataclasses.replace(format, nodata=nodata))
    if nodata is None:
        return np.rint(placed).clip(limits.min, limits.max).astype(recipe.dtype)
    known_share = kernel.draw((values != nodata).astype(recipe.dtype), placement, size, format)
    known = np.rint(placed / np.maximum(known_share, 0.5)).clip(limits.min, limits.max)
    known[known == nodata] += -1 if nodata == limits.max else 1  # a blend of measurements must not read as missing
    result: Array = np.where(known_share < 0.5, nodata, known).astype(recipe.dtype)
    is_padding = np.ones(size, bool)
    top, left = placement.top, placement.left
    is_padding[max(top, 0) : top + placement.placed_height, max(left, 0) : left + placement.placed_width] = False
    result[is_padding] = 0
    return result
