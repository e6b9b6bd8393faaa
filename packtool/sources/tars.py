"""The images in plain tars, or in a tar of tars such as ImageNet's, listed in a few bytes each and read in place."""

import array
import collections
import io
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

from packtool.errors import SampleError, SourceError, printable
from packtool.images.decode import describe
from packtool.sources.archives.tar import CUT_OFF
from packtool.sources.archives.tar_headers import TarDamageError, tar_members
from packtool.sources.files.blocks import Ranges
from packtool.sources.files.listing import Files, is_litter
from packtool.sources.names import WNID, Names, is_declared_table, is_split
from packtool.sources.options import SourceOptions
from packtool.sources.splits import Fault, check_record_size
from packtool.storage.place import Place


@dataclass(frozen=True)
class _Member(Place):
    """A label file inside an archive."""

    archive: Ranges = field(compare=False)
    start: int
    length: int
    is_in_archive = True

    def stat(self) -> tuple[int, str]:
        return self.length, self.archive.stamp

    def read(self, start: int, length: int) -> bytes:
        return self.archive.read(self.start + start, min(length, self.length - start))

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.read(0, self.length))


_Spans = tuple[Names, "array.array[int]"]  # files' names, and for each its archive's number, its offset and its size


class TarFiles(Files):
    """Several archives count as one. An inner x.tar counts as the folder x. A lone folder around class folders or
    splits is dropped from names. `replaced` are the members that a later one of the same name replaces, as tar has it.
    `copies` seem to be in several archives.
    """

    def __init__(self, archives: Sequence[Place], options: SourceOptions) -> None:
        self.archives, self.replaced, self.copies = archives, list[str](), list[str]()
        self._ranges = [Ranges(archive, shuffled=True) for archive in archives]
        self._spans = array.array("q")
        self._tables: dict[str, tuple[int, ...]] = {}
        super().__init__(archives[0], options)

    def _list(self) -> None:
        images: dict[str, _Spans] = collections.defaultdict(lambda: (Names(), array.array("q")))
        others: dict[str, _Spans] = collections.defaultdict(lambda: (Names(), array.array("q")))
        for number in range(len(self.archives)):
            for path, offset, size in self._files_of(number):
                folder, name = posixpath.split(path)
                names, spans = (images if name.lower().endswith(self._extensions) else others)[folder]
                names.append(name)
                spans.extend((number, offset, size))
        if not images and self.faults:
            archive = self.faults[0].file
            raise SourceError(f"{archive} is no whole tar archive of images: it is {describe(archive.head(512))}.")
        tables = [folder for folder, (names, _) in others.items() if any(map(is_declared_table, names))]
        top = posixpath.commonpath([*images, *tables] or [""])
        while top and (top in images or is_split(posixpath.basename(top))) and len(images) > 1:
            top = posixpath.dirname(top)
        if WNID.fullmatch(posixpath.basename(top)):  # a class, though it is alone
            top = posixpath.dirname(top)
        for folder in sorted(images):
            self._add_images(folder[len(top) :].lstrip("/"), *images.pop(folder))
        for folder, (names, spans) in sorted(others.items()):
            path = folder[len(top) :].lstrip("/") if f"{folder}/".startswith(top + "/") else folder
            for at, name in enumerate(names):
                self.others.append(posixpath.join(path, name))
                if is_declared_table(name) or name.lower().endswith(".txt"):
                    self._tables[posixpath.join(path, name)] = tuple(spans[3 * at : 3 * at + 3])

    def _add_images(self, path: str, names: Names, spans: "array.array[int]") -> None:
        first, latest = len(self.names), dict[tuple[str, int], int]()
        for at, name in enumerate(names):
            if (name, spans[3 * at]) in latest:
                self.replaced.append(posixpath.join(path, name))
            latest[name, spans[3 * at]] = at
        previous = None
        for (name, _), at in sorted(latest.items()):
            if (name, spans[3 * at + 2]) == previous:
                self.copies.append(posixpath.join(path, name))
            previous = name, spans[3 * at + 2]
            self.names.append(posixpath.join(path, name))
            self._spans.extend(spans[3 * at : 3 * at + 3])
        self.folders[path] = range(first, len(self.names))

    def _files_of(self, number: int) -> Iterator[tuple[str, int, int]]:
        """Without litter. Among several archives, each may wrap its files in a folder of its own name, and
        n01440764.tar is that class."""
        archive = self.archives[number]
        wrapper = archive.name.rpartition(".")[0] + "/" if len(self.archives) > 1 else ""
        own_class = wrapper if WNID.fullmatch(wrapper[:-1]) else ""
        with archive.open() as file, archive.faults():
            for path, offset, size in self._members(self._ranges[number], file, 0, self._ranges[number].size, ""):
                *folders, name = path.split("/")
                if not is_litter(name, False) and not any(is_litter(folder, True) for folder in folders):
                    yield own_class + path.removeprefix(wrapper), offset, size

    def _members(
        self, archive: Ranges, file: IO[bytes], start: int, end: int, inside: str
    ) -> Iterator[tuple[str, int, int]]:
        """Each file's path, offset and size."""
        file.seek(start)
        try:
            for member in tar_members(file, end):
                path = "/".join(part for part in f"{inside}/{member.name}".split("/") if part not in ("", "."))
                if member.kind == "file":
                    if path.lower().endswith(".tar") and not inside and not is_litter(posixpath.basename(path), False):
                        yield from self._members(archive, file, member.offset, member.offset + member.size, path[:-4])
                    else:
                        yield path, member.offset, member.size
                elif member.kind != "folder":
                    self.faults.append(Fault(archive.place, printable(path), path, "it is a link, and not a file"))
        except TarDamageError as error:
            spot = f"byte {min(error.args[0], archive.size):,}"
            self.faults.append(Fault(archive.place, spot, inside or archive.place.name, CUT_OFF))

    def changed_folder(self) -> None:
        """The archives themselves are watched."""

    def other(self, path: str) -> Place:
        number, offset, size = self._tables[path]
        return _Member(f"{self.root.path}/{path}", self._ranges[number], offset, size)

    def where(self, number: int) -> str:
        return f"{self.archives[self._spans[3 * number]]}, {printable(self.names[number])}"

    def stamp(self, number: int) -> str:
        return self._ranges[self._spans[3 * number]].stamp

    def changed_at(self, number: int) -> float:
        return self._ranges[self._spans[3 * number]].changed_at

    def read(self, number: int) -> bytes:
        at, offset, size = self._spans[3 * number : 3 * number + 3]
        check_record_size(size, self._limit_bytes)
        if offset + size > self._ranges[at].size:
            raise SampleError("the archive is cut off inside this file")
        return self._ranges[at].read(offset, size)
