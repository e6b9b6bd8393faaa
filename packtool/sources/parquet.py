"""Parquet and Arrow files with a column of encoded images, as Hugging Face's datasets writes them."""

import abc
import contextlib
import datetime
import decimal
import json
import os
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from packtool.errors import SourceError, printable
from packtool.extras import needs_extra
from packtool.pixels.decode import describe
from packtool.sources.account import Account
from packtool.sources.base import Splits
from packtool.sources.options import SourceOptions
from packtool.sources.parts import Part, Row
from packtool.sources.read_ahead import open_in_order
from packtool.sources.rows.layout import Declared, RowLayout
from packtool.sources.rows.streams import streams_of
from packtool.sources.shard_sets import shards_in
from packtool.storage.place import Place

# datasets keeps what `map` and `filter` gave in cache-*.arrow, beside the data.
EXTENSION = re.compile(
    r"(?<!^cache-[0-9a-f]{16})(?<!^cache-[0-9a-f]{16}_\d{5}_of_\d{5})\.(?:parquet|parq|arrow|feather)$", re.I
)
_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_PART_BYTES, _BATCH_BYTES, _BUFFER_BYTES = 128 << 20, 2 << 20, 1 << 20
_NOTES = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")
_PRINTED = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal)


def _pyarrow() -> Any:
    with needs_extra("parquet", "pyarrow", "Parquet and Arrow files"):
        import pyarrow.parquet
    return pyarrow


@contextlib.contextmanager
def _damage_named(place: Place, spot: Any = str) -> Iterator[None]:
    """`spot` is called for the record that was being read."""
    try:
        yield
    except MemoryError:
        raise
    except (_pyarrow().ArrowException, OSError, ValueError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, and not the file's
            raise place.fault(error) from None
        cause = printable(str(error).strip().partition("\n")[0].rstrip("."))
        raise SourceError(f"{spot() or place}: it is cut off or damaged ({cause}). Get it again.") from None


def _open(place: Place, is_read_in_order: bool = False) -> Any:
    """Arrow's own file spares it a copy of each page."""
    if place.is_on_disk:
        return _pyarrow().OSFile(os.fsencode(place.path))
    return open_in_order(place) if is_read_in_order else place.open()


class Table(Part):
    """`declared` is from the file's schema. Once `columns` is set, only those are read."""

    declared: Declared
    columns: list[str] | None = None
    image: str | None = None  # whose paths name the samples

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
                        yield Row(self._name(values, number), _plain(values), size)
                        number += 1

    def _name(self, values: dict[str, Any], number: int) -> str:
        image = values.get(self.image or "")
        path = image.get("path") if isinstance(image, dict) else None
        return path if path and isinstance(path, str) else f"{self.place.name.rpartition('.')[0]}/{self.first + number}"


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {key: str(value) if isinstance(value, _PRINTED) else value for key, value in values.items()}


class RowGroups(Table):
    """Some neighbouring row groups of a Parquet file."""

    def __init__(self, place: Place, declared: Declared, groups: list[int], first: int, count: int, size: int) -> None:
        super().__init__(place)
        self.declared, self._groups, self.first, self.count, self.size = declared, groups, first, count, size

    def batches(self) -> Iterator[Any]:
        rows = min(_BATCH_BYTES * (self.count or 1) // max(self.size, 1) + 1, 1024)
        with _open(self.place) as file:
            table = _pyarrow().parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            for group in self._groups:  # given several, it would hold a page of each
                yield from table.iter_batches(rows, [group], self.columns, use_threads=False)


class Arrow(Table):
    """In Arrow's stream format, which save_to_disk writes, or its file format, which is also called Feather."""

    def __init__(self, place: Place, is_stream: bool) -> None:
        super().__init__(place)
        self._is_stream = is_stream
        if is_stream and place.read(max(self.size - 8, 0), 8) != _ARROW_STREAM + bytes(4):
            raise SourceError(f"{place} is cut off: it ends after {self.size:,} bytes, with no end mark. Get it again.")
        with _damage_named(place), self._reader() as reader:
            self.declared = _declared(reader.schema)

    @contextlib.contextmanager
    def _reader(self) -> Iterator[Any]:
        with _open(self.place, self._is_stream) as file:
            yield _pyarrow().ipc.open_stream(file) if self._is_stream else _pyarrow().ipc.open_file(file)

    def batches(self) -> Iterator[Any]:
        with self._reader() as reader:
            for batch in reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)  # nothing else checks the offsets in it
                yield batch.select(self.columns) if self.columns else batch


def _row_groups(place: Place) -> list[Table]:
    if place.read(max(place.size() - 4, 0), 4) != _PARQUET:
        raise SourceError(f"{place} is cut off: it ends after {place.size():,} bytes, with no footer. Get it again.")
    with _damage_named(place), place.open() as file:
        table = _pyarrow().parquet.ParquetFile(file)
        declared, about = _declared(table.schema_arrow), table.metadata
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
    parts: list[Table] = []
    numbers, first, count, size = list[int](), 0, 0, 0
    for number, group in enumerate(groups):
        numbers, count, size = [*numbers, number], count + group.num_rows, size + group.total_byte_size
        if size >= _PART_BYTES and number + 1 < len(groups):
            parts.append(RowGroups(place, declared, numbers, first, count, size))
            numbers, first, count, size = [], first + count, 0, 0
    return [*parts, RowGroups(place, declared, numbers, first, count, size)]


def _parts_of(place: Place) -> list[Table]:
    start = place.head(200)
    if not start.startswith((_PARQUET, _ARROW_FILE, _ARROW_STREAM)):
        raise SourceError(f"{place} is not a Parquet or Arrow file: it is {describe(start)}.")
    return _row_groups(place) if start.startswith(_PARQUET) else [Arrow(place, start.startswith(_ARROW_STREAM))]


def _example(kind: Any, axes: int = 0) -> Any:
    """A value of an Arrow type. One that no field can hold is a dict."""
    types = _pyarrow().types
    kind = getattr(kind, "storage_type", kind)
    if hasattr(kind, "value_type") and not types.is_map(kind):
        return _example(kind.value_type, axes + (not types.is_dictionary(kind)))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        name = {"halffloat": "float16", "float": "float32"}.get(str(kind), str(kind))
        return np.zeros((0,) * axes, name)
    is_text = "string" in str(kind)[:16] or types.is_temporal(kind) or types.is_decimal(kind) or types.is_null(kind)
    return {} if not is_text or types.is_nested(kind) or axes > 1 else [""] if axes else ""


def _features(schema: Any) -> dict[str, Any]:
    """What datasets records of each column. For a list, it is what the list holds."""
    try:
        features = dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, ValueError, TypeError, RecursionError):
        return {}
    features = {key: value[0] if isinstance(value, list) and value else value for key, value in features.items()}
    return {key: value.get("feature", value) for key, value in features.items() if isinstance(value, dict)}


