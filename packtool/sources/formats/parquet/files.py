"""A Parquet or Arrow file as parts that yield rows."""

import abc
import contextlib
import datetime
import decimal
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from packtool.errors import SourceError, printable
from packtool.images.decode import describe
from packtool.sources.buffers.read_ahead import open_in_order
from packtool.sources.formats.parquet.schema import declared_by, load_pyarrow
from packtool.sources.splits import check_record_size
from packtool.sources.streamed import Part, Row
from packtool.sources.tables.records import Declared
from packtool.sources.tables.split_columns import SplitColumns
from packtool.storage.place import Place

# datasets keeps what `map` and `filter` gave in cache-*.arrow, beside the data.
EXTENSION = re.compile(
    r"(?<!^cache-[0-9a-f]{16})(?<!^cache-[0-9a-f]{16}_\d{5}_of_\d{5})\.(?:parquet|parq|arrow|feather)$", re.I
)
_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
MAGICS = _PARQUET, _ARROW_FILE, _ARROW_STREAM
_PART_BYTES, _BATCH_BYTES, _BUFFER_BYTES = 128 << 20, 2 << 20, 1 << 20
_PRINTED = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal)


@contextlib.contextmanager
def _damage_named(place: Place, spot: Callable[[], str] | None = None) -> Iterator[None]:
    """`spot` is called for the record that was being read."""
    try:
        yield
    except MemoryError:
        raise
    except (load_pyarrow().ArrowException, OSError, ValueError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, and not the file's
            raise place.fault(error) from None
        cause = printable(str(error).strip().partition("\n")[0].rstrip("."))
        raise SourceError(f"{spot() if spot else place}: it is cut off or damaged ({cause}). Get it again.") from None


def _open(place: Place, is_read_in_order: bool = False) -> Any:
    """Arrow's own file spares it a copy of each page."""
    if place.is_on_disk:
        return load_pyarrow().OSFile(os.fsencode(place.path))
    return open_in_order(place) if is_read_in_order else place.open()


class ArrowPart(Part):
    """`declared` is from the file's schema, and `partition` from its folders. Only the `columns` are read."""

    declared: Declared
    columns: list[str] | None = None
    image: str | None = None  # whose paths name the samples
    partition: Mapping[str, Any] = {}
    only: tuple[SplitColumns, str] | None = None  # the columns of splits, and the split whose rows are wanted

    @abc.abstractmethod
    def batches(self) -> Iterator[Any]:
        """Arrow's record batches."""

    def rows(self) -> Generator[Row, None, None]:
        number = 0
        with _damage_named(self.place, lambda: self.where(number)):
            for batch in self.batches():
                size = batch.nbytes // max(batch.num_rows, 1) + 1
                for first in range(0, batch.num_rows, step := _BATCH_BYTES // size + 1):
                    for values in batch.slice(first, step).to_pylist():
                        if not self.only or self._is_wanted(values, *self.only):
                            yield Row(self._name(values, number), _plain(values) | dict(self.partition), size)
                        number += 1

    def _is_wanted(self, values: dict[str, Any], rule: SplitColumns, split: str) -> bool:
        """It takes the columns of splits out of the values."""
        return rule.split_of([values.pop(key) for key in rule.headings]) == split

    def _name(self, values: dict[str, Any], number: int) -> str:
        image = values.get(self.image or "")
        path = image.get("path") if isinstance(image, dict) else None
        return path if path and isinstance(path, str) else f"{self.place.name.rpartition('.')[0]}/{self.first + number}"


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {key: str(value) if isinstance(value, _PRINTED) else value for key, value in values.items()}


class RowGroups(ArrowPart):
    """Some neighbouring row groups of a Parquet file."""

    def __init__(self, place: Place, declared: Declared, groups: list[int], first: int, count: int, size: int) -> None:
        super().__init__(place)
        self.declared, self._groups, self.first, self.count, self.size = declared, groups, first, count, size

    def batches(self) -> Iterator[Any]:
        rows = min(_BATCH_BYTES * (self.count or 1) // max(self.size, 1) + 1, 1024)
        with _open(self.place) as file:
            table = load_pyarrow().parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            for group in self._groups:  # given several, it would hold a page of each
                yield from table.iter_batches(rows, [group], self.columns, use_threads=False)


class Arrow(ArrowPart):
    """In Arrow's stream format, which save_to_disk writes, or its file format, which is also called Feather."""

    def __init__(self, place: Place, is_stream: bool) -> None:
        super().__init__(place)
        self._is_stream = is_stream
        if is_stream and place.read(max(self.size - 8, 0), 8) != _ARROW_STREAM + bytes(4):
            raise SourceError(f"{place} is cut off: it ends after {self.size:,} bytes, with no end mark. Get it again.")
        with _damage_named(place), self._reader() as reader:
            self.declared = declared_by(reader.schema)

    @contextlib.contextmanager
    def _reader(self) -> Iterator[Any]:
        with _open(self.place, self._is_stream) as file:
            yield load_pyarrow().ipc.open_stream(file) if self._is_stream else load_pyarrow().ipc.open_file(file)

    def batches(self) -> Iterator[Any]:
        with self._reader() as reader:
            for batch in reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)  # nothing else checks the offsets in it
                yield batch.select(self.columns) if self.columns else batch


def _row_groups(place: Place, limit_bytes: int) -> list[ArrowPart]:
    if place.read(max(place.size() - 4, 0), 4) != _PARQUET:
        raise SourceError(f"{place} is cut off: it ends after {place.size():,} bytes, with no footer. Get it again.")
    with _damage_named(place), place.open() as file:
        table = load_pyarrow().parquet.ParquetFile(file)
        declared, about = declared_by(table.schema_arrow), table.metadata
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
    for number, group in enumerate(groups):  # a page is inflated whole, before any cell of it can be looked at
        sizes = (group.column(at).total_uncompressed_size for at in range(group.num_columns))
        if (size := max(sizes, default=0)) // max(group.num_rows, 1) > limit_bytes and size > _PART_BYTES:
            check_record_size(size // group.num_rows, limit_bytes, f"{place}, a cell of row group {number:,}")
    parts: list[ArrowPart] = []
    numbers, first, count, size = list[int](), 0, 0, 0
    for number, group in enumerate(groups):
        numbers, count, size = [*numbers, number], count + group.num_rows, size + group.total_byte_size
        if size >= _PART_BYTES and number + 1 < len(groups):
            parts.append(RowGroups(place, declared, numbers, first, count, size))
            numbers, first, count, size = [], first + count, 0, 0
    return [*parts, RowGroups(place, declared, numbers, first, count, size)]


def parts_of(limit_bytes: int, place: Place) -> list[ArrowPart]:
    start = place.head(200)
    if not start.startswith(MAGICS):
        raise SourceError(f"{place} is not a Parquet or Arrow file: it is {describe(start)}.")
    return (
        _row_groups(place, limit_bytes)
        if start.startswith(_PARQUET)
        else [Arrow(place, start.startswith(_ARROW_STREAM))]
    )
