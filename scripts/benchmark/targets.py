"""Ratios that are too close to judge across processes, so both sides take turns in this one."""

import functools
import gzip
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import packtool.torch
from scripts.benchmark import limits, native_recipes
from scripts.benchmark.pipelines import Ffcv, FfcvJpeg, TurboLoader, reader
from scripts.benchmark.setting import (
    FASHION,
    THREADS,
    WORKS,
    drain,
    epochs_of,
    ratio_row,
    ratio_table,
    seconds_of,
    turns,
)

Rows = list[list[str]]


def _kernel(work: Path) -> Rows:
    fill = limits.filler("float32")
    times = turns(
        9,
        centre=epochs_of(reader(work / "raw", "centre32"), 3),
        fill=lambda: [fill() for _ in range(3)],
        one=epochs_of(reader(work / "raw", "random32", threads=1), 3),
        two=epochs_of(reader(work / "raw", "random32"), 3),
    )
    return [
        ratio_row("centre crop, float32, raw", times["centre"], "filling the buffer", times["fill"]),
        ratio_row("random resized crop, float32, raw", times["two"], "filling the buffer", times["fill"]),
        ratio_row("random resized crop, float32, raw", times["two"], "itself on 1 thread", times["one"]),
    ]


def _seconds_in_a_process(work: Path) -> float:
    with native_recipes.RAND(work, 1) as batches:
        drain(batches)
        return seconds_of(epochs_of(batches, 2))


def _recipes(work: Path) -> Rows:
    one, two, crop = native_recipes.RAND(work, 1), native_recipes.RAND(work, 2), native_recipes.CROP(work, 2)
    times = turns(9, one=epochs_of(one, 2), two=epochs_of(two, 2), crop=epochs_of(crop, 2))
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        alone, paired = zip(
            *([max(pool.map(_seconds_in_a_process, [work] * count)) / count for count in (1, 2)] for _ in range(7)),
            strict=True,
        )
    size, count = native_recipes.SMALL_BATCH, native_recipes.SMALL_IMAGES
    fill = limits.filler("float32", (size, 3, native_recipes.SMALL_SIDE, native_recipes.SMALL_SIDE), 20 * count // size)
    small = turns(9, cifar=epochs_of(native_recipes.CIFAR(work, 2), 20), fill=fill)
    return [
        ratio_row("RandAugment and erasing", times["two"], "crop and flip", times["crop"]),
        ratio_row("RandAugment and erasing", times["two"], "itself on 1 thread", times["one"]),
        ratio_row("the same in two processes of 1 thread", list(paired), "one such process", list(alone)),
        ratio_row("CIFAR's recipe, 32 x 32, batch 256", small["cifar"], "filling the buffer", small["fill"]),
    ]


def _against_peers(work: Path) -> Rows:
    rows = []
    for kind, name, store, works in (
        (Ffcv, "FFCV", "raw", WORKS),
        (FfcvJpeg, "FFCV, JPEG", "jpeg", ["random32"]),
        (TurboLoader, "TurboLoader", "raw", ["random32", "random16"]),
    ):
        (work / "peer").mkdir()
        (peer := kind(work / "peer")).convert()
        os.sync()
        for each in works:
            ours = reader(native_recipes.pack_in(work, store), each)
            times = turns(7, ours=epochs_of(ours, 1), theirs=epochs_of(peer.loader(each), 1))
            rows.append(ratio_row(f"{WORKS[each]}, {store}", times["ours"], name, times["theirs"]))
        shutil.rmtree(work / "peer")
    return rows


def _small_images(work: Path) -> Rows:
    packtool.convert("mnist", FASHION, work / "fashion", normalize="measured", quiet=True)
    pack, packed = work / "fashion/train", (FASHION / "train-images-idx3-ubyte.gz").read_bytes()

    def first_batch() -> None:
        with packtool.Reader(pack, 256, shuffle=True) as batches:
            next(iter(batches))

    times = turns(7, gunzip=lambda: gzip.decompress(packed), first=first_batch)
    rows = [ratio_row("Fashion-MNIST, open and first batch", times["first"], "gunzip", times["gunzip"])]
    images, labels = next(iter(packtool.torch.Reader(pack, 60_000)))
    torch.set_num_threads(THREADS)
    for size in (256, 64):

        def selected(size: int = size) -> None:
            for _ in range(5):
                drain(
                    (images.index_select(0, chosen), labels.index_select(0, chosen))
                    for chosen in torch.randperm(60_000).split(size)
                )

        readers = {"NumPy": packtool.Reader, "torch": packtool.torch.Reader}
        loops = {name: epochs_of(kind(pack, size, shuffle=True, threads=THREADS), 5) for name, kind in readers.items()}
        times = turns(15, selected=selected, **loops)
        for name in readers:
            what = f"Fashion-MNIST epoch, batch {size}, {name}"
            rows.append(ratio_row(what, times[name], "`index_select`", times["selected"]))
    torch.set_num_threads(1)
    return rows


def _imports() -> Rows:
    commands = {
        "numpy": ["-c", "import numpy"],
        "`import packtool`": ["-c", "import packtool"],
        "`from packtool import Reader`": ["-c", "from packtool import Reader"],
        "`packtool --help`": ["-m", "packtool", "--help"],
    }
    run = functools.partial(subprocess.run, check=True, capture_output=True)
    times = turns(15, **{name: functools.partial(run, [sys.executable, *words]) for name, words in commands.items()})
    numpy = times.pop("numpy")
    return [ratio_row(name, each, "`import numpy`", numpy) for name, each in times.items()]


def report(work: Path) -> str:
    native_recipes.pack_in(work, "raw")
    rows = [*_kernel(work), *_recipes(work), *_small_images(work)]
    rows = [
        *_against_peers(work),
        *rows,
        *_imports(),
    ]  # the peers come late, since one of them changes how malloc works
    native_recipes.remove_packs(work)
    return ratio_table(rows)
