"""Runs one contender's one task in this process, and writes its figures as JSON: contender NAME TASK FOLDER RESULT"""

import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from scripts.benchmark.setting import BATCH, SIDE, seconds_of

CONTENDERS = {
    "packtool": "pipelines.Packtool",
    "packtool, compact": "pipelines.PacktoolCompact",
    "packtool, JPEG": "pipelines.PacktoolJpeg",
    "FFCV": "pipelines.Ffcv",
    "FFCV, JPEG": "pipelines.FfcvJpeg",
    "TurboLoader": "pipelines.TurboLoader",
    "DALI, CPU": "pipelines.Dali",
    "NumPy memmap": "by_hand.Memmap",
    "SPDL": "by_hand.Spdl",
    "h5py": "by_hand.Hdf5",
    "LitData": "by_hand.LitData",
    "WebDataset": "by_hand.WebDataset",
    "Ray Data": "by_hand.RayData",
    "MXNet, JPEG": "pipelines.Mxnet",
    "torchvision, JPEG": "by_hand.Torchvision",
}
_MOST_SECONDS = 3.0


def _cpu_seconds() -> float:
    """Of the whole machine, which does nothing else. Ray's workers come and go."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def _epoch(loader: Any) -> tuple[int, float, float]:
    """The images and seconds of one epoch, or of its first seconds if it is slow; and when its first batch came."""
    images, start, first = 0, time.perf_counter(), 0.0
    for batch in loader:
        if not images:
            first = time.perf_counter()
            assert (batch[0].shape()[0] if callable(batch[0].shape) else batch[0].shape).count(SIDE) == 2
        images += BATCH
        if time.perf_counter() - first > _MOST_SECONDS:
            break
    return images, time.perf_counter() - start, first


def _first_epoch(contender: Any) -> dict[str, float]:
    """From the first batch on, so that no one's start-up counts as slow reading."""
    loader = contender.loader("random32")  # kept, so that the clock stops before it is taken down
    images, _, first = _epoch(loader)
    return {"rate": (images - BATCH) / (time.perf_counter() - first)}


def _read(contender: Any, work: str) -> dict[str, float]:
    start = time.perf_counter()
    if (loader := contender.loader(work)) is None:
        return {}
    _, _, first = _epoch(loader)
    epochs, cpu = list[tuple[int, float, float]](), _cpu_seconds()
    while len(epochs) < 3 or sum(seconds for _, seconds, _ in epochs) < 3:
        epochs.append(_epoch(loader))
    return {
        "rate": statistics.median(images / seconds for images, seconds, _ in epochs),
        "first": first - start,
        "cpu": (_cpu_seconds() - cpu) / sum(images for images, _, _ in epochs) * 1000,
    }


def main(name: str, task: str, folder: str, result: str) -> None:
    module, kind = CONTENDERS[name].split(".")
    contender = getattr(importlib.import_module(f"scripts.benchmark.{module}"), kind)(Path(folder))
    if task == "convert":
        figures = {"seconds": seconds_of(lambda: (contender.convert(), os.sync()))}
    elif task in ("cold", "memory"):
        figures = _first_epoch(contender)
    else:
        figures = _read(contender, task)
    Path(result).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
