"""One side of `release.py`: it times each row that stdin names, with whichever packtool is first on the path.

It uses only the public interface, and nothing of it runs between turns, so it takes no time from the other side.
"""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import packtool.torch
from scripts.benchmark import masks_and_bands, recipe_loaders
from scripts.benchmark.pipelines import first_epoch_seconds, reader
from scripts.benchmark.setting import THREADS, WORKS, drain, drop_from_cache, seconds_of
from scripts.benchmark.sources import SOURCES

_FIRST_BATCH = "import sys, packtool; next(iter(packtool.Reader(sys.argv[1], 256, shuffle=True)))"


def _epochs(batches: Any, count: int) -> float:
    with batches:
        drain(batches)
        return seconds_of(lambda: [drain(batches) for _ in range(count)]) / count


def _some_batches(batches: Any, count: int) -> float:
    """After as many to warm up. The Reader is closed before the other side's turn."""
    with batches:
        endless = itertools.chain.from_iterable(itertools.repeat(batches))
        return [seconds_of(lambda: drain(itertools.islice(endless, count))) for _ in range(2)][1]


def _first_batch(path: Path, **options: Any) -> float:
    start = time.perf_counter()
    with packtool.Reader(path, 256, shuffle=True, **options) as batches:
        next(iter(batches))
        return time.perf_counter() - start


def _cold(pack: Path, work: str, **options: Any) -> float:
    drop_from_cache(pack)
    return first_epoch_seconds(pack, work, **options)


def _from_s3(cache: Path) -> float:
    shutil.rmtree(cache, ignore_errors=True)
    os.sync()
    return first_epoch_seconds("s3://packs/images", "centre32", cache_dir=cache)


def _convert(work: Path, store: str) -> float:
    os.sync()
    options = {"store": store, "workers": THREADS, "quiet": True}
    seconds = seconds_of(lambda: packtool.convert("imagenet", work / "images.rec", work / "converted", **options))
    shutil.rmtree(work / "converted")
    return seconds


def _slow_transform(pack: Path) -> float:
    """training.py's loop, with a tenth of its steps."""

    def slow(batch: Any) -> Any:
        time.sleep(0.8)
        return batch

    with packtool.Reader(pack, 500, indices=range(5000), shuffle=True, transform=slow, threads=10) as batches:
        return seconds_of(lambda: [time.sleep(0.1) for _ in range(3) for _ in batches])


def _command(*words: str) -> float:
    return seconds_of(lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True))


def _convert_unnamed(source: Path, out: Path) -> float:
    os.sync()
    seconds = _command("-m", "packtool", "convert", str(source), str(out))
    shutil.rmtree(out)
    return seconds


def rows(work: Path) -> dict[str, tuple[int, Callable[[], float]]]:
    """For each row: how many turns each side takes, and the function that gives a turn's seconds."""
    raw, fashion, cache = work / "raw", work / "fashion/train", work / "cache"
    found: dict[str, tuple[int, Callable[[], float]]] = {
        "`from packtool import Reader`": (25, lambda: _command("-c", "from packtool import Reader")),
        "a new process, to Fashion-MNIST's first batch": (25, lambda: _command("-c", _FIRST_BATCH, str(fashion))),
        "`packtool --help`": (25, lambda: _command("-m", "packtool", "--help")),
        "Fashion-MNIST, open and first batch": (41, lambda: _first_batch(fashion)),
    }
    for size, (name, kind) in itertools.product(
        (256, 64), {"NumPy": packtool.Reader, "torch": packtool.torch.Reader}.items()
    ):
        found[f"Fashion-MNIST epoch, batch {size}, {name}"] = (
            21,
            lambda size=size, kind=kind: _epochs(kind(fashion, size, shuffle=True, threads=THREADS), 10),
        )
    for name, words in WORKS.items():
        found[f"{words}, raw"] = 15, lambda name=name: _epochs(reader(raw, name), 3)
    for name in ("random32", "centre8"):
        found[f"{WORKS[name]}, JPEG"] = 3, lambda name=name: _epochs(reader(work / "jpeg", name), 1)
    for name, words in recipe_loaders.RECIPES.items():
        count = 10 if name in recipe_loaders.VIEWS else 40
        found[words] = 9, lambda name=name, n=count: _some_batches(recipe_loaders.with_packtool(name, raw, []), n)
    for name, row in masks_and_bands.ROWS.items():
        opened = functools.partial(row.loaders["packtool"], work / name / "source", work / name / "pack")
        found[row.words] = 9, lambda opened=opened, size=row.batch_size: _some_batches(opened(size), 80)
    for name in SOURCES:
        found[f"`convert`, {name}"] = 7, functools.partial(_convert_unnamed, work / name, work / "converted")
    return found | {
        "random resized crop on 1 thread": (9, lambda: _epochs(reader(raw, "random32", threads=1), 2)),
        "whole images, as lists": (11, lambda: _epochs(reader(raw, "centre8", crop=None), 1)),
        "open and first batch, raw": (21, lambda: _first_batch(raw, crop=packtool.RandomResizedCrop(224))),
        "pages of 1024 x 1024": (
            9,
            lambda: _epochs(packtool.torch.Reader(work / "documents", 4, shuffle=True, threads=THREADS), 5),
        ),
        "3 epochs with a slow transform": (3, lambda: _slow_transform(fashion)),
        "opening 14,000,000 samples, to a shuffled batch": (9, lambda: _first_batch(work / "large", crop=1)),
        "cold disk, centre crop": (7, lambda: _cold(raw, "centre32")),
        "cold disk, random resized crop": (7, lambda: _cold(raw, "random32")),
        "cold disk, `shuffle_window=2`": (21, lambda: _cold(raw, "centre32", shuffle_window=2)),
        "S3, first epoch": (3, lambda: _from_s3(cache)),
        "S3, later epochs": (7, lambda: _epochs(reader("s3://packs/images", "centre32", cache_dir=cache), 3)),
        "`convert imagenet`, raw": (3, lambda: _convert(work, "raw")),
        "`convert imagenet`, JPEG": (3, lambda: _convert(work, "jpeg")),
    }


if __name__ == "__main__":
    timed = rows(Path(sys.argv[1]))
    print(json.dumps({name: turns for name, (turns, _) in timed.items()}), flush=True)
    for line in sys.stdin:
        print(timed[line.strip()][1](), flush=True)
