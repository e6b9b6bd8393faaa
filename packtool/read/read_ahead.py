"""Announces coming samples to the system, while they come from the disk."""

import numpy as np

from packtool.machine import memory_bytes
from packtool.pixels import Array, kernel
from packtool.pixels.canvas import Placement
from packtool.read import Settings
from packtool.read.crops import CenterCrop
from packtool.read.schedule import Run


def announce(run: Run, settings: Settings, pack_bytes: int) -> None:
    """Rows that a random crop leaves out are wanted in a later epoch, if the pack can stay in memory until then."""
    crop = settings.spec.crop
    skips_rows = isinstance(crop, CenterCrop) or (crop is not None and pack_bytes >= (memory_bytes() or 0))
    locations = _visible_rows(run, settings) if skips_rows else run.locations
    kernel.native.read_ahead(settings.data.buffers.for_native, locations)


def _visible_rows(run: Run, settings: Settings) -> Array:
    """The locations of just the rows that each crop shows."""
    p, (canvas_rows, _) = Placement(*run.placements.T), settings.spec.size or (0, 0)
    is_resized = p.placed_height != p.box_height
    first = np.where(is_resized, 0, np.clip(-p.top, 0, p.box_height))
    end = np.where(is_resized, p.box_height, np.clip(canvas_rows - p.top, first, p.box_height))
    shards, starts, lengths = run.locations.T
    skipped, lengths = settings.data.store.bytes_of_rows(lengths, p.height, p.box_top + first, p.box_top + end)
    return np.stack([shards, starts + skipped, lengths], axis=1)
