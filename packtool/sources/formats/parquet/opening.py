"""From Parquet or Arrow files to splits."""

import collections
import copy
import dataclasses
import functools
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any

from packtool.errors import OptionError, SourceError, some
from packtool.sources.files.listing import listing, path_key
from packtool.sources.files.text import text_at_start
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats.parquet.files import EXTENSION, MAGICS, ArrowPart, parts_of
from packtool.sources.formats.parquet.schema import classes_on_a_card
from packtool.sources.layout.shard_sets import Shards, shards_in
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits
from packtool.sources.streamed import Part
from packtool.sources.tables import objects, split_columns
from packtool.sources.tables.records import Declared, RowLayout
from packtool.sources.tables.sheet import WHOLE
from packtool.sources.tables.split_columns import SplitColumns
from packtool.sources.tables.streams import streams_of
from packtool.sources.tables.table import Table
from packtool.sources.vocabulary import MOST_SPLITS, SPLIT_NAME, split_in, training_first
from packtool.storage.place import Place

_NOTES = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def _add_partition(part: ArrowPart, source: Place) -> None:
    """Spark and pandas keep a column in the names of folders, such as label=cat. The split is no field."""
    folders = path_key(part.place.parent).removeprefix(path_key(source)).split("/")
    pairs = (urllib.parse.unquote(folder).partition("=")[::2] for folder in folders if re.match(r"\w+=", folder))
    found: dict[str, Any] = {}
    for key, text in (pair for pair in pairs if pair[0] not in part.declared.examples):
        is_number = WHOLE.fullmatch(text)
        found[key] = int(text) if is_number else None if text == "__HIVE_DEFAULT_PARTITION__" else text
    part.partition = {key: value for key, value in found.items() if not (key == "split" and split_in(str(value)))}


def _rows_of(parts: list[ArrowPart], keys: Sequence[str]) -> Iterator[list[Any]]:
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
    rule = Table(parts[0].place, dict.fromkeys(keys, ())).split(cells)
    if rule is None or len({rule.split_of(row) for row in _rows_of(parts, rule.headings)}) < 2:
        return None
    report.split_columns = ",".join(rule.headings)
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
    report.readings["splits"] = [f"{some(sorted(found, key=training_first))}, by the column {column}"]
    faults = [fault for faults in shards.faults.values() for fault in faults]
    return Shards(dict(found), {min(found, key=training_first, default=""): faults}) if found else shards


def _tables(shards: Shards) -> list[ArrowPart]:
    return [part for parts in shards.parts.values() for part in parts if isinstance(part, ArrowPart)]


def _shared_declaration(parts: Sequence[Any]) -> Declared:
    first: ArrowPart = parts[0]
    for part in parts:
        if part.declared.examples.keys() != first.declared.examples.keys():
            raise SourceError(f"{first.place} and {part.place} have different columns. Convert each by itself.")
        if part.declared.classes != first.declared.classes:
            raise SourceError(f"{first.place} and {part.place} have different classes. Convert each by itself.")
        part.declared = first.declared  # one copy serves them all
    return dataclasses.replace(first.declared, used=first.only[0].headings if first.only else ())


def _classes_on_the_card(place: Place, report: Report) -> dict[str, list[str]]:
    """A dataset's README.md may have the names that its files' own metadata lacks."""
    folder = place if place.is_dir() else place.parent
    for file in (each / "README.md" for each in ([folder, folder.parent] if folder.name == "data" else [folder])):
        if file.is_file() and not report.options.is_literal and not report.options.is_ignored(file):
            return classes_on_a_card(text_at_start(file, 1 << 22))
    return {}


def _read_only_what_is_used(parts: Sequence[Any], layout: RowLayout) -> None:
    used = {layout.image, *(layout.label.keys if layout.label else ()), *(each.key for each in layout.fields)}
    used |= {*layout.roles.values(), *([objects.KEY] if layout.objects else ())}
    for part in parts:
        wanted = used | {*part.only[0].headings} if part.only else used
        part.image, part.columns = layout.image, [key for key in part.declared.examples if key in wanted]


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    shards = shards_in(
        place, EXTENSION, "Parquet or Arrow file", functools.partial(parts_of, options.max_record_bytes), report
    )
    for folder in {place, *(part.place.parent for part in _tables(shards))}:
        for name in _NOTES:  # they repeat the files' own schemas
            report.know(folder / name)
        for name in listing(folder, options)[1] if place.is_dir() else ():
            if name.startswith("cache-") and name.endswith(".arrow") and not EXTENSION.search(name):
                report.leave_out_file("cached result(s) of map or filter", folder / name)
    for part in _tables(shards):
        _add_partition(part, place)
    if rule := _split_columns(shards, options, report):
        shards = _by_column(shards, rule, report)
    card = _classes_on_the_card(place, report)

    def declare(parts: Sequence[Part], rows: object) -> Declared:
        declared = _shared_declaration(parts)
        known = {key: names for key, names in card.items() if key.partition(".")[0] in declared.examples}
        return dataclasses.replace(declared, classes={**known, **declared.classes})

    streams = streams_of(*shards, declare, options, report)
    for stream in streams.values():
        assert isinstance(stream.sample_of, RowLayout)
        _read_only_what_is_used(stream.parts, stream.sample_of)
        if stream.classes:
            report.read_as("classes", "from the files' metadata")
    return {**streams}


def _recognise(listing: Listing) -> Sign | None:
    return listing.container(EXTENSION, *MAGICS)


FORMAT = Format(_recognise, splits)
