"""Checks a Reader's `augment`, `views` and `label_smoothing` against its pack and its other arguments."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from packtool import augment
from packtool.augment import arguments
from packtool.augment.pipeline import Pipeline, pipeline_of
from packtool.augment.translating import members_in_order
from packtool.errors import OptionError, warn
from packtool.machine import memory_bytes
from packtool.pack.kinds import IGNORE_INDEX, MASK_RUNS, OBJECT_RUNS, stored_kinds
from packtool.pack.normalising import statistics_of, with_other_statistics
from packtool.pack.targets import ignore_index_of
from packtool.pixels.statistics import Statistics
from packtool.read import Settings
from packtool.read.augmented import AugmentedMaker
from packtool.read.crops import ImageSpec, choose_spec
from packtool.read.programs import Augmentation
from packtool.read.soft_labels import soft_labels_for

if TYPE_CHECKING:
    from packtool.read.data import Data

_TRIED_SAMPLES = 256


class ImageOptions(NamedTuple):
    """The Reader's arguments of these names, as they were given."""

    crop: Any
    flip: bool
    dtype: Any
    layout: str
    normalize: Any


def with_augmentation(settings: Settings, given: tuple[Any, ...], steps: Any, views: Any, smoothing: Any) -> Settings:
    """In place of any augmentation that the settings have. The fields that move are left for with_mover."""
    options, smoothing = ImageOptions(*given), arguments.probability("label_smoothing", smoothing)
    spec = choose_spec(settings.data, *options)
    changed = dataclasses.replace(settings, spec=spec, augmentation=None, mover=None)
    if steps is not None or views is not None or smoothing:
        changed = _augmented(changed, options, steps, views, smoothing)
    is_other = not np.allclose(changed.spec.format.scale_and_bias, settings.spec.format.scale_and_bias)
    if is_other and _steps_normalise(settings) and not _steps_normalise(changed):
        warn("The steps before had ToTensor or Normalize and these have neither, so the normalisation changes.")
    return changed


def _steps_normalise(settings: Settings) -> bool:
    return bool(settings.augmentation and any(view.statistics for view in settings.augmentation.views))


def _augmented(settings: Settings, options: ImageOptions, steps: Any, views: Any, smoothing: float) -> Settings:
    data, gives_floats = settings.data, settings.spec.format.dtype != "uint8"
    pipelines = [
        pipeline_of(each, data.recipe, gives_floats, _mask_fills(settings)) for each in _steps_of_views(steps, views)
    ]
    _check_dtype(pipelines, settings.spec.format.dtype)
    options = _with_chosen_statistics(data, options, pipelines)
    allows_lists = options.crop is None
    if isinstance(options.crop, str) and any(map(_sets_size, pipelines)):
        options = options._replace(crop=None)
        pipelines = [each if _sets_size(each) else _after_default_crop(data, each) for each in pipelines]
    spec = choose_spec(data, *options)
    sizes = tuple(each.steps._size_after(spec.size) for each in pipelines)
    mixes = [step for each in pipelines for step in each.leaves if step._mixes]
    if mixes and views is not None:
        raise OptionError(f"{type(mixes[0]).__name__} mixes labels too, so it can't go with views.")
    if None in sizes and (mixes or ("image" in settings.fields and not allows_lists)):
        raise OptionError(
            f"After the steps, the images of {data} may differ in size, so they make no single array. End with a step "
            "that sets the size, such as CenterCrop(224) or RandomResizedCrop(224), or pass crop=None for a list."
        )
    labels = soft_labels_for(settings, mixes, smoothing) if mixes or smoothing else None
    start = (f"{spec.crop}, " if spec.crop else "") + ("a random flip, " if spec.flip else "")
    normalisation = _normalisation(data, options, spec)
    augmentation = Augmentation(
        tuple(pipelines), sizes, views is not None, labels, start, normalisation, AugmentedMaker
    )
    spec = dataclasses.replace(spec, pixels=_tried_pixels(data, spec, augmentation))
    if spec.image_bytes * settings.largest_batch > (memory_bytes() or math.inf):
        raise OptionError("With these steps, one batch takes more memory than this machine has. Make it smaller.")
    return dataclasses.replace(settings, spec=spec, augmentation=augmentation)


def _mask_fills(settings: Settings) -> tuple[int, ...]:
    """Of the masks that are read. A class mask is padded with the ignore index, and an object's with 0."""
    data = settings.data
    fills = {MASK_RUNS: ignore_index_of(data.manifest), "mask": IGNORE_INDEX, OBJECT_RUNS: 0, "object_masks": 0}
    read = stored_kinds(data, data.manifest.fields.keys() & settings.fields).values()
    return tuple(fill for kind, fill in fills.items() if kind in read)


