"""Ratios that are too close to judge across processes, so both sides take turns in this one."""

import functools
import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch

import packtool.torch
from scripts.benchmark import limits
from scripts.benchmark.pipelines import Ffcv, FfcvJpeg, reader
from scripts.benchmark.setting import (
    FASHION,
    IMAGES,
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
_STORES = ("raw", "compact", "jpeg")


def _convert(work: Path, store: str) -> None:
    packtool.convert("imagenet", work / "images.rec", work / store, store=store, workers=THREADS, quiet=True)


def _conversion(work: Path) -> Rows:
    """It leaves a pack of each store."""
    decoders, times = limits.decoders(IMAGES), dict[str, list[float]]()
    for _ in range(5):
        for name, decode in decoders.items():
            times.setdefault(name, []).append(seconds_of(decode))
        for store in ("raw", "compact"):
            shutil.rmtree(work / store, ignore_errors=True)
            os.sync()
            times.setdefault(store, []).append(seconds_of(functools.partial(_convert, work, store)))
    _convert(work, "jpeg")
    decoding = min((times[name] for name in decoders), key=sum)
    return [
        ratio_row("`convert imagenet`, raw", times["raw"], "decoding alone", decoding),
        ratio_row("`convert imagenet`, compact", times["compact"], "raw", times["raw"]),
    ]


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


def _against_ffcv(work: Path) -> Rows:
    rows = []
    for kind, name, store, works in ((Ffcv, "FFCV", "raw", WORKS), (FfcvJpeg, "FFCV, JPEG", "jpeg", ["random32"])):
        (work / "ffcv").mkdir()
        (ffcv := kind(work / "ffcv")).convert()
        os.sync()
        for each in works:
            times = turns(7, ours=epochs_of(reader(work / store, each), 1), theirs=epochs_of(ffcv.loader(each), 1))
            rows.append(ratio_row(f"{WORKS[each]}, {store}", times["ours"], name, times["theirs"]))
        shutil.rmtree(work / "ffcv")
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
    converting = _conversion(work)
    rows = [*_against_ffcv(work), *_kernel(work), *converting]
    for store in _STORES:
        shutil.rmtree(work / store)
    return ratio_table([*rows, *_small_images(work), *_imports()])
