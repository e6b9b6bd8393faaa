"""The image files under a folder, listed once. `tars.py` lists an archive the same way."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from packtool.errors import MissingFileError, SampleError, StorageError, warn
from packtool.pack.manifest import DATA_FILE, MANIFEST, UNFINISHED
from packtool.pack.place import Place
from packtool.pixels.arrays import Array
from packtool.sources.base import Fault, Sample, Source, check_record_size
from packtool.sources.names import Names
from packtool.sources.options import SourceOptions

TORCHVISION_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
IMAGE_EXTENSIONS = (*TORCHVISION_EXTENSIONS, ".gif", ".avif", ".jfif", ".jpe", ".jp2", ".mpo", ".pbm", ".pnm", ".heic")
_LITTER = {".ds_store", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found", "$recycle.bin", "__pycache__"}


def is_litter(name: str, is_dir: bool) -> bool:
    """What file managers, notebooks and archivers leave behind."""
    return name.startswith("." if is_dir else "._") or name.lower() in _LITTER


def with_extensions(usual: tuple[str, ...], options: SourceOptions) -> tuple[str, ...]:
    more = [word.strip(" .").lower() for word in (options.extensions or "").split(",") if word.strip(" .")]
    return (*usual, *("" if word == "*" else "." + word.removeprefix("*.") for word in more))


def listing(folder: Place) -> tuple[list[str], list[str]]:
    """The names of a folder's folders and of its files, sorted, without litter."""
    folders, files, _ = _listing(folder)
    return folders, files


def _listing(folder: Place) -> tuple[list[str], list[str], dict[str, Place]]:
    known: dict[str, Place] = {}
    if folder.is_remote:
        entries = folder.entries()
        known = {each.name: each.place for each in entries}
        folders, files = ([each.name for each in entries if each.is_dir == wanted] for wanted in (True, False))
    else:

        def refuse(error: OSError) -> None:
            raise folder.fault(error)

        _, folders, files = next(os.walk(folder.path, onerror=refuse))
    return (
        sorted(name for name in folders if not is_litter(name, True)),
        sorted(name for name in files if not is_litter(name, False)),
        known,
    )


def _holds_only_packs(folder: Place, folders: list[str], files: list[str], depth: int = 3) -> bool:
    if files:
        return UNFINISHED in files or (MANIFEST in files and any(map(DATA_FILE.fullmatch, files)))
    inside = (_holds_only_packs(folder / name, *listing(folder / name), depth - 1) for name in folders)
    return bool(folders and depth) and all(inside)


def walk(root: Place) -> Iterator[tuple[str, list[str], dict[str, Place]]]:
    """Each folder's path from the root, its files' names and, in object storage, their places. Links are followed."""
    waiting: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while waiting:
        path, above = waiting.pop()
        real = (root / path).resolved()
        if any((each + os.sep).startswith(real.rstrip(os.sep) + os.sep) for each in above):
            warn(f"{root / path} is a link to a folder that holds it, so it is left out.")
            continue
        folders, files, known = _listing(root / path)
        if path and _holds_only_packs(root / path, folders, files):  # OUT may be inside the source
            continue
        yield path, files, known
        waiting += [(posixpath.join(path, name), (*above, real)) for name in reversed(folders)]


class Files:
    """`folders` has each folder's path from the root, and the numbers of its own files, which are sorted by name."""

    def __init__(self, root: Place, options: SourceOptions) -> None:
        self.root, self._limit_bytes = root, options.max_record_bytes
        self.names = Names()
        self.folders: dict[str, range] = {}
        self.faults: list[Fault] = []
        self._stamps = Names()
        self._list(with_extensions(IMAGE_EXTENSIONS, options))

    def _list(self, extensions: tuple[str, ...]) -> None:
        for path, files, known in walk(self.root):
            first = len(self.names)
            for name in files:
                if name.lower().endswith(extensions):
                    self.names.append(posixpath.join(path, name))
                    if known:
                        self._stamps.append(known[name].stat()[1])
            self.folders[path] = range(first, len(self.names))

    def under(self, paths: Iterable[str]) -> Array:
        """The numbers of the files in these folders, in that order."""
        spans = [self.folders[path] for path in paths]
        return np.concatenate([np.arange(span.start, span.stop) for span in [range(0), *spans]])

    def where(self, number: int) -> str:
        return str(self.root / self.names[number])

    def stamp(self, number: int) -> str:
        if self.root.is_remote:
            return self._stamps[number]
        try:
            return (self.root / self.names[number]).stat()[1]
        except StorageError:
            return ""

    def read(self, number: int) -> bytes:
        place = self.root / self.names[number]
        try:
            size = int(self._stamps[number].split()[0]) if place.is_remote else place.size()
            check_record_size(size, self._limit_bytes)
            return place.read(0, size)
        except MissingFileError:
            raise SampleError("the file is gone, or is a link that leads nowhere") from None
        except StorageError as error:
            if place.is_remote:  # an outage is no fault of the sample's, and must not be skipped
                raise
            raise SampleError(f"it can't be read ({place.cause_of(error)})") from None


class FileSource(Source):
    """Some of the files, each with a label or with none. Names start after `prefix`, the folder of the split."""

    def __init__(self, files: Files, numbers: Array, labels: Any = None, prefix: str = "") -> None:
        self._files, self._numbers, self._labels, self._prefix = files, numbers, labels, prefix
        self.count = len(numbers)

    def name(self, index: int) -> str:
        return self._files.names[int(self._numbers[index])].removeprefix(self._prefix)

    def where(self, index: int) -> str:
        return self._files.where(int(self._numbers[index]))

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        for index in indices:
            fields = [np.asarray(value).tobytes().hex() for value in self._fields(index).values()]
            yield f"{self.name(index)} {self._files.stamp(int(self._numbers[index]))} {fields}"

    def _fields(self, index: int) -> dict[str, Any]:
        return {} if self._labels is None else {"label": self._labels[index]}

    def load(self, index: int) -> Sample:
        return Sample(self._files.read(int(self._numbers[index])), self._fields(index))
