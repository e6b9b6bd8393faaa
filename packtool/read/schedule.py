"""Which samples each step of an epoch has, where they lie and how each is cropped. Nothing here reads a pixel."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from packtool.machine import Ranks
from packtool.pixels import Array
from packtool.pixels.draws import Purpose, key_of, permutation
from packtool.read import Settings

_BLOCK = 8192  # NumPy holds the GIL, and plans this many samples in little more time than it takes for one batch
_KEPT_BLOCKS = 8


@dataclass(frozen=True, eq=False)
class Order:
    """All the samples, once an epoch. sampling.py adds `indices`, `weights`, `shuffle_window` and `repeats`."""

    count: int
    shuffle: bool
    seed: int
    selection: Array | None = None  # the chosen samples' indices
    totals: Array | None = None  # the running sum of their weights
    window: int | None = None
    repeats: int = 1

    def of_epoch(self, epoch: int) -> Array:
        key = key_of(self.seed, epoch, Purpose.ORDER)
        return permutation(key, self.count) if self.shuffle else np.arange(self.count)

    def of_rank(self, epoch: int, start: int, ranks: Ranks) -> Array:
        """The samples at the positions start + rank, start + rank + world_size, ... of an epoch."""
        return np.ascontiguousarray(self.of_epoch(epoch)[start + ranks.rank :: ranks.world_size])


class Run(NamedTuple):
    """Consecutive samples of one rank, from its sample `first` on. `placements` may be one row for them all."""

    first: int
    indices: Array
    locations: Array
    placements: Array


class Schedule:
    """One rank's part of one epoch, from position `start` on. It is a pure function of its arguments.

    A position counts the samples of all ranks, which take turns. Samples are worked out only when a thread asks for
    them, so that the training loop never waits for the next epoch's shuffle.
    """

    def __init__(self, settings: Settings, epoch: int, start: int, ranks: Ranks) -> None:
        self.settings, self.epoch, self.start, self.ranks = settings, epoch, start, ranks
        self.identity = epoch, start, ranks  # for one Reader
        self._full_steps, self._tail = _split_into_steps(settings, start, ranks.world_size)
        self.steps = self._full_steps + len(self._tail)  # of the ranks together
        self.samples = self.samples_before(self.steps)
        has_empty_last_step = self.steps > 0 and self.samples_before(self.steps - 1) == self.samples
        self.batches = self.steps - 1 if has_empty_last_step else self.steps  # of this rank
        self._lock = threading.RLock()
        self._indices: Array | None = None
        self._blocks: dict[int, Run] = {}

    def position(self, step: int) -> int:
        """Where a step begins, which is where the one before it ends."""
        if step <= self._full_steps:
            return self.start + step * self.settings.batch_size * self.ranks.world_size
        return self._tail[step - self._full_steps - 1]

    def samples_before(self, step: int) -> int:
        """How many samples this rank has had before a step."""
        if step <= self._full_steps:
            return step * self.settings.batch_size
        return len(range(self.start + self.ranks.rank, self.position(step), self.ranks.world_size))

    def positions(self, first: int, count: int) -> Array:
        """Of this rank's samples from `first` on."""
        return self.start + self.ranks.rank + np.arange(first, first + count, dtype=np.int64) * self.ranks.world_size

    def spans(self, steps: range) -> list[slice]:
        """Which of this rank's samples each of these steps has."""
        edges = [self.samples_before(step) for step in range(steps.start, steps.stop + 1)]
        return list(map(slice, edges, edges[1:]))

    @property
    def indices(self) -> Array:
        with self._lock:
            if self._indices is None:
                self._indices = self.settings.order.of_rank(self.epoch, self.start, self.ranks)[: self.samples]
            return self._indices

    def run(self, first: int, end: int) -> Run:
        """This rank's samples from `first` up to `end`."""
        pieces, has_one_placement = [], self.settings.spec.has_one_placement
        for number in range(first // _BLOCK, (end - 1) // _BLOCK + 1):
            block = self._blocks.get(number) or self._plan_block(number)
            part = slice(max(first - block.first, 0), end - block.first)
            placements = block.placements if has_one_placement else block.placements[part]
            pieces.append((block.indices[part], block.locations[part], placements))
        if len(pieces) == 1:
            return Run(first, *pieces[0])
        indices, locations, placements = map(np.concatenate, zip(*pieces, strict=True))
        return Run(first, indices, locations, placements[:1] if has_one_placement else placements)

    def _plan_block(self, number: int) -> Run:
        with self._lock:
            if number not in self._blocks:
                if len(self._blocks) == _KEPT_BLOCKS:
                    del self._blocks[next(iter(self._blocks))]
                data, spec, first = self.settings.data, self.settings.spec, number * _BLOCK
                indices = self.indices[first : first + _BLOCK]
                placed = indices[:1] if spec.has_one_placement else indices
                positions = self.positions(first, len(placed))
                placements = spec.placements(data.sizes[placed], positions, self.settings.order.seed, self.epoch)
                self._blocks[number] = Run(first, indices, data.locate(indices), placements)
            return self._blocks[number]


def _split_into_steps(settings: Settings, start: int, world_size: int) -> tuple[int, tuple[int, ...]]:
    """How many steps have full batches, and the position at which each of the others ends.

    Every rank gets the same number of steps and every sample is in one, where that can be done. Where it can't, a
    shuffled epoch leaves out the few samples that stand in the way, and an unshuffled one gives some ranks a step more.
    """
    count, batch_size = settings.order.count, settings.batch_size
    full, rest = divmod(count - start, batch_size * world_size)
    if settings.drop_last or not rest:
        return full, ()
    if world_size > 1 and full and batch_size > 1:  # the last full step and the rest become two even steps
        each = batch_size + rest // world_size
        return full - 1, (start + ((full - 1) * batch_size + (each + 1) // 2) * world_size, count)
    return full, (count,) if rest >= world_size or not settings.order.shuffle else ()
