"""A pool of threads. They wait inside the kernel, where they draw its jobs, and come out only for a task in Python.

Nobody has to stop them: a task runs only while someone holds it, and threads end with their pool. No Python runs when
any of this is dropped, because a Ctrl-C that arrives in a finalizer is lost.
"""

import atexit
import functools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from packtool import kernel
from packtool.errors import OptionError
from packtool.thread_limit import raise_if_thread_limit

T = TypeVar("T")
_IDLE_SECONDS = 1.0
_WAITING_SECONDS = 0.2  # at a time, because Windows can't interrupt a wait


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

    @property
    def has_succeeded(self) -> bool:
        return not self._running.locked() and not self.error

    def result(self, threads: "ThreadPool") -> T:
        """Wait for what `finish` gave, or raise what the work raised."""
        while self._running.locked():
            if self._running.acquire(timeout=_WAITING_SECONDS):
                self._running.release()
            else:
                threads.check_open()
        if self.error:
            raise self.error
        return self._result


class _Worker(threading.Thread):
    """A daemon, so that a transform that never returns can't keep the interpreter from ending."""

    def __init__(self, pool: "ThreadPool", when_idle: Callable[[], object]) -> None:
        super().__init__(name="packtool", daemon=True)
        self.inbox, self.stopped, self._when_idle = pool.inbox, pool.stopped, when_idle
        self._pool = weakref.ref(pool, functools.partial(kernel.native.close, pool.inbox))

    def run(self) -> None:
        while item := kernel.native.serve(self.inbox, kernel.scratch(), _IDLE_SECONDS):
            if not isinstance(item, tuple):
                self._when_idle()
            elif task := item[0]():
                task.run(item[1])
                del task


class ThreadPool:
    def __init__(self, count: int, when_idle: Callable[[], object] = lambda: None) -> None:
        self.inbox, self.stopped = kernel.native.inbox(), threading.Event()
        try:
            for _ in range(count):
                _Worker(self, when_idle).start()
        except RuntimeError as error:
            raise_if_thread_limit(error)
            raise

    def submit(self, task: Task[T]) -> Task[T]:
        for part in range(len(task.parts)):
            kernel.native.put(self.inbox, (weakref.ref(task), part))
        return task

    def wait(self, job: object, helps: bool) -> bool:
        """For a kernel.Drawing that was started here. Gives whether it has read from a disk."""
        scratch = kernel.scratch() if helps else None
        while (has_read := kernel.checked(kernel.native.wait, job, scratch, _WAITING_SECONDS)) is None:
            self.check_open()
        return has_read

    def check_open(self) -> None:
        if self.stopped.is_set():
            raise OptionError("This Reader is closed.")


@atexit.register  # a daemon thread that comes back from C++ while the interpreter shuts down would abort it
def stop(*pools: ThreadPool) -> None:
    """Stop these pools, or else all of them, and wait a moment for what is running."""
    workers = [each for each in threading.enumerate() if isinstance(each, _Worker)]
    workers = [each for each in workers if not pools or each.inbox in [pool.inbox for pool in pools]]
    for worker in workers:
        worker.stopped.set()
        kernel.native.close(worker.inbox)
    deadline = time.monotonic() + 0.7
    for worker in workers:
        if worker is not threading.current_thread():
            worker.join(max(deadline - time.monotonic(), 0))
