"""Two ways to find the share of some work that holds the GIL."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from packtool.kernel import _native

KERNEL_CALLS = [
    (_native, name)
    for name in (
        "serve", "wait", "render", "draw_masks", "move_rows", "read_ahead", "compress_compact",
        "uniform", "random_bits", "write_ops", "resized_crop_boxes", "iou_crop_boxes",
    )
]  # fmt: skip


@contextlib.contextmanager
def seconds_inside(calls: list[tuple[Any, str]]) -> Iterator[Callable[[], float]]:
    """Gives a clock of the CPU time in these calls. It counts one that is still running, as a Reader's are."""
    ended, running = list[float](), dict[int, float]()

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            if (thread := threading.get_ident()) in running:
                return call(*arguments)
            running[thread] = time.thread_time()
            try:
                return call(*arguments)
            finally:
                ended.append(time.thread_time() - running.pop(thread))

        return run

    def clock() -> float:
        so_far = (time.clock_gettime(time.pthread_getcpuclockid(thread)) - at for thread, at in list(running.items()))
        return sum(so_far) + sum(ended)

    with contextlib.ExitStack() as patches:
        for owner, name in calls:
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        yield clock


def share_outside(action: Callable[[], object], inside: Callable[[], float]) -> float:
    """Of this process's CPU time. NumPy and the system let go of the GIL too, so that is the most that can hold it."""
    before, start = inside(), time.process_time()
    action()
    return 1 - (inside() - before) / (time.process_time() - start)


def beside_a_loop(action: Callable[[], object]) -> tuple[float, float]:
    """The action's seconds beside a thread of pure Python, and the share of them in which that thread could not run."""
    is_over, lost = list[bool](), list[float]()

    def loop() -> None:
        start, own = time.perf_counter(), time.thread_time()
        while not is_over:
            pass
        lost.append(1 - (time.thread_time() - own) / (time.perf_counter() - start))

    (thread := threading.Thread(target=loop)).start()
    start = time.perf_counter()
    action()
    seconds = time.perf_counter() - start
    is_over.append(True)
    thread.join()
    return seconds, lost[0]
