"""Goes through a view's steps in order. Each becomes one of packtool's, or else a foreign step."""

import contextlib
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from packtool import augment
from packtool.augment import color
from packtool.augment.conversions import TWO_NORMALIZES, Conversions, is_conversion
from packtool.augment.crops import Window
from packtool.augment.foreign import conventions
from packtool.augment.foreign.function import takes
from packtool.augment.foreign.step import Findings, Foreign, Form
from packtool.augment.origins import Untranslatable, library_of, name_of, origin, refusal
from packtool.augment.plan import NOT_ON_FLOATS, needs_a_picture
from packtool.augment.step import Step
from packtool.augment.translators import albumentations, flattened, members_in_order, mixes_batches, translated
from packtool.augment.translators.surroundings import Fields, Surroundings
from packtool.errors import OptionError, printable
from packtool.kernel.canvas import MAX_CHANNELS
from packtool.pack import IMAGE, Recipe

# Runs the steps before, and then a foreign step with each of these image types until one works.
TryOut = Callable[[list[Step], Foreign, Sequence[str]], Findings]


class Translation:
    """`has_units` says that an erasure's value is in the units of its place, and not in those of the batch."""

    def __init__(self, recipe: Recipe, fields: Fields, has_units: bool, try_out: TryOut | None) -> None:
        self.recipe, self.steps, self.so_far = recipe, list[Step](), _none_yet(recipe)
        self.mask_fill: int | None = None  # one for all the steps
        self._pads_as_the_pack = False
        self._fields, self._has_units, self._try_out = fields, has_units, try_out
        self._image_types = ["pil", "array", "tensor"]  # that a step may want before any conversion, likeliest first

    def read(self, given: list[Any]) -> None:
        others = (each for each in given if origin(each)[0] not in ("albumentations", None))
        self._pads_as_the_pack = not all(is_conversion(each) or isinstance(each, augment.Python) for each in others)
        while given:
            taken = 1
            try:
                if is_conversion(given[0]):
                    self.so_far.read(given[0])
                elif any((step := self._native(given[0]))._leaves()):
                    self.steps.append(self._on_its_roles(given[0], step))
            except Untranslatable:
                taken = self._read_foreign(given)
            given = given[taken:]

    def _member(self, given: Any) -> Step:
        """Of a container. A foreign one runs for only some samples, so it must give what it takes."""
        try:
            return self._on_its_roles(given, self._native(given))
        except Untranslatable:
            if self.so_far.dtype or is_conversion(given) or self._is_erased:
                raise
            foreign = self._foreign([given])
            if foreign.after != self.recipe or not _gives_one_image(foreign):
                raise
            return self._on_its_roles(given, foreign)

    def _on_its_roles(self, given: Any, step: Step) -> Step:
        """Albumentations changes the colours of all the images that `additional_targets` names."""
        if isinstance(step, augment.Compose) or step._moves_pixels or (isinstance(step, Foreign) and step.roles):
            return step
        roles = albumentations.roles_of(given, self._fields).values()
        return augment.On([IMAGE, *roles], [step]) if roles else step

    def _native(self, given: Any) -> Step:
        """With its members translated too, and its numbers in the kernel's units."""
        if is_conversion(given):
            raise Untranslatable("it would run for only some of the samples")
        if members_in_order(given) is not None and next(flattened(given, self._fields.names), None) is not given:
            return augment.Compose(list(map(self._member, flattened(given, self._fields.names))))
        step = translated(_with_its_generator(given), self._surroundings)
        if isinstance(step, augment.On) and any(map(is_conversion, flattened(step.transforms))):
            raise OptionError(
                "On is for steps that change colours. ToTensor and Normalize go after it, and hold for every role. For "
                'statistics that differ, pass normalize={"image": "imagenet", "target": "unit"}.'
            )
        if isinstance(step, augment.Compose):
            return dataclasses.replace(step, transforms=list(map(self._member, step.transforms)))
        try:
            return self._in_its_place(step)
        except Untranslatable as cause:
            if step is given:
                raise refusal(given, *cause.args) from None
            raise

    @property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self.so_far, self._fields, self.recipe.is_8_bit_gray_or_rgb)

    @property
    def _is_erased(self) -> bool:
        return any(leaf._erases for step in self.steps[-1:] for leaf in step._leaves())

    def _in_its_place(self, step: Step) -> Step:
        before, fields = self.so_far, self._fields
        if self._is_erased and not (step._erases or step._mixes or step._drops_objects):
            raise Untranslatable(
                "it comes after RandomErasing, which packtool does as it normalises", "Move RandomErasing after it."
            )
        if isinstance(step, augment.RandomErasing):
            low, high = (before.value_range or (0, 255)) if before.scaled_by else (0, 1)
            step = dataclasses.replace(step, _levels=(low, high) if self._has_units and not before.normalize else None)
        elif before.normalize and isinstance(step, Window):
            step = dataclasses.replace(step, _is_after_normalize=True)
        elif before.normalize and not step._may_follow_normalize:
            raise Untranslatable(
                "it comes after Normalize, and packtool runs it on plain pixels", "Move it before Normalize."
            )
        if isinstance(step, augment.Python):
            return self._foreign([step])
        if step._needs_bytes and not self._surroundings.has_bytes:
            raise Untranslatable("it needs gray or RGB of 8 bits", "Leave it out.")
        if step._distorts and (fields.have("boxes", "points", "keypoints") or fields.have_whole_masks):
            raise Untranslatable("packtool's follows only class and object masks", "Use torchvision's own.")
        if step._mask_fill is not None:
            if {self.mask_fill, *(fields.mask_fills if self._pads_as_the_pack else ())} - {None, step._mask_fill}:
                raise Untranslatable("it pads masks unlike the other steps", "")
            self.mask_fill = step._mask_fill
        _check_channels(step, before.channels)
        return step

    def _read_foreign(self, given: list[Any]) -> int:
        """Gives how many of the steps it took. Once the image is floats or not one image, that is all the rest."""
        if isinstance(given[0], Step):
            cause = "a step in it must run as itself on floats, or changes what kind of image it is"
            raise refusal(given[0], cause, "Use that library's own container, or move the step out of this one.")
        together = list(itertools.takewhile(self._is_plain_callable, given)) or given[:1]
        foreign = None if self.so_far.dtype else self._foreign(together)
        if foreign is None or foreign.after.normalized or not _gives_one_image(foreign):
            foreign = self._foreign(list(itertools.takewhile(_runs_as_itself, given)))
        if not (gives := foreign.findings.gives):
            raise refusal(
                foreign.members[-1], f"it gives {foreign.findings.instead}, which is not one image of numbers",
                "For several pictures of a sample, give the steps of each as views=[steps, other_steps], or have a "
                "step that takes no targets give a list of images with one type and the same channels. Any other "
                "change to its shape or type can be made to whole batches, in a transform=.",
            )  # fmt: skip
        if foreign.findings.pictures and (later := given[len(foreign.members) :]):
            remedy = "Move it before that, or if it mixes batches, leave it out."
            raise refusal(later[0], f"it comes after {foreign}, which gives several pictures", remedy)
        if pictures := [name for name, role in self._fields.roles.items() if not role.recipe.depth]:
            _check_keeps_the_form(foreign, pictures[0])
        self.steps.append(self._on_its_roles(given[0], foreign))
        self.recipe, self.so_far = foreign.after, _none_yet(foreign.after)
        if gives.image_type.endswith("tensor"):
            self.so_far.is_tensor, self.so_far.image_type = not foreign.after.normalized, gives.image_type
        self._image_types.sort(key=lambda each: each != gives.image_type)
        return len(foreign.members)

    def _is_plain_callable(self, given: Any) -> bool:
        """Neighbours of this kind go to a worker together."""
        is_known = origin(given)[0] or isinstance(_with_its_generator(given), Step) or mixes_batches(given)
        is_plain = not (is_known or albumentations.is_its(given) or conventions.takes_targets(given))
        return callable(given) and not isinstance(given, type) and (is_plain or origin(given) == ("v1", "Lambda"))

    def _foreign(self, members: list[Any]) -> Foreign:
        recipe, first = self.recipe, members[0]
        if recipe.normalized:
            raise OptionError(f"{first if isinstance(first, Step) else name_of(first)} {NOT_ON_FLOATS}")
        is_python = isinstance(first, augment.Python)
        kinds = self._fields.following if any(map(conventions.takes_targets, members)) else {}
        same = Findings("array", Form("array", recipe.dtype, recipe.channels, False))
        statistics, roles = None if is_python else self.so_far.of_floats(), self._handed_roles(members)
        foreign = Foreign(tuple(members), recipe, statistics, same, kinds, recipe, roles=roles)
        if is_python and not first.targets:
            return dataclasses.replace(
                foreign, findings=Findings(*same[:2], bool(first.size), *[first.moves_pixels] * 2)
            )
        assert self._try_out
        findings = self._try_out(self.steps, foreign, self._wanted_types(first))
        after = self._recipe_of(findings.gives, members) if findings.gives else recipe
        return dataclasses.replace(foreign, findings=findings, after=after)

    def _handed_roles(self, members: list[Any]) -> dict[str, conventions.HandedRole]:
        """Those that go to a foreign step together with the image, since it moves them all."""
        roles, taking = self._fields.roles, [each for each in members if conventions.takes_targets(each)]
        if not roles or not taking:
            return {}
        if isinstance(taking[0], augment.Python):
            return {name: conventions.HandedRole(role, name) for name, role in roles.items()}
        if needy := [each for each in taking if not albumentations.is_its(each) and not takes(each, 1)]:
            remedy = "Give it them all as a dict, with packtool.augment.Python(function, targets=True)."
            raise refusal(
                needy[0], f"it takes a second argument, and is not given {printable(next(iter(roles)))}", remedy
            )
        if not all(map(albumentations.is_its, taking)):
            return {}
        if unlike := [name for name, role in roles.items() if role.scale != (1, 1)]:
            cause = f"it must run as itself, and {printable(unlike[0])} has another size than the image"
            raise refusal(albumentations.unwrapped(taking[0]), cause, "Leave it out.")
        keys = {name: key for each in members for key, name in albumentations.roles_of(each, self._fields).items()}
        return {name: conventions.HandedRole(role, keys.get(name, name)) for name, role in roles.items()}

    def _wanted_types(self, step: Any) -> Sequence[str]:
        if isinstance(step, augment.Python) or albumentations.is_its(step):
            return ["array"]
        if self.so_far.is_tensor:
            return [self.so_far.image_type]
        return [each for each in self._image_types if each != "pil" or self._surroundings.has_bytes]

    def _recipe_of(self, form: Form, members: list[Any]) -> Recipe:
        """Floats are the batch's values as they are. A Normalize among the steps only says how to undo them."""
        recipe, channels = self.recipe, form.channels * (form.crops or 1)
        if channels > MAX_CHANNELS or (form.dtype != "float32" and (form.crops or form.dtype != recipe.dtype)):
            wanted = f"Give {recipe.dtype}, or floats that are ready for the model."
            raise refusal(members[-1], f"it gives {form}", wanted)
        if form.dtype != "float32":
            return (
                recipe
                if channels == recipe.channels
                else dataclasses.replace(recipe, channels=channels, mean=None, std=None)
            )
        normalizes = [each for member in members for each in _inside(member) if origin(each)[1] == "Normalize"]
        if len(normalizes) + bool(self.so_far.normalize) > 1:
            raise OptionError(TWO_NORMALIZES)
        found, known = Conversions(form.channels, recipe.value_range, recipe.dtype), self.so_far.normalize
        with contextlib.suppress(OptionError):  # the steps before it may have left any units
            for each in filter(is_conversion, normalizes):
                found.read(each)
        known = found.normalize or known
        mean, std = (known.mean, known.std) if known and len(known.mean) == channels else (None, None)
        return Recipe(channels, "float32", True, mean, std, "normalized", default_crop=recipe.default_crop)


