"""Makes batches: a source gives the buffers that samples lie in, and one call of the kernel renders them."""

import collections
import contextlib
import functools
import itertools
import math
import mmap
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import PacktoolError
from packtool.machine import memory_bytes
from packtool.pixels import Array, kernel
from packtool.pixels.canvas import DTYPES, OutputFormat, Placement
from packtool.read import Delivery
from packtool.read.crops import CenterCrop
from packtool.read.schedule import Run, Schedule

if TYPE_CHECKING:
    from packtool.read.data import Data
    from packtool.read.whole_shards import ShardSource

_HUGE_PAGE = 2 << 20
_AHEAD_BYTES, _MOST_AHEAD = 32 << 20, 2048
_QUIET_RUNS = 32  # runs without any read from the disk, after which the pack counts as cached


class DiskSource:
    """A local pack's buffers. A page fault waits for one small read at a time, so while samples come from the disk,
    the coming ones are announced to the system. That keeps the disk's queue full."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._data, crop = schedule, schedule.settings.data, schedule.settings.spec.crop
        self._buffers, pack_bytes = self._data.buffers, int(self._data.shard_bytes.sum())
        self._samples_ahead = min(_AHEAD_BYTES * self._data.samples // pack_bytes + 1, _MOST_AHEAD)
        self._read_ahead_runs_left = 1 if pack_bytes > 16384 * self._data.samples else 0  # not for tiny samples
        # Rows that a random crop leaves out are wanted in a later epoch, if the pack can stay in memory until then.
        self._skips_rows = isinstance(crop, CenterCrop) or (crop is not None and pack_bytes >= (memory_bytes() or 0))
        self._announced = 0  # threads may race for this, which at worst announces a sample twice

    @contextlib.contextmanager
    def open(self, run: Run) -> Iterator[tuple[kernel.Buffers, Array]]:
        """The buffers, and the run's locations in them."""
        reads_before = kernel.native.disk_reads()
        if self._read_ahead_runs_left > 0:
            self._read_ahead(max(run.first, self._announced), run.first + len(run.indices) + self._samples_ahead)
        yield self._buffers, run.locations
        has_read = kernel.native.disk_reads() > reads_before
        self._read_ahead_runs_left = _QUIET_RUNS if has_read else self._read_ahead_runs_left - 1

    def _read_ahead(self, first: int, end: int) -> None:
        if first < (end := min(end, self._schedule.samples)):
            self._announced = end
            run = self._schedule.run(first, end)
            locations = self._visible_rows(run) if self._skips_rows else run.locations
            kernel.native.read_ahead(self._buffers.for_native, locations)

    def _visible_rows(self, run: Run) -> Array:
        """The locations of just the rows that each crop shows."""
        p, (canvas_rows, _) = Placement(*run.placements.T), self._schedule.settings.spec.size or (0, 0)
        is_resized = p.placed_height != p.box_height
        first = np.where(is_resized, 0, np.clip(-p.top, 0, p.box_height))
        end = np.where(is_resized, p.box_height, np.clip(canvas_rows - p.top, first, p.box_height))
        shards, starts, lengths = run.locations.T
        skipped, lengths = self._data.store.bytes_of_rows(lengths, p.height, p.box_top + first, p.box_top + end)
        return np.stack([shards, starts + skipped, lengths], axis=1)


def allocate(size: int) -> Array:
    """Aligned memory. Unless it is small, it comes straight from the system, since malloc may never give it back."""
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else 64
    memory = bytearray(size + alignment) if size < 1 << 16 else mmap.mmap(-1, size + alignment, access=mmap.ACCESS_COPY)
    if isinstance(memory, mmap.mmap) and sys.platform == "linux":
        with contextlib.suppress(OSError):  # a system may have none
            memory.madvise(mmap.MADV_HUGEPAGE)
    values = np.frombuffer(memory, np.uint8)
    return values[-values.ctypes.data % alignment :][:size]


class BatchMemory:
    """Fresh memory costs a fault for every page, so a batch's is used again once its last view has died.

    Only the last `most` batches are remembered. An older one is freed when the caller drops it.
    """

    def __init__(self, batch_bytes: int, most: int, allocate: Callable[[int], Array]) -> None:
        self._batch_bytes, self.allocate, self.lock = batch_bytes, allocate, threading.Lock()
        self.most, self._recent = most, collections.deque[Array](maxlen=most)
        self.uneven: dict[object, collections.deque[Array]] = {}  # see uneven.py

    def lend(self, counts: list[int], image_shape: tuple[int, ...], dtype: str) -> list[Array]:
        """An array for each of these counts of images."""
        lent, recent = [], self._recent
        with self.lock:
            for count in counts:
                # Two references to the base, our array's and this argument, mean that no batch uses it.
                if recent and sys.getrefcount(recent[0].base) == 2:
                    recent.rotate(-1)
                else:  # going through a memoryview makes the flat array the base of every view
                    memory = self.allocate(self._batch_bytes).data
                    recent.append(np.frombuffer(memory, dtype).reshape(-1, *image_shape))
                lent.append(recent[-1][:count])
        return lent

    def forget(self) -> None:
        with self.lock:
            self._recent.clear()
            self.uneven.clear()


