"""Recipes that run wholly in the kernel, as Readers, with the packs that they read."""

import functools
import importlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torchvision.transforms import v2

import packtool.torch
import packtool.yolo
from scripts.benchmark import masks_and_bands_files, recipe_loaders
from scripts.benchmark.setting import BATCH, SIDE, originals

SMALL_SIDE, SMALL_IMAGES, SMALL_BATCH = 32, 50_000, 256
_CROP = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]


def _write_small(work: Path, pack: Path) -> None:
    images = [np.asarray(Image.open(file).convert("RGB").resize((SMALL_SIDE,) * 2)) for file in originals()[:500]]
    with packtool.Writer(pack) as writer:
        for index in range(SMALL_IMAGES):
            writer.add(images[index % len(images)], index % 10)


def _write_imagenet(work: Path, pack: Path) -> None:
    packtool.convert("imagenet", work / "images.rec", pack, store=pack.name, quiet=True)


def pack_in(work: Path, name: str) -> Path:
    """It is made when it is first asked for."""
    if not (pack := work / name).exists():
        if write := getattr(masks_and_bands_files, f"write_{name}", None):
            write(work / f"{name}-files", pack)
        else:
            (_write_small if name == "small" else _write_imagenet)(work, pack)
    return pack


def remove_packs(work: Path) -> None:
    """For the next part, which may use the same names."""
    for name in ("raw", "compact", "jpeg", "small", "bands", "segmentation", "instances"):
        for folder in (work / name, work / f"{name}-files"):
            shutil.rmtree(folder, ignore_errors=True)


def _reader(pack: str, batch_size: int, steps: Callable[[], Any], work: Path, threads: int, **options: Any) -> Any:
    given = steps()
    options |= given if isinstance(given, dict) else {"augment": given}
    return packtool.torch.Reader(pack_in(work, pack), batch_size, shuffle=True, threads=threads, **options)


def _of(pack: str, batch_size: int, steps: Callable[[], Any], **options: Any) -> Callable[..., Any]:
    """The steps are made only for a recipe that runs, since their libraries may be missing."""
    return functools.partial(_reader, pack, batch_size, steps, **options)


def _module(name: str) -> Any:
    return importlib.import_module(f"scripts.benchmark.{name}")


def _of_imagenet(name: str) -> Callable[..., Any]:
    return _of("raw", BATCH, functools.partial(recipe_loaders.steps_for_packtool, name))


def _yolo(work: Path, threads: int, **options: Any) -> Any:
    return packtool.yolo.Loader(pack_in(work, "instances"), 16, threads=threads, crowds=True, **options)


_CUTOUT = v2.RandomErasing(1.0, (0.25, 0.25), (1.0, 1.0))
# Each is called with the work folder and a count of threads.
CROP, RAND = _of("raw", BATCH, lambda: _CROP), _of_imagenet("rand")
CIFAR = _of("small", SMALL_BATCH, lambda: [v2.RandomCrop(SMALL_SIDE, 4), v2.RandomHorizontalFlip(), _CUTOUT])
LARGE: dict[str, Callable[..., Any]] = {
    "crop and flip": CROP,
    "the same in batches of 256": _of("raw", 256, lambda: _CROP),
    "the same from a compact pack": _of("compact", 256, lambda: _CROP),
    "the same from a JPEG pack": _of("jpeg", 256, lambda: _CROP),
    **{words: _of_imagenet(name) for name, words in recipe_loaders.RECIPES.items()},
    "the competition recipe": _of("raw", 64, lambda: _module("any_recipe").competition(SIDE)),
    "12 bands": _of("bands", 32, lambda: _CROP, fields=["image"]),
    "RT-DETR's": _of("instances", 16, lambda: _module("detection").RECIPES["RT-DETR"], normalize="unit"),
    "image and mask": _of("segmentation", 16, lambda: _module("masks_and_bands_loaders").segmentation_steps()),
    "COCO, with instance masks": _of(
        "instances", 8, lambda: _module("masks_and_bands_loaders").instance_steps(),
        fields=["image", "boxes", "label", "masks"],
    ),
    "YOLO's": _yolo,
}  # fmt: skip
