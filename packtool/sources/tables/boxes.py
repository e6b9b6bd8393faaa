"""What the four numbers of a box are, in a table that does not say."""

import numpy as np

from packtool.arrays import Array

FORM_NAMES = {"xyxy": "two corners", "xywh": "a corner and a size", "cxcywh": "a centre and a size"}


def as_corners(boxes: Array, form: str) -> Array:
    if form == "xyxy":
        return boxes
    start = boxes[..., :2] if form == "xywh" else boxes[..., :2] - boxes[..., 2:] / 2
    return np.concatenate([start, start + boxes[..., 2:]], axis=-1)


def could_be_corners(boxes: Array) -> bool:
    """Corners are in order. A corner and a size are so only for boxes near the top left."""
    return bool(10 * (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).sum() >= 9 * len(boxes))
