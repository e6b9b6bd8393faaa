"""The box of one COCO annotation: its bbox, the box around that when it is turned, or the box around its mask."""

import collections
from typing import Any

import numpy as np

from packtool.sources.formats.detection.annotation import (
    KEYPOINTS_LEFT_OUT,
    MASKS_LEFT_OUT,
    TURNED,
    Reading,
    around_turned,
    numbers,
)
from packtool.sources.formats.detection.shapes import unpacked_runs

_TURNED, _FROM_MASK, _MASKS, _KEYPOINTS = "turned", "from its mask", "masks", "keypoints"
_FROM_POINTS, _MORE_POINTS = "from its keypoints", "more points"
_WHOLE_BODY = "face_kpts", "foot_kpts", "lefthand_kpts", "righthand_kpts"


def box_of(item: dict[str, Any], spot: str, notes: collections.Counter[str], points: bytes = b"") -> list[float]:
    """xmin, ymin, xmax and ymax. `notes` counts what was done, and what else is there. `points` are kept keypoints."""
    bbox, mask = item.get("bbox"), item.get("segmentation")
    notes[_MASKS] += bool(mask)
    notes[_KEYPOINTS] += bool(item.get("keypoints"))
    if points:
        notes[_MORE_POINTS] += any(map(item.get, _WHOLE_BODY))
    is_plain = (
        type(bbox) is list and len(bbox) == 4 and all(type(each) in (int, float) and abs(each) < 1e30 for each in bbox)
    )
    has_area = bool(bbox) and (not is_plain or bool(bbox[2] and bbox[3]))  # type: ignore[index]
    if not has_area and (around := _around_mask(mask)):
        notes[_FROM_MASK] += 1
        return around
    if not has_area and (around := _around_keypoints(points)):
        notes[_FROM_POINTS] += 1
        return around
    x, y, width, height = bbox if is_plain else numbers([bbox], (4,), f"{spot}.bbox", "[x, y, width, height]")[0]  # type: ignore[misc]
    box = [x, y, x + width, y + height]
    attributes = item.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation") and (not mask or _is_rectangle(mask, box)):
        degrees = numbers([attributes["rotation"]], (), f"{spot}.attributes.rotation", "a number of degrees")[0]
        notes[_TURNED] += bool(degrees % 180)
        return around_turned(box, degrees)
    return box


def report(notes: collections.Counter[str], reading: Reading) -> None:
    report = reading.report
    for what, kind in ((_MASKS, MASKS_LEFT_OUT), (_KEYPOINTS, KEYPOINTS_LEFT_OUT)):
        report.leave_out(kind, count=0 if reading.options.keeps(what) else notes[what])
    report.leave_out("object(s) of which face, hand and foot points are not kept", count=notes[_MORE_POINTS])
    if notes[_FROM_POINTS]:
        report.read_as("boxes", "for an object with an empty bbox, the box around its keypoints")
    if notes[_TURNED]:
        report.read_as("boxes", TURNED)
    if notes[_FROM_MASK]:
        report.read_as("boxes", "for an object with an empty bbox, the box around its mask")


def _is_rectangle(mask: Any, box: list[float]) -> bool:
    """Whether a mask only repeats the unturned box. Any other has been turned already, and its bbox with it."""
    points = _points(mask)
    if points is None or len(points) not in (4, 5):
        return False
    return bool((np.abs(points[:, None] - np.reshape(box, (2, 2))).min(axis=1) < 0.01).all())


def _points(mask: Any) -> Any:
    """All the (x, y) of a list of polygons, or None if it is not one."""
    try:
        points = np.concatenate([np.ravel(np.array(polygon, np.float64)) for polygon in mask]).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        return None
    return points if len(points) and (np.abs(points) < 1e30).all() else None


def _around_keypoints(flat: bytes) -> list[float] | None:
    """It reaches half a pixel past them, so that it has an area."""
    values = np.frombuffer(flat, np.float32)
    points = values.reshape(-1, 3) if len(values) % 3 == 0 else np.zeros((0, 3))
    shown = points[(points[:, 2] > 0) & np.isfinite(points).all(axis=1), :2]
    return [*(shown.min(axis=0) - 0.5).tolist(), *(shown.max(axis=0) + 0.5).tolist()] if len(shown) else None


def _around_mask(mask: Any) -> list[float] | None:
    if isinstance(mask, dict):
        try:
            return _around_runs(mask["counts"], int(mask["size"][0]))
        except (KeyError, IndexError, TypeError, ValueError, OverflowError):
            return None
    points = _points(mask) if isinstance(mask, list) else None
    return None if points is None else [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def _around_runs(counts: Any, height: int) -> list[float] | None:
    """Runs go down each column in turn, and every second one is the object."""
    runs = np.array(unpacked_runs(counts) if isinstance(counts, str) else counts, np.int64)
    ends = runs.cumsum()[1::2]
    firsts, lasts = (ends - runs[1::2])[runs[1::2] > 0], ends[runs[1::2] > 0] - 1
    if height < 1 or not len(firsts):
        return None
    wraps = (firsts // height != lasts // height).any()
    top, bottom = (0, height - 1) if wraps else ((firsts % height).min(), (lasts % height).max())
    return [float(each) for each in (firsts[0] // height, top, lasts[-1] // height + 1, bottom + 1)]
