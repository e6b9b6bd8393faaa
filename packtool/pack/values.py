"""A field's value in a source, beside the one in a pack. A column of numbers may have become text since."""

from typing import Any

import numpy as np


def as_text(value: Any) -> str:
    return "" if value != value else str(value).removesuffix(".0")


def differ(one: Any, other: Any) -> bool:
    if np.ndarray not in (type(one), type(other)):
        if one == other:
            return False
    elif isinstance(one, str) or isinstance(other, str):
        return True
    if isinstance(one, str) or isinstance(other, str):
        return as_text(one) != as_text(other) and not _is_spelled(one, other) and not _is_spelled(other, one)
    one, other = np.ravel(one), np.ravel(other)
    if np.float32 in (one.dtype, other.dtype):
        one, other = one.astype(np.float32), other.astype(np.float32)
    return not np.array_equal(one, other, equal_nan=True)


def _is_spelled(text: Any, number: Any) -> bool:
    """Whether text such as 21.50 or NA is this number."""
    if isinstance(number, str):
        return False
    try:
        return bool(float(text) == number)
    except ValueError:
        return bool(number != number)
