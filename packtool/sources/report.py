"""The report on one source. Formats state facts to it, and it decides: each is used, noted, or stops the conversion.

A format says what it uses. `checks/leftovers.py` then counts every other file, so nothing is left out by oversight.
"""

import copy
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np

from packtool.arrays import Array
from packtool.errors import SourceError, printable
from packtool.images.traits import LEFT_OUT_OF_SOURCE
from packtool.sources.files.listing import Files, path_key
from packtool.sources.names import Names, NameSet
from packtool.sources.options import SourceOptions
from packtool.sources.splits import Fault, SourceChangedError
from packtool.sources.vocabulary import is_split
from packtool.storage.paths import place_of
from packtool.storage.place import MissingFileError, Place

_EXAMPLES, _MOST_DOUBTS = 3, 5
Choices = Mapping[str, Sequence[object]]  # for each thing that the user may want, the flags that ask for it
AS_IT_IS: Choices = {"To go on all the same": ["--on-doubt", "note"]}


class Doubt(NamedTuple):
    cause: str
    choices: Choices

    def __str__(self) -> str:
        lines = (f"\n  {wish}: {printable(shlex.join(map(str, flags)))}" for wish, flags in self.choices.items())
        return self.cause + "".join(lines)


class DoubtError(SourceError):
    """Two readings are possible, or going on would lose, merge or distort data. Finished shards are kept."""


@dataclass
class LeftOut:
    """`hint` says how to have it, where a user may want it."""

    count: int = 0
    examples: list[str] = field(default_factory=list)
    hint: str = ""

    def told(self, kind: str) -> str:
        more = ", ..." if self.count > len(self.examples) else ""
        return f"{kind}: {', '.join(self.examples)}{more}" if self.examples else kind


def ignoring(*patterns: str) -> list[str]:
    return [word for pattern in patterns for word in ("--ignore", pattern)]


