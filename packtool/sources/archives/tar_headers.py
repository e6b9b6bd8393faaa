"""The headers of a tar: POSIX's, with pax records, and GNU's.

Python's tarfile takes a tenth as long over a sample's headers as decoding its image does, and ends in the same way at
an end mark, at a damaged header and at a cut. It is this file's oracle in the tests.
"""

import math
import re
from collections.abc import Iterator
from typing import IO, Literal, NamedTuple

MAX_HEADER_BYTES = 1 << 20  # of a long name, or of pax records
_BLOCK = 512
_END_MARK = bytes(_BLOCK)
_MAX_OFFSET = 1 << 43  # past its own limit, a file system would refuse to seek
_PAX, _GLOBAL_PAX, _LONG_NAME, _LONG_LINK, _SPARSE = (b"x", b"X"), b"g", b"L", b"K", b"S"
_WITHOUT_DATA = (b"1", b"2", b"3", b"4", b"5", b"6")
_PAX_RECORD = re.compile(rb"(\d{1,8}) ([^=\n]+)=")
Kind = Literal["file", "folder", "hard link", "other"]
_KINDS: dict[bytes, Kind] = {b"0": "file", b"\0": "file", b"7": "file", b"5": "folder", b"1": "hard link"}


class TarMember(NamedTuple):
    """`start` is the offset of its first header, and `offset` that of its data. `link` is a link's target."""

    name: str
    kind: Kind
    start: int
    offset: int
    size: int
    link: str


class TarDamageError(Exception):
    """Its argument is the offset at which the next member should have begun."""


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def _number(field: bytes) -> int:
    """In octal, or for large ones in base 256."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    if (number := int(field.partition(b"\0")[0].strip() or b"0", 8)) < 0:
        raise ValueError("a number is negative")
    return number


def _is_sound(header: bytes) -> bool:
    """The checksum counts its own bytes as spaces. Some old tars sum the bytes as signed."""
    if len(header) < _BLOCK:
        return False
    stated, total = _number(header[148:156]), sum(header.replace(b"\0", b"")) - sum(header[148:156]) + 8 * ord(" ")
    return stated == total or stated == total - 256 * sum(byte > 127 for byte in header)


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each is "LENGTH key=value\\n"."""
    at = 0
    while at < len(data) and data[at]:
        found = _PAX_RECORD.match(data, at)
        if not found or not found.end() < at + int(found[1]) <= len(data):
            raise ValueError("a pax record is malformed")
        at += int(found[1])
        yield found[2], data[found.end() : at - 1]


def _padded(size: int) -> int:
    return size + -size % _BLOCK


def _next_member(file: IO[bytes], start: int) -> tuple[TarMember, int] | None:
    """With where the one after it begins. None at the end mark."""
    at, stated = start, dict[bytes, bytes]()  # what earlier headers say of this member
    while True:
        header, at = file.read(_BLOCK), at + _BLOCK
        if header == _END_MARK and not stated:
            return None
        if not _is_sound(header):
            raise ValueError("a header is cut off or damaged")
        code, size = header[156:157], _number(header[124:136])
        if code not in (*_PAX, _GLOBAL_PAX, _LONG_NAME, _LONG_LINK):
            break
        if at + size - start > MAX_HEADER_BYTES:
            raise ValueError("a header has an impossible size")
        data, at = file.read(_padded(size))[:size], at + _padded(size)
        if code in _PAX:
            stated.update(_pax_records(data))
        elif code != _GLOBAL_PAX:
            stated[b"path" if code == _LONG_NAME else b"linkpath"] = data.partition(b"\0")[0]
    has_more = code == _SPARSE and header[482]
    while has_more:  # blocks that map a sparse file's holes
        has_more, at = file.read(_BLOCK)[504], at + _BLOCK
    size = 0 if code in _WITHOUT_DATA else int(stated.get(b"size", size))
    if not 0 <= size < _MAX_OFFSET - at:
        raise ValueError("a member has an impossible size")
    return _member(header, stated, start, at, size), at + _padded(size)


def _member(header: bytes, stated: dict[bytes, bytes], start: int, offset: int, size: int) -> TarMember:
    name, kind = header[:100].partition(b"\0")[0], _KINDS.get(header[156:157], "other")
    if header[345] and header[257:263] == b"ustar\0":
        name = header[345:500].partition(b"\0")[0] + b"/" + name
    name = stated.get(b"GNU.sparse.name") or stated.get(b"path") or name
    if any(key.startswith(b"GNU.sparse.") for key in stated):
        kind = "other"
    elif header[156] == 0 and name.endswith(b"/"):
        kind = "folder"
    link = stated.get(b"linkpath") or header[157:257].partition(b"\0")[0]
    return TarMember(
        name.decode("utf-8", "surrogateescape"), kind, start, offset, size, link.decode("utf-8", "surrogateescape")
    )


def tar_members(file: IO[bytes], end: float = math.inf) -> Iterator[TarMember]:
    """From where the file stands, and only forwards. The caller may read a member's data as it is given."""
    at = file.tell()
    while True:
        try:
            if at + _BLOCK > end:
                raise ValueError("there is no end mark")
            file.seek(at)
            found = _next_member(file, at)
        except (ValueError, IndexError):
            raise TarDamageError(at) from None
        if found is None:
            return
        yield found[0]
        at = found[1]
