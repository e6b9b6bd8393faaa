"""A zip archive. Python's zipfile lists it, but would let only one thread at a time read its members."""

import bz2
import contextlib
import functools
import io
import struct
import threading
import zipfile
from collections.abc import Iterator
from typing import Any

import isal.igzip_lib
import isal.isal_zlib

from packtool.errors import SourceError, printable
from packtool.sources.archives.archive import Archive, Member, member_path
from packtool.sources.buffers.blocks import BLOCK_BYTES, Blocks, Inflated
from packtool.storage.place import Place, UnreadableFileError

_isal: Any = isal  # its types are incomplete
_INFLATERS = {zipfile.ZIP_DEFLATED: _isal.igzip_lib.IgzipDecompressor, zipfile.ZIP_BZIP2: bz2.BZ2Decompressor}
_METHOD_NAMES = {9: "Deflate64", 14: "LZMA", 93: "Zstandard", 95: "xz", 98: "PPMd"}
_HEADER = struct.Struct("<4s22xHH")  # the magic, and the lengths of the name and the extra field
_ENCRYPTED, _UTF8 = 1, 0x800  # flags
_HEADER_SLACK = 512  # so that one request nearly always brings a header and its data
_checking = threading.Lock()


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08"))


def _name_of(info: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so. Some Windows tools write backslashes, or the true name in a field."""
    name = info.filename
    if not info.flag_bits & _UTF8:
        with contextlib.suppress(UnicodeError):
            written = info.orig_filename.encode("cp437")
            name = (_unicode_path(info.extra, written) or written).decode("utf-8")
    return name.replace("\\", "/")


def _unicode_path(extra: bytes, written: bytes) -> bytes:
    """Info-ZIP's field: a version, the CRC of the name that it stands in for, and UTF-8. Python reads it from 3.12."""
    while len(extra) >= 4:
        tag, size = struct.unpack_from("<HH", extra)
        if tag == 0x7075 and extra[4:9] == struct.pack("<BI", 1, _isal.isal_zlib.crc32(written)):
            return extra[9 : 4 + size]
        extra = extra[4 + size :]
    return b""


class Zip(Archive):
    def __init__(self, place: Place, shuffled: bool) -> None:
        super().__init__(place)
        self._shuffled, self._large = shuffled, Blocks[Inflated](2)
        self._checked: dict[int, int] = {}  # where the data begins, of large stored members that are sound
        try:
            with place.open() as file, zipfile.ZipFile(file) as listed:
                for info in listed.infolist():
                    self._add(info, _name_of(info))
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError) as error:
            if isinstance(error, OSError) and error.errno != 22:  # which is a seek to before the start
                raise place.fault(error) from None
            raise SourceError(
                f"{place} is cut off or damaged, or is one piece of a split zip: the list of files at its end can't be "
                f"read ({printable(error)}). Get it again."
            ) from None

    def _add(self, info: zipfile.ZipInfo, name: str) -> None:
        where = f"{self.place}, {printable(name)}"
        if name.endswith("/"):
            self.add_folder(member_path(name))
        elif info.flag_bits & _ENCRYPTED:
            raise SourceError(f"{where}: it is encrypted. Unpack the archive with its password first.")
        elif info.compress_type != zipfile.ZIP_STORED and info.compress_type not in _INFLATERS:
            method = _METHOD_NAMES.get(info.compress_type, f"method {info.compress_type}")
            raise SourceError(f"{where}: it is compressed with {method}, which is not read. Unpack the archive first.")
        elif not 0 <= info.header_offset <= self.size - info.compress_size:
            raise SourceError(f"{where}: it lies outside the file, which is damaged or one piece of a split zip.")
        elif info.external_attr >> 28 == 0o12:
            self.links.append(name)
        else:
            sizes = info.file_size, info.compress_size
            self.add(member_path(name), info.header_offset, *sizes, info.compress_type, info.CRC)

    def read(self, member: Member, start: int, length: int) -> bytes:
        if member.size <= 4 * BLOCK_BYTES and not start:  # and not the rows of an array, one by one
            return b"".join(self._content(member))[start : start + length]
        if member.method != zipfile.ZIP_STORED:
            blocks = functools.partial(self._blocks, member)
            return self._large.get(member.offset, lambda _: Inflated(blocks, self._shuffled)).read(start, length)
        with _checking:  # its parts are read in any order, so its CRC is checked beforehand
            if member.offset not in self._checked:
                for _ in self._content(member):
                    continue
                self._checked[member.offset] = member.offset + self._header_bytes(member, self._head(member, 0))
        return self.place.read(self._checked[member.offset] + start, length)

    def _damage(self, member: Member, cause: str) -> UnreadableFileError:
        return UnreadableFileError(f"{self.place}/{printable(member.path)}: {cause}, so the archive is damaged there.")

    def _head(self, member: Member, data_bytes: int) -> bytes:
        return self.place.read(member.offset, min(_HEADER_SLACK + data_bytes, self.size - member.offset))

    def _header_bytes(self, member: Member, head: bytes) -> int:
        magic, name_bytes, extra_bytes = _HEADER.unpack_from(head.ljust(_HEADER.size))
        if magic != b"PK\x03\x04":
            raise self._damage(member, "its header is not where the archive's list says")
        return int(_HEADER.size + name_bytes + extra_bytes)

    def _stored_pieces(self, member: Member) -> Iterator[bytes]:
        head = self._head(member, min(member.stored_size, BLOCK_BYTES))
        first = self._header_bytes(member, head)
        yield head[first : first + member.stored_size]
        end = min(member.offset + first + member.stored_size, self.size)
        for start in range(member.offset + max(len(head), first), end, BLOCK_BYTES):
            yield self.place.read(start, min(BLOCK_BYTES, end - start))

    def _pieces(self, member: Member) -> Iterator[bytes]:
        if member.method == zipfile.ZIP_STORED:
            yield from self._stored_pieces(member)
            return
        inflater = _INFLATERS[member.method]()
        for piece in self._stored_pieces(member):
            while not inflater.eof and (piece or not inflater.needs_input):
                try:
                    inflated, piece = inflater.decompress(piece, min(member.size + 1, BLOCK_BYTES)), b""
                except (_isal.isal_zlib.error, OSError):
                    raise self._damage(member, "it can't be inflated") from None
                yield inflated

    def _content(self, member: Member) -> Iterator[bytes]:
        """It stops soon after the stated size, and the last piece comes only once the CRC is known to be right."""
        size, crc, last = 0, 0, b""
        for piece in filter(None, self._pieces(member)):
            if (size := size + len(piece)) > member.size:
                raise self._damage(member, f"it holds more than its stated {member.size:,} bytes")
            if last:
                yield last
            crc, last = _isal.isal_zlib.crc32(piece, crc), piece
        if (size, crc) != (member.size, member.crc):
            raise self._damage(member, "it fails its CRC")
        yield last

    def _blocks(self, member: Member) -> Iterator[bytes]:
        """For `Inflated`."""
        block = io.BytesIO()
        for piece in self._content(member):
            block.write(piece)
            while block.tell() >= BLOCK_BYTES:
                whole, block = block.getvalue(), io.BytesIO()
                block.write(whole[BLOCK_BYTES:])
                yield whole[:BLOCK_BYTES]
        yield block.getvalue()