class Report:
    """`known_classes` are those that the user listed, or that the pack has already. Their names raise no doubt."""

    def __init__(self, source: Place, options: SourceOptions, known_classes: Iterable[str] = ()) -> None:
        self.source, self.options, self.class_order = source, options, tuple(known_classes)
        self.known_classes = frozenset(self.class_order)
        self.lone_split = ""  # its name, if the source has only one split and says which
        self.split_columns = ""  # those that made its splits without --split-column
        self.has_declared_splits = False  # a file has made them, and not the names of folders
        self.wants_roles = False  # the user has said that records hold pairs
        self.split_lists: list[Place] = []  # those that were used
        self.inferred = set[str]()  # the words of --infer by which something was found
        self.readings: dict[str, list[str]] = {}
        self.faults: list[Fault] = []  # those of no one split
        self.listings: dict[Files, Array] = {}  # for each, which of its images are accounted for
        self.sample_of_image: Array | None = None  # where several make a sample: by each one's number, the sample's
        self.unplaced: list[tuple[Files, Array]] = []  # images that are left out though they may be samples
        self.other_folders: list[Place] = []  # of labels, or in archives: they are part of the source too
        self.archives: list[object] = []  # those that have been opened as folders
        self.left_out: dict[str, LeftOut] = {}
        self._watched_listings: list[Files] = []
        self._doubts: dict[str, Doubt] = {}
        self._told: set[tuple[str, str]] = set()
        self._known, self._watched, self._stamps = Names(), Names(), Names()

    def under(self, options: SourceOptions) -> "Report":
        """The same report, for a part of the source that is read with other options."""
        other = copy.copy(self)
        other.options = options
        return other

    @property
    def stated_split(self) -> str:
        """What a source of one split is by its content, or else by its own name."""
        stem = self.source.name.partition(".")[0]
        return self.lone_split or (stem if is_split(stem) else "")

    # Used

    def read_as(self, topic: str, text: str) -> None:
        """A choice that the user did not make, where there was one sensible reading."""
        texts = self.readings.setdefault(topic, [])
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
        """Account for a file that needs no watching: a copy of a used one, or one that is counted already."""
        self._known.append(path_key(file))

    def known_files(self) -> NameSet:
        return NameSet(self._known)

    def add_listing(self, files: Files, is_watched: bool = True) -> Files:
        self._watched_listings += [files] if is_watched else []
        self.listings[files] = np.zeros(len(files.names), bool)
        return files

    def know_images(self, files: Files, numbers: Array | Sequence[int]) -> None:
        """Account for images that are samples, or that a fault names."""
        self.listings[files][np.asarray(numbers, np.int64)] = True

    # Noted

    def note(self, text: str) -> None:
        """A sentence for the summary, of something that changes nothing that a model is trained or scored on."""
        self.read_as("note", text)

    def leave_out(
        self, kind: str, names: Iterable[str] = (), hint: str = "", count: int | None = None, shown: int = _EXAMPLES
    ) -> None:
        """`kind` is a phrase such as "image(s) outside the splits". Give the names, or else a count."""
        entry = self.left_out.setdefault(kind, LeftOut())
        entry.hint = entry.hint or hint
        entry.count += count or 0
        for name in names:
            entry.count += count is None
            if len(entry.examples) < shown:
                entry.examples.append(printable(name))

    def leave_out_once(self, kind: str, name: str, hint: str = "") -> None:
        """For a column, which every split and every file may have."""
        if (kind, name) not in self._told:
            self._told.add((kind, name))
            self.leave_out(kind, [name], hint, shown=20)

    def leave_out_images(self, kind: str, files: Files, numbers: Array | Sequence[int], hint: str = "") -> None:
        self.know_images(files, numbers)
        self.leave_out(kind, (files.names[int(number)] for number in numbers[:_EXAMPLES]), hint, len(numbers))

    def leave_unplaced(self, kind: str, files: Files, numbers: Array | Sequence[int], hint: str) -> None:
        """For images that nothing in the source explains. A few are strays, and many are a doubt."""
        self.leave_out_images(kind, files, numbers, hint)
        self.unplaced.append((files, np.asarray(numbers, np.int64)))

    def leave_out_file(self, kind: str, file: Place, hint: str = "") -> None:
        self.know(file)
        self.leave_out(kind, [file.name], hint)

    def counts(self) -> dict[str, int]:
        """For a manifest. It names files by their paths inside the source, so it is the same on every machine."""
        return {LEFT_OUT_OF_SOURCE + each.told(kind): each.count for kind, each in self.left_out.items() if each.count}

    # Stopped

    def doubt(self, cause: str, choices: Choices = AS_IT_IS) -> None:
        """`cause` is whole sentences. The caller goes on with the literal reading, and `decide` stops the run."""
        if self.options.is_literal or self.options.on_doubt == "note":
            self.note(cause)
        else:
            self._doubts.setdefault(cause, Doubt(cause, choices))

    def lacks(self, cause: str) -> None:
        """Something that the source promises is missing, such as a volume or a split."""
        if self.options.on_error == "skip":
            self.note(cause)
        else:
            self.doubt(cause, {"To convert what is there": ["--on-error", "skip"]})

    def stop(self, cause: str, choices: Choices) -> NoReturn:
        """For a doubt that has no literal reading to go on with."""
        raise DoubtError(f"{self.source}: {Doubt(cause, choices)}")

    def decide(self) -> None:
        """Stop if there is a doubt. They are told together, so that one more run can settle them all."""
        if doubts := list(self._doubts.values())[:_MOST_DOUBTS]:
            raise DoubtError(f"{self.source}: " + "\nAlso: ".join(map(str, doubts)))

    def check_unchanged(self) -> None:
        """Of the used files, and of the folders' content. The listed images' own stamps are in the shards' keys."""
        try:
            for path, stamp in zip(self._watched, self._stamps, strict=True):
                if (file := place_of(path)).stat()[1] != stamp:
                    raise SourceChangedError(file)
        except MissingFileError:
            raise SourceChangedError(file) from None
        for files in self._watched_listings:
            try:
                changed = files.changed_folder()
            except MissingFileError:
                changed = files.root
            if changed:
                raise SourceChangedError(changed)
