"""Each recipe in each library. The peers get the pack's own pixels, decoded and in memory, and give float32 NCHW."""

import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import torch
from PIL import Image
from torchvision.transforms import v2

import packtool.torch
from scripts.benchmark.normalising import Normaliser
from scripts.benchmark.setting import BATCH, MEAN, SIDE, STD, THREADS

RECIPES = {
    "rand": "RandAugment(2, 9), bilinear, and erasing",
    "mixed": "the same, with MixUp or CutMix",
    "deit": "timm's DeiT recipe: bicubic, erasing, Mixup",
    "trivial": "TrivialAugment, bilinear, and erasing",
    "simclr": "SimCLR, 2 views",
    "dino": "DINO, 2 x 224 and 8 x 96",
}
DEIT = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
CLASSES, SMALL_SIDE, ERASED = 1000, 96, 0.25
# For each view: its side, the share of its crop, its jitter, and the chances of blurring and solarizing.
_SIMCLR, _DINO_JITTER = (SIDE, (0.08, 1.0), (0.8, 0.8, 0.8, 0.2), 0.5, 0.0), (0.4, 0.4, 0.2, 0.1)
VIEWS = {
    "simclr": [_SIMCLR] * 2,
    "dino": [
        (SIDE, (0.4, 1.0), _DINO_JITTER, 1.0, 0.0),
        (SIDE, (0.4, 1.0), _DINO_JITTER, 0.1, 0.2),
        *[(SMALL_SIDE, (0.05, 0.4), _DINO_JITTER, 0.5, 0.0)] * 8,
    ],
}


def _blur_size(side: int) -> int:
    return side // 20 * 2 + 1


def torchvision_views(recipe: str, normalizes: bool = True) -> list[list[Any]]:
    """The steps of each view, without the mixing."""
    ending = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)][: 3 if normalizes else 1]
    if recipe in VIEWS:
        return [
            [
                v2.RandomResizedCrop(side, scale, interpolation="bicubic" if recipe == "dino" else "bilinear"),
                v2.RandomHorizontalFlip(), v2.RandomApply([v2.ColorJitter(*jitter)], 0.8), v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(_blur_size(side))], blur),
                *([v2.RandomSolarize(128, solarize)] if solarize else []), *ending,
            ]
            for side, scale, jitter, blur, solarize in VIEWS[recipe]
        ]  # fmt: skip
    start = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
    policy = v2.TrivialAugmentWide if recipe == "trivial" else v2.RandAugment
    return [
        [*start, policy(interpolation=v2.InterpolationMode.BILINEAR), *ending, v2.RandomErasing(ERASED, inplace=True)]
    ]


def _mix(recipe: str) -> Any:
    if recipe == "deit":
        return timm.data.Mixup(0.8, 1.0, num_classes=CLASSES)
    mixes = [v2.MixUp(alpha=0.2, num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)]
    return v2.RandomChoice(mixes) if recipe == "mixed" else None


def steps_for_packtool(recipe: str) -> dict[str, Any]:
    """The Reader's argument that takes them. They are the peers' own objects."""
    if recipe in VIEWS:
        return {"views": torchvision_views(recipe)}
    steps = [timm.data.create_transform(SIDE, True, **DEIT)] if recipe == "deit" else torchvision_views(recipe)[0]
    return {"augment": [*steps, *filter(None, [_mix(recipe)])]}


def with_packtool(recipe: str, pack: Path, images: list[Any]) -> Any:
    return packtool.torch.Reader(pack, BATCH, shuffle=True, threads=THREADS, **steps_for_packtool(recipe))


class _Samples(torch.utils.data.Dataset):  # type: ignore[type-arg]
    def __init__(self, images: list[Any], transform: Callable[[Any], Any] | None = None) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return 100 * len(self.images)  # so that no epoch ends while it is timed

    def __getitem__(self, index: int) -> Any:
        assert self.transform
        return self.transform(self.images[index % len(self.images)]), index % CLASSES


