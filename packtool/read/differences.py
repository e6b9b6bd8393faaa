"""What keeps packs from being read as one, in words."""

from collections.abc import Sequence

from packtool.errors import OptionError, printable, some
from packtool.pack import Recipe, description, joins
from packtool.pack.field_types import MASK_RUNS
from packtool.pack.pack import Doubts, Pack
from packtool.pack.usual_fields import is_segmentation

_LIKE = "Convert one of them again, with --like and the other's path."


def _statistics(recipe: Recipe) -> str:
    return f"mean {recipe.mean} and std {recipe.std}" if recipe.mean else "statistics that nobody stated"


def _must_match(pack: Pack) -> list[str]:
    return [*_kind_of(pack.recipe), "boxes" if pack.manifest.detection else "no boxes"]


def _kind_of(recipe: Recipe) -> list[str]:
    values = f"{recipe.dtype} that is normalised already, to {_statistics(recipe)}"
    return [
        {1: "1 channel (gray)", 3: "3 channels (RGB)"}.get(recipe.channels, description.channels(recipe)),
        values if recipe.normalized else f"plain {recipe.dtype} pixels",
        "the range {:g} to {:g}".format(*recipe.value_range or (0, 255)),
        "no no-data value" if recipe.nodata is None else f"the no-data value {recipe.nodata}",
        "values of any range" if recipe.input_range == "normalized" else "values between black and white",
        "depth" if recipe.depth else "pictures",
    ]


def check_pixels(first: Pack, other: Pack) -> None:
    for one, another in zip(_must_match(first), _must_match(other), strict=True):
        if one != another:
            remedy = "" if "boxes" in one else f" {_LIKE}"
            raise OptionError(f"These packs can't be joined: {first} has {one}, and {other} has {another}.{remedy}")


def doubts_of(packs: Sequence[Pack]) -> Doubts:
    first, statistics, crop = packs[0], "", ""
    if other := next((each for each in packs if _statistics(each.recipe) != _statistics(first.recipe)), None):
        statistics = (
            f"{first} records {_statistics(first.recipe)}, and {other} records {_statistics(other.recipe)}. Neither "
            "has been applied."
        )
    if other := next((each for each in packs if each.recipe.default_crop != first.recipe.default_crop), None):
        crop = f"{first} and {other} have the default crops {first.recipe.default_crop} and {other.recipe.default_crop}"
    elif first.recipe.default_crop and (
        other := next((p for p in packs if p.recipe.resize != first.recipe.resize), None)
    ):
        crop = (
            f"The images of {first} were {description.steps(first.recipe)}, and those of {other} were "
            f"{description.steps(other.recipe)}, so their default crop would show them at different scales"
        )
    return Doubts(statistics, crop and f"{crop}. Choose with crop=, or with a Resize and a CenterCrop in augment=.")


def of_fields(packs: Sequence[Pack]) -> dict[str, str]:
    """For each field that the packs don't have alike, the message for a caller who asks for it."""
    found = {}
    for name in dict.fromkeys(name for pack in packs for name in pack.manifest.fields):
        if difference := _of_forms(name, packs) or _of_meanings(name, packs):
            found[name] = (
                f"The field {printable(name)} of these packs can't be joined: {difference}. To read the others, name "
                "them with fields=."
            )
    for name in dict.fromkeys(name for pack in packs for name in pack.manifest.roles):
        if difference := _of_role(name, packs):
            found[name] = (
                f"The role {printable(name)} of these packs can't be joined: {difference}. To read the others, name "
                "them with fields=."
            )
    return found


def _of_role(name: str, packs: Sequence[Pack]) -> str:
    def facts(pack: Pack) -> list[str]:
        if (role := pack.manifest.roles.get(name)) is None:
            return ["no such role"]
        return ["that role", "a scale of {}/{}".format(*role.scale), *_kind_of(role.recipe), _statistics(role.recipe)]

    pairs = ((pack, *each) for pack in packs for each in zip(facts(packs[0]), facts(pack), strict=False))
    return next((f"{packs[0]} has {one}, and {pack} has {other}" for pack, one, other in pairs if one != other), "")


def _of_forms(name: str, packs: Sequence[Pack]) -> str:
    fields = [pack.manifest.fields.get(name) for pack in packs]
    own = iter(joins.forms_of(name, [field for field in fields if field]))
    forms = [f"{next(own)} for each sample" if field else "no such field" for field in fields]
    unlike = ((pack, form) for pack, form in zip(packs, forms, strict=True) if form != forms[0])
    return next((f"{packs[0]} has {forms[0]}, and {pack} has {form}" for pack, form in unlike), "")


def _of_meanings(name: str, packs: Sequence[Pack]) -> str:
    if name == "label":
        return _of_classes(packs)
    if packs[0].manifest.fields[name].kind != MASK_RUNS:
        return ""
    longest = max(packs, key=lambda pack: len(pack.manifest.classes or ()))
    for pack in packs:
        if (own := pack.manifest.ignore_index) != (other := longest.manifest.ignore_index):
            return f"{pack} has the ignore index {own}, and {longest} has {other}"
        names, most = pack.manifest.classes or (), longest.manifest.classes or ()
        if is_segmentation(pack.manifest) and (names != most[: len(names)] or bool(names) != bool(most)):
            return f"the ids of {pack} and of {longest} stand for different classes, which --like would make the same"
    return ""


def _of_classes(packs: Sequence[Pack]) -> str:
    named = [pack for pack in packs if pack.manifest.classes]
    if not named:
        return ""
    if bare := [pack for pack in packs if not pack.manifest.classes]:
        for pack in named:
            if not all(map(str.isdecimal, names := description.class_names(pack.manifest))):
                return (
                    f"{pack} has classes with names ({some(names, 3)}), and the labels of {bare[0]} are bare numbers, "
                    "which --classes or --like would name"
                )
    classes = joins.JoinedClasses(description.class_names(pack.manifest) for pack in packs)
    for pack in packs:
        names = description.class_names(pack.manifest)
        if classes.indices_of(names) is None:
            return f"the classes of {pack} are in another order than the others', and a name is there twice"
        if pack.manifest.fields["label"].dtype.startswith("float") and len(names) != len(classes.names):
            return f"{pack} has no value for the classes {some([name for name in classes.names if name not in names])}"
    return ""
