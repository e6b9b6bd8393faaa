"""What a JPEG 2000 file declares. Pillow stretches gray of 9 to 15 bits to 16, and cuts colours to 8."""

import struct
from typing import NamedTuple

_FILE_START, _CODESTREAM_START = b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51"
_SIZES = struct.Struct(">8x4I16xHB")  # the far corner, the near one, the count of bands and the first one's depth


class Header(NamedTuple):
    height: int
    width: int
    bands: int
    bits: int
    is_signed: bool

    @property
    def is_more_than_pillow_gives(self) -> bool:
        return self.bits > 8 or self.is_signed or self.bands > 4


def header_of(data: bytes) -> Header | None:
    """None for another kind of file, or one that is damaged."""
    try:
        at = _codestream_at(data) if data.startswith(_FILE_START) else 0
        right, bottom, left, top, bands, depth = _SIZES.unpack_from(data, at)
    except struct.error:
        return None
    if not data.startswith(_CODESTREAM_START, at):
        return None
    return Header(bottom - top, right - left, bands, (depth & 0x7F) + 1, depth >= 0x80)


def _codestream_at(data: bytes) -> int:
    """The file is a row of boxes, each with its length and its kind. A length of 1 means that 64 bits of it follow."""
    at = 0
    while True:
        length, kind = struct.unpack_from(">I4s", data, at)
        header_bytes = 16 if length == 1 else 8
        if kind == b"jp2c":
            return at + header_bytes
        if length == 1:
            (length,) = struct.unpack_from(">Q", data, at + 8)
        at = min(at + max(length, header_bytes), len(data))
