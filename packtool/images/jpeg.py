"""JPEG is decoded by libturbojpeg where that is installed, and otherwise by OpenCV. Both give the same pixels.

Only libturbojpeg reports invalid codes in the middle of a file, and `PACKTOOL_JPEG=opencv` forces the other. OpenCV has
no wheel for free-threaded Python, so there Pillow stands in for it, and 16-bit colour is read only to 8 bits.

With `--resize` or `--size`, `--fast-decode` decodes at a half, a quarter or an eighth of the size, wherever the resize
then still halves it. Both sides must divide by the reduction, or the picture would be stretched, and CMYK is decoded in
full. It is not the default, because the pixels leave the usual 2 levels. `--append`, `--repair`, `--like` and
`Preprocess` on a path or bytes decode alike. It can't go with `--color all`, 16 bits, `--input-range` or several images
to a sample.
"""

import ctypes
import functools
import importlib.util
import io
import os
import struct
import sys
import threading
from typing import Any, NamedTuple, cast

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, OptionError

if sys.platform == "win32":
    from packtool.windows import no_error_dialogs
else:
    from contextlib import nullcontext as no_error_dialogs

START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HARMFUL = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")
_KEPT_BUFFER_BYTES = 64 << 20
_DECODING_BYTES_A_PIXEL = 16  # the picture, a copy, and a progressive JPEG's coefficients
_local = threading.local()


class Header(NamedTuple):
    height: int
    width: int
    components: int
    bits: int
    frame: int
    orientation: int
    has_more_pictures: bool
    scan_start: int

    @property
    def is_progressive(self) -> bool:
        return self.frame & 3 == 2

    @property
    def is_lossless(self) -> bool:
        return self.frame & 3 == 3

    @property
    def is_arithmetic(self) -> bool:
        return self.frame >= 0xC8


def read_header(data: bytes) -> Header:
    """Walk the segments up to the first scan."""
    at, frame, orientation, more = 2, None, 0, False
    try:
        while True:
            if data[at] != 0xFF:
                at = data.index(b"\xff", at)  # decoders skip stray bytes here too
            marker = data[at + 1]
            if marker in (0xFF, 0, 1) or 0xD0 <= marker <= 0xD8:
                at += 1
                continue
            if marker in (0xDA, 0xD9):
                break
            if marker in _FRAMES and frame is None:
                frame = (*struct.unpack_from(">BHHB", data, at + 4), marker)
            elif marker == 0xE1 and not orientation and data[at + 4 : at + 10] == b"Exif\0\0":
                orientation = _orientation(data, at + 10)
            elif marker == 0xE2:
                more = more or data[at + 4 : at + 8] == b"MPF\0"
            at += 2 + (data[at + 2] << 8 | data[at + 3])
    except (IndexError, ValueError, struct.error):
        raise BadImage(f"the JPEG ends after {len(data):,} bytes, inside its header") from None
    if frame is None or marker == 0xD9 or 0 in frame:
        raise BadImage("the JPEG holds no picture")
    bits, height, width, components, kind = frame
    return Header(height, width, components, bits, kind, orientation or 1, more, at)


def _orientation(data: bytes, start: int) -> int:
    """Tag 0x0112 of the first directory. A broken or invalid one means upright, as it does to viewers."""
    order = "<" if data[start : start + 2] == b"II" else ">"
    try:
        directory = start + struct.unpack_from(order + "I", data, start + 4)[0]
        for entry in range(min(struct.unpack_from(order + "H", data, directory)[0], 256)):
            tag, kind, _, short = struct.unpack_from(order + "HHIH", data, directory + 2 + 12 * entry)
            if tag == 0x0112:
                value = struct.unpack_from(order + "I", data, directory + 10 + 12 * entry)[0] if kind == 4 else short
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        return 1
    return 1


@functools.cache
def _turbo() -> Any:
    """PyTurboJPEG, or None where its library is missing or PACKTOOL_JPEG=opencv."""
    choice = os.environ.get("PACKTOOL_JPEG") or "turbojpeg"
    if choice not in ("turbojpeg", "opencv"):
        raise OptionError(f"PACKTOOL_JPEG must be turbojpeg or opencv, not {choice!r}.")
    try:
        from turbojpeg import TurboJPEG

        class Strict(TurboJPEG):  # type: ignore[misc]
            """PyTurboJPEG's decode() reads the header a second time, and reports damage through `warnings`, which no
            thread can catch for itself alone. So this calls the same library functions one level down."""

            def decode_into(self, data: Any, out: Array) -> None:
                height, width, channels = out.shape
                source = _pointer(np.frombuffer(data, np.uint8))
                handle = self._TurboJPEG__init_decompress()  # a used one would lend its tables to a file with none
                try:
                    pixels = 0 if channels == 3 else 6  # RGB or gray
                    if self._TurboJPEG__decompress(
                        handle, source, len(data), _pointer(out), width, 0, height, pixels, 0
                    ):
                        raise OSError(self._TurboJPEG__get_error_string(handle))
                finally:
                    self._TurboJPEG__destroy(handle)

        if choice != "turbojpeg":
            return None
        with no_error_dialogs():
            turbo = Strict()
        needed = ("init_decompress", "decompress", "get_error_string", "destroy")
        return turbo if all(hasattr(turbo, f"_TurboJPEG__{name}") for name in needed) else None
    except (ImportError, RuntimeError, OSError, AttributeError):
        return None


