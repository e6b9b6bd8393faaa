"""From each split's parts to its source."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from packtool.errors import warn
from packtool.sources.names import training_first
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Fault
from packtool.sources.streamed import Part, Stream, first_records, sound_rows
from packtool.sources.tables.records import Declared, LabelsAbsentError, RowLayout, layout_of

Declare = Callable[[Sequence[Part], list[dict[str, Any]]], Declared]


def streams_of(
    parts: dict[str, list[Part]], faults: dict[str, list[Fault]], declare: Declare, options: SourceOptions,
    report: Report,
) -> dict[str, Stream]:  # fmt: skip
    """`declare` is given a split's parts and its first rows."""
    streams: dict[str, Stream] = {}
    for split in sorted(parts, key=training_first):
        preview = first_records(parts[split])
        where = parts[split][0].place
        rows = sound_rows(preview, where)
        declared = declare(parts[split], rows)
        layout = split_layout(rows, declared, options, report, where, is_first=not streams)
        streams[split] = stream = Stream(parts[split], layout, preview)
        layout.describe(stream, declared)
        stream.faults = faults.get(split, [])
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
        warn(f"{where} lacks the --label-column, so its pack has no labels.")
        return layout_of(rows, declared, dataclasses.replace(options, label_column="none"), report, where)
