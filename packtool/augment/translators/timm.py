"""timm's objects become packtool's steps, and so does all that its `create_transform` makes.

That covers `rand-...`, `augmix-...`, `original`, `v0` and `3a`, and every `crop_mode` and `train_crop_mode`. With
`use_prefetcher`, the mean, the std and the erasing are not in the transform, so the Reader asks for a `dtype`. `Mixup`
smooths labels by 0.1 unless told otherwise, and its `half` mode is refused.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from packtool import augment
from packtool.augment.augmix import TimmAugMix
from packtool.augment.origins import Untranslatable, origin
from packtool.augment.step import Step
from packtool.augment.timm_crops import CenterCropOrPad, RandomCropOrPad, ResizeKeepRatio, TrimBorder
from packtool.augment.timm_policies import TimmOperation
from packtool.augment.translators.surroundings import Surroundings
from packtool.augment.translators.torchvision import arguments_for, check_unused

_SAME_ARGUMENTS: dict[str, Any] = {
    "RandomResizedCropAndInterpolation": augment.RandomResizedCrop,
    **{kind.__name__: kind for kind in (CenterCropOrPad, RandomCropOrPad, ResizeKeepRatio, TrimBorder)},
}


def translated(given: Any, surroundings: Surroundings) -> Step:
    name = origin(given)[1]
    if kind := _SAME_ARGUMENTS.get(name):
        step: Step = kind(**arguments_for(kind, given))
        return step
    if name not in _OTHERS:
        raise Untranslatable("packtool has no such step")
    return _OTHERS[name](given)


def _augmix(given: Any) -> Step:
    if given.blended:
        raise Untranslatable("its argument blended is not supported")
    return TimmAugMix(list(map(_operation, given.ops)), given.width, given.depth, given.alpha)


def _erasing(given: Any) -> Step:
    if given.num_splits > 1:
        raise Untranslatable("its argument num_splits is not supported")
    ratio: Any = tuple(round(math.exp(each), 12) for each in given.log_aspect_ratio)
    value = "random" if given.per_pixel else "rand" if given.rand_color else 0
    scale, count = (given.min_area, given.max_area), (given.min_count, given.max_count)
    return augment.RandomErasing(given.probability, scale, ratio, value, count=count)


def _mixup(given: Any) -> Step:
    names = [each.name for each in dataclasses.fields(augment.TimmMixup) if each.name != "prob"]
    check_unused(given, {"prob", *names})
    values = {name: getattr(given, name) for name in names if hasattr(given, name)}
    return augment.TimmMixup(prob=given.mix_prob if given.mixup_enabled else 0, **values)


def _settings_of(operation: Any) -> dict[str, Any]:
    if origin(operation) != ("timm", "AugmentOp"):
        raise Untranslatable(f"it holds a {type(operation).__name__}, which is not one of timm's operations")
    return {
        "magnitude": operation.magnitude,
        "magnitude_std": operation.magnitude_std,
        "magnitude_max": operation.magnitude_max or 10,
        "p": min(operation.prob, 1),
        "interpolation": operation.kwargs["resample"],
        "fill": operation.kwargs["fillcolor"],
        **{name: operation.hparams[name] for name in ("translate_pct", "translate_const") if name in operation.hparams},
    }


def _operation(given: Any) -> Step:
    return TimmOperation(**_settings_of(given), name=given.name)


def _rand_augment(given: Any) -> Step:
    first, *others = map(_settings_of, given.ops)
    if any(each != first for each in others):
        raise Untranslatable("its operations differ in their settings")
    names = [each.name for each in given.ops]
    return augment.TimmRandAugment(**first, num_layers=given.num_layers, ops=names, weights=given.choice_weights)


def _auto_augment(given: Any) -> Step:
    return augment.RandomChoice([augment.Compose(list(map(_operation, operations))) for operations in given.policy])


_OTHERS: dict[str, Callable[[Any], Step]] = {
    "AugMixAugment": _augmix,
    "RandomErasing": _erasing,
    "Mixup": _mixup,
    "FastCollateMixup": _mixup,
    "AugmentOp": _operation,
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
}
NAMES = (*_SAME_ARGUMENTS, *_OTHERS)
