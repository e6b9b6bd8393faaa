"""Decides a pack's classes, and turns a source's labels into their indices."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.errors import SampleError, SourceError, printable, some
from packtool.pack import Manifest
from packtool.sources.checks.classes import check_named
from packtool.sources.files.text import listed_classes, repeated
from packtool.sources.names import composed
from packtool.sources.report import Report
from packtool.sources.splits import ClassName, Source, class_names_in
from packtool.sources.vocabulary import WNID
from packtool.storage.checksum import digest
from packtool.write.options import Options


@dataclass(frozen=True)
class Classes:
    """`count` is None where the labels themselves will show it. `origin` says who set them, for a message."""

    names: tuple[str, ...] | None = None
    count: int | None = None
    origin: str = "the source"
    renames: bool = False  # the names may replace those of a source that holds numbers
    indices: dict[int, int] | None = None  # for each of the source's labels, where they differ

    def apply(self, label: Any) -> Any:
        if (names := class_names_in(label)) is not None:
            indices = list(map(self._index_of_name, names))
            return indices[0] if isinstance(label, ClassName) else np.array(indices, np.int64)
        if self.count is None:
            return label
        if type(label) is int or not np.ndim(label):
            return self._index(label, self.count)
        if label.dtype.kind in "iu":
            return np.array([self._index(each, self.count) for each in label.ravel().tolist()], np.int64).reshape(
                label.shape
            )
        if self.indices and label.shape == (len(self.indices),):  # one value for each class
            moved = np.zeros(self.count, label.dtype)
            moved[list(self.indices.values())] = label
            return moved
        return label

    @functools.cached_property
    def _indices_of_names(self) -> dict[str, int]:
        return index_of_names(self.names or tuple(map(str, range(self.count or 0))))

    def _index_of_name(self, label: ClassName) -> int:
        if self.count is None:
            return provisional_label(label.name)
        if (index := self._indices_of_names.get(composed(label.name))) is None:
            raise SampleError(f"its class {printable(label.name)} is not among those of {self.origin}")
        return index

    def _index(self, label: Any, count: int) -> int:
        if label == -1:  # unlabelled
            return -1
        index = count
        if float(label).is_integer():
            index = int(label) if self.indices is None else self.indices.get(int(label), count)
        if index >= count:
            hint = ". If labels count from 1, list a class for 0 first, with --classes" if label == count else ""
            raise SampleError(
                f"its label is {label}, which is not among the {counted(count, 'class')} of {self.origin}{hint}"
            )
        return index


def provisional_label(name: str) -> int:
    """What stands for a class until all of them are known. Every process gives the same."""
    return digest(name.encode("utf-8", "surrogatepass")) >> 1


def given_classes(options: Options, like: Manifest | None) -> Classes | None:
    if options.classes is not None:
        names = listed_classes(options)
        return Classes(names, len(names), "--classes", renames=True)
    if like and like.class_count:
        return Classes(like.classes, like.class_count, "the --like pack")
    return None


def own_classes(source: Source, kind: str, origin: str, report: Report) -> Classes:
    if source.classes is None:
        return Classes()
    names = tuple(source.classes)
    if source.class_names:
        check_named(source.class_names, source.count, source.label_key, report)
    if (
        not source.is_numbered
        and not source.segmentation
        and all(map(str.isdecimal, names))
        and list(names) != sorted(names, key=int)
    ):
        later, earlier = next(pair for pair in itertools.pairwise(names) if int(pair[0]) > int(pair[1]))
        report.note(
            f'The classes are in torchvision\'s order, where "{later}" sorts before '
            f'"{earlier}", so a class\'s '
            "index is not its name. For another order, list the names in a file and pass it as --classes."
        )
    if kind == "imagenet" and all(map(WNID.fullmatch, names)) and len(names) < 1000:
        report.note(
            f"It has {len(names):,} of ImageNet's classes, and they are numbered from 0. For the indices that "
            "pretrained models use, pass the sorted list of all 1,000 as --classes."
        )
    return Classes(names, len(names), origin)


def fitted(classes: Classes, source: Source, where: object) -> Classes:
    """The classes, with the way from this source's labels to them."""
    if source.segmentation:
        return _for_masks(classes, source, where)
    if classes.count is None:
        if source.classes is None or source.has_class_names:
            return classes
        return Classes(tuple(source.classes), len(source.classes))
    names = classes.names or tuple(map(str, range(classes.count if source.classes else 0)))
    indices = None
    if source.classes is None:
        if source.numbers_may_be_names and classes.names and 2 * sum(map(str.isdecimal, names)) > len(names):
            indices = {int(name): index for index, name in enumerate(names) if name.isdecimal()}
    elif tuple(source.classes) != names:
        index_of = index_of_names(names)
        unknown = unknown_names(names, source.classes)
        keeps_numbers = source.is_numbered and (classes.renames or classes.names is None)
        if not unknown:
            if twice := [name for name in repeated(names) if name in source.classes]:
                raise SourceError(
                    f"{classes.origin} has the class {printable(twice[0])} twice, so its index is in doubt."
                )
            indices = {label: index_of[composed(name)] for label, name in enumerate(source.classes)}
        elif not keeps_numbers and not (classes.names is None and len(source.classes) == classes.count):
            raise SourceError(
                f"{where} has {counted(len(unknown), 'class')} that {classes.origin} lacks: {some(unknown)}. "
                "Remove those samples, or list every class with --classes."
            )
    return Classes(classes.names, classes.count, classes.origin, classes.renames, indices)


def _for_masks(classes: Classes, source: Source, where: object) -> Classes:
    """Ids are never renumbered, so a source whose own table names them otherwise is refused."""
    own = () if source.is_numbered or classes.renames else source.classes or ()
    for number, (name, other) in enumerate(zip(own, classes.names or (), strict=False)):
        if composed(name) != composed(other):
            raise SourceError(
                f"In {where} the id {number} is {printable(name)}, and in {classes.origin} it is {printable(other)}. "
                "Say what the ids are with --classes, or renumber them with --mask-values."
            )
    return classes


def unknown_names(known: Sequence[str], names: Sequence[str]) -> list[str]:
    index_of = index_of_names(known)
    return [name for name in names if composed(name) not in index_of]


def index_of_names(names: Sequence[str]) -> dict[str, int]:
    """A line such as "n01440764 tench, Tinca tinca" also answers to its first word."""
    first_words = {composed(name.split()[0]): index for index, name in enumerate(names) if name.split()}
    whole = {composed(name): index for index, name in enumerate(names)}
    return first_words | whole if len(first_words) == len(names) else whole
