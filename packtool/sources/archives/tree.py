"""One archive or several as a read-only folder, so that every kind of source can read them."""

import io
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

from packtool.errors import printable
from packtool.sources.archives.archive import Archive, Member
from packtool.sources.buffers.blocks import Blocks
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, WNID, is_junk, is_litter, is_split, split_in
from packtool.storage.place import Entry, MissingFileError, Place, UnreadableFileError
from packtool.storage.remote import RangeFile

EXTENSION = re.compile(r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|xz|bz2))$", re.I)
_KEPT_FOLDERS = 64


def stem_of_archive(archive: Place) -> str:
    return EXTENSION.sub("", archive.name)


def _is_litter(path: str) -> bool:
    *folders, name = path.split("/")
    return is_junk(name) or any(is_litter(folder, True) for folder in folders)


def _wrapper_and_home(archive: Archive, loosely: bool) -> tuple[str, str]:
    """For one of several archives: a folder to drop from its paths, and one to put before them.

    part1.zip may wrap class folders in part1/. Where its content does not say so, train.zip is that split, and
    cat.zip that class.
    """
    stem = stem_of_archive(archive.place)
    paths = (path for path in archive.paths() if not _is_litter(path))
    homes = {(posixpath.dirname(path), path.lower().endswith(IMAGE_EXTENSIONS)) for path in paths}
    folders = {home for home, has_images in homes if has_images}
    is_wrapped = all(f"{home}/".startswith(stem + "/") for home, _ in homes)
    is_a_piece = stem[-1:].isdecimal() and (stem not in folders or re.fullmatch(rf"{split_in(stem)}[-_]\d+", stem))
    if not folders or (is_wrapped and not is_a_piece):
        return "", ""
    wrapper = stem + "/" if is_wrapped else ""
    has_splits = any(is_split(part) for folder in folders for part in f"{folder}/".removeprefix(wrapper).split("/"))
    is_a_class = folders == {""} and not split_in(stem, loosely) and not stem[-1:].isdecimal()
    return wrapper, stem if is_a_class or WNID.fullmatch(stem) else "" if has_splits else split_in(stem, loosely)


class Tree:
    """The archives' content, as if all had been unpacked into one folder. `homes` has the folder of each.

    A file is known by its *key*: the number of its archive's folder, and below that its own number there.
    """

    def __init__(self, archives: Sequence[Archive], homes: Sequence[str], is_as_named: bool, loosely: bool) -> None:
        """With `is_as_named`, the archives' own names make no splits or classes. `loosely` is as for `split_in`."""
        self.archives, self.path = archives, archives[0].place.absolute().path
        self.is_sequential = any(archive.is_sequential for archive in archives)
        self.folders: dict[str, list[str]] = {"": []}  # the names of the folders in each
        self._origins: list[tuple[Archive, str]] = []
        self._origins_of: dict[str, list[int]] = {}
        self._by_name = Blocks[dict[str, int]](_KEPT_FOLDERS)
        for archive, above in zip(archives, homes, strict=True):
            wrapper, own = _wrapper_and_home(archive, loosely) if len(archives) > 1 else ("", "")
            if is_as_named:
                wrapper, own = (
                    stem_of_archive(archive.place) + "/" if len(archives) > 1 else "",
                    own if WNID.fullmatch(own) else "",
                )
            home = above if split_in(above) and not WNID.fullmatch(own) else posixpath.join(above, own)
            for folder in archive.folders:
                self._add_folder(
                    path := posixpath.join(home, f"{folder}/".removeprefix(wrapper).strip("/")).rstrip("/")
                )
                self._origins_of.setdefault(path, []).append(len(self._origins))
                self._origins.append((archive, folder))

    def _add_folder(self, path: str) -> None:
        missing = []
        while path not in self.folders:
            missing.append(path)
            path = posixpath.dirname(path)
        for path in reversed(missing):
            self.folders[posixpath.dirname(path)].append(posixpath.basename(path))
            self.folders[path] = []

    def every_file_in(self, folder: str) -> Iterator[tuple[Archive, str, int]]:
        """Each one's archive, name and key."""
        for number in self._origins_of.get(folder, ()):
            archive, home = self._origins[number]
            yield from ((archive, name, number << 32 | at) for at, name in enumerate(archive.folders[home].names))

    def files_in(self, folder: str) -> list[tuple[str, int]]:
        """Names and keys, sorted. Within an archive, a later file replaces one of its name, as tar has it."""
        latest = {(archive, name): key for archive, name, key in self.every_file_in(folder)}
        return sorted((name, key) for (_, name), key in latest.items())

    def key_of(self, path: str) -> int | None:
        folder, name = posixpath.split(path)
        if folder not in self._origins_of:
            return None
        return self._by_name.get(self._origins_of[folder][0], lambda _: dict(self.files_in(folder))).get(name)

    def member(self, key: int) -> tuple[Archive, Member]:
        archive, home = self._origins[key >> 32]
        return archive, archive.member(home, key & 0xFFFFFFFF)

    def archive_of(self, key: int) -> Archive:
        return self._origins[key >> 32][0]

    def where(self, key: int) -> str:
        archive, member = self.member(key)
        return f"{archive.place}/{printable(member.path)}"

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
        if (key := self.tree.key_of(self.inner)) is not None:
            return self.tree.where(key)
        return f"{self.tree}/{printable(self.inner)}" if self.inner else str(self.tree)

    def _at(self, inner: str) -> "ArchivePlace":
        return ArchivePlace(f"{self.tree.path}/{inner}".rstrip("/"), self.tree, inner)

    def __truediv__(self, name: str) -> "ArchivePlace":
        return self._at(posixpath.join(self.inner, name).strip("/")) if name else self

    @property
    def name(self) -> str:
        return posixpath.basename(self.inner) or stem_of_archive(self.tree.archives[0].place)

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
        return not self.is_dir() and self.tree.key_of(self.inner) is not None

    def member(self) -> tuple[Archive, Member]:
        if self.is_dir():
            raise UnreadableFileError(f"{self} is a folder, not a regular file.")
        if (key := self.tree.key_of(self.inner)) is None:
            raise MissingFileError(f"{self} does not exist.")
        return self.tree.member(key)

    def stat(self) -> tuple[int, str]:
        archive, member = self.member()
        return member.size, f"{member.size} {archive.stamp}"

    def changed_at(self) -> float:
        return self.member()[0].changed_at

    def entries(self) -> list[Entry]:
        if not self.is_dir():
            raise MissingFileError(f"{self} does not exist.")
        names = {*self.tree.folders[self.inner], *(name for name, _ in self.tree.files_in(self.inner))}
        places = (self / name for name in sorted(names))
        return [Entry(place.name, place, place.is_dir()) for place in places]

    def read(self, start: int, length: int) -> bytes:
        archive, member = self.member()
        length = min(length, member.size - start)
        return archive.read(member, start, length) if length > 0 else b""

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.read(0, self.size())) if self.size() <= 16 << 20 else RangeFile.of(self)
