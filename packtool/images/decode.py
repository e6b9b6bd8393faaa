"""Files are found by their extensions, or `--extensions`, and decoded by their content.

The pixels are exactly those of Pillow's `convert("RGB")`, which torchvision's loader gives, with no colour profile
applied. For CMYK JPEG, and after a resize, they are within 2 levels of Pillow 13's. The formats are JPEG, PNG, BMP,
PPM, TIFF, WebP, GIF, AVIF and JPEG 2000, and with the `heic` extra HEIC, which is always upright.

- An MPO, an animation or a TIFF of several pages gives its first picture. If most have more, `--color` is asked for.
- Alpha is dropped, or laid on `--background`. A picture that is all in its alpha makes the pack's background white, or
  if its ink is light, black. In a TIFF or an array, alpha may be a band of data, so `--color` is asked for.
- An EXIF orientation is ignored, as in torchvision, or applied with `--exif apply`.
- A file that is cut off is a bad sample. So are 12-bit JPEG, float colour TIFF, and uncompressed TIFF in 16-bit planes.
"""

import io
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile

from packtool.arrays import Array
from packtool.errors import BadImage, printable
from packtool.images import deep, jpeg, tiff, traits

# Pillow knows many more, some through outside programs. A dataset has no use for those.
FORMATS = ("PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
Colour = tuple[int, int, int]
NO_RANGE = (
    "its values are 32-bit or signed. Say what black and white are, with --input-range LOW-HIGH, or keep them as they "
    "are with --color all"
)
NO_HEIC = "packtool's heic extra, or pip install pillow-heif"
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}WEBP|P[1-6]\s+[#\d]|.{4}jP  |"
    rb".{4}ftyp(?:avi|hei|hev|m[is]f)",
    re.S,
)
_MOST_PAGES = 1 << 20  # a header may claim any number


class Decoded(NamedTuple):
    """H x W x C uint8 pixels as stored, the EXIF orientation, and what is odd about the file."""

    image: Array
    orientation: int
    traits: list[str]


class DeepDecoded(NamedTuple):
    image: deep.DeepImage
    orientation: int
    traits: list[str]


def is_heic(start: bytes) -> bool:
    """AVIF is in the same container, and Pillow reads that itself."""
    return start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS and b"avif" not in start[8:32]


def looks_like_an_image(start: bytes) -> bool:
    return bool(_IMAGE_START.match(start))


def check_pixels(height: int, width: int, max_pixels: int, what: str = "it is") -> None:
    if height * width > max_pixels:
        raise BadImage(f"{what} {width:,} x {height:,}, above the limit of {max_pixels:,} pixels (--max-pixels)")


def decode(
    data: bytes, max_pixels: int, background: Colour | None, keeps_depth: bool = False, reduction: int = 1
) -> Decoded | DeepDecoded:
    """RGB pixels. Those of a JPEG are valid until this thread's next decode.

    With `keeps_depth`, a file of more than 8 bits gives its own values. See `jpeg.decode` for `reduction`.
    """
    if data[:3] == b"\xff\xd8\xff":
        return _decode_jpeg(data, max_pixels, reduction)
    stream, size = _WatchedStream(data), (0, 0)
    try:
        picture = opened(stream, data)
        check_pixels(picture.height, picture.width, max_pixels)
        size, white = picture.size, deep.white_of(picture, data)
        if picture.format == "TIFF":
            tiff.check_planes(picture)
        stream.ran_dry = False
        picture.load()
        if ImageFile.LOAD_TRUNCATED_IMAGES and stream.ran_dry:
            raise OSError("it is cut off")
        orientation, is_deep = orientation_of(picture), white is None or white > 255
        found: Decoded | DeepDecoded
        if keeps_depth and is_deep:
            found = DeepDecoded(deep.read(picture, data, white), orientation, _traits_of(picture))
        else:
            found = from_pillow(picture, background)._replace(orientation=orientation)
            if white == 65535:
                is_rounded = picture.format == "PPM" and picture.mode == "RGB"  # the others are cut
                found.traits.extend(traits.darkness((int(found.image.max()) - is_rounded) << 8))
    except (BadImage, MemoryError, ImportError):
        raise
    except Exception as error:  # Pillow's parsers raise a dozen kinds on damaged files
        jpeg.rule_out_memory(*size, error)
        raise BadImage(f"the image of {len(data):,} bytes is cut off or damaged ({printable(error)})") from None
    found.traits.append(str(picture.format))
    if white is not None and white > 255 and traits.SIXTEEN_BIT not in found.traits:
        found.traits.append(traits.SIXTEEN_BIT)
    found.traits.extend(_losses(picture, background))
    return found


