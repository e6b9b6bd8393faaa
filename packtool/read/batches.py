"""Makes batches: a source gives the buffers that samples lie in, and one call of the kernel draws them."""

import collections
import contextlib
import itertools
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import DamagedSampleError, PackError
from packtool.machine import memory_bytes
from packtool.pixels import Array, kernel
from packtool.pixels.canvas import DTYPES, OutputFormat, Placement
from packtool.read import Delivery
from packtool.read.crops import CenterCrop, ImageSpec
from packtool.read.schedule import Run, Schedule

if TYPE_CHECKING:
    from packtool.read.data import Data
    from packtool.read.whole_shards import ShardSource

_HUGE_PAGE = 2 << 20
_AHEAD_BYTES, _MOST_AHEAD = 32 << 20, 2048
_PATIENCE = 32  # runs without any read from the disk, after which the pack counts as cached


class DiskSource:
    """A local pack's buffers. A page fault waits for one small read at a time, so while samples come from the disk,
    the coming ones are announced to the system. That keeps the disk's queue full."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._data, crop = schedule, schedule.settings.data, schedule.settings.spec.crop
        self._buffers, pack_bytes = self._data.buffers, int(self._data.shard_bytes.sum())
        self._ahead = min(_AHEAD_BYTES * self._data.samples // pack_bytes + 1, _MOST_AHEAD)
        self._patience = 1 if pack_bytes > 16384 * self._data.samples else 0  # announcing a tiny sample doesn't pay
        # Rows that a random crop leaves out are wanted in a later epoch, if the pack can stay in memory until then.
        self._skips_rows = isinstance(crop, CenterCrop) or (crop is not None and pack_bytes >= (memory_bytes() or 0))
        self._announced = 0  # threads may race for this, which at worst announces a sample twice

    @contextlib.contextmanager
    def open(self, run: Run) -> Iterator[tuple[kernel.Buffers, Array]]:
        """The buffers, and the run's locations in them."""
        reads_before = kernel.native.disk_reads()
        if self._patience > 0:
            self._announce(max(run.first, self._announced), run.first + len(run.indices) + self._ahead)
        yield self._buffers, run.locations
        self._patience = _PATIENCE if kernel.native.disk_reads() > reads_before else self._patience - 1

    def _announce(self, first: int, end: int) -> None:
        if first < (end := min(end, self._schedule.samples)):
            self._announced = end
            run = self._schedule.run(first, end)
            kernel.native.read_ahead(self._buffers.for_native, self._shown(run) if self._skips_rows else run.locations)

    def _shown(self, run: Run) -> Array:
        """The locations of just the rows that each crop shows."""
        p, (canvas_rows, _) = Placement(*run.placements.T), self._schedule.settings.spec.size or (0, 0)
        is_resized = p.placed_height != p.box_height
        first = np.where(is_resized, 0, np.clip(-p.top, 0, p.box_height))
        end = np.where(is_resized, p.box_height, np.clip(canvas_rows - p.top, first, p.box_height))
        shards, starts, lengths = run.locations.T
        skipped, lengths = self._data.store.bytes_of_rows(lengths, p.height, p.box_top + first, p.box_top + end)
        return np.stack([shards, starts + skipped, lengths], axis=1)


def allocate(size: int) -> Array:
    """Aligned to a huge page if it is large enough for NumPy to ask for those, else to a cache line."""
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else 64
    memory = np.empty(size + 2 * alignment, np.uint8)
    start = -memory.ctypes.data % alignment
    return memory[start : start + size]


class BatchMemory:
    """Fresh memory costs a page fault for every page, so a batch's is used again once its last view has died.

    Only the last `most` batches are remembered. An older one is freed when the caller drops it.
    """

    def __init__(self, batch_bytes: int, most: int, allocate: Callable[[int], Array]) -> None:
        self._batch_bytes, self._allocate, self._lock = batch_bytes, allocate, threading.Lock()
        self._lent: collections.deque[tuple[weakref.ref[Array], memoryview]] = collections.deque(maxlen=most)

    def lend(self, shape: tuple[int, ...], dtype: str) -> Array:
        with self._lock:
            free = next((at for at, (user, _) in enumerate(self._lent) if user() is None), None)
            if free is None:
                memory = self._allocate(self._batch_bytes).data
            else:
                memory = self._lent[free][1]
                del self._lent[free]
            # Going through a memoryview makes `values` the base of every view that is taken from it.
            values = np.frombuffer(memory, dtype, math.prod(shape))
            self._lent.append((weakref.ref(values), memory))
        return values.reshape(shape)

    def free_unused(self) -> None:
        with self._lock:
            self._lent = collections.deque((each for each in self._lent if each[0]() is not None), self._lent.maxlen)


def blank_images(delivery: Delivery, memory: BatchMemory, schedule: Schedule, step: int) -> Any:
    """Room for a batch's images: one array, or a list where their sizes vary."""
    spec, first, end = delivery.spec, schedule.taken(step), schedule.taken(step + 1)
    if spec is None:
        return None
    if spec.size:
        return memory.lend((end - first, *spec.format.shape(*spec.size)), DTYPES[spec.format.dtype])
    sizes = schedule.settings.data.sizes[schedule.indices[first:end]].tolist()
    return [np.empty(spec.format.shape(*size), DTYPES[spec.format.dtype]) for size in sizes]


def draw_images(
    spec: ImageSpec, source: "DiskSource | ShardSource", schedule: Schedule, first: int, blanks: list[Any]
) -> None:
    """Fill some blank batches, or a part of one, with the samples from `first` on."""
    run = schedule.run(first, first + sum(map(len, blanks)))
    outputs = tuple(blanks if spec.size else itertools.chain(*blanks))
    view = kernel.View(run.placements, spec.size or (0, 0), outputs)
    with source.open(run) as (buffers, locations):
        draw_samples(schedule.settings.data, run.indices, buffers, locations, view, spec.format)


def draw_samples(
    data: "Data", indices: Array, buffers: kernel.Buffers, locations: Array, view: kernel.View, format: OutputFormat
) -> None:
    if data.verify:
        from packtool.pack.samples import check_digests

        check_digests(data, indices, buffers, locations)
    try:
        kernel.render(buffers, locations, (view,), format)
    except DamagedSampleError as error:
        data.check_intact()
        raise PackError(f"{data}, sample {indices[error.args[0]]:,}: {error.args[1]}. Run packtool verify.") from None


def finish_batches(delivery: Delivery, schedule: Schedule, steps: range, images: list[Any]) -> list[Any]:
    """Each step's images with its other fields, as the caller will get them."""
    settings, indices = schedule.settings, schedule.indices
    edges = list(itertools.pairwise(map(schedule.taken, range(steps.start, steps.stop + 1))))
    columns = {"image": images}
    if settings.mover:
        columns |= settings.mover.moved([schedule.run(first, end) for first, end in edges])
    for name in settings.fields:
        if name not in columns:
            take = np.array if name == "index" else settings.data.column(name).take
            columns[name] = [take(indices[first:end]) for first, end in edges]
    settings.data.check_intact()
    batches = list(zip(*[columns[name] for name in settings.fields], strict=True))
    if stage := delivery.in_thread:
        return [stage(batch, schedule, step) for batch, step in zip(batches, steps, strict=True)]
    return batches
