"""Samples that are image files."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.sources.files.listing import Files
from packtool.sources.splits import Indexed, Sample, Samples, Source
from packtool.sources.subset import Subset


class FileSamples(Samples):
    """Some of the images. Each of `fields`, such as "label", has a value for each of them, by its index.

    Names start after `prefix`, the folder of the split.
    """

    _contents: Mapping[int, bytes] = MappingProxyType({})

    def __init__(self, files: Files, numbers: Array, fields: Mapping[str, Any] | None = None, prefix: str = "") -> None:
        self.files, self.numbers, self.fields, self.prefix = files, numbers, fields or {}, prefix
        self.count = len(numbers)

    def name(self, index: int) -> str:
        return self.files.names[int(self.numbers[index])].removeprefix(self.prefix)

    def where(self, index: int) -> str:
        return self.files.where(int(self.numbers[index]))

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        numbers = self.numbers[indices := list(indices)].tolist()
        yield from (self.prefix, *self.files.stamps(numbers))
        for values in self.fields.values():
            is_plain = isinstance(values, np.ndarray) and not values.dtype.hasobject
            parts = [values[indices]] if is_plain else [values[at] for at in indices]
            yield " ".join([np.asarray(each).tobytes().hex() for each in parts])

    def changed_at(self, index: int) -> float:
        return self.files.changed_at(int(self.numbers[index]))

    def listed_fields(self, index: int) -> dict[str, Any] | None:
        return self._fields(index)

    def _fields(self, index: int) -> dict[str, Any]:
        """`stamps` reads `fields` and not this, so a subclass that gives others must stamp them."""
        return {name: values[index] for name, values in self.fields.items()}

    def load(self, index: int) -> Sample:
        return Sample(self._contents.get(index) or self.files.read(int(self.numbers[index])), self._fields(index))

    def ready_for(self, indices: Sequence[int]) -> "FileSamples":
        twin = copy.copy(self)
        twin._contents = dict(zip(indices, self.files.read_small(self.numbers[list(indices)].tolist()), strict=False))
        return twin

    def with_fields(self, more: Mapping[str, Any]) -> "FileSamples":
        twin = copy.copy(self)
        twin.fields = {**self.fields, **more}
        return twin


class ImageFiles(NamedTuple):
    """Which files a split's images are, and what they come with."""

    files: Files
    numbers: Array
    has_targets: bool
    has_fields: bool


def image_files(source: Source) -> ImageFiles | None:
    """None unless each of its samples is a file."""
    samples, picks = source.samples if isinstance(source, Indexed) else None, list[Array]()
    while isinstance(samples, Subset):
        picks.insert(0, samples.indices)
        samples = samples.whole
    if not isinstance(samples, FileSamples):
        return None
    numbers = samples.numbers
    for indices in picks:
        numbers = numbers[indices]
    has_targets = "label" in samples.fields or source.detection or source.segmentation or bool(source.roles)
    return ImageFiles(samples.files, numbers, has_targets, bool(samples.fields))


def picked(source: Indexed, indices: Array) -> Indexed:
    return source.with_samples(Subset(source.samples, indices))


def in_archive_order(source: Indexed) -> Indexed:
    """Images in a compressed tar keep its order, since any other would mean inflating it again and again.

    Only a table's order is worth a copy in the temporary folder.
    """
    own = image_files(source)
    if own is None or (tree := own.files.tree_of_archives) is None or not tree.is_sequential:
        return source
    if source.is_in_a_tables_order:
        for archive in tree.archives:
            archive.expect_any_order()
        ordered = Subset(source.samples, np.arange(source.count))
    else:
        ordered = Subset(source.samples, own.files.archive_order(own.numbers))
        ordered.is_sequential, ordered.part_firsts, ordered.longest_run = True, [0], 8
    ordered.stays_in_process = True
    return source.with_samples(ordered)
