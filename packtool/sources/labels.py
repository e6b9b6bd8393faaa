"""What the cells of a label table mean: class names or numbers, one or several, or a vector of values."""

import collections
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import some, warn
from packtool.pack.place import Place
from packtool.sources.base import Fault
from packtool.sources.names import composed
from packtool.sources.tables import TRUTHS, Row, Table, is_number
from packtool.sources.text import Malformed

WNID = re.compile(r"n\d{8}")
_BLANKS = {"", "na", "n/a", "nan", "null", "inf", "#n/a", "#div/0!", "#ref!", "#value!", "?", "-"}


class Label(NamedTuple):
    line: int
    reference: str
    value: Any


class Labels(NamedTuple):
    """Each value is a class index or number, a tuple of those if `is_multi`, or a vector."""

    file: Place
    labels: list[Label]
    classes: list[str] | None
    is_multi: bool = False
    faults: tuple[Fault, ...] = ()


def interpret(file: Place, table: Table, separator: str | None, is_lst: bool) -> Labels:
    faults = []

    def refuse(row: Row, cause: str) -> None:
        faults.append(Fault(file, f"line {row.line:,}", row.reference, cause))

    for row in table.rows:
        if row.cells is None:
            refuse(row, "it does not have the columns that the other lines have")
    rows = [(row, row.cells) for row in table.rows if row.cells is not None]
    cut = _cutter(file, table, {cell for _, cells in rows for cell in cells}, separator)
    if len(table.headings) > 1 and all(cell.lower() in (*TRUTHS, "", "0", "1") for cell in cut):
        cut = {cell: [TRUTHS.get(cell.lower(), cell)] * bool(cell) for cell in cut}
    split = [(row, [word for cell in cells for word in cut[cell]]) for row, cells in rows]
    words = {word for pieces in cut.values() for word in pieces}
    numeric = any(map(is_number, words)) and all(is_number(word) or word.lower() in _BLANKS for word in words)
    if table.delimiter == " " and not table.headings and not numeric and separator is None:
        split = [(row, [" ".join(found)] if found else []) for row, found in split]  # a name with spaces
        words = {word for _, found in split for word in found}
    if numeric:
        split = [(row, [word for word in found if is_number(word)]) for row, found in split]
    is_whole = numeric and all(
        float(word).is_integer() and abs(float(word)) < 2**53 for word in words if is_number(word)
    )
    widths = collections.Counter(len(cells) for _, cells in rows)
    is_multi = any(len(found) > 1 for _, found in split)
    has_columns = len(widths) == 1 and 1 not in widths
    is_vector = numeric and is_multi and (is_lst or not is_whole or _are_values(table, split, has_columns))
    if (
        numeric
        and not is_whole
        and all(re.fullmatch(r"\d{1,3}(?:\.\d{3})?", word) for word in words)
        and min(map(len, words)) < 4
    ):
        warn(f"{file}: {max(words, key=len)} is taken as a fraction. If the point marks thousands, take it out.")
    classes = None if numeric else _class_names(file, words)
    index_of = {name: index for index, name in enumerate(classes or ())}
    labels = []
    for row, found in split:
        if is_vector and not is_lst and has_columns and len(found) not in widths:
            refuse(row, "one of its values is missing")
        elif is_vector:
            labels.append(Label(row.line, row.reference, np.array(found, np.float64).astype(np.float32)))
        elif not found and not is_multi:
            refuse(row, "it has no label")
        else:
            values = [
                int(float(word)) if is_whole else np.float32(word) if numeric else index_of[word] for word in found
            ]
            labels.append(Label(row.line, row.reference, tuple(dict.fromkeys(values)) if is_multi else values[0]))
    if is_vector and len(table.headings) > 1:
        classes = table.headings
    return Labels(
        file, labels, classes, is_multi and not is_vector, tuple(sorted(faults, key=lambda fault: len(fault.spot)))
    )


def _are_values(table: Table, split: list[tuple[Row, list[str]]], has_columns: bool) -> bool:
    """Whether several whole numbers are one value for each class, and not a list of classes."""
    is_binary = all(abs(float(word)) <= 1 for _, found in split for word in found)
    if has_columns:  # label1 and label2 hold classes
        return is_binary or not table.headings or not all(heading[-1:].isdigit() for heading in table.headings)
    return is_binary and len({len(found) for _, found in split}) == 1


def _cutter(file: Place, table: Table, cells: set[str], separator: str | None) -> dict[str, list[str]]:
    """The labels in each cell."""
    if [heading.lower() for heading in table.headings] == ["predictionstring"]:  # Kaggle's ImageNet: class, box, ...
        return {cell: cell.split()[:1] for cell in cells}
    filled = {cell for cell in cells if cell}
    if separator is None and filled and all(re.fullmatch(r"\[.*\]", cell) for cell in filled):  # a list, from pandas
        pattern = r"'([^']*)'|\"([^\"]*)\"|([^\s,'\"]+)"
        return {cell: [composed("".join(found)) for found in re.findall(pattern, cell[1:-1])] for cell in cells}
    decimals = {cell for cell in filled if re.fullmatch(r"[+-]?\d+,\d+", cell)}
    if separator is None and decimals and table.delimiter != "," and all(map(is_number, filled - decimals)):
        if not all(re.search(r",0+$|,\d{4}", cell) for cell in decimals):
            row = next(row for row in table.rows if decimals & set(row.cells or ()))
            raise Malformed(
                f"line {row.line:,}",
                f"{min(decimals & set(row.cells or ()))} may be one number or two labels. "
                "Write the number with a point, or pass --label-separator ,",
            )
        return {cell: [cell.replace(",", ".")] if cell else [] for cell in cells}
    if separator is None:
        marks = "|;" + "".join(mark for mark in ", " if _separates(file, filled, mark))
        pattern = f"[{re.escape(marks)}]"
    else:
        pattern = "(?!)" if separator.lower() in ("none", "") else re.escape(separator)
    return {cell: [composed(word.strip()) for word in re.split(pattern, cell) if word.strip()] for cell in cells}


def _separates(file: Place, cells: set[str], mark: str) -> bool:
    """A space or a comma may be part of one name. It separates where the pieces are numbers, or labels elsewhere."""
    joined = [cell for cell in cells if mark in cell and not re.search("[|;]" if mark == "," else "[|;,]", cell)]
    uses = collections.Counter(word.strip() for cell in joined for word in cell.split(mark) if word.strip())
    if not joined:
        return False
    if all(is_number(word) or word in cells for word in uses) and (len(joined) > 1 or all(map(is_number, uses))):
        return True
    if all(count > 1 or word in cells for word, count in uses.items()) or len(joined) > len(uses):
        warn(
            f"{file}: {some(sorted(joined), 1)} count as one class each. If they hold several, pass "
            f"--label-separator {mark!r}."
        )
    return False


def _class_names(file: Place, words: set[str]) -> list[str]:
    classes = sorted(words)
    spellings = collections.defaultdict(list)
    for name in classes:
        spellings[unicodedata.normalize("NFKC", name).casefold().strip(".,")].append(name)
    if alike := [" and ".join(names) for key, names in spellings.items() if len(names) > 1 and len(key) > 1]:
        warn(f"{file} has classes that differ only in letter case or punctuation, and they stay apart: {some(alike)}.")
    if 0 < len(odd := [name for name in classes if not is_number(name)]) < len(classes) / 2:
        warn(f"{file} has labels that are not numbers ({some(odd)}), so its numbers count as class names too.")
    return classes