def size_of(data: bytes, max_pixels: int) -> tuple[int, int]:
    """The height and width, without decoding."""
    try:
        header: Any = jpeg.read_header(data) if data[:3] == b"\xff\xd8\xff" else opened(io.BytesIO(data), data)
    except (BadImage, MemoryError, ImportError):
        raise
    except Exception as error:  # Pillow's parsers raise a dozen kinds on damaged files
        raise BadImage(f"the image of {len(data):,} bytes is cut off or damaged ({printable(error)})") from None
    check_pixels(header.height, header.width, max_pixels)
    return header.height, header.width


def _losses(picture: Any, background: Colour | None) -> list[str]:
    """A trait for each band and each page that the first picture's RGB lacks."""
    bands = 0
    if picture.format == "TIFF":
        bands = tiff.bands_lost(picture) - bool(background and picture.has_transparency_data)
        if bands == 1 and "A" in picture.getbands() and picture.getchannel("A").getextrema()[0] == 255:
            bands = 0  # it is opaque, and holds nothing
    try:
        pages = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
    except MemoryError:
        raise
    except Exception:  # a damaged later page does not harm the first
        pages = 2
    return (
        [traits.LOST_BANDS] * bands
        + [traits.LOST_PAGES] * min(pages - 1, _MOST_PAGES)
        + [traits.MORE_PAGES] * (pages > 1)
    )


def _decode_jpeg(data: bytes, max_pixels: int, reduction: int) -> Decoded:
    header = jpeg.read_header(data)
    check_pixels(header.height, header.width, max_pixels)
    return Decoded(jpeg.decode(data, header, reduction), header.orientation, traits_of_jpeg(data, header))


def traits_of_jpeg(data: bytes, header: jpeg.Header) -> list[str]:
    if header.frame == 0xC0 and header.components == 3 and not header.has_more_pictures and data[-2:] == b"\xff\xd9":
        return ["JPEG"]
    kinds = {
        "JPEG": True,
        traits.GRAY: header.components == 1,
        "CMYK": header.components == 4,
        "progressive": header.is_progressive,
        "arithmetic": header.is_arithmetic,
        "lossless": header.is_lossless,
        "MPO": header.has_more_pictures,
        "trailing bytes": not data.endswith(b"\xff\xd9"),
    }
    return [kind for kind, holds in kinds.items() if holds]


class _WatchedStream(io.BytesIO):
    """Training scripts often set LOAD_TRUNCATED_IMAGES, and then Pillow returns half a picture without a word."""

    ran_dry = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.ran_dry |= bool(size) and not data
        return data


def opened(stream: io.BytesIO, data: bytes) -> Any:
    """Image.open, less its own limit on pixels, which is one setting for the whole process."""
    if is_heic(data):
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise BadImage(f"it is HEIC, which needs {NO_HEIC}") from None
        return HeifImageFile(stream, "")  # type: ignore[no-untyped-call]
    Image.init()
    for name in FORMATS:
        factory, accepts = Image.OPEN.get(name, (None, None))
        if factory and accepts and accepts(data[:16]) is True:
            try:
                return factory(stream, "")
            except (SyntaxError, ValueError, KeyError, OSError):
                if name == "TIFF" and (cause := tiff.why_unread(data)):
                    raise BadImage(cause) from None
                raise
    raise BadImage(f"it is not an image: it is {describe(data)}")


