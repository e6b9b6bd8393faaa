"""Gives sides to samples that have none yet, so that each stratum stays near its shares."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.kernel.draws import permutation
from packtool.read.sides.strata import Strata


def units_of(*ties: Array) -> Array:
    """For each sample, the first one that it is tied to, also by way of others. Equal values in an array are a tie."""
    units, codes = np.arange(len(ties[0])), [np.unique(each, return_inverse=True)[1] for each in ties]
    while True:
        before = units.copy()
        for own in codes:
            firsts = np.full(len(units), len(units))
            np.minimum.at(firsts, own, units)
            np.minimum.at(units, units.copy(), firsts[own])
            while not np.array_equal(units[units], units):
                units = units[units]
        if np.array_equal(before, units):
            return units


def is_parted(ties: Array, sides: Array) -> Array:
    """For each sample, whether another with its value of `ties` is on another side."""
    _, firsts, codes = np.unique(ties, return_index=True, return_inverse=True)
    return np.isin(codes, codes[sides != sides[firsts][codes]])


class Balance:
    """How many samples of each stratum the sides have so far."""

    def __init__(self, shares: Sequence[float]) -> None:
        self._shares = shares
        self._counts: dict[Any, list[int]] = {}
        self._totals = [0] * len(shares)

    def copy(self) -> "Balance":
        return copy.deepcopy(self)

    def fill(self, sides: Array, units: Array, strata: Strata, key: int) -> None:
        """Count these samples in, and give each unit whose `sides` are -1 the side that lacks it most."""
        counts = [self._counts.setdefault(name, [0] * len(self._shares)) for name in strata.names]
        counts.append(self._totals)  # a stratum more, which all samples are in
        samples = np.r_[strata.samples, np.arange(len(sides))]
        codes, is_free = np.r_[strata.codes, np.full(len(sides), len(strata.names))], sides[samples] < 0
        for code, side, amount in _pairs(codes[~is_free], sides[samples[~is_free]]):
            counts[code][side] += amount
        contents: dict[int, list[tuple[int, int]]] = {}
        for unit, code, amount in _pairs(units[samples[is_free]], codes[is_free]):
            contents.setdefault(unit, []).append((code, amount))
        # A stratum's excess counts in proportion to its size. That of all the samples counts for more, or many tiny
        # strata would each round down and leave nothing held out.
        scales = np.bincount(codes[is_free], minlength=len(counts)) + np.array(list(map(sum, counts)), float)
        scales[-1] /= math.sqrt(len(self._counts) + 1)
        weights, free = (1 / np.maximum(scales, 1e-9)).tolist(), list(contents)
        order = [free[at] for at in permutation(key, len(free)).tolist()]
        order.sort(key=lambda unit: -contents[unit][-1][1].bit_length())  # small ones come last, to even things out
        side_of = np.full(len(sides), -1)
        for at, unit in enumerate(order):
            side_of[unit] = side = self._neediest(contents[unit], counts, weights, len(order) - at)
            for code, amount in contents[unit]:
                counts[code][side] += amount
        np.copyto(sides, side_of[units], where=sides < 0)

    def _neediest(
        self, content: list[tuple[int, int]], counts: list[list[int]], weights: list[float], left: int
    ) -> int:
        """The side that leaves the least squared excess. The last units go to sides that would else stay empty."""
        choices: Sequence[int] = range(len(self._shares))
        if self._totals.count(0) >= left:
            choices = [side for side in choices if not self._totals[side]]
        terms = [(counts[code], sum(counts[code]) + amount, amount * weights[code]) for code, amount in content]

        def excess(side: int) -> float:
            return math.fsum([(own[side] - self._shares[side] * total) * weight for own, total, weight in terms])

        return min(choices, key=excess)


def _pairs(firsts: Array, seconds: Array) -> list[tuple[int, int, int]]:
    """Each pair that occurs, in order, with its count."""
    width = int(seconds.max(initial=0)) + 1
    pairs, amounts = np.unique(firsts * width + seconds, return_counts=True)
    return list(zip((pairs // width).tolist(), (pairs % width).tolist(), amounts.tolist(), strict=True))
