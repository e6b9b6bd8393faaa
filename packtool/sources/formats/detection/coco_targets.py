"""The mask and the keypoints of one COCO annotation."""

from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable
from packtool.sources.files.text import Malformed
from packtool.sources.formats.detection import keypoints, shapes
from packtool.sources.formats.detection.annotation import numbers

_RLE = "an RLE, with a size [height, width] and counts"
_POLYGONS = "a list of polygons, each of x and y in turn, or an RLE"


def shape_of(item: dict[str, Any], spot: str) -> bytes:
    mask, spot = item.get("segmentation"), f"{spot}.segmentation"
    if isinstance(mask, list) and len(mask) == 1 and isinstance(mask[0], dict):
        mask = mask[0]
    if not mask:
        return shapes.NO_SHAPE
    if isinstance(mask, dict):
        return _runs(mask, spot)
    try:
        is_one = not isinstance(mask[0], list) or all(np.shape(each) == (2,) for each in mask)  # flat, or as points
        polygons = [np.array(each, np.float64).ravel() for each in ([mask] if is_one else mask)]
        is_sound = isinstance(mask, list) and not any(len(each) % 2 for each in polygons)
    except (TypeError, ValueError, OverflowError):
        is_sound = False
    if not is_sound:
        raise Malformed(spot, f"it should be {_POLYGONS}, and is {printable(repr(mask)[:80])}")
    return shapes.of_polygons(polygons, spot)


def _runs(mask: dict[str, Any], spot: str) -> bytes:
    counts = mask.get("counts")
    if counts in ([], ""):
        return shapes.NO_SHAPE
    size = numbers([mask.get("size")], (2,), spot, _RLE)[0]
    runs = counts if isinstance(counts, str) else numbers(counts, (), spot, _RLE)
    values = size if isinstance(runs, str) else np.concatenate([size, runs])
    if ((values < 0) | (values >= 2**31) | (values % 1 != 0)).any():
        raise Malformed(spot, f"it should be {_RLE} that are whole numbers")
    return shapes.of_runs((int(size[0]), int(size[1])), runs)


def point_values(item: dict[str, Any], spot: str) -> bytes:
    """Flat float32. Which of them are visibilities shows only with its category, which may come later in the file."""
    written = item.get("keypoints") or []
    try:
        values = np.array(written, np.float64)
    except (TypeError, ValueError, OverflowError):
        values = np.array(0)
    if values.ndim not in (1, 2) or (values.ndim == 2 and values.shape[1] not in (2, 3)):
        raise Malformed(
            f"{spot}.keypoints",
            f"it should be x, y and visibility for each point, and is {printable(repr(written)[:80])}",
        )
    values = keypoints.with_visibility(values) if values.shape[1:] == (2,) else values
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32).tobytes()


def points_of(flat: bytes, named_count: int, spot: str) -> Array:
    """K x 3. `named_count` is how many keypoints its category names."""
    values = np.frombuffer(flat, np.float32)
    has_visibilities = len(values) % 3 == 0 and np.isin(values[2::3], (0, 1, 2)).all()
    if len(values) == 2 * named_count and not has_visibilities:
        return keypoints.with_visibility(values.reshape(-1, 2))
    if len(values) % 3:
        raise Malformed(
            f"{spot}.keypoints", f"it has {len(values)} numbers, and each point has three: x, y, visibility"
        )
    points = values.reshape(-1, 3)
    return np.where(np.isnan(points).any(axis=1, keepdims=True), 0, points)
