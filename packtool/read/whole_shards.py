"""The source of buffers that fetches whole shards ahead of their use.

They go from object storage into the cache, or with `shuffle_window` from the disk into memory.
"""

import collections
import contextlib
import functools
import os
import re
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from packtool import kernel
from packtool.amounts import format_bytes, parse_bytes
from packtool.arrays import Array, Bools, Integers
from packtool.errors import OptionError, warn
from packtool.machine import number_in
from packtool.read.data import Data
from packtool.read.joined_packs import packs_of
from packtool.read.order import Order
from packtool.read.schedule import Run, Schedule
from packtool.read.settings import Settings
from packtool.read.threads import Task, ThreadPool
from packtool.storage import PathLike
from packtool.storage.cache import Cache
from packtool.stores import Store

Fetch = Task[tuple[Array, Store | None]]
_DOWNLOAD_THREADS, _DISK_THREADS = 8, 2


def _shards_of(data: Data, indices: Integers) -> Integers:
    shards: Integers = data.shard_firsts.searchsorted(indices, "right") - 1
    return shards


def checked_cache(
    data: Data, order: Order, has_images: bool, cache_dir: PathLike | None, cache_size: int | str | None
) -> Cache | None:
    """From the Reader's arguments of these names. Only a pack in object storage gets one."""
    limit_bytes = None if cache_size is None else parse_bytes("cache_size", cache_size)
    if not data.is_remote or not has_images:
        return None
    cache = Cache(cache_dir, limit_bytes)
    if shortage := _shortage(data, order, cache.limit_bytes, 1):
        raise OptionError(shortage)
    return cache


def _are_remote(data: Data) -> Bools:
    """For each shard. Of several packs that are joined, some may be local."""
    packs = packs_of(data)
    return np.repeat([pack.is_remote for pack in packs], [len(pack.shard_bytes) for pack in packs])


def _used_shards(data: Data, order: Order) -> tuple[Integers, bool]:
    """The bytes that each shard of an epoch takes in the cache, and whether it uses them one after another."""
    sizes = data.shard_bytes * _are_remote(data)
    if order.selection is None:
        return sizes, not order.shuffle
    shards = _shards_of(data, order.selection)
    return sizes[np.unique(shards)], not order.shuffle and bool((np.diff(shards) >= 0).all())


def _shortage(data: Data, order: Order, limit_bytes: int, sharers: int, joins: bool = False) -> str | None:
    """Why the cache can't hold the shards that are in use at one time, if it can't."""
    sizes, are_used_in_turn = _used_shards(data, order)
    total, largest, limit = int(sizes.sum()), int(sizes.max()), format_bytes(limit_bytes)
    fitting = limit_bytes // (max(largest, 1) * sharers)
    if limit_bytes < largest:
        return f"cache_size is {limit}, and one shard of {data} has {format_bytes(largest)}."
    if total <= limit_bytes or (are_used_in_turn and not joins) or (order.window and order.window <= fitting):
        return None
    wanted = f"shuffle_window={order.window} on {sharers} rank(s) here" if order.window else "A global shuffle"
    wanted = "A step that draws partners" if are_used_in_turn else wanted
    needed = min(total, order.window * largest * sharers) if order.window else total
    remedy = f", or pass shuffle=True with shuffle_window={max(fitting // 2, 1)}" if fitting else ""
    return (
        f"{wanted} needs {format_bytes(needed)} of {data} at once, and the cache holds {limit}. "
        f"Raise cache_size{remedy or ', even for the least shuffle_window'}."
    )


def _is_under_slurm() -> bool:
    return "SLURM_PROCID" in os.environ and not number_in("LOCAL_WORLD_SIZE")


def ranks_sharing_the_cache(world_size: int) -> int:
    """Slurm lists its nodes' counts of tasks as in 4(x2),3. The largest is safe for all."""
    if _is_under_slurm():
        listed = os.environ.get("SLURM_STEP_TASKS_PER_NODE") or os.environ.get("SLURM_TASKS_PER_NODE", "")
        if counts := re.findall(r"(?:^|,)([1-9]\d{0,5})", listed):
            return min(max(map(int, counts)), world_size)
    return number_in("LOCAL_WORLD_SIZE") or min(world_size, 8)


def fetch(data: Data, number: int, cache: Cache | None) -> tuple[Array, Store | None]:
    buffer = data.buffer(number, cache)
    if cache is None:
        kernel.native.read_ahead(data.buffers.for_native, np.array([[number, 0, len(buffer[0])]], np.int64))
    return buffer


