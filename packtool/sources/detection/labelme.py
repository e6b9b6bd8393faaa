"""LabelMe's JSON: a file for each image. Shapes with one label and one group_id are the pieces of one object."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.errors import printable
from packtool.pixels import Array
from packtool.sources.detection.annotation import AROUND, Annotation, Layout, Reading, member, numbers, stated_size
from packtool.sources.names import composed
from packtool.sources.text import Malformed, read_json

_WITH_AN_AREA = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")
_IGNORED = "__ignore__"  # LabelMe's own label for a region that is no object


def _points(shape: dict[str, Any], kind: str, spot: str) -> Array:
    """Points that have the shape's box around them."""
    points = numbers(shape.get("points"), (2,), spot, "a list of [x, y] points")
    if len(points) < 2:
        raise Malformed(spot, f"a {kind} needs at least two points")
    if kind == "circle":
        radius = math.dist(points[0], points[1])
        return np.array([points[0] - radius, points[0] + radius])
    return (
        points + np.array([[0, 0], [1, 1]]) if kind == "mask" and len(points) == 2 else points
    )  # its last pixel is included


def _read(reading: Reading) -> Iterator[Annotation]:
    content = read_json(reading.file, reading.limit_bytes)
    objects: dict[tuple[str, str], list[Array]] = {}
    for at, shape in enumerate(member(content, "shapes", list)):
        spot = f"shapes[{at}]"
        label, kind = composed(member(shape, "label", str, spot)).strip(), str(shape.get("shape_type") or "polygon")
        if not label:
            raise Malformed(spot, "it has no label")
        if kind not in _WITH_AN_AREA or label == _IGNORED:
            what = _IGNORED if label == _IGNORED else printable(kind[:20])
            reading.account.leave_out(f"{what} shape(s), which have no box", count=1)
            continue
        if kind != "rectangle":
            reading.account.guess("boxes", AROUND)
        is_piece = shape.get("group_id") is not None and kind != "rectangle"
        objects.setdefault((label, f"group {shape['group_id']}" if is_piece else spot), []).append(
            _points(shape, kind, spot)
        )
    outlines = map(np.concatenate, objects.values())
    boxes = np.array([[*points.min(axis=0), *points.max(axis=0)] for points in outlines]).reshape(-1, 4)
    flags = content.get("flags")
    reading.account.leave_out(
        "flag(s) of whole images", count=sum(map(bool, flags.values())) if isinstance(flags, dict) else 0
    )
    path = content.get("imagePath")  # it outlives renaming, so the file's own name comes first
    references = (
        reading.reference,
        *([path.replace("\\", "/").rpartition("/")[2]] if path and isinstance(path, str) else []),
    )
    size = stated_size(content.get("imageHeight"), content.get("imageWidth"))
    yield Annotation(references, "", boxes, [label for label, _ in objects], stated_size=size)


# Old versions put imageData, which is long, before the shapes.
_SIGN = r'"shapes"\s*:\s*\[|"imageData"\s*:'
JSON = Layout("LabelMe", ".json", _SIGN, _read, is_per_image=True, boxes_on="upright", lists_every_image=False)
