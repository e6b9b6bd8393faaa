"""From each split's parts to its source."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Fault
from packtool.sources.streamed import Part, Streamed, first_records, sound_rows
from packtool.sources.tables.records import Declared, LabelsAbsentError, RowLayout, layout_of
from packtool.sources.vocabulary import training_first

Declare = Callable[[Sequence[Part], list[dict[str, Any]]], Declared]


def streams_of(
    parts: dict[str, list[Part]], faults: dict[str, list[Fault]], declare: Declare, options: SourceOptions,
    report: Report,
) -> dict[str, Streamed]:  # fmt: skip
    """`declare` is given a split's parts and its first rows."""
    streams: dict[str, Streamed] = {}
    for split in sorted(parts, key=training_first):
        preview = first_records(parts[split])
        where = parts[split][0].place
        rows = sound_rows(preview, where)
        declared = declare(parts[split], rows)
        layout = split_layout(rows, declared, options, report, where, is_first=not streams)
        streams[split] = Streamed(parts[split], layout, preview, faults=faults.get(split, []), **layout.facts(declared))
    return streams


def split_layout(
    rows: list[dict[str, Any]], declared: Declared, options: SourceOptions, report: Report, where: object,
    is_first: bool,
) -> RowLayout:  # fmt: skip
    """A split after the first may lack the labels."""
    try:
        return layout_of(rows, declared, options, report, where)
    except LabelsAbsentError:
        if is_first:
            raise
        report.note(f"{where} lacks the --label-column, so its pack has no labels.")
        return layout_of(rows, declared, dataclasses.replace(options, label_column="none"), report, where)
