"""From each split's parts to its source."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from packtool.errors import warn
from packtool.sources.account import Account
from packtool.sources.base import Fault
from packtool.sources.names import training_first
from packtool.sources.options import SourceOptions
from packtool.sources.parts import Part, Stream, first_records, sound_rows
from packtool.sources.rows.layout import Declared, LabelsAbsentError, RowLayout, layout_of

Declare = Callable[[Sequence[Part], list[dict[str, Any]]], Declared]


def streams_of(
    parts: dict[str, list[Part]], faults: dict[str, list[Fault]], declare: Declare, options: SourceOptions,
    account: Account,
) -> dict[str, Stream]:  # fmt: skip
    """`declare` is given a split's parts and its first rows."""
    streams: dict[str, Stream] = {}
    for split in sorted(parts, key=training_first):
        preview = first_records(parts[split])
        where = parts[split][0].place
        rows = sound_rows(preview, where)
        declared = declare(parts[split], rows)
        layout = split_layout(rows, declared, options, account, where, is_first=not streams)
        streams[split] = stream = Stream(parts[split], layout, preview)
        layout.describe(stream, declared)
        stream.faults = faults.get(split, [])
    return streams


def split_layout(
    rows: list[dict[str, Any]], declared: Declared, options: SourceOptions, account: Account, where: object,
    is_first: bool,
) -> RowLayout:  # fmt: skip
    """A split after the first may lack the labels."""
    try:
        return layout_of(rows, declared, options, account, where)
    except LabelsAbsentError:
        if is_first:
            raise
        warn(f"{where} lacks the --label-column, so its pack has no labels.")
        return layout_of(rows, declared, dataclasses.replace(options, label_column="none"), account, where)
