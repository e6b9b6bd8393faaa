"""What to read ahead of a large image that is cropped."""

import numpy as np

from packtool.pixels import Array
from packtool.pixels.canvas import Placement
from packtool.read import Settings
from packtool.read.schedule import Run


def visible_rows(run: Run, settings: Settings) -> Array:
    """The locations of just the rows that each crop shows."""
    p, (canvas_rows, _) = Placement(*run.placements.T), settings.spec.size or (0, 0)
    is_resized = p.placed_height != p.box_height
    first = np.where(is_resized, 0, np.clip(-p.top, 0, p.box_height))
    end = np.where(is_resized, p.box_height, np.clip(canvas_rows - p.top, first, p.box_height))
    shards, starts, lengths = run.locations.T
    skipped, lengths = settings.data.store.bytes_of_rows(lengths, p.height, p.box_top + first, p.box_top + end)
    return np.stack([shards, starts + skipped, lengths], axis=1)
