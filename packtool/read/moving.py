"""Moves the fields that belong to an image's pixels along with the Reader's crop and flip."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import printable, warn
from packtool.pack import kinds
from packtool.pixels.canvas import Placement
from packtool.pixels.geometry import has_area
from packtool.read import Settings
from packtool.read.crops import ImageSpec
from packtool.read.schedule import Run

if TYPE_CHECKING:
    from packtool.read.data import Data


class FieldMover:
    def __init__(self, data: "Data", kind_of: dict[str, str], spec: ImageSpec) -> None:
        self._data, self._spec = data, spec
        is_any_per_object = any(kinds.RULES[kind].is_per_object for kind in kind_of.values())
        self._has_objects = data.manifest.detection and is_any_per_object
        self._kinds = kind_of | {kinds.BOXES: "boxes"} if self._has_objects else kind_of
        self._joins: dict[str, Any] = {name: np.stack if self._has_one_shape(name) else list for name in kind_of}

    def moved(self, batches: list[Run]) -> dict[str, list[Any]]:
        """For each field that moves, its value in each of these batches."""
        samples = [self._samples(run) for run in batches]
        return {name: [join([each[name] for each in batch]) for batch in samples] for name, join in self._joins.items()}

    def _samples(self, run: Run) -> list[dict[str, Any]]:
        samples = []
        rows = np.broadcast_to(run.placements, (len(run.indices), run.placements.shape[1]))
        for index, row in zip(run.indices.tolist(), rows.tolist(), strict=True):
            values, placement = {name: self._data.column(name)[index] for name in self._kinds}, Placement(*row)
            values = kinds.move(values, self._kinds, placement, self._spec.size or placement[:2])
            if self._has_objects:
                values = kinds.drop_objects(values, self._kinds, has_area(values[kinds.BOXES]))
            samples.append(values)
        return samples

    def _has_one_shape(self, name: str) -> bool:
        """Only then is a batch of this field one array, and not a list."""
        shape, kind = self._data.manifest.fields[name].shape, self._kinds[name]
        may_lose_rows = self._has_objects and kinds.RULES[kind].is_per_object and self._spec.crop
        if kind == "mask" and self._spec.size:
            return _has_fixed_channels(self._data, name)
        return None not in shape and not may_lose_rows


def _has_fixed_channels(data: "Data", mask: str) -> bool:
    shapes = kinds.shapes_of(data.column(mask), data.samples)
    if shapes.shape[1] == 2:
        return True
    are_last = (shapes[:, :2] == data.sizes).all(axis=1)
    channels = np.where(are_last, shapes[:, 2], -shapes[:, 0])  # the sign tells their two places apart
    return bool(channels.min() == channels.max())


def with_mover(settings: Settings) -> Settings:
    """If any field moves. It warns where a kind is in doubt."""
    data, spec = settings.data, settings.spec
    if not spec.crop and not spec.flip:
        return settings
    stored = [name for name in settings.fields if name in data.manifest.fields]
    kind_of = kinds.stored_kinds(data, stored)
    for name, kind in kind_of.items():
        field = data.manifest.fields[name]
        if field.kind or field.dtype == "text":
            continue
        shapes = kinds.shapes_of(data.column(name), data.samples)
        if not kinds.RULES[kind].move and kinds.seems_to_lie_on_its_image(name, shapes, data.sizes):
            warn(f"The field {printable(name)} does not follow its image's crop and flip. {kinds.how_to_state(name)}")
        elif kinds.RULES[kind].is_per_object and spec.crop and field.shape[0] is not None:
            kinds.warn_if_in_doubt(name, shapes[:, 0])
    moving = {name: kind for name, kind in kind_of.items() if kind != "plain"}
    return dataclasses.replace(settings, mover=FieldMover(data, moving, spec)) if moving else settings
