"""Each library's steps are called with a sample's masks, boxes and points in that library's own form.

- Albumentations' get `mask=`, `masks=`, `bboxes=` and `keypoints=`, and are trusted to move them. One that moves pixels
  gets every role, if they have one size.
- torchvision v2's, and a function of two arguments or with an optional `mask` or `target`, get `(image, target)`. The
  target is a lone mask, or a dict of `tv_tensors` in which `label` is `"labels"`.
- A function of the image alone gets none. It is run on a random pattern, and refused if it moves pixels.

A step must give boxes as corners in pixels, and masks as whole numbers. Afterwards boxes are cut at the edge, and an
object without area goes. It pads masks with its own value, and does not swap left and right keypoints.
"""

import copy
import importlib
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.augment.foreign.function import Python, Sample, takes
from packtool.augment.foreign.image_types import IMAGE_TYPES, image_type_of, takes_no_arrays
from packtool.augment.origins import descends_from, name_of
from packtool.augment.translators.albumentations import Member, is_its, other_images, unwrapped
from packtool.errors import OptionError, printable
from packtool.pack import Role
from packtool.pack.field_types import BOXES_FIELD, FieldType

Kinds = Mapping[str, FieldType]  # of the fields that follow the image
_NAMES_OF_TARGETS = {
    "target",
    "targets",
    "mask",
    "masks",
    "label",
    "labels",
    "lbl",
    "seg",
    "gt",
}  # where it is optional


class HandedRole(NamedTuple):
    """An image that a step gets beside the first. Albumentations knows it by `key`."""

    role: Role
    key: str


def only_recolours(step: object) -> bool:
    """Whether its class says so."""
    return descends_from(unwrapped(step), "albumentations", "ImageOnlyTransform")


def takes_targets(step: Any) -> bool:
    """Whether it is given the sample's targets, where there are some."""
    if isinstance(step, Python):
        return step.targets
    if is_its(step):
        return not only_recolours(step)
    if not takes(step, 2):
        return False
    second = list(inspect.signature(getattr(step, "forward", step)).parameters)[1:2]
    return descends_from(step, "v2") or not takes(step, 1) or bool({*second} & _NAMES_OF_TARGETS)


def call(step: Any, sample: Sample, kinds: Kinds, roles: Mapping[str, HandedRole], seed: int) -> Sample:
    """`kinds` is empty for a step that is to get only the image."""
    if isinstance(step, Python):
        return step._call(sample, seed)
    if is_its(step):
        return _with_keywords(step, sample, kinds, roles)
    image = sample["image"]
    if isinstance(image, np.ndarray) and takes_no_arrays(step):  # after another library's step
        image = IMAGE_TYPES["pil" if image.dtype == np.uint8 and image.shape[2] in (1, 3) else "tensor"](image)
    return _with_a_target(step, image, sample, kinds) if kinds else {**sample, "image": step(image)}


def _named(kinds: Kinds, *targets: str) -> list[str]:
    return [name for name, kind in kinds.items() if kind.target in targets]


def _narrow(mask: Array) -> Array:
    """Neither OpenCV nor Pillow takes int64."""
    if mask.dtype != np.int64:
        return mask
    return mask.astype(np.uint8 if 0 <= mask.min(initial=0) <= mask.max(initial=0) <= 255 else np.int32)


def _with_keywords(step: Any, sample: Sample, kinds: Kinds, roles: Mapping[str, HandedRole]) -> Sample:
    """As Albumentations' Compose calls a member: boxes in 0..1, points of five numbers, and each with its number."""
    own, image = unwrapped(step), sample["image"]
    data = {"image": np.atleast_3d(image) if image_type_of(image) == "pil" else image}
    height, width = data["image"].shape[:2]
    if others := set(_named(kinds, "boxes")) - {BOXES_FIELD}:
        raise OptionError(f"{name_of(own)} moves one field of boxes, so {printable(min(others))} can't follow it.")
    keys = _keys_of_masks(own, kinds) | _keys_of_roles(own, roles)
    data |= {key: _narrow(sample[name]) for name, key in keys.items() if len(sample[name])}
    if BOXES_FIELD in kinds:
        boxes = sample[BOXES_FIELD] / ([width, height] * 2)
        data["bboxes"] = np.column_stack([boxes, np.arange(len(boxes))]).astype(np.float32)
    if names := _named(kinds, "points", "keypoints"):
        points = np.concatenate([sample[name][..., :2].reshape(-1, 2) for name in names])
        data["keypoints"] = np.column_stack([points, np.zeros((len(points), 3)), np.arange(len(points))]).astype(
            np.float32
        )
    if descends_from(own, "albumentations", "Compose"):  # it would convert the script's boxes, and ask for its labels
        own = copy.copy(own)
        own.disable_check_args_private()
        step = Member(own, isinstance(step, Member) and step.is_forced)
    found = step(**data)
    result = {**sample, "image": found["image"]} | {
        name: np.asarray(found[key]) for name, key in keys.items() if key in data
    }
    if names:
        result |= _points_from(found["keypoints"], len(points), {name: sample[name] for name in names}, kinds)
    return _objects_from(found, result, kinds, own) if BOXES_FIELD in kinds else result


