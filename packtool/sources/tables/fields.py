"""A table's column as a field of the pack."""

import itertools
import re
from typing import Any

import numpy as np

from packtool.sources.names import Names
from packtool.sources.tables.sheet import LIST_MARK, SNIFFED_ROWS, WHOLE, is_number, with_a_point
from packtool.sources.tables.table import MISSING

_BLANKS = {"", *MISSING}


class Field:
    """Whole numbers, numbers in which an empty cell is NaN, or text. A JSON list of numbers is an array."""

    def __init__(self, cells: Names, is_text: bool, is_literal: bool) -> None:
        self._cells, self._is_declared_text = cells, is_text
        self._is_list = any(LIST_MARK in cell for cell in cells)
        self._has_decimal_commas = not (is_text or is_literal or self._is_list)
        self._dtype: Any = str if is_text else self._narrowest()
        self._has_decimal_commas &= not self.is_text

    def doubtful_comma(self) -> str | None:
        """A cell such as 1,234, if no other shows that the column's commas are decimal."""
        cells = [cell for cell in self._cells if "," in cell] if self._has_decimal_commas else []
        return cells[0] if cells and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in cells) else None

    def _narrowest(self) -> Any:
        has_fractions = has_long_ids = False
        for word in (word for cell in self._cells for word in self._words(cell)):
            if WHOLE.fullmatch(word):
                has_long_ids |= len(word) > 15  # a float would round it
            elif word in _BLANKS or (is_number(word) and not word.lstrip("+-").isdecimal()):
                has_fractions = True
            else:  # such as 007 or +49
                return str
        if has_fractions:
            return str if has_long_ids else np.float64
        return np.int64

    def odd_cell(self) -> str | None:
        """For a column that looks like numbers and is text: the first cell that is no number. Codes such as 007 are
        text by intent."""
        if not self.is_text or self._is_list or self._is_declared_text:
            return None
        cells = [cell for cell in itertools.islice(self._cells, SNIFFED_ROWS) if cell not in _BLANKS]
        if 2 * sum(bool(re.fullmatch(r"[+-]?\d[\d\s]*[.,]?[\d,]*", cell)) for cell in cells) <= len(cells):
            return None
        return next((cell for cell in self._cells if cell not in _BLANKS and not is_number(cell)), None)

    def has_lost_values(self, rows: list[int]) -> bool:
        """Whether these rows of one image differ, where only the first is kept."""
        return not self.is_text and len({self._cells[row] for row in rows}) > 1

    def _words(self, cell: str) -> list[str]:
        return (
            [word for word in cell.split(LIST_MARK) if word]
            if self._is_list
            else [with_a_point(cell) if self._has_decimal_commas else cell]
        )

    @property
    def is_text(self) -> bool:
        return self._dtype is str

    def of(self, rows: list[int]) -> Any:
        """For the image that these rows name. Several texts become the lines of one."""
        if self.is_text:
            return "\n".join(
                word for cell in dict.fromkeys(self._cells[row] for row in rows) for word in self._words(cell)
            )
        words = self._words(self._cells[rows[0]])
        values = np.array(
            [int(word) if self._dtype is np.int64 else float("nan" if word in _BLANKS else word) for word in words],
            self._dtype,
        )
        return values if self._is_list else values[0]