def orientation_of(picture: Any) -> int:
    try:
        value = picture.getexif().get(0x0112)
    except MemoryError:
        raise
    except Exception:  # broken metadata does not harm the pixels
        return 1
    return int(value) if value in range(1, 9) else 1


def _is_16_bit_gray(picture: Any) -> bool:
    return bool(picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format in ("PPM", "PNG")))


def is_gray(picture: Any) -> bool:
    return bool(picture.mode in ("1", "L", "LA") or picture.mode[0] in "IF")


def _traits_of(picture: Any) -> list[str]:
    kinds = {
        traits.GRAY: is_gray(picture),
        "palette": picture.mode in ("P", "PA"),
        "CMYK": picture.mode == "CMYK",
        traits.SIXTEEN_BIT: _is_16_bit_gray(picture),
        traits.ALPHA: picture.has_transparency_data,
    }
    return [kind for kind, holds in kinds.items() if holds]


def from_pillow(picture: Any, background: Colour | None) -> Decoded:
    """`convert("RGB")`, except that 16 bits are scaled, and a background can show through."""
    mode, transparent, found = picture.mode, picture.has_transparency_data, _traits_of(picture)
    if _is_16_bit_gray(picture):
        values = tiff.gray_values(picture)
        bits = tiff.bits(picture) if picture.format == "TIFF" else 16
        alpha = (values != picture.info.get("transparency", -1)) * np.uint8(255)
        picture = Image.fromarray(np.dstack([(values >> (bits - 8)).astype(np.uint8), alpha]))
    elif mode in ("I", "F"):
        raise BadImage(NO_RANGE)
    if transparent and (background or mode == "P"):
        picture = picture.convert("RGBA")
        if background:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, background), picture)
    if transparent and not background and "A" in picture.getbands():
        found += ink_in(picture)
    image = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
    return Decoded(image, 1, found)


def ink_in(picture: Any) -> list[str]:
    """The trait of a drawing that is all in its alpha, on one colour, or none."""
    *colours, (least_alpha, most_alpha) = picture.getextrema()
    if most_alpha - least_alpha < 64 or any(high - low > 16 for low, high in colours):
        return []
    return [traits.INK["white" if sum(high for _, high in colours) < 128 * len(colours) else "black"]]


def with_channels(image: Array, channels: int) -> Array:
    """Gray to RGB, or RGB to gray by Pillow's weights."""
    if image.shape[2] == channels:
        return image
    if channels == 3:
        return image.repeat(3, axis=2)
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))[:, :, None]
    gray: Array = image[:, :, 0:1] * 0.299 + image[:, :, 1:2] * 0.587 + image[:, :, 2:3] * 0.114
    return gray


def describe(start: bytes) -> str:
    """What a file is, for a message that says what it is not. Failed downloads are the usual case."""
    text = start[:200].lstrip().lower()
    if not start:
        return "empty"
    if text.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, which git lfs pull replaces with the data"
    if text.startswith((b"<!doctype html", b"<html")):
        return "a web page, probably from a failed download"
    kinds = {
        b"\x1f\x8b": "gzip data", b"PK\x03\x04": "a zip archive", b"\x89PNG": "a PNG image",
        b"\xff\xd8\xff": "a JPEG image", b"\x89HDF": "an HDF5 file", b"\x0a\x23\xd7\xce": "a RecordIO file",
        b"PAR1": "a Parquet file", b"\x93NUMPY": "a .npy file", b"MATLAB": "a MATLAB file", b"Rar!": "a RAR archive",
        b"7z\xbc\xaf": "a 7z archive", b"\x28\xb5\x2f\xfd": "Zstandard data", b"%PDF": "a PDF",
        b"\x00\x05\x16\x07": "a macOS resource file",
    }  # fmt: skip
    for magic, kind in kinds.items():
        if start.startswith(magic):
            return kind
    if start[4:8] == b"ftyp":
        return "HEIC or a video"
    if text.isascii() and b"".join(text.split()).decode().isprintable():
        return f"text that begins {start.lstrip()[:40].decode('ascii', 'replace')!r}"
    return f"data that begins with the bytes {start[:8].hex(' ')}"
