"""How a cell is cut into labels."""

import collections
import itertools
import re
from collections.abc import Callable

from packtool.errors import some
from packtool.sources.names import composed
from packtool.sources.report import Report
from packtool.sources.tables.rows import Rows
from packtool.sources.tables.sheet import LIST_MARK, TRUTHS, is_number, plain, with_a_point
from packtool.sources.tables.table import LABEL_HEADINGS
from packtool.sources.vocabulary import WNID

Cutter = Callable[[str], list[str]]
BOXES_IN_CELLS = (
    "the labels seem to hold boxes. For those, write a line for each box, under filename,xmin,ymin,xmax,ymax,class."
)
_SNIFFED_ENTRIES = 100_000
_LIST_MEMBER = re.compile(r"'([^']*)'|\"([^\"]*)\"|([^\s,'\"]+)")


def choose_cutter(rows: Rows, report: Report) -> Cutter:
    separator = report.options.label_separator
    cells = {cell for entry in itertools.islice(rows.entries(), _SNIFFED_ENTRIES) for cell in entry if cell}
    if [heading.lower() for heading in rows.headings] == ["predictionstring"]:  # Kaggle's: class, box, class, box...
        if not all(WNID.match(cell) for cell in cells):  # ImageNet's boxes are all of one class
            report.doubt(f"In {rows.files[0]}, {BOXES_IN_CELLS}", {"For the first class alone": ["--on-doubt", "note"]})
        return lambda cell: cell.split()[:1]
    if len(rows.headings) > 1 and all(cell.lower() in (*TRUTHS, "0", "1") for cell in cells):
        return lambda cell: [TRUTHS.get(cell.lower(), cell)] if cell else []
    if separator is not None and separator.lower() not in ("none", ""):
        return _at(f"{re.escape(separator)}|{LIST_MARK}")
    decimals = {cell for cell in cells if with_a_point(cell) != cell}
    are_decimals = bool(decimals) and all(map(is_number, cells - decimals)) and rows.delimiter != LIST_MARK
    if (
        are_decimals
        and (_are_surely_decimals(rows, decimals, cells, report) or separator is not None)
        and not (report.options.is_literal and (rows.delimiter == "," or separator))
    ):
        return lambda cell: [with_a_point(cell)] if cell else []
    if separator is not None or rows.delimiter == LIST_MARK:
        return _at(LIST_MARK)
    if cells and all(re.fullmatch(r"\[.*\]", cell) for cell in cells):  # a list, as pandas writes one
        return lambda cell: [composed("".join(found)) for found in _LIST_MEMBER.findall(cell[1:-1])]
    if are_decimals and rows.delimiter != ",":
        code, cell = next(
            (code, cell) for code, entry in enumerate(rows.entries()) for cell in entry if cell in decimals
        )
        fault = rows.fault(rows.codes.index(code), f"{cell} may be one number or two labels.")
        report.stop(
            fault.told(fault.file),
            {"For one number": ["--label-separator", "none"], "For two": ["--label-separator", ","]},
        )
    marks = "|;" + "".join(mark for mark in ", " if _separates(rows, cells, mark, report))
    return _at(f"[{re.escape(marks)}]")


def _at(pattern: str) -> Cutter:
    split = re.compile(pattern).split
    return lambda cell: [composed(word) for piece in split(cell) if (word := piece.strip())]


def _are_surely_decimals(rows: Rows, decimals: set[str], cells: set[str], report: Report) -> bool:
    """As against two labels. No class is numbered 05, a column called score or age holds no list, and lists
    are not all of two."""
    is_a_measure = bool(rows.headings) and not any(
        plain(each) in {*LABEL_HEADINGS} - {"target"} for each in rows.headings
    )
    return (
        is_a_measure
        or (len(cells) > 2 and cells == decimals and rows.delimiter != "," and not report.options.is_literal)
        or any(re.search(r",0\d", cell) for cell in decimals)
        or all(re.search(r",0+$|,\d{4}", cell) for cell in decimals)
    )


def _separates(rows: Rows, cells: set[str], mark: str, report: Report) -> bool:
    """A space or a comma may be part of one name. It separates where the pieces are numbers, or labels elsewhere."""
    joined = sorted(cell for cell in cells if mark in cell and not re.search("[|;]" if mark == "," else "[|;,]", cell))
    uses = collections.Counter(word for cell in joined for word in _words(cell, mark))
    if not joined:
        return False
    if all(is_number(word) or word in cells for word in uses) and (len(joined) > 1 or all(map(is_number, uses))):
        return True
    do_words_recur = all(count > 1 or word in cells for word, count in uses.items()) or len(joined) > len(uses)
    heading = plain(rows.headings[0]) if len(rows.headings) == 1 else ""
    # "sunny field" beside "sunny field river" is tags. "ace of spades" beside "two of spades" is not.
    extended = _count_extended(cells, joined, mark)
    looks_like_tags = len(joined) > 2 and extended >= len(joined) / 2
    has_many_lengths = len({len(_words(cell, mark)) for cell in cells}) > 2
    is_plural, example = heading in ("labels", "classes", "categories"), some(joined, 1)
    if (heading == "tags" and (do_words_recur or extended)) or (is_plural and looks_like_tags and has_many_lengths):
        report.note(f"{rows.files[0]}: {example} count as several labels each. If not, pass --label-separator none.")
        return True
    if looks_like_tags and do_words_recur and (has_many_lengths or heading not in ("label", "class", "category")):
        code = next(code for code, entry in enumerate(rows.entries()) if joined[0] in entry)
        cause = (
            f"{some(joined[:1])} may be one class or several. Pass --label-separator {mark!r}, "
            "or --label-separator none"
        )
        raise rows.fault(rows.codes.index(code), cause).fatal()
    if do_words_recur or looks_like_tags:
        report.note(
            f"{rows.files[0]}: {example} count as one class each. If they hold several, "
            f"pass --label-separator {mark!r}."
        )
    return False


def _words(cell: str, mark: str) -> list[str]:
    return [word.strip() for word in cell.split(mark) if word.strip()]


def _count_extended(cells: set[str], joined: list[str], mark: str) -> int:
    """How many of the joined cells are another cell with one more word."""
    known = {frozenset(_words(cell, mark)) for cell in cells}
    groups = (frozenset(_words(cell, mark)) for cell in joined)
    return sum(any(group - {word} in known for word in group) for group in groups)
