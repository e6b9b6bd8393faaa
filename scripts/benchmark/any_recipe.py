"""Albumentations' usual recipes, recipes with foreign steps, and DINOv2's classes."""

import multiprocessing
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ImageFilter, ImageOps
from torchvision import transforms as T

from scripts.benchmark.setting import MEAN, STD, THREADS, table
from scripts.benchmark.unchanged import A, Recipe, both_rates, data_loader, pack_of, rate_of, rates, reader

_ROUNDS = 7


def _finished(*steps: Any) -> Any:
    from albumentations.pytorch import ToTensorV2

    return A.Compose([*steps, ToTensorV2()])


def competition(side: int) -> Any:
    return _finished(
        A.RandomResizedCrop((side, side)), A.Transpose(), A.HorizontalFlip(), A.VerticalFlip(), A.ShiftScaleRotate(),
        A.HueSaturationValue(), A.RandomBrightnessContrast(0.1, 0.1), A.Normalize(), A.CoarseDropout(),
    )  # fmt: skip


def medical() -> Any:
    distortions = [A.GridDistortion(5, 0.05, p=1), A.OpticalDistortion(0.05, p=1), A.ElasticTransform(1, 50, p=1)]
    return _finished(
        A.Resize(512, 512), A.HorizontalFlip(), A.VerticalFlip(), A.ShiftScaleRotate(0.0625, 0.05, 10),
        A.OneOf(distortions, 0.25), A.CoarseDropout((5, 8), (25, 25), (25, 25), fill_mask=0), A.Normalize(),
    )  # fmt: skip


class DinoBlur(T.RandomApply):
    """DINOv2's is such a subclass, and it too passes on the chance of keeping the image."""

    def __init__(self, p: float) -> None:
        super().__init__([T.GaussianBlur(9, (0.1, 2.0))], p=1 - p)


def dinov2() -> list[Any]:
    def view(side: int, scale: tuple[float, float], *last: Any) -> Any:
        crop = T.RandomResizedCrop(side, scale, interpolation=T.InterpolationMode.BICUBIC)
        colours = T.Compose([T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), T.RandomGrayscale(0.2)])
        return T.Compose([crop, T.RandomHorizontalFlip(), colours, *last, T.ToTensor(), T.Normalize(MEAN, STD)])

    large = [view(224, (0.32, 1), DinoBlur(1)), view(224, (0.32, 1), DinoBlur(0.1), T.RandomSolarize(128, 0.2))]
    return [*large, *[view(96, (0.05, 0.32), DinoBlur(0.5))] * 8]


def pillows_blur(image: Any) -> Any:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def noise(image: Any) -> Any:
    return image + 0.05 * torch.randn_like(image)


def in_pure_python(image: Any) -> Any:
    """A crop, some thousands of dots and the conversion, all in one function."""
    left, top = (random.randrange(side - 223) for side in image.size)
    image = image.crop((left, top, left + 224, top + 224))
    pixels = image.load()
    for _ in range(2000):
        pixels[random.randrange(224), random.randrange(224)] = 255, 255, 255
    return T.functional.normalize(T.functional.to_tensor(image), MEAN, STD)


def _with_torchvision(
    step: Any, is_on_floats: bool = False
) -> tuple[Any, Any, Callable[[Any], Any], Callable[[Any], Any]]:
    """The recipe with the step and without it, what makes the step's input from an array, and the step."""
    start, end = (
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4)],
        [T.ToTensor(), T.Normalize(MEAN, STD)],
    )
    steps = [*start, *end, step] if is_on_floats else [*start, step, *end]
    return (
        T.Compose(steps),
        T.Compose([*start, *end]),
        T.Compose([T.ToPILImage(), *start, *end[: 2 * is_on_floats]]),
        step,
    )


def _with_albumentations(step: Any) -> tuple[Any, Any, Callable[[Any], Any], Callable[[Any], Any]]:
    steps = competition(224).transforms
    whole = A.Compose([*steps[:5], step, *steps[5:]])
    return whole, competition(224), lambda image: steps[0](image=image)["image"], lambda image: step(image=image)


def _own_rate(pack: Path, prepare: Callable[[Any], Any], step: Callable[[Any], Any]) -> float:
    """Of the step alone, on all the cores at once."""
    import cv2

    import packtool

    dataset, context = packtool.Dataset(pack, ["image"]), multiprocessing.get_context("fork")
    images, results = [prepare(dataset[at][0]) for at in range(64)], context.SimpleQueue()

    def run() -> None:
        cv2.setNumThreads(0)
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < 2:
            count += sum(step(image) is not None for image in images)
        results.put(count / (time.perf_counter() - start))

    for _ in range(THREADS):
        context.Process(target=run).start()
    return float(np.sum([results.get() for _ in range(THREADS)]))


def _on_one_core(recipe: Recipe) -> Any:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return reader(recipe, threads=1)


def _against_the_library(work: Path) -> str:
    small, large, views, rows = pack_of(work, None), pack_of(work, (384, 512)), dinov2(), []
    for words, recipe in {
        "the competition recipe, 224": Recipe(competition(224), small),
        "the competition recipe, 384": Recipe(competition(384), large),
        "the medical recipe, with a mask, 512": Recipe(medical(), large, "segmentation"),
        "DINOv2's views, with its subclass": Recipe(views, small),
        "the same, inside one function": Recipe(lambda image: [view(image) for view in views], small),
    }.items():
        ours, theirs = both_rates(recipe, _ROUNDS)
        rows.append([words, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f} x"])
        print(rows[-1], file=sys.stderr, flush=True)
    recipe = Recipe(in_pure_python, small)
    found = rates(
        _ROUNDS, ours=rate_of(reader, recipe), theirs=rate_of(data_loader, recipe), alone=rate_of(_on_one_core, recipe)
    )
    ours, theirs, alone = found.values()
    rows.append(["one function that holds the GIL", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f} x"])
    rows.append(["the same, against itself on one core", f"{ours:,.0f}", f"{alone:,.0f}", f"{ours / alone:.2f} x"])
    return table(["samples a second", "packtool", "a DataLoader", "ratio"], rows)


def _one_foreign_step(work: Path) -> str:
    pack, rows = pack_of(work, None), []
    for words, (whole, without, prepare, step) in {
        "`A.ISONoise`": _with_albumentations(A.ISONoise(p=1)),
        "`A.RandomGridShuffle`": _with_albumentations(A.RandomGridShuffle(p=1)),
        "Pillow's blur, as MoCo has it": _with_torchvision(pillows_blur),
        "`ImageOps.solarize`": _with_torchvision(ImageOps.solarize),
        "noise after `Normalize`": _with_torchvision(noise, is_on_floats=True),
    }.items():
        found = rates(
            _ROUNDS, whole=rate_of(reader, Recipe(whole, pack)), native=rate_of(reader, Recipe(without, pack)),
            own=lambda prepare=prepare, step=step: _own_rate(pack, prepare, step),  # type: ignore[misc]
        )  # fmt: skip
        together, native, own = (THREADS / rate * 1e6 for rate in found.values())
        rows.append(
            [words, *(f"{each:,.0f}" for each in (own, native, together)), f"{together / (own + native) - 1:+.0%}"]
        )
        print(rows[-1], file=sys.stderr, flush=True)
    return table(
        ["µs of a core, a sample", "the step alone", "the native steps", "together", "more than the sum"], rows
    )


def report(work: Path) -> str:
    return f"{_against_the_library(work)}\n\n{_one_foreign_step(work)}"
