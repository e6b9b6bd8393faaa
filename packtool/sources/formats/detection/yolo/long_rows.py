"""Tells YOLO's pose rows from its outlines where no data.yaml says. Both are a class and many numbers.

A pose row is a box and then points that lie in it, each perhaps with a visibility. An outline is points alone.
"""

import collections

import numpy as np

from packtool.arrays import Array


def are_keypoints(rows: list[list[float]]) -> bool | None:
    """`rows` are some of a dataset's long rows, without their classes. None if they may be either."""
    length, count = collections.Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    if count <= 0.8 * len(rows):  # every pose row of a dataset has the same points
        return bool(rows) and all(_has_visibilities(np.array([row])) for row in rows)
    values = np.array([row for row in rows if len(row) == length])
    if _has_visibilities(values):
        return True
    pose_share = max(_share_in_their_box(values, step) for step in (2, 3))
    if length % 2:  # no outline has half a point
        return (length - 4) % 3 == 0
    if pose_share < 0.6:
        return False
    outlines = values.reshape(len(values), -1, 2)
    simple_share = np.mean([not _crosses_itself(outline) for outline in outlines])
    if simple_share >= 0.9 and (pose_share < 0.9 or np.mean([_is_regular(outline) for outline in outlines]) >= 0.8):
        return False
    return True if simple_share < 0.5 else None


def point_width(rows: list[list[float]]) -> int:
    """For pose rows: 3 if each point has a visibility, and otherwise 2."""
    length = collections.Counter(map(len, rows)).most_common(1)[0][0] if rows else 4
    if (length - 4) % 6:
        return 2 if (length - 4) % 3 else 3
    return 3 if all(np.isin(row[6::3], (0, 1, 2)).all() for row in rows if len(row) == length) else 2


def _has_visibilities(values: Array) -> bool:
    """Whether every third number after the box is 0, 1 or 2. A short outline along the image's edge may look so."""
    flags = values[:, 6::3]
    is_flagged = (values.shape[1] - 4) % 3 == 0 and bool(np.isin(flags, (0, 1, 2)).all())
    return is_flagged and bool((flags == 2).any() or flags.size > 2)


def _share_in_their_box(values: Array, step: int) -> float:
    """Of the rows that make sense as a box inside the image, with most of its points in it."""
    if (values.shape[1] - 4) % step:
        return 0
    centres, halves = values[:, None, :2], values[:, None, 2:4] / 2
    points = values[:, 4:].reshape(len(values), -1, step)[:, :, :2]
    is_near = (np.abs(points - centres) <= 1.2 * halves + 0.02).all(axis=2) | (points <= 0).all(axis=2)
    is_in_image = (np.abs(centres - 0.5) + halves <= 0.55).all(axis=(1, 2))
    return float(np.mean(is_in_image & (is_near.mean(axis=1) >= 0.6)))


def _crosses_itself(outline: Array) -> bool:
    outline = outline[:: len(outline) // 200 + 1]
    edges = np.roll(outline, -1, axis=0) - outline
    offsets = outline[None] - outline[:, None]
    sides = np.sign(np.round(edges[:, None, 0] * offsets[:, :, 1] - edges[:, None, 1] * offsets[:, :, 0], 9))
    straddles = sides * np.roll(sides, -1, axis=1) < 0  # edge j has one end on each side of edge i
    return bool((straddles & straddles.T).any())


def _is_regular(outline: Array) -> bool:
    """A turned box, or an outline whose second point is no spike. In a pose row, that point is the box's size."""
    if len(outline) == 4:
        return bool(np.abs(outline[0] + outline[2] - outline[1] - outline[3]).max() < 0.01)
    lengths = np.hypot(*(np.roll(outline, -1, axis=0) - outline).T)
    return len(outline) > 6 and bool(lengths[:2].max() <= 1.5 * lengths[2:-1].max())
