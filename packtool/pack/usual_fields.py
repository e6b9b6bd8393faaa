"""Every sample has the fields `image` and `name`, and any that its source or its Writer gave it.

Unless `fields` says otherwise, a batch has `image`, any other roles, and `label` if there is one. A detection pack
gives `image`, `boxes` and `label`, and a segmentation pack `image` and `mask`. A field's *kind* says what a resize, a
crop or a flip does to it, in the conversion and in the Reader. `inspect` shows it, and a Writer's `kinds` can state it,
except for the kinds that end in `_runs` or begin with `maybe_`.
"""

from collections.abc import Iterable

import numpy as np

from packtool.pack import Manifest
from packtool.pack.field_types import (
    BOXES,
    BOXES_FIELD,
    FIELD_TYPES,
    KEYPOINTS,
    MASK,
    MASK_RUNS,
    MAYBE_PER_OBJECT,
    MAYBE_PLACED,
    OBJECT_MASKS,
    OBJECT_RUNS,
    PER_OBJECT,
    PLAIN,
    POINTS,
    ROTATED_BOXES,
    FieldType,
    Points,
    Shapes,
)

IMAGE_ID, ORIGINAL_SIZE = "image_id", "original_size"
LABEL_ORIENTATION = "label_orientation"  # the EXIF orientation that turns the kept picture into the labelled one
DETECTION_TYPES: dict[str, FieldType] = {
    BOXES_FIELD: BOXES, "label": PER_OBJECT, "polygons": POINTS, "flags": PER_OBJECT,
}  # fmt: skip
_OF_POSITIONS = {
    "points", "landmarks", "kpts", "kps", "joints", "polygon", "polygons", "corners", "quad", "quads", "bbox", "bboxes",
    "box", "obb", "obbs", "rbox", "rboxes", "rotated_box", "oriented_boxes",
}  # fmt: skip
_OF_POSITIONS |= {kind.usual_field for kind in FIELD_TYPES.values() if kind.usual_field and isinstance(kind, Points)}
_OF_OBJECTS = ("area", "iscrowd", "masks")


def is_segmentation(manifest: Manifest) -> bool:
    """Then the pack's classes are those of its masks."""
    mask = manifest.fields.get("mask")
    return bool(mask and mask.kind == MASK_RUNS and "label" not in manifest.fields and not manifest.detection)


def fields_with_shapes(manifest: Manifest) -> list[str] | None:
    """A detection pack's usual fields, and then its masks, keypoints and turned boxes. None if it has none of those."""
    fields = manifest.fields
    shapes = [
        kind.usual_field
        for kind in (OBJECT_RUNS, KEYPOINTS, ROTATED_BOXES)
        if kind.usual_field in fields and fields[kind.usual_field].kind == kind
    ]
    usual = [*manifest.all_roles, BOXES_FIELD, *(["label"] if "label" in fields else [])]
    return usual + shapes if manifest.detection and shapes else None


def is_surely_plain(name: str, axes: int, is_detection: bool) -> bool:
    """Without a look at any sample's shape."""
    return not axes or (axes == 1 and (name == ORIGINAL_SIZE or not (is_detection or _is_named_as_placed(name, 1))))


def type_by_shapes(name: str, blocks: Iterable[Shapes]) -> FieldType:
    """From all of its samples, a block at a time."""
    candidates: list[FieldType] = [OBJECT_MASKS, MASK, PER_OBJECT] if "mask" in name.lower() else [PER_OBJECT]
    box_counts, seems_placed = set[int](), True
    for shapes in blocks:
        if is_surely_plain(name, shapes.axes, shapes.box_counts is not None):
            return PLAIN
        has_objects = shapes.box_counts is not None
        candidates = [each for each in candidates if each.fits(shapes) and (has_objects or not each.is_per_object)]
        seems_placed &= _is_named_as_placed(name, shapes.axes) or shapes.have_image_axes
        box_counts.update(np.unique(shapes.box_counts).tolist() if shapes.box_counts is not None else ())
    if candidates and candidates[0].is_placed:
        return candidates[0]
    if seems_placed:
        return MAYBE_PLACED
    if not candidates:
        return PLAIN
    return MAYBE_PER_OBJECT if may_match_by_chance(name, box_counts) else PER_OBJECT


def may_match_by_chance(name: str, box_counts: set[int]) -> bool:
    """A list as long as its sample's boxes may be so by chance, if every sample has equally many."""
    return len(box_counts) == 1 and name not in _OF_OBJECTS


def _is_named_as_placed(name: str, axes: int) -> bool:
    return name.lower() in _OF_POSITIONS or ("mask" in name.lower() and axes > 1)
