"""A CSV with an image on each line: a column for each pixel, as Kaggle's digits, or all in one cell, as FER2013."""

import collections
import contextlib
import csv
import itertools
import posixpath
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import SampleError, SourceError, printable, some
from packtool.pixels import Array
from packtool.sources.account import Account
from packtool.sources.base import Splits
from packtool.sources.flat_images import shape_of_flat, square_side
from packtool.sources.names import is_split, split_in
from packtool.sources.options import SourceOptions, refuse_options
from packtool.sources.parts import Part, Row
from packtool.sources.rows.layout import Declared
from packtool.sources.rows.streams import streams_of
from packtool.sources.tables import columns
from packtool.sources.tables.sheet import is_number, plain
from packtool.sources.text import Malformed, TextFile
from packtool.storage.place import Place

EXTENSIONS = (".csv", ".tsv")
_SNIFFED_LINES, _LEAST_PIXELS, _MOST_SPLITS = 200, 16, 100
_IMAGE = "pixels"
_BETWEEN = re.compile(r"[^\s,;\[\]()]+")  # a value, in a cell that holds them all


class Layout(NamedTuple):
    """`pixels` are the columns that hold an image, and `others` the rest, by their keys."""

    delimiter: str
    first_line: int
    width: int
    pixels: range
    shape: tuple[int, ...]
    has_fractions: bool
    others: dict[str, int]
    headings: list[str]


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' in line:
        with contextlib.suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.replace('"', "").split(delimiter)


