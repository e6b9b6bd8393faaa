"""`reader.to_original`: takes boxes, points and masks back through the Reader's steps and the pack's geometry."""

from typing import Any, NamedTuple

import numpy as np

from packtool import augment
from packtool.augment.crops import ResizeKeepRatio
from packtool.augment.step import Step
from packtool.errors import OptionError, warn
from packtool.pack.kinds import KEYPOINTS, ORIGINAL_SIZE
from packtool.pack.opened import Pack
from packtool.pack.placing import placement_for
from packtool.pixels import Array, geometry, traits
from packtool.pixels.canvas import Size
from packtool.pixels.geometry import Moves
from packtool.pixels.program import only_placing
from packtool.read import Settings
from packtool.read.crops import CenterCrop
from packtool.read.joined import JoinedPacks

_UNRANDOM_STEPS = augment.Resize, augment.CenterCrop, augment.Pad, augment.Letterbox, ResizeKeepRatio


def to_original(settings: Settings, values: Any, index: Any) -> Any:
    """For one sample, or with a batch's indices, for each of its samples. A tensor gives a tensor."""
    _check_unrandom(settings)
    indices = index.tolist() if hasattr(index, "tolist") else index
    if not isinstance(indices, list | tuple):
        return _of_sample(settings, values, indices)
    if len(values) != len(indices):
        raise OptionError(f"to_original got {len(indices):,} indices, and the boxes of {len(values):,} samples.")
    return [_of_sample(settings, each, own) for each, own in zip(values, indices, strict=True)]


class _Scaling(NamedTuple):
    """One move takes the point (x, y) to `offset + scale * (x, y)`, in an image of this size."""

    offset: Array
    scale: Array
    size: Size


class _Mapping(NamedTuple):
    """From the original to the Reader's image."""

    original_size: Size
    steps: list[_Scaling]

    def points(self, points: Array) -> Array:
        found = points.copy()
        for step in reversed(self.steps):
            found[..., :2] = (found[..., :2] - step.offset) / step.scale
        if points.shape[-1] == 3:
            found[~points.any(axis=-1)] = 0  # invisible keypoints
        return found

    def boxes(self, boxes: Array) -> Array:
        found = geometry.bounding_boxes(self.points(boxes.reshape(-1, 2, 2)))
        return found.clip(0, self.original_size[::-1] * 2).reshape(boxes.shape)

    def masks(self, masks: Any) -> Any:
        """Each pixel of the original takes the value under its centre. What the Reader does not show is 0."""
        (rows, hidden_rows), (columns, hidden_columns) = self._nearest(0), self._nearest(1)
        found = masks[..., rows, :][..., columns]
        found[..., hidden_rows, :] = found[..., hidden_columns] = 0
        return found

    def _nearest(self, axis: int) -> tuple[Array, Array]:
        """For each of the original's rows or columns, the Reader's that shows it. And those that none shows."""
        centres, is_hidden = np.arange(self.original_size[axis]) + 0.5, False
        for offset, scale, size in self.steps:
            centres = offset[1 - axis] + scale[1 - axis] * centres
            is_hidden = is_hidden | (centres < 0) | (centres >= size[axis])
            if abs(scale[1 - axis]) >= 1:  # so that a chain of enlargements is undone exactly
                centres = np.floor(centres) + 0.5
        return centres.astype(np.int64).clip(0, size[axis] - 1), np.flatnonzero(is_hidden)


