"""What counts as a band under `--color all`. TIFF is read by tifffile, and JPEG 2000 by imagecodecs.

- In a TIFF, every sample of a pixel is one, and so is every page of the first page's size and type, slices and time
  points too. Overviews and other pages are named as left out, and companion files are not joined. It is turned upright
  by its orientation tag.
- In JPEG 2000, with `--extensions jp2`, every component is one, at any depth.
- Other pictures have gray or RGB, and then alpha. A palette becomes RGB, and AVIF and HEIC give only 8 bits.
- Arrays are NHWC or NCHW, which `--axes` settles. From Python, an axis of 1, 3 or 4 is the channels. Where that does
  not settle it, an array is H x W x C and a tensor C x H x W.

An image with another count of bands is a bad sample. Only a gray picture among RGB ones is repeated to fit. Without
`--color all`, `--dtype uint16` stores RGB, or gray with `--color gray`.
"""

import io
import logging
import math
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, printable
from packtool.extras import needs_extra
from packtool.images import decode, geometry, jpeg2000, traits

MOST_BANDS = 64
_BANDS_OF_THE_LARGEST = 8  # image that --max-pixels allows
_ORIENTATION, _GDAL_NODATA = 274, 42113  # TIFF tags
_GRAY, _RGB, _PALETTE, _YCBCR = 1, 2, 3, 6  # a TIFF's photometric interpretations
_JPEG = 7  # one of its compressions
_PNG_COLOR_TYPE_AT, _PNG_GRAY_AND_ALPHA = 25, 4

# It logs what it can't make sense of, which Python would print if nothing handled it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Bands(NamedTuple):
    """H x W x C values. `nodata` is the value that the file declares for pixels without a measurement."""

    values: Array
    traits: list[str]
    nodata: float | None = None
    orientation: int = 1


def is_tiff(data: bytes) -> bool:
    return data[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read(data: bytes, max_pixels: int, keeps_all: bool = True) -> Bands:
    """With `keeps_all`, a TIFF's pages of one size are bands. Without, its colours are gray or RGB. Raises BadImage."""
    if is_tiff(data) and (found := _of_tiff(data, max_pixels, keeps_all)):
        return found
    if (header := jpeg2000.header_of(data)) and header.is_more_than_pillow_gives:
        return _of_jpeg2000(data, header, max_pixels)
    return _of_picture(data, max_pixels)


def check_count(bands: int) -> None:
    if bands > MOST_BANDS:
        raise BadImage(
            f"it has {bands:,} bands or pages, and a pack holds at most {MOST_BANDS}. Save only the bands that you "
            "need, or each slice of a volume as a file"
        )


def channel_axis(shape: tuple[int, ...]) -> int | None:
    """Of one image's three axes, the one that counts its bands: 0 or 2. None if that is in doubt."""
    first, middle, last = shape
    if (first == middle) != (middle == last):  # a square picture
        return 2 if first == middle else 0
    for axis, bands, other_side in ((0, first, last), (2, last, first)):
        is_the_only_one = other_side > MOST_BANDS and bands <= middle
        if bands <= MOST_BANDS and (is_the_only_one or 2 * bands <= min(middle, other_side)):
            return axis
    return None


def _of_picture(data: bytes, max_pixels: int) -> Bands:
    """Gray or RGB, and then alpha. One colour that is marked as transparent makes no band."""
    image, orientation, found = decode.decode(data, max_pixels, None, keeps_depth=True)
    values = image if isinstance(image, np.ndarray) else image.values
    is_png = data.startswith(b"\x89PNG")
    if traits.GRAY in found or (is_png and data[_PNG_COLOR_TYPE_AT] == _PNG_GRAY_AND_ALPHA):
        values = values[:, :, :1]
    picture = decode.opened(io.BytesIO(data), data) if traits.ALPHA in found else None
    if picture is None or picture.mode not in ("P", "PA", "LA", "RGBA"):
        return Bands(np.array(values), found, None, orientation)  # a copy, since the decoder reuses its buffer
    if isinstance(image, np.ndarray) or image.alpha is None:
        alpha = np.asarray(picture.convert("RGBA"))[:, :, 3:]
    else:
        alpha = np.rint(image.alpha * 65535).astype(values.dtype)
    found = [trait for trait in found if trait not in (traits.LOST_BANDS, traits.ALPHA)]
    return Bands(np.dstack([values, alpha]), found, None, orientation)


def _of_jpeg2000(data: bytes, header: jpeg2000.Header, max_pixels: int) -> Bands:
    with needs_extra("bands", "imagecodecs", "JPEG 2000 files with bands or more than 8 bits"):
        import imagecodecs
    _check_size(header.height, header.width, header.bands, max_pixels)
    try:
        values = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1))
    except (RuntimeError, ValueError) as error:
        raise BadImage(f"the image of {len(data):,} bytes is cut off or damaged ({printable(error)})") from None
    return Bands(values, ["JPEG2000", values.dtype.name])


