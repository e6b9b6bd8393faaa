"""A tar archive, plain or compressed."""

import functools
import math
import posixpath
import shutil
import tarfile
import tempfile
from typing import IO

from packtool.errors import SourceError, printable, warn
from packtool.sources.archives.archive import Archive, Member, member_path
from packtool.sources.archives.tar_headers import MAX_HEADER_BYTES, TarDamageError, TarMember, tar_members
from packtool.sources.buffers.blocks import BLOCK_BYTES, Inflated, blocks_of, inflated, is_compressed
from packtool.sources.buffers.scratch import Scratch
from packtool.sources.options import SourceOptions
from packtool.sources.splits import Fault, check_record_size
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, is_litter
from packtool.storage.place import Place, UnreadableFileError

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
    """In a plain one, an inner x.tar counts as the folder x, as ImageNet's classes do.

    A compressed one is inflated once to list it, and again to read its images. Its label files are kept from the
    first time.
    """

    def __init__(self, place: Place, options: SourceOptions) -> None:
        super().__init__(place)
        self.is_sequential, self._texts = is_compressed(place.head(512)), Scratch()
        self._limit_bytes, self._hard_links = options.max_record_bytes, dict[str, str]()
        copy = _room_for_a_copy(place) if self.is_sequential else None
        self._inflated = Inflated(functools.partial(blocks_of, place, copy), options.shuffle is not None)
        with inflated(place, copy) if self.is_sequential else place.open() as file, place.faults():
            self._list(file, math.inf if self.is_sequential else self.size, "")
            if self.cuts and self.is_sequential:
                raise SourceError(f"{self.cuts[0].told(place)}. Get it again.")
            if not self.cuts and (cause := fault_after_the_end(file)):
                raise SourceError(f"{place}: {cause}.")
        self._follow_hard_links()

    def _list(self, file: IO[bytes], end: float, inside: str) -> None:
        path = ""
        try:
            for info in tar_members(file, end):
                path = member_path(f"{inside}/{info.name}")
                if info.kind == "file":
                    self._add_file(path, info, file, may_be_a_tar=not inside and not self.is_sequential)
                elif info.kind == "folder":
                    self.add_folder(path)
                elif info.kind == "hard link":
                    self._hard_links[path] = member_path(f"{inside}/{info.link}")
                else:
                    self.links.append(path)
        except TarDamageError as error:
            spot = f"byte {min(error.args[0], end):,}" + (f", after {printable(path)}" if path else "")
            self.cuts.append(Fault(self.place, spot, inside or self.place.name, CUT_OFF))

    def _add_file(self, path: str, info: TarMember, file: IO[bytes], may_be_a_tar: bool) -> None:
        name = path.rpartition("/")[2].lower()
        if may_be_a_tar and name.endswith(".tar") and not is_litter(name, False):
            self._list(file, info.offset + info.size, path[:-4])
            return
        self.add(path, info.offset, info.size)
        if self.is_sequential and name.endswith(IMAGE_EXTENSIONS):  # passing it would inflate it
            check_record_size(info.size, self._limit_bytes, f"{self.place}, {printable(path)}")
        elif self.is_sequential and name.endswith(_TEXTS) and info.size <= 8 * BLOCK_BYTES:
            self._texts[info.offset] = file.read(info.size)

    def _follow_hard_links(self) -> None:
        targets = set(self._hard_links.values())
        members = (
            self.member(home, at)
            for home in {posixpath.dirname(target) for target in targets} & self.folders.keys()
            for at in range(len(self.folders[home].names))
        )
        found = {member.path: member for member in members if member.path in targets}
        for path, target in self._hard_links.items():
            if target in found:
                self.add(path, found[target].offset, found[target].size)
            else:
                self.links.append(path)

    def expect_any_order(self) -> None:
        self._inflated.expect_any_order()

    def read(self, member: Member, start: int, length: int) -> bytes:
        if member.offset in self._texts:
            return self._texts.read(member.offset, start, length)
        if not self.is_sequential and member.offset + member.size > self.size:
            raise UnreadableFileError(
                f"{self.place}/{printable(member.path)}: the archive is cut off inside this file."
            )
        return (self._inflated if self.is_sequential else self.place).read(member.offset + start, length)


def _room_for_a_copy(place: Place) -> Scratch | None:
    """So that a remote archive is downloaded once."""
    if not place.is_remote:
        return None
    if shutil.disk_usage(tempfile.gettempdir()).free > 2 * place.size():
        return Scratch()
    warn(f"{place} is compressed, and the temporary folder has no room for it, so it is downloaded more than once.")
    return None
