"""Each step alone: the time that it adds to a sample on one thread, and how far its pixels are from torchvision's."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

import packtool
from scripts.benchmark.recipes import cached_pack
from scripts.benchmark.setting import BATCH, SIDE, drain, seconds_of, table

_TIMED, _TURNS, _COMPARED = 1000, 15, 100


def _warps(how: str) -> dict[str, Any]:
    return {
        f"rotate, {how}": v2.RandomRotation((9, 9), how),
        f"shear along x, {how}": v2.RandomAffine(0, shear=(5, 5), interpolation=how),
        f"shear along y, {how}": v2.RandomAffine(0, shear=(0, 0, 5, 5), interpolation=how),
    }


STEPS = {
    "invert; solarize and posterize are alike": v2.RandomInvert(1),
    "gray": v2.RandomGrayscale(1),
    **{name: v2.ColorJitter(**{name: (1.27, 1.27)}) for name in ("brightness", "contrast", "saturation")},
    "hue": v2.ColorJitter(hue=(0.1, 0.1)),
    "sharpness": v2.RandomAdjustSharpness(1.27, 1),
    "autocontrast": v2.RandomAutocontrast(1),
    "equalize": v2.RandomEqualize(1),
    "blur, 23 wide, sigma 1": v2.GaussianBlur(23, 1.0),
    **_warps("nearest"),
    **_warps("bilinear"),
    **_warps("bicubic"),
}


def _epoch_seconds(pack: Path, steps: list[Any]) -> float:
    options: dict[str, Any] = {"indices": range(_TIMED), "shuffle": True, "threads": 1, "prefetch": 1}
    with packtool.Reader(pack, BATCH, augment=[v2.RandomResizedCrop(SIDE), *steps], **options) as reader:
        drain(reader)
        return seconds_of(lambda: drain(reader))


def _added_seconds(pack: Path, step: Any) -> float:
    """The median over pairs of turns, with the step and without it."""
    return statistics.median(_epoch_seconds(pack, [step]) - _epoch_seconds(pack, []) for _ in range(_TURNS)) / _TIMED


def report(work: Path) -> str:
    pack, rows = cached_pack(work), []
    plain: dict[str, Any] = {"indices": range(_COMPARED), "crop": SIDE, "dtype": "uint8", "layout": "NHWC"}
    pictures = list(map(Image.fromarray, next(iter(packtool.Reader(pack, _COMPARED, **plain)))[0]))
    torch.set_num_threads(1)
    for name, step in STEPS.items():
        found = next(iter(packtool.Reader(pack, _COMPARED, augment=step, **plain)))[0]
        errors = np.abs(found.astype(int) - np.stack(list(map(step, pictures))))
        theirs = seconds_of(lambda step=step: list(map(step, pictures))) / _COMPARED  # type: ignore[misc]
        ours = _added_seconds(pack, step)
        rows.append([name, f"{ours * 1e6:,.0f}", f"{theirs * 1e6:,.0f}", str(errors.max()), f"{errors.mean():.2g}"])
    return table(["step", "packtool, µs", "torchvision, µs", "largest error", "mean error"], rows)
