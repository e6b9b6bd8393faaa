"""torchvision's objects, of v1 and v2, become packtool's steps of the same names.

So do `Grayscale(3)` and a classifier's `weights.transforms()`. `ConvertBoundingBoxFormat` chooses the format in which
the Reader gives boxes. A subclass that only sets arguments in its `__init__` is translated as its base. One with
another method, a hook, or an argument that packtool can't honour is foreign.

A plain `fill` is only the image's. In a dict of fills, one for masks makes the step foreign unless it is the ignore
index, or for objects' masks 0. In `ToDtype`'s dict only the image's type counts.

The reference is torchvision, or timm, on a Pillow image. That is so after `ToImage` too, where torchvision itself
rounds a little differently. A later step can enlarge a difference, as solarizing does at its threshold.

| Steps | Largest difference |
|---|---|
| crops, padding, flips, anything with `"nearest"`, and the colour steps that are not below | none |
| `GaussianBlur`; bilinear and bicubic warps | 1 level, but for a point just on a perspective's edge |
| `RandomHSV` | 1.3 levels from the exact formula |
| resizing; timm's blur | 2 levels |
| hue | 6 levels, one of Pillow's steps of hue. 1 value in 3,000 is off by more than 2 |
| noise | It is drawn from 4,096 quantiles, so it ends at 3.7 sigmas |
| `AugMix`, `ElasticTransform` | Only their distributions are compared |
"""

import dataclasses
import inspect
from typing import Any

from packtool import augment
from packtool.augment import arguments, policies
from packtool.augment.crops import ToRandomSize
from packtool.augment.origins import Untranslatable, librarys_class, origin
from packtool.augment.step import Step
from packtool.augment.translators.surroundings import Surroundings

_OURS = (
    "Timm",
    "Python",
    "RandomRotate90",
    "Letterbox",
    "Mosaic",
    "Blend",
    "CopyPaste",
    "RandomHSV",
    "BatchResize",
    "On",
)
NAMES = {name for name in augment.__all__ if not name.startswith(_OURS)}


def translated(given: Any, surroundings: Surroundings) -> Step:
    (library, name), before = origin(given), surroundings.before
    if name in ("Grayscale", "RGB"):
        gray_channels = getattr(given, "num_output_channels", None)
        if (gray_channels or 3) != before.channels:
            raise Untranslatable("it changes the count of channels")
        return augment.RandomGrayscale(1.0) if gray_channels == 3 else augment.Compose([])
    if name not in NAMES or name in ("FiveCrop", "TenCrop"):  # those two become views where they can
        raise Untranslatable("packtool has no such step")
    _check_mask_fill(given, surroundings.fields.mask_fills)
    step = _same_named(given, getattr(augment, name), library == "v2", before.image_type, bool(before.scaled_by))
    resizes_a_tensor = isinstance(step, augment.Resize | augment.RandomResizedCrop | ToRandomSize) and before.is_tensor
    if resizes_a_tensor and (
        given.antialias is None or getattr(given.interpolation, "value", given.interpolation) in ("nearest", 0)
    ):
        raise Untranslatable("on a tensor, it resizes unlike Pillow")
    return step


def check_unused(given: object, used: set[str]) -> None:
    """Each argument that is not passed on must have its default. A later release of the library may bring more."""
    for name, parameter in inspect.signature(librarys_class(given) or type(given)).parameters.items():
        if name not in used and (value := getattr(given, name, parameter.default)) != parameter.default:
            raise Untranslatable(f"its argument {name}={value!r} is not supported")


def arguments_for(kind: Any, given: object) -> dict[str, Any]:
    names = {each.name for each in dataclasses.fields(kind)}
    check_unused(given, names)
    return {name: getattr(given, name) for name in names if hasattr(given, name)}


