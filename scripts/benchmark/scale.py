"""How time and memory grow: converting 10 times the images, and opening a pack of 14 million."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import packtool
from packtool.pack import manifest
from packtool.pack.encoding import encode
from packtool.pack.folders import manifest_at
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.storage.place import Place
from packtool.write.classes import Classes
from packtool.write.commit.draft import Draft, commit
from packtool.write.convert import chunks
from packtool.write.convert.receipt import Receipt
from packtool.write.convert.shards import ShardWriter
from scripts.benchmark.compare import run_watched
from scripts.benchmark.setting import originals, seconds_of, table

_SHARDS, _EACH = 14_000, 1000
_OPENING = """
import sys, time, numpy, packtool
def private():
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("RssAnon"))
before, start = private(), time.perf_counter()
batches = iter(packtool.Reader(sys.argv[1], 256, shuffle=True, crop=1))
next(batches)
print(time.perf_counter() - start, private() - before)
"""


def _conversion(work: Path, count: int) -> list[str]:
    files = originals()
    for index in range(count):
        (folder := work / "many" / f"{index % 500:03d}").mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.jpg").symlink_to(files[index % 500])
    command, peaks = (
        [
            sys.executable,
            "-m",
            "packtool",
            "convert",
            "imagenet",
            str(work / "many"),
            str(work / "out"),
            "--resize",
            "64",
        ],
        [],
    )
    seconds = seconds_of(lambda: peaks.append(run_watched(command, work / "log.txt")))
    shutil.rmtree(work / "many")
    shutil.rmtree(work / "out")
    return [f"converting {count:,} files at `--resize 64`", f"{seconds:.1f} s", f"{peaks[0] / 1e6:.0f} MB"]


def write_large_pack(folder: Path) -> None:
    """Images of one or two pixels, so that it has the index of a pack of mixed sizes. Shards are made whole."""
    with packtool.Writer(folder) as writer:
        writer.add(np.zeros((1, 1, 3), np.uint8))
    small, place = manifest_at(Place(str(folder))), Place(str(folder))
    sizes = np.c_[np.ones(_EACH), np.arange(_EACH) % 2 + 1].astype(np.int32)
    columns = {
        "label": chunks.fixed(np.arange(_EACH)),
        "name": chunks.chunk_of([f"n01440764/n01440764_{number}.JPEG" for number in range(_EACH)]),
        chunks.SIZES: chunks.fixed(sizes),
        chunks.DIGESTS: chunks.fixed(np.zeros(_EACH, np.uint64)),
    }
    images = [np.zeros(3 * width, np.uint8) for width in sizes[:, 1]]
    for number in range(_SHARDS):
        (writer := ShardWriter(place, number, "uint8", math.inf)).write(images)
        writer.finish([Receipt(_EACH, columns)], "")
    draft = Draft(place, _SHARDS, small.recipe, Classes(), small.origin, detection=False)
    whole = commit(draft, Report(place, SourceOptions()))
    (folder / manifest.MANIFEST).write_bytes(encode(whole))


def report(work: Path) -> str:
    rows = [_conversion(work, 10_000), _conversion(work, 100_000)]
    write_large_pack(work / "large")
    seconds, size = map(float, subprocess.check_output([sys.executable, "-c", _OPENING, work / "large"]).split())
    shutil.rmtree(work / "large")
    samples = _SHARDS * _EACH
    rows.append(
        [
            f"opening {samples:,} samples in {_SHARDS:,} shards, to a shuffled batch",
            f"{seconds:.1f} s",
            f"{size / samples:.0f} bytes a sample",
        ]
    )
    return table(["work", "time", "private memory"], rows)
