"""A text file with a label on each line, in the order of an array's images."""

from collections.abc import Collection
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.sources.files.text import Malformed, lines_of, read_text
from packtool.sources.formats.arrays.npy import StoredArray
from packtool.sources.tables.sheet import is_number
from packtool.storage.place import Place


class ListedLabels(StoredArray):
    """Numbers if all are, and otherwise names."""

    def __init__(self, place: Place, limit_bytes: int) -> None:
        super().__init__(place)
        try:
            lines = [line.strip().strip('"') for line in lines_of(read_text(place, limit_bytes).strip())]
            if odd := next((at for at, line in enumerate(lines, 1) if not line or set(line) & set(",;\t")), None):
                raise Malformed(f"line {odd:,}", "it should hold one label, and no other column")
        except Malformed as error:
            raise error.fatal(place) from None
        self._set(lines)

    def _set(self, lines: list[str]) -> None:
        self._lines = lines
        self._values = np.array(lines, float if all(map(is_number, lines)) else str)
        self.shape, self.dtype = self._values.shape, self._values.dtype

    def drop_heading(self, counts: Collection[int]) -> None:
        """If that leaves one of these counts of images. A heading is no label of any image."""
        first, *others = self._lines
        if len(self) not in counts and len(others) in counts and (first not in others or first == "0"):
            self._set(others)

    def __getitem__(self, at: Any) -> Array:
        return np.asarray(self._values[at])
