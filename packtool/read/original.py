"""`reader.to_original`: takes boxes, points and masks back through the Reader's steps and the pack's geometry."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array, Bools, Integers
from packtool.augment import Compose
from packtool.augment.batch_sizes import PadToMultiple
from packtool.augment.foreign.step import Foreign
from packtool.augment.plan import Plan
from packtool.errors import OptionError
from packtool.images import geometry, traits
from packtool.images.geometry import BoxForm, Move
from packtool.kernel.canvas import Placement, Size
from packtool.pack.field_types import KEYPOINTS, ROTATED_BOXES
from packtool.pack.pack import Pack
from packtool.pack.placement import placement_for
from packtool.pack.usual_fields import LABEL_ORIENTATION, ORIGINAL_SIZE
from packtool.read.augmentation import Augmentation
from packtool.read.data import Data
from packtool.read.joined_packs import JoinedPacks

_CORNERS = BoxForm()


def to_original(augmentation: Augmentation, values: Any, index: Any, form: BoxForm) -> Any:
    """For one sample, or with a batch's indices, for each of its samples. A tensor gives a tensor.

    Boxes come in this form, and go in its format and in pixels.
    """
    check_unrandom(augmentation)
    if not isinstance(indices := _plain(index), list | tuple):
        return _of_sample(augmentation, values, indices, form)
    if len(values) != len(indices):
        raise OptionError(f"to_original got {len(indices):,} indices, and the boxes of {len(values):,} samples.")
    return [_of_sample(augmentation, each, _plain(own), form) for each, own in zip(values, indices, strict=True)]


def _plain(index: Any) -> Any:
    return index.tolist() if hasattr(index, "tolist") else index


class _Scaling(NamedTuple):
    """One move takes the point (x, y) to `offset + scale * (x, y)`, in an image of this size."""

    offset: Array
    scale: Array
    size: Size


class _Mapping(NamedTuple):
    """From the original to the Reader's image."""

    original_size: Size
    orientation: int  # by EXIF's numbers, what turns that picture into the one that the labels were drawn on
    steps: list[_Scaling]

    @property
    def labelled_size(self) -> Size:
        return self.original_size[::-1] if self.orientation >= 5 else self.original_size

    @property
    def mirrors(self) -> bool:
        return bool(np.prod([step.scale for step in self.steps]) < 0) != (self.orientation in (2, 4, 5, 7))

    def points(self, points: Array) -> Array:
        found = points.copy()
        for step in reversed(self.steps):
            found[..., :2] = (found[..., :2] - step.offset) / step.scale
        found[..., :2] = geometry.upright_points(found, self.orientation, self.labelled_size)
        if points.shape[-1] == 3:
            found[~points.any(axis=-1)] = 0  # invisible keypoints
        return found

    def boxes(self, boxes: Array) -> Array:
        found = geometry.bounding_boxes(self.points(boxes.reshape(-1, 2, 2)))
        return found.clip(0, self.labelled_size[::-1] * 2).reshape(boxes.shape)

    def masks(self, masks: Any, fill: int) -> Any:
        """Each pixel of the original takes the value under its centre, or `fill` where the Reader shows none."""
        (rows, hidden_rows), (columns, hidden_columns) = self._nearest(0), self._nearest(1)
        if self.orientation >= 5:
            masks, (rows, hidden_rows), (columns, hidden_columns) = (
                masks.swapaxes(-2, -1),
                self._nearest(1),
                self._nearest(0),
            )
        down, across = (-1 if self.orientation in each else 1 for each in ((3, 4, 7, 8), (2, 3, 6, 7)))
        found = masks[..., rows[::down].copy(), :][..., columns[::across].copy()]
        found[..., np.flatnonzero(hidden_rows[::down]), :] = found[..., np.flatnonzero(hidden_columns[::across])] = fill
        return found

    def _nearest(self, axis: int) -> tuple[Integers, Bools]:
        """For each of the original's rows or columns, the Reader's that shows it. And those that none shows."""
        centres, is_hidden = np.arange(self.original_size[axis]) + 0.5, False
        for offset, scale, size in self.steps:
            centres = offset[1 - axis] + scale[1 - axis] * centres
            is_hidden = is_hidden | (centres < 0) | (centres >= size[axis])
            if abs(scale[1 - axis]) >= 1:  # so that a chain of enlargements is undone exactly
                centres = np.floor(centres) + 0.5
        return centres.astype(np.int64).clip(0, size[axis] - 1), np.asarray(is_hidden)


def _of_sample(augmentation: Augmentation, values: Any, index: Any, form: BoxForm) -> Any:
    samples = augmentation.data.samples
    if not isinstance(index, int) or not 0 <= index < samples:
        raise OptionError(f"index must be a sample's, as the field index has it, below {samples:,}, not {index!r}.")
    data = augmentation.data
    pack, own = data.owner_of(index) if isinstance(data, JoinedPacks) else (data, index)
    return undone(augmentation, values, *_of_the_pack(pack, own), _label_orientation(pack, own), form)


