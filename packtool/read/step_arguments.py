"""From a Reader's arguments for its images to an Augmentation. Whatever would give wrong values is refused here."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from packtool import augment
from packtool.amounts import format_bytes
from packtool.arrays import Integers
from packtool.augment import arguments
from packtool.augment.batch_sizes import PadToMultiple
from packtool.augment.pipeline import Pipeline, pipeline_of, views_of
from packtool.augment.roles import check_roles
from packtool.augment.step import Step
from packtool.augment.translators import members_in_order
from packtool.augment.translators.surroundings import Fields
from packtool.errors import OptionError, printable, warn
from packtool.kernel.band_formats import has_float_tiles
from packtool.kernel.canvas import OutputFormat
from packtool.kernel.program import Program
from packtool.machine import memory_bytes
from packtool.pack import IMAGE
from packtool.pack.field_types import BOXES_FIELD, MASK_RUNS
from packtool.pack.normalisation import statistics_of
from packtool.read.augmentation import ONE_SIZE, Augmentation, Given, ImageOptions
from packtool.read.buckets import Buckets, ToBucket
from packtool.read.data import Data
from packtool.read.normalisation import (
    Normalisation,
    chosen_normalisation,
    leaves_it_to_the_pack,
    normalisation_of_role,
)
from packtool.read.soft_labels import soft_labels_for
from packtool.read.stages import Stored, among_themselves, format_of
from packtool.read.trial import Trial

_TRIED_SAMPLES, _FOREIGN_SAMPLES, _SEARCHED_SAMPLES = 256, 12, 1 << 21
_ANY_SIZE = 1000, 1001


class Reading(NamedTuple):
    """What is read, as far as the steps must suit it."""

    data: Data
    fields: tuple[str, ...]
    selection: Integers | None
    largest_batch: int
    trial: Trial


def reading_of(
    data: Data, fields: tuple[str, ...], selection: Integers | None, largest_batch: int, isolates: bool = True,
    load: Callable[[Integers], Stored] | None = None,
) -> Reading:  # fmt: skip
    """`load` gives samples, where they are not the pack's."""
    indices = _spread(data, selection, _FOREIGN_SAMPLES // 2)
    return Reading(
        data, fields, selection, largest_batch, Trial(load or functools.partial(Stored.of, data), indices, isolates)
    )


def steps_of_views(steps: object, views: object) -> list[object]:
    """From a Reader's `augment` and `views`. Lists are copied, so that the caller may go on to change them."""
    if views is None:
        return [_copied(steps)]
    if steps is not None:
        raise OptionError("Give augment or views, not both. Each view has all of its own steps.")
    if not isinstance(views, list | tuple) or type(views) not in (list, tuple) or not views:
        raise OptionError(f"views must be a list with the steps of each view, as in [steps, steps], not {views!r}.")
    if len({type(each) for each in views}) > 1 and not any(members_in_order(each) is not None for each in views):
        raise OptionError(
            "Each member of views is one view, and these look like the steps of one. For two such views write "
            "views=[steps, steps], and for a view with one step, views=[[step], [other_step]]."
        )
    return list(map(_copied, views))


def _copied(steps: object) -> object:
    return list(map(_copied, steps)) if type(steps) is list else steps


def fields_of(data: Data, names: tuple[str, ...]) -> Fields:
    kinds = {name: data.manifest.fields[name].kind for name in names if name in data.manifest.fields}
    following = {name: kind for name, kind in kinds.items() if kind.is_placed or kind.is_per_object}
    if data.manifest.detection and any(kind.is_per_object for kind in kinds.values()):  # those say which objects stay
        following[BOXES_FIELD] = data.manifest.fields[BOXES_FIELD].kind
    paddings = (kind.padding(data.manifest) for kind in kinds.values())
    roles = {name: role for name, role in data.manifest.roles.items() if name in names}
    others = tuple(name for name in names if name not in roles)
    return Fields(others, following, tuple(each for each in paddings if each is not None), roles)


def read_steps(reading: Reading, options: ImageOptions, views: Sequence[object]) -> tuple[Pipeline, ...]:
    fields, recipe, gives_floats = (
        fields_of(reading.data, reading.fields),
        reading.data.recipe,
        options.dtype != "uint8",
    )
    crops = dict.fromkeys([None, recipe.default_crop]) if leaves_it_to_the_pack(options.crop) else [options.crop]
    starts: list[list[Step]] = (
        [[ToBucket(options.buckets)]] if options.buckets else [[_crop_step(each)] if each else [] for each in crops]
    )
    try_out = functools.partial(reading.trial.findings, fields, starts)
    return tuple(view for each in views for view in views_of(each, recipe, gives_floats, fields, try_out))


def checked_augmentation(
    reading: Reading, options: ImageOptions, steps: Sequence[object], are_views: bool, earlier: Augmentation | None
) -> Augmentation:
    """`steps` has those of each view. `earlier` is the augmentation whose place this one takes."""
    data, as_read = reading.data, read_steps(reading, options, steps)
    kept = earlier.normalisation.of_steps or earlier.normalisation.set_aside if earlier else None
    are_views = are_views or len(as_read) > 1 or bool(as_read[0].pictures)
    _check_dtype(data, as_read, options, is_chosen=bool(kept))
    normalisation = chosen_normalisation(data, options.normalize, as_read, kept)
    if normalisation.doubt and options.dtype != "uint8" and "image" in reading.fields:
        raise OptionError(normalisation.doubt)
    views = tuple(_after_crop_and_flip(reading, options, view) for view in as_read)
    sizes = tuple(view.steps._size_after(data.size) for view in views)
    for view in views:
        for step in filter(None, (view.steps, view.mix)):
            check_roles(step, data.manifest.all_roles, view.fields.roles)
    _check_can_join(reading, [step for view in views for step in view.leaves if step._joins])
    mixes = [step for view in views for step in view.leaves if step._mixes]
    if mixes and are_views:
        raise OptionError(f"{type(mixes[0]).__name__} mixes labels too, so it can't go with views.")
    if mixes and sizes[0] is None and any(step._sizes_batches for step in views[0].leaves):
        raise OptionError(f"{type(mixes[0]).__name__} needs one size for all batches. {ONE_SIZE}")
    labels = None
    if mixes or options.label_smoothing:
        labels = soft_labels_for(data, reading.fields, reading.selection, mixes, options.label_smoothing)
    others = {}
    for name, role in views[0].fields.roles.items():
        own = normalisation_of_role(name, data, options.normalize, normalisation)
        others[name] = Given(role, _format(own, options, f"The role {printable(name)} of {data}"), own)
    format = _format(normalisation, options, str(data))
    found = Augmentation(data, views, as_read, are_views, sizes, format, normalisation, labels, others=others)
    tried = _tried_programs(found, reading)
    if not all(found.are_stacked) and (
        mixes or (found.formats(reading.fields) and options.crop is not None and options.stacks)
    ):
        seen = [np.unique(each.sizes, axis=0).tolist() for each in tried]
        if max(map(len, seen)) > 1:
            raise _differing_sizes(data, has_steps=any(view.leaves for view in as_read))
        found = dataclasses.replace(found, sizes=tuple((height, width) for ((height, width),) in seen))
    found = dataclasses.replace(found, pixels=tuple(math.ceil(each.sizes.prod(axis=1).mean()) for each in tried))
    _check_memory(found, tried, reading)
    if "image" in reading.fields and not earlier:
        _warn_of_padding(data, options.crop)
        _warn_of_enlarging(data, options.buckets)
    for view in (each for each in views if each.pictures and not each.sibling and options.stacks):
        warn(
            f"{view.foreign[-1]} makes its {view.pictures} pictures by itself, so it is no faster than in a "
            "DataLoader. For the kernel to make them, give the steps of each as views=[steps, other_steps]."
        )
    return found


def _format(normalisation: Normalisation, options: ImageOptions, where: str) -> OutputFormat:
    """Depth is always float32, which holds 16 bits exactly."""
    recipe = normalisation.recipe
    dtype = "float32" if recipe.depth else options.dtype or "float32"
    if dtype == "uint8" != recipe.dtype:
        raise _no_plain_pixels(where, recipe.dtype)
    # It is streamed, since by the time that a batch is used it would have left the caches anyway.
    return dataclasses.replace(format_of(recipe, dtype, options.planar), stream=True)


def _no_plain_pixels(where: str, dtype: str) -> OptionError:
    return OptionError(
        f"{where} holds {dtype}, so it has no plain pixels of 8 bits. Read it as float32 or float16, or convert the "
        "source with --dtype uint8."
    )


def check_successor(earlier: Augmentation, later: Augmentation, options: ImageOptions, has_looped: bool) -> None:
    """Raises if `set_augment` would change more, or less, than it seems to."""
    had_crop, has_crop = (
        any(type(step).__name__ == "RandomResizedCrop" for view in each.as_read for step in view.leaves)
        for each in (earlier, later)
    )
    if isinstance(options.crop, augment.RandomResizedCrop) and has_crop and not had_crop:
        raise OptionError(
            "set_augment leaves the Reader's crop= in place, so this RandomResizedCrop would crop that one's result. "
            "Build the Reader with its first crop in augment=, and set_augment then replaces it."
        )
    chosen, before = later.normalisation.of_steps, earlier.normalisation
    after = later.normalisation
    # A foreign step's floats have a scale that only a Normalize can vouch for.
    has_normalize = chosen and any(view.statistics and not view.statistics.is_unit for view in later.as_read)
    is_unknown = not has_normalize if before.is_foreign else after.recipe.mean is None
    was_unit = not before.is_foreign and statistics_of(before.recipe).is_unit
    if has_looped and before.is_foreign != after.is_foreign and is_unknown and not was_unit:
        raise OptionError(
            f"The batches so far came {before}, and with these steps they would come {after}. To keep their scale, "
            "end both with the same Normalize, as a step of its own: one inside a function or class of yours is not "
            "seen. Or build a new Reader."
        )
    is_the_same = np.array_equal(earlier.format.scale_and_bias, later.format.scale_and_bias)
    if has_looped and chosen and chosen.is_unit and not is_the_same:
        raise OptionError(
            f"The batches so far were {before}, and these steps end in ToTensor without a Normalize, which means 0..1. "
            "To keep the normalisation, take that step out. To have 0..1 throughout, pass normalize='unit'."
        )


def _after_crop_and_flip(reading: Reading, options: ImageOptions, view: Pipeline) -> Pipeline:
    crop = options.crop
    if options.buckets:
        if view.steps._size_after(_ANY_SIZE) != _ANY_SIZE and not view.foreign:
            raise OptionError(
                "buckets= gives each batch its shape, so no step can change that. Leave one of the two out."
            )
        crop = None
    elif leaves_it_to_the_pack(crop):
        sets_size = any(step._sets_size for step in view.leaves)
        if not sets_size and reading.data.doubts.crop and "image" in reading.fields:
            raise OptionError(reading.data.doubts.crop)
        crop = None if sets_size else reading.data.recipe.default_crop
    first = [] if crop is None else [_crop_step(crop)]
    first += [augment.RandomHorizontalFlip()] if options.flip else []
    last = [PadToMultiple(options.pad_to_multiple)] if options.pad_to_multiple else []
    if last and any(step._erases for step in view.leaves):
        raise OptionError("pad_to_multiple pads after the steps, and nothing can come after RandomErasing.")
    if not first and not last and not options.buckets:
        return view
    checked = pipeline_of(first, reading.data.recipe, options.dtype != "uint8").steps.transforms
    checked = [ToBucket(options.buckets), *checked] if options.buckets else checked
    return dataclasses.replace(view, steps=augment.Compose([*checked, *view.steps.transforms, *last]))


def _check_can_join(reading: Reading, steps: list[Step]) -> None:
    """A field that is neither per object nor on the pixels, such as a name, stays that of the first sample."""
    manifest = reading.data.manifest
    for step, name in itertools.product(steps, manifest.fields.keys() & set(reading.fields)):
        kind = manifest.fields[name].kind
        is_lost = kind.is_placed or kind.is_per_object or name == "label"
        if is_lost and not (kind.is_per_object and manifest.detection) and (kind != MASK_RUNS or step._overlays):
            remedy = (
                "For whole images' labels, use MixUp or CutMix." if name == "label" else "Leave one of the two out."
            )
            raise OptionError(
                f"{type(step).__name__} makes a picture of several samples, and the field {printable(name)} can hold "
                f"only one's. {remedy}"
            )


def _crop_step(crop: object) -> Step:
    if isinstance(crop, augment.CenterCrop | augment.RandomCrop | augment.RandomResizedCrop):
        return crop
    if not isinstance(crop, int | np.integer | list | tuple):
        raise OptionError(
            "crop must be 'pack', None, a size, a packtool.RandomCrop or a packtool.RandomResizedCrop, "
            f"not {crop!r} (a {type(crop).__module__}.{type(crop).__name__}). Other steps go in augment=."
        )
    return augment.CenterCrop(arguments.size("crop", crop))


def _differing_sizes(data: Data, has_steps: bool) -> OptionError:
    if has_steps:
        return OptionError(
            f"After the steps, the images of {data} may differ in size, so they make no single array. {ONE_SIZE}"
        )
    (low, narrow), (high, wide) = data.sizes.min(axis=0), data.sizes.max(axis=0)
    return OptionError(
        f"The images of {data} differ in size ({low} to {high} high, {narrow} to {wide} wide). Pass crop=224, "
        "crop=RandomResizedCrop(224), augment=[Resize(256), CenterCrop(224)], or crop=None for a list of images."
    )


def _check_dtype(data: Data, views: Sequence[Pipeline], options: ImageOptions, is_chosen: bool) -> None:
    """`is_chosen` says that earlier steps have chosen a normalisation."""
    if options.dtype == "uint8" != data.recipe.dtype:
        raise _no_plain_pixels(str(data), data.recipe.dtype)
    wants_floats = options.dtype or is_chosen or not leaves_it_to_the_pack(options.normalize)
    for view in views:
        if (view.recipe.dtype, view.recipe.channels) != (views[0].recipe.dtype, views[0].recipe.channels):
            raise OptionError("A foreign step gives floats or other channels in one view, so one must in every view.")
        if any(step.stacked_crops for step in view.foreign) and not options.planar:
            raise OptionError("A stack of crops has its channels first, so it can't go with layout='NHWC'.")
        if options.dtype == "uint8" and (view.statistics or view.recipe.dtype != "uint8"):
            raise OptionError(
                "dtype='uint8' gives plain pixels, and the steps scale or normalise them. Leave one of the two out."
            )
        if options.dtype in (None, "float32") and view.dtype in ("float16", "bfloat16"):
            raise OptionError(f"The steps end in {view.dtype}. Pass dtype={view.dtype!r} to the Reader too.")
        for foreign in (each for each in view.foreign if each.other_images):
            is_alike = foreign.after.normalized or options.dtype == "uint8"
            if not is_alike or (foreign.findings.gives and foreign.findings.gives.is_planar != options.planar):
                raise OptionError(
                    f"{printable(min(foreign.other_images))} comes as the Compose leaves it, and the image would "
                    "not. End the Compose with Normalize and ToTensorV2, or without them pass dtype='uint8' and "
                    "layout='NHWC'."
                )
        if view.dtype == "uint8" and not view.statistics and not wants_floats and view.recipe.dtype != "uint8":
            raise OptionError(
                f"The steps end in tensors of plain values, and the Reader gives those of {data} only as floats that "
                "are normalised already. If your code does not normalise them again, pass dtype='float32'."
            )
        if view.dtype == "uint8" and not view.statistics and not wants_floats:
            raise OptionError(
                "The steps end in uint8 tensors, and the Reader would give floats that are normalised already. If "
                "your code normalises them later, pass dtype='uint8'. If the Reader should, pass dtype='float32'."
            )
        for step in view.leaves if options.dtype == "uint8" else ():
            if _needs_floats(step):
                raise OptionError(
                    f"{step!r} makes values that are not whole levels, so it can't go with dtype='uint8'."
                )


def _needs_floats(step: Step) -> bool:
    if isinstance(step, augment.RandomErasing):
        return isinstance(step.value, str)
    return type(step) is augment.MixUp or bool(getattr(step, "mixup_alpha", 0))


def _spread(data: Data, selection: Integers | None, count: int) -> Integers:
    """So many samples from all over."""
    places = np.arange(count) * (data.samples if selection is None else len(selection)) // count
    return places if selection is None else selection[places]


def _tried_programs(augmentation: Augmentation, reading: Reading) -> list[Program]:
    """Trying some samples now, and those of the least and the greatest sides, brings most errors before any loop."""
    data, selection = reading.data, reading.selection
    indices = _spread(data, selection, _FOREIGN_SAMPLES if augmentation.foreign else _TRIED_SAMPLES)
    if not data.size:
        stride = (data.samples if selection is None else len(selection)) // _SEARCHED_SAMPLES + 1
        sides = (data.sizes[::stride] if selection is None else data.sizes[selection[::stride]]).T
        places = [find(each) * stride for each in sides for find in (np.argmin, np.argmax)]
        indices = np.append(indices, places if selection is None else selection[places])
    if augmentation.foreign:
        return reading.trial.programs(augmentation.views, indices)
    return augmentation.programs(among_themselves(data, indices), np.arange(len(indices)), seed=0, epoch=0)[IMAGE]


def _check_memory(augmentation: Augmentation, tried: list[Program], reading: Reading) -> None:
    """A Reader holds at least two batches, the caller's and the next, and each thread two tiles."""
    format, has_images, tile_bytes = augmentation.format, "image" in reading.fields, 0
    sample_bytes = augmentation.sample_bytes(reading.fields, augmentation.formats(reading.fields))
    for ops in (each.ops for each in tried if has_images and len(each.ops) > len(each.ranges)):
        pixels = int((ops["height"].astype(np.int64) * ops["width"]).max())
        tile_bytes = max(tile_bytes, pixels * format.channels * (4 if has_float_tiles(format) else 1))
    batch_bytes = sample_bytes * reading.largest_batch
    if 2 * (batch_bytes + tile_bytes) > (memory := memory_bytes() or math.inf):
        raise OptionError(
            f"One batch takes {format_bytes(batch_bytes + tile_bytes)} to make, a Reader holds two, and this machine "
            f"has {format_bytes(memory)} of memory. Make batch_size, or the size in the crop or the steps, smaller."
        )


def _warn_of_padding(data: Data, crop: object) -> None:
    if isinstance(crop, int | np.integer | list | tuple):
        height, width = size = arguments.size("crop", crop)
        shown = np.minimum(np.divide(data.size or data.sizes[:: data.samples // 4096 + 1], size), 1).prod(-1).mean()
        if shown < 0.995:
            warn(
                f"A crop of {height} x {width} is larger than images of {data}, so about {1 - shown:.0%} of the work "
                "on each batch goes to black padding. Make it smaller, or use Resize in augment= to enlarge them."
            )


def _warn_of_enlarging(data: Data, buckets: Buckets | None) -> None:
    pixels = np.median(data.sizes[:: data.samples // 4096 + 1].prod(axis=1, dtype=float)) if buckets else 0
    if buckets and 2 * pixels < buckets.area:
        warn(
            f"Most images of {data} have under half of the buckets' area, so each is enlarged about "
            f"{(buckets.area / pixels) ** 0.5:.1f} times, and gains no detail. Make area= smaller, or convert "
            "them larger."
        )
