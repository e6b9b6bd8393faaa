"""Ratios that are too close to judge across processes, so both sides take turns in this one."""

import functools
import gzip
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import packtool.torch
from packtool.pixels import _native, jpeg
from scripts.benchmark import limits
from scripts.benchmark.pipelines import Ffcv, FfcvJpeg, Packtool, PacktoolJpeg, reader
from scripts.benchmark.setting import BATCH, FASHION, IMAGES, THREADS, WORKS, drain, medians, table

Rows = list[list[str]]


def _convert(work: Path, workers: int = THREADS) -> None:
    packtool.convert("imagenet", work / "images.rec", work / "pack", workers=workers, quiet=True)


def _repeated(batches: Any, epochs: int) -> Callable[[], None]:
    """A Reader begins its next epoch early, so one epoch alone would seem a little faster than it is."""

    def run() -> None:
        for _ in range(epochs):
            drain(batches)

    return run


def _conversion(work: Path) -> Rows:
    def clear() -> None:
        shutil.rmtree(work / "pack", ignore_errors=True)
        os.sync()

    seconds = medians(3, **limits.decoders(IMAGES), clear=clear, convert=functools.partial(_convert, work))
    decoding = min(seconds["turbojpeg"], seconds["opencv"])
    return [
        [
            "`convert imagenet`, images a second",
            f"{IMAGES / seconds['convert']:,.0f}",
            f"decoding alone: {IMAGES / decoding:,.0f}",
            f"{decoding / seconds['convert']:.0%}",
        ]
    ]


def _kernel(work: Path) -> Rows:
    def epochs(name: str, **more: Any) -> Callable[[], None]:
        return _repeated(reader(work / "pack", name, **more), 3)

    fill = limits.filler("float32")
    seconds = medians(
        7,
        centre=epochs("centre32"),
        fill=lambda: [fill() for _ in range(3)],
        one=epochs("random32", threads=1),
        two=epochs("random32"),
    )
    rate = {name: 3 * IMAGES / each for name, each in seconds.items()}
    return [
        [
            "centre crop, float32, images a second",
            f"{rate['centre']:,.0f}",
            f"filling the buffer: {rate['fill']:,.0f}",
            f"{rate['centre'] / rate['fill']:.0%}",
        ],
        [
            "random resized crop on 2 threads",
            f"{rate['two']:,.0f}",
            f"on 1 thread: {rate['one']:,.0f}",
            f"{rate['two'] / rate['one']:.2f} x",
        ],
    ]


def _against_ffcv(work: Path) -> Rows:
    rows = []
    for theirs, ours, names in ((Ffcv, Packtool, WORKS), (FfcvJpeg, PacktoolJpeg, ["random32"])):
        sides = {"ours": ours(work / "ours"), "theirs": theirs(work / "theirs")}

        def clear() -> None:
            for name in ("ours", "theirs"):
                shutil.rmtree(work / name, ignore_errors=True)
                (work / name).mkdir()
            os.sync()

        def convert(side: Any) -> None:
            side.convert()
            os.sync()

        conversions = {name: functools.partial(convert, side) for name, side in sides.items()}
        timed = {"converting": medians(2 if ours is Packtool else 1, clear=clear, **conversions)}
        for name in names:
            timed[WORKS[name]] = medians(5, **{key: _repeated(side.loader(name), 2) for key, side in sides.items()})
            timed[WORKS[name]] = {key: each / 2 for key, each in timed[WORKS[name]].items()}
        for what, seconds in timed.items():
            mine, other = IMAGES / seconds["ours"], IMAGES / seconds["theirs"]
            rows.append(
                [
                    f"{what}, {ours.store}, images a second",
                    f"{mine:,.0f}",
                    f"FFCV: {other:,.0f}",
                    f"{mine / other:.2f} x",
                ]
            )
        clear()
    return rows


def _share_outside(action: Callable[[], object], *calls: tuple[Any, str]) -> float:
    """The share of this process's CPU time spent outside calls that release the GIL. That bounds what holds it."""
    inside = []

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            start = time.thread_time()
            result = call(*arguments)
            inside.append(time.thread_time() - start)
            return result

        return run

    patches = [mock.patch.object(owner, name, timed(getattr(owner, name))) for owner, name in calls]
    start = time.process_time()
    for patch in patches:
        patch.start()
    action()
    mock.patch.stopall()
    return 1 - sum(inside) / (time.process_time() - start)


