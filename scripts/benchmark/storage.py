"""Reading from a cold disk, and from an S3 server on loopback."""

import contextlib
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import packtool
from packtool.pack.opened import Pack
from scripts.benchmark.pipelines import reader
from scripts.benchmark.setting import IMAGES, drain, drop_from_cache, load_into_cache, medians, seconds_of, table
from scripts.s3_server import Server

_ROUNDS = 3


def _row(work: str, ours: float, against: str, theirs: float) -> list[str]:
    return [work, f"{IMAGES / ours:,.0f}", f"{against}: {IMAGES / theirs:,.0f}", f"{theirs / ours:.0%}"]


def _epoch(path: Path | str, work: str = "centre32", **options: object) -> float:
    """Seconds from opening the pack to its last batch."""
    start = time.perf_counter()
    with reader(path, work, **options) as batches:
        drain(batches)
        return time.perf_counter() - start


def _cold(pack: Path) -> list[list[str]]:
    opened = Pack(pack, images=False)
    files = [os.open(pack / shard.file.name, os.O_RDONLY) for shard in opened.manifest.image.shards]
    spans = opened.locate(np.random.permutation(IMAGES)).tolist()

    def preads() -> None:
        def some(first: int) -> None:
            buffer = memoryview(bytearray(4 << 20))
            for shard, offset, length in spans[first::16]:
                os.preadv(files[shard], [buffer[:length]], offset)

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(some, range(16)))

    actions = {
        "preads": lambda: seconds_of(preads),
        "centre crop": lambda: _epoch(pack),
        "random resized crop": lambda: _epoch(pack, "random32"),
        "centre crop, `shuffle_window=2`": lambda: _epoch(pack, shuffle_window=2),
    }
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(2 * _ROUNDS - 1):
        for name, action in actions.items():
            drop_from_cache(pack)
            times[name].append(action())
    seconds = {name: statistics.median(each) for name, each in times.items()}
    for file in files:
        os.close(file)
    theirs = seconds.pop("preads")
    return [_row(f"cold disk, {name}", ours, "16 parallel `pread`s", theirs) for name, ours in seconds.items()]


@contextlib.contextmanager
def serving(work: Path, pack: Path) -> Iterator[Any]:
    """Runs an S3 server that has the pack at s3://packs/images, and gives its file system."""
    (work / "server").mkdir()
    with Server(work / "server") as server:
        os.environ.update(server.environment())
        files = server.files()
        files.mkdir("packs")
        for file in pack.iterdir():
            files.put_file(str(file), f"s3://packs/images/{file.name}")
        yield files
    shutil.rmtree(work / "server")


def _remote(work: Path, pack: Path) -> list[list[str]]:
    with serving(work, pack) as files:
        cache, url = work / "cache", "s3://packs/images"

        def clear() -> None:
            shutil.rmtree(cache, ignore_errors=True)
            cache.mkdir()
            os.sync()

        def download() -> None:
            shards = [file.name for file in pack.glob("image-0????-*")]
            files.get([f"{url}/{name}" for name in shards], [str(cache / name) for name in shards], batch_size=8)

        first = medians(_ROUNDS, clear=clear, download=download, again=clear, ours=lambda: _epoch(url, cache_dir=cache))
        load_into_cache(pack)
        cached, local = reader(url, "centre32", cache_dir=cache), reader(pack, "centre32")
        later = medians(15, cached=lambda: drain(cached), local=lambda: drain(local))
        cached.close()
    shutil.rmtree(cache)
    return [
        _row("S3, first epoch", first["ours"], "downloading alone", first["download"]),
        _row("S3, later epochs", later["cached"], "a local pack", later["local"]),
    ]


def report(work: Path) -> str:
    packtool.convert("imagenet", work / "images.rec", pack := work / "pack", shuffle=0, quiet=True)
    rows = _cold(pack) + (
        _remote(work, pack) if shutil.which("weed") else [["S3: `weed` is not on the PATH", "", "", ""]]
    )
    shutil.rmtree(pack)
    return table(["images a second", "packtool", "against", "ratio"], rows)
