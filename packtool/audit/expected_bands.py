"""What a pack of --color all or of 16 bits should hold for one image, by tifffile, Pillow and plain arithmetic.

Like expected.py, it shares no code with the converter.
"""

import io
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.audit import expected
from packtool.audit.expected import Picture
from packtool.extras import needs_extra
from packtool.pack import Recipe

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG2000_STARTS = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_LUMA = np.array([[0.299], [0.587], [0.114]])
_LEAST_FILL_VALUE = 1e18
_RESIZE_SLACK = 1e-3  # of a band's span


class _Bands(NamedTuple):
    values: Array  # H x W x C
    nodata: float | None = None
    orientation: int = 1
    slack: float = 0  # as a Picture's


def are_kept(recipe: Recipe, options: Mapping[str, str]) -> bool:
    """`options` are those that the pack records."""
    return recipe.input_range != "normalized" and (options.get("color") == "all" or recipe.dtype.endswith("int16"))


def picture_of(
    image: bytes | Array, recipe: Recipe, options: Mapping[str, str], bounds: tuple[float, float] | None
) -> Picture:
    """Its planes and its slack are in the pack's units. A missing value is NaN, but for uint8. Raises ValueError."""
    keeps_all = options.get("color") == "all"
    own, nodata, orientation, slack = _bands_of(image, recipe.channels, keeps_all, options)
    if not keeps_all and own.shape[2] in (2, 4):
        own = own[:, :, :-1]
    values = own.astype(np.float64)
    if recipe.dtype != "uint8" or own.dtype != np.uint8:
        values[_is_missing(own, [nodata, recipe.nodata])] = np.nan
    values = _in_the_packs_units(_with_channels(values, recipe.channels, keeps_all), own.dtype, recipe, bounds)
    if recipe.dtype != "uint8":
        slack += 1 if own.shape[2] > recipe.channels else 0  # gray is rounded
        ends = _in_the_packs_units(np.array([[0.0], [slack]]), own.dtype, recipe, bounds)
        slack = 1.01 * float(np.ptp(ends, axis=0).max())
    elif recipe.channels not in (1, 3):  # Pillow would clip 8 bits between the two passes of a resize
        values = values.astype(np.float32)
    planes = [Image.fromarray(np.ascontiguousarray(values[:, :, at])) for at in range(recipe.channels)]
    if recipe.exif == "apply":
        planes = [expected.upright(plane, orientation) for plane in planes]
    return Picture(planes, orientation, slack)


def depth_of(image: bytes | Array, recipe: Recipe, options: Mapping[str, str]) -> Picture:
    """Its one plane is in the source's units, with 0 for a hole. Raises ValueError."""
    own, nodata, orientation, _ = _bands_of(image, 1, True, options)
    plane = Image.fromarray(np.where(_is_missing(own, [nodata]), 0, own)[:, :, 0].astype(np.float32))
    return Picture([expected.upright(plane, orientation) if recipe.exif == "apply" else plane], orientation, 0)


def depth_values(picture: Picture, recipe: Recipe) -> Array:
    place = expected.geometry_of(picture.planes[0].size, recipe)
    return expected.on_canvas(picture.planes[0].resize(place.resized, Image.Resampling.NEAREST), place, 0)[:, :, None]


def _bands_of(image: bytes | Array, channels: int, keeps_all: bool, options: Mapping[str, str]) -> _Bands:
    if isinstance(image, bytes):
        found = _of_tiff(image, channels, keeps_all) if image.startswith(_TIFF_STARTS) else None
        found = (_of_jpeg2000(image) if image.startswith(_JPEG2000_STARTS) else found) or _of_picture(image)
    else:
        found = _Bands(image * np.uint8(255) if image.dtype == bool else image)
    if "nodata" not in options:
        return found
    return found._replace(nodata=None if options["nodata"] == "none" else float(options["nodata"]))


