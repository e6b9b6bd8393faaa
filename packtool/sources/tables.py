"""Tables of labels: CSV, TSV, MXNet's .lst and plain `file label` lines. The images' names show how one is laid out."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from packtool.errors import OptionError, some
from packtool.sources.files import IMAGE_EXTENSIONS
from packtool.sources.text import Malformed

_DELIMITERS = "\t,;| "
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_SNIFFED_ROWS = 2000
_FILE_HEADINGS = re.compile(r"(?:image|img|file|photo|picture)?(?:s|id|name|path|file|filename|filepath)?")
_LABEL_HEADINGS = (
    "label", "labels", "predictionstring", "class", "classes", "classname", "labelname", "category", "categories",
    "target", "tags", "tag", "wnid", "classid", "labelid", "categoryid",
)  # fmt: skip


class Row(NamedTuple):
    """`cells` is None for a line that can't be understood."""

    line: int
    reference: str
    cells: tuple[str, ...] | None


class Table(NamedTuple):
    """`headings` are those of the rows' cells, or empty."""

    rows: list[Row]
    headings: list[str]
    delimiter: str


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", text, re.ASCII))


def _is_share(text: str) -> bool:
    return text.lower() in TRUTHS or (is_number(text) and abs(float(text)) <= 1)


def _cut(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with their line numbers."""
    stream = io.StringIO(text, newline=None)
    if delimiter == " ":
        for number, line in enumerate(stream, 1):
            named = re.match(rf"\s*([^\"].*?(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))}))\s(.*)", line[:4096], re.I)
            if cells := [named[1], *line[named.start(2) :].split()] if named else re.findall(r'"[^"]*"|\S+', line):
                yield number, [cell.strip('"') for cell in cells]
        return
    reader, line_number = csv.reader(stream, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if any(cells := [cell.strip().strip("\ufeff\u200b") for cell in row]):
                if reader.line_num > line_number and any(map(_holds_rows, cells)):
                    raise Malformed(f"line {line_number:,}", "a quotation mark is opened here and not closed")
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise Malformed(f"line {line_number:,}", f"it is not a table ({error})") from None


def _holds_rows(cell: str) -> bool:
    return any(extension in cell.partition("\n")[2].lower() for extension in IMAGE_EXTENSIONS)


def _promise(heading: str) -> int:
    """How much a heading suggests that its column names files."""
    plain = _plain(heading)
    if re.search("label|class|categ|target|tag", plain):
        return 0
    return (
        4
        if re.search("image|img|file|photo|pic|path", plain)
        else 1
        if not plain or "unnamed" in plain
        else 3
        if re.search("id|name", plain)
        else 2
    )


def _layout(text: str, names_an_image: Callable[[str], bool]) -> tuple[str, int]:
    """The delimiter, and the column that names the images."""
    error = Malformed("", "none of its rows has both a label and the name of an image of the source")
    for most in (_SNIFFED_ROWS, None):
        fitting: dict[tuple[str, int], tuple[bool, int, int]] = {}
        for delimiter in _DELIMITERS:
            try:
                rows = [cells for _, cells in itertools.islice(_cut(text, delimiter), most) if len(cells) > 1]
            except Malformed as found:
                error = found
                continue
            for at in range(min(max(map(len, rows), default=0), 256)):
                if cells := {row[at] for row in rows if at < len(row) and names_an_image(row[at])}:
                    column = [row[at] for row in rows if at < len(row)]
                    promise = max(
                        map(_promise, itertools.takewhile(lambda cell: not names_an_image(cell), column)), default=2
                    )
                    # Row numbers and labels also fit images called 0.jpg, 1.jpg and so on. Then the heading decides.
                    fitting[delimiter, at] = not all(map(str.isdecimal, cells)), promise, len(cells)
        if fitting:
            enough = max(count for _, _, count in fitting.values()) / 2
            return max((key for key, score in fitting.items() if score[2] >= enough), key=fitting.__getitem__)
    raise error


def read_table(text: str, names_an_image: Callable[[str], bool], chosen: str | None, is_lst: bool) -> Table:
    """`chosen` is --label-column."""
    delimiter, at = _layout(text, names_an_image)
    lines = [
        (number, cells)
        for number, cells in _cut(text, delimiter)
        if not cells[0].startswith("#") or (at < len(cells) and names_an_image(cells[at])) or number == 1
    ]

    def has_image(cells: list[str]) -> bool:
        return at < len(cells) and (names_an_image(cells[at]) or cells[at].lower().endswith(IMAGE_EXTENSIONS))

    first = next(number for number, (_, cells) in enumerate(lines) if has_image(cells))
    while first and _is_like(lines[first - 1][1], [cells for _, cells in lines[first : first + _SNIFFED_ROWS]], at):
        first -= 1
    above, lines = [cells for _, cells in lines[:first] if sum(map(bool, cells)) > 1], lines[first:]
    headings = above[-1] if above and len(above[-1]) > at else []
    if delimiter == " " and len(headings) == len(lines[0][1]) - 1 and at == 0:  # CelebA's heading has no file column
        headings = ["file", *headings]
    elif delimiter == " " and len(headings) > max(len(cells) for _, cells in lines):  # a title
        headings = []
    if is_lst and not chosen:
        return Table([_lst_row(number, cells) for number, cells in lines], [], delimiter)
    columns = _label_columns(headings, [cells for _, cells in lines[:_SNIFFED_ROWS]], at, chosen)
    rows = []
    for number, cells in lines:
        if cells == headings:  # two tables, one after the other
            continue
        if columns is None:
            found: tuple[str, ...] | None = tuple(cell for each, cell in enumerate(cells) if each != at and cell)
        elif delimiter == " " and columns == [len(headings) - 1]:
            found = (" ".join(cells[columns[0] :]),)
        else:
            found = tuple(cells[each] if each < len(cells) else "" for each in columns)
            found = None if headings and any(cells[len(headings) :]) else found
        reference = cells[at] if at < len(cells) else ""
        rows.append(Row(number, reference or cells[0], found if reference else None))
    return Table(rows, [headings[each] for each in columns] if headings and columns else [], delimiter)


def _lst_row(number: int, cells: list[str]) -> Row:
    cells = [cell for cell in cells if cell]
    return Row(number, cells[-1], tuple(cells[1:-1]) if len(cells) > 2 and all(map(is_number, cells[:-1])) else None)


def _is_like(cells: list[str], rows: list[list[str]], at: int) -> bool:
    """Whether a row whose image is missing is data, and not a heading."""
    if len(cells) != len(rows[0]) or not cells[at] or _FILE_HEADINGS.fullmatch(_plain(cells[at])):
        return False
    others = [(each, cell) for each, cell in enumerate(cells) if each != at and cell]
    return bool(others) and all(
        _plain(cell) not in _LABEL_HEADINGS
        and (is_number(cell) or re.search(r"\d", cells[at]) or any(row[each : each + 1] == [cell] for row in rows))
        for each, cell in others
    )


def _label_columns(headings: list[str], rows: list[list[str]], at: int, chosen: str | None) -> list[int] | None:
    """None means every other cell of a row, however many it has."""
    plain, width = [_plain(heading) for heading in headings], len(headings) or max(map(len, rows))
    if chosen:
        columns = []
        for name in [chosen] if chosen in headings else chosen.split(","):
            if _plain(name) in plain:
                columns.append(headings.index(name) if name in headings else plain.index(_plain(name)))
            elif name.isdecimal() and 1 <= int(name) <= width:
                columns.append(int(name) - 1)
            else:
                raise OptionError(
                    f"--label-column is {name!r}, but the columns are {some(headings or range(1, width + 1), 20)}."
                )
        return columns
    values = {each: [row[each] for row in rows if each < len(row) and row[each]] for each in range(width) if each != at}
    others = [each for each, cells in values.items() if cells]
    counts_rows = at > 0 and len(others) > 1 and others[0] == 0 and len(set(values[0])) == len(values[0])
    if counts_rows and all(map(str.isdecimal, values[0])) and not any(name in _LABEL_HEADINGS for name in plain[:1]):
        others = others[1:]
        if not headings:
            return others
    if not headings:
        kinds = [all(map(is_number, values[each])) for each in others if len(values[each]) == len(rows)]
        if kinds.count(True) > 1 and False in kinds:
            raise Malformed("", "it has columns of names and columns of numbers. Pass --label-column, counting from 1")
        return None
    named = [plain.index(name) for name in _LABEL_HEADINGS if name in plain and plain.index(name) != at]
    numbered = [each for each in others if re.fullmatch(r"(?:label|class|tag|category)\d+", plain[each])]
    if named or numbered:
        return named[:1] or numbered
    others = [each for each in others if not re.fullmatch("k?fold|split|isvalid", plain[each])] or others
    if len(others) == 1 or (others and all(_is_share(cell) for each in others for cell in values[each])):
        return others
    if not others:
        raise Malformed("", "it has the names of images, but no labels")
    raise Malformed(
        "", f"the labels could be in any of {some([headings[each] for each in others], 12)}. Pass --label-column"
    )
