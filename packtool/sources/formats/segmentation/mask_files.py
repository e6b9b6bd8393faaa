"""The values in a mask's file or array, before anything is decided about what they mean."""

import io
import math
import tokenize
from typing import Any, NamedTuple

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION, SAMPLESPERPIXEL

from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, printable
from packtool.images import bands, decode, jpeg2000, tiff
from packtool.images.blur import channels_of, values_in

WHITE, _GRAY_STEP = 0xFFFFFF, 0x010101
_ONE_ID = "Save one id for each pixel"


class Mask(NamedTuple):
    """H x W numbers: a palette's indices, gray levels, or with `are_colors`, 0xRRGGBB. So are a palette's colours."""

    values: Array
    are_colors: bool = False
    palette: Array | None = None
    is_jpeg: bool = False
    is_shown_inverted: bool = False  # a viewer shows its 0 as white

    def as_colors(self) -> Array:
        if self.are_colors:
            return self.values
        if self.palette is not None:
            colors: Array = self.palette[self.values]
            return colors
        levels = self.values >> 8 if self.values.max() > 255 else self.values
        return levels.astype(np.int32) * _GRAY_STEP


def gray_color(levels: Any) -> Any:
    return levels * _GRAY_STEP


def _packed(channels: Array) -> Array:
    red, green, blue = (channels[..., at].astype(np.int32) for at in range(3))
    return red << 16 | green << 8 | blue


def read(data: bytes, max_pixels: int) -> Mask:
    """As it is stored: an EXIF rotation is not applied. Raises SampleError."""
    try:
        return _read(data, max_pixels)
    except BadImage as error:
        raise SampleError(f"its mask can't be read: {error}") from None


def _read(data: bytes, max_pixels: int) -> Mask:
    if data.startswith(b"\x93NUMPY"):
        return of_array(bands_last(_of_npy(data)))
    if (header := jpeg2000.header_of(data)) and header.is_more_than_pillow_gives:
        return of_array(bands.read(data, max_pixels).values, may_have_colors=False)
    try:
        stream = io.BytesIO(data)
        picture = JpegImageFile(stream) if data.startswith(b"\xff\xd8") else decode.opened(stream, data)
        decode.check_pixels(picture.height, picture.width, max_pixels)
        if not _is_more_than_pillow_gives(picture):
            return _as_stored(picture)
    except (MemoryError, SampleError):
        raise
    except Exception as error:  # Pillow's readers raise many kinds
        if not bands.is_tiff(data):
            cause = error if isinstance(error, BadImage) else f"it is cut off or damaged ({printable(error)})"
            raise BadImage(str(cause)) from None
    return of_array(bands.read(data, max_pixels).values, may_have_colors=False)


def _as_stored(picture: Any) -> Mask:
    """Pillow inverts a TIFF whose 0 is shown as white, as tifffile saves bools and ImageJ its masks."""
    mask = of_picture(picture)
    if picture.format == "TIFF" and picture.mode in ("1", "L") and not picture.tag_v2.get(PHOTOMETRIC_INTERPRETATION):
        return Mask(255 - mask.values, is_shown_inverted=True)
    return mask


def _is_more_than_pillow_gives(picture: Any) -> bool:
    """It would drop further pages and bands, and the low byte of 16-bit colours, and stretch ids of 2 or 4 bits."""
    if picture.format not in ("TIFF", "PNG"):
        return False
    if picture.format == "TIFF" and picture.mode == "L" and tiff.bits(picture) < 8:
        return True
    band_count = picture.tag_v2.get(SAMPLESPERPIXEL, 1) if picture.format == "TIFF" else 1
    has_more_bands = band_count == 2 or band_count > len(picture.getbands())
    has_deep_colors = picture.mode in ("RGB", "RGBA", "LA") and any(";16" in str(tile[3]) for tile in picture.tile)
    return has_more_bands or has_deep_colors or picture.mode in ("I", "F") or getattr(picture, "n_frames", 1) > 1


def of_picture(picture: Any) -> Mask:
    if picture.mode in ("P", "PA"):
        indices = np.asarray(picture if picture.mode == "P" else picture.getchannel(0))
        palette, listed = gray_color(np.arange(256, dtype=np.int32)), np.reshape(picture.getpalette() or [], (-1, 3))
        palette[: len(listed)] = _packed(listed[:256])
        return Mask(indices, palette=palette)
    plain_mode = {"1": "L", "LA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB"}.get(picture.mode)
    mask = of_array(np.asarray(picture.convert(plain_mode) if plain_mode else picture))
    return mask._replace(is_jpeg=picture.format in ("JPEG", "MPO"))


def bands_last(array: Array, is_tensor: bool = False) -> Array:
    """1 x H x W or 3 x H x W becomes H x W x C."""
    is_planar = array.ndim == 3 and array.shape[0] in (1, 3) and (array.shape[2] > 4 or is_tensor)
    return array.transpose(1, 2, 0) if is_planar else array


def of_array(values: Array, may_have_colors: bool = True) -> Mask:
    """H x W, or H x W x C."""
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise SampleError(f"its mask is {values.dtype} of the shape {values.shape}, and not H x W whole numbers")
    values = _whole_numbers(values[:, :, None] if values.ndim == 2 else values)
    if may_have_colors and values.shape[2] == 4 and values.dtype == np.uint8:
        values = _without_alpha(values[:, :, :3], values[:, :, 3:])
    if may_have_colors and values.shape[2] == 3 and values.min() >= 0 and values.max() <= 255:
        colors = _packed(values)
        if np.ptp(channels_of(values_in(colors)), axis=1).any():
            return Mask(colors, are_colors=True)
    elif values.shape[2] > 1 and (values != values[:, :, :1]).any():
        raise SampleError(f"its mask has {values.shape[2]} bands or pages that differ. {_ONE_ID}")
    return Mask(np.ascontiguousarray(values[:, :, 0]))


def _without_alpha(colors: Array, alpha: Array) -> Array:
    """What is fully transparent is black. A shape that shows only in alpha is white."""
    if alpha.min() == 255 or (not alpha.any() and (colors != colors[0, 0]).any()):  # then alpha is not in use
        return colors
    shown, hidden = np.where(alpha > 0, colors, np.uint8(0)), colors[alpha[:, :, 0] == 0]
    if shown.any() and (colors != colors[0, 0]).any():
        return shown
    if (hidden != hidden[:1]).any():
        raise SampleError(f"its mask has shapes only where it is transparent, as with a band for each class. {_ONE_ID}")
    return alpha


def _of_npy(data: bytes) -> Array:
    """numpy.load would take as much memory as the header asks for."""
    stream, headers = io.BytesIO(data), np.lib.format
    try:
        is_first_version = headers.read_magic(stream) == (1, 0)
        read_header = headers.read_array_header_1_0 if is_first_version else headers.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
        flat = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        return flat.reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise BadImage(f"it is cut off, damaged or pickled ({printable(error)[:80]})") from None


def _whole_numbers(values: Array) -> Array:
    if values.dtype.kind != "f":
        return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False)
    if not ((np.abs(values) < 2**31) & (values == np.rint(values))).all():
        raise SampleError("its mask has fractions or NaN, and class ids are whole numbers")
    return values.astype(np.int32)
