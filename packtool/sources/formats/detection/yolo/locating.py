"""Finds the folders and lists that a data.yaml names, also where it was written for another machine."""

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from packtool.errors import SourceError, printable, some
from packtool.sources.files.listing import path_key
from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.formats.detection.yolo.config import Config
from packtool.sources.report import Report
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, split_in
from packtool.storage.paths import place_of
from packtool.storage.place import Place


class ImageList(NamedTuple):
    """A text file of paths. `paths` has each line's number, and its image's path here, or else as it is written."""

    file: Place
    paths: list[tuple[int, str]]


class Located(NamedTuple):
    """Every image lies under one of the folders `tops` of `root`, and every path here starts from `root`.

    A split's parts are folders and lists. One that was not found has none.
    """

    root: Place
    tops: list[str]
    splits: dict[str, list[str | ImageList]]


def _parts(text: str) -> list[str]:
    return [part for part in text.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def _is_absolute(text: str) -> bool:
    return bool(re.match(r"[/\\~]|[a-zA-Z]:", text.strip()))


def _holds(outer: str, inner: str) -> bool:
    """By the paths as written. Place.contains follows links, and a folder of images is often a link to another disk."""
    return (inner + "/").startswith(outer.rstrip("/") + "/")


def _below(base: Place, parts: list[str]) -> Place:
    for part in parts:
        base = base.parent if part == ".." else base / part
    return base


class _Finder:
    """With `boundary`, nothing outside that folder is found."""

    def __init__(self, config: Config, boundary: Place | None) -> None:
        self._boundary, self.folder = boundary, config.file.absolute().parent
        self.stale: list[str] = []
        entries = [entry for each in config.splits.values() for entry in each]
        stated = [*self._as_written(config.path, self.folder), *self._from_working_folder(config.path)]
        guessed = [self.folder, *self._moved(config.path, [self.folder]), *self._in_datasets(config.path)]
        fitting = (
            home
            for home in (*stated, *guessed)
            if any(self._first(self._as_written(each, home)) for each in entries if not _is_absolute(each))
        )
        self.home = next(fitting, None) or self._first(iter(stated)) or self.folder
        if config.path and self.home not in stated:
            self.stale.append(config.path)

    def _first(self, places: Iterator[Place]) -> Place | None:
        inside = (each for each in places if not self._boundary or _holds(path_key(self._boundary), path_key(each)))
        return next((each for each in inside if each.is_dir() or each.is_file()), None)

    def _as_written(self, text: str, base: Place) -> Iterator[Place]:
        if not _is_absolute(text):
            parts = _parts(text)
            if parts[:1] == [".."] and len(parts) > 1 and split_in(text):  # Roboflow writes ../train for its own train
                yield _below(base, parts[1:])
            yield _below(base, parts)
        elif base.is_on_disk and os.path.isabs(os.path.expanduser(text.strip())):
            yield place_of(text.strip()).absolute()

    def _from_working_folder(self, text: str) -> Iterator[Place]:
        if _parts(text) and self.folder.is_on_disk:
            yield from self._as_written(text, Place(os.getcwd()))

    def _in_datasets(self, text: str) -> Iterator[Place]:
        """Ultralytics' default home for datasets is a folder of this name."""
        for base in (self.folder, self.folder.parent) if _parts(text) and not _is_absolute(text) else ():
            yield _below(base / "datasets", _parts(text))

    def _moved(self, text: str, bases: list[Place]) -> Iterator[Place]:
        """The path's tails, longest first: under these folders, and under a folder above whose name the path has."""
        parts, above = _parts(text), [self.folder.parent, self.folder.parent.parent]
        split = split_in("/".join(parts[-2:]))
        for cut in range(len(parts) + 1):
            tail = parts[cut:]
            if ".." not in tail and (not split or split_in("/".join(tail))):
                own = bases if tail else []
                yield from (
                    _below(base, tail)
                    for base in (*own, *(each for each in above if parts[cut - 1 : cut] == [each.name]))
                )

    def find(self, text: str, beside: Place | None = None) -> Place | None:
        """`beside` is the folder of the list in which the path stands."""
        bases = [*([beside] if beside else []), self.home, self.folder]
        stated = (place for base in bases for place in self._as_written(text, base))
        if found := self._first(stated) or (beside and self._first(self._from_working_folder(text))):
            return found
        if found := self._first(self._moved(text, bases)):
            self.stale.append(text)
        return found


def read_list(file: Place, limit_bytes: int) -> list[tuple[int, str]]:
    """The lines of a list of images, with their numbers."""
    try:
        lines = [line.strip().strip('"') for line in TextFile(file, limit_bytes).lines()]
    except Malformed as error:
        raise error.fatal(file) from None
    return [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]


def locate(config: Config, boundary: Place | None, limit_bytes: int, report: Report) -> Located | None:
    """None if no split is found at all."""
    finder = _Finder(config, boundary)
    found = {split: [finder.find(entry) for entry in entries] for split, entries in config.splits.items()}
    if not any(map(any, found.values())):
        return None
    folders: list[Place] = []
    splits: dict[str, list[Place | ImageList]] = {split: [] for split in found}
    for split, places in found.items():
        for entry, place in zip(config.splits[split], places, strict=True):
            if place is None and any(places):
                raise SourceError(
                    f"{config.file}, key {split}: {printable(entry)} does not exist. Mend it, or take it out."
                )
            if place and place.is_dir():
                splits[split].append(place)
                folders.append(place)
            elif place:
                splits[split].append(_image_list(place, finder, folders, limit_bytes, report))
    if finder.stale:
        report.note(
            f"{config.file} names {some(finder.stale[:1])}, which is not there. "
            "Its files were found near the YAML file."
        )
    return _rooted(config, finder, folders, splits)


def _image_list(file: Place, finder: _Finder, folders: list[Place], limit_bytes: int, report: Report) -> ImageList:
    """Adds the images' folders to `folders`."""
    if file.name.lower().endswith(IMAGE_EXTENSIONS):
        folders.append(file.parent)
        return ImageList(file, [(1, path_key(file))])
    report.use(file)
    found: dict[str, Place | None] = {}
    paths = []
    for number, line in read_list(file, limit_bytes):
        written, name = posixpath.split(line.replace("\\", "/"))
        if written not in found:
            found[written] = finder.find(written, file.parent)
        folder = found[written]
        paths.append((number, path_key(folder / name) if folder else line))
    folders += [folder or finder.home for folder in found.values()]
    return ImageList(file, paths)


def _rooted(
    config: Config, finder: _Finder, folders: list[Place], splits: dict[str, list[Place | ImageList]]
) -> Located:
    """The dataset's whole home is listed, so that what the splits leave out of it is counted."""
    paths = {path_key(folder) for folder in folders}
    paths |= {path_key(finder.home)} if any(_holds(path_key(finder.home), path) for path in paths) else set()
    root = finder.folder
    while not all(_holds(path_key(root), path) for path in paths) and root != root.parent:
        root = root.parent

    def relative(path: str) -> str:
        return path[len(path_key(root)) :].lstrip("/") if _holds(path_key(root), path) else path

    outermost: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not outermost or not _holds(outermost[-1], path):
            outermost.append(path)
    tops = list(map(relative, outermost))
    parts = {
        split: [
            each._replace(paths=[(number, relative(path)) for number, path in each.paths])
            if isinstance(each, ImageList)
            else relative(path_key(each))
            for each in found
        ]
        for split, found in splits.items()
    }
    return Located(config.file.parent if root == finder.folder else root, tops, parts)
