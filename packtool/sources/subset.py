"""Some of a source's samples, in any order."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from packtool.arrays import Array
from packtool.sources.splits import Sample, Samples


class Subset(Samples):
    """`indices` must rise, if the whole has parts. `suffixes` has what goes after each one's name."""

    def __init__(self, whole: Samples, indices: Array, suffixes: Sequence[str] = ()) -> None:
        self.whole, self.indices, self.count, self._suffixes = whole, indices, len(indices), suffixes
        self.stays_in_process, self.is_sequential = whole.stays_in_process, whole.is_sequential
        self.part_firsts = sorted(set(indices.searchsorted(whole.part_firsts).tolist()) - {self.count})
        self.longest_run = whole.longest_run

    def load(self, index: int) -> Sample:
        return self.whole.load(int(self.indices[index]))

    def ready_for(self, indices: Sequence[int]) -> Samples:
        twin = copy.copy(self)
        twin.whole = self.whole.ready_for(self.indices[list(indices)].tolist())
        return twin

    def where(self, index: int) -> str:
        return self.whole.where(int(self.indices[index]))

    def name(self, index: int) -> str:
        return self.whole.name(int(self.indices[index])) + (self._suffixes[index] if self._suffixes else "")

    def stamps(self, indices: Iterable[int]) -> Iterable[str]:
        own = self.indices[indices := list(indices)].tolist()
        return [str(own), *self.whole.stamps(own), *(self._suffixes[index] for index in indices if self._suffixes)]

    def changed_at(self, index: int) -> float:
        return self.whole.changed_at(int(self.indices[index]))

    def listed_fields(self, index: int) -> dict[str, Any] | None:
        return self.whole.listed_fields(int(self.indices[index]))
