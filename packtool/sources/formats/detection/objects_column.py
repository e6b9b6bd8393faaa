"""Hugging Face's `metadata.jsonl` with a column `objects`, which is read as in Parquet."""

# tables/objects.py reads that column in any format.

import itertools
import json
from collections.abc import Iterator
from typing import Any

from packtool.errors import SampleError
from packtool.sources.files.text import Malformed, TextFile, json_faults
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, member
from packtool.sources.splits import Fault
from packtool.sources.tables.columns import SplitOfRow, split_of_row
from packtool.sources.tables.objects import KEY, objects_of
from packtool.sources.tables.sheet import SNIFFED_ROWS


def _records(reading: Reading) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(TextFile(reading.file, reading.limit_bytes).lines(), 1):
        if line.strip():
            with json_faults(number - 1):
                record = json.loads(line, strict=False)
            yield f"line {number:,}", record


def _cells(record: Any, keys: list[str]) -> list[str]:
    return (
        ["" if (value := record.get(key)) is None else str(value) for key in keys] if isinstance(record, dict) else []
    )


def _other_keys(reading: Reading) -> tuple[list[str], SplitOfRow | None]:
    """With those among them that give the splits. The rest are left out."""
    first = (record for _, record in itertools.islice(_records(reading), SNIFFED_ROWS) if isinstance(record, dict))
    keys = list(dict.fromkeys(key for record in first for key in record if key not in (KEY, "file_name")))
    split_of = split_of_row(
        keys,
        range(len(keys)),
        lambda: (_cells(each, keys) for _, each in _records(reading)),
        reading.report,
        reading.file,
    )
    for at, key in enumerate(keys):
        if not (split_of and at in split_of.columns):
            reading.report.leave_out_once("column(s) of the table of boxes", key)
    return keys, split_of


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    rows = (record for _, record in _records(reading) if isinstance(record, dict))
    if not (objects := objects_of(rows, reading.report, reading.file)):
        raise Malformed("", f"its {KEY} have no boxes")
    keys, split_of = _other_keys(reading)
    for spot, record in _records(reading):
        name = member(record, "file_name", str, spot)
        try:
            yield Annotation((name,), spot, *objects(record))._replace(
                split=split_of(_cells(record, keys)) if split_of else ""
            )
        except SampleError as error:
            yield Fault(reading.file, spot, name, str(error))


_SIGN = rf'"{KEY}"\s*:\s*[\[{{][^\n]*"(?:bbox|bboxes|boxes)"'
LINES = Layout(
    "Hugging Face's objects",
    ".jsonl",
    _SIGN,
    _read,
    is_per_image=False,
    boxes_on="upright",
    lists_every_image=False,
    has_columns=True,
)
