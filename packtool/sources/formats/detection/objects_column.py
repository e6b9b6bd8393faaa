"""Hugging Face's metadata.jsonl with a column `objects`. tables/objects.py reads that column in any format."""

import json
from collections.abc import Iterator
from typing import Any

from packtool.errors import SampleError
from packtool.sources.files.text import Malformed, TextFile, json_faults
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, member
from packtool.sources.splits import Fault
from packtool.sources.tables.objects import KEY, objects_of


def _records(reading: Reading) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(TextFile(reading.file, reading.limit_bytes).lines(), 1):
        if line.strip():
            with json_faults(number - 1):
                record = json.loads(line, strict=False)
            yield f"line {number:,}", record


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    rows = (record for _, record in _records(reading) if isinstance(record, dict))
    if not (objects := objects_of(rows, reading.report, reading.file)):
        raise Malformed("", f"its {KEY} have no boxes")
    for spot, record in _records(reading):
        name = member(record, "file_name", str, spot)
        try:
            yield Annotation((name,), spot, *objects(record))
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
