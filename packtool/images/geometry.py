"""How sizes, boxes, points and masks follow an image that is resized, cropped or turned. Sizes are torchvision's."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from packtool.arrays import Array
from packtool.kernel.canvas import Placement, Size, whole
from packtool.kernel.program import PADDING_MODES, Code, Program

_ROUNDING = 1e-3  # pixels. A point on the picture's edge is still inside
CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])  # of a box, clockwise


def short_side_size(height: int, width: int, short_side: int) -> Size:
    """The size that Resize(short_side) gives."""
    if width <= height:
        return int(short_side * height / width), short_side
    return short_side, int(short_side * width / height)


def contained_size(height: int, width: int, canvas: Size) -> Size:
    """The largest size of the same aspect that fits the canvas."""
    scale = min(canvas[0] / height, canvas[1] / width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def _scaled(points: Array, p: Placement) -> Array:
    scale = np.array([p.placed_width / p.box_width, p.placed_height / p.box_height])
    moved: Array = points * scale + (np.array([p.left, p.top]) - scale * (p.box_left, p.box_top))
    return moved


def place_boxes(boxes: Array, placement: Placement, canvas: Size) -> Array:
    """N x 4 boxes are cut at the picture's edge, so one may be left with no area."""
    p = placement
    low = max(p.left, 0), max(p.top, 0)
    high = min(p.left + p.placed_width, canvas[1]), min(p.top + p.placed_height, canvas[0])
    corners: Array = np.minimum(np.maximum(_scaled(boxes.reshape(-1, 2, 2), p), low), high)
    if p.flip:
        corners[:, :, 0] = canvas[1] - corners[:, ::-1, 0]
    return corners.astype(np.float32).reshape(-1, 4)


def has_area(boxes: Array) -> Array:
    found: Array = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return found


def place_points(points: Array, placement: Placement, canvas: Size) -> Array:
    """The last axis begins with x and y, and the rest of it is kept. A point may land outside the canvas."""
    moved, placed = points.astype(np.float32), _scaled(points[..., :2], placement)
    if placement.flip:
        placed[..., 0] = canvas[1] - placed[..., 0]
    moved[..., :2] = placed
    return moved


def _nearest(box_side: int, placed_side: int, offset: int, canvas_side: int) -> tuple[slice, Array]:
    """Along one axis: the part of the canvas that shows the box, and the box's pixel for each of its own."""
    steps = np.full(placed_side, box_side / placed_side)
    steps[0] /= 2
    centres = np.cumsum(steps).astype(np.int64)  # added up as Pillow does, so that ties fall the same way
    shown = np.minimum(centres[max(-offset, 0) : max(canvas_side - offset, 0)], box_side - 1)
    return slice(max(offset, 0), max(offset, 0) + len(shown)), shown


def place_mask(mask: Array, placement: Placement, canvas: Size, fill: int) -> Array:
    """H x W or H x W x C values, by nearest neighbour at pixel centres, as Pillow's NEAREST."""
    p = placement
    canvas_rows, rows = _nearest(p.box_height, p.placed_height, p.top, canvas[0])
    canvas_columns, columns = _nearest(p.box_width, p.placed_width, p.left, canvas[1])
    moved = np.full((*canvas, *mask.shape[2:]), np.array(fill).astype(mask.dtype))
    moved[canvas_rows, canvas_columns] = mask.take(p.box_top + rows, 0).take(p.box_left + columns, 1)
    return moved[:, ::-1].copy() if p.flip else moved


class Warp(NamedTuple):
    """An image of this size is warped. The 3 x 3 matrix takes a point of the result to one of the image."""

    height: int
    width: int
    matrix: Array


def warp_mask(mask: Array, warp: Warp, canvas: Size, fill: int) -> Array:
    """As place_mask."""
    rows, columns = np.arange(canvas[0])[:, None] + 0.5, np.arange(canvas[1]) + 0.5
    *points, depths = (across * columns + down * rows + offset for across, down, offset in warp.matrix)
    x, y = (np.floor(each / depths).astype(np.int64) for each in points)
    moved: Array = mask[y.clip(0, warp.height - 1), x.clip(0, warp.width - 1)]
    moved[(x < 0) | (x >= warp.width) | (y < 0) | (y >= warp.height)] = np.array(fill).astype(mask.dtype)
    return moved


class Extension(NamedTuple):
    """A window on an image of this size, which beyond its edges goes on as np.pad's `mode` says."""

    height: int
    width: int
    top: int
    left: int
    mode: str

    @property
    def placement(self) -> Placement:
        return whole(self.height, self.width, -self.top, -self.left)

    def indices(self, canvas: Size) -> tuple[Array, ...]:
        """The index of the image's pixel that each of the canvas's shows. Constant padding shows row or column -1."""
        axes, mode = [], cast(Any, self.mode)
        for first, count, side in zip((self.top, self.left), canvas, self[:2], strict=True):
            before, after = max(-first, 0), max(first + count - side, 0)
            shown = np.pad(np.arange(1, side + 1), (before, after), mode) - 1
            axes.append(shown[first + before :][:count])
        return np.ix_(*axes)


Move = Placement | Warp | Extension