def serial_shares(pack: Path, batch_size: int, epochs: int) -> tuple[float, float]:
    """Of an epoch's CPU time: what lies outside the kernel, and what is left with the kernel's calls taken out."""
    with reader(pack, "random32", batch_size=batch_size, threads=1) as batches:
        drain(batches)
        start = time.process_time()
        outside = _share_outside(
            _repeated(batches, epochs), (_native, "render"), (_native, "read_ahead"), (_native, "resized_crop_boxes")
        )
        whole = (time.process_time() - start) / epochs
        with mock.patch.multiple(_native, render=lambda *arguments: None, read_ahead=lambda *arguments: None):
            drain(batches)
            start = time.process_time()
            _repeated(batches, 20)()
            return outside, (time.process_time() - start) / 20 / whole


def _serial_shares(work: Path) -> Rows:
    packtool.convert("imagenet", work / "images.rec", work / "jpeg", store="jpeg", quiet=True)
    rows = []
    for store, folder, size, epochs in (("raw", "pack", BATCH, 5), ("raw", "pack", 256, 5), ("JPEG", "jpeg", 256, 1)):
        outside, alone = map(
            statistics.median, zip(*(serial_shares(work / folder, size, epochs) for _ in range(3)), strict=True)
        )
        what = f"serial share of a random resized batch of {size}, {store}"
        rows.append([what, f"{outside:.2%}", f"with the kernel's calls left out: {alone:.2%}", ""])
    shutil.rmtree(work / "jpeg")
    shutil.rmtree(work / "pack")
    before = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    _convert(work, workers=16)
    after = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    own, children = (sum(new[:2]) - sum(old[:2]) for new, old in zip(after, before, strict=True))
    rows.append(
        [
            "serial share of converting, 16 workers",
            f"{own / (own + children):.1%}",
            "CPU time of the parent process",
            "",
        ]
    )
    shutil.rmtree(work / "pack")
    free = [
        (_native, "render"),
        (jpeg._turbo(), "_TurboJPEG__decompress"),
        (packtool.storage.place.Place, "read"),
        (packtool.write.convert.spool.Spool, "write"),
        (packtool.write.convert.spool.Spool, "finish"),
    ]
    share = _share_outside(functools.partial(_convert, work, 1), *free)
    shutil.rmtree(work / "pack")
    return [
        *rows,
        [
            "share under one process's GIL, which 8 workers share",
            f"{share:.1%}",
            "CPU time outside decoder, kernel and files",
            "",
        ],
    ]


def _small_images(work: Path) -> Rows:
    packtool.convert("mnist", FASHION, work / "fashion", normalize="measured", quiet=True)
    pack, packed = work / "fashion/train", (FASHION / "train-images-idx3-ubyte.gz").read_bytes()
    seconds = medians(
        7, gunzip=lambda: gzip.decompress(packed), first=lambda: next(iter(packtool.Reader(pack, 256, shuffle=True)))
    )
    rows = [
        [
            "Fashion-MNIST, open and first batch",
            f"{seconds['first'] * 1000:.1f} ms",
            f"gunzip: {seconds['gunzip'] * 1000:.0f} ms",
            f"{seconds['first'] / seconds['gunzip']:.3f} x",
        ]
    ]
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
        loops = {name: _repeated(kind(pack, size, shuffle=True, threads=THREADS), 5) for name, kind in readers.items()}
        seconds = {name: each / 5 for name, each in medians(15, selected=selected, **loops).items()}
        for name in readers:
            rows.append(
                [
                    f"Fashion-MNIST epoch, batch {size}, {name}",
                    f"{seconds[name] * 1000:.1f} ms",
                    f"`index_select`: {seconds['selected'] * 1000:.1f} ms",
                    f"{seconds[name] / seconds['selected']:.2f} x",
                ]
            )
    return rows


def _imports() -> Rows:
    commands = {
        "numpy": ["-c", "import numpy"],
        "`import packtool`": ["-c", "import packtool"],
        "`from packtool import Reader`": ["-c", "from packtool import Reader"],
        "`packtool --help`": ["-m", "packtool", "--help"],
    }
    seconds = medians(
        15,
        **{
            name: functools.partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
            for name, words in commands.items()
        },
    )
    base = seconds.pop("numpy")
    return [
        [name, f"{each * 1000:.0f} ms", f"`import numpy`: {base * 1000:.0f} ms", f"{each / base:.2f} x"]
        for name, each in seconds.items()
    ]


def report(work: Path) -> str:
    rows = [*_imports(), *_small_images(work), *_conversion(work), *_kernel(work), *_serial_shares(work)]
    rows += _against_ffcv(work)
    return table(["work", "packtool", "against", "ratio"], rows)
