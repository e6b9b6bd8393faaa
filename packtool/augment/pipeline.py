"""One view's steps: translated, checked for their order, and with the normalisation taken out."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from packtool import augment
from packtool.arrays import Integers
from packtool.augment import arguments, color
from packtool.augment.conversions import Conversions, is_conversion
from packtool.augment.crops import ToRandomSize
from packtool.augment.plan import Plan, Samples, needs_a_picture
from packtool.augment.sanitizer import without_sanitizers
from packtool.augment.step import Step
from packtool.augment.translators import (
    check_mask_fill,
    check_version,
    fill_of,
    members_in_order,
    origin,
    refusal,
    translated,
)
from packtool.errors import OptionError
from packtool.images.statistics import Statistics
from packtool.kernel.program import Program
from packtool.pack import Recipe


@dataclass(frozen=True)
class Pipeline:
    steps: augment.Compose  # for each sample
    mix: Step | None = None  # for each batch, after them
    statistics: Statistics | None = None  # None if the steps choose no normalisation
    dtype: str | None = None  # of the tensors that the steps would have ended in
    sanitizer: augment.SanitizeBoundingBoxes | None = None

    @property
    def _last_steps(self) -> list[Step]:
        return [step for step in (self.sanitizer, self.mix) if step]

    @property
    def leaves(self) -> list[Step]:
        return [leaf for step in (self.steps, *self._last_steps) for leaf in step._leaves()]

    def __str__(self) -> str:
        return str([*self.steps.transforms, *self._last_steps])

    def program(self, plan: Plan, key: int, positions: Integers) -> Program:
        plan.functions = [step._call for step in self.steps._leaves() if isinstance(step, augment.Python)]
        self.steps._plan(Samples(plan, key, positions))
        return plan.program()


def pipeline_of(steps: object, recipe: Recipe, gives_floats: bool, mask_fills: tuple[int, ...] = ()) -> Pipeline:
    """`steps` is what the caller gave: a list, a Compose or one step."""
    _check_mask_fills(steps, mask_fills)
    given = list(_flattened(steps))
    so_far, at_the_end = (Conversions(recipe.channels, recipe.value_range) for _ in range(2))
    for each in filter(is_conversion, given):
        at_the_end.read(each)
    statistics = at_the_end.chosen()
    has_units = gives_floats and at_the_end.is_tensor  # without any conversion, a value is in the batch's units
    chosen: list[Step] = []
    for each in given:
        if is_conversion(each):
            so_far.read(each)
            continue
        step = _step(each, so_far, is_before_normalizing=has_units and not so_far.normalize)
        if any(step._leaves()):
            chosen.append(step)
    chosen, sanitizer = without_sanitizers(chosen)
    mix = chosen.pop() if chosen and all(step._mixes for step in chosen[-1]._leaves()) else None
    _check_order(augment.Compose(chosen), is_erased=False)
    if mix:
        _check_one_mix(mix)
    dtype = at_the_end.dtype or ("uint8" if at_the_end.is_tensor else None)
    return Pipeline(augment.Compose(chosen), mix, statistics, dtype, sanitizer)


def _check_mask_fills(given: object, fills: tuple[int, ...]) -> None:
    for each in _flattened(given):
        check_mask_fill(each, fills)
        if origin(each)[1] in ("RandomApply", "RandomChoice"):
            _check_mask_fills(list(getattr(each, "transforms", ())), fills)


def _flattened(given: object) -> Iterator[object]:
    check_version(given)
    members = members_in_order(given)
    if members is None:
        yield given
    for member in members or ():
        yield from _flattened(member)


def _step(given: Any, before: Conversions, is_before_normalizing: bool) -> Step:
    """With its members translated too, and its numbers in the kernel's units."""
    if is_conversion(given):
        raise refusal(given, "it would run for only some of the samples", "Move it to the end of the steps.")
    if members_in_order(given) is not None:
        return augment.Compose([_step(each, before, is_before_normalizing) for each in _flattened(given)])
    step = translated(given, before.channels, before.image_type)
    if isinstance(step, augment.Compose):
        return dataclasses.replace(
            step, transforms=[_step(each, before, is_before_normalizing) for each in step.transforms]
        )
    if isinstance(step, augment.RandomErasing):
        low, high = (before.value_range or (0, 255)) if before.scaled_by else (0, 1)
        step = dataclasses.replace(step, _levels=(low, high) if is_before_normalizing else None)
    elif before.normalize and isinstance(step, augment.CenterCrop | augment.RandomCrop):
        step = dataclasses.replace(step, _is_after_normalize=True)
    elif before.normalize and not step._may_follow_normalize:
        raise refusal(
            given, "it comes after Normalize, and packtool runs it on plain pixels", "Move it before Normalize."
        )
    elif before.scaled_by and step is not given:
        step = _in_levels(step, given, before.image_type)
    if before.is_tensor and getattr(given, "antialias", True) is None:
        raise refusal(
            given, "on a tensor, antialias=None means none, and packtool always antialiases", "Pass antialias=True."
        )
    is_resize = isinstance(step, augment.Resize | augment.RandomResizedCrop | ToRandomSize) and step is not given
    if before.is_tensor and is_resize and getattr(given.interpolation, "value", given.interpolation) in ("nearest", 0):
        raise refusal(
            given, "on a tensor, NEAREST picks other pixels than Pillow and packtool do", "Use NEAREST_EXACT."
        )
    if before.channels not in (1, 3) and type(step).__module__ == color.__name__:  # however rarely it applies
        raise OptionError(f"{type(step).__name__} {needs_a_picture(before.channels)}")
    for name in ("fill", "value"):
        if before.channels != 3 and isinstance(levels := getattr(step, name, None), tuple) and len(levels) == 3:
            channels = "one channel" if before.channels == 1 else f"{before.channels} bands"
            raise OptionError(f"{type(step).__name__}: {name} has three numbers, and the images have {channels}.")
    return step