def _of_tiff(data: bytes, channels: int, keeps_all: bool) -> _Bands | None:
    """None for one whose numbers are not its values, as with a palette."""
    with needs_extra("bands", "tifffile imagecodecs", "TIFF files with bands or 16 bits"):
        import tifffile
    try:
        with tifffile.TiffFile(io.BytesIO(data), is_ome=False, is_mmstack=False, is_ndtiff=False) as file:
            first: Any = file.pages[0]
            if _is_a_picture(first, keeps_all, is_stack=len(file.pages) > 1 and file.pages[1].shape == first.shape):
                return None
            layouts = _layouts(file, keeps_all)
            usual = next(layouts)
            fits = usual.shape[2] == channels or (not keeps_all and not first.is_shaped)
            values = usual if fits else next((each for each in layouts if each.shape[2] == channels), usual)
            declared, orientation = first.tags.valueof("GDAL_NODATA"), first.tags.valueof("Orientation", 1)
    except Exception as error:  # its parser and its codecs raise many kinds
        raise ValueError(error) from None
    numbers = expected.upright(Image.fromarray(expected.pixel_numbers(values.shape[1::-1])), int(orientation))
    return _Bands(values.reshape(-1, values.shape[2])[np.asarray(numbers)], _number(declared))


def _is_a_picture(page: Any, keeps_all: bool, is_stack: bool) -> bool:
    colours = getattr(page.photometric, "name", "")
    if page.bitspersample == 1:
        return True
    if colours == "PALETTE":
        return bool(page.bitspersample <= 8 and not (is_stack and keeps_all))
    if colours == "YCBCR":
        return getattr(page.compression, "name", "") != "JPEG"
    return not keeps_all and colours not in ("MINISBLACK", "RGB")


def _layouts(file: Any, keeps_all: bool) -> Iterator[Array]:
    """The ways to take a TIFF as H x W x C: page by page, and as the array that its description says it is."""
    first, *later = (page.aspage() for page in file.pages)
    is_alike = [(page.shape, page.dtype) == (first.shape, first.dtype) and not page.subfiletype & 5 for page in later]
    pages = [first, *(page for page, alike in zip(later, is_alike, strict=True) if alike and keeps_all)]
    yield np.dstack([_bands_last(page.asarray(), page.axes) for page in pages])
    whole = file.series[0].asarray()
    yield _bands_last(whole, file.series[0].axes)
    if whole.ndim == 3:
        yield whole


def _bands_last(values: Array, axes: str) -> Array:
    values = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (0, 1))
    return values.reshape(*values.shape[:2], -1)


def _number(text: Any) -> float | None:
    try:
        return float(text)
    except (TypeError, ValueError):
        return None


def _of_jpeg2000(data: bytes) -> _Bands | None:
    """None for an ordinary picture of 8 bits."""
    at = data.index(_JPEG2000_STARTS[1]) + 40  # two bytes count the bands, and the next has the bits less 1
    if int.from_bytes(data[at : at + 2], "big") <= 4 and data[at + 2] < 8:
        return None
    with needs_extra("bands", "imagecodecs", "JPEG 2000 files with bands or more than 8 bits"):
        import imagecodecs
    try:
        return _Bands(np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False)))
    except RuntimeError as error:
        raise ValueError(error) from None


def _of_picture(data: bytes) -> _Bands:
    picture = expected.opened(data)
    is_deep, is_gray = expected.white_of(picture, data) != 255, picture.mode in ("1", "L", "LA")
    if picture.mode[0] in "IF" and (picture.format != "PPM" or picture.mode == "F"):
        values = np.asarray(picture)[:, :, None]
    elif is_deep:  # Pillow can't give 16 bits of colour, nor a PPM's own values
        import cv2

        is_gray_and_alpha = "LA;16" in str(picture.tile)
        values = np.atleast_3d(np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)))
        order = [0, 3] if is_gray_and_alpha else {"RGB": [2, 1, 0], "RGBA": [2, 1, 0, 3]}.get(picture.mode, [0])
        values = values[:, :, order]
    else:
        has_alpha = picture.mode in ("P", "PA", "LA", "RGBA") and picture.has_transparency_data
        values = np.atleast_3d(np.asarray(picture.convert(("L" if is_gray else "RGB") + ("A" if has_alpha else ""))))
    return _Bands(values, None, expected.orientation_of(picture), expected.SLACK if picture.mode == "CMYK" else 0)


