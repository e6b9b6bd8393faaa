"""Tables of labels: CSV, TSV, MXNet's .lst and plain `file label` lines. The images' names show how one is laid out."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator

from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.tables.sheet import SNIFFED_ROWS, Sheet, is_number, plain
from packtool.sources.tables.table import LABEL_HEADINGS
from packtool.sources.vocabulary import IMAGE_EXTENSIONS

_DELIMITERS = "\t,;| "
_FILE_HEADINGS = re.compile(r"(?:image|img|file|photo|picture)?(?:s|id|name|path|file|filename|filepath)?")
_NAME_AND_REST = re.compile(rf"\s*([^\"].*?(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))})):?\s(.*)", re.I)


def cut_into_cells(text: TextFile, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with their line numbers."""
    if delimiter == " ":
        for number, line in enumerate(text.lines(), 1):
            named = _NAME_AND_REST.match(line[:4096])
            if cells := [named[1], *line[named.start(2) :].split()] if named else re.findall(r'"[^"]*"|\S+', line):
                yield number, [cell.strip('"') for cell in cells]
        return
    reader, line_number = csv.reader(text.lines(), delimiter=delimiter, skipinitialspace=True), 1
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
    name = plain(heading)
    if re.search("label|class|categ|target|tag", name):
        return 0
    if re.search("image|img|file|photo|pic|path", name):
        return 4
    if not name or "unnamed" in name:
        return 1
    return 3 if re.search("id|name", name) else 2


def _layout(text: TextFile, names_an_image: Callable[[str], bool]) -> tuple[str, int]:
    """The delimiter, and the column that names the images."""
    error = Malformed("", "none of its rows has both a label and the name of an image of the source")
    for looks_further in (False, True):
        fitting: dict[tuple[str, int], tuple[bool, int, int]] = {}
        for delimiter in _DELIMITERS:
            try:
                every = (cells for _, cells in cut_into_cells(text, delimiter))
                rows = [cells for cells in itertools.islice(every, SNIFFED_ROWS) if len(cells) > 1]
                if looks_further:
                    naming = (cells for cells in every if len(cells) > 1 and any(map(names_an_image, cells)))
                    rows += itertools.islice(naming, SNIFFED_ROWS)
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


def read_sheet(text: TextFile, names_an_image: Callable[[str], bool]) -> Sheet:
    delimiter, at = _layout(text, names_an_image)

    def has_image(cells: list[str]) -> bool:
        return at < len(cells) and (names_an_image(cells[at]) or cells[at].lower().endswith(IMAGE_EXTENSIONS))

    def lines() -> Iterator[tuple[int, list[str]]]:
        """Without comments."""
        for number, cells in cut_into_cells(text, delimiter):
            if not cells[0].startswith("#") or (at < len(cells) and names_an_image(cells[at])) or number == 1:
                yield number, cells

    first = next(count for count, (_, cells) in enumerate(lines()) if has_image(cells))
    start = [cells for _, cells in itertools.islice(lines(), first + SNIFFED_ROWS)]
    while first and _is_like(start[first - 1], start[first : first + SNIFFED_ROWS], at):
        first -= 1
    if first > 1 and any(map(is_number, start[first - 1])):  # rows without an image may follow the headings
        wordy = (row for row in range(first) if all(start[row]) and not any(map(is_number, start[row])))
        first = max((row + 1 for row in wordy if len(start[row]) == len(start[first])), default=first)
    above = [cells for cells in start[:first] if sum(map(bool, cells)) > 1]
    while len(above) > 1 and not any(map(_is_a_heading, above[-1])) and any(map(_is_a_heading, above[-2])):
        above.pop()  # a row of units
    headings = above[-1] if above and len(above[-1]) > at else []
    if delimiter == " " and len(headings) == len(start[first]) - 1 and at == 0:  # CelebA's heading has no file column
        headings = ["file", *headings]
    elif delimiter == " " and len(headings) > max(map(len, start[first:])):  # a title
        headings = []

    def rows() -> Iterator[tuple[int, list[str]]]:
        """Headings come again where two tables were joined."""
        try:
            yield from (line for line in itertools.islice(lines(), first, None) if line[1] != headings)
        except Malformed as error:
            raise error.fatal(text.place) from None

    return Sheet(text.place, headings, at, delimiter, rows)


def _is_a_heading(cell: str) -> bool:
    return plain(cell) in LABEL_HEADINGS or bool(plain(cell) and _FILE_HEADINGS.fullmatch(plain(cell)))


def _is_like(cells: list[str], rows: list[list[str]], at: int) -> bool:
    """Whether a row whose image is missing is data, and not a heading."""
    if len(cells) != len(rows[0]) or not cells[at] or _FILE_HEADINGS.fullmatch(plain(cells[at])):
        return False
    others = [(each, cell) for each, cell in enumerate(cells) if each != at and cell]
    return bool(others) and all(
        plain(cell) not in LABEL_HEADINGS
        and (is_number(cell) or re.search(r"\d", cells[at]) or any(row[each : each + 1] == [cell] for row in rows))
        for each, cell in others
    )
