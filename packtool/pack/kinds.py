"""A field's kind says how it moves when its image is resized, cropped, flipped or warped.

The kernel moves the image itself. The converter and the Reader both use these rules.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from packtool.errors import REPAIR, PackError, printable, warn
from packtool.pixels import Array, geometry
from packtool.pixels.canvas import Size
from packtool.pixels.geometry import Extension, Move, Warp

if TYPE_CHECKING:
    from packtool.pack import Manifest
    from packtool.pack.opened import Column

BOXES = "boxes"  # the field that defines a detection pack's objects
IGNORE_INDEX = 255
MASK_RUNS, OBJECT_RUNS = RUN_KINDS = "mask_runs", "object_runs"  # stored as runs, and drawn by the kernel
KEYPOINTS = "keypoints"
IMAGE_ID, ORIGINAL_SIZE = "image_id", "original_size"
DETECTION_KINDS = {BOXES: "boxes", "label": "per_object", "polygons": "points", "flags": "per_object"}
_POSITION_NAMES = ("keypoints", "points", "landmarks", "polygons", "bbox", "bboxes", "box")


class Kind(NamedTuple):
    """`fits` is given the shapes of some samples' values, and their images' sizes, each with a row for a sample."""

    shape: str  # in words
    fits: Callable[[Array, Array], bool]
    move: Callable[[Array, Move, Size], Array] | None = None
    is_per_object: bool = False  # in a detection pack, it has a row for each box, which goes when the box does


def _has_image_axes(shapes: Array, sizes: Array) -> bool:
    return shapes.shape[1] in (2, 3) and bool(
        ((shapes[:, :2] == sizes).all(1) | (shapes[:, -2:] == sizes).all(1)).all()
    )


def _are_object_masks(shapes: Array, sizes: Array) -> bool:
    return shapes.shape[1] == 3 and bool((shapes[:, 1:] == sizes).all())


def _are_boxes(shapes: Array, sizes: Array) -> bool:
    return shapes.shape[1] == 2 and bool((shapes[:, 1] == 4).all())


def _are_points(shapes: Array, sizes: Array) -> bool:
    return shapes.shape[1] > 0 and bool(np.isin(shapes[:, -1], (2, 3)).all())


def _are_keypoints(shapes: Array, sizes: Array) -> bool:
    """As they are stored, with each point's mirror partner as a fourth number."""
    return shapes.shape[1] > 1 and bool((shapes[:, -1] == 4).all())


def _are_runs(shapes: Array, sizes: Array) -> bool:
    return shapes.shape[1] == 2 and bool((shapes[:, 1] == 2).all())


def _move_boxes(boxes: Array, move: Move, canvas: Size) -> Array:
    if isinstance(move, Warp):
        return geometry.warp_boxes(boxes, move, canvas)
    return geometry.place_boxes(boxes, move.placement if isinstance(move, Extension) else move, canvas)


def _move_pixels(mask: Array, move: Move, canvas: Size, fill: int) -> Array:
    if isinstance(move, Warp):
        return geometry.warp_mask(mask, move, canvas, fill)
    if isinstance(move, Extension):
        extended: Array = mask[move.indices(canvas)]
        return extended
    return geometry.place_mask(mask, move, canvas, fill)


def _move_mask(mask: Array, move: Move, canvas: Size) -> Array:
    fill = IGNORE_INDEX if mask.dtype.kind in "iu" else 0
    return (_move_pixels if mask.shape[:2] == move[:2] else _move_stack)(mask, move, canvas, fill)


def _move_stack(masks: Array, move: Move, canvas: Size, fill: int = 0) -> Array:
    moved = _move_pixels(masks.transpose(1, 2, 0), move, canvas, fill)
    return np.ascontiguousarray(moved.transpose(2, 0, 1))


RULES = {
    "plain": Kind("anything", lambda shapes, sizes: True),
    "per_object": Kind("an array", lambda shapes, sizes: shapes.shape[1] > 0, None, is_per_object=True),
    "boxes": Kind("N x 4", _are_boxes, _move_boxes, is_per_object=True),
    "points": Kind(
        "an array whose last axis is x, y and perhaps one more. Reshape a flat list, as to N x 17 x 3",
        _are_points,
        geometry.placed,
        is_per_object=True,
    ),
    "mask": Kind("the image's H x W, with or without channels", _has_image_axes, _move_mask),
    "object_masks": Kind("N x the image's H x W", _are_object_masks, _move_stack, is_per_object=True),
    KEYPOINTS: Kind("K x 3 for each object: x, y and visibility", _are_keypoints, geometry.move_keypoints, True),
    MASK_RUNS: Kind("the image's H x W, in whole numbers", _are_runs),
    OBJECT_RUNS: Kind("N x the image's H x W", _are_runs),
}
STATED_KINDS = [kind for kind in RULES if kind not in RUN_KINDS]  # those that a Writer's `kinds` can name


