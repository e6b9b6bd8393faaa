"""Moves the fields that belong to an image's pixels along with the Reader's crop, flip and steps."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import OptionError, printable, warn
from packtool.pack import kinds
from packtool.pixels import Array
from packtool.pixels.canvas import Placement, Size
from packtool.pixels.geometry import Moves, has_area
from packtool.read import Settings
from packtool.read.schedule import Run

if TYPE_CHECKING:
    from packtool.augment.step import Step
    from packtool.pixels.program import Program
    from packtool.read.data import Data


class FieldMover:
    def __init__(self, data: "Data", kind_of: dict[str, str], size: Size | None, may_cut: bool) -> None:
        self._data, self._size, self._may_cut, self._names = data, size, may_cut, list(kind_of)
        is_any_per_object = any(kinds.RULES[kind].is_per_object for kind in kind_of.values())
        self._has_objects = data.manifest.detection and is_any_per_object
        self._kinds = kind_of | {kinds.BOXES: "boxes"} if self._has_objects else kind_of
        self._stackable_masks = {
            name for name, kind in kind_of.items() if kind == "mask" and _has_fixed_channels(data, name)
        }

    def moved(self, batches: list[Run]) -> dict[str, list[Any]]:
        """For each field that moves, its value in each of these batches."""
        samples = []
        for run in batches:
            rows = np.broadcast_to(run.placements, (len(run.indices), run.placements.shape[1])).tolist()
            moves: list[Moves] = [[(Placement(*row), self._size or (row[0], row[1]))] for row in rows]
            samples.append(list(map(self._sample, run.indices.tolist(), moves)))
        return self._joined(samples, self._size)

    def moved_by_programs(self, batches: list[tuple[Array, "Program"]], size: Size | None) -> dict[str, list[Any]]:
        """The same for one augmented view, given each batch's indices and program."""
        samples = [list(map(self._sample, indices.tolist(), each.moves())) for indices, each in batches]
        return self._joined(samples, size)

    def _sample(self, index: int, moves: Moves) -> dict[str, Any]:
        values = {name: self._data.column(name)[index] for name in self._kinds}
        for move, size in moves:
            values = kinds.move(values, self._kinds, move, size)
        return kinds.drop_objects(values, self._kinds, has_area(values[kinds.BOXES])) if self._has_objects else values

    def _joined(self, samples: list[list[dict[str, Any]]], size: Size | None) -> dict[str, list[Any]]:
        joins: dict[str, Any] = {name: np.stack if self._has_one_shape(name, size) else list for name in self._names}
        return {name: [join([each[name] for each in batch]) for batch in samples] for name, join in joins.items()}

    def _has_one_shape(self, name: str, size: Size | None) -> bool:
        """Only then is a batch of this field one array, and not a list."""
        shape, kind = self._data.manifest.fields[name].shape, self._kinds[name]
        may_lose_rows = self._has_objects and kinds.RULES[kind].is_per_object and self._may_cut
        if kind == "mask" and (size or self._may_cut):
            return bool(size) and name in self._stackable_masks
        return None not in shape and not may_lose_rows


def _has_fixed_channels(data: "Data", mask: str) -> bool:
    shapes = kinds.shapes_of(data.column(mask), data.samples)
    if shapes.shape[1] == 2:
        return True
    are_last = (shapes[:, :2] == data.sizes).all(axis=1)
    channels = np.where(are_last, shapes[:, 2], -shapes[:, 0])  # the sign tells their two places apart
    return bool(channels.min() == channels.max())


def _check_can_follow(name: str, step: "Step") -> None:
    if step._mixes:
        raise OptionError(f"The field {printable(name)} can't follow {type(step).__name__}. Leave one of the two out.")
    if getattr(step, "moves_pixels", False):
        raise OptionError(
            f"The field {printable(name)} can't follow {step!r}. If that leaves every pixel in its place, "
            "pass moves_pixels=False."
        )


def with_mover(settings: Settings) -> Settings:
    """If any field moves. It warns where a kind is in doubt."""
    data, spec, augmentation = settings.data, settings.spec, settings.augmentation
    steps = augmentation.leaves if augmentation else []
    may_cut = bool(spec.crop) or any(step._moves_pixels or step._mixes for step in steps)
    if not may_cut and not spec.flip and not (augmentation and augmentation.are_views_listed):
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
        elif kinds.RULES[kind].is_per_object and may_cut and field.shape[0] is not None:
            kinds.warn_if_in_doubt(name, shapes[:, 0])
    moving = {name: kind for name, kind in kind_of.items() if kind != "plain"}
    for step in steps if moving else ():
        _check_can_follow(next(iter(moving)), step)
    return dataclasses.replace(settings, mover=FieldMover(data, moving, spec.size, may_cut)) if moving else settings