def _of_sample(settings: Settings, values: Any, index: Any) -> Any:
    samples, is_tensor = settings.data.samples, hasattr(values, "detach")
    if not isinstance(index, int) or not 0 <= index < samples:
        raise OptionError(f"index must be a sample's, as the field index has it, below {samples:,}, not {index!r}.")
    mapping = _mapping([*_of_the_pack(settings.data, index), *_of_the_reader(settings, index)])
    values = values.detach() if is_tensor else np.asarray(values)
    shape = tuple(values.shape) if tuple(values.shape) != (0,) else (0, 4)
    size, is_mirrored = mapping.steps[-1].size, np.prod([step.scale for step in mapping.steps]) < 0
    if shape[-2:] == size and shape[-1] > 4:
        return mapping.masks(values)
    if not shape or shape[-1] not in (2, 3, 4):
        raise OptionError(
            f"to_original takes N x 4 boxes, points of 2 or 3 numbers, or masks of the image's size {size}, "
            f"not the shape {shape}."
        )
    if shape[-1] == 3 and is_mirrored and KEYPOINTS in settings.data.manifest.fields:
        raise OptionError("to_original can't swap left and right keypoints back. Evaluate them without a flip.")
    given = np.array(values.cpu().double().numpy() if is_tensor else values, np.float64).reshape(shape)
    found = (mapping.boxes(given) if shape[-1] == 4 else mapping.points(given)).astype(np.float32)
    return values.float().new_tensor(found) if is_tensor else found


def _mapping(moves: Moves) -> _Mapping:
    steps = []
    for move, size in moves:
        corners = np.array([[0, 0], [move.width, move.height]], np.float64)
        first, last = geometry.placed(corners, move, size).astype(np.float64)
        steps.append(_Scaling(first, (last - first) / corners[1], (int(size[0]), int(size[1]))))
    return _Mapping(moves[0][0][:2], steps)


def _of_the_pack(data: Any, index: int) -> Moves:
    pack: Pack
    pack, index = data.owner_of(index) if isinstance(data, JoinedPacks) else (data, index)
    recipe, field, stored = pack.recipe, pack.manifest.fields.get(ORIGINAL_SIZE), tuple(pack.sizes[index].tolist())
    has_sizes = field is not None and field.shape == (2,)
    if not has_sizes and (recipe.resize or recipe.size or recipe.crop):
        raise OptionError(f"{pack} has no field original_size, so its resize can't be undone. Convert it again.")
    placement, size = placement_for(recipe, *map(int, pack.column(ORIGINAL_SIZE)[index] if has_sizes else stored))
    if size != stored:
        raise OptionError(f"{pack} was made from images that had been resized already, so that can't be undone.")
    if traits.TURNED_LABELS in pack.manifest.counts:
        other = "ignore" if recipe.exif == "apply" else "apply"
        warn(
            f"In {pack}, some boxes were turned to fit images with an EXIF rotation, and to_original does not turn "
            f"them back. To score those against the source's labels, convert with --exif {other}."
        )
    return [(placement, size)]


def _of_the_reader(settings: Settings, index: int) -> Moves:
    data, spec, indices = settings.data, settings.spec, np.array([index])
    if settings.augmentation:
        return next(settings.augmentation.programs(data, spec, indices, indices, 0, 0)[0].moves())
    sizes = data.sizes[indices]
    return next(only_placing(spec.placements(sizes, indices, 0, 0), np.array([spec.size or sizes[0]])).moves())


def _check_unrandom(settings: Settings) -> None:
    spec, augmentation = settings.spec, settings.augmentation
    causes = [] if spec.crop is None or isinstance(spec.crop, CenterCrop) else [type(spec.crop).__name__]
    causes += ["flip=True"] if spec.flip else []
    if augmentation:
        causes += ["views"] if len(augmentation.views) > 1 else _random_moves(augmentation.views[0].steps)
    if causes:
        raise OptionError(
            f"to_original can't undo {causes[0]}. Evaluate with a Reader that does the same to a sample every time."
        )


def _random_moves(step: Step) -> list[str]:
    if type(step) is augment.Compose:
        return [name for each in step.transforms for name in _random_moves(each)]
    if isinstance(step, _UNRANDOM_STEPS) or (step._is_flip and vars(step)["p"] in (0, 1)):
        return []
    return [type(step).__name__] if any(each._moves_pixels for each in step._leaves()) else []
