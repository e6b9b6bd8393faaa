"""Parquet files, WebDataset's tars and TFRecords are each read once, in order, so their counts are not known ahead.

- The progress bar's total is an estimate, except for Parquet, and so is `--dry-run`'s count above 2 GB.
- A stopped run goes on from the last whole file, or 128 MB of Parquet's row groups. Those are also what processes share
  out, so one huge tar runs in one process.
- `--shuffle` first copies the records to the temporary folder, and can't go with Ray. `--append`, `verify --source` and
  `--normalize measured` read the source more than once.
- A null image, or a record that fails its CRC, is a bad sample. So is the rest of a tar or TFRecord that is cut off. A
  damaged Parquet, Arrow or gzip file stops the run, whatever `--on-error` says.
- Only TFDS's `dataset_info.json` can show that a TFRecord was cut exactly between two records. Nothing shows a changed
  byte in a tar, an Arrow file, or a Parquet file without page checksums.
"""

# A `Streamed` split does not know how many samples it has. A conversion reads it once, in order. Whatever needs a
# sample by its index needs `counted.py`, which costs a pass of its own.

import abc
import contextlib
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from packtool.errors import SampleError, SourceError, printable
from packtool.sources.splits import Indexed, Sample, Samples, Source
from packtool.storage.place import Place

_PREVIEWED_PARTS, _PREVIEWED_ROWS, _PREVIEWED_BYTES, _LEAST_ROWS = 4, 256, 4 << 20, 8


class Row(NamedTuple):
    """One record: its values by their keys, or why it has none. `size` is the bytes that it takes once inflated."""

    name: str
    values: dict[str, Any] | SampleError
    size: int


class Part(abc.ABC):
    """A file, or a stretch of one that begins at the file's record `first`. It must survive pickling."""

    count: int | None = None  # where the format says
    first = 0

    def __init__(self, place: Place) -> None:
        self.place = place
        self.size, self.stamp = place.stat()

    @abc.abstractmethod
    def rows(self) -> Generator[Row, None, None]:
        """All of them, in order. A fault of one record is yielded, and not raised, so that the rest can be read."""

    def where(self, number: int, name: str = "") -> str:
        return f"{self.place}, record {self.first + number:,}" + (f" ({printable(name)})" if name else "")

    @functools.cached_property
    def changed_at(self) -> float:
        return self.place.changed_at()

    def inflation(self) -> float:
        """About how many times larger its rows are than its file."""
        return 1


class Record(NamedTuple):
    """A row, with the part that it is in and its number there."""

    part: Part
    number: int
    row: Row

    def where(self) -> str:
        return self.part.where(self.number, self.row.name)


def records_of(part: Part) -> Generator[Record, None, None]:
    with contextlib.closing(part.rows()) as rows:
        for number, row in enumerate(rows):
            yield Record(part, number, row)


def first_records(parts: Sequence[Part], count: int = _PREVIEWED_ROWS, size: int = _PREVIEWED_BYTES) -> list[Record]:
    """About `count` records or `size` bytes, from the starts of a few parts. It reads on until one is sound."""
    step, found = -(-len(parts) // _PREVIEWED_PARTS), list[Record]()
    chosen, has_sound_row = parts[::step], False
    for at, part in enumerate([*chosen, *(part for at, part in enumerate(parts) if at % step)]):
        if at >= len(chosen) and (has_sound_row or len(found) > count):
            break
        read_bytes = 0
        for record in records_of(part):
            found.append(record)
            has_sound_row |= isinstance(record.row.values, dict)
            read_bytes += record.row.size
            is_enough = record.number + 1 >= count / len(chosen) or read_bytes >= size / len(chosen)
            if is_enough and record.number + 1 >= (_LEAST_ROWS if has_sound_row else count):
                break
    return found


def sound_rows(records: Sequence[Record], where: object) -> list[dict[str, Any]]:
    """The values of those that have any."""
    if rows := [record.row.values for record in records if isinstance(record.row.values, dict)]:
        return rows
    if records:
        raise SourceError(f"{records[0].where()}: {records[0].row.values}. No record that was tried can be read.")
    raise SourceError(f"{printable(where)} holds no sample.")


@dataclass(frozen=True, eq=False)
class Streamed(Source):
    """`sample_of` makes a sample of a row's values. `preview` is some `first_records`."""

    parts: Sequence[Part]
    sample_of: Callable[[dict[str, Any]], Sample]
    preview: list[Record]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "counts": self.counts, "preview": []}

    @functools.cached_property
    def counts(self) -> list[int]:
        """Of each part's samples. Where the format does not say, they are estimated from the preview."""
        row_bytes = sum(each.row.size for each in self.preview) / len(self.preview) / self.preview[0].part.inflation()
        return [max(round(each.size / row_bytes), 1) if each.count is None else each.count for each in self.parts]

    @property
    def count(self) -> int:
        return sum(self.counts)

    @property
    def is_estimate(self) -> bool:
        return any(part.count is None for part in self.parts)

    def sampled(self, count: int) -> Indexed:
        records = self.preview if count <= _PREVIEWED_ROWS else first_records(self.parts, count, 16 * _PREVIEWED_BYTES)
        return self.with_samples(Records(self, records))

    def runs(self, parts: Iterable[Part], length: int, size: int) -> Iterator["Records"]:
        """These parts' records, up to `length` of them or about `size` bytes at a time."""
        run, run_bytes = [], 0
        for record in (record for part in parts for record in records_of(part)):
            run.append(record)
            run_bytes += record.row.size
            if len(run) >= length or run_bytes >= size:
                yield Records(self, run)
                run, run_bytes = [], 0
        if run:
            yield Records(self, run)

    def stamps(self, indices: Iterable[int]) -> list[str]:
        """Of the parts with these numbers."""
        parts = (self.parts[number] for number in indices)
        return [repr(self.sample_of), *(f"{part.place.name} {part.first} {part.stamp}" for part in parts)]


class Records(Samples):
    """Some of a stream's records, in memory."""

    is_sequential = True

    def __init__(self, stream: Streamed, records: list[Record]) -> None:
        self._stream, self._records, self.count = stream, records, len(records)

    def load(self, index: int) -> Sample:
        return sample_in(self._records[index], self._stream)

    def name(self, index: int) -> str:
        return self._records[index].row.name

    def where(self, index: int) -> str:
        return self._records[index].where()

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return [self._records[index].part.stamp for index in indices]


def sample_in(record: Record, stream: Streamed) -> Sample:
    if isinstance(record.row.values, SampleError):
        raise record.row.values
    return stream.sample_of(record.row.values)
