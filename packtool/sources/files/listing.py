"""The files under a folder, listed once. It may lie on a disk, in object storage or in archives."""

import array
import bisect
import itertools
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, StorageError
from packtool.kernel import native
from packtool.pack.folders import UNFINISHED
from packtool.pack.manifest import DATA_FILE, MANIFEST
from packtool.sources.archives.tree import ArchivePlace
from packtool.sources.names import Names
from packtool.sources.options import SourceOptions
from packtool.sources.splits import SourceChangedError, check_record_size
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, is_litter
from packtool.storage.place import MissingFileError, Place, UnreadableFileError, changed_at
from packtool.storage.system import with_slashes

REMOTE_THREADS = 16  # for many small requests, each of which mostly waits
_AT_ONCE, _SMALL_FILES_BYTES = 1024, 3 << 20
_LABEL_EXTENSIONS = (".txt", ".xml", ".json", ".jsonl", ".csv")


def with_extensions(usual: tuple[str, ...], options: SourceOptions) -> tuple[str, ...]:
    more = [word.strip(" .").lower() for word in (options.extensions or "").split(",") if word.strip(" .")]
    return (*usual, *("" if word == "*" else "." + word.removeprefix("*.") for word in more))


class Content(NamedTuple):
    """The names in one folder, sorted, without litter and without those that --ignore names."""

    folders: list[str]
    files: list[str]
    stamps: dict[str, str]  # in object storage, where the listing gives them
    times: dict[str, float]  # likewise
    keys: list[int]  # in archives: each file's
    dead_links: set[str]
    ignored: list[str]
    loops: list[str]  # links to a folder above


def listing(folder: Place, options: SourceOptions) -> tuple[list[str], list[str]]:
    """The names of a folder's folders and of its files."""
    return _content(folder, options)[:2]


def _content(folder: Place, options: SourceOptions) -> Content:
    found = Content([], [], {}, {}, [], set(), [], [])

    def is_wanted(name: str, is_dir: bool) -> bool:
        if is_litter(name, is_dir):
            return False
        if is_ignored := bool(options.ignore) and options.is_ignored(folder / name):
            found.ignored.append(name + "/" * is_dir)
        return not is_ignored

    if isinstance(folder, ArchivePlace) and folder.is_dir():
        found.folders.extend(folder.tree.folders[folder.inner])
        members = [(name, key) for name, key in folder.tree.files_in(folder.inner) if is_wanted(name, False)]
        found = found._replace(files=[name for name, _ in members], keys=[key for _, key in members])
        return found._replace(folders=sorted(name for name in found.folders if is_wanted(name, True)))
    if not folder.is_on_disk:
        for each in folder.entries():
            (found.folders if each.is_dir else found.files).append(each.name)
            if not each.is_dir:
                found.stamps[each.name], found.times[each.name] = each.place.stat()[1], each.place.changed_at()
    else:
        with folder.faults(), os.scandir(folder.path) as entries:
            for entry in entries:
                is_dead = entry.is_symlink() and not os.path.exists(entry.path)
                (found.folders if not is_dead and entry.is_dir() else found.files).append(entry.name)
                if is_dead:
                    found.dead_links.add(entry.name)
    return found._replace(
        folders=[name for name in sorted(found.folders) if is_wanted(name, True)],
        files=[name for name in sorted(found.files) if is_wanted(name, False)],
    )


def _holds_only_packs(folder: Place, folders: list[str], files: list[str], depth: int = 3) -> bool:
    if files:
        return UNFINISHED in files or (MANIFEST in files and any(map(DATA_FILE.fullmatch, files)))
    inside = (_holds_only_packs(folder / name, *listing(folder / name, SourceOptions()), depth - 1) for name in folders)
    return bool(folders and depth) and all(inside)