def _data_loader(recipe: str, images: list[Any], views: list[Callable[[Any], Any]]) -> Iterator[Any]:
    samples = _Samples(images, lambda image: [view(image) for view in views])
    normalisers, mix = [Normaliser() for _ in views], _mix(recipe)
    for of_views, labels in torch.utils.data.DataLoader(samples, BATCH, True, num_workers=THREADS):
        floats = [normaliser(pixels) for normaliser, pixels in zip(normalisers, of_views, strict=True)]
        yield mix(floats[0], labels) if mix else (floats, labels)


def with_torchvision_on_pillow(recipe: str, pack: Path, images: list[Any]) -> Any:
    return _with_torchvision(recipe, list(map(Image.fromarray, images)))


def with_torchvision_on_tensors(recipe: str, pack: Path, images: list[Any]) -> Any:
    """uint8 with the channels last, which is what its resize is fastest on."""
    return _with_torchvision(recipe, [torch.from_numpy(image).permute(2, 0, 1) for image in images])


def _with_torchvision(recipe: str, images: list[Any]) -> Any:
    if recipe == "deit":
        return None
    return _data_loader(recipe, images, list(map(v2.Compose, torchvision_views(recipe, normalizes=False))))


def with_timm(recipe: str, pack: Path, images: list[Any], use_prefetcher: bool = False) -> Any:
    if recipe != "deit":
        return None
    mix = timm.data.FastCollateMixup(0.8, 1.0, num_classes=CLASSES)

    def collate(samples: list[Any]) -> Any:
        return _mix(recipe)(*torch.utils.data.default_collate(samples))

    return timm.data.create_loader(
        _Samples(list(map(Image.fromarray, images))), (3, SIDE, SIDE), BATCH, is_training=True, num_workers=THREADS,
        use_prefetcher=use_prefetcher, collate_fn=mix if use_prefetcher else collate, device=torch.device("cpu"),
        persistent_workers=False, **DEIT,
    )  # fmt: skip


def with_timms_prefetcher(recipe: str, pack: Path, images: list[Any]) -> Any:
    """Its workers give mixed uint8, and the main process normalises and erases."""
    return with_timm(recipe, pack, images, use_prefetcher=True)


