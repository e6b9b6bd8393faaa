"""`reader.to_original`: takes boxes and points back through the Reader's steps and the pack's geometry."""

import operator
from typing import Any

import numpy as np

from packtool import augment
from packtool.augment.crops import ResizeKeepRatio
from packtool.augment.step import Step
from packtool.errors import OptionError, warn
from packtool.pack.kinds import ORIGINAL_SIZE
from packtool.pack.opened import Pack
from packtool.pack.placing import placement_for
from packtool.pixels import geometry, traits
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


def _of_sample(settings: Settings, values: Any, index: Any) -> Any:
    is_tensor, data = hasattr(values, "detach"), settings.data
    given = np.array(values.detach().cpu().double().numpy() if is_tensor else values, np.float64)
    given = given.reshape(0, 4) if given.shape == (0,) else given
    if not given.ndim or given.shape[-1] not in (2, 3, 4):
        raise OptionError(f"to_original takes N x 4 boxes, or points of 2 or 3 numbers, not the shape {given.shape}.")
    if not isinstance(index, int) or not 0 <= operator.index(index) < data.samples:
        raise OptionError(
            f"index must be a sample's, as the field index has it, below {data.samples:,}, not {index!r}."
        )
    moves = [*_of_the_pack(data, index), *_of_the_reader(settings, index)]
    height, width = moves[0][0][:2]
    corners = np.array([[0, 0], [width, 0], [0, height]], np.float64)
    for move, size in moves:
        corners = geometry.placed(corners, move, size).astype(np.float64)
    back = np.linalg.inv((corners[1:] - corners[0]) / [[width], [height]])
    if given.shape[-1] == 4:
        boxes = geometry.bounding_boxes((given.reshape(-1, 2, 2) - corners[0]) @ back)
        found = boxes.clip(0, [width, height] * 2).reshape(given.shape)
    else:
        found = np.concatenate([(given[..., :2] - corners[0]) @ back, given[..., 2:]], axis=-1)
        if given.shape[-1] == 3:
            found[~given.any(axis=-1)] = 0  # invisible keypoints
    return values.new_tensor(found, dtype=values.float().dtype) if is_tensor else found.astype(np.float32)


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
    is_flip = isinstance(step, augment.RandomHorizontalFlip | augment.RandomVerticalFlip)
    if isinstance(step, _UNRANDOM_STEPS) or (is_flip and vars(step)["p"] in (0, 1)):
        return []
    return [type(step).__name__] if any(each._moves_pixels for each in step._leaves()) else []