def _of_tiff(data: bytes, max_pixels: int, keeps_all: bool) -> Bands | None:
    """It is turned upright, as Pillow turns every TIFF. None for one that is better left to Pillow."""
    with needs_extra("bands", "tifffile imagecodecs", "TIFF files with bands or 16 bits"):
        import tifffile
    try:
        # A microscope's metadata may name further files, which tifffile would look for in the working folder.
        with tifffile.TiffFile(io.BytesIO(data), is_ome=False, is_mmstack=False, is_ndtiff=False) as file:
            first: Any = file.pages[0]
            if _needs_color_conversion(file, keeps_all):
                return None
            values, found = _values_of(file, max_pixels, keeps_all)
            nodata, orientation = first.tags.valueof(_GDAL_NODATA), int(first.tags.valueof(_ORIENTATION, 1))
    except (BadImage, MemoryError):
        raise
    except Exception as error:  # its parser and its codecs raise many kinds
        if "imagecodecs" in str(error):
            with needs_extra("bands", "imagecodecs", "Compressed TIFF files"):
                import imagecodecs  # noqa: F401
        raise BadImage(f"the TIFF of {len(data):,} bytes is cut off or damaged ({printable(error)})") from None
    if values.dtype.kind not in "iuf":
        raise BadImage(f"it is a TIFF of {values.dtype} values. Save their real and imaginary parts as bands")
    values = geometry.upright(values, orientation if 1 <= orientation <= 8 else 1)
    return Bands(values, ["TIFF", values.dtype.name, *found], _declared_nodata(nodata))


def _needs_color_conversion(file: Any, keeps_all: bool) -> bool:
    page = file.pages[0]
    if page.bitspersample == 1:
        return True
    if page.photometric == _PALETTE:  # a stack's palette, or one for 16 bits, only says how to show the values
        is_a_stack = keeps_all and len(file.pages) > 1 and file.pages[1].shape == page.shape
        return bool(page.bitspersample <= 8 and not is_a_stack)
    if page.photometric == _YCBCR:
        return bool(page.compression != _JPEG)  # the JPEG decoder gives RGB
    return not keeps_all and page.photometric not in (_GRAY, _RGB)


def _values_of(file: Any, max_pixels: int, joins_pages: bool) -> tuple[Array, list[str]]:
    """And the traits of the file's pages."""
    first, *later = (page.aspage() for page in file.pages)
    _check_whole(file, [first, *later] if joins_pages else [first], joins_pages)
    series = file.series[0] if first.is_shaped or first.is_imagej else None
    if series is not None and _has_a_page_for_each_row(series):
        _check_size(series.shape[0], series.shape[1], series.shape[2], max_pixels)
        return series.asarray(maxworkers=1), [traits.ROW_PAGES]
    height, width = first.imagelength, first.imagewidth
    if series is not None and series.is_truncated:  # one directory describes all its pages
        if not joins_pages:
            _check_size(height, width, first.size // (height * width), max_pixels)
            return _bands_last(first.asarray(), first.axes), [traits.LOST_PAGES] * (series.size // first.size - 1)
        _check_size(height, width, series.size // (height * width), max_pixels)
        return _bands_last(series.asarray(), series.axes), []
    pictures = [page for page in later if not (page.is_reduced or page.is_mask)]
    alike = [page for page in pictures if joins_pages and (page.shape, page.dtype) == (first.shape, first.dtype)]
    _check_size(height, width, first.size * (1 + len(alike)) // (height * width), max_pixels)
    planes = [_bands_last(page.asarray(maxworkers=1), page.axes) for page in (first, *alike)]
    overviews = len(later) - len(pictures) + len(first.subifds or ())
    found = [traits.LOST_PAGES] * (len(pictures) - len(alike)) + [traits.LOST_OVERVIEWS] * overviews
    return (np.concatenate(planes, axis=2), [traits.BAND_PAGES, *found]) if alike else (planes[0], found)


def _check_whole(file: Any, pages: list[Any], needs_every_page: bool) -> None:
    """tifffile passes over the pages that a file has lost, and fills in its missing strips."""
    for page in pages:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > file.filehandle.size:
            raise ValueError("its pixels lie past its end")
    if needs_every_page:
        file.filehandle.seek(file.pages.next_page_offset)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise ValueError(f"what follows page {len(pages):,} is missing")


def _bands_last(values: Array, axes: str) -> Array:
    rows_at = axes.index("Y")
    values = np.moveaxis(values, (rows_at, rows_at + 1), (0, 1))
    return values.reshape(*values.shape[:2], -1)


def _has_a_page_for_each_row(series: Any) -> bool:
    """tifffile writes an H x W x C array so, unless it is told that C counts bands."""
    return bool(series.kind == "shaped" and series.axes == "QYX" and channel_axis(series.shape) == 2)


def _check_size(height: int, width: int, bands: int, max_pixels: int) -> None:
    decode.check_pixels(height, width, max_pixels)
    check_count(bands)
    if height * width * bands > _BANDS_OF_THE_LARGEST * max_pixels:
        raise BadImage(
            f"it is {width:,} x {height:,} with {bands} bands, above the limit of "
            f"{_BANDS_OF_THE_LARGEST * max_pixels:,} values ({_BANDS_OF_THE_LARGEST} times --max-pixels)"
        )


def _declared_nodata(text: Any) -> float | None:
    try:
        number = float(text)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None  # NaN and infinity are always missing
