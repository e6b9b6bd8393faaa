"""The files under a folder, listed once. `tars.py` lists an archive the same way."""

import array
import bisect
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, StorageError, warn
from packtool.pack.folders import UNFINISHED
from packtool.pack.manifest import DATA_FILE, MANIFEST
from packtool.sources.names import Names
from packtool.sources.options import SourceOptions
from packtool.sources.splits import Fault, Sample, Source, SourceChangedError, check_record_size
from packtool.storage.place import MissingFileError, Place, UnreadableFileError, changed_at

TORCHVISION_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
IMAGE_EXTENSIONS = (*TORCHVISION_EXTENSIONS, ".gif", ".avif", ".jfif", ".jpe", ".jp2", ".mpo", ".pbm", ".pnm", ".heic")
REMOTE_THREADS = 16  # for many small requests, each of which mostly waits
_LABEL_EXTENSIONS = (".txt", ".xml", ".json", ".jsonl", ".csv")
_LITTER = {".ds_store", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found", "$recycle.bin", "__pycache__"}


def is_litter(name: str, is_dir: bool) -> bool:
    """What file managers, notebooks and archivers leave behind."""
    return name.startswith("." if is_dir else "._") or name.lower() in _LITTER


def is_junk(name: str) -> bool:
    """Whether a file is known to hold neither samples nor labels."""
    notes = r"(?:readme|licen[sc]e|copying|citation|changelog)(?:[._-].*)?"
    return is_litter(name, False) or bool(
        re.fullmatch(rf"{notes}|\.git\w*|\.keep|.*\.(?:cache|md5|sha\d+)", name.lower())
    )


def with_extensions(usual: tuple[str, ...], options: SourceOptions) -> tuple[str, ...]:
    more = [word.strip(" .").lower() for word in (options.extensions or "").split(",") if word.strip(" .")]
    return (*usual, *("" if word == "*" else "." + word.removeprefix("*.") for word in more))


class Listing(NamedTuple):
    """The names in one folder, sorted, without litter."""

    folders: list[str]
    files: list[str]
    stamps: dict[str, str]  # in object storage and archives, where the listing gives them
    times: dict[str, float]  # likewise
    dead_links: set[str]


def listing(folder: Place) -> tuple[list[str], list[str]]:
    """The names of a folder's folders and of its files."""
    return _listing(folder)[:2]


def _listing(folder: Place) -> Listing:
    found = Listing([], [], {}, {}, set())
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
        folders=sorted(name for name in found.folders if not is_litter(name, True)),
        files=sorted(name for name in found.files if not is_litter(name, False)),
    )


def _holds_only_packs(folder: Place, folders: list[str], files: list[str], depth: int = 3) -> bool:
    if files:
        return UNFINISHED in files or (MANIFEST in files and any(map(DATA_FILE.fullmatch, files)))
    inside = (_holds_only_packs(folder / name, *listing(folder / name), depth - 1) for name in folders)
    return bool(folders and depth) and all(inside)


def walk(
    root: Place, tops: Sequence[str] = ("",), excluded: Collection[str] = (), is_quiet: bool = False
) -> Iterator[tuple[str, Listing]]:
    """Each folder's path from the root, and its content. Links are followed.

    It begins at the folders `tops`, and does not enter those whose resolved path is `excluded`.
    """
    waiting: list[tuple[str, tuple[str, ...]]] = [(top, ()) for top in reversed(tops)]
    while waiting:
        path, above = waiting.pop()
        real = (root / path).resolved()
        if any((each + os.sep).startswith(real.rstrip(os.sep) + os.sep) for each in above):
            if not is_quiet:
                warn(f"{root / path} is a link to a folder that holds it, so it is left out.")
            continue
        if real in excluded:
            continue
        found = _listing(root / path)
        if path and _holds_only_packs(root / path, found.folders, found.files):  # OUT may be inside the source
            continue
        yield path, found
        waiting += [(posixpath.join(path, name), (*above, real)) for name in reversed(found.folders)]


def paths_in(root: Place, is_quiet: bool = False) -> Iterator[str]:
    """Of every file under a folder, from that folder."""
    return (posixpath.join(path, name) for path, found in walk(root, is_quiet=is_quiet) for name in found.files)


