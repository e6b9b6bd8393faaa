"""The source of buffers for a pack on a local disk."""

import contextlib
from collections.abc import Iterator

import numpy as np

from packtool import kernel
from packtool.arrays import Integers
from packtool.augment.crops import Window
from packtool.kernel.canvas import Placement
from packtool.kernel.pieces import partners_of
from packtool.kernel.program import Program
from packtool.machine import memory_bytes
from packtool.pack import IMAGE
from packtool.read.data import Data
from packtool.read.joined_packs import store_of
from packtool.read.schedule import Run, Schedule
from packtool.stores import Store

_AHEAD_BYTES, _MOST_AHEAD = 32 << 20, 2048
_QUIET_RUNS = 32  # runs without any read from the disk, after which the pack counts as cached
_PATCH_SHARE = 0.25  # of an image's pixels, below which a crop is a patch


class ReadAhead:
    """Whether a Reader's samples come from the disk. One that has found its pack cached knows so in its next epoch."""

    def __init__(self, data: Data) -> None:
        self.runs_left = int(data.shard_bytes.sum() > 16384 * data.samples)  # not for tiny samples

    def note(self, has_read: bool) -> None:
        self.runs_left = _QUIET_RUNS if has_read else max(self.runs_left - 1, 0)


class DiskSource:
    """A page fault waits for one small read at a time, so while samples come from the disk, the coming ones are
    announced to the system. That keeps the disk's queue full."""

    def __init__(self, read_ahead: ReadAhead, schedule: Schedule) -> None:
        augmentation = schedule.settings.augmentation
        self._schedule, self._data, views = schedule, (data := schedule.settings.data), augmentation.views
        self.buffers, pack_bytes = {IMAGE: data.buffers}, int(data.shard_bytes.sum())
        for role in augmentation.others:
            shards = enumerate(data.buffers.each)
            self.buffers[role] = kernel.Buffers((array, data.decoder_of(role, at)) for at, (array, _) in shards)
        self.read_ahead = read_ahead
        # Rows that a large random crop leaves out are wanted in a later epoch, if the pack can stay in memory.
        crops = [step for step in views[0].leaves if step._sets_size][:1]
        share = augmentation.pixels[0] / max(data.sizes[:: data.samples // 256 + 1].prod(axis=1, dtype=float).mean(), 1)
        is_patch = share < _PATCH_SHARE and any(isinstance(crop, Window) for crop in crops)
        is_worth_it = any(not crop._is_random or pack_bytes >= (memory_bytes() or 0) for crop in crops)
        self._skips_rows = len(views) == 1 and (is_patch or is_worth_it) and not views[0].foreign
        read_bytes = pack_bytes / data.samples * (share**0.5 if is_patch and self._skips_rows else 1)
        self._samples_ahead = min(int(_AHEAD_BYTES / read_bytes) + 1, _MOST_AHEAD)
        self._announced = 0  # threads may race for this, which at worst announces a sample twice

    @contextlib.contextmanager
    def open(self, run: Run, locations: Integers) -> Iterator[tuple[dict[str, kernel.Buffers], Integers]]:
        """The buffers for each role, and where in them these samples lie, which are the run's or their partners."""
        reads_before = kernel.native.disk_reads()
        if self.read_ahead.runs_left:
            self._announce(max(run.first, self._announced), run.first + len(run.indices) + self._samples_ahead)
        yield self.buffers, locations
        self.read_ahead.note(kernel.native.disk_reads() > reads_before)

    def _announce(self, first: int, end: int) -> None:
        if first < (end := min(end, self._schedule.samples)):
            self._announced = end
            run = self._schedule.run(first, end)
            locations = [self._wanted(run, role) for role in self.buffers if role in self._schedule.settings.fields]
            programs = run.programs.get(IMAGE, ())
            partners = [self._data.locate(partners_of(each)) for each in programs if each.has_partners]
            kernel.native.read_ahead(self.buffers[IMAGE].for_native, np.concatenate([*locations, *partners]))

    def _wanted(self, run: Run, role: str) -> Integers:
        locations = self._data.locate_role(role, run.indices, run.locations)
        return (
            _visible_rows(store_of(self._data, role), run.programs[role][0], locations)
            if self._skips_rows
            else locations
        )


def _visible_rows(store: Store, program: Program, locations: Integers) -> Integers:
    """The locations of just the rows that each sample's placement shows."""
    p, canvas_rows = Placement(*program.placements.T), program.ops["height"][program.ranges[:, 0]]
    is_resized = p.placed_height != p.box_height
    first = np.where(is_resized, 0, np.clip(-p.top, 0, p.box_height))
    end = np.where(is_resized, p.box_height, np.clip(canvas_rows - p.top, first, p.box_height))
    shards, starts, lengths = locations.T
    skipped, lengths = store.bytes_of_rows(lengths, p.height, p.box_top + first, p.box_top + end)
    return np.stack([shards, starts + skipped, lengths], axis=1)
