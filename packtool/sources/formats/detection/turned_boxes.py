"""`--with rotated` keeps each object's four corners in the field `rotated_boxes`.

They go clockwise on the screen from the source's first corner, which for a box with an angle was its top left. `boxes`
has the upright box around them, as it has without the flag. A turned box is:

- a YOLO row of a class and four corners, and every row of DOTA and ICDAR;
- a box of CVAT's with a `rotation` in degrees, also in its COCO and VOC exports;
- Pascal VOC's `<robndbox>`, from roLabelImg or DIOR-R. Without the flag, a `<bndbox>` beside it gives the box;
- LabelMe's `rotation` or `oriented_rectangle`;
- a polygon of four points in COCO, CVAT, LabelMe or PaddleOCR. In COCO, the box around it then replaces `bbox`.

An upright box among them gives its own corners, and four points that are no rectangle stay as they are. A longer
outline, an ellipse or a mask stops the run, and with `--on-doubt note` gives its upright box. A source without any
turned box is refused.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.images.geometry import CORNERS
from packtool.sources.report import Report

ROTATED = "rotated"  # the word of --with
OTHER_SHAPE = np.zeros((0, 2))  # in place of the outline of a mask, an ellipse or several pieces
LEFT_OUT = "turned box(es) of which the corners are not kept: see --with rotated"
_WAYS_ROUND = np.array([[0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]])


class TurnedBoxes(NamedTuple):
    """Of one image. An object that is no turned box has the corners of its upright one."""

    corners: Array  # objects x 4 x 2
    turned_count: int
    other_count: int  # objects that are neither a turned box nor an upright one


def about_its_centre(box: Sequence[float], degrees: float) -> Array:
    """The corners of xmin, ymin, xmax, ymax after a clockwise turn. The first is the one that was at the top left."""
    cos, sin = (round(each(math.radians(degrees)), 15) for each in (math.cos, math.sin))
    across, down = abs(box[2] - box[0]) / 2, abs(box[3] - box[1]) / 2
    steps = (-across, -down), (across, -down), (across, down), (-across, down)
    centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return np.add([(x * cos - y * sin, x * sin + y * cos) for x, y in steps], centre)


def box_around(points: Array) -> list[float]:
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def has_four_corners(outline: Array) -> bool:
    """Some tools end an outline with its first point again."""
    return len(outline) == 4 or (len(outline) == 5 and bool((outline[0] == outline[4]).all()))


def kept(boxes: Array, outlines: Sequence[Array | None] | Array) -> TurnedBoxes:
    """For --with rotated. `outlines` has each object's points, or None where it was drawn as an upright box."""
    corners, turned_count, other_count = np.array(boxes, np.float64)[:, CORNERS], 0, 0
    for at, outline in enumerate(outlines):
        if outline is not None and has_four_corners(outline):
            corners[at], turned_count = outline[:4], turned_count + 1
        elif outline is not None:
            other_count += 1
    return TurnedBoxes(_clockwise(corners), turned_count, other_count)


def tell_left_out(corners: Sequence[Array] | Array, report: Report) -> None:
    """Without --with rotated, it counts those of these boxes that their upright ones don't stand for."""
    if len(corners) and not report.options.keeps(ROTATED):
        points = np.array([each[:4] for each in corners])
        is_slanted = (points != np.roll(points, 1, axis=1)).all(axis=2)
        report.leave_out(LEFT_OUT, count=int(is_slanted.any(axis=1).sum()))


def _clockwise(corners: Array) -> Array:
    """The first corner stays first, since it may mark the object's front. Sides that cross are untangled."""
    sides = np.roll(corners, -1, axis=1) - corners
    bends = np.sign(_cross(sides, np.roll(sides, -1, axis=1)))
    for at in np.flatnonzero(bends.all(axis=1) & (bends.sum(axis=1) == 0)).tolist():
        ways = corners[at, _WAYS_ROUND]
        corners[at] = ways[np.abs(_doubled_areas(ways)).argmax()]
    return np.where(_doubled_areas(corners)[:, None, None] < 0, corners[:, [0, 3, 2, 1]], corners)


def _doubled_areas(corners: Array) -> Array:
    """Positive for those that go clockwise, with y downwards."""
    return _cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])


def _cross(first: Array, second: Array) -> Array:
    product: Array = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    return product
