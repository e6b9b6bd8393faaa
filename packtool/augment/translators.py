"""torchvision's and timm's objects as packtool's steps. Neither library is imported.

A class is known by its module and name. Only those listed here pass, since a subclass may do anything.
"""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

from packtool import augment
from packtool.augment import policies
from packtool.augment.crops import ResizeKeepRatio
from packtool.augment.step import Step
from packtool.augment.timm_policies import TimmOperation
from packtool.errors import OptionError, printable
from packtool.extras import require_version

_AS_PYTHON = "To run it in Python, use packtool.augment.Python(function), which calls function(image, rng)."
_REMEDIES = {
    "ConvertBoundingBoxFormat": "The Reader gives XYXY, so convert the boxes after it.",
    "RandomIoUCrop": "Use ScaleJitter and then RandomCrop(size, pad_if_needed=True), which boxes and masks follow.",
    "RandomZoomOut": "Use ScaleJitter and then RandomCrop(size, pad_if_needed=True), which boxes and masks follow.",
    "RandomPhotometricDistort": "ColorJitter does the same, but for the shuffling of channels.",
    "Grayscale": "Convert the source with --color gray for one channel, or --color rgb for three.",
    "RGB": "Convert the source with --color rgb.",
    **dict.fromkeys(("MixUp", "CutMix", "Mixup", "FastCollateMixup"), "Call it on each batch in your loop."),
}
_TORCHVISIONS = {
    name for name in augment.__all__ if not name.startswith(("Timm", "Python", "RandomRotate90", "Letter"))
}
_LIBRARIES = {
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.": "timm",
    "torch.nn.modules.": "torch",
    "packtool.augment.": "own",
}


@dataclasses.dataclass
class ToTensor:
    """This and the next stand for what one of torchvision's presets does with functions."""


@dataclasses.dataclass
class Normalize:
    mean: Any
    std: Any


def origin(given: object) -> tuple[str | None, str]:
    """The library that defines its class, and the class's name."""
    kind = type(given)
    return next((name for start, name in _LIBRARIES.items() if kind.__module__.startswith(start)), None), kind.__name__


def refusal(given: object, cause: str, remedy: str = "") -> OptionError:
    name = printable(getattr(given, "__name__", type(given).__name__))
    return OptionError(f"The step {name} can't be translated: {cause}. {remedy or _REMEDIES.get(name, _AS_PYTHON)}")


def members_in_order(given: Any) -> list[Any] | None:
    """Of a list, a Compose, a Sequential or a preset. What does nothing has none. For any other step it gives None."""
    library, name = origin(given)
    if given is None or (library in ("v2", "torch") and name in ("Identity", "ClampBoundingBoxes")):
        return []
    if (library, name) == ("v2", "ConvertBoundingBoxFormat") and str(given.format).endswith("XYXY"):
        return []
    if (library, name) == ("v1", "ImageClassification"):  # the transforms() of a model's weights
        resize = augment.Resize(given.resize_size, given.interpolation)
        return [resize, augment.CenterCrop(given.crop_size), ToTensor(), Normalize(given.mean, given.std)]
    if type(given) in (list, tuple) or (library == "torch" and name in ("Sequential", "ModuleList")):
        return list(given)
    return list(given.transforms) if library and name == "Compose" else None


def check_version(given: object) -> None:
    if origin(given)[0] in ("v1", "v2", "timm"):
        require_version(type(given).__module__.partition(".")[0])


def translated(given: Any, channels: int, image_type: str) -> Step:
    """One step. Those inside a container stay as they are. See `for_images` for `image_type`."""
    library, name = origin(given)
    if library == "own" and isinstance(given, Step):
        return given
    if library and any(vars(given).get(each) for each in ("forward", "_forward_hooks", "_forward_pre_hooks")):
        raise refusal(given, "it has a hook, or its forward has been replaced")
    try:
        if library in ("v1", "v2") and name in _TORCHVISIONS:
            return _same_named(given, getattr(augment, name), library, image_type)
        if library in ("v1", "v2") and name in ("Grayscale", "RGB"):
            return _to_channels(getattr(given, "num_output_channels", None), channels)
        if library == "timm" and name in _FROM_TIMM:
            return _FROM_TIMM[name](given)
    except OptionError as error:
        raise refusal(given, str(error).removeprefix(f"{name}: ").rstrip(".")) from None
    if isinstance(given, type):
        raise refusal(given, "it is a class", f"A step is an object of it, as in {given.__name__}(...).")
    if not callable(given) and not isinstance(given, Step):
        raise OptionError(f"A step is one of packtool.augment's, torchvision's or timm's, and {given!r} is none.")
    raise refusal(given, _why_unknown(given))


def _why_unknown(given: object) -> str:
    if origin(given)[0] is None:
        for base in type(given).__mro__[1:]:
            if base.__module__.startswith(("torchvision.", "timm.", "packtool.")) and not base.__name__.startswith("_"):
                return f"it is a subclass of {base.__name__}, and may do something else"
    return "packtool has no such step"


def _check_unused(given: object, used: set[str]) -> None:
    """Each argument that is not passed on must have its default. A later release of the library may bring more."""
    for name, parameter in inspect.signature(type(given)).parameters.items():
        if name not in used and (value := getattr(given, name, parameter.default)) != parameter.default:
            raise OptionError(f"its argument {name}={value!r} is not supported.")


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


def fill_of(given: object, image_type: str) -> Any:
    return for_images(getattr(given, "fill", None), image_type)


