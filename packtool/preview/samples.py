"""The samples that a preview shows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.pack import Manifest
from packtool.pack.field_types import KEYPOINTS, MASK, MASK_RUNS, OBJECT_MASKS, OBJECT_RUNS, ROTATED_BOXES
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of, value_of


class Sample(NamedTuple):
    """`fields` has the keys of `shown_fields`. `roles` has any of the sample's other images, each in the form of
    `image` and at its own size. They are shown beside it, in this order."""

    number: int
    image: Array  # H x W x C, either as it is stored or normalised
    fields: dict[str, Any]
    roles: Mapping[str, Array] = {}


def shown_fields(manifest: Manifest) -> dict[str, str]:
    """The name of the field for each thing that is drawn. Of several of one kind, the usual name or else the first."""
    fields = manifest.fields
    kind_of = {name: field.kind for name, field in fields.items()}
    usual = ("label", "boxes", "polygons") if manifest.detection else ("label",)
    found = {name: name for name in usual if name in fields}
    kinds = {"mask": MASK_RUNS, "masks": OBJECT_RUNS, "keypoints": KEYPOINTS}
    for key, kind in (kinds | {"rotated_boxes": ROTATED_BOXES} if manifest.detection else kinds).items():
        if names := [name for name in fields if kind_of[name] == kind]:
            found[key] = key if key in names else names[0]
    if kind_of.get("mask") == MASK and len(fields["mask"].shape) == 2 and "float" not in fields["mask"].dtype:
        found["mask"] = "mask"
    if kind_of.get("masks") == OBJECT_MASKS and manifest.detection:
        found["masks"] = "masks"
    return found


def spread(count: int, most: int) -> list[int]:
    return sorted(set(map(round, np.linspace(0, count - 1, min(most, count)).tolist())))


def stored(pack: Pack, shown: dict[str, str], most: int) -> Iterator[Sample]:
    for index in spread(pack.samples, most):
        fields = {key: _value(pack, name, index) for key, name in shown.items()}
        yield Sample(
            index, image_of(pack, index), fields, {name: image_of(pack, index, name) for name in pack.manifest.roles}
        )


def _value(pack: Pack, name: str, index: int) -> Any:
    """The objects' masks come one at a time."""
    if pack.manifest.fields[name].kind == OBJECT_RUNS:
        return (draw() for draw in OBJECT_RUNS.each_plane(pack, name, index))
    return value_of(pack, name, index)
