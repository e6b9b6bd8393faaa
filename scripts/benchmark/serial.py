"""The share of the work that holds the GIL, which is what limits a machine of many cores."""

import functools
import resource
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import packtool
from packtool.images import jpeg
from packtool.kernel import _native
from packtool.storage.place import Place
from packtool.write.convert.spool import Spool
from scripts.benchmark.pipelines import reader
from scripts.benchmark.setting import BATCH, drain, epochs_of, table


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


def _shares_of_reading(pack: Path, batch_size: int, epochs: int) -> tuple[float, float]:
    """Of an epoch's CPU time: what lies outside the kernel, and what is left with the kernel's calls taken out."""
    with reader(pack, "random32", batch_size=batch_size, threads=1) as batches:
        drain(batches)
        start = time.process_time()
        outside = _share_outside(
            epochs_of(batches, epochs), (_native, "render"), (_native, "read_ahead"), (_native, "resized_crop_boxes")
        )
        whole = (time.process_time() - start) / epochs
        with mock.patch.multiple(_native, render=lambda *arguments: None, read_ahead=lambda *arguments: None):
            drain(batches)
            start = time.process_time()
            epochs_of(batches, 20)()
            return outside, (time.process_time() - start) / 20 / whole


def _reading(work: Path) -> list[list[str]]:
    rows = []
    for store, sizes, epochs in (("raw", (BATCH, 256), 5), ("jpeg", (256,), 1)):
        packtool.convert("imagenet", work / "images.rec", work / "pack", store=store, quiet=True)
        for size in sizes:
            runs = [_shares_of_reading(work / "pack", size, epochs) for _ in range(3)]
            outside, alone = map(statistics.median, zip(*runs, strict=True))
            what = f"random resized crop, batch {size}, {store}"
            rows.append([what, f"{outside:.2%}", f"outside the kernel; with its calls left out, {alone:.2%}"])
        shutil.rmtree(work / "pack")
    return rows


def _converting(work: Path) -> list[list[str]]:
    convert = functools.partial(packtool.convert, "imagenet", work / "images.rec", work / "pack", quiet=True)
    before = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    convert(workers=16)
    after = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    own, children = (sum(new[:2]) - sum(old[:2]) for new, old in zip(after, before, strict=True))
    shutil.rmtree(work / "pack")
    free = [
        (_native, "render"),
        (jpeg._turbo(), "_TurboJPEG__decompress"),
        (Place, "read"),
        (Spool, "write"),
        (Spool, "finish"),
    ]
    share = _share_outside(functools.partial(convert, workers=1), *free)
    shutil.rmtree(work / "pack")
    return [
        ["converting, 16 workers", f"{own / (own + children):.1%}", "in the parent process"],
        ["converting, in each process of up to 8 workers", f"{share:.1%}", "outside the decoder, kernel and files"],
    ]


def report(work: Path) -> str:
    return table(["work", "serial share", "CPU time"], _reading(work) + _converting(work))