def _declared(schema: Any) -> Declared:
    features = {key: each for key, each in _features(schema).items() if isinstance(each, dict) and key in schema.names}
    names = {key: each.get("names") for key, each in features.items() if each.get("_type") == "ClassLabel"}
    return Declared(
        images=[key for key, each in features.items() if each.get("_type") == "Image"],
        classes={key: list(map(str, each)) for key, each in names.items() if isinstance(each, list) and each},
        examples={each.name: _example(each.type) for each in schema},
        needless=[name for name in schema.names if name.startswith("__index_level_")],  # pandas' row numbers
    )


def _shared_declaration(parts: Sequence[Any], rows: object) -> Declared:
    first: Table = parts[0]
    for part in parts:
        if part.declared.examples.keys() != first.declared.examples.keys():
            raise SourceError(f"{first.place} and {part.place} have different columns. Convert each by itself.")
        if part.declared.classes != first.declared.classes:
            raise SourceError(f"{first.place} and {part.place} have different classes. Convert each by itself.")
        part.declared = first.declared  # one copy serves them all
    return first.declared


def _read_only_what_is_used(parts: Sequence[Any], layout: RowLayout) -> None:
    used = {layout.image, *(layout.label.keys if layout.label else ()), *(each.key for each in layout.fields)}
    for part in parts:
        part.image, part.columns = layout.image, [key for key in layout.keys if key in used]


def splits(place: Place, options: SourceOptions, account: Account) -> Splits:
    shards = shards_in(place, EXTENSION, "Parquet or Arrow file", _parts_of, account)
    for folder in {place, *(part.place.parent for parts in shards.parts.values() for part in parts)}:
        for name in _NOTES:  # they repeat the files' own schemas
            account.know(folder / name)
    streams = streams_of(*shards, _shared_declaration, options, account)
    for stream in streams.values():
        assert isinstance(stream.sample_of, RowLayout)
        _read_only_what_is_used(stream.parts, stream.sample_of)
        if stream.classes:
            account.guess("classes", "from the files' metadata")
    return {**streams}
