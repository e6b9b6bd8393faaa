"""One rank's part of one epoch: which samples, where they are stored and how each is cropped."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from packtool.pack.opened import Pack
from packtool.pixels.arrays import Array
from packtool.read.look import Look
from packtool.read.order import Order
from packtool.read.steps import Steps

_BLOCK = 4096  # NumPy holds the GIL, and plans this many samples in little more time than it takes for one batch
_KEPT_BLOCKS = 16


class Run(NamedTuple):
    """Consecutive samples of a plan, from its sample `first` on. `placements` may be one row for them all."""

    first: int
    indices: Array
    shards: Array
    offsets: Array
    values: Array
    placements: Array

    def placement(self, at: int) -> Array:
        return self.placements if len(self.placements) == 1 else self.placements[at : at + 1]


class Plan:
    """Nothing is worked out until a thread asks for it, so that the training loop never waits for a shuffle."""

    def __init__(self, pack: Pack, order: Order, look: Look, epoch: int, steps: Steps, rank: int) -> None:
        self.pack, self.order, self.look, self.epoch, self.steps, self.rank = pack, order, look, epoch, steps, rank
        self.batches = steps.count(rank)
        self._lock = threading.RLock()
        self._indices: Array | None = None
        self._blocks: dict[int, Run] = {}

    @property
    def indices(self) -> Array:
        if self._indices is None:
            with self._lock:
                if self._indices is None:
                    indices = self.order.of_rank(self.epoch, self.steps.start, self.rank, self.steps.world_size)
                    self._indices = indices[: self.steps.taken(self.batches, self.rank)]
        return self._indices

    def runs(self, first: int, end: int) -> Iterator[Run]:
        while first < end:
            block = self._blocks.get(first // _BLOCK) or self._block(first // _BLOCK)
            part = slice(first - block.first, end - block.first)
            placements = block.placements if len(block.placements) == 1 else block.placements[part]
            indices, shards = block.indices[part], block.shards[part]
            yield Run(first, indices, shards, block.offsets[part], block.values[part], placements)
            first = block.first + _BLOCK

    def _block(self, number: int) -> Run:
        with self._lock:
            if number not in self._blocks:
                first, steps = number * _BLOCK, self.steps
                indices = self.indices[first : first + _BLOCK]
                positions = steps.start + self.rank + np.arange(first, first + len(indices)) * steps.world_size
                placements = self.look.placements(self.pack, indices, positions, self.order.seed, self.epoch)
                if len(self._blocks) == _KEPT_BLOCKS:
                    del self._blocks[next(iter(self._blocks))]
                self._blocks[number] = Run(first, indices, *self.pack.locate(indices), placements)
            return self._blocks[number]