def for_images(by_type: object, image_type: str) -> Any:
    """An argument of v2's may be a dict, with a value for each type of input and one for "others".

    The image is a "tensor" after ToTensor and a "tv_tensor" after ToImage. Before them it is "pil", unless the script
    decoded it to one of the others.
    """
    if not isinstance(by_type, dict):
        return by_type
    by_name = {_type_name(kind): value for kind, value in by_type.items()}
    keys = [image_type, "tv_tensor", "tensor", "others"] if image_type == "pil" else [image_type, "others"]
    return next((by_name[key] for key in keys if key in by_name), None)


def _type_name(kind: object) -> object:
    name = getattr(kind, "__name__", kind)
    if name == "Image":
        return "pil" if kind.__module__.startswith("PIL") else "tv_tensor"
    return "tensor" if name == "Tensor" else name


def _check_mask_fill(given: object, fills: tuple[int, ...]) -> None:
    """`fills` are what the masks that are read are padded with. Beside the image's own, "others" is for them."""
    fill = getattr(given, "fill", None)
    by_name = {_type_name(kind): value for kind, value in fill.items()} if fills and isinstance(fill, dict) else {}
    key = "Mask" if "Mask" in by_name or len(by_name) < 2 else "others"
    if key in by_name and by_name[key] not in fills:
        raise Untranslatable(f"its fill for masks is {by_name[key]!r}, and packtool's is {fills[0]}")


def _check_policy_is_unedited(given: Any) -> None:
    """packtool has its own tables of the operations and their magnitudes."""
    space = getattr(given, "_AUGMENTATION_SPACE", None)
    expected = {*policies.NAMES, "Invert"} - {"Identity"} if hasattr(given, "policy") else {*policies.NAMES}
    expected -= {"Identity"} if hasattr(given, "severity") else set()
    functions = [each[0] for each in space.values()] if space is not None else [given._augmentation_space]
    if (space is not None and space.keys() != expected) or not all(
        getattr(each, "__module__", "").startswith("torchvision.") for each in functions
    ):
        raise Untranslatable("its operations or their magnitudes have been edited")
    own = getattr(given, "_policies", getattr(given, "policies", None))
    if own is not None and list(own) != list(given._get_policies(given.policy)):
        raise Untranslatable("its policies have been edited")


def _in_levels(fill: Any) -> list[int]:
    """After ToTensor, a fill is in 0..1."""
    shares = arguments.several("After ToTensor, fill", fill if arguments.is_sequence(fill) else [fill], (1, 3), 0, 1)
    return [round(each * 255) for each in shares]


def _same_named(given: Any, kind: Any, is_v2: bool, image_type: str, is_scaled: bool) -> Step:
    names, values = {each.name for each in dataclasses.fields(kind)}, arguments_for(kind, given)
    if "transforms" in values:
        values["transforms"] = list(values["transforms"])
    if kind is augment.RandomCrop and is_v2 and values["padding"]:
        left, right, top, bottom = values["padding"]
        values["padding"] = left, top, right, bottom
    if kind is augment.RandomIoUCrop:
        values["sampler_options"] = given.options
    if kind is augment.RandomErasing and values["value"] is None:
        values["value"] = "random"
    if "_is_v1" in names:
        _check_policy_is_unedited(given)
        values["_is_v1"] = not is_v2
    if "_counts_pixels" in names:
        values["_counts_pixels"] = is_v2
    if "fill" in values:
        fill = for_images(values["fill"], image_type)
        values["fill"] = _in_levels(fill) if fill and is_scaled else fill
    if kind is augment.RandomSolarize and is_scaled:
        values["threshold"] = min(given.threshold * 255, 256)
    if kind is augment.GaussianNoise:
        values["_is_rounded"] = is_scaled
    if (getter := getattr(given, "_labels_getter", None)) and "default" not in getattr(getter, "__name__", ""):
        values["labels_getter"] = getter
    if kind is augment.RandomCrop and not is_v2 and given.pad_if_needed and given.padding_mode != "constant":
        padded = augment.Pad(given.padding, padding_mode=given.padding_mode)  # v1 pads that again, where it is needed
        return augment.Compose([padded, dataclasses.replace(kind(**values), padding=None)])
    step: Step = kind(**values)
    return step