def _albumentations_policy(A: Any, is_wide: bool) -> Any:
    """It has no RandAugment or TrivialAugment, so this chooses among its own steps for the same 14 operations."""
    shear, shift, degrees, change = (44.7, 32, 135, 0.99) if is_wide else (5.1, 30, 9, 0.27)

    def jitter(name: str) -> Any:
        return A.ColorJitter(**{"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0, name: change})

    operations = [
        A.NoOp(), A.Rotate(degrees), *map(jitter, ("brightness", "contrast", "saturation")), A.Sharpen(),
        A.Posterize(7), A.Solarize(), A.AutoContrast(), A.Equalize(),
        *(A.Affine(shear={axis: (-shear, shear), other: 0}) for axis, other in ("xy", "yx")),
        *(A.Affine(translate_px={axis: (-shift, shift), other: 0}) for axis, other in ("xy", "yx")),
    ]  # fmt: skip
    return A.OneOf(operations, p=1)


def with_albumentations(recipe: str, pack: Path, images: list[Any]) -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its latest release
    import albumentations as A
    import cv2

    if recipe == "deit":
        return None
    cv2.setNumThreads(0)
    views = [[A.RandomResizedCrop((SIDE, SIDE)), A.HorizontalFlip()]]
    if recipe in VIEWS:
        how = cv2.INTER_CUBIC if recipe == "dino" else cv2.INTER_LINEAR
        views = [
            [
                A.RandomResizedCrop((side, side), scale, interpolation=how), A.HorizontalFlip(),
                A.ColorJitter(*jitter, p=0.8), A.ToGray(p=0.2),
                A.GaussianBlur(blur_limit=(_blur_size(side),) * 2, sigma_limit=(0.1, 2.0), p=blur),
                A.Solarize(p=solarize),
            ]
            for side, scale, jitter, blur, solarize in VIEWS[recipe]
        ]  # fmt: skip
    else:
        policies = [_albumentations_policy(A, recipe == "trivial") for _ in range(1 if recipe == "trivial" else 2)]
        views = [[*views[0], *policies, A.Erasing(p=ERASED)]]

    def as_function(steps: list[Any]) -> Callable[[Any], Any]:
        composed = A.Compose([*steps, A.ToTensorV2()], seed=random.randrange(2**31))
        return lambda image: composed(image=image)["image"]

    return _data_loader(recipe, images, list(map(as_function, views)))


def _dali_view(images: Any, side: int, scale: Any, jitter: Any, blur: float, solarize: float, cubic: bool) -> Any:
    from nvidia.dali import fn, types

    how = types.INTERP_CUBIC if cubic else types.INTERP_LINEAR
    images = fn.random_resized_crop(images, size=side, random_area=scale, interp_type=how)
    if fn.random.coin_flip(probability=0.8):
        brightness, contrast, saturation = (fn.random.uniform(range=(1 - each, 1 + each)) for each in jitter[:3])
        hue = fn.random.uniform(range=(-360 * jitter[3], 360 * jitter[3]))
        images = fn.color_twist(images, brightness=brightness, contrast=contrast, saturation=saturation, hue=hue)
    if fn.random.coin_flip(probability=0.2):
        images = fn.saturation(images, saturation=0.0)
    if fn.random.coin_flip(probability=blur):
        images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=(0.1, 2.0)), window_size=_blur_size(side))
    if fn.random.coin_flip(probability=solarize):
        images = fn.lookup_table(
            images, keys=list(range(256)), values=[min(x, 255 - x) for x in range(256)], dtype=types.UINT8
        )
    return images


def with_dali(recipe: str, pack: Path, images: list[Any]) -> Any:
    """On the CPU, with its `auto_aug`. It has no step that mixes."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import rand_augment, trivial_augment

    if recipe in ("mixed", "deit"):
        return None

    def normalised(view: Any) -> Any:
        mean, std = 255 * np.array(MEAN), 255 * np.array(STD)
        return fn.crop_mirror_normalize(view, mean=mean, std=std, mirror=fn.random.coin_flip(), dtype=types.FLOAT)

    @pipeline_def(batch_size=BATCH, num_threads=THREADS, device_id=None, enable_conditionals=True)
    def graph() -> Any:
        given = fn.external_source(lambda: random.sample(images, BATCH), layout="HWC", no_copy=True)
        if recipe in VIEWS:
            return tuple([normalised(_dali_view(given, *view, recipe == "dino")) for view in VIEWS[recipe]])
        view = fn.random_resized_crop(given, size=SIDE)
        if recipe == "rand":
            view = rand_augment.rand_augment(view, 2, 9, interp_type=types.INTERP_LINEAR, max_translate_abs=101)
        if recipe == "trivial":
            view = trivial_augment.trivial_augment_wide(view, interp_type=types.INTERP_LINEAR)
        if fn.random.coin_flip(probability=ERASED):
            corner = fn.random.uniform(range=(0, 0.6), shape=2)
            view = fn.erase(view, anchor=corner, shape=(0.4, 0.4), normalized=True, axis_names="HW")
        return normalised(view)

    def batches() -> Iterator[Any]:
        pipeline = graph()
        pipeline.build()
        while True:
            yield pipeline.run()

    return batches()


LOADERS: dict[str, Callable[[str, Path, list[Any]], Any]] = {
    "packtool": with_packtool,
    "torchvision, Pillow": with_torchvision_on_pillow,
    "torchvision, tensors": with_torchvision_on_tensors,
    "timm": with_timm,
    "timm, prefetcher": with_timms_prefetcher,
    "Albumentations": with_albumentations,
    "DALI, CPU": with_dali,
}
