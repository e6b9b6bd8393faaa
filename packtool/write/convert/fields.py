"""Moves one sample's fields from the picture that they were drawn on to the one that is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.images import geometry, traits
from packtool.kernel.canvas import Size, whole
from packtool.pack.field_types import BOXES_FIELD, KEYPOINTS, MAYBE_PLACED, PLAIN, FieldType, Runs, Shapes, Turn
from packtool.pack.usual_fields import DETECTION_TYPES, type_by_shapes
from packtool.write.convert.chunks import KEPT
from packtool.write.convert.targets import Change, Targets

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
    kind_of = stated_kinds | DETECTION_TYPES if boxes else stated_kinds
    box_counts = np.array([len(fields[BOXES_FIELD])]) if boxes else None
    are_upright, fields = _are_drawn_upright(boxes or Boxes(), stated_size, change, found), dict(fields)
    for name in stated_kinds.keys() & fields.keys():
        if (kind := stated_kinds[name]) != PLAIN and not isinstance(kind, Runs):
            fields[name] = _checked(name, kind, fields[name], targets, box_counts)
    masks = _unstated_masks({name: fields[name] for name in fields if name not in kind_of}, change, box_counts, found)
    turn, moved = _turn(boxes or Boxes(), are_upright, change), dict(fields)
    for name, kind in (kind_of | masks).items():
        if name in fields and kind.is_placed and not isinstance(kind, Runs):
            fields[name] = kind.turned(np.asarray(fields[name]), turn)
            moved[name] = kind.moved(fields[name], change.placement, change.canvas)
    moved |= targets.class_masks(fields)
    if not boxes:
        return moved
    kept, drawn = geometry.has_area(moved[BOXES_FIELD]), fields[BOXES_FIELD]
    if (
        drawn.size
        and drawn.max() <= 2
        and (drawn % 1).any()
        and not boxes.are_relative
        and min(change.decoded_size) > 4
    ):
        found += [traits.TINY_BOXES] * len(drawn)
    if change.orientation != 1 and are_upright != change.is_turned and traits.TURNED_LABELS not in found:
        found.append(traits.TURNED_LABELS)
    if not kept.all():
        size = change.placement[:2]
        empty = int((~geometry.has_area(geometry.place_boxes(fields[BOXES_FIELD], whole(*size), size))).sum())
        found += [traits.EMPTY_BOXES] * empty + [traits.CROPPED_BOXES] * (int((~kept).sum()) - empty)
    for name in (name for name, kind in kind_of.items() if kind == KEYPOINTS and name in fields):
        before, after = (int((points[name][kept, ..., 2] != 0).sum()) for points in (fields, moved))
        found += [_HIDDEN_POINTS] * (before - after)
    for name in (name for name, kind in kind_of.items() if kind.is_per_object and not isinstance(kind, Runs)):
        moved |= {name: np.asarray(moved[name])[kept]} if name in moved else {}
    moved |= targets.object_masks(fields, kept, are_upright)
    # Whether another field has a row for each object shows only when all the samples have been seen.
    return moved | {KEPT: kept} if fields.keys() - kind_of.keys() else moved


def _checked(name: str, kind: FieldType, value: Any, targets: Targets, box_counts: Array | None) -> Array:
    """In the form that is stored."""
    stored, size = kind.as_stored(name, np.asarray(value), targets.rules.flip_idx), targets.change.decoded_size
    if isinstance(value, str) or not kind.fits(
        Shapes(np.array([stored.shape], np.int64), np.array([size]), box_counts)
    ):
        has_rows = kind.is_per_object and (box_counts is not None or not kind.is_placed)
        raise SampleError(
            f"its image has the size {size} and its field {printable(name)} the shape {np.shape(value)}. The kind "
            f"{kind.name}{', with a row for each box,' if has_rows else ''} is {kind.shape_in_words}"
        )
    return stored


def _unstated_masks(
    fields: dict[str, Any], change: Change, box_counts: Array | None, found: list[str]
) -> dict[str, FieldType]:
    """The types of those that are masks. Others that seem to belong to the pixels are reported."""
    masks, sizes = {}, np.array([change.decoded_size])
    is_changed = change.placement != whole(*change.canvas) or (change.is_turned and change.orientation != 1)
    for name, value in fields.items():
        if not getattr(value, "ndim", 0) or (value.ndim == 1 and name == "label"):
            continue
        if (kind := type_by_shapes(name, [Shapes(np.array([value.shape]), sizes, box_counts)])).is_placed:
            masks[name] = kind
        elif is_changed and kind == MAYBE_PLACED and change.canvas not in (value.shape[:2], value.shape[-2:]):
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


def _turn(boxes: Boxes, are_upright: bool, change: Change) -> Turn:
    """Into pixels of the picture that is kept, turned or not, before any resize."""

    def of_points(points: Array) -> Array:
        if boxes.are_relative:
            points = points * (change.upright_size if are_upright else change.decoded_size)[::-1]
        if are_upright and not change.is_turned:
            return geometry.stored_points(points, change.orientation, change.decoded_size)
        if change.is_turned and not are_upright:
            return geometry.upright_points(points, change.orientation, change.upright_size)
        return points

    mirrors = are_upright != change.is_turned and change.orientation in (2, 4, 5, 7)
    return Turn(of_points, change.orientation if change.is_turned else 1, change.decoded_size, mirrors)
