"""One view's steps: translated, checked for their order, and with the normalisation taken out."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from packtool import augment
from packtool.arrays import Array, Bools, Bytes, Integers
from packtool.augment.containers import SomeOf
from packtool.augment.conversions import Conversions, is_conversion
from packtool.augment.crops import Corner
from packtool.augment.foreign.step import Findings, Foreign
from packtool.augment.origins import origin
from packtool.augment.plan import Plan, Samples
from packtool.augment.sanitizer import without_last_sanitizers
from packtool.augment.step import Step
from packtool.augment.target_rules import LimitBoxes, TargetRules, rules_of, sets_box_format
from packtool.augment.translation import Translation, TryOut
from packtool.augment.translators import flattened
from packtool.augment.translators.surroundings import Fields
from packtool.errors import OptionError
from packtool.images.geometry import BoxForm, has_area
from packtool.images.statistics import Statistics
from packtool.kernel.program import MOST_UPPER_TILES, Program
from packtool.pack import Recipe
from packtool.pack.field_types import BOXES_FIELD, HasColumns, UncutKeypoints
from packtool.pack.moved_batch import MovedBatch

_NO_FIELDS, _ANY_SIZE = Fields(), (1000, 1001)


@dataclass(frozen=True)
class Pipeline:
    steps: augment.Compose  # for each sample
    recipe: Recipe = field(compare=False)  # of the pixels that reach the batch: the pack's, or a foreign step's
    mix: Step | None  # for each batch, after them
    statistics: Statistics | None  # None if the steps choose no normalisation
    dtype: str | None  # of the tensors that the steps would have ended in
    sanitizer: augment.SanitizeBoundingBoxes | None
    rules: TargetRules
    mask_fill: int | None  # in place of the pack's
    fields: Fields
    gives_tensors: bool  # as the steps would have, by themselves
    sibling: int = 0  # its place among the views that one step makes, as FiveCrop does. Those share their draws

    @property
    def _last_steps(self) -> list[Step]:
        return [step for step in (self.sanitizer, self.mix) if step]

    @property
    def leaves(self) -> list[Step]:
        return [leaf for step in (self.steps, *self._last_steps) for leaf in step._leaves()]

    @property
    def foreign(self) -> list[Foreign]:
        return [step for step in self.steps._leaves() if isinstance(step, Foreign)]

    @property
    def sizes_batches(self) -> bool:
        """Whether a step gives each batch a size of its own, which those after it keep."""
        steps = self.steps.transforms
        last = max((at for at, step in enumerate(steps) if step._sizes_batches), default=None)
        return last is not None and augment.Compose(steps[last + 1 :])._size_after(_ANY_SIZE) is not None

    @property
    def pictures(self) -> int:
        """Where its last foreign step gives a list of them."""
        return self.foreign[-1].findings.pictures if self.foreign else 0

    def __str__(self) -> str:
        return str([*self.steps.transforms, *self._last_steps])

    def box_form(self, stated: Mapping[str, str]) -> BoxForm:
        """What is stated outranks what its steps ask for."""
        return self.rules.box_form._replace(**stated)

    def plan(self, plan: Plan, key: int, positions: Integers) -> Plan:
        self.steps._plan(Samples(plan, key, positions))
        return plan

    def moved(
        self,
        data: HasColumns,
        indices: Integers,
        program: Program,
        borrow: Callable[[str, int], Bytes],
        sanitizes: bool,
    ) -> MovedBatch:
        """The fields that follow the image. Its sanitizer counts only at the end."""
        kinds, sanitizer = dict(self.fields.following), self.sanitizer if sanitizes else None
        if self.rules.keeps_outside_points:
            kinds |= {name: UncutKeypoints() for name, kind in kinds.items() if kind.target == "keypoints"}

        def keeps(boxes: Array) -> Bools:
            return has_area(boxes) & sanitizer._keeps(boxes) if sanitizer else has_area(boxes)

        has_objects = data.manifest.detection and BOXES_FIELD in kinds
        return MovedBatch(data, indices, program, kinds, keeps if has_objects else None, self.mask_fill, borrow)


def pipeline_of(
    steps: object, recipe: Recipe, gives_floats: bool, fields: Fields = _NO_FIELDS, try_out: TryOut | None = None
) -> Pipeline:
    """`steps` is what the caller gave: a list, a Compose or one step."""
    return _pipeline(list(flattened(steps, fields.names)), rules_of(steps), recipe, gives_floats, fields, try_out)


def _pipeline(
    flat: list[Any], rules: TargetRules, recipe: Recipe, gives_floats: bool, fields: Fields, try_out: TryOut | None
) -> Pipeline:
    """`rules` are those of the containers that `flat` has been taken out of."""
    given = [each for each in flat if not sets_box_format(each)]
    conversions = [origin(each)[1] for each in given if is_conversion(each)]
    has_units = gives_floats and conversions[-1:] not in ([], ["ToPILImage"])
    translation = Translation(recipe, fields, has_units, try_out and functools.partial(_tried_if_in_order, try_out))
    translation.read(given)
    chosen, sanitizer = without_last_sanitizers(translation.steps)
    mix = chosen.pop() if chosen and all(step._mixes for step in chosen[-1]._leaves()) else None
    chosen = _with_limits(chosen, rules) if fields.have("boxes") else chosen
    _check_order(augment.Compose(chosen), is_erased=False)
    _check_joins(list(augment.Compose(chosen)._leaves()))
    if mix:
        _check_one_mix(mix)
    end = translation.so_far
    dtype = end.dtype or ("uint8" if end.is_tensor else None)
    return Pipeline(
        augment.Compose(chosen), translation.recipe, mix, end.chosen(), dtype, sanitizer, rules, translation.mask_fill,
        fields, end.image_type.endswith("tensor"),
    )  # fmt: skip


def _tried_if_in_order(try_out: TryOut, before: list[Step], step: Foreign, image_types: Sequence[str]) -> Findings:
    """The trial runs the steps before it, and a misplaced one can't be planned."""
    _check_order(augment.Compose([each for each in before if not each._drops_objects]), is_erased=False)
    return try_out(before, step, image_types)