@dataclass(frozen=True)
class BatchMaker:
    """Makes a schedule's batches, in any thread. A span says which of the rank's samples a batch has."""

    schedule: Schedule
    delivery: Delivery
    source: "DiskSource | ShardSource | None"  # None if no image is rendered
    memory: BatchMemory

    def make(self, steps: range) -> list[Any]:
        spans = self.schedule.spans(steps)
        images = self.empty_images(spans)
        self.render(spans[0].start, images)
        return self.finish(steps, spans, images)

    def in_parts(self, steps: range, parts: int) -> tuple[list[Callable[[], object]], Callable[[], Any]]:
        """For one large batch: calls that several threads can make at once, and the one that then gives the batch."""
        (span,) = self.schedule.spans(steps)
        (images,), size = self.empty_images([span]), math.ceil((span.stop - span.start) / parts)
        pieces = [(span.start + at, [images[at : at + size]]) for at in range(0, len(images), size)]
        finish = functools.partial(self.finish, steps, [span], [images])
        return [functools.partial(self.render, *piece) for piece in pieces], finish

    def empty_images(self, spans: list[slice]) -> list[Any]:
        """Room for each batch's images: one array, or a list where their sizes vary."""
        if (spec := self.delivery.spec) is None:
            return [None] * len(spans)
        dtype, shape_of = DTYPES[spec.format.dtype], spec.format.shape
        if spec.size:
            return self.memory.lend([span.stop - span.start for span in spans], shape_of(*spec.size), dtype)
        sizes = (self.schedule.settings.data.sizes[self.schedule.indices[span]].tolist() for span in spans)
        return [[np.empty(shape_of(*size), dtype) for size in batch] for batch in sizes]

    def render(self, first: int, images: list[Any]) -> None:
        """Fill some empty batches, or a part of one, with the samples from `first` on."""
        if (spec := self.delivery.spec) and self.source:
            run = self.schedule.run(first, first + sum(map(len, images)))
            outputs = tuple(images if spec.size else itertools.chain(*images))
            view = kernel.View(run.placements, spec.size or (0, 0), outputs)
            with self.source.open(run) as (buffers, locations):
                render_samples(self.schedule.settings.data, run.indices, buffers, locations, (view,), spec.format)

    def finish(self, steps: range, spans: list[slice], images: list[Any]) -> list[Any]:
        """Each batch's images with its other fields, as the caller will get them."""
        mover = self.schedule.settings.mover
        moved = mover.moved([self.schedule.run(span.start, span.stop) for span in spans], self.memory) if mover else {}
        return self.with_other_fields(steps, spans, {"image": images, **moved})

    def with_other_fields(self, steps: range, spans: list[slice], columns: dict[str, list[Any]]) -> list[Any]:
        schedule, settings, first = self.schedule, self.schedule.settings, spans[0].start
        indices = schedule.indices[first : spans[-1].stop]
        for name in set(settings.fields) - columns.keys():
            values = indices.copy() if name == "index" else settings.data.column(name).take(indices)
            columns[name] = [values[span.start - first : span.stop - first] for span in spans]
            if len(spans) > 1 and getattr(values, "ndim", 1) > 1:  # else one batch that is kept would hold them all
                columns[name] = [each.copy() for each in columns[name]]
        settings.data.check_intact()
        batches = list(zip(*[columns[name] for name in settings.fields], strict=True))
        if stage := self.delivery.in_thread:
            return [stage(batch, schedule, step) for batch, step in zip(batches, steps, strict=True)]
        return batches


def render_samples(
    data: "Data", indices: Array, buffers: kernel.Buffers, locations: Array, views: Any, format: OutputFormat,
    render: Callable[..., None] = kernel.render,
) -> None:  # fmt: skip
    if data.verify:
        from packtool.pack.samples import check_digests

        check_digests(data, indices, buffers, locations)
    try:
        render(buffers, locations, views, format)
    except PacktoolError as error:
        from packtool.pack.samples import cause_of

        raise cause_of(error, data, indices) from error.__cause__
