"""The random numbers of one step, for many samples at once."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from packtool.arrays import Bools, Doubles, Integers
from packtool.kernel.canvas import PerSample
from packtool.kernel.draws import key_of, uniform

Self = TypeVar("Self", bound="Draws")


class Draws:
    """Each call gives one number for each sample, which depends on the key, its position and the calls before.

    `rows` says which rows of a plan these samples are. A part gets a key of its own, so what it draws, and whether it
    has any samples at all, changes nothing that is drawn after it.
    """

    def __init__(self, key: int, positions: Integers) -> None:
        self.positions, self.rows = positions, np.arange(len(positions))
        self._key, self._calls = key, 0

    def __len__(self) -> int:
        return len(self.rows)

    def next_key(self) -> int:
        self._calls += 1
        return key_of(self._key, self._calls)

    def part(self: Self, chosen: Bools | None = None) -> Self:
        part = object.__new__(type(self))
        vars(part).update(vars(self), _key=self.next_key(), _calls=0)
        if chosen is not None and len(at := chosen.nonzero()[0]) < len(chosen):
            part.positions, part.rows = self.positions.take(at), self.rows.take(at)
        return part

    def by_chance(self: Self, probability: float) -> Self:
        return self.part(self.uniform() < probability)

    def uniform(self, low: PerSample = 0.0, high: PerSample = 1.0) -> Doubles:
        if not isinstance(low, np.ndarray) and not isinstance(high, np.ndarray):
            return uniform(self.next_key(), self.positions, low, high)
        drawn: Doubles = low + (high - low) * uniform(self.next_key(), self.positions)
        return drawn

    def below(self, end: PerSample) -> Integers:
        """Whole numbers from 0 on."""
        return self.uniform(0, end).astype(np.int64)

    def seeds(self) -> Integers:
        return self.below(2**53)

    def signs(self) -> Integers:
        return 2 * self.below(2) - 1

    def choices(self, weights: Sequence[float]) -> Integers:
        totals = np.cumsum(weights)
        chosen: Integers = (totals / totals[-1]).searchsorted(self.uniform(), "right")
        return chosen

    def orders(self, count: int) -> Integers:
        """`count` rows. Each sample's column is a shuffle of the numbers below that."""
        keys, found = [self.uniform() for _ in range(count)], np.empty((count, len(self)), np.int64)
        if count > 8:
            return np.argsort(keys, axis=0, kind="stable")
        for at, own in enumerate(keys):  # NumPy would sort each sample's few numbers by a call of its own
            ranks = sum(other <= own if number < at else other < own for number, other in enumerate(keys))
            found[ranks, np.arange(len(self))] = at
        return found

    def normal(self) -> Doubles:
        drawn: Doubles = np.sqrt(-2 * np.log1p(-self.uniform())) * np.cos(self.uniform(0, 2 * math.pi))
        return drawn

    def beta(self, alpha: float) -> Doubles:
        """Beta(alpha, alpha), which is one gamma's share of two."""
        difference = self.part()._log_gamma(alpha) - self.part()._log_gamma(alpha)
        shares: Doubles = 0.5 + 0.5 * np.tanh(difference / 2)
        return shares

    def dirichlet(self, alpha: float, count: int) -> Doubles:
        """`count` rows of shares that add up to 1."""
        logs = np.array([self.part()._log_gamma(alpha) for _ in range(count)])
        weights = np.exp(logs - logs.max(axis=0))
        shares: Doubles = weights / weights.sum(axis=0)
        return shares

    def _log_gamma(self, shape: float) -> Doubles:
        """Marsaglia and Tsang's method for shape + 1, brought down to `shape`. Logs keep it from underflowing."""
        lowered, mode = np.log1p(-self.uniform()) / shape, shape + 2 / 3
        logs = np.full(len(self), np.nan)
        while np.isnan(logs).any():
            normal = self.normal()
            with np.errstate(all="ignore"):  # a negative cube gives NaN, and is drawn again
                log_cube = 3 * np.log1p(normal / math.sqrt(9 * mode))
                fits = np.log1p(-self.uniform()) < normal**2 / 2 + mode * (1 - np.exp(log_cube) + log_cube)
            logs = np.where(np.isnan(logs) & fits, log_cube, logs)
        drawn: Doubles = logs + lowered + math.log(mode)
        return drawn
