"""Every band of an image file, with its values as they are. TIFF is read by tifffile."""

import io
import logging
import math
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import BadImage, printable
from packtool.extras import needs_extra
from packtool.pixels import Array, decode, traits

MOST_BANDS = 64
_PALETTE, _ORIENTATION, _GDAL_NODATA = 3, 274, 42113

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


def read(data: bytes, max_pixels: int, joins_pages: bool = True) -> Bands:
    """With `joins_pages`, a TIFF's pages of one size are bands. Raises BadImage."""
    if is_tiff(data) and (found := _of_tiff(data, max_pixels, joins_pages)):
        return found
    image, orientation, kinds = decode.decode(data, max_pixels, None, keeps_depth=True)
    alpha = None
    if isinstance(image, np.ndarray):
        values = image[:, :, :1] if "gray" in kinds else image
        if traits.ALPHA in kinds:
            alpha = np.asarray(decode.opened(io.BytesIO(data), data).convert("RGBA"))[:, :, 3:]
    else:
        values = image.values
        alpha = None if image.alpha is None else np.rint(image.alpha * (image.white or 1)).astype(values.dtype)
    kinds = [kind for kind in kinds if kind not in (traits.LOST_BANDS, traits.ALPHA)]
    return Bands(np.array(values) if alpha is None else np.dstack([values, alpha]), kinds, None, orientation)


def _of_tiff(data: bytes, max_pixels: int, joins_pages: bool) -> Bands | None:
    """None for one of a palette or of single bits, which Pillow makes a picture of."""
    with needs_extra("bands", "tifffile imagecodecs", "TIFF files with bands or 16 bits"):
        import tifffile
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            first: Any = file.pages[0]
            if first.photometric == _PALETTE or first.bitspersample == 1:
                return None
            if max(map(sum, zip(first.dataoffsets, first.databytecounts, strict=True))) > len(data):
                raise ValueError("its pixels lie past its end")
            values, lost_pages = _values_of(file, max_pixels, joins_pages)
            nodata, orientation = first.tags.valueof(_GDAL_NODATA), int(first.tags.valueof(_ORIENTATION, 1))
    except (BadImage, MemoryError):
        raise
    except Exception as error:  # its parser and its codecs raise many kinds
        if "imagecodecs" in str(error):
            with needs_extra("bands", "imagecodecs", "Compressed TIFF files"):
                import imagecodecs  # noqa: F401
        raise BadImage(f"the TIFF of {len(data):,} bytes is cut off or damaged ({printable(error)})") from None
    if values.dtype.kind not in "iuf":
        raise BadImage(f"it is a TIFF of {values.dtype} values, and a pack holds real numbers")
    kinds = ["TIFF", values.dtype.name, *[traits.LOST_PAGES] * lost_pages]
    return Bands(values, kinds, _number(nodata), orientation if 1 <= orientation <= 8 else 1)


def _values_of(file: Any, max_pixels: int, joins_pages: bool) -> tuple[Array, int]:
    """And the count of pages that are left out. Smaller copies of the image and its masks don't count."""
    first, series = file.pages[0], file.series[0]
    if _has_a_page_for_each_row(series):
        _check_size(series.shape[0], series.shape[1], series.shape[2], max_pixels)
        return series.asarray(maxworkers=1), 0
    pages = [page for page in map(_whole_page, file.pages) if page is first or not (page.is_reduced or page.is_mask)]
    alike = (
        [page for page in pages if (page.shape, page.dtype) == (first.shape, first.dtype)] if joins_pages else [first]
    )
    height, width = first.imagelength, first.imagewidth
    is_cut_short = joins_pages and series.is_truncated  # one directory describes all its pages
    count = (series.size if is_cut_short else first.size * len(alike)) // (height * width)
    _check_size(height, width, count, max_pixels)
    arrays = [series.asarray()] if is_cut_short else [page.asarray(maxworkers=1) for page in alike]
    rows_at = (series.axes if is_cut_short else first.axes).index("Y")
    planes = [np.moveaxis(each, (rows_at, rows_at + 1), (0, 1)).reshape(height, width, -1) for each in arrays]
    return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2), len(pages) - len(alike)


def _whole_page(page: Any) -> Any:
    return page.aspage()


def _has_a_page_for_each_row(series: Any) -> bool:
    """tifffile writes an H x W x C array so, unless it is told that C counts bands."""
    if series.kind != "shaped" or series.axes != "QYX" or series.shape[2] > MOST_BANDS:
        return False
    height, width, bands = series.shape
    return bool(height > MOST_BANDS or height == width != bands or min(height, width) >= 2 * bands)


def _check_size(height: int, width: int, bands: int, max_pixels: int) -> None:
    decode.check_pixels(height, width, max_pixels)
    if bands > MOST_BANDS:
        raise BadImage(f"it has {bands:,} bands or pages, and a pack holds {MOST_BANDS}. Save each slice as a file")


def _number(text: Any) -> float | None:
    try:
        number = float(text)
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) else number


def channel_axis(shape: tuple[int, ...]) -> int | None:
    """Of one image's three axes, the one that counts its bands: 0 or 2. None if that is in doubt."""
    fitting = [axis for axis in (0, 2) if shape[axis] <= MOST_BANDS]
    if len(fitting) == 2 and shape[0] != shape[2]:  # then a square picture tells
        fitting = [axis for axis in fitting if shape[1] == shape[2 - axis]]
    return fitting[0] if len(fitting) == 1 else None