def undone(
    augmentation: Augmentation,
    values: Any,
    placement: Placement,
    stored: Size,
    orientation: int,
    form: BoxForm = _CORNERS,
) -> Any:
    """For an image that the conversion has placed so. See _Mapping for `orientation`."""
    data, is_tensor = augmentation.data, hasattr(values, "detach")
    view, plan = augmentation.views[0], Plan(1, stored, augmentation.format, roles=augmentation.forms)
    steps = Compose([step for step in view.steps.transforms if not isinstance(step, PadToMultiple)])
    program = (
        dataclasses.replace(view, steps=steps).plan(plan, augmentation.keys(0, 0)[0], np.zeros(1, np.int64)).program()
    )
    (moves,) = geometry.moves_of(program, 1)
    mapping = _mapping([(placement, stored), *moves], orientation)
    values = values.detach() if is_tensor else np.asarray(values)
    shape = tuple(values.shape) if tuple(values.shape) != (0,) else (0, 4)
    size = mapping.steps[-1].size
    is_padded = len(steps.transforms) < len(view.steps.transforms) and len(shape) > 1
    if (shape[-2:] == size or (is_padded and shape[-2] >= size[0] and shape[-1] >= size[1])) and shape[-1] > 4:
        fill = _hidden_value(data, values)
        if not np.can_cast(np.min_scalar_type(fill), _dtype_name(values) if fill else "uint8"):
            values = values.long() if is_tensor else values.astype(np.int64)
        return mapping.masks(values, fill)
    if not shape or shape[-1] not in (2, 3, 4):
        raise OptionError(
            f"to_original takes N x 4 boxes, points of 2 or 3 numbers, or masks of the image's size {size}, "
            f"not the shape {shape}."
        )
    if shape[-1] == 3 and mapping.mirrors and any(each.kind == KEYPOINTS for each in data.manifest.fields.values()):
        raise OptionError("to_original can't swap left and right keypoints back. Evaluate them without any mirror.")
    given = np.array(values.cpu().double().numpy() if is_tensor else values, np.float64).reshape(shape)
    if shape[-1] == 4:
        found = BoxForm(form.format).of(mapping.boxes(form.corners(given, size)), size).astype(np.float32)
    else:
        found = mapping.points(given).astype(np.float32)
    if (
        shape[-2:] == (4, 2)
        and mapping.mirrors
        and ROTATED_BOXES in (each.kind for each in data.manifest.fields.values())
    ):
        found = ROTATED_BOXES.in_a_mirror(found)
    return values.float().new_tensor(found) if is_tensor else found


def _dtype_name(values: Any) -> str:
    return str(values.dtype).removeprefix("torch.")


def _hidden_value(data: Data, masks: Any) -> int:
    """The ignore index for class ids. Objects' masks, and scores, have 0 where nothing is known."""
    manifest, are_ids = data.manifest, "int" in _dtype_name(masks)
    kinds = [field.kind for field in manifest.fields.values() if not field.kind.is_per_object]
    paddings = [padding for kind in kinds if (padding := kind.padding(manifest)) is not None]
    return paddings[0] if are_ids and paddings and (masks.ndim == 2 or not manifest.detection) else 0


def _mapping(moves: list[tuple[Move, Size]], orientation: int) -> _Mapping:
    steps = []
    for move, size in moves:
        corners = np.array([[0, 0], [move.width, move.height]], np.float64)
        first, last = geometry.placed(corners, move, size).astype(np.float64)
        steps.append(_Scaling(first, (last - first) / corners[1], (int(size[0]), int(size[1]))))
    return _Mapping(moves[0][0][:2], orientation, steps)


def _of_the_pack(pack: Pack, index: int) -> tuple[Placement, Size]:
    recipe, field, stored = pack.recipe, pack.manifest.fields.get(ORIGINAL_SIZE), tuple(pack.sizes[index].tolist())
    has_sizes = field is not None and field.shape == (2,)
    if not has_sizes and recipe.changes_sizes:
        raise OptionError(f"{pack} has no field original_size, so its resize can't be undone. Convert it again.")
    placement, size = placement_for(recipe, *map(int, pack.column(ORIGINAL_SIZE)[index] if has_sizes else stored))
    if size != stored:
        raise OptionError(f"{pack} was made from images that had been resized already, so that can't be undone.")
    return placement, size


def _label_orientation(pack: Pack, index: int) -> int:
    if LABEL_ORIENTATION in pack.manifest.fields:
        return int(pack.column(LABEL_ORIENTATION)[index])
    if traits.TURNED_LABELS in pack.manifest.counts:
        raise OptionError(
            f"In {pack}, some labels were turned to fit images with an EXIF rotation, and it does not record which, so "
            "to_original can't turn them back. Convert it again, all at once."
        )
    return 1


def check_unrandom(augmentation: Augmentation) -> None:
    steps = augmentation.views[0].steps
    moving = [
        each for each in steps._random_steps() if any(leaf._moves_pixels or leaf._joins for leaf in each._leaves())
    ]
    moving += [leaf for leaf in steps._leaves() if leaf._mirrors]  # a transposition, which no scaling undoes
    if moving or len(augmentation.views) > 1:
        name = (
            "views" if not moving else repr(moving[0]) if isinstance(moving[0], Foreign) else type(moving[0]).__name__
        )
        raise OptionError(
            f"to_original can't undo {name}. Evaluate with a Reader that does the same to a sample every time."
        )
