"""One sample's class masks and object masks, as the runs that a pack stores."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.images import geometry, traits
from packtool.kernel import masks
from packtool.kernel.canvas import Placement, Size, whole
from packtool.pack.field_types import MASK_RUNS, OBJECT_RUNS, FieldType
from packtool.pack.manifest import MAX_CLASSES
from packtool.sources.formats.detection.shapes import ObjectShapes


class Change(NamedTuple):
    """What is done to one image: it may be turned by its EXIF orientation, and is then placed on the canvas."""

    decoded_size: Size
    orientation: int
    is_turned: bool
    placement: Placement
    canvas: Size

    @property
    def upright_size(self) -> Size:
        return self.decoded_size[::-1] if self.orientation >= 5 else self.decoded_size


@dataclass(frozen=True)
class TargetRules:
    """`masks_on` is the picture that class masks were drawn on, "stored" or "upright", if that is known.

    Without `is_strict`, nobody has said that a mask holds classes' ids, so one that seems not to is kept all the same.
    """

    ignore_index: int | None = None
    masks_on: str | None = None
    flip_idx: str | None = None
    is_strict: bool = True


@dataclass(frozen=True)
class Targets:
    """For one sample. `class_count` is set if its masks' classes have names. It adds to `traits`."""

    rules: TargetRules
    kinds: dict[str, FieldType]
    class_count: int | None
    change: Change
    traits: list[str]

    def _named(self, kind: FieldType, fields: dict[str, Any]) -> list[str]:
        return [name for name, own in self.kinds.items() if own == kind and name in fields]

    def class_masks(self, fields: dict[str, Any]) -> dict[str, Array]:
        return {name: self._class_runs(np.asarray(fields[name])) for name in self._named(MASK_RUNS, fields)}

    def _class_runs(self, mask: Array) -> Array:
        ignore_index = self.rules.ignore_index
        assert ignore_index is not None
        if mask.ndim != 2 or mask.dtype.kind not in "biu":
            raise SampleError(f"its mask is {mask.dtype} of the shape {mask.shape}, and not H x W whole numbers")
        change = self.change
        is_placed = mask.shape == change.canvas and mask.shape not in (change.decoded_size, change.upright_size)
        is_upright = None if is_placed and not self.rules.is_strict else self._is_drawn_upright(mask.shape)
        if mask.min() < 0 or mask.max() >= (self.class_count or MAX_CLASSES):
            self._check_ids(mask[mask != ignore_index] if mask.dtype != bool else mask)
        if is_upright is not None and is_upright != change.is_turned and change.orientation != 1:
            self.traits.append(traits.TURNED_LABELS)
        return masks.runs_of([mask if is_upright is None else self._placed(mask, is_upright, ignore_index)])

    def _check_ids(self, ids: Array) -> None:
        least, most = int(ids.min(initial=0)), int(ids.max(initial=0))
        if not self.rules.is_strict and least >= -(2**31) and most < 2**31:
            if least < 0 or most >= (self.class_count or MAX_CLASSES):
                self.traits.append(traits.ODD_MASK_IDS)
            return
        if least < 0 or most >= MAX_CLASSES:
            odd = least if least < 0 else most
            raise SampleError(f"its mask has the value {odd}. If that means unlabelled, pass --ignore-index {odd}")
        if self.class_count and most >= self.class_count:
            raise SampleError(
                f"its mask has the value {most}, and there are names for {counted(self.class_count, 'class')}. List "
                f"every class with --classes, or if that means unlabelled, pass --ignore-index {most}"
            )

    def _is_drawn_upright(self, size: tuple[int, ...]) -> bool:
        stored, upright = self.change.decoded_size, self.change.upright_size
        if size not in (stored, upright):
            raise SampleError(
                f"the image is {stored[1]} x {stored[0]}, and its mask is {size[1]} x {size[0]}. If they belong "
                "together, resize the mask to the image's size by nearest neighbour"
            )
        if stored != upright or self.change.orientation == 1:
            return size != stored
        if self.rules.masks_on is None:
            self.traits.append(traits.GUESSED_UPRIGHT)
        return self.rules.masks_on != "stored"

    def object_masks(self, fields: dict[str, Any], kept: Array, are_upright: bool) -> dict[str, Array]:
        """Of the objects that are kept. They are drawn one at a time, so that many take little memory."""
        size, found = self.change.upright_size if are_upright else self.change.decoded_size, {}
        for name in self._named(OBJECT_RUNS, fields):
            value = fields[name]
            if not isinstance(value, ObjectShapes):
                value = _checked_stack(name, np.asarray(value), (len(kept), *size))
            planes = (
                value.drawn(at, size) if isinstance(value, ObjectShapes) else value[at]
                for at in np.flatnonzero(kept).tolist()
            )
            found[name] = masks.runs_of(self._placed(plane, are_upright, 0) for plane in planes)
        return found

    def _placed(self, mask: Array, is_upright: bool, fill: int) -> Array:
        change = self.change
        if is_upright != change.is_turned:
            mask = geometry.upright(
                mask, change.orientation if change.is_turned else geometry.undoing(change.orientation)
            )
        if change.placement == whole(*change.canvas):
            return mask
        is_too_narrow = np.array(fill).astype(mask.dtype) != fill
        return geometry.place_mask(
            mask.astype(np.int32) if is_too_narrow else mask, change.placement, change.canvas, fill
        )


def _checked_stack(name: str, stack: Array, shape: tuple[int, ...]) -> Array:
    is_empty = not stack.size and not shape[0]
    if not is_empty and (
        stack.shape != shape or stack.dtype.kind not in "biuf" or (stack.astype(np.uint8) != stack).any()
    ):
        raise SampleError(
            f"its field {printable(name)} is {stack.dtype} of the shape {stack.shape}, and a mask for each box would "
            f"be uint8 of the shape {shape}"
        )
    return stack
