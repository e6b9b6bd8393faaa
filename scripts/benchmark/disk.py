"""Reading from a cold disk, and reading a pack of twice the memory that the process may use."""

import contextlib
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import packtool
from packtool.pack.pack import Pack
from scripts.benchmark.pipelines import first_epoch_seconds, reader
from scripts.benchmark.setting import bytes_in, drain, drop_from_cache, ratio_row, ratio_table, seconds_of

_ROUNDS, _PREADS = 7, 16
_PREADS_NAME = f"{_PREADS} parallel `pread`s"


def _pread_seconds(pack: Path) -> float:
    """Every sample in a random order, into a buffer that stays in the CPU's cache."""
    opened = Pack(pack, images=False)
    spans = opened.locate(np.random.permutation(opened.samples)).tolist()

    def read_some(first: int) -> None:
        buffer = memoryview(bytearray(4 << 20))
        for shard, offset, length in spans[first::_PREADS]:
            os.preadv(files[shard].fileno(), [buffer[:length]], offset)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(_PREADS) as pool:
        files = [stack.enter_context((pack / shard.file.name).open("rb")) for shard in opened.manifest.image.shards]
        return seconds_of(lambda: list(pool.map(read_some, range(_PREADS))))


def _cold_turns(packs: Path, actions: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds + 1):
        for name, action in actions.items():
            drop_from_cache(packs)
            times[name].append(action())
    return {name: each[1:] for name, each in times.items()}


def _cold(packs: Path) -> list[list[str]]:
    raw = packs / "raw"
    of_raw = {
        "centre crop": lambda: first_epoch_seconds(raw, "centre32"),
        "random resized crop": lambda: first_epoch_seconds(raw, "random32"),
        "random resized crop, `shuffle_window=2`": lambda: first_epoch_seconds(raw, "random32", shuffle_window=2),
    }
    of_others = {
        "compact": lambda: first_epoch_seconds(packs / "compact", "random32"),
        "JPEG": lambda: first_epoch_seconds(packs / "jpeg", "random32"),
    }
    times = _cold_turns(packs, {"preads": lambda: _pread_seconds(raw), **of_raw, **of_others}, _ROUNDS)
    preads = f"{_PREADS_NAME}, at {bytes_in(raw) / statistics.median(times['preads']) / 1e9:.1f} GB/s"
    return [
        *(ratio_row(f"cold raw pack, {name}", times[name], preads, times["preads"]) for name in of_raw),
        *(
            ratio_row(f"cold {name} pack, random resized crop", times[name], "raw", times["random resized crop"])
            for name in of_others
        ),
    ]


def _own_memory_cgroup() -> Path | None:
    """Only version 1 lets a cgroup that has processes have a child with a limit."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "memory" and os.access(folder := Path(f"/sys/fs/cgroup/memory{path}"), os.W_OK):
            return folder
    return None


@contextlib.contextmanager
def _limited_process(parent: Path, memory_bytes: int) -> Iterator[ProcessPoolExecutor]:
    """One process, in a new cgroup inside ours. The limit counts its page cache."""
    (cgroup := parent / f"packtool-benchmark-{os.getpid()}").mkdir()
    try:
        (cgroup / "memory.limit_in_bytes").write_text(str(memory_bytes))
        join = (cgroup / "cgroup.procs").write_text  # 0 names the process that writes it
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), join, ("0",)) as process:
            yield process
    finally:
        cgroup.rmdir()


def _second_epoch_seconds(pack: Path) -> float:
    with reader(pack, "random32") as batches:
        drain(batches)
        start = time.perf_counter()
        drain(batches)
        return time.perf_counter() - start


def _second_preads_seconds(pack: Path) -> float:
    _pread_seconds(pack)
    return _pread_seconds(pack)


def _in_half_the_memory(packs: Path) -> dict[str, list[float]]:
    """Second epochs, by when the memory is full."""
    actions = {
        "preads": lambda: _second_preads_seconds(packs / "raw"),
        "raw": lambda: _second_epoch_seconds(packs / "raw"),
        "compact": lambda: _second_epoch_seconds(packs / "compact"),
    }
    return _cold_turns(packs, actions, 5)


def _past_memory(packs: Path) -> list[list[str]]:
    if not (cgroup := _own_memory_cgroup()):
        return [["a pack of twice the memory: no cgroup can be made here", "", "", ""]]
    with _limited_process(cgroup, bytes_in(packs / "raw") // 2) as process:
        times = process.submit(_in_half_the_memory, packs).result()
    return [
        ratio_row("raw pack of twice the memory, random resized crop", times["raw"], _PREADS_NAME, times["preads"]),
        ratio_row("compact pack of the same images, in the same memory", times["compact"], "raw", times["raw"]),
    ]


def report(work: Path) -> str:
    packs = work / "disk"
    for store in ("raw", "compact", "jpeg"):
        packtool.convert("imagenet", work / "images.rec", packs / store, store=store, shuffle=0, quiet=True)
    rows = _cold(packs) + _past_memory(packs)
    shutil.rmtree(packs)
    return ratio_table(rows)
