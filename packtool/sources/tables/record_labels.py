"""One key of the rows, or several, as the label."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from packtool.errors import SampleError, SourceError, printable
from packtool.sources.names import composed
from packtool.sources.splits import ClassName
from packtool.sources.tables.record_fields import numbers_in

UNLABELLED = -1


class RowLabel(NamedTuple):
    """`missing` is --missing-label. With `name_key`, the label is a number whose class that key names."""

    keys: tuple[str, ...]
    form: Literal["number", "fraction", "name", "numbers", "names", "vector"]
    missing: float | None = None
    name_key: str | None = None

    def of(self, values: dict[str, Any]) -> Any:
        if len(self.keys) > 1:
            return self._vector([values.get(key) for key in self.keys])
        (key,) = self.keys
        if key not in values and self.missing is None:
            raise SampleError(f"it has no {printable(key)}. --missing-label -1 would keep it without a label")
        value = values.get(key)
        if self.form == "vector":
            return self._vector(value)
        is_a_late_list = isinstance(value, list) and self.form != "fraction" and not self.name_key  # after lists of one
        if self.form in ("numbers", "names") or is_a_late_list:
            listed = [] if value is None else value if isinstance(value, list) or np.ndim(value) else [value]
            if self.form in ("name", "names"):
                return [_class_name(each) for each in listed if each is not None]
            return self._checked(listed, 1, "iub" if len(listed) else "iuf").astype(np.int64)
        if self.form == "fraction":
            return self._vector([value])[0]
        if value is None or value != value or (isinstance(value, str) and not value.strip()):  # pandas writes NaN
            return self._number(UNLABELLED if self.missing is None or self.form == "name" else self.missing)
        if self.name_key:
            return self._named_number(int(self._number(value)), values.get(self.name_key))
        return _class_name(value) if self.form == "name" else self._number(value)

    def _named_number(self, number: int, name: Any) -> ClassName | int:
        return UNLABELLED if number == UNLABELLED else ClassName(number, str(name or number))

    def _checked(self, value: Any, axes: int, kinds: str = "biuf") -> Any:
        found = numbers_in(value)
        if found is None or found.ndim != axes or found.dtype.kind not in kinds:
            expected = "lists of numbers" if axes else "numbers"
            raise SampleError(f"its label is {printable(repr(value)[:40])}, and the first records have {expected}")
        return found

    def _number(self, value: Any) -> Any:
        if type(value) is int and abs(value) < 2**63:
            return value
        found = self._checked(value, 0)
        return int(found) if float(found).is_integer() and abs(found) < 2**53 else np.float32(found)

    def _vector(self, value: Any) -> Any:
        if value is None or (isinstance(value, list) and None in value):
            if self.missing is None or value is None:
                raise SampleError("one of its labels is missing. Say what that means with --missing-label, such as 0")
            value = [self.missing if each is None else each for each in value]
        return self._checked(value, 1).astype(np.float32)


def _class_name(value: Any) -> ClassName:
    """Names that are numbers sort as numbers."""
    if isinstance(value, list | dict | bytes):
        raise SampleError(f"its label is {printable(repr(value)[:40])}, and the first records have a class's name")
    name = composed(str(value)).strip()
    return ClassName(int(name) if name.isdecimal() and len(name) < 10 else -1, name)


def label_for(
    keys: Sequence[str], seen: Sequence[Any], are_indices: bool, missing: str | float | None, where: object
) -> RowLabel:
    """From some values of the first key. `are_indices` says that a list of 0 and 1 is not one value for each class."""
    rule = RowLabel(tuple(keys), "vector", None if missing is None else float(missing))
    values = [value for value in seen if value is not None]
    lists = [value for value in values if isinstance(value, list) or getattr(value, "ndim", 0) > 0]
    items = [each for value in values for each in (value if isinstance(value, list) else [value]) if each is not None]
    if len(keys) > 1:
        return rule
    if any(isinstance(each, str) for each in items):
        return rule._replace(form="names" if lists else "name")
    arrays = [numbers_in(value) for value in values]
    if any(array is None or array.ndim > 1 for array in arrays):
        raise SourceError(f"{where}: {printable(keys[0])} holds neither numbers nor names, so it can't be the label.")
    if not lists:
        return rule._replace(form="fraction" if any(np.isfinite(array) and array % 1 for array in arrays) else "number")
    has_fractions = any(array.size and array.dtype.kind == "f" for array in arrays)
    is_even = len({array.shape for array in arrays}) == 1 and math.prod(arrays[0].shape) > 1
    is_binary = is_even and all(np.abs(array).max() <= 1 for array in arrays)
    return rule if not are_indices and (has_fractions or is_binary) else rule._replace(form="numbers")
