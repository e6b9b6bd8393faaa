"""What the kernel needs to decode a small PNG. In Pillow, such a file costs ten times its decoding in Python."""

import ctypes
import functools
import struct
import sys

import numpy as np

from packtool.arrays import Array

_START = struct.Struct(">16sIIBB3s")
_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_CHANNELS = {0: 1, 2: 3}  # by the colour type
_MOST_PIXELS = 160 * 160  # for more, Pillow's own zlib makes up for its Python


def plain_shape(data: bytes) -> tuple[int, int, int] | None:
    """Of a small PNG that is 8-bit gray or RGB, and not interlaced."""
    if len(data) < _START.size:
        return None
    signature, width, height, bits, colour_type, methods = _START.unpack_from(data)
    if signature != _SIGNATURE or bits != 8 or colour_type not in _CHANNELS or methods != b"\0\0\0":
        return None
    return (height, width, _CHANNELS[colour_type]) if 0 < height * width <= _MOST_PIXELS else None


@functools.cache
def native_decoder() -> tuple[str, Array] | None:
    """None where the system has no zlib, as on Windows."""
    try:
        zlib = ctypes.CDLL("libz.1.dylib" if sys.platform == "darwin" else "libz.so.1")
    except OSError:
        return None
    functions = zlib.uncompress, zlib.crc32  # in the order of Zlib's members in png.c
    return "png file", np.array([ctypes.cast(each, ctypes.c_void_p).value for each in functions], np.uintp)