def native_decoder(name: str) -> tuple[str, Array] | None:
    """One of jpeg.c's, with the library's functions in the order of its Turbo."""
    return _native_decoder(name, _turbo())


@functools.cache
def _native_decoder(name: str, turbo: Any) -> tuple[str, Array] | None:
    names = "init_decompress", "decompress_header", "decompress", "get_error_str2", "destroy"
    if not all(functions := [getattr(turbo, f"_TurboJPEG__{each}", None) for each in names]):
        return None
    return name, np.array([ctypes.cast(cast(Any, each), ctypes.c_void_p).value for each in functions], np.uintp)


def _pointer(values: Array) -> Any:
    return ctypes.c_ubyte.from_address(values.ctypes.data)


def decoder_name() -> str:
    return "turbojpeg" if _turbo() else "opencv" if has_opencv() else "pillow"


@functools.cache
def has_opencv() -> bool:
    return importlib.util.find_spec("cv2") is not None


def rule_out_memory(height: int, width: int, error: object = "") -> None:
    """Call this before blaming an image. Decoders report a failed allocation as they report damage, or say nothing."""
    if any(words in str(error).lower() for words in ("out of memory", "insufficient memory", "bad_alloc")):
        raise MemoryError(str(error))
    np.empty(height * width * _DECODING_BYTES_A_PIXEL, np.uint8)


def _buffer(shape: tuple[int, int, int]) -> Array:
    size = shape[0] * shape[1] * shape[2]
    memory: Array | None = getattr(_local, "memory", None)
    if memory is None or len(memory) < size:
        memory = np.empty(size, np.uint8)
        if size <= _KEPT_BUFFER_BYTES:
            _local.memory = memory
    return memory[:size].reshape(shape)


def _by_turbo(data: Any, shape: tuple[int, int, int]) -> Array:
    _turbo().decode_into(data, image := _buffer(shape))
    return image


def _by_fallback(data: Any, shape: tuple[int, int, int], reduction: int = 1) -> Array:
    image = _by_opencv(data, shape) if has_opencv() and reduction == 1 else _by_pillow(data, shape, reduction)
    if image is None:
        rule_out_memory(*shape[:2])
        raise BadImage("the JPEG is damaged")
    return image.reshape(*image.shape[:2], shape[2])


def _by_opencv(data: Any, shape: tuple[int, int, int]) -> Array | None:
    import cv2

    flags = (cv2.IMREAD_COLOR_RGB if shape[2] == 3 else cv2.IMREAD_GRAYSCALE) | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        rule_out_memory(*shape[:2], error)
        return None


def _by_pillow(data: Any, shape: tuple[int, int, int], reduction: int) -> Array | None:
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        picture = JpegImageFile(io.BytesIO(data))
        picture.draft(None, (picture.width // reduction, picture.height // reduction))
        return np.array(picture.convert("RGB" if shape[2] == 3 else "L"))
    except (OSError, SyntaxError, ValueError):
        return None


def is_cut_off(data: bytes, header: Header) -> bool:
    return not data.endswith(_END) and data.find(_END, header.scan_start) < 0


def decode(data: bytes, header: Header, reduction: int = 1) -> Array:
    """RGB pixels, valid until this thread's next decode. A cut-off file raises, whichever decoder is in use.

    A `reduction` of 2, 4 or 8 must divide both sides. It is for lossy gray or colour, and not for CMYK.
    """
    shape = header.height // reduction, header.width // reduction, 3
    if header.bits != 8:
        raise BadImage(f"it is a {header.bits}-bit JPEG, and only 8-bit JPEG is read")
    if is_cut_off(data, header):
        raise BadImage(f"the JPEG is cut off: it ends after {len(data):,} bytes")
    if _turbo() and header.components in (1, 3) and not header.is_lossless:
        try:
            return _by_turbo(data, shape)
        except OSError as error:
            if any(words in str(error).lower() for words in _HARMFUL):
                raise BadImage(f"the JPEG is cut off or damaged ({error})") from None
    if header.is_lossless and header.components == 1:
        return _by_fallback(data, (header.height, header.width, 1)).repeat(
            3, axis=2
        )  # libjpeg converts no colours in lossless mode
    image = _by_fallback(data, shape, reduction)
    suspect = header.is_progressive or header.components == 4 or (image[-1, -1] == 128).all()
    if suspect and not header.is_arithmetic and _is_starved(data, header):
        raise BadImage("the JPEG is cut off: its data ends before its picture does")
    return image


def _is_starved(data: bytes, header: Header) -> bool:
    """OpenCV fills in gray, and tells nobody, when a cut-off file has been given an end marker. A whole picture does
    not change when more data is put before that marker. Pillow does the trial, because it prints no warnings."""
    from PIL.JpegImagePlugin import JpegImageFile

    end = data.find(b"\xff\xd9", header.scan_start)
    try:
        plain, fed = (JpegImageFile(io.BytesIO(each)) for each in (data, data[:end] + b"\x55" * 256 + data[end:]))
        return plain.tobytes() != fed.tobytes()
    except (OSError, SyntaxError, ValueError):
        return False


def decode_as(data: Array, shape: tuple[int, int, int]) -> Array:
    """For a JPEG that is known to have this shape. Raises OSError or BadImage."""
    return _by_turbo(data, shape) if _turbo() else _by_fallback(data, shape)
