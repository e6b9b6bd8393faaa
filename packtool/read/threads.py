"""Background work that nobody has to stop: a task runs only while someone holds it, and threads end with their pool."""

import atexit
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from packtool.errors import OptionError, PacktoolError, thread_limit_named

T = TypeVar("T")
_pools: "weakref.WeakSet[Threads]" = weakref.WeakSet()


class Task(Generic[T]):
    """`work(part)` is called once for each part, from any thread. Then the last to end calls `finish()`."""

    def __init__(self, finish: Callable[[], T], work: Callable[[int], object] | None = None, parts: int = 1) -> None:
        self.parts = parts
        self.stopped: threading.Event | None = None
        self._steps: tuple[Callable[[int], object] | None, Callable[[], T]] | None = work, finish
        self._left = list(range(parts))
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self, part: int) -> None:
        assert self._steps is not None
        if self._steps[0]:
            self._guard(self._steps[0], part)
        if self._left.pop() == 0:
            self._result: T = self._guard(self._steps[1])
            self._steps = None
            self._running.release()

    def _guard(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return None if self._error else call(*arguments)
        except BaseException as error:
            self._error = error
            return None

    @property
    def has_failed(self) -> bool:
        return self._error is not None

    def result(self) -> T:
        """Wait for the result, or raise what the work raised."""
        while self._steps is not None:
            if self._running.acquire(timeout=0.2):  # in slices, because Windows can't interrupt a wait
                self._running.release()
            elif self.stopped and self.stopped.is_set():
                raise OptionError("This Reader is closed.")
        if self._error:
            raise self._error
        return self._result


class Threads:
    """They are daemons, so that a transform that never returns can't keep the interpreter from ending."""

    def __init__(self, count: int) -> None:
        self._queue: queue.SimpleQueue[tuple[weakref.ref[Task[Any]], int] | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        arguments = self._queue, self._stopped
        self._threads = [threading.Thread(None, _serve, "packtool", arguments, daemon=True) for _ in range(count)]
        self._stop = weakref.finalize(self, self._queue.put, None)
        self._stop.atexit = False
        _pools.add(self)
        try:
            with thread_limit_named():
                for thread in self._threads:
                    thread.start()
        except PacktoolError:
            self._threads = [thread for thread in self._threads if thread.ident]
            self.close(0)
            raise

    def submit(self, task: Task[T]) -> Task[T]:
        held, task.stopped = weakref.ref(task), self._stopped
        for part in range(task.parts):
            self._queue.put((held, part))
        return task

    def close(self, deadline: float) -> None:
        """Start nothing more, and wait for what is running until `deadline` on the monotonic clock."""
        self._stopped.set()
        self._stop()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


def _serve(tasks: "queue.SimpleQueue[tuple[weakref.ref[Task[Any]], int] | None]", stopped: threading.Event) -> None:
    while (item := tasks.get()) and not stopped.is_set():
        if task := item[0]():
            task.run(item[1])
            del task
    tasks.put(None)


@atexit.register
def _close_all() -> None:
    """A daemon thread that comes back from C++ while the interpreter shuts down aborts it, so let them end first."""
    deadline, pools = time.monotonic() + 0.7, list(_pools)
    for pool in pools:
        pool.close(0)
    for pool in pools:
        pool.close(deadline)