def _in_levels(step: Any, given: object, image_type: str) -> Any:
    """After ToTensor, a fill and a threshold are in 0..1."""
    if isinstance(step, augment.RandomSolarize):
        return dataclasses.replace(step, threshold=min(step.threshold * 255, 256))
    if fill := fill_of(given, image_type):
        shares = arguments.several(
            "After ToTensor, fill", fill if arguments.is_sequence(fill) else [fill], (1, 3), 0, 1
        )
        return dataclasses.replace(step, fill=[round(each * 255) for each in shares])
    return step


def _check_order(step: Step, is_erased: bool) -> bool:
    """Gives whether some sample may have been erased by the end of this step."""
    if isinstance(step, augment.RandomChoice):
        return True in [_check_order(each, is_erased) for each in step.transforms]
    if isinstance(step, augment.Compose):
        for each in step.transforms:
            is_erased = _check_order(each, is_erased)
        return is_erased
    if step._mixes:
        raise _misplaced_mix(step)
    if is_erased and not isinstance(step, augment.RandomErasing):
        raise OptionError(
            f"{type(step).__name__} comes after RandomErasing, which packtool does as it normalises. "
            "Move RandomErasing after it."
        )
    return isinstance(step, augment.RandomErasing)


def _check_one_mix(step: Step) -> None:
    if isinstance(step, augment.Compose):
        if len(step.transforms) > 1 and not isinstance(step, augment.RandomChoice):
            raise _misplaced_mix(next(step._leaves()))
        for each in step.transforms:
            _check_one_mix(each)


def _misplaced_mix(step: Step) -> OptionError:
    return OptionError(
        f"{type(step).__name__} mixes whole batches, so it must be the last step, and the only one that mixes. "
        "For one of several, end with RandomChoice([MixUp(), CutMix()])."
    )