def walk(
    root: Place, options: SourceOptions, tops: Sequence[str] = ("",), excluded: Collection[str] = ()
) -> Iterator[tuple[str, Content]]:
    """Each folder's path from the root, and its content. Links are followed, unless they lead to a folder above.

    It begins at the folders `tops`, and does not enter those whose resolved path is `excluded`.
    """
    waiting: list[tuple[str, tuple[str, ...]]] = [(top, ((root / top).resolved(),)) for top in reversed(tops)]
    while waiting:
        path, reals = waiting.pop()
        if reals[-1] in excluded:
            continue
        found = _content(root / path, options)
        if path and _holds_only_packs(root / path, found.folders, found.files):  # OUT may be inside the source
            continue
        for name in reversed(found.folders):
            real = (root / path / name).resolved()
            if any((each + "/").startswith(real.rstrip("/") + "/") for each in reals):
                found.loops.append(name)
            else:
                waiting.append((posixpath.join(path, name), (*reals, real)))
        yield path, found


def paths_in(root: Place, options: SourceOptions) -> Iterator[str]:
    """Of every file under a folder, from that folder."""
    return (posixpath.join(path, name) for path, found in walk(root, options) for name in found.files)


class Files:
    """`names` are the images' paths from the root, and an image's number is its place among them. `others` are the
    paths of all other files. `folders` has each folder's path, and the numbers of its own images, sorted by name.
    """

    def __init__(
        self, root: Place, options: SourceOptions, tops: Sequence[str] = ("",), excluded: Collection[str] = ()
    ) -> None:
        self.root, self.tops, self._excluded, self._options = root, tops, excluded, options
        self.tree_of_archives = root.tree if isinstance(root, ArchivePlace) else None
        self.names, self.others, self.ignored, self.loops = Names(), Names(), Names(), list[str]()
        self.folders: dict[str, range] = {}
        self._extensions, self._limit_bytes = with_extensions(IMAGE_EXTENSIONS, options), options.max_record_bytes
        self._stamps, self._dead_links = Names(), set[int]()
        self._times, self._keys = array.array("d"), array.array("q")
        self._fingerprints: dict[str, int] = {}
        for path, found in walk(root, options, tops, excluded):
            self._add(path, found)
        self._paths = sorted(self.folders)

    def _add(self, path: str, found: Content) -> None:
        first, start = len(self.names), posixpath.join(path, "")
        for at, name in enumerate(found.files):
            if not name.lower().endswith(self._extensions):
                self.others.append(start + name)
                continue
            if name in found.dead_links:
                self._dead_links.add(len(self.names))
            self.names.append(start + name)
            if found.keys:
                self._keys.append(found.keys[at])
            elif found.stamps:
                self._stamps.append(found.stamps[name])
                self._times.append(found.times[name])
        for name in found.ignored:
            self.ignored.append(posixpath.join(path, name))
        self.loops += [posixpath.join(path, name) for name in found.loops]
        self.folders[path] = range(first, len(self.names))
        self._fingerprints[path] = self._fingerprint(found)

    def _fingerprint(self, found: Content) -> int:
        """Of a folder's images, and of the files that may be their labels. A log file may come and go."""
        extensions = *self._extensions, *_LABEL_EXTENSIONS
        names = [name for name in found.files if name.lower().endswith(extensions)]
        return sum(map(hash, zip(names, map(found.stamps.get, names), strict=True)))

    def changed_folder(self) -> Place | None:
        """A folder that does not hold the files that it held when it was listed. An archive is watched as a whole."""
        if self.root.is_in_archive:
            return None
        now = {
            path: self._fingerprint(found) for path, found in walk(self.root, self._options, self.tops, self._excluded)
        }
        changed = (path for path in (*self._fingerprints, *now) if now.get(path, 0) != self._fingerprints.get(path, 0))
        return next((self.root / path for path in changed), None)

    def under(self, paths: Iterable[str]) -> Array:
        """The numbers of the images in these folders, in that order."""
        spans = [self.folders[path] for path in paths]
        return np.concatenate([np.arange(span.start, span.stop) for span in [range(0), *spans]])

    def paths_under(self, base: str) -> list[str]:
        """Sorted, with `base` itself."""
        if not base:
            return self._paths
        first, end = (bisect.bisect_left(self._paths, base + mark) for mark in "/0")  # "0" follows "/"
        return [*([base] if base in self.folders else []), *self._paths[first:end]]

    def tree(self, base: str) -> Array:
        """The numbers of the images in a folder and in all those under it."""
        return self.under(self.paths_under(base))

    def forget(self, bases: Iterable[str]) -> None:
        """Take these folders, and those under them, out of `folders`."""
        for path in [path for base in bases for path in self.paths_under(base)]:
            self.folders.pop(path, None)
        self._paths = sorted(self.folders)

    def archive_order(self, numbers: Array) -> Array:
        """The indices that put these images in the order in which they lie in their archives."""
        tree = self.tree_of_archives
        assert tree
        order = {archive: number for number, archive in enumerate(tree.archives)}
        members = (tree.member(self._keys[number]) for number in numbers.tolist())
        return np.lexsort(np.array([(member.offset, order[archive]) for archive, member in members]).reshape(-1, 2).T)

    def where(self, number: int) -> str:
        tree = self.tree_of_archives
        return tree.where(self._keys[number]) if tree else str(self.root / self.names[number])

    def stamp(self, number: int) -> str:
        if tree := self.tree_of_archives:
            return tree.archive_of(self._keys[number]).stamp
        if self.root.is_remote:
            return self._stamps[number]
        try:
            return (self.root / self.names[number]).stat()[1]
        except StorageError:
            return ""

    def stamps(self, numbers: list[int]) -> Iterator[str]:
        """Text that changes with any of these files, or with their names."""
        for first in range(0, len(numbers), _AT_ONCE):
            names = self.names.take(own := numbers[first : first + _AT_ONCE])
            found = np.full((len(own), 3), -1, np.int64)
            if self.root.is_on_disk:
                native.stamp_files(self._paths_of(names), found)
            yield from ("\0".join(names), found.tobytes().hex())
            yield from (self.stamp(own[at]) for at in np.flatnonzero(found[:, 0] < 0).tolist())

    def read_small(self, numbers: list[int]) -> list[bytes]:
        """Those of these files that are on a disk and are quick to read at once. The others are empty: use `read`."""
        if not self.root.is_on_disk or len(numbers) < 2:
            return []
        room, sizes = np.empty(min(_SMALL_FILES_BYTES, self._limit_bytes), np.uint8), np.empty(len(numbers), np.int64)
        native.read_files(self._paths_of(self.names.take(numbers)), room, sizes)
        data, edges = room.data, itertools.pairwise([0, *sizes.clip(0).cumsum().tolist()])
        return [bytes(data[first:end]) for first, end in edges]

    def _paths_of(self, names: list[str]) -> bytes:
        root = os.path.join(self.root.path, "")
        return os.fsencode(root + f"\0{root}".join(names) + "\0")

    def changed_at(self, number: int) -> float:
        if tree := self.tree_of_archives:
            return tree.archive_of(self._keys[number]).changed_at
        return changed_at(f"{self.root.path}/{self.names[number]}") if self.root.is_on_disk else self._times[number]

    def read(self, number: int) -> bytes:
        """Only a file's own fault is a SampleError. One that has gone, or a failing disk, must never be skipped."""
        if number in self._dead_links:
            raise SampleError("it is a link that leads nowhere")
        try:
            if tree := self.tree_of_archives:
                archive, member = tree.member(self._keys[number])
                check_record_size(member.size, self._limit_bytes)
                return archive.read(member, 0, member.size)
            place = self.root / self.names[number]
            size = int(self._stamps[number].split()[0]) if place.is_remote else place.size()
            check_record_size(size, self._limit_bytes)
            return place.read(0, size)
        except MissingFileError:
            raise SourceChangedError(self.where(number)) from None
        except UnreadableFileError as error:
            cause = str(error).removeprefix(self.where(number)).strip(":. ")
            raise SampleError(f"it can't be read ({cause})") from None


def path_key(place: Place) -> str:
    return place.path if place.is_remote else with_slashes(os.path.abspath(place.path))
