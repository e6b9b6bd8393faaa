"""Moves one sample's fields from the picture that they were drawn on to the one that is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.errors import SampleError, printable
from packtool.pack import kinds
from packtool.pack.kinds import DETECTION_KINDS
from packtool.pixels import Array, geometry, traits
from packtool.pixels.canvas import Size, whole
from packtool.write.convert.chunks import KEPT
from packtool.write.convert.targets import Change, Targets

_MASKS = ("mask", "object_masks")
_HIDDEN_POINTS = traits.LEFT_OUT + "keypoint(s) outside the image or the crop, now invisible"


@dataclass(frozen=True)
class Boxes:
    """How to take a source's boxes. `is_sure` says that the user has said which picture they were drawn on."""

    are_relative: bool = False
    are_upright: bool = False
    is_sure: bool = False


def place_fields(
    fields: dict[str, Any], targets: Targets, boxes: Boxes | None, stated_size: Size | None
) -> dict[str, Any]:
    """`stated_size` is what the annotation says of the image."""
    stated_kinds, change, found = targets.kinds, targets.change, targets.traits
    if not boxes and not stated_kinds and not any(getattr(value, "ndim", 0) for value in fields.values()):
        return fields
    kind_of = stated_kinds | DETECTION_KINDS if boxes else stated_kinds
    box_counts = np.array([len(fields[kinds.BOXES])]) if boxes else None
    are_upright = _are_drawn_upright(boxes or Boxes(), stated_size, change, found)
    fields = targets.with_partners(fields)
    for name in stated_kinds.keys() & fields.keys():
        if stated_kinds[name] not in kinds.RUN_KINDS:
            _check_shape(name, stated_kinds[name], fields[name], change, box_counts)
    masks = _unstated_masks({name: fields[name] for name in fields if name not in kind_of}, change, box_counts, found)
    for name, kind in (kind_of | masks).items():
        if name in fields and kinds.RULES[kind].move:
            fields[name] = _onto_kept_picture(np.asarray(fields[name]), kind, boxes or Boxes(), are_upright, change)
    moved = kinds.move(fields, kind_of | masks, change.placement, change.canvas)
    moved |= targets.class_masks(fields)
    if not boxes:
        return moved
    kept = geometry.has_area(moved[kinds.BOXES])
    moved |= targets.object_masks(fields, kept, are_upright)
    if change.orientation != 1 and are_upright != change.is_turned and len(kept):
        found.append(traits.TURNED_LABELS)
    if not kept.all():
        size = change.placement[:2]
        empty = int((~geometry.has_area(geometry.place_boxes(fields[kinds.BOXES], whole(*size), size))).sum())
        found += [traits.EMPTY_BOXES] * empty + [traits.CROPPED_BOXES] * (int((~kept).sum()) - empty)
    for name in (name for name, kind in kind_of.items() if kind == kinds.KEYPOINTS and name in fields):
        before, after = (int((points[name][kept, ..., 2] != 0).sum()) for points in (fields, moved))
        found += [_HIDDEN_POINTS] * (before - after)
    moved = kinds.drop_objects(moved, kind_of, kept)
    # Whether another field has a row for each object shows only when all the samples have been seen.
    return moved | {KEPT: kept} if fields.keys() - kind_of.keys() else moved


def _check_shape(name: str, kind: str, value: Any, change: Change, box_counts: Array | None) -> None:
    if kind == "plain":
        return
    shapes = np.array([np.shape(value)], np.int64)
    if isinstance(value, str) or not kinds.fits(kind, shapes, np.array([change.decoded_size]), box_counts):
        rule = kinds.RULES[kind]
        rows = (
            ", with a row for each box,"
            if kind == "per_object" or (rule.is_per_object and box_counts is not None)
            else ""
        )
        raise SampleError(
            f"its image has the size {change.decoded_size} and its field {printable(name)} the shape "
            f"{np.shape(value)}. The kind {kind}{rows} is {rule.shape}"
        )


def _unstated_masks(
    fields: dict[str, Any], change: Change, box_counts: Array | None, found: list[str]
) -> dict[str, str]:
    """The kinds of those that are masks. Others that seem to belong to the pixels are reported."""
    masks, sizes = {}, np.array([change.decoded_size])
    is_changed = change.placement != whole(*change.canvas) or (change.is_turned and change.orientation != 1)
    for name, value in fields.items():
        if not getattr(value, "ndim", 0) or (value.ndim == 1 and name == "label"):
            continue
        shapes = np.array([value.shape])
        if (kind := kinds.kind_by_shapes(name, shapes, sizes, box_counts)) in _MASKS:
            masks[name] = kind
        elif (
            is_changed
            and kinds.seems_to_lie_on_its_image(name, shapes, sizes)
            and change.canvas not in (value.shape[:2], value.shape[-2:])
        ):
            found.append(traits.NOT_MOVED + name)
    return masks


def _are_drawn_upright(boxes: Boxes, stated: Size | None, change: Change, found: list[str]) -> bool:
    stored, upright = change.decoded_size, change.upright_size
    size_tells = stated is not None and upright != stored
    are_upright = stated == upright if size_tells and not boxes.is_sure else boxes.are_upright
    drawn_on = upright if are_upright else stored
    if stated and stated != drawn_on:
        remedy = "No choice of --exif makes them agree, so it may have been resized since it was labelled"
        raise SampleError(
            f"it is {drawn_on[1]} x {drawn_on[0]}, and its annotation says {stated[1]} x {stated[0]}. "
            + ("Look at --boxes-on" if size_tells and stated in (stored, upright) else remedy)
        )
    if change.orientation != 1 and are_upright and not size_tells and not boxes.is_sure:
        found.append(traits.GUESSED_UPRIGHT)
    return are_upright


def _onto_kept_picture(value: Array, kind: str, boxes: Boxes, are_upright: bool, change: Change) -> Array:
    """In pixels of the picture that is kept, turned or not, before any resize."""
    if kind in _MASKS:
        axes = (0, 1) if kind == "mask" and value.shape[:2] == change.decoded_size else (-2, -1)
        turned = geometry.upright(np.moveaxis(value, axes, (0, 1)), change.orientation if change.is_turned else 1)
        return np.moveaxis(turned, (0, 1), axes)
    points = value.reshape(-1, 2, 2) if kind == "boxes" else value[..., :2]
    if boxes.are_relative:
        points = points * (change.upright_size if are_upright else change.decoded_size)[::-1]
    if are_upright and not change.is_turned:
        points = geometry.stored_points(points, change.orientation, change.decoded_size)
    elif change.is_turned and not are_upright:
        points = geometry.upright_points(points, change.orientation, change.upright_size)
    if kind == "boxes":
        return geometry.bounding_boxes(points)
    placed = np.concatenate([points, value[..., 2:]], axis=-1)
    is_mirrored = are_upright != change.is_turned and change.orientation in (2, 4, 5, 7)
    return geometry.with_sides_swapped(placed) if kind == kinds.KEYPOINTS and is_mirrored else placed
