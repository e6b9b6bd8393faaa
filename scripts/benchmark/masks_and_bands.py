"""Class masks, instance masks and 12 bands, against DataLoaders on the original files. Each turn is a fresh process."""

import multiprocessing
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

from scripts.benchmark import masks_and_bands_files as files
from scripts.benchmark import masks_and_bands_loaders as loaders
from scripts.benchmark.setting import bytes_in, keep_freed_memory, load_into_cache, settled_rate, table

Rates = dict[str, list[float]]  # for each library, the samples a second of each of its turns
_ROUNDS = 4


class Row(NamedTuple):
    words: str
    target: int  # how many times as fast as the best peer packtool must be
    batch_size: int
    write: Callable[[Path, Path], None]
    loaders: dict[str, loaders.Loader]
    shapes_vary: bool = False  # from batch to batch, so they are not compared


ROWS = {
    "segmentation": Row(
        "image and mask: random scale, 512 x 512 crop, flip, colour jitter",
        10, 16, files.write_segmentation, loaders.SEGMENTATION,
    ),
    "instances": Row(
        "COCO: `ScaleJitter` to 640, crop, flip; boxes and instance masks",
        8, 8, files.write_instances, loaders.INSTANCES,
    ),
    "bands": Row(
        "12 bands of 16 bits, 224 x 224: random resized crop, flip, normalise",
        8, 32, files.write_bands, loaders.BANDS,
    ),
}  # fmt: skip


_measured: dict[str, Row] = {}  # for a fork to find, since a row can't be pickled


def _shapes_and_dtypes(batch: Any) -> list[str]:
    """A list holds each image's objects. Their count is left out, but it must be the same in every list."""
    lists = [field for field in batch if isinstance(field, list)]
    assert len({tuple(map(len, field)) for field in lists}) <= 1, "the fields have different objects"
    return [
        f"{len(field)} of {sorted({(str(each.dtype), *each.shape[1:]) for each in field})}"
        if isinstance(field, list)
        else f"{field.dtype} {tuple(field.shape)}, strides {field.stride()}"
        for field in batch
    ]


def _turn(name: str, library: str, source: Path, pack: Path) -> tuple[float, list[str]]:
    if not library.startswith("packtool"):
        keep_freed_memory()
        torch.set_num_threads(1)  # its workers have the cores
    row = _measured[name]
    loader = row.loaders[library](source, pack, row.batch_size)
    given = _shapes_and_dtypes(next(iter(loader)))
    return settled_rate(loader, row.batch_size), given


def measure_row(name: str, row: Row, folder: Path) -> Rates:
    _measured[name], source, pack = row, folder / "source", folder / "pack"
    row.write(source, pack)
    os.sync()
    load_into_cache(folder)
    rates: Rates = {library: [] for library in row.loaders}
    given = {}
    for library in list(row.loaders) * _ROUNDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            rate, given[library] = process.submit(_turn, name, library, source, pack).result()
        assert row.shapes_vary or given[library] == given["packtool"], f"{name}: the batches differ: {given}"
        rates[library].append(rate)
    sizes = f"files {bytes_in(source) / 1e6:,.0f} MB, pack {bytes_in(pack) / 1e6:,.0f} MB"
    rounded = {library: list(map(round, each)) for library, each in rates.items()}
    print(name, sizes, given["packtool"], rounded, sep="\n  ", file=sys.stderr, flush=True)
    shutil.rmtree(folder)
    return rates


def measure(work: Path, names: list[str]) -> dict[str, Rates]:
    return {name: measure_row(name, row, work / name) for name, row in ROWS.items() if name in names or not names}


def report(found: dict[str, Rates]) -> str:
    """The speed is the median ratio over the rounds, against the peer whose median rate is the highest."""
    libraries, rows = list(loaders.SEGMENTATION), []
    for name, rates in found.items():
        medians = {library: statistics.median(each) for library, each in rates.items()}
        best = max((library for library in rates if library != "packtool"), key=medians.__getitem__)
        ratios = [ours / theirs for ours, theirs in zip(rates["packtool"], rates[best], strict=True)]
        shown = [f"{medians[library]:,.0f}" if library in medians else "" for library in libraries]
        speed = f"{statistics.median(ratios):.1f} x", f"{min(ratios):.1f} to {max(ratios):.1f}"
        rows.append([ROWS[name].words, *shown, *speed, f"{ROWS[name].target} x"])
    return table(["samples a second", *libraries, "against the best peer", "range", "target"], rows)
