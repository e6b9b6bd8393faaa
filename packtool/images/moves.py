"""Takes the boxes and points of many images through their programs at once."""

from typing import NamedTuple

import numpy as np

from packtool.arrays import Array, Bools, Integers
from packtool.kernel import native
from packtool.kernel.program import Program

# A row is a box's corners; x, y and more; the same with a visibility; or a sign. moves.h has the same list.
_BOXES, _POINTS, _CUT_POINTS, _MIRRORS = range(4)


class BoxLimits(NamedTuple):
    """What a box needs to stay. `min_visibility` is the share of it that the moves since the last limits left."""

    min_area: float = 0
    min_visibility: float = 0
    min_width: float = 0
    min_height: float = 0
    max_accept_ratio: float = 0  # of its sides, or 0 for any


class Moves:
    """In each method, `images` says whose each row is."""

    def __init__(self, program: Program) -> None:
        """It has a row for each image, and no partners."""
        self.program = program

    @property
    def mirror(self) -> Bools:
        """Whether each image ends up mirrored."""
        count = len(self.program.ranges)
        is_odd: Bools = self._moved(_MIRRORS, np.ones(count), np.arange(count)) < 0
        return is_odd

    def points(self, points: Array, images: Integers, are_cut: bool = False) -> Array:
        """Each row begins with x and y. See `geometry.cut_keypoints` for `are_cut`."""
        return self._moved(_CUT_POINTS if are_cut else _POINTS, points, images)

    def boxes(self, boxes: Array, images: Integers) -> Array:
        """Each move gives the box around the four corners, cut at the picture's edge. A lost one has no area."""
        return self._moved(_BOXES, boxes, images)

    def _moved(self, shape: int, given: Array, images: Integers) -> Array:
        rows = given.astype(np.float64, order="C")
        native.move_rows(self.program.tables, shape, rows, np.ascontiguousarray(images, np.int64))
        return rows.astype(np.float32)
