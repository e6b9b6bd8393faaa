"""A source that is a list of parts, each of which can only be read from its start, as a compressed archive can."""

import abc
import bisect
import collections
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from packtool.errors import SampleError, SourceError
from packtool.sources.base import Sample, Source

KEPT_BYTES = 96 << 20
Record = tuple[str, Sample | SampleError]  # a name, and the sample or why there is none


class Part(abc.ABC):
    """It must survive pickling. `str(part)` names it in messages."""

    count: int

    @abc.abstractmethod
    def records(self) -> Iterator[Record]:
        """All of them, in order. A fault of one sample is yielded, and not raised, so that the rest can be read."""

    @abc.abstractmethod
    def stamp(self) -> str:
        """Text that changes when the part does."""


class PartedSource(Source):
    """Threads ask for samples in nearly their order, so the last ones read are kept, and each part is read once.

    Going further back means reading a part again, so with `shuffled` every sample is kept in memory.
    """

    is_sequential = True
    longest_run = 4  # so that the threads stay close together

    def __init__(self, parts: Sequence[Part], shuffled: bool) -> None:
        self._parts = parts
        self._firsts = [0, *itertools.accumulate(part.count for part in parts)]
        self.count, self.part_firsts = self._firsts[-1], sorted(set(self._firsts[:-1]) - {self._firsts[-1]})
        self._window = _Window(shuffled)

    def _find(self, index: int) -> tuple[int, int]:
        """The part's number, and the row in it."""
        number = bisect.bisect_right(self._firsts, index) - 1
        return number, index - self._firsts[number]

    def _record(self, index: int) -> Record:
        number, row = self._find(index)
        return self._window.record(self._parts[number], number, row)

    def load(self, index: int) -> Sample:
        _, sample = self._record(index)
        if isinstance(sample, SampleError):
            raise sample
        return sample

    def name(self, index: int) -> str:
        return self._record(index)[0]

    def where(self, index: int) -> str:
        number, row = self._find(index)
        return f"{self._parts[number]}, record {row:,}"

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return [self._parts[number].stamp() for number in sorted({self._find(index)[0] for index in indices})]


class _Window:
    """The records last read, and the parts that are being read. A pickled copy is empty."""

    def __init__(self, keeps_all: bool) -> None:
        self._keeps_all, self._lock = keeps_all, threading.Lock()
        self._records: collections.OrderedDict[tuple[int, int], Record] = collections.OrderedDict()
        self._bytes = 0
        self._streams: dict[int, tuple[Iterator[Record], int]] = {}  # with the row that each gives next

    def __reduce__(self) -> tuple[Any, ...]:
        return _Window, (self._keeps_all,)

    def record(self, part: Part, number: int, row: int) -> Record:
        with self._lock:
            if (number, row) not in self._records:
                self._read_up_to(part, number, row)
            return self._records[number, row]

    def _read_up_to(self, part: Part, number: int, wanted: int) -> None:
        stream, first = self._streams.pop(number, (None, 0))  # one that raises is not used again
        if stream is None or first > wanted:
            stream, first = part.records(), 0
        for row in range(first, wanted + 1):
            if (record := next(stream, None)) is None:
                raise SourceError(f"{part} ends after {row:,} of its {part.count:,} records. Get it again.")
            self._keep((number, row), record)
        if wanted + 1 < part.count:
            self._streams[number] = stream, wanted + 1
        elif next(stream, None) is not None:  # reading on also reaches a checksum at its end
            raise SourceError(f"{part} has more than the {part.count:,} records that it lists.")
        if len(self._streams) > 8:
            del self._streams[next(iter(self._streams))]

    def _keep(self, key: tuple[int, int], record: Record) -> None:
        if key in self._records:
            self._records.move_to_end(key)
            return
        self._records[key] = record
        self._bytes += _bytes_of(record)
        while self._bytes > KEPT_BYTES and len(self._records) > 1 and not self._keeps_all:
            self._bytes -= _bytes_of(self._records.popitem(last=False)[1])


def _bytes_of(record: Record) -> int:
    """With a guess at what its Python objects take."""
    if isinstance(sample := record[1], SampleError):
        return 1000
    return 1000 + (len(sample.image) if isinstance(sample.image, bytes) else sample.image.nbytes)