def _steps_of_views(steps: Any, views: Any) -> list[Any]:
    if views is None:
        return [[] if steps is None else steps]
    if steps is not None:
        raise OptionError("Give augment or views, not both. Each view has all of its own steps.")
    if type(views) not in (list, tuple) or not views:
        raise OptionError(f"views must be a list with the steps of each view, as in [steps, steps], not {views!r}.")
    if len({type(each) for each in views}) > 1 and not any(members_in_order(each) is not None for each in views):
        warn("Each member of views is one view. If these are the steps of one view, write views=[steps, steps].")
    return list(views)


def _sets_size(pipeline: Pipeline) -> bool:
    return any(step._sets_size for step in pipeline.leaves)


def _after_default_crop(data: "Data", pipeline: Pipeline) -> Pipeline:
    if not data.recipe.default_crop:
        return pipeline
    steps = [augment.CenterCrop(data.recipe.default_crop), *pipeline.steps.transforms]
    return dataclasses.replace(pipeline, steps=augment.Compose(steps))


def _check_dtype(pipelines: list[Pipeline], dtype: str) -> None:
    for pipeline in pipelines:
        if dtype == "uint8" and pipeline.statistics:
            raise OptionError(
                "dtype='uint8' gives plain pixels, and the steps scale or normalise them. Leave one of the two out."
            )
        if dtype == "float32" and pipeline.dtype in ("float16", "bfloat16"):
            raise OptionError(f"The steps end in {pipeline.dtype}. Pass dtype={pipeline.dtype!r} to the Reader too.")
        if dtype != "uint8" and pipeline.dtype == "uint8" and not pipeline.statistics:
            warn(
                "The steps end in uint8 tensors, and the Reader gives floats that are normalised already. "
                "If your code normalises them later, pass dtype='uint8'."
            )
        for step in pipeline.leaves if dtype == "uint8" else ():
            if _needs_floats(step):
                raise OptionError(
                    f"{step!r} makes values that are not whole levels, so it can't go with dtype='uint8'."
                )


def _needs_floats(step: Any) -> bool:
    if isinstance(step, augment.RandomErasing):
        return isinstance(step.value, str)
    return type(step) is augment.MixUp or bool(getattr(step, "mixup_alpha", 0))


def _agree(one: Statistics, other: Statistics) -> bool:
    return np.allclose([one.mean, one.std], [other.mean, other.std], rtol=0, atol=1e-5)


def _described(statistics: Statistics) -> str:
    return "0..1" if statistics.is_unit else f"mean {statistics.mean} and std {statistics.std}"


def _given_statistics(data: "Data", options: ImageOptions) -> Statistics | None:
    """Those that `normalize` names, unless it leaves them to the pack."""
    if isinstance(options.normalize, str) and options.normalize == "pack":
        return None
    return statistics_of(with_other_statistics(data.recipe, options.normalize, str(data)))


def _with_chosen_statistics(data: "Data", options: ImageOptions, pipelines: list[Pipeline]) -> ImageOptions:
    """With the one normalisation that the steps choose, if they choose one."""
    found = [each.statistics for each in pipelines if each.statistics]
    if not found:
        return options
    chosen = found[0]
    if differing := [each for each in found if not _agree(each, chosen)]:
        raise OptionError(
            f"The views must share one normalisation, and have {_described(chosen)}, and {_described(differing[0])}."
        )
    if data.recipe.normalized:
        if data.recipe.mean is None or not _agree(chosen, statistics_of(data.recipe)):
            own = (
                "statistics that it does not record"
                if data.recipe.mean is None
                else _described(statistics_of(data.recipe))
            )
            raise OptionError(
                f"The steps normalise to {_described(chosen)}, and {data} was normalised when it was converted, to "
                f"{own}. Take ToTensor and Normalize out of the steps, or convert the source with --dtype uint8."
            )
        return options
    if (given := _given_statistics(data, options)) is None:
        return options._replace(normalize=(chosen.mean, chosen.std))
    if not chosen.is_unit and not _agree(chosen, given):
        raise OptionError(
            "normalize= and the Normalize among the steps differ, and only one can happen. Leave one out."
        )
    return options


def _normalisation(data: "Data", options: ImageOptions, spec: ImageSpec) -> str:
    if spec.format.dtype == "uint8":
        return "as plain uint8"
    if data.recipe.normalized:
        return "as the pack was normalised"
    return f"normalised once, to {_described(_given_statistics(data, options) or statistics_of(data.recipe))}"


def _tried_pixels(data: "Data", spec: ImageSpec, augmentation: Augmentation) -> int:
    """The pixels of a typical sample's views. Trying some samples now brings most errors before the first loop."""
    extremes = [] if data.size else [*data.sizes.argmin(axis=0), *data.sizes.argmax(axis=0)]
    indices = np.array([*np.linspace(0, data.samples - 1, _TRIED_SAMPLES), *extremes], np.int64)
    programs = augmentation.programs(data, spec, indices, np.arange(len(indices)), seed=0, epoch=0)
    return sum(math.ceil(each.sizes.prod(axis=1, dtype=np.int64).mean()) for each in programs)
