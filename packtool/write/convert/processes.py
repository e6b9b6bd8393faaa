"""The local engine. Threads share one GIL and one writer, so on many cores each few of them get a process."""

import math
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from packtool.workers import started
from packtool.write.convert.shards import Progress, Task, convert_shards

THREADS_PER_PROCESS = 8


def run(tasks: Sequence[Task], workers: int, progress: Progress) -> None:
    rounds = math.ceil(len(tasks) / math.ceil(workers / THREADS_PER_PROCESS))
    count = math.ceil(len(tasks) / rounds) if tasks else 0
    # Each process would hold a compressed or in-memory source of its own.
    if count <= 1 or not sys.executable or any(job.stays_in_process for job, _ in tasks):
        convert_shards(tasks, workers, progress)
        return
    shares, threads = _shares(tasks, count), math.ceil(workers / count)
    with (
        ThreadPoolExecutor(count, "packtool") as callers,
        started(convert_shards, count, "Run the command again.") as call,
    ):
        for each in as_completed([callers.submit(call, share, threads, tell=progress) for share in shares]):
            each.result()


def _shares(tasks: Sequence[Task], count: int) -> list[Sequence[Task]]:
    """Shards are dealt in turn, but in stretches where the source can only be read in order."""
    if any(job.is_in_parts for job, _ in tasks):
        return [tasks[len(tasks) * at // count : len(tasks) * (at + 1) // count] for at in range(count)]
    return [tasks[first::count] for first in range(count)]
