"""`dataset.split`: which samples are held out.

Samples are moved in *groups*, and counted by *strata*. Without `group` each sample is a group of its own.
"""

import itertools
import math
import numbers
from typing import Any

import numpy as np

from packtool.errors import OptionError, warn, whole_number
from packtool.pixels import Array
from packtool.pixels.draws import Purpose, key_of, permutation
from packtool.read.shares import apportioned

_BINS, _MOST_FLOAT_STRATA = 10, 20
_TRIED_GROUPS, _MOST_TRIES, _MOST_PASSES = 2000, 20, 8


def split(count: int, fraction: Any, stratify: Any, group: Any, seed: Any) -> tuple[Array, Array]:
    if not isinstance(fraction, numbers.Real) or not 0 < float(fraction) < 1:
        raise OptionError(f"split takes the part to hold out, between 0 and 1, such as 0.2, not {fraction!r}.")
    fraction, key = float(fraction), key_of(whole_number("seed", seed, 0), Purpose.SPLIT)
    samples, strata = _strata(stratify, count)
    groups = np.arange(count) if group is None else _codes(_one_for_each("group", group, count))
    if groups.max() == 0:
        raise OptionError(f"There is only one {'sample' if group is None else 'group'}, so there is nothing to split.")
    if group is None and np.array_equal(samples, groups):
        is_held = _by_quota(strata, fraction, key)
    else:
        is_held = _by_groups(groups, samples, strata, fraction, key)[groups]
    held = int(is_held.sum())
    if abs(held - fraction * count) > 1 + 0.25 * count * min(fraction, 1 - fraction):
        warn(f"The groups are so few or so uneven that {held / count:.0%} is held out, and not {fraction:.0%}.")
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _one_for_each(name: str, values: Any, count: int) -> Array:
    try:
        found = np.asarray(values)
    except ValueError:  # lists of several lengths
        found = np.empty(0)
    if found.shape != (count,):
        raise OptionError(f"{name} must name a field with one value a sample, or have a value for each of {count:,}.")
    return found


def _codes(values: Array) -> Array:
    """Equal values get one number. So do all the missing ones."""
    return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]


def _strata(values: Any, count: int) -> tuple[Array, Array]:
    """Pairs of a sample and a stratum that it is in. With several labels, a sample is in several."""
    if values is None:
        return np.arange(count), np.zeros(count, np.int64)
    if isinstance(values, np.ndarray) and values.ndim == 2 and len(values) == count:
        if values.dtype.kind in "fb" or np.isin(values, (0, 1)).all():  # a value for each class
            samples, strata = np.nonzero(values > 0)
            return samples, strata
        values = list(values)
    if isinstance(values, list) and len(values) == count and all(np.ndim(each) == 1 for each in values):
        return np.repeat(np.arange(count), list(map(len, values))), _codes(np.concatenate(values))
    values = _one_for_each("stratify", values, count)
    codes = _codes(values)
    if values.dtype.kind == "f" and codes.max() >= _MOST_FLOAT_STRATA:  # a measurement, such as an age
        edges = np.nanquantile(values, np.arange(1, _BINS) / _BINS, method="lower")
        codes = _codes(np.where(np.isnan(values), _BINS, edges.searchsorted(values)))
    return np.arange(count), codes


def _by_quota(strata: Array, fraction: float, key: int) -> Array:
    """For each sample, whether it is held out. Each stratum gives its part, to within one sample."""
    count, shuffled_names = len(strata), permutation(key_of(key, 0), int(strata.max()) + 1)
    strata = shuffled_names[strata]  # so that it is not always the first ones that are rounded up
    sizes, order = np.bincount(strata), permutation(key_of(key, 1), count)
    order = order[np.argsort(strata[order], kind="stable")]
    quotas = apportioned(min(max(round(fraction * count), 1), count - 1), sizes)
    is_held = np.empty(count, bool)
    is_held[order] = np.arange(count) - np.repeat(sizes.cumsum() - sizes, sizes) < np.repeat(quotas, sizes)
    return is_held


def _by_groups(groups: Array, samples: Array, strata: Array, fraction: float, key: int) -> Array:
    """For each group, whether it is held out. With few groups, the best of several tries is kept."""
    count, everyone = int(groups.max()) + 1, int(strata.max(initial=-1)) + 1  # a stratum more, which all samples are in
    owners, strata = np.r_[groups[samples], groups], np.r_[strata, np.full(len(groups), everyone)]
    pairs, amounts = np.unique(owners * (everyone + 1) + strata, return_counts=True)
    members = list(zip((pairs % (everyone + 1)).tolist(), amounts.tolist(), strict=True))
    starts = (pairs // (everyone + 1)).searchsorted(np.arange(count + 1)).tolist()
    contents = [members[start:end] for start, end in itertools.pairwise(starts)]
    totals = np.bincount(strata).tolist()
    tries = min(_TRIED_GROUPS // count + 1, _MOST_TRIES)
    orders = (permutation(key_of(key, attempt), count).tolist() for attempt in range(tries))
    return np.array(min((_balanced(contents, totals, fraction, order) for order in orders), key=lambda t: t[0])[1])


def _balanced(
    contents: list[list[tuple[int, int]]], totals: list[int], fraction: float, order: list[int]
) -> tuple[float, list[bool]]:
    """Begins with groups drawn at random, and moves one across wherever that brings the strata nearer their parts.

    `contents` has each group's strata, with its count of samples in each. Gives the error that is left, and the sides.
    """
    is_held, excess = [False] * len(order), [-fraction * total for total in totals]
    # A stratum's squared excess counts in proportion to its size. The last, of all the samples, counts for more, or
    # many tiny strata would each round down and leave nothing held out.
    scales = [*totals[:-1], totals[-1] / math.sqrt(len(totals))]

    def move(group: int) -> None:
        for stratum, amount in contents[group]:
            excess[stratum] += -amount if is_held[group] else amount
        is_held[group] = not is_held[group]

    held = min(max(round(fraction * len(order)), 1), len(order) - 1)
    for group in order[:held]:
        move(group)
    for _ in range(_MOST_PASSES):
        has_moved = False
        for group in order:
            sign = -1 if is_held[group] else 1
            change = math.fsum(n * (n + 2 * sign * excess[each]) / scales[each] for each, n in contents[group])
            if change < -1e-12 and 0 < held + sign < len(order):
                move(group)
                held, has_moved = held + sign, True
        if not has_moved:
            break
    return math.fsum(each * each / scale for each, scale in zip(excess, scales, strict=True) if scale), is_held
