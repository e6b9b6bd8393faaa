"""A pool of threads, and its tasks.

Nobody has to stop them: a task runs only while someone holds it, and threads end with their pool. No Python runs when
any of this is dropped, because a Ctrl-C that arrives in a finalizer is lost.
"""

import atexit
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from packtool.errors import OptionError, PacktoolError
from packtool.thread_limit import raise_if_thread_limit

T = TypeVar("T")
_IDLE_SECONDS = 1.0


class Task(Generic[T]):
    """Its parts may run on several threads at once. The last of them to end calls `finish`."""

    def __init__(self, parts: Sequence[Callable[[], object]], finish: Callable[[], T]) -> None:
        self.parts, self._finish = parts or [lambda: None], finish
        self._left = list(range(len(self.parts)))
        self.error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self, part: int) -> None:
        self._attempt(self.parts[part])
        if self._left.pop() == 0:  # a countdown that needs no lock
            self._result: T = self._attempt(self._finish)
            del self.parts, self._finish
            self._running.release()

    def _attempt(self, call: Callable[[], object]) -> Any:
        try:
            return None if self.error else call()
        except BaseException as error:
            self.error = error
            return None

    def result(self, threads: "ThreadPool") -> T:
        """Wait for what `finish` gave, or raise what the work raised."""
        while not self._running.acquire(timeout=0.2):  # in slices, because Windows can't interrupt a wait
            if threads.stopped.is_set():
                raise OptionError("This Reader is closed.")
        self._running.release()
        if isinstance(self.error, MemoryError):
            raise PacktoolError(
                "There is not enough memory for the next batch. Make batch_size, prefetch or the images smaller."
            ) from self.error
        if self.error:
            raise self.error
        return self._result


class _Worker(threading.Thread):
    """A daemon, so that a transform that never returns can't keep the interpreter from ending."""

    def __init__(self, pool: "ThreadPool", when_idle: Callable[[], object]) -> None:
        super().__init__(name="packtool", daemon=True)
        self.inbox, self.stopped, self._when_idle = pool.inbox, pool.stopped, when_idle
        self._pool = weakref.ref(pool, pool.inbox.put)  # when the pool is dropped, this arrives in place of a task

    def run(self) -> None:
        while not self.stopped.is_set():
            try:
                item = self.inbox.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                self._when_idle()
                continue
            if not isinstance(item, tuple) or self.stopped.is_set():
                return
            task_reference, part = item
            if task := task_reference():
                task.run(part)
                del task


class ThreadPool:
    def __init__(self, count: int, when_idle: Callable[[], object] = lambda: None) -> None:
        self.inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.stopped = threading.Event()
        try:
            for _ in range(count):
                _Worker(self, when_idle).start()
        except RuntimeError as error:
            raise_if_thread_limit(error)
            raise

    def submit(self, task: Task[T]) -> Task[T]:
        for part in range(len(task.parts)):
            self.inbox.put((weakref.ref(task), part))
        return task


@atexit.register  # a daemon thread that comes back from C++ while the interpreter shuts down would abort it
def stop(*pools: ThreadPool) -> None:
    """Stop these pools, or else all of them, and wait a moment for what is running."""
    workers = [each for each in threading.enumerate() if isinstance(each, _Worker)]
    workers = [each for each in workers if not pools or each.inbox in [pool.inbox for pool in pools]]
    for worker in workers:
        worker.stopped.set()
        worker.inbox.put(None)
    deadline = time.monotonic() + 0.7
    for worker in workers:
        if worker is not threading.current_thread():
            worker.join(max(deadline - time.monotonic(), 0))
