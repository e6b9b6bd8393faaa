"""Some of a source's samples, as a source."""

from collections.abc import Iterable, Sequence
from typing import Any

from packtool.arrays import Array
from packtool.sources.splits import Sample, Source


class Subset(Source):
    """`indices` must rise, if the whole has parts. `suffixes` has what goes after each one's name."""

    def __init__(self, whole: Source, indices: Array, suffixes: Sequence[str] = ()) -> None:
        self.describe_as(whole)
        self._whole, self._indices, self.count = whole, indices, len(indices)
        self._suffixes = suffixes
        self.part_firsts = sorted(set(indices.searchsorted(whole.part_firsts).tolist()) - {self.count})

    def load(self, index: int) -> Sample:
        return self._whole.load(int(self._indices[index]))

    def where(self, index: int) -> str:
        return self._whole.where(int(self._indices[index]))

    def name(self, index: int) -> str:
        return self._whole.name(int(self._indices[index])) + (self._suffixes[index] if self._suffixes else "")

    def stamps(self, indices: Iterable[int]) -> Iterable[str]:
        own = self._indices[indices := list(indices)].tolist()
        return [str(own), *self._whole.stamps(own), *(self._suffixes[index] for index in indices if self._suffixes)]

    def changed_at(self, index: int) -> float:
        return self._whole.changed_at(int(self._indices[index]))

    def listed_fields(self, index: int) -> dict[str, Any] | None:
        return self._whole.listed_fields(int(self._indices[index]))