def moves_of(program: Program, count: int) -> Iterator[list[tuple[Move, Size]]]:
    """For each of its samples: whatever moves its pixels, in order, and the size after each.

    A LENS, GRID or ELASTIC op has no move. Those are planned only where nothing but the kernel's masks follows them.
    """
    program = program.for_each(count)
    for placement, (first, end) in zip(program.placements.tolist(), program.ranges.tolist(), strict=True):
        (_, _, height, width, _), *ops = program.ops[first:end].tolist()
        moves: list[tuple[Move, Size]] = [(Placement(*placement), (height, width))]
        for code, mode, height, width, values in ops:
            before, size = moves[-1][1], (height, width)
            if code == Code.PLACE:
                moves.append((placement_of(values, before, size), size))
            elif code == Code.CROP:
                window = window_of(values, mode, before)
                moves.append((window.placement if window.mode == "constant" else window, size))
            elif code in (Code.WARP, Code.TURN, Code.PROJECT):
                moves.append((Warp(*before, np.append(values[:8], 1).reshape(3, 3)), size))
        yield moves


def placement_of(values: Array, before: Size, after: Size) -> Placement:
    """Of a PLACE op."""
    return Placement._make([*before, *values[:4].astype(int).tolist(), *after, 0, 0, 0])


def window_of(values: Array, mode: int, before: Size) -> Extension:
    """Of a CROP op."""
    return Extension(*before, int(values[0]), int(values[1]), PADDING_MODES[mode])


def placed(points: Array, move: Move, canvas: Size) -> Array:
    """Points after any move."""
    if not isinstance(move, Warp):
        return place_points(points, move.placement if isinstance(move, Extension) else move, canvas)
    forwards = np.linalg.inv(move.matrix)
    projected = points @ forwards[:, :2].T + forwards[:, 2]
    moved: Array = projected[..., :2] / projected[..., 2:]
    return moved


def move_mask(mask: Array, move: Move, canvas: Size, fill: int) -> Array:
    """H x W or H x W x C values after any move."""
    if isinstance(move, Warp):
        return warp_mask(mask, move, canvas, fill)
    if isinstance(move, Extension):
        extended: Array = mask[move.indices(canvas)]
        return extended
    return place_mask(mask, move, canvas, fill)


def cut_keypoints(keypoints: Array, picture: Array) -> Array:
    """Their last axis begins with x, y and visibility. One that lies outside its picture's corners becomes 0, 0, 0."""
    points, low, high = keypoints[..., :2], picture[..., :2], picture[..., 2:]
    is_inside = ((points >= low - _ROUNDING) & (points <= high + _ROUNDING)).all(axis=-1)
    cut = keypoints.copy()
    cut[..., :2] = np.minimum(np.maximum(points, low), high)
    cut[~is_inside | (cut[..., 2] == 0), :3] = 0
    return cut


def with_sides_swapped(keypoints: Array) -> Array:
    """In a mirror, the left eye is where the right one was. A point with no known partner keeps its place."""
    count, partners = keypoints.shape[-2], keypoints[..., 3:]
    order = np.where((partners >= 0) & (partners < count), partners, np.arange(count)[:, None]).astype(np.int64)
    return np.concatenate([np.take_along_axis(keypoints[..., :3], order, axis=-2), partners], axis=-1)


def upright(image: Array, orientation: int) -> Array:
    """The image as a viewer shows it, given its EXIF orientation."""
    if orientation >= 5:
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image


def upright_points(points: Array, orientation: int, upright_size: Size) -> Array:
    """Where (x, y) points of the stored image lie after `upright`."""
    x, y = (points[..., 1], points[..., 0]) if orientation >= 5 else (points[..., 0], points[..., 1])
    if orientation in (2, 3, 6, 7):
        x = upright_size[1] - x
    if orientation in (3, 4, 7, 8):
        y = upright_size[0] - y
    return np.stack([x, y], axis=-1)


def stored_points(points: Array, orientation: int, stored_size: Size) -> Array:
    """The inverse of `upright_points`."""
    return upright_points(points, undoing(orientation), stored_size)


def undoing(orientation: int) -> int:
    """Every turn undoes itself, but for the two quarter turns."""
    return {6: 8, 8: 6}.get(orientation, orientation)


# Each takes the two corners, as the rows of a matrix, to the format's two pairs.
BOX_FORMATS = {"xyxy": ((1, 0), (0, 1)), "xywh": ((1, 0), (-1, 1)), "cxcywh": ((0.5, 0.5), (-1, 1))}
BOX_UNITS = ("pixels", "fraction")


class BoxForm(NamedTuple):
    """How a box is written. `sizes` are the heights and widths of the boxes' images."""

    format: str = "xyxy"
    units: str = "pixels"

    def of(self, corners: Array, sizes: Array | Size) -> Array:
        given, written = corners.reshape(-1, 4).T.astype(np.float64, order="C"), np.empty_like(corners, order="C")
        units = np.asarray(sizes).T[::-1] if self.units == "fraction" else (1, 1)
        for axis, unit in enumerate(units):  # column by column, since NumPy is slow along short rows
            low, high = given[axis::2] / unit
            for at, (of_low, of_high) in enumerate(BOX_FORMATS[self.format]):
                written.reshape(-1, 4)[:, 2 * at + axis] = of_low * low + of_high * high
        return written

    def corners(self, boxes: Array, sizes: Array | Size) -> Array:
        pairs: Array = np.linalg.inv(BOX_FORMATS[self.format]) @ boxes.reshape(-1, 2, 2) * self._unit(sizes)
        return pairs.reshape(boxes.shape)

    def _unit(self, sizes: Array | Size) -> Array | int:
        return np.asarray(sizes)[..., None, ::-1] if self.units == "fraction" else 1


def bounding_boxes(points: Array) -> Array:
    """N x P x 2 points to N x 4 boxes."""
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
