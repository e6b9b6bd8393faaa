"""The account of one source: which files it uses, what it guessed, and what it leaves out.

A source reports what it uses. `leftovers.py` then counts every other file, so nothing can be left out by oversight.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable, warn
from packtool.images.traits import LEFT_OUT_OF_SOURCE, inflected
from packtool.sources.files.listing import Files
from packtool.sources.names import Names, NameSet, is_split
from packtool.sources.splits import SourceChangedError
from packtool.storage.paths import place_of
from packtool.storage.place import MissingFileError, Place

_EXAMPLES = 3


@dataclass
class LeftOut:
    """`remedy` is set where it looks like data or labels, and then it is a warning too."""

    count: int = 0
    examples: list[str] = field(default_factory=list)
    remedy: str = ""

    def told(self, kind: str) -> str:
        more = ", ..." if self.count > len(self.examples) else ""
        return f"{kind}: {', '.join(self.examples)}{more}" if self.examples else kind


def path_key(place: Place) -> str:
    return place.path if place.is_remote else os.path.abspath(place.path)


class Report:
    def __init__(self, source: Place) -> None:
        self.source = source
        self.lone_split = ""  # its name, if the source has only one split and says which
        self.declared_splits = ""  # the columns that made its splits without --split-column
        self.guesses: dict[str, list[str]] = {}
        self.listings: dict[Files, Array] = {}  # for each, which of its images are accounted for
        self.other_folders: list[Place] = []  # of labels, or in archives: they are part of the source too
        self.archives: list[object] = []  # those that have been opened as folders
        self._left_out: dict[str, LeftOut] = {}
        self._told: set[tuple[str, str]] = set()
        self._known, self._watched, self._stamps = Names(), Names(), Names()

    @property
    def stated_split(self) -> str:
        """What a source of one split is by its content, or else by its own name."""
        stem = self.source.name.partition(".")[0]
        return self.lone_split or (stem if is_split(stem) else "")

    def guess(self, topic: str, text: str) -> None:
        """Record a choice that the user did not make: the layout, splits, labels or classes."""
        texts = self.guesses.setdefault(topic, [])
        if text not in texts:
            texts.append(text)

    def use(self, file: Place, stamp: str | None = None) -> None:
        """For every file that is read, but a listed image. It is checked again before the pack is published.

        Call this before reading the file, or else give the `stamp` that it had then.
        """
        stamp = stamp or file.stat()[1]
        self.know(file)
        if not file.is_in_archive:  # which is watched as a whole
            self._watched.append(path_key(file))
            self._stamps.append(stamp)

    def know(self, file: Place) -> None:
        """Report for a file that needs no watching: a copy of a used one, or one that is counted already."""
        self._known.append(path_key(file))

    def known_files(self) -> NameSet:
        return NameSet(self._known)

    def add_listing(self, files: Files) -> Files:
        self.listings[files] = np.zeros(len(files.names), bool)
        return files

    def know_images(self, files: Files, numbers: Array | Sequence[int]) -> None:
        """Report for images that are samples, or that a fault names."""
        self.listings[files][np.asarray(numbers, np.int64)] = True

    def leave_out(
        self, kind: str, names: Iterable[str] = (), remedy: str = "", count: int | None = None, shown: int = _EXAMPLES
    ) -> None:
        """`kind` is a phrase such as "image(s) outside the splits". Give the names, or else a count."""
        entry = self._left_out.setdefault(kind, LeftOut())
        entry.remedy = entry.remedy or remedy
        entry.count += count or 0
        for name in names:
            entry.count += count is None
            if len(entry.examples) < shown:
                entry.examples.append(printable(name))

    def leave_out_once(self, kind: str, name: str, remedy: str = "") -> None:
        """For a column, which every split and every file may have."""
        if (kind, name) not in self._told:
            self._told.add((kind, name))
            self.leave_out(kind, [name], remedy, shown=20)

    def leave_out_images(self, kind: str, files: Files, numbers: Array | Sequence[int], remedy: str = "") -> None:
        self.know_images(files, numbers)
        self.leave_out(kind, (files.names[int(number)] for number in numbers[:_EXAMPLES]), remedy, len(numbers))

    def leave_out_file(self, kind: str, file: Place, remedy: str = "") -> None:
        self.know(file)
        self.leave_out(kind, [file.name], remedy)

    def give_warnings(self) -> None:
        for kind, entry in self._left_out.items():
            if entry.count and entry.remedy:
                text = inflected(entry.count, entry.told(kind)).removesuffix(".")
                warn(f"{self.source}: left out {entry.count:,} {text}. {entry.remedy}")

    def counts(self) -> dict[str, int]:
        """For a manifest. It names files by their paths inside the source, so it is the same on every machine."""
        return {LEFT_OUT_OF_SOURCE + each.told(kind): each.count for kind, each in self._left_out.items() if each.count}

    def check_unchanged(self) -> None:
        """Of the used files, and of the folders' content. The listed images' own stamps are in the shards' keys."""
        try:
            for path, stamp in zip(self._watched, self._stamps, strict=True):
                if (file := place_of(path)).stat()[1] != stamp:
                    raise SourceChangedError(file)
        except MissingFileError:
            raise SourceChangedError(file) from None
        for files in self.listings:
            try:
                changed = files.changed_folder()
            except MissingFileError:
                changed = files.root
            if changed:
                raise SourceChangedError(changed)
