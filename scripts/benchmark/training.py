"""The Reader inside a training loop: the edges of epochs, and large document pages."""

import functools
import json
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torchvision.transforms import functional

import packtool.torch
from scripts.benchmark.setting import MEAN, STD, THREADS, drain, epochs_of, medians, seconds_of, table

_PAGES, _PAGE_BATCH = 200, 4


def _stall(work: Path) -> list[str]:
    """Ten epochs of 100 steps of 0.1 s and 20 of 0.05 s, with a transform that needs most of 10 threads."""
    with packtool.Writer(work / "tiny") as writer:
        for index in range(60_000):
            writer.add(np.full((32, 32, 3), index % 256, np.uint8), index % 10)

    def slow(seconds: float, batch: Any) -> Any:
        time.sleep(seconds * len(batch[1]))
        return batch

    def fit() -> None:
        options: dict[str, Any] = {"batch_size": 500, "threads": 10}
        train = packtool.Reader(
            work / "tiny", indices=range(50_000), shuffle=True, transform=functools.partial(slow, 0.0016), **options
        )
        val = packtool.Reader(
            work / "tiny", indices=range(50_000, 60_000), transform=functools.partial(slow, 0.0008), **options
        )
        for _ in range(10):
            for reader, step_seconds in ((train, 0.1), (val, 0.05)):
                for _ in reader:
                    time.sleep(step_seconds)

    seconds = seconds_of(fit)
    return ["10 epochs with a slow transform", f"{seconds:.1f} s", "the steps alone: 110 s", f"{seconds / 110:.3f} x"]


def _draw_pages(folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    draw, labels = random.Random(0), {}
    for number in range(_PAGES):
        page, polygons = Image.new("RGB", (draw.randint(730, 770), draw.randint(980, 1020)), "white"), []
        pen = ImageDraw.Draw(page)
        for top in range(40, 940, 45):
            for left in range(40, 660, 80):
                word = "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(2, 8)))
                pen.text((left, top), word, "black", font_size=16)
                x0, y0, x1, y1 = pen.textbbox((left, top), word, font_size=16)
                polygons.append([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
        page.save(folder / f"images/{number}.png")
        labels[f"{number}.png"] = {"polygons": polygons}
    (folder / "labels.json").write_text(json.dumps(labels))


class _Pages:
    def __init__(self, folder: Path) -> None:
        self.files = sorted((folder / "images").iterdir())

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        page = Image.open(self.files[index]).convert("RGB").resize((1024, 1024), Image.Resampling.BILINEAR)
        return functional.normalize(functional.to_tensor(page), MEAN, STD, inplace=True)


def write_documents(work: Path) -> None:
    _draw_pages(work / "pages")
    packtool.convert("detection", work / "pages", work / "documents", size=1024, normalize="imagenet", quiet=True)


def _documents(work: Path) -> list[str]:
    write_documents(work)
    reader = packtool.torch.Reader(work / "documents", _PAGE_BATCH, shuffle=True, threads=THREADS)
    loader = torch.utils.data.DataLoader(
        _Pages(work / "pages"), _PAGE_BATCH, True, num_workers=THREADS, persistent_workers=True
    )
    seconds = medians(3, ours=epochs_of(reader, 10), theirs=lambda: drain(loader))
    ours, theirs = 10 * _PAGES / seconds["ours"], _PAGES / seconds["theirs"]
    return ["pages of 1024 x 1024 a second", f"{ours:,.0f}", f"DataLoader: {theirs:,.0f}", f"{ours / theirs:.0f} x"]


def report(work: Path) -> str:
    return table(["work", "packtool", "against", "ratio"], [_documents(work), _stall(work)])
