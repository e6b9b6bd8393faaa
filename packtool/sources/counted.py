"""A stream that has been read through once, so that its samples have indices: for --shuffle, --append and verify."""

import bisect
import collections
import contextlib
import pickle
import threading
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

from packtool.errors import SampleError
from packtool.sources.buffers.scratch import Scratch
from packtool.sources.names import Names
from packtool.sources.splits import (
    LONGEST_RUN,
    ClassName,
    Indexed,
    Sample,
    Samples,
    SourceChangedError,
    class_names_in,
    in_class_order,
)
from packtool.sources.streamed import Part, Record, Streamed, records_of, sample_in

KEPT_BYTES = 96 << 20
_ROW_OVERHEAD_BYTES, _OPEN_PARTS = 1000, 8


def counted_through(stream: Streamed, shuffled: bool) -> Indexed:
    source = stream.with_samples(samples := _Counted(stream, shuffled))
    if not samples.class_names:
        return source
    return replace(
        source, classes=in_class_order(samples.class_names), is_numbered=False, class_names=samples.class_names
    )


class _Counted(Samples):
    """Threads ask for samples in nearly their order, so the last ones read are kept.

    Going further back means reading a part again, so with `shuffled` every record is kept in a temporary file.
    """

    def __init__(self, stream: Streamed, shuffled: bool) -> None:
        self._stream, self._names, self._firsts = stream, Names(), [0]
        self._window, self._kept = _Window(), Scratch()
        self.class_names = set[ClassName]()
        for part in stream.parts:
            for record in records_of(part):
                if shuffled:
                    self._kept[len(self._names)] = pickle.dumps(record.row)
                self._names.append(record.row.name)
                if stream.has_class_names:
                    with contextlib.suppress(SampleError):
                        self.class_names.update(class_names_in(sample_in(record, stream).fields.get("label")) or ())
            self._firsts.append(len(self._names))
        self.count, self.is_sequential = len(self._names), True
        self.part_firsts = sorted(set(self._firsts) - {self.count})
        self.stays_in_process = shuffled
        self.longest_run = LONGEST_RUN if shuffled else 4  # so that the threads stay close together

    def _find(self, index: int) -> tuple[int, int]:
        """The part's number, and the record's number in it."""
        at = bisect.bisect_right(self._firsts, index) - 1
        return at, index - self._firsts[at]

    def load(self, index: int) -> Sample:
        at, number = self._find(index)
        part = self._stream.parts[at]
        if index in self._kept:
            return sample_in(Record(part, number, pickle.loads(self._kept[index])), self._stream)
        return sample_in(self._window.record(part, number), self._stream)

    def name(self, index: int) -> str:
        return self._names[index]

    def where(self, index: int) -> str:
        at, number = self._find(index)
        return self._stream.parts[at].where(number, self.name(index))

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return self._stream.stamps(sorted({self._find(index)[0] for index in indices}))

    def changed_at(self, index: int) -> float:
        return self._stream.parts[self._find(index)[0]].changed_at


class _Window:
    """The records last read, and the parts that are being read. A pickled copy is empty."""

    def __init__(self) -> None:
        self._lock, self._bytes = threading.Lock(), 0
        self._records: collections.OrderedDict[tuple[Part, int], Record] = collections.OrderedDict()
        self._open: dict[Part, tuple[Generator[Record, None, None], int]] = {}  # with the number that each gives next

    def __reduce__(self) -> tuple[Any, ...]:
        return _Window, ()

    def record(self, part: Part, number: int) -> Record:
        with self._lock:
            if (part, number) not in self._records:
                self._read_up_to(part, number)
            return self._records[part, number]

    def _read_up_to(self, part: Part, wanted: int) -> None:
        records, first = self._open.pop(part, (None, 0))  # one that raises is not used again
        if records is None or first > wanted:
            records, first = records_of(part), 0
        for _ in range(first, wanted + 1):
            if (record := next(records, None)) is None:
                raise SourceChangedError(part.place)
            self._keep(record)
        self._open[part] = records, wanted + 1
        if len(self._open) > _OPEN_PARTS:
            self._open.pop(next(iter(self._open)))[0].close()

    def _keep(self, record: Record) -> None:
        key = record.part, record.number
        if key in self._records:
            self._records.move_to_end(key)
            return
        self._records[key] = record
        self._bytes += record.row.size + _ROW_OVERHEAD_BYTES
        while self._bytes > KEPT_BYTES and len(self._records) > 1:
            self._bytes -= self._records.popitem(last=False)[1].row.size + _ROW_OVERHEAD_BYTES
