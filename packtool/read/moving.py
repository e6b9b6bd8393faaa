"""Moves the fields that belong to an image's pixels along with the Reader's crop, flip and steps."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import OptionError, printable, warn
from packtool.pack import kinds
from packtool.pack.targets import ENCODED_KINDS, without_partners
from packtool.pixels import Array
from packtool.pixels.canvas import Size
from packtool.pixels.geometry import Moves, has_area
from packtool.pixels.program import Program, only_placing
from packtool.read import Settings, masks
from packtool.read.schedule import Run

if TYPE_CHECKING:
    from packtool.augment.step import Step
    from packtool.read.batches import BatchMemory
    from packtool.read.data import Data


class FieldMover:
    """Masks that are stored as runs are drawn by the kernel. NumPy moves the other fields, one sample at a time."""

    def __init__(self, settings: Settings, kind_of: dict[str, str], may_cut: bool) -> None:
        data, spec, augmentation = settings.data, settings.spec, settings.augmentation
        self._data, self._size, self._may_cut = data, spec.size, may_cut
        self._sanitizers = [view.sanitizer for view in augmentation.views] if augmentation else [None]
        self._masks = [name for name, kind in kind_of.items() if kind in kinds.RUN_KINDS]
        self._names = [name for name in kind_of if name not in self._masks]
        is_any_per_object = any(
            kinds.RULES[kind].is_per_object or kind == kinds.OBJECT_RUNS for kind in kind_of.values()
        )
        self._has_objects = data.manifest.detection and is_any_per_object
        self._kinds = {name: kind_of[name] for name in self._names}
        self._kinds |= {kinds.BOXES: "boxes"} if self._has_objects else {}
        self._stackable_masks = {
            name for name, kind in kind_of.items() if kind == "mask" and _has_fixed_channels(data, name)
        }
        self.mask_bytes = sum(masks.bytes_of_a_pixel(data, name) for name in self._masks) * spec.pixels

    def moved(self, batches: list[Run], memory: "BatchMemory") -> dict[str, list[Any]]:
        """For each field that moves, its value in each of these batches."""
        programs = []
        for run in batches:
            sizes = np.broadcast_to(self._size or self._data.sizes[run.indices], (len(run.indices), 2))
            programs.append((run.indices, only_placing(run.placements, sizes)))
        return self.moved_by_programs(programs, self._size, memory)

    def moved_by_programs(
        self, batches: list[tuple[Array, Program]], size: Size | None, memory: "BatchMemory", view: int = 0
    ) -> dict[str, list[Any]]:
        """The same for one view, given each batch's indices and program."""
        moved: dict[str, list[Any]] = {name: [] for name in (*self._names, *self._masks)}
        for indices, program in batches:
            planned = zip(indices.tolist(), program.moves(), strict=True) if self._kinds else ()
            samples = [self._sample(index, moves, view) for index, moves in planned]
            for name in self._names:
                values = [each[name] for each, _ in samples]
                values = list(map(without_partners, values)) if self._kinds[name] == kinds.KEYPOINTS else values
                moved[name].append(np.stack(values) if self._has_one_shape(name, size) else values)
            for name in self._masks:
                kept = [each for _, each in samples]
                moved[name].append(masks.drawn(self._data, name, indices, program, kept, size, memory, view))
        return moved

    def _sample(self, index: int, moves: Moves, view: int) -> tuple[dict[str, Any], Any]:
        """Its fields, and which of its objects are left."""
        values = {name: self._data.column(name)[index] for name in self._kinds}
        for move, size in moves:
            values = kinds.move(values, self._kinds, move, size)
        if not self._has_objects:
            return values, None
        kept = has_area(values[kinds.BOXES])
        if sanitizer := self._sanitizers[view]:
            kept &= sanitizer._keeps(values[kinds.BOXES])
        return kinds.drop_objects(values, self._kinds, kept), kept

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


def _warn_of_unknown_sides(data: "Data", kind_of: dict[str, str]) -> None:
    for name in (name for name, kind in kind_of.items() if kind == kinds.KEYPOINTS):
        column = data.column(name)
        most_points = kinds.shapes_of(column, data.samples)[:, -2].max()
        if most_points > 1 and (column.values.reshape(-1, 4)[:, 3] < 0).any():
            warn(
                f"{data} does not say which of its {printable(name)} are left and which are right, so a flip swaps "
                "none. Convert with --flip-idx: for each point, the number of the one that takes its place in a mirror."
            )


def _is_per_object(data: "Data", name: str) -> bool:
    return name in data.manifest.fields and kinds.RULES[kinds.stored_kinds(data, [name])[name]].is_per_object


def with_mover(settings: Settings) -> Settings:
    """If any field moves. It warns where a kind is in doubt."""
    data, spec, augmentation = settings.data, settings.spec, settings.augmentation
    steps = augmentation.leaves if augmentation else []
    may_cut = bool(spec.crop) or any(step._moves_pixels or step._mixes or step._drops_objects for step in steps)
    stored = [name for name in settings.fields if name in data.manifest.fields]
    if not may_cut and not spec.flip and not (augmentation and augmentation.are_views_listed):
        stored = [name for name in stored if data.manifest.fields[name].kind in ENCODED_KINDS]
        if not stored:
            return settings
        stored += [name for name in settings.fields if name not in stored and _is_per_object(data, name)]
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
    if spec.flip or any(step._is_flip for step in steps):
        _warn_of_unknown_sides(data, moving)
    return dataclasses.replace(settings, mover=FieldMover(settings, moving, may_cut)) if moving else settings
