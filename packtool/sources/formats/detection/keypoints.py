"""`--with keypoints` keeps each object's points as `x, y, visibility`, from COCO or from YOLO's pose rows.

- `person_keypoints_*.json` is used in place of `instances_*.json`, if it is there. For CVAT's and LabelMe's points,
  export them as COCO.
- Visibility is the source's: for COCO, 0 is unlabelled, 1 is hidden and 2 is visible. YOLO's points of two numbers get
  2, unless they are negative or `0 0`. Objects with fewer points than the most are padded with invisible ones.
- Left and right are known from names such as `left_eye` or `eyeL`, or from `flip_idx` in `data.yaml`.
  `--flip-idx 0,2,1` outranks those, and for points without sides is `0,1,2`. Where nothing gives them, a Reader refuses
  to flip.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from packtool.arrays import Array

NO_POINTS = np.zeros((0, 3), np.float32)
UNKNOWN_PARTNER = -1
_VISIBLE = 2
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def with_visibility(points: Array) -> Array:
    """K x 2 as K x 3. Where a layout has no visibility, a missing point is written as 0, 0 or as negative."""
    is_there = (points >= 0).all(axis=1) & points.any(axis=1)
    return np.column_stack([points, np.where(is_there, _VISIBLE, 0)])


def stacked(points: Sequence[Array], partners: Sequence[Sequence[int]]) -> Array:
    """Objects x K x 4, from each object's x, y and visibility, and its mirror partners if they are known."""
    stack = padded(np.zeros((len(points), 0, 4), np.float32), max(map(len, points), default=0))
    for row, own, own_partners in zip(stack, points, partners, strict=True):
        row[: len(own), :3] = np.where(own[:, 2:] > 0, own, 0)
        if len(own):
            row[: len(own), 3] = own_partners if len(own_partners) == len(own) else UNKNOWN_PARTNER
    return stack


def padded(stack: Array, count: int) -> Array:
    """With `count` points for each object. The added ones are invisible, and their own partners."""
    longer = np.zeros((len(stack), count, 4), np.float32)
    longer[:, :, 3] = np.arange(count)
    longer[:, : stack.shape[1]] = stack
    return longer


def partners_by_name(names: Sequence[str]) -> list[int]:
    """left_eye goes with right_eye, and LHip with RHip. Empty if no two names are a pair."""
    spelled = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower() for name in names]
    number_of = {name: number for number, name in enumerate(spelled)}
    found = [
        next((number_of[other] for other in _mirrored(name) if other in number_of), number)
        for number, name in enumerate(spelled)
    ]
    partners = [other if found[other] == number else number for number, other in enumerate(found)]
    return partners if partners != list(range(len(names))) else []


def _mirrored(name: str) -> Iterator[str]:
    """What the point on the other side may be called, the most likely first."""
    if re.search("left|right", name):
        yield re.sub("left|right", lambda side: _OTHER_SIDE[side[0]], name)
    for pattern in ("left|right", "(?<![a-z])[lr](?![a-z])", "(?<![a-z])[lr]", "[lr](?![a-z])"):
        for side in re.finditer(pattern, name):
            yield name[: side.start()] + _OTHER_SIDE[side[0]] + name[side.end() :]
