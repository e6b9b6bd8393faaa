"""From Parquet or Arrow files to splits."""

import collections
import copy
import dataclasses
import os
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any

from packtool.errors import OptionError, SourceError, some
from packtool.sources.files.listing import listing
from packtool.sources.formats.parquet.files import EXTENSION, Table, parts_of
from packtool.sources.layout.shard_sets import Shards, shards_in
from packtool.sources.names import MOST_SPLITS, SPLIT_NAME, split_in, training_first
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report, path_key
from packtool.sources.splits import Splits
from packtool.sources.streamed import Part
from packtool.sources.tables import split_columns
from packtool.sources.tables.records import Declared, RowLayout
from packtool.sources.tables.sheet import WHOLE
from packtool.sources.tables.split_columns import SplitColumns
from packtool.sources.tables.streams import streams_of
from packtool.storage.place import Place

_NOTES = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def _add_partition(part: Table, source: Place) -> None:
    """Spark and pandas keep a column in the names of folders, such as label=cat. The split is no field."""
    folders = path_key(part.place.parent).removeprefix(path_key(source)).replace(os.sep, "/").split("/")
    pairs = (urllib.parse.unquote(folder).partition("=")[::2] for folder in folders if re.match(r"\w+=", folder))
    found: dict[str, Any] = {}
    for key, text in (pair for pair in pairs if pair[0] not in part.declared.examples):
        is_number = WHOLE.fullmatch(text)
        found[key] = int(text) if is_number else None if text == "__HIVE_DEFAULT_PARTITION__" else text
    part.partition = {key: value for key, value in found.items() if not (key == "split" and split_in(str(value)))}


def _rows_of(parts: list[Table], keys: Sequence[str]) -> Iterator[list[Any]]:
    """Only these columns are read."""
    for scan in map(copy.copy, parts):
        scan.columns = list(keys)
        yield from ([row.values[key] for key in keys] for row in scan.rows() if isinstance(row.values, dict))


def _split_columns(shards: Shards, options: SourceOptions, report: Report) -> SplitColumns | None:
    """Files whose names give several splits need no column for that."""
    parts, chosen = _tables(shards), options.split_column

    def cells(key: str) -> Iterator[Any]:
        return (cell for (cell,) in _rows_of(parts, [key]))

    if chosen and chosen != "none":
        for part in (part for part in parts if chosen not in part.declared.examples):
            raise OptionError(
                f"--split-column is {chosen!r}, but {part.place} has {some(list(part.declared.examples), 20)}."
            )
        return SplitColumns((chosen,))
    if chosen or not parts or len(shards.parts) > 1:
        return None
    keys = [key for key in filter(split_columns.is_named_so, parts[0].declared.examples) if key != options.label_column]
    keys = [key for key in keys if all(key in part.declared.examples for part in parts)]
    rule = split_columns.declared(dict.fromkeys(keys, ()), cells, parts[0].place)
    if rule is None or len({rule.split_of(row) for row in _rows_of(parts, rule.headings)}) < 2:
        return None
    report.declared_splits = ",".join(rule.headings)
    return rule


def _by_column(shards: Shards, rule: SplitColumns, report: Report) -> Shards:
    """The splits that a column names. A file's rows are then read once for each split that it has."""
    found, column = collections.defaultdict[str, list[Part]](list), some(rule.headings)
    for part in _tables(shards):
        for split, count in collections.Counter(map(rule.split_of, _rows_of([part], rule.headings))).items():
            if not SPLIT_NAME.fullmatch(split) or len(found) > MOST_SPLITS:
                raise SourceError(f"{part.place}: its {column} is {split[:40]!r}, which can't name a split.")
            found[split].append(own := copy.copy(part))
            own.only, own.count = (rule, split), count
    report.guesses["splits"] = [f"{some(sorted(found, key=training_first))}, by the column {column}"]
    faults = [fault for faults in shards.faults.values() for fault in faults]
    return Shards(dict(found), {min(found, key=training_first, default=""): faults}) if found else shards


def _tables(shards: Shards) -> list[Table]:
    return [part for parts in shards.parts.values() for part in parts if isinstance(part, Table)]


def _shared_declaration(parts: Sequence[Any], rows: object) -> Declared:
    first: Table = parts[0]
    for part in parts:
        if part.declared.examples.keys() != first.declared.examples.keys():
            raise SourceError(f"{first.place} and {part.place} have different columns. Convert each by itself.")
        if part.declared.classes != first.declared.classes:
            raise SourceError(f"{first.place} and {part.place} have different classes. Convert each by itself.")
        part.declared = first.declared  # one copy serves them all
    return dataclasses.replace(first.declared, used=first.only[0].headings if first.only else ())


def _read_only_what_is_used(parts: Sequence[Any], layout: RowLayout) -> None:
    used = {layout.image, *(layout.label.keys if layout.label else ()), *(each.key for each in layout.fields)}
    for part in parts:
        wanted = used | {*part.only[0].headings} if part.only else used
        part.image, part.columns = layout.image, [key for key in part.declared.examples if key in wanted]


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    shards = shards_in(place, EXTENSION, "Parquet or Arrow file", parts_of, report)
    for folder in {place, *(part.place.parent for part in _tables(shards))}:
        for name in _NOTES:  # they repeat the files' own schemas
            report.know(folder / name)
        for name in listing(folder)[1] if place.is_dir() else ():
            if name.startswith("cache-") and name.endswith(".arrow") and not EXTENSION.search(name):
                report.leave_out_file("cached result(s) of map or filter", folder / name)
    for part in _tables(shards):
        _add_partition(part, place)
    if rule := _split_columns(shards, options, report):
        shards = _by_column(shards, rule, report)
    streams = streams_of(*shards, _shared_declaration, options, report)
    for stream in streams.values():
        assert isinstance(stream.sample_of, RowLayout)
        _read_only_what_is_used(stream.parts, stream.sample_of)
        if stream.classes:
            report.guess("classes", "from the files' metadata")
    return {**streams}
