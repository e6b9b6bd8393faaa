"""The samples that a preview shows, as they are stored or as a recipe augments them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.audit.recipes import options_for
from packtool.pack.field_types import KEYPOINTS, MASK, MASK_RUNS, OBJECT_MASKS, OBJECT_RUNS
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of, value_of
from packtool.read.reader import Reader


class Sample(NamedTuple):
    """`fields` has the keys of `shown_fields`."""

    number: int
    image: Array  # H x W x C, either as it is stored or normalised as the pack says
    fields: dict[str, Any]


def shown_fields(pack: Pack) -> dict[str, str]:
    """The name of the field for each thing that is drawn. Of several of one kind, the usual name or else the first."""
    fields = pack.manifest.fields
    kind_of = {name: field.kind for name, field in fields.items()}
    usual = ("label", "boxes", "polygons") if pack.manifest.detection else ("label",)
    found = {name: name for name in usual if name in fields}
    for key, kind in {"mask": MASK_RUNS, "masks": OBJECT_RUNS, "keypoints": KEYPOINTS}.items():
        if names := [name for name in fields if kind_of[name] == kind]:
            found[key] = key if key in names else names[0]
    if kind_of.get("mask") == MASK and len(fields["mask"].shape) == 2 and "float" not in fields["mask"].dtype:
        found["mask"] = "mask"
    if kind_of.get("masks") == OBJECT_MASKS and pack.manifest.detection:
        found["masks"] = "masks"
    return found


def _spread(pack: Pack, most: int) -> list[int]:
    spread = np.linspace(0, pack.samples - 1, min(most, pack.samples))
    return sorted(set(map(round, spread.tolist())))


def stored(pack: Pack, shown: dict[str, str], most: int) -> Iterator[Sample]:
    for index in _spread(pack, most):
        yield Sample(index, image_of(pack, index), {key: _value(pack, name, index) for key, name in shown.items()})


def _value(pack: Pack, name: str, index: int) -> Any:
    """The objects' masks come one at a time."""
    if pack.manifest.fields[name].kind == OBJECT_RUNS:
        return (draw() for draw in OBJECT_RUNS.each_plane(pack, name, index))
    return value_of(pack, name, index)


def augmented(pack: Pack, shown: dict[str, str], most: int, recipe: str) -> Iterator[Sample]:
    """A sample's views follow one another. Batches are of two, so that they show many ways to mix."""
    options = options_for(recipe, pack)
    count = len(options["views"]) if "views" in options else 1
    fields, indices = ["index", "image", *shown.values()], _spread(pack, max(most // count, 1))
    moves = [True, *(key != "label" or pack.manifest.detection for key in shown)]
    with Reader(
        pack.folder.path,
        2,
        shuffle=True,
        seed=0,
        rank=0,
        world_size=1,
        indices=indices,
        layout="NHWC",
        fields=fields,
        **options,
    ) as reader:
        for batch_indices, *columns in reader:
            images, *others = (  # only fields that move come for each view
                column if "views" in options and is_moved else [column] * count
                for column, is_moved in zip(columns, moves, strict=True)
            )
            for (at, index), view in itertools.product(enumerate(batch_indices.tolist()), range(count)):
                values = {key: column[view][at] for key, column in zip(shown, others, strict=True)}
                yield Sample(index, images[view][at], values)
