"""LabelMe's JSON: a file for each image. Shapes with one label and one `group_id` are the pieces of one object.

For a polygon, circle or mask, the box around it is stored. `imageData` is not read. If more than three images have no
such file, `--unlabelled` is asked for.
"""

import base64
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, printable
from packtool.images import decode
from packtool.sources.files.text import Malformed, read_json
from packtool.sources.formats.detection import shapes, turned_boxes
from packtool.sources.formats.detection.annotation import (
    AROUND,
    MASKS_LEFT_OUT,
    Annotation,
    Layout,
    Reading,
    member,
    numbers,
    stated_size,
)
from packtool.sources.formats.detection.turned_boxes import OTHER_SHAPE, ROTATED
from packtool.sources.names import composed

_TURNED = ("rotation", "oriented_rectangle")  # X-AnyLabeling's name, and LabelMe's
_WITH_AN_AREA = ("rectangle", "polygon", "circle", "mask", *_TURNED)
_WITHOUT_AN_AREA = ("point", "points", "line", "linestrip")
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


def _mask(shape: dict[str, Any], kind: str, spot: str, max_pixels: int) -> bytes:
    points = np.array(shape["points"], np.float64)
    if kind == "circle":
        radius = math.dist(points[0], points[1])
        return shapes.of_polygons([shapes.ellipse_outline(points[0, 0], points[0, 1], radius, radius)], spot)
    if kind != "mask":
        return shapes.of_polygons([points.ravel()], spot)
    try:
        picture = decode.decode(base64.b64decode(member(shape, "mask", str, spot)), max_pixels, None).image
    except (ValueError, BadImage):
        raise Malformed(spot, "its mask should be a PNG in base64") from None
    patch = np.asarray(picture).any(axis=2)
    changes = np.flatnonzero(np.diff(patch.ravel(), prepend=False))
    runs = np.diff(changes, prepend=0, append=patch.size)
    return shapes.of_patch(points[0, 1] // 1, points[0, 0] // 1, (patch.shape[0], patch.shape[1]), runs, spot)


def _read(reading: Reading) -> Iterator[Annotation]:
    content = read_json(reading.file, reading.limit_bytes)
    objects: dict[tuple[str, str], list[Array]] = {}
    pieces: dict[tuple[str, str], list[bytes]] = {}  # of the objects that are more than a box
    outlines: dict[tuple[str, str], Array] = {}  # of the same
    keeps_masks = reading.options.keeps("masks")
    for at, shape in enumerate(member(content, "shapes", list)):
        spot = f"shapes[{at}]"
        label, kind = composed(member(shape, "label", str, spot)).strip(), str(shape.get("shape_type") or "polygon")
        if not label:
            raise Malformed(spot, "it has no label")
        kind = kind if reading.options.is_literal else kind.strip().lower()
        if kind not in (*_WITH_AN_AREA, *_WITHOUT_AN_AREA) and not reading.options.is_literal:
            raise Malformed(spot, f"its shape_type is {printable(kind[:20])!r}, which is not known")
        if kind not in _WITH_AN_AREA or label == _IGNORED:
            what = _IGNORED if label == _IGNORED else printable(kind[:20])
            reading.report.leave_out(f"{what} shape(s), which have no box", count=1)
            continue
        if kind != "rectangle":
            reading.report.read_as("boxes", AROUND)
        is_piece = shape.get("group_id") is not None and kind != "rectangle"
        key = label, f"group {shape['group_id']}" if is_piece else spot
        objects.setdefault(key, []).append(points := _points(shape, kind, spot))
        if kind in _TURNED and turned_boxes.has_four_corners(points):
            turned_boxes.tell_left_out([points], reading.report)
        if kind != "rectangle":
            outlines[key] = OTHER_SHAPE if key in outlines or kind in ("circle", "mask") else points
            piece = _mask(shape, kind, spot, reading.options.max_pixels) if keeps_masks else shapes.NO_SHAPE
            pieces.setdefault(key, []).append(piece)
    reading.report.leave_out(MASKS_LEFT_OUT, count=0 if keeps_masks else len(pieces))
    masks = shapes.ObjectShapes(tuple(shapes.joined(pieces.get(key, ())) for key in objects)) if keeps_masks else None
    boxes = np.array([turned_boxes.box_around(np.concatenate(each)) for each in objects.values()]).reshape(-1, 4)
    turned = turned_boxes.kept(boxes, list(map(outlines.get, objects))) if reading.options.keeps(ROTATED) else None
    flags = content.get("flags")
    reading.report.leave_out(
        "flag(s) of whole images", count=sum(map(bool, flags.values())) if isinstance(flags, dict) else 0
    )
    path = content.get("imagePath")  # it outlives renaming, so the file's own name comes first
    references = (
        reading.reference,
        *([path.replace("\\", "/").rpartition("/")[2]] if path and isinstance(path, str) else []),
    )
    size = stated_size(content.get("imageHeight"), content.get("imageWidth"))
    yield Annotation(
        references, "", boxes, [label for label, _ in objects], stated_size=size, shapes=masks, turned=turned
    )


# Old versions put imageData, which is long, before the shapes.
_SIGN = r'"shapes"\s*:\s*\[|"imageData"\s*:'
JSON = Layout("LabelMe", ".json", _SIGN, _read, is_per_image=True, boxes_on="upright", lists_every_image=False)
