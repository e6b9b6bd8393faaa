"""One archive or several as a read-only folder, so that every kind of source can read them."""

import collections
import io
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO

from packtool.errors import SourceError, printable
from packtool.sources.archives.base import Archive, Member
from packtool.sources.files.listing import IMAGE_EXTENSIONS, is_junk, is_litter
from packtool.sources.names import WNID, is_split, split_in
from packtool.storage.place import Entry, MissingFileError, Place, UnreadableFileError
from packtool.storage.remote import RangeFile

EXTENSION = re.compile(r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|xz|bz2))$", re.I)


def stem_of(archive: Place) -> str:
    return EXTENSION.sub("", archive.name)


def _is_litter(path: str) -> bool:
    *folders, name = path.split("/")
    return is_junk(name) or any(is_litter(folder, True) for folder in folders)


def _wrapper_and_home(archive: Archive) -> tuple[str, str]:
    """For one of several archives: a folder to drop from its paths, and one to put before them.

    part1.zip may wrap class folders in part1/. Where its content does not say so, train.zip is that split, and
    cat.zip that class.
    """
    stem = stem_of(archive.place)
    paths = [member.path for member in archive.members if not _is_litter(member.path)]
    folders = {posixpath.dirname(path) for path in paths if path.lower().endswith(IMAGE_EXTENSIONS)}
    is_wrapped = all(path.startswith(stem + "/") for path in paths)
    is_a_piece = stem[-1:].isdecimal() and (stem not in folders or re.fullmatch(rf"{split_in(stem)}[-_]\d+", stem))
    if not folders or (is_wrapped and not is_a_piece):
        return "", ""
    wrapper = stem + "/" if is_wrapped else ""
    has_splits = any(is_split(part) for folder in folders for part in f"{folder}/".removeprefix(wrapper).split("/"))
    is_a_class = folders == {""} and not split_in(stem) and not stem[-1:].isdecimal()
    return wrapper, stem if is_a_class or WNID.fullmatch(stem) else "" if has_splits else split_in(stem)


class Tree:
    """The archives' content, as if all had been unpacked into one folder. `replaced` are the members that a later one
    of the same name replaces. `homes` has the folder that each is unpacked into."""

    def __init__(self, archives: Sequence[Archive], homes: Sequence[str]) -> None:
        self.archives, self.replaced = archives, list[str]()
        self.path = archives[0].place.absolute().path
        self.files: dict[str, tuple[Archive, Member]] = {}
        self.folders: dict[str, list[str]] = collections.defaultdict(list, {"": []})  # the paths in each
        for archive, above in zip(archives, homes, strict=True):
            wrapper, own = _wrapper_and_home(archive) if len(archives) > 1 else ("", "")
            home = above if split_in(above) and not WNID.fullmatch(own) else posixpath.join(above, own)
            for folder in archive.folders:
                self._add_folder(posixpath.join(home, f"{folder}/".removeprefix(wrapper)).rstrip("/"))
            for member in (member for member in archive.members if member.path):
                self._add_file(posixpath.join(home, member.path.removeprefix(wrapper)), archive, member)
        self.folders = dict(self.folders)

    def _add_folder(self, path: str) -> None:
        missing = []
        while path not in self.folders:
            missing.append(path)
            path = posixpath.dirname(path)
        for path in reversed(missing):
            self.folders[posixpath.dirname(path)].append(path)
            self.folders[path] = []

    def _add_file(self, path: str, archive: Archive, member: Member) -> None:
        if path not in self.files:
            self._add_folder(posixpath.dirname(path))
            self.folders[posixpath.dirname(path)].append(path)
        elif (other := self.files[path][0]) is archive:
            self.replaced.append(path)
        elif not _is_litter(path):
            raise SourceError(
                f"{other.place} and {archive.place} both hold {printable(path)}, so they can't be one folder. Convert "
                "each by itself, or if they are WebDataset shards, use convert webdataset."
            )
        self.files[path] = archive, member

    def __str__(self) -> str:
        more = len(self.archives) - 1
        return f"{self.archives[0].place}" + (f" and {more:,} more" if more else "")


@dataclass(frozen=True)
class ArchivePlace(Place):
    """`inner` is its path in the tree."""

    tree: Tree = field(compare=False, repr=False)
    inner: str = field(compare=False)
    is_in_archive = True

    def __str__(self) -> str:
        if self.inner in self.tree.files:
            archive, member = self.tree.files[self.inner]
            return f"{archive.place}/{printable(member.path)}"
        return f"{self.tree}/{printable(self.inner)}" if self.inner else str(self.tree)

    def _at(self, inner: str) -> "ArchivePlace":
        return ArchivePlace(f"{self.tree.path}/{inner}".rstrip("/"), self.tree, inner)

    def __truediv__(self, name: str) -> "ArchivePlace":
        return self._at(posixpath.join(self.inner, name).strip("/")) if name else self

    @property
    def name(self) -> str:
        return posixpath.basename(self.inner) or stem_of(self.tree.archives[0].place)

    @property
    def parent(self) -> Place:
        return self._at(posixpath.dirname(self.inner)) if self.inner else self.tree.archives[0].place.parent.absolute()

    def with_path(self, path: str) -> Place:
        if path.startswith(self.tree.path + "/"):
            return self._at(path[len(self.tree.path) + 1 :])
        return self.tree.archives[0].place.with_path(path)

    def absolute(self) -> Place:
        return self

    def resolved(self) -> str:
        return self.path

    def is_dir(self) -> bool:
        return self.inner in self.tree.folders

    def is_file(self) -> bool:
        return self.inner in self.tree.files and not self.is_dir()

    def member(self) -> tuple[Archive, Member]:
        if self.is_dir():
            raise UnreadableFileError(f"{self} is a folder, not a regular file.")
        if not self.is_file():
            raise MissingFileError(f"{self} does not exist.")
        return self.tree.files[self.inner]

    def stat(self) -> tuple[int, str]:
        archive, member = self.member()
        return member.size, f"{member.size} {archive.stamp}"

    def changed_at(self) -> float:
        return self.member()[0].changed_at

    def entries(self) -> list[Entry]:
        if not self.is_dir():
            raise MissingFileError(f"{self} does not exist.")
        places = map(self._at, sorted(set(self.tree.folders[self.inner])))
        return [Entry(place.name, place, place.is_dir()) for place in places]

    def read(self, start: int, length: int) -> bytes:
        archive, member = self.member()
        length = min(length, member.size - start)
        return archive.read(member, start, length) if length > 0 else b""

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.read(0, self.size())) if self.size() <= 16 << 20 else RangeFile.of(self)
