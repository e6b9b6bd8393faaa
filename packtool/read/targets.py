"""The fields that belong to an image's pixels, as they follow the Reader's steps."""

from collections.abc import Sequence

import numpy as np

from packtool.arrays import Array, Integers
from packtool.augment.foreign.step import Foreign
from packtool.augment.step import Step
from packtool.errors import DamagedSampleError, OptionError, printable
from packtool.images.geometry import BOX_FORMATS
from packtool.kernel.program import Program
from packtool.pack.field_types import BOXES_FIELD, FieldType, HasColumns, Motion
from packtool.pack.samples import cause_of
from packtool.read.augmentation import Augmentation
from packtool.read.stages import Borrow


class Targets:
    """Each field's type does the work. This says which fields take part, and in what form."""

    def __init__(
        self, augmentation: Augmentation, types: dict[str, FieldType], motion: Motion, box_format: str | None
    ) -> None:
        data = self._data = augmentation.data
        self._views, self._box_format = augmentation.views, box_format
        self._are_stacked = [
            {name: kind.is_stacked(data, name, size, motion) for name, kind in types.items()}
            for size in augmentation.sizes
        ]

    def of(
        self, fields: HasColumns, indices: Integers, program: Program, view: int, borrow: Borrow
    ) -> dict[str, Array | list[Array]]:
        """One batch's, for one view. `fields` is the pack, or what a foreign step has made of these samples."""
        own = self._views[view]
        batch = own.moved(fields, indices, program, lambda name, size: borrow((name, view), size), sanitizes=True)
        try:
            found = {name: batch.kinds[name].batch(name, batch, each) for name, each in self._are_stacked[view].items()}
        except DamagedSampleError as error:
            raise cause_of(error, self._data, indices) from None
        if (box_format := self._box_format or own.rules.box_format) != "xyxy" and BOXES_FIELD in found:
            sides = np.tile(program.for_each(len(indices)).sizes[:, ::-1], 2).astype(np.float32)
            boxes = list(map(BOX_FORMATS[box_format], found[BOXES_FIELD], sides))
            found[BOXES_FIELD] = np.stack(boxes) if self._are_stacked[view][BOXES_FIELD] else boxes
        return found


def checked_targets(augmentation: Augmentation, fields: Sequence[str], box_format: str | None = None) -> Targets | None:
    """None if every field can be given as it is stored. Raises if one can't follow the steps.

    A `box_format` outranks that of the steps.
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
    is_needed |= any(view.rules.box_format != "xyxy" for view in augmentation.views)
    return Targets(augmentation, following, motion, box_format) if following and is_needed else None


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
