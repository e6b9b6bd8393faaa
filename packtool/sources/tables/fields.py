"""A table's column as a field of the pack."""

import re
from typing import Any

import numpy as np

from packtool.sources.names import Names
from packtool.sources.tables.sheet import LIST_MARK, is_number

_WHOLE = re.compile(r"-?(?:0|[1-9]\d{0,17})", re.ASCII)


class Field:
    """Whole numbers, numbers in which an empty cell is NaN, or text. A JSON list of numbers is an array."""

    def __init__(self, cells: Names) -> None:
        self._cells = cells
        self._is_list = any(LIST_MARK in cell for cell in cells)
        self._dtype: Any = np.int64
        for cell in cells:
            for word in self._words(cell):
                if _WHOLE.fullmatch(word):
                    continue
                if word not in ("", "nan") and (not is_number(word) or word.isdecimal()):  # 007 is an id
                    self._dtype = str
                    return
                self._dtype = np.float64

    def _words(self, cell: str) -> list[str]:
        return [word for word in cell.split(LIST_MARK) if word] if self._is_list else [cell]

    @property
    def is_text(self) -> bool:
        return self._dtype is str

    def of(self, rows: list[int]) -> Any:
        """For the image that these rows name. Several texts become the lines of one."""
        if self.is_text:
            return "\n".join(dict.fromkeys(word for row in rows for word in self._words(self._cells[row])))
        words = self._words(self._cells[rows[0]])
        values = np.array(
            [int(word) if self._dtype is np.int64 else float(word or "nan") for word in words], self._dtype
        )
        return values if self._is_list else values[0]
