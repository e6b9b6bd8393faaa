"""Which columns of a table hold an image's name, a box and a class, by its headings or else by its first rows."""

import ast
import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import some
from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.options import SourceOptions
from packtool.sources.tables.boxes import as_corners, could_be_corners
from packtool.sources.tables.columns import SplitOfRow
from packtool.sources.tables.delimited import cut_into_cells
from packtool.sources.tables.sheet import SNIFFED_ROWS, is_number, is_typed_number, plain
from packtool.sources.tables.table import LABEL_HEADINGS
from packtool.sources.vocabulary import IMAGE_EXTENSIONS

# Headings, as `plain` gives them. The best choice comes first, and a choice may be several headings.
_FILES = "filename file imagename imagepath image imageid imgname imgpath img path filepath frame name id"
_CLASSES = ("class", "classname", *LABEL_HEADINGS, "name", "type", "object", "celltype")
_CORNERS = "xmin ymin xmax ymax, x1 y1 x2 y2, x0 y0 x1 y1, left top right bottom, xtl ytl xbr ybr, minx miny maxx maxy"
_CORNERS += ", x y x2 y2"
_STARTS = "x y, xmin ymin, left top, x1 y1, x0 y0"
_CENTRES = "xcenter ycenter, centerx centery, cx cy, xc yc, xcentre ycentre"
_IMAGE_SIZES = "imagewidth imageheight, imgwidth imgheight, imgw imgh, width height"


class Columns(NamedTuple):
    """By their numbers. `box` is four of them, or one whose cells hold four numbers."""

    file: int
    box: list[int]
    form: str  # as --box-format has it, or "" where nothing has said
    label: int | None
    size: list[int]  # the image's width and height, if the table has them
    split: SplitOfRow | None = None

    def box_in(self, cells: list[str]) -> list[str]:
        own = [cell_at(cells, column) for column in self.box]
        return re.findall(r"[^ ,\[\]()]+", own[0]) if len(own) == 1 else [cell.replace(",", ".") for cell in own]


# Tables without a heading, by what their columns hold: a file's name, numbers or text.
_ORDERS = {
    "fnnnn": Columns(0, [1, 2, 3, 4], "", None, []),
    "fnnnnt": Columns(0, [1, 2, 3, 4], "", 5, []),  # keras-retinanet
    "ftnnnn": Columns(0, [2, 3, 4, 5], "", 1, []),
    "fnnnntnn": Columns(0, [1, 2, 3, 4], "", 5, [6, 7]),  # SKU-110K
    "fnntnnnn": Columns(0, [4, 5, 6, 7], "", 3, [1, 2]),  # the Object Detection API's tutorials
    "tnnnnfnn": Columns(5, [1, 2, 3, 4], "xywh", 0, [6, 7]),  # makesense.ai
}


class Start(NamedTuple):
    """The start of a table. `rows` begin at `first_line`, after any title and the `headings`."""

    delimiter: str
    first_line: int
    headings: list[str]
    rows: list[list[str]]


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _has_a_box(cells: list[str]) -> bool:
    lists = (re.findall(r"[^ ,\[\]()]+", cell) for cell in cells)
    has_a_list = any(len(words) == 4 and all(map(is_number, words)) for words in lists)
    return len(cells) > 1 and (has_a_list or sum(map(is_typed_number, cells)) >= 4)


def _columns_of_files(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if cell.lower().endswith(IMAGE_EXTENSIONS)]


def _objects_in(cell: str) -> list[dict[str, Any]] | None:
    """For a list of dicts, as pandas writes one."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if re.match(r"\[\s*[{\]]", cell) and isinstance(found := ast.literal_eval(cell), list):
            return found if all(isinstance(each, dict) for each in found) else None
    return None


def lines_of(text: TextFile, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Where a column has a list of each image's objects, their keys become columns, and each gets a row."""
    first_rows = (cells for _, cells in itertools.islice(cut_into_cells(text, delimiter), SNIFFED_ROWS))
    lists = (
        (at, list(found[0])) for cells in first_rows for at, cell in enumerate(cells) if (found := _objects_in(cell))
    )
    at, keys = next(lists, (-1, []))
    for line, cells in cut_into_cells(text, delimiter):
        if not 0 <= at < len(cells):
            yield line, cells
        elif (objects := _objects_in(cells[at])) is None and cells[at]:  # the heading
            own = [f"box_{key}" if key in ("width", "height") else str(key) for key in keys]
            yield line, [*cells[:at], *own, *cells[at + 1 :]]
        else:
            for each in objects or [{}]:
                yield line, [*cells[:at], *(str(each.get(key, "")) for key in keys), *cells[at + 1 :]]


def _start_with(text: TextFile, delimiter: str) -> Start | None:
    lines = list(itertools.islice(lines_of(text, delimiter), SNIFFED_ROWS))
    rows = [cells for _, cells in lines]
    first = next((at for at, cells in enumerate(rows) if _has_a_box(cells)), None)
    if first is None:
        return None
    if headed := [at for at in range(first) if _box_by_headings(list(map(plain, rows[at])))[0]]:
        first = headed[-1] + 1
    while not headed and first and _columns_of_files(rows[first - 1]):  # images without objects
        first -= 1
    has_headings = bool(headed) or (first > 0 and sum(map(bool, rows[first - 1])) >= 5)
    return Start(delimiter, lines[first][0], rows[first - 1] if has_headings else [], rows[first:])