def fits(kind: str, shapes: Array, sizes: Array, box_counts: Array | None) -> bool:
    rule = RULES[kind]
    if not rule.fits(shapes, sizes):
        return False
    if box_counts is None:
        return kind not in ("per_object", OBJECT_RUNS)
    return not rule.is_per_object or bool((shapes[:, 0] == box_counts).all())


def kind_by_shapes(name: str, shapes: Array, sizes: Array, box_counts: Array | None) -> str:
    """For a field whose kind nobody has stated."""
    candidates = ["plain"] if name == ORIGINAL_SIZE and shapes.shape[1] == 1 else ["per_object", "plain"]
    if "mask" in name.lower():
        candidates = ["mask", *candidates] if box_counts is None else ["object_masks", "mask", *candidates]
    return next(kind for kind in candidates if fits(kind, shapes, sizes, box_counts))


def seems_to_lie_on_its_image(name: str, shapes: Array, sizes: Array) -> bool:
    """Too weak a sign to move a field by, but worth a warning if it stays behind."""
    is_named_so = name.lower() in _POSITION_NAMES or ("mask" in name.lower() and shapes.shape[1] > 1)
    return (is_named_so and shapes.shape[1] > 0) or _has_image_axes(shapes, sizes)


def how_to_state(name: str) -> str:
    listed = ", ".join(STATED_KINDS)
    return f"To choose, write the pack with Writer(..., kinds={{{name!r}: KIND}}). The kinds are {listed}."


def warn_if_in_doubt(name: str, box_counts: Array) -> None:
    """A list as long as its sample's boxes may be so by chance, if every sample has equally many."""
    if box_counts.min() == box_counts.max() and name not in ("area", "iscrowd", "masks"):
        warn(
            f"The field {printable(name)} has as many values as there are boxes, so a value is dropped with its box. "
            + how_to_state(name)
        )


def shapes_of(column: "Column", samples: int) -> Array:
    if column.shapes is not None:
        return column.shapes
    return np.broadcast_to(np.array(column.values.shape[1:], np.int64), (samples, column.values.ndim - 1))


class HasColumns(Protocol):
    manifest: "Manifest"
    sizes: Array

    def column(self, name: str) -> "Column": ...


def stored_kinds(pack: HasColumns, names: Iterable[str]) -> dict[str, str]:
    """The kinds of some of a pack's fields. A stated one is checked against the shapes that are stored."""
    manifest, column, sizes = pack.manifest, pack.column, pack.sizes
    box_counts = shapes_of(column(BOXES), manifest.samples)[:, 0] if manifest.detection else None
    kinds = {}
    for name in names:
        field = manifest.fields[name]
        if field.dtype == "text" and field.kind in (None, "plain"):
            kinds[name] = "plain"
            continue
        shapes = shapes_of(column(name), manifest.samples)
        kinds[name] = field.kind or kind_by_shapes(name, shapes, sizes, box_counts)
        has_wrong_runs = field.kind in RUN_KINDS and (field.dtype not in ("uint16", "int32") or not field.shapes)
        if field.dtype == "text" or has_wrong_runs or not fits(kinds[name], shapes, sizes, box_counts):
            raise PackError(f"{pack}: the field {printable(name)} lacks the shape of its kind. {REPAIR}")
    return kinds


def move(values: Mapping[str, Any], kinds: Mapping[str, str], placement: Move, canvas: Size) -> dict[str, Any]:
    """One sample's fields, where `placement` puts its image. Objects that are cropped away are still among them."""
    moved = dict(values)
    for name in moved.keys() & kinds.keys():
        if rule := RULES[kinds[name]].move:
            moved[name] = rule(np.asarray(moved[name]), placement, canvas)
    return moved


def drop_objects(values: Mapping[str, Any], kinds: Mapping[str, str], kept: Array) -> dict[str, Any]:
    return {
        name: np.asarray(value)[kept] if RULES[kinds.get(name, "plain")].is_per_object else value
        for name, value in values.items()
    }
