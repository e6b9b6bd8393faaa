"""What the cells of a label table mean. Where the column is in doubt, `--label-column` is asked for.

- A name is its index among the sorted names. A column of only -1 and 1 counts as names, and so do codes such as `1.10`
  under the heading `class` or `category`. `NA` and `null` are no class unless `--classes` lists them.
- A whole number is that int64, and the classes go from 0 to the largest, with or without samples. `--classes` names
  them. A fraction is that float32.
- `cat|dog`, `cat;dog`, `['cat', 'dog']`, `3 7`, columns `label1` and `label2`, and several rows for one image give a
  list of indices. `--label-separator` settles whether a space separates labels.
- Several columns of 0 and 1 or of True and False, coordinates such as `x` and `y`, `[0, 1, 1]`, and a `.lst` with
  several labels give a float32 vector. `--missing-label` says what an empty cell is.
- Sentences that hardly repeat are captions. They become a text field, with a line for each row of the image.
"""

import array
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from packtool.amounts import counted
from packtool.errors import some
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.tables.rows import Rows
from packtool.sources.tables.separators import BOXES_IN_CELLS, Cutter, choose_cutter
from packtool.sources.tables.sheet import LIST_MARK, is_number, plain
from packtool.sources.tables.table import LABEL_HEADINGS, MISSING, check_repeats
from packtool.sources.vocabulary import ROBOFLOW_TABLE, WNID

BLANKS = {"", "na", "n/a", "nan", "null", "inf", "#n/a", "#div/0!", "#ref!", "#value!", "?", "-"}
# A class's index or another whole number; a list of those; a fraction; one value for each class.
Form = Literal["whole", "list", "fraction", "vector"]


@dataclass
class Labels:
    """The label of each entry of a table's `Rows`. `refusals` says why an entry has none."""

    form: Form
    classes: list[str] | None
    refusals: dict[int, str] = field(default_factory=dict)
    _values: "array.array[float]" = field(default_factory=lambda: array.array("d"))
    _starts: "array.array[int]" = field(default_factory=lambda: array.array("q", [0]))

    def add(self, values: list[float], refusal: str = "") -> None:
        if refusal:
            self.refusals[len(self._starts) - 1] = refusal
        self._values.extend(values)
        self._starts.append(len(self._values))

    def __getitem__(self, code: int) -> list[float]:
        return self._values[self._starts[code] : self._starts[code + 1]].tolist()


@dataclass
class _Survey:
    """What holds for all the entries."""

    numbers: int = 0
    names: int = 0
    is_whole: bool = True
    is_binary: bool = True
    may_be_thousands: bool = True
    shortest: str = "9" * 9
    longest: str = ""
    padded: str = ""  # the longest whole number with a leading zero
    widths: set[int] = field(default_factory=set)  # in cells
    lengths: set[int] = field(default_factory=set)  # in words

    @property
    def is_numeric(self) -> bool:
        return bool(self.numbers) and not self.names

    @property
    def has_columns(self) -> bool:
        return len(self.widths) == 1 and 1 not in self.widths

    def add(self, cells: list[str], words: list[str]) -> None:
        self.widths.add(len(cells))
        self.lengths.add(len(words))
        for word in words:
            if is_number(word):
                value, self.numbers = float(word), self.numbers + 1
                self.is_whole &= value.is_integer() and abs(value) < 2**53
                self.padded = max(self.padded, word if word[0] == "0" and word[1:].isdecimal() else "", key=len)
                self.is_binary &= abs(value) <= 1
                self.may_be_thousands = self.may_be_thousands and bool(re.fullmatch(r"\d{1,3}(?:\.\d{3})?", word))
                self.shortest, self.longest = min(self.shortest, word, key=len), max(self.longest, word, key=len)
            elif word.lower() not in BLANKS:
                self.names += 1


def interpret(rows: Rows, report: Report, is_lst: bool = False) -> Labels:
    options, cut, survey = report.options, choose_cutter(rows, report), _Survey()
    for cells in rows.entries():
        survey.add(cells, _words(cells, cut))
    is_list = max(survey.lengths, default=0) > 1
    is_list |= rows.delimiter == LIST_MARK and any(LIST_MARK in "".join(cells) for cells in rows.entries())
    if survey.has_columns and rows.headings and 0 < 2 * survey.names < survey.numbers:  # a few cells are mistyped
        return _vectors(rows, cut, options, has_columns=True)
    if not survey.is_numeric or _are_codes(rows, survey, report):
        is_one_name = rows.delimiter == " " and not rows.headings and options.label_separator is None
        return _names(rows, cut, is_list and not is_one_name, is_one_name, report)
    _check_numbers(rows, survey, report)
    is_ticked = rows.files[0].name.lower() == ROBOFLOW_TABLE and bool(rows.headings)
    if is_ticked or _is_vector(rows, survey, is_list, is_lst):
        return _vectors(rows, cut, options, survey.has_columns or is_ticked)
    fills_a_width = len(survey.padded) <= len(survey.shortest) and len(survey.longest) <= len(survey.padded) + 1
    if survey.padded and not fills_a_width:
        report.doubt(
            f"In {rows.files[0]}, {survey.padded} would be the number {int(survey.padded)}, and its zeros may count. "
            "If the labels are classes, put a letter before each.",
            {"To keep them as text": ["--label-column", "none"], "If they are numbers": ["--on-doubt", "note"]},
        )
    blank = [] if options.missing_label is None or is_list else [float(options.missing_label)]
    is_whole = survey.is_whole and all(value.is_integer() for value in blank)
    labels = Labels("list" if is_list else "whole" if is_whole else "fraction", None)
    for cells in rows.entries():
        values = [float(word) for word in _words(cells, cut) if is_number(word)] or blank
        labels.add(values, "" if values or is_list else "it has no label")
    if labels.form == "whole" and rows.headings and plain(rows.headings[0]) not in LABEL_HEADINGS:
        check_repeats(survey.numbers, len(rows), survey.longest, _key_of(rows), rows.files[0], report, are_names=False)
    return labels


