"""From a kind and a path to the source's splits, and the account of what they leave out."""

import importlib

from packtool.errors import SourceError, printable, some
from packtool.sources import leftovers
from packtool.sources.archives import opening as archives
from packtool.sources.counted import Counted
from packtool.sources.formats import DATASET
from packtool.sources.names import training_first
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits
from packtool.sources.streamed import Stream
from packtool.storage.place import Place


def open_splits(kind: str, place: Place, options: SourceOptions, keeps_streams: bool = False) -> tuple[Splits, Report]:
    """Training comes first, and a lone split is called "". Without `keeps_streams`, every sample has an index."""
    report = Report(place)
    readable = place if kind == DATASET else archives.readable(kind, place, options, report)
    found: Splits = importlib.import_module(f"packtool.sources.formats.{kind}").splits(readable, options, report)
    if len(found) == 1:
        report.lone_split = next(iter(found)) or report.lone_split
        found = {"": next(iter(found.values()))}
    elif odd := [name for name in found if not name.strip(".") or "/" in name or "\\" in name or "\0" in name]:
        raise SourceError(f"{place} has a split called {printable(odd[0])!r}, which can't name a folder.")
    report.lone_split = report.lone_split if len(found) == 1 else ""
    found = {name: found[name] for name in sorted(found, key=training_first)}
    if len(found) > 1 and "splits" not in report.guesses:
        report.guess("splits", f"{some(list(found))}, by the names in the source")
    leftovers.count(report, list(found.values()), options)
    report.give_warnings()
    for name, source in found.items():
        if not isinstance(source, Stream):
            found[name] = archives.in_archive_order(source)
        elif not keeps_streams:
            found[name] = Counted(source, options.shuffle is not None)
    return found, report
