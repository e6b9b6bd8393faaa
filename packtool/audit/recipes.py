"""The steps for `packtool bench` and `packtool inspect --preview`: a well-known --recipe, or the user's --augment."""

import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from packtool import augment
from packtool.errors import OptionError, PacktoolError, one_of, printable
from packtool.kernel.canvas import Size
from packtool.pack.normalisation import statistics_of
from packtool.pack.pack import Pack

NAMES = ("deit", "trivial", "simclr", "dino", "deeplab", "lsj")
_SIDES = {"deeplab": 512, "lsj": 640}


def _self_supervised(crop: Any, jitter: Any, blur: float, solarize: float = 0.0) -> list[Any]:
    return [
        crop,
        augment.RandomHorizontalFlip(),
        augment.RandomApply([jitter], p=0.8),
        augment.RandomGrayscale(0.2),
        augment.RandomApply([augment.GaussianBlur(crop.size[0] // 20 * 2 + 1)], p=blur),
        *([augment.RandomSolarize(128, p=solarize)] if solarize else []),
    ]


def options_for(name: str, pack: Pack, size: Size | None = None) -> dict[str, Any]:
    """A Reader's `augment` or `views`, at the pack's default crop, its small images' size, or the recipe's own."""
    if not size and not pack.recipe.default_crop and pack.size and max(pack.size) <= 256:
        size = pack.size
    side, label = pack.recipe.default_crop or _SIDES.get(name, 224), pack.manifest.fields.get("label")
    has_classes = bool(
        label and not label.shape and pack.manifest.class_count and pack.column("label").values.min() >= 0
    )
    return recipe(one_of("--recipe", name, NAMES), size or (side, side), statistics_of(pack.recipe).mean, has_classes)


def recipe(name: str, size: Size, mean: tuple[float, ...], mixes: bool) -> dict[str, Any]:
    """DeiT's warps are filled with `mean`, and it mixes only where the labels allow that."""
    if name in ("deeplab", "lsj"):
        scale = (
            augment.ScaleJitter(size[::-1])
            if name == "lsj"
            else augment.RandomResize(max(min(size) // 2, 1), 2 * min(size))
        )
        geometry: list[Any] = [scale, augment.RandomCrop(size, pad_if_needed=True), augment.RandomHorizontalFlip()]
        has_colour_step = name == "deeplab" and len(mean) in (1, 3)
        return {"augment": [*geometry, augment.ColorJitter(0.4, 0.4, 0.4, 0.1)] if has_colour_step else geometry}
    if name == "deit":
        steps = [
            augment.RandomResizedCrop(size, interpolation="bicubic"),
            augment.RandomHorizontalFlip(),
            augment.TimmRandAugment(
                fill=[round(255 * min(max(each, 0), 1)) for each in mean] if len(mean) in (1, 3) else 0
            ),
            augment.RandomErasing(0.25, scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3), value="random"),
        ]
        return {"augment": [*steps, augment.TimmMixup(0.8, 1.0)] if mixes else steps}
    if name == "trivial":
        policy = augment.TrivialAugmentWide(interpolation="bilinear")
        return {
            "augment": [
                augment.RandomResizedCrop(size),
                augment.RandomHorizontalFlip(),
                policy,
                augment.RandomErasing(0.1),
            ]
        }
    if name == "simclr":
        return {
            "views": [_self_supervised(augment.RandomResizedCrop(size), augment.ColorJitter(0.8, 0.8, 0.8, 0.2), 0.5)]
            * 2
        }
    jitter = augment.ColorJitter(0.4, 0.4, 0.2, 0.1)
    large = augment.RandomResizedCrop(size, (0.4, 1.0), interpolation="bicubic")
    small = augment.RandomResizedCrop([max(side * 3 // 7, 1) for side in size], (0.05, 0.4), interpolation="bicubic")
    larger_views = [_self_supervised(large, jitter, 1.0), _self_supervised(large, jitter, 0.1, solarize=0.2)]
    return {"views": larger_views + [_self_supervised(small, jitter, 0.5)] * 8}


def users_steps(text: str) -> object:
    """From FILE.py:NAME. The file is imported, and a function without arguments is called for its steps."""
    path, _, name = text.rpartition(":")
    if not path.endswith(".py") or not name.isidentifier():
        raise OptionError(f"--augment must be FILE.py:NAME, as in train.py:train_transform, not {text!r}.")
    file, spec = Path(path), importlib.util.spec_from_file_location("packtool_users_steps", path)
    if not (file.is_file() and spec and spec.loader):
        raise PacktoolError(f"{printable(path)} does not exist.")
    sys.path.insert(0, str(file.parent))  # as when it is run
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    cloudpickle.register_pickle_by_value(module)  # a worker that is no fork could not import it by that name
    try:
        spec.loader.exec_module(module)
        steps = getattr(module, name)
        return steps() if inspect.isfunction(steps) and not inspect.signature(steps).parameters else steps
    except (Exception, SystemExit) as error:
        raise PacktoolError(
            f"{printable(text)} can't be loaded: {type(error).__name__}: {printable(str(error))}"
        ) from None


def options_from(recipe: str | None, augment: str | None, pack: Pack, size: Size | None = None) -> dict[str, Any]:
    """A Reader's `augment` or `views`, from either flag."""
    if recipe is not None and augment is not None:
        raise OptionError("Give --recipe or --augment, not both.")
    return {"augment": users_steps(augment or "")} if recipe is None else options_for(recipe, pack, size)