def start_of(text: TextFile) -> Start:
    error = Malformed("", "none of its first lines has a file's name and a box")
    for delimiter in ",;\t|":
        try:
            if start := _start_with(text, delimiter):
                return start
        except Malformed as found:
            error = found
    raise error


def _found(headings: list[str], choices: Iterable[str], taken: Sequence[int] = ()) -> list[int]:
    """The columns of the first choice that has all its headings there."""
    free = ["" if column in taken else heading for column, heading in enumerate(headings)]
    for words in map(str.split, choices):
        if set(words) <= set(free):
            return list(map(free.index, words))
    return []


def _box_by_headings(headings: list[str]) -> tuple[list[int], str]:
    bare = [re.sub(r"^(?:b?box|roi)|b?box$", "", heading) or heading for heading in headings]
    if box := _found(bare, _CORNERS.split(",")):
        return box, "xyxy"
    sides = _found(headings, ("bboxwidth bboxheight", "boxwidth boxheight")) or _found(bare, ("w h", "width height"))
    for form, choices in (("cxcywh", _CENTRES), ("xywh", _STARTS)):
        if sides and (point := _found(bare, choices.split(","))):
            return point + sides, form
    return _found(headings, ("bbox", "box", "boundingbox", "boxes")), ""


def _by_headings(start: Start) -> Columns:
    headings = list(map(plain, start.headings))
    box, form = _box_by_headings(headings)
    files = _columns_of_files(start.rows[0][: len(headings)]) or _found(headings, _FILES.split())
    files = files or [
        column for column, heading in enumerate(headings) if heading.endswith("id") and "class" not in heading
    ]
    if not box or not files:
        wanted = "filename, xmin, ymin, xmax and ymax or the like"
        raise Malformed("", f"its headings are {some(start.headings, 12)}, and it needs {wanted}")
    labels = _found(headings, _CLASSES, [files[0], *box])
    return Columns(files[0], box, form, next(iter(labels), None), _found(headings, _IMAGE_SIZES.split(","), box))


def _by_content(start: Start, label_column: str | None) -> Columns:
    first = next(filter(_has_a_box, start.rows))
    width, file = max(column for column, cell in enumerate(first) if cell) + 1, [*_columns_of_files(first), 0][0]
    columns = list(zip(*(row[:width] for row in start.rows if len(row) >= width and _has_a_box(row)), strict=True))
    kinds = ["n" if 2 * sum(map(is_typed_number, cells)) > len(cells) else "t" for cells in columns]
    order = "".join([*kinds[:file], "f", *kinds[file + 1 :]])
    if order == "fnnnnn":
        order = "ftnnnn" if _is_class_second(start, columns, label_column) else "fnnnnt"
    if order not in _ORDERS:
        raise Malformed("", "its columns are in doubt. Give it a first line such as filename,xmin,ymin,xmax,ymax,class")
    return _ORDERS[order]


def _first_boxes(start: Start, columns: Columns) -> Array:
    written = [box for box in map(columns.box_in, start.rows) if len(box) == 4 and all(map(is_number, box))]
    return np.array(written, float).reshape(-1, 4)


def _are_corners(start: Start, columns: Columns) -> bool:
    return could_be_corners(_first_boxes(start, columns))


def _is_class_second(start: Start, columns: list[tuple[str, ...]], chosen: str | None) -> bool:
    """Or else last, where it is a number as the box's four are. It has far fewer values than a coordinate."""
    if chosen in ("2", "6"):
        return chosen == "2"
    may_be_second, may_be_last = (_are_corners(start, _ORDERS[order]) for order in ("ftnnnn", "fnnnnt"))
    second, last = len(set(columns[1])), len(set(columns[5]))
    if may_be_second and (not may_be_last or 3 * second < last):
        return True
    if may_be_last and (not may_be_second or 3 * last < second):
        return False
    raise Malformed("", "its classes could be in the second column or the last. Pass --label-column 2 or 6")


def _form_by_values(start: Start, columns: Columns) -> str:
    are_corners = _are_corners(start, columns)
    if len(columns.box) == 1:  # a list is as often one as the other
        if are_corners:
            raise Malformed("", "its boxes could be corners, or a corner and a size. Pass --box-format xyxy or xywh")
        return "xywh"
    if not are_corners:
        raise Malformed("", "many of its boxes end before they begin, so they are not corners. Pass --box-format")
    return "xyxy"


def _form_of_fractions(start: Start, columns: Columns) -> str:
    """Under x and y, fractions are as often YOLO's centres. Boxes that would leave the image tell which."""
    boxes = _first_boxes(start, columns)
    if plain(start.headings[columns.box[0]]) != "x" or not 0 < boxes.max(initial=0) <= 2:
        return "xywh"
    fitting = [form for form in ("xywh", "cxcywh") if (np.abs(as_corners(boxes, form) - 0.5) < 0.51).all()]
    if len(fitting) != 1:
        raise Malformed("", "its x and y could be a box's corner or its centre. Pass --box-format xywh or cxcywh")
    return fitting[0]


def columns_of(start: Start, options: SourceOptions) -> Columns:
    columns = _by_headings(start) if start.headings else _by_content(start, options.label_column)
    if start.headings and columns.form == "xywh" and not (options.box_format or options.is_literal):
        return columns._replace(form=_form_of_fractions(start, columns))
    return columns._replace(form=options.box_format or columns.form or _form_by_values(start, columns))