class Files:
    """`names` are the images' paths from the root, and an image's number is its place among them. `others` are the
    paths of all other files. `folders` has each folder's path, and the numbers of its own images, sorted by name.
    """

    def __init__(
        self, root: Place, options: SourceOptions, tops: Sequence[str] = ("",), excluded: Collection[str] = ()
    ) -> None:
        self.root, self.tops, self._excluded, self._limit_bytes = root, tops, excluded, options.max_record_bytes
        self.names, self.others = Names(), Names()
        self.folders: dict[str, range] = {}
        self.faults: list[Fault] = []
        self._extensions = with_extensions(IMAGE_EXTENSIONS, options)
        self._stamps, self._dead_links = Names(), set[int]()
        self._times = array.array("d")
        self._fingerprints: dict[str, int] = {}
        self._list()
        self._paths = sorted(self.folders)

    def _list(self) -> None:
        for path, found in walk(self.root, self.tops, self._excluded):
            first = len(self.names)
            for name in found.files:
                if not name.lower().endswith(self._extensions):
                    self.others.append(posixpath.join(path, name))
                    continue
                if name in found.dead_links:
                    self._dead_links.add(len(self.names))
                self.names.append(posixpath.join(path, name))
                if found.stamps:
                    self._stamps.append(found.stamps[name])
                    self._times.append(found.times[name])
            self.folders[path] = range(first, len(self.names))
            self._fingerprints[path] = self._fingerprint(found)

    def _fingerprint(self, found: Listing) -> int:
        """Of a folder's images, and of the files that may be their labels. A log file may come and go."""
        names = (name for name in found.files if name.lower().endswith((*self._extensions, *_LABEL_EXTENSIONS)))
        return sum(hash((name, found.stamps.get(name))) for name in names)

    def changed_folder(self) -> Place | None:
        """A folder that does not hold the files that it held when it was listed. An archive is watched as a whole."""
        if self.root.is_in_archive:
            return None
        now = {path: self._fingerprint(found) for path, found in walk(self.root, self.tops, self._excluded, True)}
        changed = (path for path in (*self._fingerprints, *now) if now.get(path, 0) != self._fingerprints.get(path, 0))
        return next((self.root / path for path in changed), None)

    def under(self, paths: Iterable[str]) -> Array:
        """The numbers of the images in these folders, in that order."""
        spans = [self.folders[path] for path in paths]
        return np.concatenate([np.arange(span.start, span.stop) for span in [range(0), *spans]])

    def _paths_under(self, base: str) -> list[str]:
        """Sorted, with `base` itself."""
        if not base:
            return self._paths
        first, end = (bisect.bisect_left(self._paths, base + mark) for mark in "/0")  # "0" follows "/"
        return [*([base] if base in self.folders else []), *self._paths[first:end]]

    def tree(self, base: str) -> Array:
        """The numbers of the images in a folder and in all those under it."""
        return self.under(self._paths_under(base))

    def forget(self, bases: Iterable[str]) -> None:
        """Take these folders, and those under them, out of `folders`."""
        for path in [path for base in bases for path in self._paths_under(base)]:
            self.folders.pop(path, None)
        self._paths = sorted(self.folders)

    def other(self, path: str) -> Place:
        """One of `others`, to be read."""
        return self.root / path

    def where(self, number: int) -> str:
        return str(self.root / self.names[number])

    def stamp(self, number: int) -> str:
        if not self.root.is_on_disk:
            return self._stamps[number]
        try:
            return (self.root / self.names[number]).stat()[1]
        except StorageError:
            return ""

    def changed_at(self, number: int) -> float:
        return changed_at(f"{self.root.path}/{self.names[number]}") if self.root.is_on_disk else self._times[number]

    def read(self, number: int) -> bytes:
        """Only a file's own fault is a SampleError. One that has gone, or a failing disk, must never be skipped."""
        place = self.root / self.names[number]
        if number in self._dead_links:
            raise SampleError("it is a link that leads nowhere")
        try:
            size = int(self._stamps[number].split()[0]) if place.is_remote else place.size()
            check_record_size(size, self._limit_bytes)
            return place.read(0, size)
        except MissingFileError:
            raise SourceChangedError(place) from None
        except UnreadableFileError as error:
            raise SampleError(f"it can't be read ({place.cause_of(error)})") from None


class FileSource(Source):
    """Some of the images. Each of `fields`, such as "label", has a value for each of them, by its index.

    Names start after `prefix`, the folder of the split.
    """

    def __init__(self, files: Files, numbers: Array, fields: dict[str, Any] | None = None, prefix: str = "") -> None:
        self.files, self.numbers, self.fields, self._prefix = files, numbers, fields or {}, prefix
        self.count = len(numbers)

    def name(self, index: int) -> str:
        return self.files.names[int(self.numbers[index])].removeprefix(self._prefix)

    def where(self, index: int) -> str:
        return self.files.where(int(self.numbers[index]))

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        for index in indices:
            fields = [np.asarray(value).tobytes().hex() for value in self._fields(index).values()]
            yield f"{self.name(index)} {self.files.stamp(int(self.numbers[index]))} {fields}"

    def changed_at(self, index: int) -> float:
        return self.files.changed_at(int(self.numbers[index]))

    def listed_fields(self, index: int) -> dict[str, Any] | None:
        return self._fields(index)

    def _fields(self, index: int) -> dict[str, Any]:
        return {name: values[index] for name, values in self.fields.items()}

    def load(self, index: int) -> Sample:
        return Sample(self.files.read(int(self.numbers[index])), self._fields(index))