def _keys_of_masks(step: Any, kinds: Kinds) -> dict[str, str]:
    """A step knows one `mask` and one `masks`, and is told of any others."""
    keys: dict[str, str] = {}
    for name in _named(kinds, "mask", "masks"):
        target = kinds[name].target
        keys[name] = name if name in other_images(step) else f"{target} {name}" if target in keys.values() else target
        if keys[name] not in (name, target):
            step.add_targets({keys[name]: target})
    return keys


def _keys_of_roles(step: Any, roles: Mapping[str, HandedRole]) -> dict[str, str]:
    """One that the script has not named goes as a mask, which moves with the image and keeps its colours."""
    keys = {}
    for name, (_, key) in roles.items():
        if key not in step._additional_targets and not only_recolours(step):
            step.add_targets({(key := f"role {name}"): "mask"})
        if key in step._additional_targets:
            keys[name] = key
    return keys


def _points_from(rows: Array, count: int, before: Sample, kinds: Kinds) -> Sample:
    moved, result = np.full((count, 2), np.nan, np.float32), {}
    if len(rows):
        moved[rows[:, 5].astype(np.int64)] = rows[:, :2]
    for name, points in before.items():
        own, moved = np.split(moved, [points[..., 0].size])
        result[name] = points.astype(np.float32)
        result[name][..., :2] = own.reshape(points[..., :2].shape)
        if kinds[name].target == "keypoints":
            result[name][np.isnan(result[name][..., 0]) | (points[..., 2] == 0)] = 0
    return result


def _objects_from(found: Sample, sample: Sample, kinds: Kinds, step: Any) -> Sample:
    """A step may drop a box, or repeat it in a mirrored border. The object's other values go along."""
    image, rows = found["image"], found["bboxes"]
    height, width = image.shape[1:] if image_type_of(image) == "tensor" else image.shape[:2]
    if len(rows) and (limits := getattr(step, "processors", {}).get("bboxes")):
        rows = limits.filter(rows, {"height": height, "width": width})
    rows = rows if len(rows) else np.zeros((0, 5), np.float32)
    result = sample | {
        name: sample[name][rows[:, 4].astype(np.int64)] for name, kind in kinds.items() if kind.is_per_object
    }
    return result | {BOXES_FIELD: (rows[:, :4] * ([width, height] * 2)).astype(np.float32)}


def _with_a_target(step: Any, image: Any, sample: Sample, kinds: Kinds) -> Sample:
    """As torchvision's scripts call a step: with the image and its mask, or the image and a dict."""
    is_lone_mask, image_type = [kind.target for kind in kinds.values()] == ["mask"], image_type_of(image)
    keys = {name: "labels" if name == "label" else name for name in kinds}
    if is_lone_mask and not descends_from(step, "v2") and image_type in ("pil", "array"):
        mask = _narrow(sample[next(iter(kinds))])
        target = importlib.import_module("PIL.Image").fromarray(mask) if image_type == "pil" else mask
    else:
        size = (
            image.size[::-1] if image_type == "pil" else image.shape[:2] if image_type == "array" else image.shape[-2:]
        )
        target = {key: _as_tv_tensor(sample[name], kinds[name], tuple(size)) for name, key in keys.items()}
        target = target.popitem()[1] if is_lone_mask else target
    found = step(image, target)
    if not isinstance(found, tuple | list) or len(found) != 2:
        raise OptionError(f"The step {name_of(step)} takes an image and a target, and must give back those two.")
    result = {**sample, "image": found[0]}
    for name, key in keys.items():
        result[name] = _from_tv_tensor(found[1] if is_lone_mask else found[1][key], sample[name], kinds[name], name)
    return result


def _has_channels_last(mask: Array, kind: FieldType) -> bool:
    return kind.target == "mask" and mask.ndim == 3 and mask.shape[2] < mask.shape[0]


def _as_tv_tensor(value: Array, kind: FieldType, size: tuple[int, ...]) -> Any:
    tv_tensors = importlib.import_module("torchvision.tv_tensors")
    if kind.target == "boxes":
        return tv_tensors.BoundingBoxes(value, format="XYXY", canvas_size=size)
    if kind.target in ("points", "keypoints"):
        return tv_tensors.KeyPoints(value[..., :2].astype(np.float32), canvas_size=size)
    if kind.target:
        return tv_tensors.Mask(np.moveaxis(value, 2, 0) if _has_channels_last(value, kind) else _narrow(value))
    return importlib.import_module("torch").from_numpy(value)


def _from_tv_tensor(given: Any, before: Array, kind: FieldType, name: str) -> Array:
    value = np.asarray(given)
    if kind.target in ("points", "keypoints"):
        if value.shape[:-1] != before.shape[:-1]:
            raise OptionError(
                f"A foreign step has dropped some of the field {printable(name)}. Leave it to the Reader."
            )
        return np.concatenate([value[..., :2], before[..., 2:]], axis=-1)
    if kind.target == "mask" and before.ndim == 2 and value.shape[:-2] in ((1,), (1, 1)):
        return value.reshape(value.shape[-2:])
    return np.moveaxis(value, 0, 2) if _has_channels_last(before, kind) else value
