"""A CSV with a box on each line. A name with no box is an image without objects.

- `xmin, ymin, xmax, ymax`, `x1, y1, x2, y2` and `left, top, right, bottom` are corners, in any order of columns.
- `x, y, w, h` and the like are the top left corner and a size, or with `x_center` or `cx` the centre. Fractions under
  `x` and `y` are whichever keeps the boxes inside their images.
- `[a, b, c, d]` under `bbox` is a corner and a size if it can't be corners.
- A cell with a list of objects counts as a line for each, with the keys as headings.
- Without a heading, a line is `file, xmin, ymin, xmax, ymax, class`; that with the class second, or without one, or
  with the image's size last; `file, width, height, class, xmin, ymin, xmax, ymax`; or in makesense.ai's order.

`--box-format` and `--label-column` overrule these, and are asked for in doubt. Boxes are in pixels, or in 0..1 if none
reaches past 2. A table for each split makes splits, and so does a column.
"""

import array
import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from packtool.errors import OptionError, printable, some
from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.formats.detection.annotation import (
    NO_CLASS,
    Annotation,
    Layout,
    Reading,
    corners,
    numbers,
    stated_size,
)
from packtool.sources.formats.detection.box_columns import Columns, Start, cell_at, columns_of, lines_of, start_of
from packtool.sources.splits import Fault
from packtool.sources.tables.boxes import FORM_NAMES, as_corners
from packtool.sources.tables.columns import named, split_of_row


def _chosen_columns(start: Start, rows: Callable[[], Iterator[list[str]]], reading: Reading) -> Columns:
    """With the options applied, and the choices reported."""
    columns, width, report = columns_of(start, reading.options), max(map(len, start.rows)), reading.report
    names = start.headings or [f"column {number + 1}" for number in range(width)]
    if chosen := reading.options.label_column:
        columns = columns._replace(label=named(start.headings, len(names), "--label-column", chosen)[0])
    taken = (columns.file, columns.label, *columns.box, *columns.size)
    others = [column for column in range(len(names)) if column not in taken]
    split = split_of_row(start.headings, others, rows, report, reading.file)
    columns = columns._replace(split=split)
    if columns.label in (columns.file, *columns.box):
        raise OptionError(f"--label-column names a column that holds the names or the boxes of {reading.file}.")
    report.read_as("boxes", f"{FORM_NAMES[columns.form]}, in {some([names[each] for each in columns.box])}")
    has_classes = columns.label is not None
    report.read_as(
        "classes", f"in {printable(names[columns.label or 0])}" if has_classes else f"one, called {NO_CLASS}"
    )
    for column, heading in enumerate(start.headings):
        if heading and column in others and not (split and column in split.columns):
            remedy = "" if has_classes else "If one holds the classes, pass it as --label-column."
            report.leave_out_once("column(s) of the table of boxes", heading, remedy)
    return columns


class _Image(NamedTuple):
    """What the lines of one image say. `spot` is the first of them."""

    spot: str
    size: list[str]
    split: str
    boxes: "array.array[float]"
    labels: list[str]


def _add_line(images: dict[str, _Image], name: str, cells: list[str], columns: Columns, width: int, spot: str) -> None:
    """`width` is the count of headings, or 0."""
    is_short = len(cells) <= max(columns.box) and sum(map(bool, cells)) > 1
    if not name or is_short or (width and any(cells[width:])):
        raise Malformed(spot, "it does not have the columns that the other lines have, or names no image")
    split = columns.split(cells) if columns.split else ""
    if name not in images:
        images[name] = _Image(spot, [cell_at(cells, column) for column in columns.size], split, array.array("d"), [])
    if split != images[name].split:
        raise Malformed(spot, f"its image is in another split on {images[name].spot}")
    written = columns.box_in(cells)
    if all(cell.lower() in ("", "nan", "na") for cell in written):
        return
    box = numbers([written], (4,), spot, "a box of four numbers")[0].tolist()
    if not (label := NO_CLASS if columns.label is None else cell_at(cells, columns.label)):
        raise Malformed(spot, "its box has no class")
    images[name].boxes.extend(box)
    images[name].labels.append(sys.intern(label))


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    text = TextFile(reading.file, reading.limit_bytes)
    start = start_of(text)

    def lines() -> Iterator[tuple[int, list[str]]]:
        for line, cells in lines_of(text, start.delimiter):
            if line >= start.first_line and cells != start.headings and not cells[0].startswith("# "):
                yield line, cells

    columns = _chosen_columns(start, lambda: (cells for _, cells in lines()), reading)
    images, faults = dict[str, _Image](), dict[str, Fault]()
    for line, cells in lines():
        spot, name = f"line {line:,}", cell_at(cells, columns.file)
        try:
            _add_line(images, name, cells, columns, len(start.headings), spot)
        except Malformed as error:
            faults.setdefault(name or spot, reading.fault(name or spot, error))
    yield from faults.values()
    labels = {label for image in images.values() for label in image.labels}
    are_numbers = all(re.fullmatch(r"\d{1,6}(?:\.0*)?", label, re.A) for label in labels)
    is_relative = 0 < max((max(image.boxes, default=0) for image in images.values()), default=0) <= 2
    if is_relative:
        reading.report.read_as("boxes", "in 0..1, since none reaches past 2")
    for name, image in ((name, image) for name, image in images.items() if name not in faults):
        classes = [int(float(label)) for label in image.labels] if are_numbers else image.labels
        size = stated_size(*image.size[::-1]) if image.size else None
        boxes = corners(as_corners(np.array(image.boxes).reshape(-1, 4), columns.form))
        yield Annotation(
            (name,), image.spot, boxes, classes, stated_size=size, is_relative=is_relative, split=image.split
        )


_HEADING = (
    r"(?<![a-z])(?:x[_ ]?min|bbox|x_?1\b[^\n]{0,40}y_?2\b|x_?cent|x\W+y\W+(?:w|x2)|left\W+top|top\W+left\W+w|"
    r"\[\{\W+x\W+\d)"
)
_FILE = r'\.(?:jpe?g|png|bmp|tiff?|webp|ppm)"?'
_BOX = r'(?=.{0,100}?[,;\t| "]\d\d)(?:[,;\t|][ "]*-?[\d.]{1,30}"?){4}'  # a row of 0 and 1 is a vector of labels
_SIGNS = (
    rf"(?:.*\n){{0,9}}?.{{0,400}}?{_HEADING}",
    rf"(?:.*,,,,\s*\n)*.{{0,400}}?{_FILE}(?:,[^\d,\n][^,\n]*|,\d+,\d+,[^,\n]+)?{_BOX}",
    rf"[^,\n]*{_BOX},.{{0,400}}?{_FILE}",
)
_SIGN = rf"(?i)\A\s*(?:{'|'.join(_SIGNS)})"
CSV = Layout(
    "a table of boxes",
    ".csv",
    _SIGN,
    _read,
    is_per_image=False,
    boxes_on="upright",
    lists_every_image=False,
    has_columns=True,
)