class ShardFetcher:
    """A shard stays for as long as some epoch holds its task, or for good where the cache has room for them all."""

    def __init__(self, settings: Settings, world_size: int) -> None:
        data, order, cache = settings.data, settings.order, settings.cache
        self._data, self._cache = data, cache
        self._sizes = (data.shard_bytes * _are_remote(data) if cache else data.shard_bytes).tolist()
        self._keeps_all = cache is not None and _used_shards(data, order)[0].sum() <= cache.limit_bytes
        self._budget_bytes = 2 * (order.window or 1) * max(self._sizes)
        if cache:
            sharers = ranks_sharing_the_cache(world_size)
            self._budget_bytes = cache.limit_bytes // sharers
            shortage = _shortage(data, order, cache.limit_bytes, sharers, settings.augmentation.joins)
            if shortage and not _is_under_slurm():
                raise OptionError(shortage)
            if shortage:
                warn(f"{shortage} Until then, the rest is kept in memory.")
        self._tasks: weakref.WeakValueDictionary[int, Fetch] = weakref.WeakValueDictionary()
        self._kept: dict[int, Fetch] = {}
        self.threads = ThreadPool(_DOWNLOAD_THREADS if cache else _DISK_THREADS)
        self.lock = threading.Lock()

    def source(self, schedule: Schedule) -> "ShardSource":
        return ShardSource(self, schedule)

    def has_room_for(self, number: int) -> bool:
        return bool(self._keeps_all or sum(self._sizes[each] for each in {number, *self._tasks}) <= self._budget_bytes)

    def start(self, number: int) -> Fetch:
        task = self._tasks.get(number)
        if task is None or task.error:
            task = self.threads.submit(Task([], functools.partial(fetch, self._data, number, self._cache)))
            self._tasks[number] = task
            if self._keeps_all:
                self._kept[number] = task
        return task


class ShardSource:
    """Holds each shard from a little before a schedule's first use of it until just after the last.

    A sample *uses* the shards of its *group*: its own, or where steps draw partners, all those of its window.
    """

    def __init__(self, fetcher: ShardFetcher, schedule: Schedule) -> None:
        self._fetcher, self._schedule = fetcher, schedule
        self._coming: collections.deque[tuple[int, int]] = collections.deque()  # each shard's first use, and its number
        self._uses_left: dict[int, int] = {}
        self._shards_of_groups: dict[int, list[int]] = {}
        self._held: dict[int, Fetch] = {}

    @contextlib.contextmanager
    def open(self, run: Run, locations: Integers) -> Iterator[tuple[dict[str, kernel.Buffers], Integers]]:
        """The buffers of just these samples' shards, and where in them they lie. They are the run's, or partners."""
        shards, numbers = np.unique(locations[:, 0], return_inverse=True)
        with self._fetcher.lock:
            self._hold(needed_until=run.first + len(run.indices))
        settings, threads = self._schedule.settings, self._fetcher.threads
        buffers = {
            role: kernel.Buffers(
                (self._held[shard].result(threads)[0], settings.data.decoder_of(role, shard))
                for shard in shards.tolist()
            )
            for role in settings.augmentation.roles
        }
        yield buffers, np.column_stack([numbers, locations[:, 1:]])
        for each in buffers.values():
            each.release()  # before more are fetched, so that the cache can evict these
        groups, uses = np.unique(self._groups(run.first, run.indices), return_counts=True)
        with self._fetcher.lock:
            for group, count in zip(groups.tolist(), uses.tolist(), strict=True):
                for shard in self._shards_of_groups[group]:
                    self._uses_left[shard] -= count
                    if not self._uses_left[shard]:
                        del self._held[shard]
            self._hold(needed_until=0)

    def _groups(self, first: int, indices: Integers) -> Integers:
        schedule = self._schedule
        if schedule.settings.augmentation.joins:
            return schedule.pool.windows(schedule.positions(first, len(indices)))
        return _shards_of(schedule.settings.data, indices)

    def _shards_of_window(self, window: int, own: Integers) -> list[int]:
        count, indices, edges, _ = self._schedule.pool
        first, end = (0, count) if edges is None else edges[window : window + 2]
        partners = np.arange(first, end) if indices is None else indices[first:end]
        shards: list[int] = np.unique(_shards_of(self._schedule.settings.data, np.append(partners, own))).tolist()
        return shards

    def _hold(self, needed_until: int) -> None:
        """Start fetching what the samples up to this one need, and as much more as there is room for."""
        if not self._uses_left:
            indices, joins = self._schedule.indices, self._schedule.settings.augmentation.joins
            groups, firsts, uses = np.unique(self._groups(0, indices), return_index=True, return_counts=True)
            for first, group, count in sorted(zip(firsts.tolist(), groups.tolist(), uses.tolist(), strict=True)):
                shards = self._shards_of_window(group, indices[first : first + count]) if joins else [group]
                self._coming.extend((first, shard) for shard in shards if shard not in self._uses_left)
                self._uses_left |= {shard: self._uses_left.get(shard, 0) + count for shard in shards}
                self._shards_of_groups[group] = shards
        while self._coming and (self._coming[0][0] < needed_until or self._fetcher.has_room_for(self._coming[0][1])):
            _, shard = self._coming.popleft()
            self._held[shard] = self._fetcher.start(shard)
