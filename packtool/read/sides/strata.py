"""What `stratify` and `group` say of each sample, as numbers."""

from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError
from packtool.pack.values import as_text

_BINS, _MOST_FLOAT_STRATA = 10, 20


class Strata(NamedTuple):
    """Pairs of a sample and the code of a stratum that it is in. With several labels, a sample is in several."""

    samples: Array
    codes: Array
    names: list[Any]  # for each code, what is the same for that stratum among other samples

    def has_one_for_each(self, count: int) -> bool:
        return np.array_equal(self.samples, np.arange(count))


def one_for_each(name: str, values: Any, count: int) -> Array:
    try:
        found = np.asarray(values)
    except ValueError:  # lists of several lengths
        found = np.empty(0)
    if found.shape != (count,):
        raise OptionError(f"{name} must name a field with one value a sample, or have a value for each of {count:,}.")
    return found


def _distinct(values: Array) -> tuple[Array, Array]:
    """The values that occur, and each one's number among those. All the missing ones are one value."""
    return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)


def codes_of(*parts: Array) -> Array:
    """Of these values end to end. An append may have turned a column of whole numbers into floats or text."""
    if len({part.dtype.kind for part in parts}) > 1:
        parts = tuple(np.array(list(map(as_text, part.tolist())), object) for part in parts)
    return _distinct(np.concatenate(parts))[1]


def strata_of(values: Any, count: int) -> Strata:
    if values is None:
        return Strata(np.arange(count), np.zeros(count, np.int64), [None])
    if isinstance(values, np.ndarray) and values.ndim == 2 and len(values) == count:
        if values.dtype.kind in "fb" or np.isin(values, (0, 1)).all():  # a value for each class
            samples, codes = np.nonzero(values > 0)
            return Strata(samples, codes, list(range(values.shape[1])))
        values = list(values)
    if isinstance(values, list) and len(values) == count and all(np.ndim(each) == 1 for each in values):
        names, codes = _distinct(np.concatenate(values))
        return Strata(np.repeat(np.arange(count), list(map(len, values))), codes, list(map(as_text, names.tolist())))
    values = one_for_each("stratify", values, count)
    names, codes = _distinct(values)
    if values.dtype.kind == "f" and len(names) > _MOST_FLOAT_STRATA:  # a measurement, such as an age
        edges = np.nanquantile(values, np.arange(1, _BINS) / _BINS, method="lower")
        tenths, codes = _distinct(np.where(np.isnan(values), _BINS, edges.searchsorted(values)))
        return Strata(np.arange(count), codes, tenths.tolist())
    return Strata(np.arange(count), codes, list(map(as_text, names.tolist())))
