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
        self._data, self._spec, self._names = data, spec, list(kind_of)
        self._has_objects = data.manifest.detection and any(
            kinds.RULES[kind].is_per_object for kind in kind_of.values()
        )
        self._kinds = kind_of | {kinds.BOXES: "boxes"} if self._has_objects else kind_of

    def moved(self, batches: list[Run]) -> dict[str, list[Any]]:
        """For each field that moves, its value in each of these batches."""
        samples = [self._samples(run) for run in batches]
        return {name: [self._joined(name, [each[name] for each in batch]) for batch in samples] for name in self._names}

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

    def _joined(self, name: str, values: list[Any]) -> Any:
        """One array if every sample is sure to have the same shape, and else a list."""
        shape, kind = self._data.manifest.fields[name].shape, self._kinds[name]
        may_lose_rows = self._has_objects and kinds.RULES[kind].is_per_object and self._spec.crop
        is_one_size = kind == "mask" and self._spec.size and len(shape) == 2
        return np.stack(values) if is_one_size or (None not in shape and not may_lose_rows) else values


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
        elif kind == "per_object" and spec.crop and field.shape[0] is not None:
            kinds.warn_if_in_doubt(name, shapes[:, 0])
    moving = {name: kind for name, kind in kind_of.items() if kind != "plain"}
    return dataclasses.replace(settings, mover=FieldMover(data, moving, spec)) if moving else settings
