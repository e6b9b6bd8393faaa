"""The chosen cells of one or more tables, held in some 30 bytes a row."""

import array
import bisect
import posixpath
from collections.abc import Iterator, Sequence

from packtool.sources.names import Names
from packtool.sources.splits import Fault
from packtool.sources.tables.columns import Columns
from packtool.sources.tables.sheet import Sheet, is_number
from packtool.storage.place import Place

MALFORMED = -1
_CELL_MARK = "\x1f"
_MOST_REMEMBERED = 100_000


class Rows:
    """Row i names the image `references[i]`, and its label's cells are entry `codes[i]`, or it is MALFORMED.

    Rows with the same cells share an entry, so each is interpreted once. `headings` are those of the cells, or empty.
    """

    def __init__(self, headings: Sequence[str] = (), delimiter: str = ",") -> None:
        self.headings, self.delimiter = list(headings), delimiter
        self.files: list[Place] = []
        self.references, self.codes = Names(), array.array("q")
        self.fields: dict[str, Names] = {}
        self.text_fields: set[str] = set()
        self.splits = Names()  # each row's, if a column or the files' names give them
        self.has_a_split_column = False
        self._homes: list[str] = []
        self._firsts: list[int] = []
        self._lines, self._entries = array.array("q"), Names()
        self._code_of: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.codes)

    def begin(self, file: Place, home: str = "") -> None:
        """The rows that follow are this file's."""
        self.files.append(file)
        self._homes.append(home)
        self._firsts.append(len(self))

    def add(self, line: int, reference: str, cells: Sequence[str] | None) -> None:
        self._lines.append(line)
        self.references.append(reference)
        if cells is None:
            self.codes.append(MALFORMED)
            return
        entry = "".join(cell.replace(_CELL_MARK, " ") + _CELL_MARK for cell in cells)
        code = self._code_of.get(entry, len(self._entries))
        if code == len(self._entries):
            self._entries.append(entry)
            if code < _MOST_REMEMBERED:
                self._code_of[entry] = code
        self.codes.append(code)

    def entries(self) -> Iterator[list[str]]:
        return (entry.split(_CELL_MARK)[:-1] for entry in self._entries)

    def file_of(self, row: int) -> Place:
        return self.files[bisect.bisect_right(self._firsts, row) - 1]

    def home_of(self, row: int) -> str:
        return self._homes[bisect.bisect_right(self._firsts, row) - 1]

    def fault(self, row: int, cause: str) -> Fault:
        return Fault(self.file_of(row), f"line {self._lines[row]:,}", self.references[row], cause)


def label_headings(sheet: Sheet, columns: Columns) -> list[str]:
    is_labelled = sheet.headings and columns.labels and not columns.captions
    return [sheet.headings[each] for each in columns.labels or ()] if is_labelled else []


def gather(tables: list[tuple[Sheet, Columns]]) -> Rows:
    """The tables must have the same fields. Where one lacks a column of labels that another has, its cells are 0."""
    headings = label_headings(*tables[0])
    headings += list(dict.fromkeys(name for each in tables for name in label_headings(*each) if name not in headings))
    rows = Rows(headings, tables[0][0].delimiter)
    rows.fields = {name: Names() for name in tables[0][1].fields}
    has_splits = any(columns.split or sheet.split for sheet, columns in tables)
    rows.has_a_split_column = any(columns.split for _, columns in tables)
    for sheet, columns in tables:
        rows.begin(sheet.file, sheet.home)
        rows.text_fields |= {*sheet.texts, columns.captions or ""}
        own = label_headings(sheet, columns)
        for line, cells in sheet.rows():
            reference = cells[sheet.image_column] if sheet.image_column < len(cells) else ""
            found = _label_cells(sheet, columns, cells) if reference else None
            for name, column in columns.fields.items():
                value = cells[column] if column < len(cells) else ""
                rows.fields[name].append(sheet.delimiter.join(found or ()) if name == columns.captions else value)
            if has_splits:
                rows.splits.append(columns.split(cells) if columns.split else sheet.split)
            if found is not None and columns.captions:
                found = []
            elif found is not None and own != headings:
                found = [found[own.index(name)] if name in own else "0" for name in headings]
            rows.add(line, posixpath.join(sheet.folder, reference or cells[0]), found)
    return rows


def _label_cells(sheet: Sheet, columns: Columns, cells: list[str]) -> list[str] | None:
    """None for a row that does not have the table's columns."""
    width = len(sheet.headings)
    if columns.labels is None:
        return [cell for column, cell in enumerate(cells) if column != sheet.image_column and cell]
    if columns.labels == [width - 1] and (sheet.delimiter == " " or columns.captions):
        return [sheet.delimiter.join(cells[width - 1 :])]
    if width and any(cells[width:]):
        return None
    return [cells[column] if column < len(cells) else "" for column in columns.labels]


def of_lst(sheet: Sheet) -> Rows:
    """MXNet's .lst: an index, one or more labels, and the path."""
    rows = Rows(delimiter=sheet.delimiter)
    rows.begin(sheet.file)
    for line, written in sheet.rows():
        cells = [cell for cell in written if cell]
        rows.add(line, cells[-1], cells[1:-1] if len(cells) > 2 and all(map(is_number, cells[:-1])) else None)
    return rows
