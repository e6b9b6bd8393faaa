"""A tar archive, plain or compressed."""

import functools
import shutil
import tarfile
import tempfile
from typing import IO

from packtool.errors import SourceError, printable, warn
from packtool.sources.archives.base import Archive, Member, member_path
from packtool.sources.archives.tar_headers import MAX_HEADER_BYTES, TarDamageError, tar_members
from packtool.sources.files.blocks import BLOCK_BYTES, Inflated, blocks_of, inflated, is_compressed
from packtool.sources.files.listing import IMAGE_EXTENSIONS
from packtool.sources.files.scratch import Scratch
from packtool.sources.options import SourceOptions
from packtool.sources.splits import check_record_size
from packtool.storage.place import Place

CUT_OFF = "the archive is cut off or damaged here, and whatever came after is lost"
_MOST_PADDING_BYTES = 1 << 20
_TEXTS = (".txt", ".xml", ".json", ".jsonl", ".csv", ".tsv", ".lst", ".yaml", ".yml", ".names", ".pbtxt")


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> "_Header":
        """tarfile's hook for subclasses, called before it reads a long name or a pax header into memory. Newer
        Pythons bypass `frombuf`."""
        if self.size < 0 or (self.type in b"xXgLK" and self.size > MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header has an impossible size")
        member: _Header = super()._proc_member(archive)  # type: ignore[misc]
        return member


def open_tar(file: IO[bytes], as_stream: bool = False) -> tarfile.TarFile:
    if as_stream:
        return tarfile.open(fileobj=file, mode="r|", tarinfo=_Header, encoding="utf-8")
    return tarfile.open(fileobj=file, mode="r:", tarinfo=_Header, encoding="utf-8")


def fault_after_the_end(file: IO[bytes]) -> str:
    """What is wrong with what follows the end mark, or "". Reading on also reaches a compressed file's checksum."""
    zeros = 0
    for piece in iter(functools.partial(file.read, 1 << 20), b""):
        if piece.strip(b"\0"):
            return "more data follows the archive's end mark. If tars were joined with cat, give each by itself"
        zeros += len(piece)
    return f"the archive ends in {zeros:,} zeros, as an unfinished download does" if zeros > _MOST_PADDING_BYTES else ""


class Tar(Archive):
    """A compressed one is inflated once to list it, and again to read its images. Its label files are kept from the
    first time."""

    def __init__(self, place: Place, options: SourceOptions) -> None:
        super().__init__(place)
        self.is_sequential, self._texts = is_compressed(place.head(512)), Scratch()
        copy = _room_for_a_copy(place) if self.is_sequential else None
        self._inflated = Inflated(functools.partial(blocks_of, place, copy), options.shuffle is not None)
        with inflated(place, copy) if self.is_sequential else place.open() as file, place.faults():
            try:
                self._list(file, options)
            except TarDamageError as error:
                last = f", after {printable(self.members[-1].path)}" if self.members else ""
                raise SourceError(f"{place}{last} (byte {error.args[0]:,}): {CUT_OFF}. Get it again.") from None
            if cause := fault_after_the_end(file):
                raise SourceError(f"{place}: {cause}.")

    def _list(self, file: IO[bytes], options: SourceOptions) -> None:
        hard_links = {}
        for info in tar_members(file):
            path = member_path(info.name)
            if info.kind == "folder":
                self.folders.append(path)
            elif info.kind == "hard link":
                hard_links[path] = member_path(info.link)
            elif info.kind != "file":
                self.links.append(path)
            else:
                self.members.append(Member(path, info.offset, info.size))
                if self.is_sequential and path.lower().endswith(IMAGE_EXTENSIONS):  # passing it would inflate it
                    check_record_size(info.size, options.max_record_bytes, f"{self.place}, {printable(path)}")
                elif self.is_sequential and path.lower().endswith(_TEXTS) and info.size <= 8 * BLOCK_BYTES:
                    self._texts[info.offset] = file.read(info.size)
        by_path = {member.path: member for member in self.members} if hard_links else {}
        self.members += [
            by_path[target]._replace(path=path) for path, target in hard_links.items() if target in by_path
        ]
        self.links += [path for path, target in hard_links.items() if target not in by_path]

    def read(self, member: Member, start: int, length: int) -> bytes:
        if member.offset in self._texts:
            return self._texts.read(member.offset, start, length)
        return (self._inflated if self.is_sequential else self.place).read(member.offset + start, length)


def _room_for_a_copy(place: Place) -> Scratch | None:
    """So that a remote archive is downloaded once."""
    if not place.is_remote:
        return None
    if shutil.disk_usage(tempfile.gettempdir()).free > 2 * place.size():
        return Scratch()
    warn(f"{place} is compressed, and the temporary folder has no room for it, so it is downloaded more than once.")
    return None
