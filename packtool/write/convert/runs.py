"""Work on samples from several threads, with the results in order and little held in memory."""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
RUN_BYTES = 4 << 20
MOST_RUN_BYTES = 3 * RUN_BYTES
_AHEAD_BYTES = 96 << 20


def in_order(calls: Iterable[Callable[[], T]], threads: int) -> Generator[T, None, None]:
    """The calls' results, which must be small. Only a few are worked out ahead."""
    pool, waiting = ThreadPoolExecutor(threads, "packtool"), collections.deque[Future[T]]()
    try:
        for call in calls:
            waiting.append(pool.submit(call))
            if len(waiting) > 2 * threads + 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_length(count: int, sample_bytes: float, threads: int, longest: int) -> int:
    """Long enough to be worth a task, and short enough to keep every thread busy with `count` samples."""
    return max(min(int(RUN_BYTES / sample_bytes), longest, count // (4 * threads)), 1)


def cut(positions: Any, sample_bytes: float, threads: int, longest: int) -> list[Any]:
    size = run_length(len(positions), sample_bytes, threads, longest)
    return [positions[first : first + size] for first in range(0, len(positions), size)]


class Outcome(NamedTuple):
    """A run's work stops before the sample that takes it past MOST_RUN_BYTES. `rest` begins with that sample, and
    `sample_bytes` is its size."""

    result: Any
    rest: range
    sample_bytes: float


@dataclass
class Run:
    work: Callable[[range], Outcome]
    positions: range
    sample_bytes: float  # as expected
    future: "Future[Outcome] | None" = None


def results_of(runs: Iterable[Run], threads: int) -> Generator[Any, None, None]:
    """As `in_order`, for results as large as images. What a run leaves undone is cut into shorter runs."""
    pool, coming, waiting = ThreadPoolExecutor(threads, "packtool"), iter(runs), collections.deque[Run]()
    most = 2 * threads + 3
    try:
        while True:
            waiting.extend(itertools.islice(coming, max(most - len(waiting), 0)))
            if not waiting:
                return
            ahead_bytes = 0.0
            for count, run in enumerate(itertools.islice(waiting, most)):
                ahead_bytes += len(run.positions) * run.sample_bytes
                if count >= threads and ahead_bytes > _AHEAD_BYTES:
                    break
                run.future = run.future or pool.submit(run.work, run.positions)
            run = waiting.popleft()
            assert run.future
            result, rest, sample_bytes = run.future.result()
            run.future = None
            shorter = cut(rest, max(sample_bytes, run.sample_bytes), threads, len(run.positions))
            waiting.extendleft(Run(run.work, positions, sample_bytes) for positions in reversed(shorter))
            yield result
            del result
    finally:
        pool.shutdown(cancel_futures=True)