def _none_yet(recipe: Recipe) -> Conversions:
    return Conversions(recipe.channels, recipe.value_range, recipe.dtype)


def _check_keeps_the_form(step: Foreign, role: str) -> None:
    if step.after.normalized or step.findings.pictures:
        raise refusal(
            step.members[0], f"it gives floats or several pictures, which {printable(role)} can't follow",
            "Have it take and give plain pixels, and put ToTensor and Normalize after it.",
        )  # fmt: skip


def _gives_one_image(step: Foreign) -> bool:
    return bool(step.findings.gives) and not step.findings.pictures


def _inside(given: Any) -> list[Any]:
    members = getattr(given, "transforms", None) if library_of(type(given)) else None
    return [given, *(each for member in members or () for each in _inside(member))]


def _runs_as_itself(given: Any) -> bool:
    return not (isinstance(given, Step) or mixes_batches(given))


def _with_its_generator(given: Any) -> Any:
    """A function that asks for `rng` means Python's convention."""
    wants_rng = inspect.isfunction(given) and list(inspect.signature(given).parameters)[1:2] == ["rng"]
    return augment.Python(given) if wants_rng and not takes(given, 1) else given


def _check_channels(step: Step, channels: int) -> None:
    if channels not in (1, 3) and type(step).__module__ == color.__name__:  # however rarely it applies
        raise OptionError(f"{type(step).__name__} {needs_a_picture(channels)}")
    for name in ("fill", "value"):
        if channels != 3 and isinstance(levels := getattr(step, name, None), tuple) and len(levels) == 3:
            count = "one channel" if channels == 1 else f"{channels} bands"
            raise OptionError(f"{type(step).__name__}: {name} has three numbers, and the images have {count}.")
