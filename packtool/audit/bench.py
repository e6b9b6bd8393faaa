"""`packtool bench`: how fast a pack reads on this machine, and what holds it back."""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool import kernel
from packtool.amounts import counted, format_bytes
from packtool.audit import step_times
from packtool.errors import OptionError
from packtool.machine import usable_cores
from packtool.pack.folders import manifest_at
from packtool.read.reader import Reader
from packtool.storage.place import Place

_LEAST_SECONDS = 0.5


@dataclass(frozen=True)
class Trial:
    """`iterations` are measured, after `warmup` others. `most_batches` cuts each epoch short."""

    warmup: int
    iterations: int
    most_batches: int | None
    step_seconds: float
    is_cold: bool


def drop_from_cache(folder: Place) -> None:
    """Pages that some process has mapped stay."""
    if sys.platform != "linux" or folder.is_remote:
        raise OptionError("--cold needs a local pack on Linux. For object storage, use an empty cache folder.")
    for shard in manifest_at(folder).image.shards:
        with (folder / shard.file.name).open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _memory(name: str) -> int | None:
    try:
        with open("/proc/self/status") as file:
            return next((int(line.split()[1]) * 1024 for line in file if line.startswith(name)), None)
    except OSError:
        return None


def _cpu_seconds() -> float:
    """With those of foreign steps' workers, which end with each epoch."""
    return time.process_time() + os.times().children_user + os.times().children_system


def _disk_bytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512


def measure(folder: Place, open_reader: Callable[[], Reader], threads: int | None, trial: Trial) -> dict[str, Any]:
    """A small pack's epochs would come straight from the prefetch, so one measurement runs as many as fill a while."""
    reader, first_seconds, rates, waits, peak = None, None, [], [], 0
    images = disk_bytes = 0
    seconds = cpu_seconds = 0.0
    for iteration in range(trial.warmup + trial.iterations):
        if trial.is_cold:
            if reader:
                reader.close()
            reader = None
            drop_from_cache(folder)
        opened = time.perf_counter()
        reader = reader or open_reader()
        count, own_waits, cpu_start, disk_start = 0, list[float](), _cpu_seconds(), _disk_bytes()
        start = asked = sampled = time.perf_counter()
        while not count or (not trial.is_cold and asked - start < _LEAST_SECONDS):
            for batch in itertools.islice(reader, trial.most_batches):
                now = time.perf_counter()
                own_waits.append(now - asked)
                first_seconds = first_seconds or now - opened
                count += len(batch[0][0] if reader._settings.augmentation.are_views_listed else batch[0])
                if now - sampled > 0.05 or not peak:
                    peak, sampled = max(peak, _memory("RssAnon") or 0), now
                if trial.step_seconds:
                    time.sleep(trial.step_seconds)
                asked = time.perf_counter()
        if iteration >= trial.warmup:
            rates.append(count / (asked - start))
            waits += own_waits
            images, seconds = images + count, seconds + asked - start
            cpu_seconds += _cpu_seconds() - cpu_start
            disk_bytes += _disk_bytes() - disk_start
    assert reader
    reader.close()
    augmentation = reader._settings.augmentation
    busy, waiting = cpu_seconds / seconds / min(threads or usable_cores(), usable_cores()), sum(waits) / seconds
    is_reading = folder.is_remote or disk_bytes > 1000 * images or disk_bytes > 50e6 * seconds
    limit = (
        "step"
        if trial.step_seconds and waiting < 0.05
        else "cpu"
        if busy > 0.75 or not is_reading
        else "network"
        if folder.is_remote
        else "disk"
    )
    return {
        "images_per_second": statistics.median(rates),
        "images_per_second_min": min(rates),
        "images_per_second_max": max(rates),
        "first_batch_seconds": first_seconds,
        "wait_median_seconds": statistics.median(waits),
        "wait_p99_seconds": float(np.percentile(waits, 99)),
        "wait_share": waiting,
        "peak_private_bytes": peak or None,
        "cpu_share": busy,
        "disk_bytes_per_second": disk_bytes / seconds,
        "iterations": trial.iterations,
        "threads": threads or usable_cores(),
        "kernel": kernel.chosen_path(),
        "limit": limit,
        "steps": step_times.measure(augmentation) if augmentation.leaves else [],
    }


def text(found: dict[str, Any], has_step: bool) -> list[str]:
    verdicts = {
        "step": "Neither the CPU nor the disk is the limit: the training step is.",
        "cpu": "The CPU is the limit. More threads, float16 or uint8 would be faster.",
        "disk": "The disk is the limit. Try shuffle_window, or a smaller pack: --store compact, or a smaller --resize.",
        "network": "The network or the cache's disk is the limit. Try a larger cache, or --store compact or jpeg.",
    }
    spread = f"{found['images_per_second_min']:,.0f} to {found['images_per_second_max']:,.0f}"
    memory = format_bytes(found["peak_private_bytes"]) if found["peak_private_bytes"] else "not known here"
    waiting = f"{found['wait_share']:.1%} of the time" + (
        "" if has_step else ", with steps that take none (see --step-ms)"
    )
    return [
        f"images a second   {found['images_per_second']:,.0f} (median of {found['iterations']}; {spread})",
        f"first batch       {found['first_batch_seconds'] * 1000:,.1f} ms",
        f"wait for a batch  {found['wait_median_seconds'] * 1000:,.2f} ms median, "
        f"{found['wait_p99_seconds'] * 1000:,.2f} ms at the 99th percentile",
        f"a trainer waits   {waiting}",
        f"peak memory       {memory}, beside the page cache",
        f"CPU and disk      {counted(found['threads'], 'thread')} {found['cpu_share']:.0%} busy ({found['kernel']}), "
        f"{format_bytes(found['disk_bytes_per_second'])} a second from the disk",
        *(step_times.text(found["steps"]) if found["steps"] else []),
        verdicts[found["limit"]],
    ]
