"""The fields that belong to an image's pixels, as they follow the Reader's steps."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any, Protocol

import numpy as np

from packtool.arrays import Array, Integers
from packtool.augment.foreign.step import Foreign
from packtool.augment.step import Step
from packtool.errors import DamagedSampleError, OptionError, printable
from packtool.images.geometry import BoxForm
from packtool.images.moves import Moves
from packtool.kernel.masks import Undrawn
from packtool.kernel.program import Program
from packtool.pack.field_types import FieldType, HasColumns, Motion, Runs
from packtool.pack.samples import cause_of
from packtool.read.augmentation import Augmentation
from packtool.read.built_in import CROP_TOP_LEFT, PIXEL_MASK
from packtool.read.stages import Borrow


def of_batches(values: Any, batches: list[slice]) -> list[Any]:
    """From the values of some batches' samples to each batch's. One batch that is kept must not hold them all."""
    is_shared = len(batches) > 1 and getattr(values, "ndim", 1) > 1
    return [values[each].copy() for each in batches] if is_shared else [values[each] for each in batches]


class MakesTargets(Protocol):
    draws_pixels: bool  # then `of` is given one batch at a time
    can_leave_undrawn: bool  # all those pixels, for the kernel's threads

    def of(
        self, fields: HasColumns, indices: Integers, program: Program, view: int, borrow: Borrow,
        undrawn: list[Undrawn] | None = None,
    ) -> Mapping[str, Any]:  # fmt: skip
        """For one view. `fields` is the pack, or what a foreign step has made of these samples."""

    def split(self, found: Mapping[str, Any], batches: list[slice]) -> Mapping[str, list[Any]]:
        """What `of` gave for the samples of several batches, for each of those."""


class Targets:
    """Each field's type does the work. This says which fields take part, and in what form."""

    def __init__(
        self, augmentation: Augmentation, types: dict[str, FieldType], motion: Motion, forms: list[BoxForm],
        of_steps: Set[str],
    ) -> None:  # fmt: skip
        data = self._data = augmentation.data
        self._views, self._forms, self._of_steps = augmentation.views, forms, of_steps
        masks = [kind for kind in types.values() if kind.target in ("mask", "masks")]
        self.draws_pixels = PIXEL_MASK in of_steps or bool(masks)
        are_runs = all(isinstance(kind, Runs) for kind in masks)
        self.can_leave_undrawn = are_runs and PIXEL_MASK not in of_steps and not augmentation.joins
        self._are_stacked = [
            {name: kind.is_stacked(data, name, each, motion) for name, kind in types.items()}
            for each in augmentation.are_stacked
        ]

    def of(
        self, fields: HasColumns, indices: Integers, program: Program, view: int, borrow: Borrow,
        undrawn: list[Undrawn] | None = None,
    ) -> dict[str, Array | list[Array]]:  # fmt: skip
        own, program = self._views[view], program.for_each(len(indices))
        batch = own.moved(fields, indices, program, lambda name, size: borrow((name, view), size), sanitizes=True)
        batch.box_form, batch.undrawn = self._forms[view], undrawn
        try:
            found = {name: batch.kinds[name].batch(name, batch, each) for name, each in self._are_stacked[view].items()}
        except DamagedSampleError as error:
            raise cause_of(error, self._data, batch.pieces.indices) from None
        if CROP_TOP_LEFT in self._of_steps:
            found[CROP_TOP_LEFT] = _crop_corners(program)
        if PIXEL_MASK in self._of_steps:
            shape = len(indices), *program.sizes[0].tolist()
            masks = found[PIXEL_MASK] = borrow((PIXEL_MASK, view), math.prod(shape)).view(bool).reshape(shape)
            for mask, (height, width) in zip(masks, program.unpadded_sizes.tolist(), strict=True):
                mask[:height, :width], mask[:height, width:], mask[height:] = True, False, False
        return found

    def split(self, found: Mapping[str, Any], batches: list[slice]) -> dict[str, list[Any]]:
        return {name: of_batches(values, batches) for name, values in found.items()}


def _crop_corners(program: Program) -> Integers:
    """The top and the left of each picture in its whole stored image, as that has been resized and flipped."""
    count, corners = len(program.ranges), np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    points = (corners * program.placements[:, None, 1::-1]).reshape(-1, 2)
    moved = Moves(program).points(points, np.arange(count).repeat(4)).reshape(count, 4, 2)
    found: Integers = np.rint(-moved.min(axis=1)[:, ::-1]).astype(np.int64)
    return found


def checked_targets(
    augmentation: Augmentation, fields: Sequence[str], box_form: Mapping[str, str] | None = None
) -> Targets | None:
    """None if every field can be given as it is stored. Raises if one can't follow the steps.

    `box_form` has members of a BoxForm, which outrank those of the steps.
    """
    data, steps = augmentation.data, augmentation.leaves
    motion = Motion(
        cuts=any(
            (step._moves_pixels and not step._is_flip) or step._mixes or step._drops_objects or step._changes_targets
            for step in steps
        ),
        flips=any(step._mirrors or (step._is_flip and getattr(step, "p", 1) > 0) for step in steps),
    )
    types = {name: data.manifest.fields[name].kind for name in fields if name in data.manifest.fields}
    following = {name: kind for name, kind in types.items() if kind.is_placed or kind.is_per_object}
    for step in steps if following else ():
        _check_can_follow(next(iter(following)), step)
    for name, kind in types.items():
        kind.check_can_follow(data, name, motion)
    is_needed = any(motion) or augmentation.are_views_listed or any(kind.is_encoded for kind in types.values())
    forms = [view.box_form(box_form or {}) for view in augmentation.views]
    of_steps = {PIXEL_MASK, CROP_TOP_LEFT}.intersection(fields) - types.keys()
    for step in steps if CROP_TOP_LEFT in of_steps else ():
        if step._joins or step._mixes or step._hides_targets or (isinstance(step, Foreign) and step._moves_pixels):
            raise OptionError(f"The field {CROP_TOP_LEFT} can't follow {step!r}. Leave one of the two out.")
    if of_steps or (following and (is_needed or set(forms) != {BoxForm()})):
        return Targets(augmentation, following, motion, forms, of_steps)
    return None


def _check_can_follow(name: str, step: Step) -> None:
    if step._mixes:
        raise OptionError(f"The field {printable(name)} can't follow {type(step).__name__}. Leave one of the two out.")
    if step._hides_targets:
        remedy = (
            "It moves pixels, and gets only the image. Give it the targets too, with Python(function, targets=True). "
            "If it leaves every pixel in its place, use Python(function, moves_pixels=False)."
        )
        if isinstance(step, Foreign) and step.findings.pictures:
            remedy = "It moves pixels, and gets only the image. Give its parts as views=, or take that out of fields=."
        raise OptionError(
            f"The field {printable(name)} can't follow {step!r}. "
            + (remedy if isinstance(step, Foreign) else "Leave one of the two out.")
        )
