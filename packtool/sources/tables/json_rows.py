"""Tables in JSON: an object on each line, as in Hugging Face's metadata.jsonl; a list of such objects; or one object
that maps the images' names to their labels.
"""

import collections
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from packtool.sources.files.json_stream import JsonStream
from packtool.sources.files.text import Malformed, TextFile, json_faults
from packtool.sources.tables.sheet import LIST_MARK, SNIFFED_ROWS, Sheet

_Records = Iterator[tuple[int, Any]]


def is_json(text: TextFile) -> bool:
    """By its name or its content. A plain table's first name may begin with a bracket, but not with a key too."""
    with text.open() as stream:
        start = "".join(stream.read(4096).split())
    return start.startswith(('{"', '[{"')) or text.place.name.lower().endswith((".json", ".jsonl", ".ndjson"))


def read_sheet(text: TextFile, names_an_image: Callable[[str], bool]) -> Sheet:
    records = functools.partial(_by_lines if _has_lines(text, names_an_image) else _by_members, text)
    keys: dict[str, bool] = {}  # whether every value fits a cell
    texts: set[str] = set()
    naming = collections.Counter[str]()
    for line, record in records():
        if not isinstance(record, dict):
            raise Malformed(f"line {line:,}", "it should be an object with an image's name and its label")
        for key, value in record.items():
            if value is not None:
                keys[key] = keys.get(key, True) and _cell(value) is not None
                if any(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
                    texts.add(key)
                if naming.total() < SNIFFED_ROWS and type(value) in (str, int) and names_an_image(str(value)):
                    naming[key] += 1
    if not naming:
        raise Malformed("", "none of its records names an image of the source. For boxes, use convert detection")
    # Numbers in any column fit images called 0.jpg, 1.jpg and so on. Then the key decides.
    image_key = max(naming, key=lambda key: (_promise(key.lower()), naming[key]))
    image_key = "file_name" if "file_name" in naming else image_key
    headings = [key for key, fits in keys.items() if fits or key == image_key]

    def rows() -> Iterator[tuple[int, list[str]]]:
        return ((line, [_cell(record.get(key)) or "" for key in headings]) for line, record in records())

    nested = tuple(key for key in keys if key not in headings)
    return Sheet(text.place, headings, headings.index(image_key), LIST_MARK, rows, nested, frozenset(texts))


def _promise(key: str) -> int:
    """How much a key suggests that its values name files."""
    if any(word in key for word in ("file", "im", "path")):
        return 2
    return 0 if any(word in key for word in ("label", "class")) else 1


def _cell(value: Any) -> str | None:
    """None for an object, or a list of more than plain values. A list ends in the mark, so a list of one shows."""
    if isinstance(value, list):
        is_flat = not any(isinstance(each, list | dict) for each in value)
        return "".join((_cell(each) or "nan") + LIST_MARK for each in value) or LIST_MARK if is_flat else None
    if isinstance(value, dict):
        return None
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def _has_lines(text: TextFile, names_an_image: Callable[[str], bool]) -> bool:
    """Whether it is JSON lines, and not one JSON value."""
    with text.open() as stream:
        first, _, rest = stream.read(1 << 20).strip().partition("\n")
    if text.place.name.lower().endswith((".jsonl", ".ndjson")):
        return not first.startswith("[")
    try:
        record = json.loads(first, strict=False)
    except (ValueError, RecursionError):
        return False
    return isinstance(record, dict) and bool(rest or not any(map(names_an_image, record)))


def _by_lines(text: TextFile) -> _Records:
    for number, line in enumerate(text.lines(), 1):
        if line := line.strip().lstrip("\ufeff"):
            with json_faults(number - 1):
                record = json.loads(line, strict=False)
            yield number, record


def _by_members(text: TextFile) -> _Records:
    with text.open() as stream:
        content = JsonStream(stream)
        if content.peek() == "[":
            yield from ((content.line, record) for record in content.items())
        else:
            for name in content.keys():  # noqa: SIM118
                value = content.value()
                yield content.line, {"file_name": name, **(value if isinstance(value, dict) else {"label": value})}
        content.end()
