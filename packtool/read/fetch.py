"""Fetches whole shards ahead of their use: from object storage into the cache, or from the disk into memory."""

import collections
import functools
import threading
import weakref
from typing import TYPE_CHECKING

import numpy as np

from packtool.errors import OptionError
from packtool.machine import format_bytes
from packtool.pack.opened import Pack
from packtool.pixels import kernel
from packtool.pixels.arrays import Array
from packtool.read.ahead import Painting
from packtool.read.order import Order
from packtool.read.plan import Plan, Run
from packtool.read.threads import Task, Threads

if TYPE_CHECKING:
    from packtool.pack.cache import Cache

_STREAMS = 8


def _shard_bytes(pack: Pack) -> Array:
    return np.array([shard.file.bytes for shard in pack.manifest.image.shards])


def check_cache(pack: Pack, order: Order, limit_bytes: int, sharers: int) -> bool:
    """Whether the cache holds every shard that is used. Raises if it can't hold those that are in use at one time."""
    sizes, in_turn = _shard_bytes(pack), not order.shuffle and order.totals is None
    if order.selection is not None:
        shards = pack.shard_of(order.selection)
        sizes, in_turn = sizes[np.unique(shards)], in_turn and bool((np.diff(shards) >= 0).all())
    total, largest, limit = int(sizes.sum()), int(sizes.max()), format_bytes(limit_bytes)
    if total <= limit_bytes:
        return True
    fitting = limit_bytes // (largest * sharers)
    if limit_bytes < largest:
        raise OptionError(f"cache_size is {limit}, and one shard of {pack.place} has {format_bytes(largest)}.")
    if not in_turn and (order.window is None or order.window > fitting):
        wanted = f"shuffle_window={order.window} on {sharers} rank(s) here" if order.window else "A global shuffle"
        needed = min(total, order.window * largest * sharers) if order.window else total
        remedy = f", or pass shuffle=True with shuffle_window={max(fitting // 2, 1)}" if fitting else ""
        raise OptionError(
            f"{wanted} needs {format_bytes(needed)} of {pack.place} at once, and the cache holds {limit}. "
            f"Raise cache_size{remedy or ', even for the least shuffle_window'}."
        )
    return False


def fetch(pack: Pack, cache: "Cache | None", number: int) -> Array:
    if cache is None:
        kernel.read_ahead(pack.shards, np.array([[number, 0, pack.shards[number].nbytes]], np.int64))
        return pack.shards[number]
    return pack.shard_in(number, cache.get(pack.place, pack.manifest.image.shards[number].file))


class Fetcher:
    """A shard stays for as long as some epoch holds its task, or for good where the cache has room for them all."""

    def __init__(self, pack: Pack, order: Order, cache: "Cache | None", sharers: int) -> None:
        self._pack, self._cache = pack, cache
        self._sizes: list[int] = _shard_bytes(pack).tolist()
        self._keeps_all = cache is not None and check_cache(pack, order, cache.limit_bytes, sharers)
        if cache is None:
            self._budget_bytes = 2 * (order.window or 1) * max(self._sizes)
        else:
            self._budget_bytes = sum(self._sizes) if self._keeps_all else cache.limit_bytes // sharers
        self._tasks: weakref.WeakValueDictionary[int, Task[Array]] = weakref.WeakValueDictionary()
        self._kept: dict[int, Task[Array]] = {}
        self.threads = Threads(_STREAMS if cache else 2)
        self.lock = threading.Lock()

    def has_room_for(self, number: int) -> bool:
        if self._keeps_all:
            return True
        return bool(sum(self._sizes[each] for each in {number, *self._tasks}) <= self._budget_bytes)

    def start(self, number: int) -> Task[Array]:
        task = self._tasks.get(number)
        if task is None or task.has_failed:
            task = self.threads.submit(Task(functools.partial(fetch, self._pack, self._cache, number)))
            self._tasks[number] = task
            if self._keeps_all:
                self._kept[number] = task
        return task


class ShardSupply:
    """Holds each shard from a little before a plan's first use of it until just after the last."""

    def __init__(self, fetcher: Fetcher, plan: Plan) -> None:
        self._fetcher, self._plan = fetcher, plan
        self._coming: collections.deque[tuple[int, int]] = collections.deque()
        self._uses_left: dict[int, int] = {}
        self._held: dict[int, Task[Array]] = {}

    def serve(self, run: Run, paint: Painting) -> None:
        """Call `paint(sources, source numbers)` for a run's samples."""
        shards, numbers, uses = np.unique(run.shards, return_inverse=True, return_counts=True)
        with self._fetcher.lock:
            self._hold(run.first + len(run.indices))
        paint(tuple(self._held[shard].result() for shard in shards.tolist()), numbers.astype(np.int64, copy=False))
        with self._fetcher.lock:
            for shard, count in zip(shards.tolist(), uses.tolist(), strict=True):
                self._uses_left[shard] -= count
                if not self._uses_left[shard]:
                    del self._held[shard]
            self._hold(0)

    def _hold(self, needed_until: int) -> None:
        if not self._uses_left:
            plan = self._plan
            shards, firsts, uses = np.unique(plan.pack.shard_of(plan.indices), return_index=True, return_counts=True)
            self._uses_left = dict(zip(shards.tolist(), uses.tolist(), strict=True))
            self._coming.extend(sorted(zip(firsts.tolist(), shards.tolist(), strict=True)))
        while self._coming and (self._coming[0][0] < needed_until or self._fetcher.has_room_for(self._coming[0][1])):
            _, shard = self._coming.popleft()
            self._held[shard] = self._fetcher.start(shard)
