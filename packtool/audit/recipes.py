"""Well-known recipes, for `packtool bench --recipe` and `packtool inspect --preview --recipe`."""

from typing import Any

from packtool import augment
from packtool.errors import one_of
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
