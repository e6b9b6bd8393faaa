"""The images in a tar archive, or in a tar of tars such as ImageNet's, read in place."""

import array
import collections
import posixpath
import tarfile
from collections.abc import Iterator
from typing import IO

from packtool.errors import SampleError, SourceError, printable
from packtool.pixels.decode import describe
from packtool.sources.base import Fault, check_record_size
from packtool.sources.blocks import Ranges, is_compressed
from packtool.sources.files import Files, is_litter
from packtool.sources.names import Names, is_split

_MAX_HEADER_BYTES = 1 << 20


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


class _Header(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Header":
        member = super().frombuf(buf, encoding, errors)
        if member.size < 0 or (member.type in b"xXgLK" and member.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header has an impossible size")
        return member


def open_tar(file: IO[bytes], as_stream: bool = False) -> tarfile.TarFile:
    if as_stream:
        return tarfile.open(fileobj=file, mode="r|", tarinfo=_Header, encoding="utf-8")
    return tarfile.open(fileobj=file, mode="r:", tarinfo=_Header, encoding="utf-8")


class TarFiles(Files):
    """An inner x.tar counts as the folder x. A lone folder around class folders or splits is dropped from names."""

    def _list(self, extensions: tuple[str, ...]) -> None:
        start = self.root.head(512)
        if is_compressed(start):
            raise SourceError(f"{self.root} is compressed, so its images can't be read in place. Unpack or gunzip it.")
        self._ranges, self._spans = Ranges(self.root, shuffled=True), array.array("q")
        found: dict[str, tuple[Names, array.array[int]]] = collections.defaultdict(lambda: (Names(), array.array("q")))
        with self.root.open() as file, self.root.faults():
            for path, offset, size in self._members(file, 0, self._ranges.size, ""):
                *folders, name = path.split("/")
                is_wanted = name.lower().endswith(extensions) and not is_litter(name, False)
                if is_wanted and not any(is_litter(folder, True) for folder in folders):
                    names, spans = found["/".join(folders)]
                    names.append(name)
                    spans.extend((offset, size))
        if not found and self.faults:
            raise SourceError(f"{self.root} is no whole tar archive of images: it is {describe(start)}.")
        top = posixpath.commonpath(list(found) or [""])
        while top and (top in found or is_split(posixpath.basename(top))) and len(found) > 1:
            top = posixpath.dirname(top)
        for folder in sorted(found):
            (names, spans), first, path = found.pop(folder), len(self.names), folder[len(top) :].lstrip("/")
            for name, at in sorted({name: at for at, name in enumerate(names)}.items()):
                self.names.append(posixpath.join(path, name))
                self._spans.extend(spans[2 * at : 2 * at + 2])
            self.folders[path] = range(first, len(self.names))

    def _members(self, file: IO[bytes], start: int, end: int, inside: str) -> Iterator[tuple[str, int, int]]:
        """Each file's path, offset and size."""
        at = start
        try:
            file.seek(start)
            tar = open_tar(file)
            while at < end and (member := tar.next()):
                tar.members.clear()  # type: ignore[attr-defined]
                path = "/".join(part for part in f"{inside}/{member.name}".split("/") if part not in ("", "."))
                if member.isreg() and not member.issparse():
                    if path.lower().endswith(".tar") and not inside and not is_litter(posixpath.basename(path), False):
                        yield from self._members(file, member.offset_data, member.offset_data + member.size, path[:-4])
                    else:
                        yield path, member.offset_data, member.size
                elif not member.isdir():
                    self.faults.append(Fault(self.root, printable(path), path, "it is a link, and not a file"))
                at = tar.offset
            if at + 512 > end or self._ranges.read(at, 512) != bytes(512):
                raise tarfile.ReadError("no end mark")
        except (tarfile.TarError, ValueError, OverflowError, RecursionError):
            cause = "the archive is cut off or damaged here, and whatever came after is lost"
            self.faults.append(
                Fault(self.root, f"byte {min(at, self._ranges.size):,}", inside or self.root.name, cause)
            )

    def where(self, number: int) -> str:
        return f"{self.root}, {printable(self.names[number])}"

    def stamp(self, number: int) -> str:
        return self._ranges.stamp

    def read(self, number: int) -> bytes:
        offset, size = self._spans[2 * number : 2 * number + 2]
        check_record_size(size, self._limit_bytes)
        if offset + size > self._ranges.size:
            raise SampleError("the archive is cut off inside this file")
        return self._ranges.read(offset, size)
