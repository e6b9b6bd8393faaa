"""Tries foreign steps on a few samples, to learn what they take and give before a Reader is planned around them."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from packtool import augment
from packtool.arrays import Array, Integers
from packtool.augment.conversions import is_conversion
from packtool.augment.foreign.conventions import only_recolours, takes_targets
from packtool.augment.foreign.function import Sample
from packtool.augment.foreign.generators import global_states_kept
from packtool.augment.foreign.step import (
    Findings,
    Foreign,
    Form,
    as_array,
    described,
    form_of,
    list_length,
    pictures_in,
)
from packtool.augment.pipeline import Pipeline, pipeline_of
from packtool.augment.step import Step
from packtool.augment.translators.albumentations import identity
from packtool.augment.translators.surroundings import Fields
from packtool.kernel.program import Program
from packtool.pack import IMAGE
from packtool.pack.moved_batch import fresh_memory
from packtool.read import probe
from packtool.read.foreign_workers import in_a_worker
from packtool.read.stages import Borrow, InThisProcess, Make, Stored, staged, staged_views

T = TypeVar("T")


class _Reached(Exception):
    """Carries the samples, as the step that is tried would get them, out of the planning."""


class Trial:
    """`load` gives the samples. With `isolates`, the steps run in a process of their own."""

    def __init__(self, load: Callable[[Integers], Stored], indices: Integers, isolates: bool) -> None:
        self._load, self._indices, self._isolates = load, indices, isolates
        self._known: dict[object, tuple[Foreign, Findings]] = {}  # the step is kept, so that its members' ids are

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_known": {}}

    def _run(self, function: Callable[[], T], steps: Sequence[Foreign]) -> T:
        if self._isolates:
            return in_a_worker(function, steps)
        with global_states_kept():
            return function()

    def programs(self, views: Sequence[Pipeline], indices: Integers) -> list[Program]:
        """What is left for the kernel after the foreign steps."""

        def run() -> list[Program]:
            stored, positions, keys = self._load(indices), np.arange(len(indices)), [0] * len(views)
            found = staged_views(views, keys, stored, positions, InThisProcess(), fresh_memory)
            return [each.drawings[IMAGE].program for each in found]

        return self._run(run, [step for view in views for step in view.foreign])

    def findings(
        self,
        fields: Fields,
        starts: Sequence[list[Step]],
        before: list[Step],
        step: Foreign,
        image_types: Sequence[str],
    ) -> Findings:
        """A translation.TryOut. `starts` are the Reader's first steps, as they may turn out to be."""
        key = *map(identity, step.members), step.recipe.channels, step.statistics, image_types[0]
        if key not in self._known:
            self._known[key] = step, self._run(lambda: self._try(fields, starts, before, step, image_types), [step])
        return self._known[key][1]

    def _try(
        self,
        fields: Fields,
        starts: Sequence[list[Step]],
        before: list[Step],
        step: Foreign,
        image_types: Sequence[str],
    ) -> Findings:
        stored, errors, found = self._load(self._indices), [], list[Findings]()
        view = pipeline_of([], stored.data.recipe, True, fields)
        for image_type in image_types:
            own = dataclasses.replace(step, findings=step.findings._replace(takes=image_type))
            for start in starts:
                try:
                    whole = dataclasses.replace(view, steps=augment.Compose([*start, *before, own]))
                    found.append(_findings(own, _samples_for(own, whole, stored), fields, not self._isolates))
                except Exception as error:
                    errors.append(error)
            if found:
                return found[0]._replace(resizes=any(each.resizes for each in found))
        raise _likeliest(errors)


def _likeliest(errors: list[Exception]) -> Exception:
    """An image of the wrong type mostly gives one of these two, which would hide the step's real fault."""
    return min(errors, key=lambda error: isinstance(error, TypeError | AttributeError))


def _samples_for(step: Foreign, view: Pipeline, stored: Stored) -> list[Sample]:
    others = InThisProcess()

    def call(own: Foreign, make: Make, seeds: list[int], borrow: Borrow) -> list[Sample]:
        if own is step:
            raise _Reached(make(borrow))
        return others(own, make, seeds, borrow)

    try:
        staged(view, stored, 0, np.arange(len(stored.indices)), call, fresh_memory)
    except _Reached as reached:
        samples: list[Sample] = reached.args[0]
    return samples


def _findings(step: Foreign, samples: list[Sample], fields: Fields, is_curious: bool) -> Findings:
    """Whether it moves pixels takes a while to find out, so that is done only for targets, or if it `is_curious`."""
    sizes = [sample["image"].shape[1:] if step.takes_planes else sample["image"].shape[:2] for sample in samples]
    first = samples[0]["image"].copy()
    results = [each["image"] for each in map(step.runner(), samples, range(len(samples)))]
    if results[0] is None:
        raise TypeError(f"{step} gave None, and not an image.")
    forms = [_one_form(result, step) for result in results]
    if not (form := forms[0]) or None in forms:
        return Findings(step.findings.takes, None, instead=described(results[forms.index(None)]))
    arrays = [list(map(as_array, pictures_in(result))) for result in results]
    resizes = any(
        size != (each.shape[-2:] if form.is_planar else each.shape[:2])
        for size, own in zip(sizes, arrays, strict=True)
        for each in own
    )
    moves, pictures = not all(map(only_recolours, step.members)), list_length(results[0])
    has_company, takes_it = bool(fields.following or fields.roles), bool(step.kinds or step.roles)
    hides = moves and has_company and _moves_the_image_alone(step, first, pictures, bool(fields.roles))
    if has_company and not takes_it:
        moves = hides
    elif is_curious and moves and not any(map(takes_targets, step.members)):
        with contextlib.suppress(Exception):  # it may not take a random pattern
            moves = _moves_the_image_alone(step, first, pictures)
    return Findings(
        step.findings.takes, form, resizes, moves or resizes, hides or (resizes and not takes_it),
        pictures=pictures, result_bytes=max(sum(each.nbytes for each in own) for own in arrays),
    )  # fmt: skip


def _one_form(result: Any, step: Foreign) -> Form | None:
    """Several pictures must be of one kind. Targets that come back with them would belong to none."""
    pictures = [result] if step.kinds else pictures_in(result)
    forms = {form_of(each, as_array(each), step.recipe.channels) for each in pictures}
    return forms.pop() if len(forms) == 1 else None


def _moves_the_image_alone(step: Foreign, image: Array, pictures: int, has_roles: bool = False) -> bool:
    """Whether any of the members that get no targets moves pixels, in any of the pictures."""
    lacks_roles = has_roles and not step.roles
    alone = tuple(each for each in step.members if lacks_roles or is_conversion(each) or not takes_targets(each))
    if all(is_conversion(each) or only_recolours(each) for each in alone):
        return False
    run, seeds = dataclasses.replace(step, members=alone, kinds={}, roles={}).runner(), iter(range(1 << 30))
    height, width, channels = image.transpose(1, 2, 0).shape if step.takes_planes else image.shape

    def changed(picture: int, pattern: Array) -> Any:
        pattern = pattern / np.float32(255) if step.statistics else pattern
        found = run({"image": pattern.transpose(2, 0, 1).copy() if step.takes_planes else pattern}, next(seeds))
        return pictures_in(found["image"])[picture : picture + 1]  # which a shorter list leaves empty

    return any(map(probe.is_a_moving_step, alone)) or any(
        probe.moves_pixels(None, functools.partial(changed, picture), (height, width, channels), image.dtype.name)
        for picture in range(pictures or 1)
    )