def _is_missing(values: Array, nodata_values: list[float | None]) -> Array:
    is_missing: Array = ~(np.abs(values.astype(np.float64)) < _LEAST_FILL_VALUE)
    for nodata in (each for each in nodata_values if each is not None):
        with np.errstate(over="ignore"):
            is_missing |= values == np.array(nodata, values.dtype if values.dtype.kind == "f" else np.float64)
    return is_missing


def _with_channels(values: Array, channels: int, keeps_all: bool) -> Array:
    count = values.shape[2]
    if (count, channels) == (3, 1) and not keeps_all:
        gray: Array = np.rint(values @ _LUMA)
        return gray
    if count != channels and (count, channels) != (1, 3):
        raise ValueError(f"it has {count} band(s), and the pack has {channels}")
    return np.broadcast_to(values, (*values.shape[:2], channels))


def _in_the_packs_units(values: Array, own: Any, recipe: Recipe, bounds: tuple[float, float] | None) -> Array:
    if recipe.dtype == "uint8":
        if own != np.uint8 or (bounds and 1 < bounds[1] <= 255):
            black, white = bounds or (0, 65535)
            values = np.nan_to_num(np.rint((values - black) * (255 / (white - black))))
        return values.clip(0, 255).astype(np.uint8)
    low, high = recipe.value_range or (0, 255)
    if own == np.uint8 and high > 255 and not (recipe.dtype == "int16" and high > 32767):
        values = np.rint(low + values * ((high - low) / 255))
    if recipe.normalized:
        values = ((values - low) / (high - low) - np.array(recipe.mean)) / np.array(recipe.std)
    return values.astype(np.float32)


def values_and_slack(picture: Picture, recipe: Recipe) -> tuple[Array, Array]:
    """For a pack that is not uint8: H x W x C values, and by how much each of the pack's may differ."""
    place = expected.geometry_of(picture.planes[0].size, recipe)
    blacks = recipe.scale_and_bias()[1] if recipe.normalized else np.zeros(recipe.channels)
    values, slacks = [], []
    for plane, black in zip(picture.planes, blacks.tolist(), strict=True):
        resized, slack = _resized(np.asarray(plane), place.resized, recipe)
        values.append(expected.on_canvas(Image.fromarray(resized), place, black))
        slacks.append(expected.on_canvas(Image.fromarray((slack + picture.slack).astype(np.float32)), place, 0.0))
    whole = np.dstack(values)
    if recipe.normalized:
        return whole, np.dstack(slacks) + 1e-5 + np.abs(whole) * 4 * float(np.finfo(recipe.dtype).eps)
    return whole.clip(np.iinfo(recipe.dtype).min, np.iinfo(recipe.dtype).max), np.dstack(slacks)


def _resized(band: Array, size: expected.Size, recipe: Recipe) -> tuple[Array, Array]:
    """A missing float is 0. A missing whole number has no weight, and a pixel mostly of those is missing too."""
    is_missing = np.isnan(band)
    if size == band.shape[::-1]:
        return np.where(is_missing, np.float32(recipe.nodata or 0), band), np.zeros(band.shape)
    method, known = Image.Resampling[recipe.interpolation.upper()], np.nan_to_num(band)
    values, share = (
        np.asarray(Image.fromarray(each.astype(np.float32)).resize(size, method)) for each in (known, ~is_missing)
    )
    slack = np.full(values.shape, _RESIZE_SLACK * float(np.ptp(known)) + 1e-5 * float(np.abs(known).max()))
    if recipe.normalized:
        return values, slack
    values = np.where(share < 0.5, np.float32(recipe.nodata or 0), values / np.maximum(share, 0.5))
    return values, np.where(np.abs(share - 0.5) < 0.01, np.inf, slack + 1.5)
