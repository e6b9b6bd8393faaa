"""The sides of a pack's first samples, before twins are brought together.

Every release must give the same ones for a seed, or upgrading would move held-out samples into training.
"""

import itertools
import math

import numpy as np

from packtool.arrays import Array
from packtool.kernel.draws import key_of, permutation
from packtool.read.shares import apportioned
from packtool.read.sides.strata import Strata

_TRIED_GROUPS, _MOST_TRIES, _MOST_PASSES = 2000, 20, 8


def of_split(count: int, strata: Strata, groups: Array | None, fraction: float, key: int) -> Array:
    """1 for a sample that is held out, and 0 for the others."""
    if count == 1 or (groups is not None and not groups.any()):
        return np.zeros(count, np.int64)
    if groups is None and strata.has_one_for_each(count):
        return _by_quota(strata.codes, fraction, key).astype(np.int64)
    groups = np.arange(count) if groups is None else groups
    is_held: Array = _by_groups(groups, strata.samples, strata.codes, fraction, key)[groups]
    return is_held.astype(np.int64)


def of_folds(count: int, strata: Strata, groups: Array | None, folds: int, key: int) -> Array:
    """Each stratum's samples are dealt round the folds. Where they can't go one by one, all are left as -1."""
    sides = np.full(count, -1)
    if groups is None and strata.has_one_for_each(count):
        sides[_in_strata_at_random(strata.codes, key)[1]] = np.arange(count) % folds
    return sides


def _in_strata_at_random(strata: Array, key: int) -> tuple[Array, Array]:
    """The strata's sizes, and the samples of each in turn."""
    shuffled_names = permutation(key_of(key, 0), int(strata.max()) + 1)
    strata = shuffled_names[strata]  # so that it is not always the first ones that are rounded up
    order = permutation(key_of(key, 1), len(strata))
    return np.bincount(strata), order[np.argsort(strata[order], kind="stable")]


def _by_quota(strata: Array, fraction: float, key: int) -> Array:
    """For each sample, whether it is held out. Each stratum gives its part, to within one sample."""
    count, (sizes, order) = len(strata), _in_strata_at_random(strata, key)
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