def views_of(steps: object, recipe: Recipe, gives_floats: bool, fields: Fields, try_out: TryOut) -> list[Pipeline]:
    """`pipeline_of` for one view, or for each that a FiveCrop, a TenCrop or a foreign step at the end makes."""
    given = list(flattened(steps, fields.names))
    arguments = rules_of(steps), recipe, gives_floats, fields, try_out
    at = next((at for at, each in enumerate(given) if origin(each)[1] in ("FiveCrop", "TenCrop")), None)
    if at is None or not (isinstance(given[at], Step) or all(map(is_conversion, given[at + 1 :]))):
        whole = _pipeline(given, *arguments)
        return [_with_picture(whole, picture) for picture in range(whole.pictures)] or [whole]
    size, is_upside_down = given[at].size, getattr(given[at], "vertical_flip", None)
    crops = [
        *(Corner(size, bottom, right) for bottom in (False, True) for right in (False, True)),
        augment.CenterCrop(size),
    ]
    flip = augment.RandomVerticalFlip(1) if is_upside_down else augment.RandomHorizontalFlip(1)
    views = [
        [*given[:at], *first, crop, *given[at + 1 :]]
        for first in ([], [flip])[: 1 if is_upside_down is None else 2]
        for crop in crops
    ]
    return [dataclasses.replace(_pipeline(each, *arguments), sibling=number) for number, each in enumerate(views)]


def _with_picture(view: Pipeline, picture: int) -> Pipeline:
    steps = [
        dataclasses.replace(step, picture=picture) if isinstance(step, Foreign) and step.findings.pictures else step
        for step in view.steps.transforms
    ]
    return dataclasses.replace(view, steps=augment.Compose(steps), sibling=picture)


def normalizes(steps: object, recipe: Recipe) -> bool:
    """Whether they have a Normalize that does more than scale to 0..1."""
    found = Conversions(recipe.channels, recipe.value_range, recipe.dtype)
    for each in flattened(steps):
        if origin(each)[1] == "Normalize" and is_conversion(each):
            found.read(each)
    return bool(found.normalize and not found.normalize.is_unit)


def _with_limits(steps: list[Step], rules: TargetRules) -> list[Step]:
    """Albumentations measures boxes after each step, and only the first or one that moves them can tell anew."""
    if not rules.limits:
        return steps
    moving = [at for at, step in enumerate(steps) if any(leaf._moves_pixels for leaf in step._leaves())]
    places, limit = {0, *moving} if rules.limits_each_step else {max(moving, default=0)}, LimitBoxes(rules.limits)
    return [each for at, step in enumerate(steps) for each in (step, limit)[: 1 + (at in places)]] or [limit]


def _check_order(step: Step, is_erased: bool) -> bool:
    """Gives whether some sample may have been erased by the end of this step."""
    if isinstance(step, augment.RandomChoice):
        return True in [_check_order(each, is_erased) for each in step.transforms]
    if isinstance(step, augment.Compose):
        for each in step.transforms * (2 if isinstance(step, SomeOf) else 1):
            is_erased = _check_order(each, is_erased)
        return is_erased
    if step._mixes:
        raise _misplaced_mix(step)
    if isinstance(step, augment.FiveCrop):
        raise OptionError(f"{type(step).__name__} makes views, so it can't be inside another step, or come twice.")
    if is_erased and not (step._erases or isinstance(step, Foreign)):
        raise OptionError(
            f"{type(step).__name__} comes after RandomErasing, which packtool does as it normalises. "
            "Move RandomErasing after it."
        )
    return step._erases


def _check_joins(leaves: list[Step]) -> None:
    joins = [at for at, step in enumerate(leaves) if step._joins]
    if len(joins) > MOST_UPPER_TILES:
        raise OptionError(f"At most {MOST_UPPER_TILES} steps can be a Mosaic, a Blend or a CopyPaste.")
    if joins and (foreign := [step for step in leaves[: joins[-1]] if isinstance(step, Foreign)]):
        name = type(leaves[joins[-1]]).__name__
        raise OptionError(
            f"{name} reads other samples in the kernel, where {foreign[0]} can't run. Move that after it."
        )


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
