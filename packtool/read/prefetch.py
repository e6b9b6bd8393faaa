"""Has threads make batches ahead of the caller.

Nobody has to stop them: a task runs only while someone holds it, and threads end with their pool. No Python runs when
any of this is dropped, because a Ctrl-C that arrives in a finalizer is lost.
"""

import atexit
import collections
import functools
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from packtool.errors import OptionError
from packtool.machine import ranks_sharing_cores, usable_cores
from packtool.read import Delivery, Settings, batches
from packtool.read.schedule import Schedule

_TASK_BYTES, _TASK_SAMPLES = 20 << 20, 8192  # less work than this is not worth waking a thread for
_PART_BYTES = 48 << 20  # a batch is shared among threads in parts so large that their Python hardly counts
_PREFETCH_BYTES, _NEXT_EPOCH_BYTES = 1 << 30, 128 << 20
_IDLE_SECONDS = 1.0


class Task:
    """Its parts may run on several threads at once. The last of them to end calls `finish`."""

    def __init__(self, parts: Sequence[Callable[[], object]], finish: Callable[[], Any]) -> None:
        self.parts, self._finish = parts or [lambda: None], finish
        self._left = list(range(len(self.parts)))
        self.error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self, part: int) -> None:
        self._attempt(self.parts[part])
        if self._left.pop() == 0:  # a countdown that needs no lock
            self._result = self._attempt(self._finish)
            del self.parts, self._finish
            self._running.release()

    def _attempt(self, call: Callable[[], Any]) -> Any:
        try:
            return None if self.error else call()
        except BaseException as error:
            self.error = error
            return None

    def result(self, threads: "ThreadPool") -> Any:
        """Wait for what `finish` gave, or raise what the work raised."""
        while not self._running.acquire(timeout=0.2):  # in slices, because Windows can't interrupt a wait
            if threads.stopped.is_set():
                raise OptionError("This Reader is closed.")
        self._running.release()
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
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.stopped = threading.Event()
        try:
            for _ in range(count):
                _Worker(self, when_idle).start()
        except RuntimeError as error:
            from packtool.thread_limit import raise_if_thread_limit

            raise_if_thread_limit(error)
            raise

    def submit(self, task: Task) -> Task:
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


class Pace(NamedTuple):
    """How an epoch is cut into tasks. A task has several small batches, or one large batch in several parts."""

    batches_per_task: int
    parts: int  # of a task
    tasks_ahead: int  # the tasks that are under way or waiting for the caller
    next_epoch_tasks: int  # the most of those that belong to a loop which has not begun


def choose_pace(settings: Settings, threads: int, image_bytes: int) -> Pace:
    """Work is counted as the bytes that the kernel could write in the same time."""
    samples, prefetch, data = settings.largest_batch, settings.prefetch, settings.data
    work = samples * (image_bytes + data.store.decoding_cost * int(data.sizes[0].prod(dtype=int)))
    parts = work // _PART_BYTES
    if prefetch:  # with few batches ahead, only parts can keep the threads busy
        parts = max(parts, min(work // _TASK_BYTES, math.ceil(threads / prefetch)))
    parts = max(min(parts, threads, samples), 1)
    if settings.transform:  # it takes a whole batch in one thread, for a time that is not known
        group, ahead = 1, 2 * threads
    else:
        group, ahead = max(min(_TASK_BYTES // work, _TASK_SAMPLES // samples), 1), math.ceil(threads / parts) + 2
    if prefetch:
        group = max(min(group, prefetch // ahead), 1)
        return Pace(group, parts, tasks_ahead=prefetch // group, next_epoch_tasks=prefetch // group)
    task_bytes = group * samples * image_bytes
    ahead = min(ahead, max(_PREFETCH_BYTES // task_bytes, 2))
    return Pace(group, parts, tasks_ahead=ahead, next_epoch_tasks=max(_NEXT_EPOCH_BYTES // task_bytes, 1))


class Resources:
    """What a Reader has in one process: its threads, its batches' memory, and any fetcher of shards."""

    def __init__(self, settings: Settings, delivery: Delivery, world_size: int) -> None:
        self.process, self.delivery = os.getpid(), delivery
        threads = settings.threads or usable_cores(ranks_sharing_cores(world_size))
        image_bytes = delivery.spec.image_bytes if delivery.spec else 1
        self.pace = pace = choose_pace(settings, threads, image_bytes + getattr(settings.mover, "mask_bytes", 0))
        most = (pace.tasks_ahead + 3) * pace.batches_per_task  # with those that the caller has in hand
        self.memory = batches.BatchMemory(settings.largest_batch * image_bytes, most, delivery.allocate)
        fetcher_class = settings.fetcher_class if delivery.spec else None
        self.fetcher = fetcher_class(settings, world_size) if fetcher_class else None
        self.new_source = self.fetcher.source if self.fetcher else batches.DiskSource
        self.threads = ThreadPool(min(threads, pace.tasks_ahead * pace.parts), when_idle=self.memory.forget)

    def close(self) -> None:
        if self.process == os.getpid():
            stop(self.threads, *([self.fetcher.threads] if self.fetcher else []))


class EpochQueue:
    """A schedule's batches, in order. Dropping it cancels those that no thread has begun."""

    def __init__(self, resources: Resources, schedule: Schedule) -> None:
        self.resources, self.schedule = resources, schedule
        source = resources.new_source(schedule) if resources.delivery.spec else None
        maker_class = steps.maker_class if (steps := schedule.settings.augmentation) else batches.BatchMaker
        self._maker = maker_class(schedule, resources.delivery, source, resources.memory)
        self._tasks: collections.deque[Task] = collections.deque()
        self._next_step = 0

    def top_up(self, tasks: int) -> int:
        """Have this many tasks under way. Gives the slots that stay free because the epoch has no more."""
        while len(self._tasks) < tasks and self._next_step < self.schedule.batches:
            count = self.resources.pace.batches_per_task if self._next_step else 1  # the first waits for no others
            steps = range(self._next_step, min(self._next_step + count, self.schedule.batches))
            self._tasks.append(self.resources.threads.submit(self._task(steps)))
            self._next_step = steps.stop
        return tasks - len(self._tasks)

    def take(self) -> list[Any]:
        """Wait for the next task's batches. A small first batch comes sooner if it has the machine to itself."""
        self.top_up(1 if self.resources.pace.batches_per_task > 1 else self.resources.pace.tasks_ahead)
        return self._tasks.popleft().result(self.resources.threads)  # type: ignore[no-any-return]

    def _task(self, steps: range) -> Task:
        if self.resources.pace.parts == 1 or len(steps) > 1 or not self.resources.delivery.spec:
            return Task([], functools.partial(self._maker.make, steps))
        return Task(*self._maker.in_parts(steps, self.resources.pace.parts))
