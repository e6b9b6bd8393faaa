"""Makes batches: a source gives the buffers that samples lie in, and one call of the kernel draws them."""

import collections
import contextlib
import itertools
import mmap
import sys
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
    """Aligned memory. Unless it is small, it comes straight from the system, since malloc may never give it back."""
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else 64
    memory = bytearray(size + alignment) if size < 1 << 16 else mmap.mmap(-1, size + alignment, access=mmap.ACCESS_COPY)
    if alignment == _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):  # only Linux has them
            memory.madvise(mmap.MADV_HUGEPAGE)  # type: ignore[union-attr]
    values = np.frombuffer(memory, np.uint8)
    return values[-values.ctypes.data % alignment :][:size]


class BlankImages:
    """Room for batches. Fresh memory costs a fault a page, so a batch's is used again once its last view has died.

    Only the last `most` batches are remembered. An older one is freed when the caller drops it.
    """

    def __init__(self, spec: ImageSpec, batch_size: int, most: int, allocate: Callable[[int], Array]) -> None:
        self._spec, self._batch_size, self._allocate = spec, batch_size, allocate
        self._recent: collections.deque[Array] = collections.deque(maxlen=most)

    def for_batches(self, schedule: Schedule, spans: list[slice]) -> list[Any]:
        """For each batch one array, or a list where sizes vary."""
        if self._spec.size:
            return [self._lend(span.stop - span.start) for span in spans]
        format, sizes = self._spec.format, schedule.settings.data.sizes
        shapes = [[format.shape(*size) for size in sizes[schedule.indices[span]].tolist()] for span in spans]
        return [[np.empty(shape, DTYPES[format.dtype]) for shape in batch] for batch in shapes]

    def forget(self) -> None:
        self._recent = collections.deque(maxlen=self._recent.maxlen)

    def _lend(self, count: int) -> Array:
        recent = self._recent
        whole = recent.popleft() if recent else None
        if whole is None or sys.getrefcount(whole.base) > 2:  # beside its own and this call's, each is a view's
            recent.extendleft([] if whole is None else [whole])
            memory, format = self._allocate(self._batch_size * self._spec.image_bytes), self._spec.format
            # Going through a memoryview makes the flat array the base of every view that is taken.
            whole = np.frombuffer(memory.data, DTYPES[format.dtype]).reshape(-1, *format.shape(*self._spec.size or ()))
        images = whole[:count]
        recent.append(whole)
        return images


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


def finish_batches(
    delivery: Delivery, schedule: Schedule, steps: range, spans: list[slice], images: list[Any]
) -> list[Any]:
    """Each step's images with its other fields, as the caller will get them."""
    settings, first = schedule.settings, spans[0].start
    columns, indices = {"image": images}, schedule.indices[first : spans[-1].stop]
    if settings.mover:
        columns |= settings.mover.moved([schedule.run(span.start, span.stop) for span in spans])
    for name in settings.fields:
        if name not in columns:
            values = indices.copy() if name == "index" else settings.data.column(name).take(indices)
            columns[name] = [values[span.start - first : span.stop - first] for span in spans]
            if len(spans) > 1 and getattr(values, "ndim", 1) > 1:  # else one batch that is kept would hold them all
                columns[name] = [each.copy() for each in columns[name]]
    settings.data.check_intact()
    batches = list(zip(*[columns[name] for name in settings.fields], strict=True))
    if stage := delivery.in_thread:
        return [stage(batch, schedule, step) for batch, step in zip(batches, steps, strict=True)]
    return batches
