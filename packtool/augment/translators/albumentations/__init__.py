"""Albumentations 2.0.8's objects become steps that follow its own arithmetic, which is OpenCV's.

So a resize does not antialias, and a hue has 180 steps. The draws come from the Reader's seed, and not the `Compose`'s.
`Compose`, `ReplayCompose` (which records nothing), `Sequential`, `OneOf`, `OneOrOther`, `SomeOf` and `RandomOrder` are
translated too. A step stays foreign where packtool would not give the original's result:

- with an argument such as `fit_output`, `crop_border`, `BORDER_WRAP`, a `mask_interpolation` that blends, or a hole's
  `fill="random"`;
- a distortion or `CoarseDropout` when boxes or points are read, and a mirrored border when boxes alone are;
- a colour step, a resize that is not linear or a `fill` other than 0, on bands or 16 bits;
- a colour step after `Normalize` or `ToFloat`.

Every field follows by its kind, so `label_fields` is not needed. The other arguments work so:

- `fill_mask` pads the masks. **Its default is 0**, so pass `fill_mask=255` to have padding ignored. A step whose value
  differs from an earlier one's is foreign.
- `BboxParams(format=)` is the format in which the Reader gives boxes, except in a `DetectionReader`. An object that
  fails `min_area`, `min_visibility` or their like goes with all of its values, after each step or with
  `check_each_transform=False` once.
- A keypoint that leaves the picture becomes `0, 0, 0`, or with `remove_invisible=False` keeps its place. A native flip
  or transposition swaps left and right, which Albumentations does not.
- `additional_targets={"target": "image"}` gives that role the colour steps too, and a name such as `image0` stands for
  the pack's one other picture. If it calls a field of the kind `mask` an `"image"`, the whole `Compose` is foreign, so
  end that with `Normalize` and `ToTensorV2`, or read plain NHWC.

With the same numbers, a step is within 2 levels of its original, and within 0.5 on average. Boxes and points are within
half a pixel, or for `Perspective` and `SafeRotate` one, since the originals move them unlike the image. A resized mask
takes the pixel under each centre, so its edges lie up to half a pixel from the original's. `GaussNoise` ends at 3.7
sigmas, and `ElasticTransform` has only the original's distribution. Blurs other than `Blur` and `GaussianBlur`,
`Sharpen`, `Emboss`, `CLAHE`, `Equalize`, `ImageCompression`, `Downscale`, resizes that are not linear, and cubic or
Lanczos warps run in OpenCV without the GIL, and may differ by a level from one CPU to another.
"""

import copy
import dataclasses
import inspect
from types import SimpleNamespace
from typing import Any

from packtool import augment
from packtool.augment.containers import SomeOf
from packtool.augment.origins import Untranslatable, descends_from, librarys_class, origin
from packtool.augment.step import Step
from packtool.augment.translators.albumentations import color, crops, warps
from packtool.augment.translators.albumentations.step import Translated
from packtool.augment.translators.surroundings import Fields, Surroundings
from packtool.errors import OptionError, printable, some

STEPS: dict[str, type[Translated]] = {
    name: kind
    for module in (crops, warps, color)
    for name, kind in vars(module).items()
    if getattr(kind, "__module__", "") == module.__name__ and isinstance(kind, type) and not name.startswith("_")
}
_IN_ORDER = ("Compose", "ReplayCompose", "Sequential")
_NO_ARGUMENTS = {"p", "params", "processors", "seed", "random_generator", "py_random", "invalid_args", "transforms"}


@dataclasses.dataclass(frozen=True)
class Member:
    """Of a container, which calls it with keywords. Where it `is_forced`, its turn has come, whatever its own `p`."""

    step: Any
    is_forced: bool

    def __call__(self, **data: object) -> Any:
        return self.step(force_apply=True, **data) if self.is_forced else self.step(**data)


def unwrapped(given: Any) -> Any:
    """The step itself, where it is a Member."""
    return given.step if isinstance(given, Member) else given


def identity(given: object) -> object:
    """Like `id`, but the same for the Members that each reading of a container makes anew."""
    return (id(given.step), given.is_forced) if isinstance(given, Member) else id(given)


