"""The NumPy twin of moves.c."""

import numpy as np

from packtool.arrays import Array, Bools, Doubles, Integers
from packtool.images.geometry import cut_keypoints
from packtool.kernel.canvas import Placement
from packtool.kernel.program import CENTRES, Code, Program, spelled_out

_MATRICES = Code.WARP, Code.TURN, Code.PROJECT
_COUNTS = np.isin(np.arange(len(Code)), (Code.START, Code.PLACE, Code.CROP, *_MATRICES, Code.LIMIT_BOXES))
_FAR = 1e30


def _meet(limits: Doubles, boxes: Doubles, visibility: Doubles) -> Bools:
    """`limits` has a row for each member of BoxLimits, and `boxes` for each of the four numbers."""
    area, least_visibility, least_width, least_height, ratio = limits
    width, height = boxes[2:] - boxes[:2] + 1e-4
    is_even = (ratio == 0) | (np.maximum(width / height, height / width) <= ratio)
    is_large = (width * height >= area) & (width >= least_width) & (height >= least_height)
    kept: Bools = is_even & is_large & (visibility >= least_visibility - 1e-6)
    return kept


def _areas(boxes: Doubles) -> Doubles:
    areas: Doubles = (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])
    return areas


class Moves:
    """A table with a row for each turn and a column for each image. An image with fewer moves then stands still.

    A move is a matrix that takes a point of the image to one of the result, and the corners of the picture there.
    LENS, GRID and ELASTIC ops have none. Those are planned only where nothing but the kernel's masks follows them.
    """

    def __init__(self, program: Program) -> None:
        """It has a row for each image, and no partners."""
        self.program, ops, count = program, program.ops, len(program.ranges)
        images, at = spelled_out(*program.ranges.T)
        images, at = (each[_COUNTS[ops["code"][at]]] for each in (images, at))
        turns = np.arange(len(at)) - images.searchsorted(images)
        codes, values, shape = ops["code"][at], ops["values"][at], (turns.max() + 1, count)
        heights, widths = ops["height"][at], ops["width"][at]

        self._matrices, self._pictures = np.zeros((*shape, 9)), np.empty((*shape, 4))
        self._matrices[..., ::4], self._pictures[:] = 1, (-_FAR, -_FAR, _FAR, _FAR)
        self._place(0, slice(None), Placement(*program.placements.T), heights[turns == 0], widths[turns == 0])
        if len(chosen := np.flatnonzero((codes == Code.PLACE) | (codes == Code.CROP))):
            before, after = (heights[chosen - 1], widths[chosen - 1]), (heights[chosen], widths[chosen])
            (top, left, *box), none = np.trunc(values[chosen, :4].T), np.zeros(len(chosen))
            resized, cropped = (top, left, *box, *after, none, none), (none, none, *before, *before, -top, -left)
            own = Placement._make([*before, *np.where(codes[chosen] == Code.PLACE, resized, cropped), none])
            self._place(turns[chosen], images[chosen], own, *after)
        if len(chosen := np.flatnonzero((codes >= _MATRICES[0]) & (codes <= _MATRICES[-1]))):
            backwards, cells = values[chosen, :9], (turns[chosen], images[chosen])
            backwards[:, 8] = 1
            self._matrices[cells] = np.linalg.inv(backwards.reshape(-1, 3, 3)).reshape(-1, 9)
            self._pictures[cells] = np.column_stack([0 * chosen, 0 * chosen, widths[chosen], heights[chosen]])

        chosen, self._limits = np.flatnonzero(codes == Code.LIMIT_BOXES), np.zeros((*shape, 6))
        self._windows, has_window = np.full((*shape, 4), (-_FAR, -_FAR, _FAR, _FAR)), ops["mode"][at[chosen]] == CENTRES
        of_window, of_size = chosen[has_window], chosen[~has_window]
        self._windows[turns[of_window], images[of_window]] = values[of_window, :4]
        self._limits[turns[of_size], images[of_size]] = np.column_stack([values[of_size, :5], np.ones(len(of_size))])
        self._turns_with_window, self._turns_with_limits = set(turns[of_window].tolist()), set(turns[of_size].tolist())
        self._turns_with_move = set(turns[codes != Code.LIMIT_BOXES].tolist())
        self._turns_with_slant = set(np.flatnonzero(self._matrices[..., [1, 3, 6, 7]].any(axis=(1, 2))).tolist())

    def _place(
        self, turns: Integers | int, images: Integers | slice, p: Placement, heights: Array, widths: Array
    ) -> None:
        across, down = p.placed_width / p.box_width, p.placed_height / p.box_height
        x, y = p.left - across * p.box_left, p.top - down * p.box_top
        left, right = np.maximum(p.left, 0), np.minimum(p.left + p.placed_width, widths)
        if np.any(p.flip):
            across, x, left, right = np.where(
                p.flip, (-across, widths - x, widths - right, widths - left), (across, x, left, right)
            )
        for at, each in (0, across), (2, x), (4, down), (5, y):
            self._matrices[turns, images, at] = each
        corners = left, np.maximum(p.top, 0), right, np.minimum(p.top + p.placed_height, heights)
        self._pictures[turns, images] = np.transpose(corners)

    @property
    def mirror(self) -> Bools:
        """Whether each image ends up mirrored."""
        odd: Bools = (np.linalg.det(self._matrices.reshape(*self._matrices.shape[:2], 3, 3)) < 0).sum(axis=0) % 2 == 1
        return odd

    def _moved(self, turn: int, images: Integers, x: Doubles, y: Doubles) -> tuple[Doubles, Doubles]:
        m = self._matrices[turn].T.take(images, axis=1)
        if turn not in self._turns_with_slant:
            return x * m[0] + m[2], y * m[4] + m[5]
        depths = x * m[6] + y * m[7] + m[8]
        return (x * m[0] + y * m[1] + m[2]) / depths, (x * m[3] + y * m[4] + m[5]) / depths

    def points(self, points: Array, images: Integers, are_cut: bool = False) -> Array:
        """Each row begins with x and y, and `images` says whose it is. See `cut_keypoints` for `are_cut`."""
        points = points.astype(np.float64)
        for turn in sorted(self._turns_with_move):
            points[:, 0], points[:, 1] = self._moved(turn, images, points[:, 0], points[:, 1])
            points = cut_keypoints(points, self._pictures[turn, images]) if are_cut else points
        return points.astype(np.float32)

    def boxes(self, given: Array, images: Integers) -> Array:
        """Each move gives the box around the four corners, cut at the picture's edge. A lost one has no area."""
        boxes, visibility, is_kept = given.T.astype(np.float64), np.ones(len(given)), np.ones(len(given), bool)
        for turn in range(len(self._matrices)):
            if turn in self._turns_with_window:
                window, centres = self._windows[turn].T.take(images, axis=1), (boxes[:2] + boxes[2:]) / 2
                is_kept &= ((window[:2] < centres) & (centres < window[2:])).all(axis=0)
            if turn in self._turns_with_limits:
                limits = self._limits[turn].T.take(images, axis=1)
                is_kept &= (limits[5] == 0) | _meet(limits[:5], boxes, visibility)
                visibility[limits[5] != 0] = 1
            if turn not in self._turns_with_move:
                continue
            is_kept &= (boxes[2:] > boxes[:2]).all(axis=0)  # one that has no area gains none
            corners = (
                (boxes[[0, 2, 2, 0]], boxes[[1, 1, 3, 3]])
                if turn in self._turns_with_slant
                else (boxes[::2], boxes[1::2])
            )
            x, y = self._moved(turn, images, *corners)
            uncut, picture = np.array([x.min(0), y.min(0), x.max(0), y.max(0)]), self._pictures[turn].T.take(images, 1)
            boxes = np.minimum(np.maximum(uncut.reshape(2, 2, -1), picture[:2]), picture[2:]).reshape(4, -1)
            if self._turns_with_limits:
                visibility *= _areas(boxes) / np.maximum(_areas(uncut), 1e-9)
        boxes[2:, ~is_kept] = boxes[:2, ~is_kept]
        return np.ascontiguousarray(boxes.T, np.float32)