def _lines(text: TextFile, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that hold something. A line is one row, so a stray quotation mark harms no other."""
    for number, line in enumerate(text.lines(), 1):
        line = line.strip("\r\n\ufeff")
        if line.strip(f' "{delimiter}') and not line.startswith("#"):
            yield number, _cells(line, delimiter)


def _values_in(cells: Sequence[str]) -> Sequence[str]:
    return _BETWEEN.findall(cells[0]) if len(cells) == 1 else cells


def _is_number(cell: str) -> bool:
    return is_number(cell.strip().replace(",", "."))


def _cell_of_pixels(cells: list[str]) -> int | None:
    for column, cell in enumerate(cells if len(cells) < _LEAST_PIXELS else ()):
        if len(values := _values_in([cell])) >= _LEAST_PIXELS and all(map(is_number, values)):
            return column
    return None


def _has_pixels(cells: list[str]) -> bool:
    return _cell_of_pixels(cells) is not None or (
        sum(map(_is_number, cells)) >= _LEAST_PIXELS and not _numbers_columns(cells)
    )


def _numbers_columns(cells: list[str]) -> bool:
    """Whether it is the heading 0, 1, 2 and so on, which pandas gives to columns without names."""
    numbers = [int(cell) for cell in cells if cell.strip().isdecimal() and len(cell) < 9]
    return (
        len(numbers) >= len(cells) - 3
        and numbers[0] <= 1
        and all(later - earlier == 1 for earlier, later in itertools.pairwise(numbers[1:]))
    )


def _start(text: TextFile) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """The delimiter, the headings if there are any, and the first rows of images."""
    best: tuple[int, str, list[str], list[tuple[int, list[str]]]] = 0, "", [], []
    for delimiter in ",;\t|":
        lines = list(itertools.islice(_lines(text, delimiter), _SNIFFED_LINES))
        first = next((at for at, (_, cells) in enumerate(lines[:20]) if _has_pixels(cells)), None)
        if first is not None and (width := len(lines[first][1])) > best[0]:
            above = [cell.strip() for cell in lines[first - 1][1]] if first else []
            best = width, delimiter, above if len(above) == width and any(above[1:]) else [], lines[first:]
    if not best[0]:
        raise Malformed(
            "", "none of its first lines holds an image's pixels. For a table of labels, use convert folder"
        )
    return best[1:]


def _by_headings(headings: list[str]) -> range | None:
    """The longest run of columns whose headings differ only in their numbers, as pixel0, pixel1 or 1x1, 1x2 do."""
    runs, first = [], 0
    for form, group in itertools.groupby(re.sub(r"\d+", "0", heading) for heading in headings):
        end = first + len(list(group))
        if "0" in form:
            runs.append(range(first, end))
        first = end
    longest = max(runs, key=len, default=range(0))
    return longest if len(longest) >= _LEAST_PIXELS else None


def _without_the_label(run: range, rows: list[list[str]], chosen: str | None) -> range:
    """Without headings, the label is the first column or the last. A corner pixel is constant, or has high values."""
    if square_side(len(run)) or not square_side(len(run) - 1):
        return run
    if chosen in (str(run[0] + 1), str(run[-1] + 1)):
        return run[1:] if chosen == str(run[0] + 1) else run[:-1]

    def is_like_labels(column: int) -> bool:
        cells = {row[column].strip() for row in rows if column < len(row)}
        if not all(map(is_number, cells)):
            return True
        return any(map(float, cells)) and all(float(cell).is_integer() and float(cell) < 100 for cell in cells)

    if is_like_labels(run[0]) != is_like_labels(run[-1]):
        return run[1:] if is_like_labels(run[0]) else run[:-1]
    raise Malformed(
        "", f"its labels could be in the first column or the last. Pass --label-column {run[0] + 1} or {run[-1] + 1}"
    )


def _layout(text: TextFile, options: SourceOptions) -> Layout:
    delimiter, headings, lines = _start(text)
    rows = [cells for _, cells in lines]
    width, cell = len(rows[0]), _cell_of_pixels(rows[0])
    if cell is None:
        filled = max(column for row in rows for column, each in enumerate(row[:width]) if each.strip()) + 1
        pixels = _without_the_label(_by_headings(headings) or range(filled), rows, options.label_column)
    else:
        pixels = range(cell, cell + 1)
    images = [_values_in(row[pixels.start : pixels.stop]) for row in rows]
    length = collections.Counter(map(len, images)).most_common(1)[0][0]
    shape = shape_of_flat(length, options.axes, str(text.place))
    has_fractions = any(re.search(r"[.,]\d*[1-9]|[eE]-", value) for image in images for value in image)
    names = {column: headings[column] if headings else "" for column in range(width) if column not in pixels}
    used = [column for column in names if names[column] or any(row[column : column + 1] != [""] for row in rows)]
    others = {
        names[column] if names[column] and not is_number(names[column]) else str(column + 1): column for column in used
    }
    return Layout(delimiter, lines[0][0], width, pixels, shape, has_fractions, others, headings)


def _value(cell: str) -> Any:
    cell = cell.strip()
    if re.fullmatch(r"-?(?:0|[1-9]\d{0,17})", cell, re.A):
        return int(cell)
    return float(cell) if is_number(cell) and not cell.isdecimal() else cell or None


class Lines(Part):
    """With `split_column`, only the rows that have `split` there."""

    def __init__(self, text: TextFile, layout: Layout, split_column: int | None = None, split: str = "") -> None:
        super().__init__(text.place)
        self._text, self.layout, self._split_column, self._split = text, layout, split_column, split

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Headings come again where two tables were joined."""
        headings = self.layout.headings
        for number, cells in _lines(self._text, self.layout.delimiter):
            if number >= self.layout.first_line and not (headings and list(map(str.strip, cells)) == headings):
                yield number, cells

    def rows(self) -> Generator[Row, None, None]:
        stem = posixpath.splitext(self.place.name)[0]
        for row, (line, cells) in enumerate(self.cells()):
            if self._split_column is None or _split_of(cells, self._split_column, self.layout) == self._split:
                try:
                    values: Any = self._values(cells)
                except ValueError as error:
                    values = SampleError(f"line {line:,} {error}")
                yield Row(f"{stem}/{row}", values, sum(map(len, cells)) + len(cells))

    def _values(self, cells: list[str]) -> dict[str, Any]:
        layout = self.layout
        last_used = max(layout.pixels[-1], *layout.others.values(), 0)
        if len(cells) <= last_used or any(map(str.strip, cells[layout.width :])):
            raise ValueError(f"has {len(cells):,} cells, and the others have {layout.width:,}")
        others = {key: _value(cells[column]) for key, column in layout.others.items() if column != self._split_column}
        return others | {_IMAGE: self._image(_values_in(cells[layout.pixels.start : layout.pixels.stop]))}

    def _image(self, cells: Sequence[str]) -> Array:
        shape = self.layout.shape
        try:
            values = np.array(
                [cell.replace(",", ".") for cell in cells] if self.layout.delimiter == ";" else cells, np.float32
            )
        except ValueError:
            odd = [cell for cell in cells if not _is_number(cell)]
            raise ValueError(
                f"has the pixel {some([repr(cell[:20]) for cell in odd[:1]])}, which is no number"
            ) from None
        if values.size != np.prod(shape):
            raise ValueError(f"has {values.size:,} pixel values, and the others have {np.prod(shape):,}")
        if not self.layout.has_fractions and 0 <= values.min() <= values.max() <= 255 and not (values % 1).any():
            values = values.astype(np.uint8)
        image = values.reshape(shape)
        return image[:, :, None] if len(shape) == 2 else image.transpose(1, 2, 0) if shape[0] == 3 else image


def _split_of(cells: list[str], column: int, layout: Layout) -> str:
    return cells[column].strip().lower() if len(cells) >= layout.width else ""


def _parts_by_split(text: TextFile, options: SourceOptions, account: Account) -> dict[str, Lines]:
    """FER2013's column Usage makes splits."""
    layout = _layout(text, options)
    named = [column for key, column in layout.others.items() if plain(key) == "usage"]
    if options.split_column:
        named = columns.named(layout.headings, layout.width, "--split-column", options.split_column)
    if not named:
        return {"": Lines(text, layout)}
    splits: dict[str, int] = {}
    for line, cells in Lines(text, layout).cells():
        splits.setdefault(split := _split_of(cells, named[0], layout), line)
        if not re.fullmatch(r"[^\W_][\w -]{0,99}", split) or len(splits) > _MOST_SPLITS:
            raise Malformed(
                f"line {line:,}", f"it is cut off, or its split is {split[:40]!r}, which can't name a folder"
            )
    account.guess("splits", f"{some(list(splits))}, by a column of {printable(text.place.name)}")
    return {split: Lines(text, layout, named[0], split) for split in splits}


def _declared(parts: Sequence[Any], rows: list[dict[str, Any]]) -> Declared:
    """The one column that is neither pixels nor row numbers is the label, whatever its heading."""
    layout: Layout = parts[0].layout
    numbering = [
        key
        for key in layout.others
        if layout.headings and re.fullmatch(r"(?:unnamed0)?", plain(layout.headings[layout.others[key]]))
    ]
    others = [
        key
        for key in rows[0]
        if key not in (_IMAGE, *numbering) and not re.fullmatch(r"(?:image|img)?(?:id|index|name)|file\w*", plain(key))
    ]
    return Declared(images=[_IMAGE], label=others[0] if len(others) == 1 else None, needless=numbering)


def holds_pixels(file: Place) -> bool:
    try:
        return file.name.lower().endswith(EXTENSIONS) and bool(_start(TextFile(file, 1 << 62)))
    except Malformed:
        return False


def among(folder: Place, paths: list[str]) -> list[str]:
    """Those that hold pixels. train.csv counts anyway, so that a failed download is reported."""
    return [path for path in paths if is_split(posixpath.splitext(path)[0]) or holds_pixels(folder / path)]


def splits(folder: Place, paths: list[str], options: SourceOptions, account: Account) -> Splits:
    refuse_options(options, ("labels", "images", "label_separator"), "arrays. --label-column names a CSV's labels")
    parts, shapes = dict[str, list[Part]](), dict[str, tuple[int, ...]]()
    for path in paths:
        account.use(file := folder / path)
        try:
            found = _parts_by_split(TextFile(file, options.max_label_bytes), options, account)
        except Malformed as error:
            raise error.fatal(file) from None
        for split, part in found.items():
            name = split or split_in(path)
            if name in parts or (not name and len(paths) > 1):
                raise SourceError(
                    f"{folder} has several tables of pixels, which are no splits: {some(paths)}. Name one."
                )
            parts[name], shapes[name] = [part], part.layout.shape
    streams = streams_of(parts, {}, _declared, options, account)
    for name, stream in streams.items():
        stream.channels, side = 1 if len(shapes[name]) == 2 else 3, shapes[name][1]
        account.guess(
            "layout", f"each line is {'a gray' if stream.channels == 1 else 'an RGB'} image of {side} x {side}"
        )
    return {**streams}
