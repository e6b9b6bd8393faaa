"""The fields that belong to an image's pixels, as they follow the Reader's steps."""

import functools
from collections.abc import Sequence

from packtool.arrays import Array, Bools, Integers
from packtool.augment.pipeline import Pipeline
from packtool.augment.step import Step
from packtool.errors import DamagedSampleError, OptionError, printable
from packtool.images.geometry import has_area
from packtool.kernel.program import Program
from packtool.pack.field_types import FieldType, Motion
from packtool.pack.moved_batch import MovedBatch
from packtool.pack.samples import cause_of
from packtool.read.augmentation import Augmentation
from packtool.read.memory import BatchMemory


class Targets:
    """Each field's type does the work. This says which fields take part, and which objects are left."""

    def __init__(self, augmentation: Augmentation, types: dict[str, FieldType], motion: Motion) -> None:
        data = self._data = augmentation.data
        self._types, self._views = types, augmentation.views
        self._has_objects = data.manifest.detection and any(kind.is_per_object for kind in types.values())
        self._are_stacked = [
            {name: kind.is_stacked(data, name, size, motion) for name, kind in types.items()}
            for size in augmentation.sizes
        ]

    def of(self, indices: Integers, program: Program, view: int, memory: BatchMemory) -> dict[str, Array | list[Array]]:
        """One batch's, for one view."""
        keeps = functools.partial(_keeps, self._views[view]) if self._has_objects else None
        batch = MovedBatch(self._data, indices, program, keeps, lambda name, size: memory.borrow((name, view), size))
        try:
            return {name: kind.batch(name, batch, self._are_stacked[view][name]) for name, kind in self._types.items()}
        except DamagedSampleError as error:
            raise cause_of(error, self._data, indices) from None


def _keeps(view: Pipeline, boxes: Array) -> Bools:
    return has_area(boxes) & view.sanitizer._keeps(boxes) if view.sanitizer else has_area(boxes)


def checked_targets(augmentation: Augmentation, fields: Sequence[str]) -> Targets | None:
    """None if every field can be given as it is stored. Raises if one can't follow the steps."""
    data, steps = augmentation.data, augmentation.leaves
    motion = Motion(
        cuts=any((step._moves_pixels and not step._is_flip) or step._mixes or step._drops_objects for step in steps),
        flips=any(step._is_flip and vars(step)["p"] > 0 for step in steps),
    )
    types = {name: data.manifest.fields[name].kind for name in fields if name in data.manifest.fields}
    following = {name: kind for name, kind in types.items() if kind.is_placed or kind.is_per_object}
    for step in steps if following else ():
        _check_can_follow(next(iter(following)), step)
    for name, kind in types.items():
        kind.check_can_follow(data, name, motion)
    is_needed = any(motion) or augmentation.are_views_listed or any(kind.is_encoded for kind in types.values())
    return Targets(augmentation, following, motion) if following and is_needed else None


def _check_can_follow(name: str, step: Step) -> None:
    if step._mixes:
        raise OptionError(f"The field {printable(name)} can't follow {type(step).__name__}. Leave one of the two out.")
    if getattr(step, "moves_pixels", False):
        raise OptionError(
            f"The field {printable(name)} can't follow {step!r}. If that leaves every pixel in its place, "
            "pass moves_pixels=False."
        )
