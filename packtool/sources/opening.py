"""From a kind and a path to the source's splits, and the report on them."""

import os
from collections.abc import Iterable
from dataclasses import replace

from packtool.errors import SourceError, printable, some
from packtool.sources import unpacking
from packtool.sources.checks import classes, leftovers, mixed_splits, unused_labels, unused_samples
from packtool.sources.counted import counted_through
from packtool.sources.files.file_samples import in_archive_order
from packtool.sources.files.text import listed_classes
from packtool.sources.format import format_named
from packtool.sources.formats import DATASET
from packtool.sources.layout.mentions import ignored_test
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Source, Splits
from packtool.sources.streamed import Streamed
from packtool.sources.tables.split_lists import with_listed_splits
from packtool.sources.vocabulary import training_first
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.storage.system import is_reserved


def open_splits(
    kind: str, place: Place, options: SourceOptions, known_classes: Iterable[str] = ()
) -> tuple[Splits, Report]:
    """Training comes first, and a lone split is called "". The caller has the report decide about its doubts."""
    listed = () if kind == "segmentation" else listed_classes(options)  # there it is a table, which the format reads
    report = Report(place, options, [*listed, *known_classes])
    if listed and isinstance(options.classes, str):
        report.know(place_of(options.classes))
    readable = place if kind == DATASET else unpacking.readable(kind, place, options, report)
    found = _named(with_listed_splits(format_named(kind).splits(readable, options, report), report), report)
    rest = leftovers.count(found, report)
    unused_samples.check(rest, found, report)
    unused_labels.check(rest, found, report)
    classes.check(found, report)
    mixed_splits.check(found, report)
    first = next(iter(found))
    found[first] = replace(found[first], faults=[*report.faults, *found[first].faults])
    if options.ignore:
        found = {name: _without_faults_of_the_ignored(each, report) for name, each in found.items()}
    return {name: in_archive_order(each) if isinstance(each, Indexed) else each for name, each in found.items()}, report


def _without_faults_of_the_ignored(source: Source, report: Report) -> Source:
    is_ignored = ignored_test(report)
    return replace(source, faults=[each for each in source.faults if not (each.is_unpaired and is_ignored(each.name))])


def _named(found: Splits, report: Report) -> dict[str, Source]:
    if len(found) == 1:
        report.lone_split = next(iter(found)) or report.lone_split
        return {"": next(iter(found.values()))}
    if odd := [name for name in found if not _can_name_a_folder(name)]:
        raise SourceError(f"{report.source} has a split called {printable(odd[0])!r}, which can't name a folder.")
    names, report.lone_split = sorted(found, key=training_first), ""
    if "splits" not in report.readings:
        report.read_as("splits", f"{some(names)}, by the names in the source")
    return {name: found[name] for name in names}


def _can_name_a_folder(name: str) -> bool:
    if is_reserved(name):
        return False
    try:
        return bool(os.fsencode(name).strip(b".")) and not {*"/\\\0"}.intersection(name)
    except UnicodeEncodeError:  # in this locale
        return False


def with_indices(source: Source, is_shuffled: bool = False) -> Indexed:
    """A stream is read through once for that."""
    if isinstance(source, Streamed):
        return counted_through(source, is_shuffled)
    assert isinstance(source, Indexed)
    return source