def _are_codes(rows: Rows, survey: _Survey, report: Report) -> bool:
    """Whether the numbers are classes' names: -1 beside 1 and no other, or a class such as 1.10."""
    if report.options.is_literal or survey.lengths != {1}:
        return False
    if not survey.is_whole:
        return len(rows.headings) == 1 and plain(rows.headings[0]).startswith(("class", "category"))
    first = {cell for cells in itertools.islice(rows.entries(), 3) for cell in cells}
    return first == {"-1", "1"} or "-1" in report.known_classes


def _check_numbers(rows: Rows, survey: _Survey, report: Report) -> None:
    if not survey.is_whole and survey.may_be_thousands:
        quoted = (cell for cells in rows.entries() for cell in cells if "," in cell and rows.delimiter == ",")
        if cell := next(quoted, survey.longest if len(survey.shortest) < 4 else ""):
            mark = "comma" if "," in cell else "point"
            cause = f"In {rows.files[0]}, the {mark} in {cell} may mark thousands. If it does, take it out."
            report.doubt(cause, {"If it is a fraction": ["--on-doubt", "note"]})
    are_in_groups = any(all(length % size == 0 for length in survey.lengths) for size in (4, 5))
    is_one_cell = survey.widths == {1} and rows.delimiter != LIST_MARK and rows.files[0].name[-4:].lower() != ".lst"
    if are_in_groups and is_one_cell and survey.is_whole and len(rows) > 3 and len(survey.longest) > 1:
        report.doubt(f"In {rows.files[0]}, {BOXES_IN_CELLS}", {"If they are classes": ["--on-doubt", "note"]})


def _words(cells: list[str], cut: Cutter) -> list[str]:
    return [word for cell in cells for word in cut(cell)]


def _is_vector(rows: Rows, survey: _Survey, is_list: bool, is_lst: bool) -> bool:
    """Whether a row's numbers are one value for each class, and not a list of classes."""
    are_numbered = bool(rows.headings) and all(heading[-1:].isdigit() for heading in rows.headings)  # label1, label2
    if survey.has_columns and not are_numbered:
        return is_list or bool(rows.headings)
    if not is_list:
        return False
    is_even = survey.has_columns or (len(survey.lengths) == 1 and 1 not in survey.lengths)
    return is_lst or not survey.is_whole or (survey.is_binary and is_even)


def _vectors(rows: Rows, cut: Cutter, options: SourceOptions, has_columns: bool) -> Labels:
    labels = Labels("vector", rows.headings if has_columns and rows.headings else None)
    missing = None if options.missing_label is None else float(options.missing_label)
    for cells in rows.entries():
        words = [word for cell in cells for word in cut(cell) or [""]] if has_columns else _words(cells, cut)
        values = [float(word) if is_number(word) else missing for word in words]
        if has_columns and len(values) != len(cells):
            labels.add([], "one of its cells has several values")
        elif odd := [word for word in words if not is_number(word) and word.lower() not in BLANKS]:
            labels.add([], f"its value {some(odd[:1])} is not a number")
        elif None in values:
            labels.add([], "one of its values is missing. Say what that means with --missing-label, such as 0 or nan")
        else:
            labels.add([value for value in values if value is not None])
    return labels


def _names(rows: Rows, cut: Cutter, is_list: bool, is_one_name: bool, report: Report) -> Labels:
    """With `is_one_name`, a row's words are one name with spaces."""

    def entries() -> Iterator[list[str]]:
        found = (_words(cells, cut) for cells in rows.entries())
        return ([" ".join(words)] if words and is_one_name else words for words in found)

    every = {name for names in entries() for name in names}
    blanks = set() if report.options.is_literal else (every & MISSING) - report.known_classes
    labels = Labels("list" if is_list else "whole", classes := sorted(every - blanks))
    index_of: Callable[[str], float] = {name: index for index, name in enumerate(classes)}.__getitem__
    for names in entries():
        known = [name for name in names if name not in blanks]
        labels.add(list(map(index_of, known)), "" if known or (is_list and not names) else "it has no label")
    if blanks and report.options.on_error != "skip":
        count = sum(code in labels.refusals for code in rows.codes)
        cause = (
            f"{counted(count, 'image')} of {rows.files[0]} with no label, but {some(sorted(blanks))}, which marks a "
            "missing value."
        )
        choices = {
            "To leave those out": ["--on-error", "skip"],
            "If it is a class, list every class": ["--classes", "FILE"],
        }
        report.doubt(cause, choices)
    if not is_list and not all(map(WNID.fullmatch, classes)):
        check_repeats(len(classes), len(rows), classes[0] if classes else "", _key_of(rows), rows.files[0], report)
    return labels


def _key_of(rows: Rows) -> str:
    """Of the label's column, for --label-column."""
    return rows.headings[0] if rows.headings else "2"
