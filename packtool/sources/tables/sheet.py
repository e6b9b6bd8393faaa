"""A table of any format, as rows of text."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from packtool.storage.place import Place

SNIFFED_ROWS = 2000
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
LIST_MARK = "\x1e"  # stands between the members of a JSON list in its cell


class Sheet(NamedTuple):
    """`rows` gives each row's line number and cells, anew at each call. `headings` may be empty."""

    file: Place
    headings: list[str]
    image_column: int
    delimiter: str  # LIST_MARK for JSON
    rows: Callable[[], Iterator[tuple[int, list[str]]]]
    nested: tuple[str, ...] = ()  # the keys of JSON values that no cell can hold
    texts: frozenset[str] = frozenset()  # the keys of JSON strings, which stay text whatever they look like
    folder: str = ""  # of the source, where the table names its images from its own folder
    home: str = ""  # the folder that it was found in, whose images it means in case of doubt
    split: str = ""  # that its name gives all its rows


def plain(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


WHOLE = re.compile(r"-?(?:0|[1-9]\d{0,17})", re.ASCII)  # it fits int64, and is no code such as 007
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_typed_number(cell: str) -> bool:
    """As `is_number`, but it may have spaces around it and a decimal comma."""
    return is_number(cell.strip().replace(",", "."))


def with_a_point(cell: str) -> str:
    """A number with a decimal comma as one with a point. Any other cell stays as it is."""
    return cell.replace(",", ".") if "," in cell and re.fullmatch(r"[+-]?\d+,\d+(?:[eE][+-]?\d+)?", cell) else cell
