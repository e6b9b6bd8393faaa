"""Which columns of a CSV hold an image's pixels, by its headings and its first lines."""

import collections
import contextlib
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.formats.arrays.flat_images import shape_of_flat, square_side
from packtool.sources.names import natural
from packtool.sources.options import SourceOptions
from packtool.sources.tables.sheet import is_number, is_typed_number

_SNIFFED_LINES, _LINES_ABOVE, _LEAST_PIXELS = 200, 20, 16


class Start(NamedTuple):
    """The start of a table. `rows` begin at `first_line`, after any title and the `headings`."""

    delimiter: str
    first_line: int
    headings: list[str]
    rows: list[list[str]]


class Layout(NamedTuple):
    """`pixels` are the columns of an image, in order, or the one that holds it all. `others` are by their keys."""

    start: Start
    width: int
    pixels: list[int]
    shape: tuple[int, ...]
    has_fractions: bool
    others: dict[str, int]


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' in line:
        with contextlib.suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.replace('"', "").split(delimiter)


def lines_in(text: TextFile, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that hold something, with their numbers. A line is one row, so a stray quotation mark harms no other."""
    for number, line in enumerate(text.lines(), 1):
        line = line.strip("\r\n\ufeff")
        if line.strip(f' "{delimiter}') and not (line.startswith("# ") and line.count(delimiter) < _LEAST_PIXELS):
            yield number, _cells(line.removeprefix("# "), delimiter)  # numpy.savetxt puts that before its heading


def pixels_in(cells: Sequence[str], columns: Sequence[int]) -> list[str]:
    if len(columns) == 1:
        return re.findall(r"[^\s,;\[\]()]+", cells[columns[0]])
    return [cells[column] for column in columns]


def _cell_of_pixels(cells: list[str]) -> int | None:
    for column in range(len(cells)) if len(cells) < _LEAST_PIXELS else ():
        if len(values := pixels_in(cells, [column])) >= _LEAST_PIXELS and all(map(is_number, values)):
            return column
    return None


def _numbers_the_columns(cells: list[str]) -> bool:
    """Whether it is the heading 0, 1, 2 and so on, which pandas gives to columns without names."""
    numbers = [int(cell) for cell in map(str.strip, cells) if cell.isdecimal() and len(cell) < 9]
    if len(numbers) < len(cells) - 3 or numbers[0] > 1:
        return False
    return all(later - earlier == 1 for earlier, later in itertools.pairwise(numbers[1:]))


def _has_pixels(cells: list[str]) -> bool:
    if sum(map(is_typed_number, cells)) >= _LEAST_PIXELS:
        return not _numbers_the_columns(cells)
    return _cell_of_pixels(cells) is not None


def _start_with(text: TextFile, delimiter: str) -> Start | None:
    lines = list(itertools.islice(lines_in(text, delimiter), _SNIFFED_LINES))
    rows = [cells for _, cells in lines]
    first = next((at for at, cells in enumerate(rows[:_LINES_ABOVE]) if _has_pixels(cells)), None)
    if first is None:
        return None
    above = [list(map(str.strip, cells)) for cells in rows[:first] if len(cells) == len(rows[first])]
    headings = max(above, key=lambda cells: len(set(cells) - {""}), default=[])  # as against a title, or units
    return Start(delimiter, lines[first][0], headings if any(headings[1:]) else [], rows[first:])


def start_of(text: TextFile) -> Start:
    starts = [start for delimiter in ",;\t|" if (start := _start_with(text, delimiter))]
    if not starts:
        raise Malformed("", "none of its first lines holds an image's pixels. For labels, use convert folder")
    return max(starts, key=lambda start: len(start.rows[0]))


def _by_headings(headings: list[str]) -> list[int]:
    """The most columns whose headings differ only in their numbers, as pixel0, pixel1 or 1x1, 1x2 do."""
    by_form = collections.defaultdict(list)
    for column, heading in enumerate(headings):
        by_form[re.sub(r"\d+", "0", heading)].append(column)
    form = max((form for form in by_form if "0" in form), key=lambda form: len(by_form[form]), default="0")
    if len(by_form[form]) < _LEAST_PIXELS:
        return []
    is_counted = form.count("0") == 1  # sorting the columns as text puts pixel10 before pixel2
    return sorted(by_form[form], key=lambda column: natural(headings[column])) if is_counted else by_form[form]


def _is_like_labels(cells: set[str]) -> bool:
    """A corner pixel is always 0, or has high values."""
    if not all(map(is_typed_number, cells)):
        return True
    values = [float(cell.strip().replace(",", ".")) for cell in cells]
    return any(values) and all(value.is_integer() and value < 100 for value in values)


def _without_the_label(columns: list[int], rows: list[list[str]], chosen: str | None) -> list[int]:
    """Where there is one column too many for a square, the first or the last is the label."""
    if square_side(len(columns)) or not square_side(len(columns) - 1):
        return columns
    ends = columns[0], columns[-1]
    labels = [column for column in ends if chosen == str(column + 1)]
    labels = labels or [each for each in ends if _is_like_labels({row[each] for row in rows if each < len(row)})]
    if len(labels) != 1:
        remedy = f"Pass --label-column {ends[0] + 1} or {ends[1] + 1}"
        raise Malformed("", f"its labels could be in the first column or the last. {remedy}")
    return [column for column in columns if column != labels[0]]


def layout_of(text: TextFile, options: SourceOptions) -> Layout:
    start = start_of(text)
    width = len(start.rows[0])
    headings, rows = start.headings or [""] * width, [row for row in start.rows if len(row) >= width]
    filled = [column for column in range(width) if headings[column] or any(row[column].strip() for row in rows)]
    if (cell := _cell_of_pixels(rows[0])) is None:
        pixels = _without_the_label(_by_headings(headings) or filled, rows, options.label_column)
    else:
        pixels = [cell]
    images = [pixels_in(row, pixels) for row in rows]
    shape = shape_of_flat(collections.Counter(map(len, images)).most_common(1)[0][0], options.axes, str(text.place))
    has_fractions = any(re.search(r"[.,]\d*[1-9]|[eE]-", value) for image in images for value in image)
    others = {}
    for column in sorted(set(filled) - set(pixels)):
        is_named = headings[column] and not is_number(headings[column]) and headings[column] not in others
        others[headings[column] if is_named else str(column + 1)] = column
    return Layout(start._replace(rows=[]), width, pixels, shape, has_fractions, others)