def is_its(given: object) -> bool:
    return isinstance(given, Member) or descends_from(given, "albumentations")


def _members(container: Any) -> list[Any]:
    return [each if is_its(each) else Member(each, is_forced=False) for each in container.transforms]


def members_in_order(given: Any) -> list[Any] | None:
    name, p = origin(given)[1], getattr(given, "p", 1)
    if p <= 0 and name != "OneOrOther":
        return []
    return _members(given) if name in _IN_ORDER and p >= 1 else None


def other_images(given: Any) -> set[str]:
    """The fields that a Compose's additional_targets call images. Those get its colour steps too."""
    targets = given.additional_targets if descends_from(given, "albumentations", "BaseCompose") else {}
    return {name for name, kind in targets.items() if kind == "image"}


def roles_of(given: Any, fields: Fields) -> dict[str, str]:
    """The role that is read under each name that additional_targets calls an image. A Compose tells all its steps.

    Scripts have names of their own, such as image0. One of those stands for the one picture that has no other.
    """
    targets = getattr(unwrapped(given), "_additional_targets", {}) if is_its(given) else {}
    images = [key for key, kind in targets.items() if kind == "image" and key not in fields.names]
    others = [key for key in images if key not in fields.roles]
    unnamed = [name for name, role in fields.roles.items() if name not in targets and not role.recipe.depth]
    if others and unnamed and len(others) + len(unnamed) > 2:
        raise OptionError(
            f"additional_targets names {printable(others[0])}, which is no role of the pack. Use the roles' own names: "
            f"{some(list(fields.roles), 20)}."
        )
    return {key: key for key in images if key in fields.roles} | dict(zip(others, unnamed, strict=False))


def _with_its_chance(given: Any) -> Step | None:
    """A step of any class that heeds its `p` as Albumentations does, as a draw of packtool's and the step itself."""
    heeds = all(
        getattr(type(given), name).__module__.startswith("albumentations.") for name in ("__call__", "should_apply")
    )
    return augment.RandomApply([Member(given, is_forced=True)], given.p) if heeds and given.p < 1 else None


def translated(given: Any, surroundings: Surroundings) -> Step:
    given, is_forced = (given.step, given.is_forced) if isinstance(given, Member) else (given, False)
    library, name = origin(given)
    if library and descends_from(given, "albumentations", "BaseCompose"):
        if other_images(given) & {*surroundings.fields.names}:
            raise Untranslatable("it has a second image")
        return _container(given, name, 1 if is_forced else given.p)
    if (
        descends_from(given, "albumentations", "BasicTransform")
        and not is_forced
        and (chance := _with_its_chance(given))
    ):
        return chance
    if library and name == "NoOp":
        return augment.Compose([])
    if library != "albumentations" or name not in STEPS or given.replay_mode:
        raise Untranslatable("packtool has no such step")
    own = {key: value for key, value in vars(given).items() if key not in _NO_ARGUMENTS and not key.startswith("_")}
    step = STEPS[name].of(SimpleNamespace(**copy.deepcopy(own)), surroundings)
    defaults = inspect.signature(librarys_class(given) or type(given)).parameters
    shown = (f"{key}={own[key]!r}" for key in defaults if key in own and own[key] != defaults[key].default)
    return dataclasses.replace(step, text=f"A.{name}({', '.join(shown)})")


def _container(given: Any, name: str, p: float) -> Step:
    members, forced = _members(given), [Member(each, is_forced=True) for each in given.transforms]
    if name == "OneOrOther":
        return augment.RandomChoice([forced[0], forced[-1]], [given.p, 1 - given.p])
    if name == "OneOf" and members:
        members = [augment.RandomChoice(forced, given.transforms_ps)]
    elif name in ("SomeOf", "RandomOrder"):
        members, p = [SomeOf(members, given.n, given.replace, is_sorted=name == "SomeOf")], given.p
    elif name not in (*_IN_ORDER, "OneOf"):
        raise Untranslatable("packtool has no such container")
    return augment.RandomApply(members, p) if p < 1 else augment.Compose(members)
