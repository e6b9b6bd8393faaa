"""Reads a local pack's samples ahead while they come from the disk, and stays out of the way while they aren't."""

import sys
import threading
from collections.abc import Callable

import numpy as np

from packtool.machine import memory_bytes
from packtool.pixels import kernel
from packtool.pixels.arrays import Array
from packtool.pixels.geometry import Placement
from packtool.read.crops import CenterCrop
from packtool.read.plan import Plan, Run

_AHEAD_BYTES = 32 << 20
_MOST_AHEAD = 2048
_PATIENCE = 32  # runs without any disk traffic, after which the pack counts as cached
Painting = Callable[[tuple[Array, ...], Array], None]


def _disk_traffic() -> int:
    """A count that grows when this thread reads from a disk."""
    if sys.platform == "win32":
        return 0
    import resource

    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return usage.ru_majflt + usage.ru_inblock


class SampleSupply:
    """A page fault waits for one small read at a time. Announcing the coming samples keeps the disk's queue full."""

    def __init__(self, plan: Plan) -> None:
        self._pack, self._plan = plan.pack, plan
        self._value_bytes = np.dtype(plan.pack.recipe.shard_dtype).itemsize
        shard = plan.pack.manifest.image.shards[0]
        sample_bytes = shard.file.bytes // shard.samples + 1
        self._ahead = min(_AHEAD_BYTES // sample_bytes + 1, _MOST_AHEAD)
        self._patience = int(sample_bytes > 16384)  # announcing a tiny sample costs more than drawing it
        # Rows that a random crop leaves out are wanted in a later epoch, if the pack can stay in memory until then.
        is_kept = sample_bytes * plan.pack.samples < (memory_bytes() or 0) and not isinstance(
            plan.look.crop, CenterCrop
        )
        self._skips_rows = plan.pack.recipe.store == "raw" and plan.look.crop is not None and not is_kept
        self._announced = 0
        self._lock = threading.Lock()

    def serve(self, run: Run, paint: Painting) -> None:
        """Call `paint(sources, source numbers)` for a run's samples."""
        before = _disk_traffic()
        if self._patience > 0:
            self._announce(run.first, min(run.first + len(run.indices) + self._ahead, len(self._plan.indices)))
        paint(self._pack.shards, run.shards)
        self._patience = _PATIENCE if _disk_traffic() > before else self._patience - 1

    def _announce(self, first: int, end: int) -> None:
        with self._lock:
            first, self._announced = max(first, self._announced), max(end, self._announced)
        for run in self._plan.runs(first, end):
            offsets, values = self._shown(run) if self._skips_rows else (run.offsets, run.values)
            ranges = np.stack([run.shards, offsets * self._value_bytes, values * self._value_bytes], axis=1)
            kernel.read_ahead(self._pack.shards, ranges)

    def _shown(self, run: Run) -> tuple[Array, Array]:
        """The first value and the count of values in the rows that each crop shows."""
        p, canvas_rows = Placement(*run.placements.T), (self._plan.look.size or (0,))[0]
        is_resized = p.placed_height != p.box_height
        above = np.where(is_resized, 0, np.clip(-p.top, 0, p.box_height))
        until = np.where(is_resized, p.box_height, np.clip(canvas_rows - p.top, above, p.box_height))
        row_values = run.values // p.height
        return run.offsets + (p.box_top + above) * row_values, (until - above) * row_values
