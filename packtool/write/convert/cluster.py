"""The Ray engine: one Ray task for each shard. Ray places them, and runs one again if its node dies."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from packtool.errors import PacktoolError, StorageError, printable
from packtool.pack.folders import UNFINISHED
from packtool.storage.place import Place
from packtool.write.convert.processes import THREADS_PER_PROCESS
from packtool.write.convert.shards import Job, Progress, Task, convert_shards

_RETRIES = 8


def _convert(job: Job, number: int, threads: int, out: Place) -> PacktoolError | None:
    """An error is returned, so that it arrives without Ray's traceback around it."""
    try:
        if not (out / UNFINISHED).is_file():
            raise StorageError(
                f"A Ray node can't see {out}. SRC and OUT must be on a shared folder or in object storage."
            )
        convert_shards([(job, number)], threads, int)
    except PacktoolError as error:
        return error
    return None


def run(tasks: Sequence[Task], out: Place, address: str | None, workers: int | None, progress: Progress) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not address:  # Ray's name for staying on loopback, on any system
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError:
        raise PacktoolError("--engine ray needs packtool's ray extra, or pip install ray.") from None
    is_ours = not ray.is_initialized()
    if is_ours:
        local: dict[str, Any] = {} if address else {"include_dashboard": False, "num_cpus": workers}
        try:
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)
        except (OSError, RuntimeError, ValueError) as error:
            raise PacktoolError(
                f"Ray at {printable(address or 'this machine')} can't be reached: {printable(error)}"
            ) from None
    try:
        _run(ray, tasks, out, workers, progress)
    except ray.exceptions.RayError as error:
        raise PacktoolError(
            f"Ray gave up on a shard: {printable(str(error).strip().splitlines()[-1])} Run the command again."
        ) from None
    finally:
        if is_ours:
            ray.shutdown()


def _run(ray: Any, tasks: Sequence[Task], out: Place, workers: int | None, progress: Progress) -> None:
    cores = [
        int(node["Resources"]["CPU"]) for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
    ]
    threads = max(min((workers or sum(cores)) // len(tasks), min(cores, default=1), THREADS_PER_PROCESS), 1)
    remote = ray.remote(num_cpus=threads, max_retries=_RETRIES)(_convert)
    jobs = {job: ray.put(job) for job in {job for job, _ in tasks}}
    most, waiting = max(workers // threads, 1) if workers else 4096, list(reversed(tasks))
    running: dict[Any, int] = {}
    try:
        while waiting or running:
            while waiting and len(running) < most:
                job, number = waiting.pop()
                running[remote.remote(jobs[job], number, threads, out)] = job.expected_samples(number)
            (done,), _ = ray.wait(list(running))
            count = running.pop(done)
            if error := ray.get(done):
                raise error
            progress(count)
    finally:
        for each in running:
            ray.cancel(each, force=True)
        if running:  # none may write after the lock on OUT is let go
            ray.wait(list(running), num_returns=len(running), timeout=30)
