"""One key of the rows as a field of the pack."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import SampleError, printable

_TEXT = "text"
_EXACT_IN_A_FLOAT = 2**53


class RowField(NamedTuple):
    """`dtype` is NumPy's, or "text". `blank` stands for a missing number."""

    key: str
    name: str
    dtype: str
    axes: int = 0
    blank: float = math.nan
    is_guessed: bool = False  # it is text only because no value was seen

    def of(self, value: Any) -> Any:
        if self.dtype == _TEXT:
            return "" if value is None else "\n".join(map(str, value)) if isinstance(value, list) else str(value)
        if value is None:
            return np.zeros((0,) * self.axes, self.dtype) if self.axes else self._blank()
        if type(value) is int and self.dtype == "int64" and not self.axes and abs(value) < 2**63:
            return value
        found = numbers_in(value)
        if found is None or (found.size and max(found.ndim, 1) != max(self.axes, 1)):
            raise SampleError(
                f"its {printable(self.key)} is {printable(repr(value)[:40])}, unlike the numbers in the first records. "
                "--columns chooses the fields"
            )
        if not found.size:
            return np.zeros((0,) * max(self.axes, 1), self.dtype)
        is_whole = np.dtype(self.dtype).kind != "f"
        found = found if is_whole and found.dtype.kind == "f" else found.astype(self.dtype)  # a fraction is never cut
        return np.atleast_1d(found) if self.axes else found

    def _blank(self) -> Any:
        is_float = np.dtype(self.dtype).kind == "f"
        return np.array(self.blank, self.dtype if is_float or self.blank == self.blank else np.float64)


def numbers_in(value: Any) -> Any:
    """A number, or lists of them with even lengths, as an array in which None is NaN. Otherwise None."""
    try:
        found = np.asarray(value)
        if found.dtype == object and not any(
            isinstance(each, str | bytes | int) and _is_long(each) for each in found.flat
        ):
            found = found.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if found.dtype.kind in "biuf" and found.dtype.itemsize <= 8 and found.ndim <= 8 else None


def _is_long(value: str | bytes | int) -> bool:
    """Whether a float would not keep it."""
    return not isinstance(value, int) or abs(value) > _EXACT_IN_A_FLOAT


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(each, str) for each in value) and not any(isinstance(each, list | dict) for each in value)
    return isinstance(value, str) or (type(value) is int and abs(value) >= 2**63)


def field_for(key: str, name: str, values: Sequence[Any], example: Any = None) -> RowField | None:
    """From some of the key's values, and an `example` of the type that the format declares. None if no field can hold
    them. One that is always empty is text."""
    seen = [value for value in values if value is not None]
    typical = seen if example is None else [example]
    if any(isinstance(value, dict | bytes) for value in typical):
        return None
    if not typical or any(map(_is_text, typical)):
        return RowField(key, name, _TEXT, is_guessed=not typical)
    arrays = [numbers_in(value) for value in (*typical, *seen)]
    if any(array is None for array in arrays):
        return None
    typed = arrays[: len(typical)]
    typed = [array for array in typed if array.size] or typed
    dtype = np.result_type(*{array.dtype for array in typed}).newbyteorder("=")
    axes = max(array.ndim for array in typed)
    has_long_ids = dtype == np.int64 and any(array.size and np.abs(array).max() > _EXACT_IN_A_FLOAT for array in arrays)
    return RowField(key, name, dtype.name, axes, -1 if has_long_ids else math.nan)  # NaN would round the others