def check_mask_fill(given: object, fills: tuple[int, ...]) -> None:
    """`fills` are what the masks that are read are padded with. Beside the image's own, "others" is for them."""
    fill = getattr(given, "fill", None)
    by_name = {_type_name(kind): value for kind, value in fill.items()} if fills and isinstance(fill, dict) else {}
    key = "Mask" if "Mask" in by_name or len(by_name) < 2 else "others"
    if key in by_name and by_name[key] not in fills:
        remedy = "Give it that. Class masks are padded with the pack's --ignore-index, and objects' masks with 0."
        raise refusal(given, f"its fill for masks is {by_name[key]!r}, and packtool's is {fills[0]}", remedy)


def _check_policy_is_unedited(given: Any) -> None:
    """packtool has its own tables of the operations and their magnitudes."""
    space = getattr(given, "_AUGMENTATION_SPACE", None)
    expected = {*policies.NAMES, "Invert"} - {"Identity"} if hasattr(given, "policy") else {*policies.NAMES}
    functions = [each[0] for each in space.values()] if space is not None else [given._augmentation_space]
    if (space is not None and space.keys() != expected) or not all(
        getattr(each, "__module__", "").startswith("torchvision.") for each in functions
    ):
        raise OptionError("its operations or their magnitudes have been edited.")
    own = getattr(given, "_policies", getattr(given, "policies", None))
    if own is not None and list(own) != list(given._get_policies(given.policy)):
        raise OptionError("its policies have been edited.")


def _same_named(given: Any, kind: Any, library: str, image_type: str = "pil") -> Step:
    names = {each.name for each in dataclasses.fields(kind)}
    _check_unused(given, names)
    values: dict[str, Any] = {name: getattr(given, name) for name in names if hasattr(given, name)}
    if "transforms" in values:
        values["transforms"] = list(values["transforms"])
    if kind is augment.RandomCrop and library == "v2" and values["padding"]:
        left, right, top, bottom = values["padding"]
        values["padding"] = left, top, right, bottom
    if kind is augment.RandomErasing and values["value"] is None:
        values["value"] = "random"
    if "_is_v1" in names:
        _check_policy_is_unedited(given)
        values["_is_v1"] = library == "v1"
    if "_counts_pixels" in names:
        values["_counts_pixels"] = library == "v2"
    if "fill" in values:
        values["fill"] = fill_of(given, image_type)
    if (getter := getattr(given, "_labels_getter", None)) and "default" not in getattr(getter, "__name__", ""):
        values["labels_getter"] = getter
    if kind is augment.RandomCrop and library == "v1" and given.pad_if_needed and given.padding_mode != "constant":
        padded = augment.Pad(given.padding, padding_mode=given.padding_mode)  # v1 pads that again, where it is needed
        return augment.Compose([padded, dataclasses.replace(kind(**values), padding=None)])
    step: Step = kind(**values)
    return step


def _to_channels(gray_channels: int | None, channels: int) -> Step:
    """For Grayscale, or with None for RGB."""
    if (gray_channels or 3) != channels:
        raise OptionError("no step changes the count of channels.")
    return augment.RandomGrayscale(1.0) if gray_channels == 3 else augment.Compose([])


def _resized_crop(given: object) -> Step:
    return _same_named(given, augment.RandomResizedCrop, "timm")


def _center_crop_or_pad(given: object) -> Step:
    return _same_named(given, augment.CenterCrop, "timm")


def _resize_keep_ratio(given: Any) -> Step:
    if given.random_scale_prob or given.random_aspect_prob:
        raise OptionError("it has a random scale or aspect.")
    return ResizeKeepRatio(given.size, given.interpolation, given.longest)


def _erasing(given: Any) -> Step:
    if given.num_splits > 1:
        raise OptionError("its argument num_splits is not supported.")
    ratio: Any = tuple(round(math.exp(each), 12) for each in given.log_aspect_ratio)
    value = "random" if given.per_pixel else "rand" if given.rand_color else 0
    scale, count = (given.min_area, given.max_area), (given.min_count, given.max_count)
    return augment.RandomErasing(given.probability, scale, ratio, value, count=count)


def _mixup(given: Any) -> Step:
    names = [each.name for each in dataclasses.fields(augment.TimmMixup) if each.name != "prob"]
    _check_unused(given, {"prob", *names})
    values = {name: getattr(given, name) for name in names if hasattr(given, name)}
    return augment.TimmMixup(prob=given.mix_prob if given.mixup_enabled else 0, **values)


def _settings_of(operation: Any) -> dict[str, Any]:
    if origin(operation) != ("timm", "AugmentOp"):
        raise OptionError(f"it holds a {type(operation).__name__}, which is not one of timm's operations.")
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
        raise OptionError("its operations differ in their settings.")
    names = [each.name for each in given.ops]
    return augment.TimmRandAugment(**first, num_layers=given.num_layers, ops=names, weights=given.choice_weights)


def _auto_augment(given: Any) -> Step:
    return augment.RandomChoice([augment.Compose(list(map(_operation, operations))) for operations in given.policy])


_FROM_TIMM: dict[str, Callable[[Any], Step]] = {
    "RandomResizedCropAndInterpolation": _resized_crop,
    "CenterCropOrPad": _center_crop_or_pad,
    "ResizeKeepRatio": _resize_keep_ratio,
    "RandomErasing": _erasing,
    "Mixup": _mixup,
    "FastCollateMixup": _mixup,
    "AugmentOp": _operation,
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
}
