"""Well-known recipes, for `packtool bench --recipe` and `packtool inspect --preview --recipe`."""

from typing import Any

from packtool import augment
from packtool.errors import one_of

NAMES = ("deit", "trivial", "simclr", "dino")


def _self_supervised(crop: Any, jitter: Any, blur: float, solarize: float = 0.0) -> list[Any]:
    return [
        crop,
        augment.RandomHorizontalFlip(),
        augment.RandomApply([jitter], p=0.8),
        augment.RandomGrayscale(0.2),
        augment.RandomApply([augment.GaussianBlur(crop.size[0] // 20 * 2 + 1)], p=blur),
        *([augment.RandomSolarize(128, p=solarize)] if solarize else []),
    ]


def recipe(name: str, size: tuple[int, int], mean: tuple[float, ...], mixes: bool) -> dict[str, Any]:
    """A Reader's `augment` or `views`, at this size. DeiT's warps are filled with `mean`."""
    one_of("--recipe", name, NAMES)
    if name == "deit":
        steps = [
            augment.RandomResizedCrop(size, interpolation="bicubic"),
            augment.RandomHorizontalFlip(),
            augment.TimmRandAugment(fill=[round(255 * max(each, 0)) for each in mean]),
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
