"""Patches of pairs, RGB with depth, and buckets, against DataLoaders. And what a patch takes from a cold disk."""

import functools
import statistics
from pathlib import Path

import numpy as np

import packtool
from scripts.benchmark import pairs_files as files
from scripts.benchmark import pairs_loaders as loaders
from scripts.benchmark.masks_and_bands import Rates, Row, measure_row
from scripts.benchmark.setting import drain, drop_from_cache, table

ROWS = {
    "patches": Row("patches of 48 and 192, flips and a transpose", 20, 16, files.write_pairs, loaders.PATCHES),
    "depth": Row("RGB and 16-bit depth, 480 x 640: crop, flip, jitter", 10, 16, files.write_depth, loaders.DEPTH),
    "buckets": Row("buckets of 1,024 x 1,024 area, flip", 10, 4, files.write_photos, loaders.BUCKETS, shapes_vary=True),
    "fixed": Row(
        "the same, on photos of 3:2 and 2:3", 10, 4, functools.partial(files.write_photos, aspects=(3 / 2,)),
        loaders.ONE_ASPECT, shapes_vary=True,
    ),
}  # fmt: skip
_OWN_TARGETS = {"a DataLoader on arrays in memory": 3, loaders.FIXED_SHAPE: 0.9}
_COLD, _COLD_PAIRS = "cold", 48


def _bytes_read() -> int:
    lines = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(lines["read_bytes"])


def _cold_patches(folder: Path) -> Rates:
    """For each store: the bytes that one patch of each pair takes from the disk, those of its rows, and the pair's."""
    found = {}
    for store, pixel_bytes in ("raw", 3), ("compact", 60 / 64):
        files.write_pairs(folder / store / "source", pack := folder / store / "pack", _COLD_PAIRS, store)
        drop_from_cache(pack)
        batches = np.random.default_rng(0).permutation(_COLD_PAIRS).reshape(-1, 8)  # so that no second epoch begins
        reader, before = packtool.Reader(pack, batch_sampler=batches, augment=loaders.PATCH_STEPS), _bytes_read()
        drain(reader)
        found[store] = [
            (_bytes_read() - before) / _COLD_PAIRS,
            (192 * 2040 + 48 * 510) * pixel_bytes,
            (1356 * 2040 + 339 * 510) * pixel_bytes,
        ]
    return found


def measure(work: Path, names: list[str]) -> dict[str, Rates]:
    found = {name: measure_row(name, row, work / name) for name, row in ROWS.items() if name in names or not names}
    return found | ({_COLD: _cold_patches(work / _COLD)} if _COLD in names or not names else {})


def report(found: dict[str, Rates]) -> str:
    rows = []
    for name, rates in ((name, each) for name, each in found.items() if name in ROWS):
        for at, (other, theirs) in enumerate(list(rates.items())[1:]):
            ratios = [own / each for own, each in zip(rates["packtool"], theirs, strict=True)]
            ours = [ROWS[name].words, f"{statistics.median(rates['packtool']):,.0f}"] if not at else ["", ""]
            speed = f"{statistics.median(ratios):.3g} x", f"{min(ratios):.3g} to {max(ratios):.3g}"
            target = _OWN_TARGETS.get(other, ROWS[name].target)
            rows.append([*ours, other, f"{statistics.median(theirs):,.0f}", *speed, f"{target} x"])
    cold = ([store, *(f"{each / 1e6:.2f}" for each in sizes)] for store, sizes in found.get(_COLD, {}).items())
    speeds = table(["samples a second", "packtool", "against", "its rate", "speed", "range", "target"], rows)
    return f"{speeds}\n\n{table(['MB for a patch, from a cold disk', 'read', 'its rows', 'the whole pair'], cold)}"
