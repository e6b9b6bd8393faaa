"""Has threads make batches ahead of the caller."""

import collections
import contextlib
import functools
import itertools
import math
import os
import weakref
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from packtool.errors import PacktoolError
from packtool.machine import ranks_sharing_cores, usable_cores
from packtool.pack.field_types import Runs
from packtool.read.batches import BatchMaker, Prepared, Started
from packtool.read.disk import DiskSource, ReadAhead
from packtool.read.foreign_batches import ForeignBatchMaker
from packtool.read.foreign_workers import ForeignWorkers
from packtool.read.memory import BatchMemory
from packtool.read.schedule import Schedule
from packtool.read.settings import Batch, Delivery, Settings
from packtool.read.threads import Task, ThreadPool, stop
from packtool.read.whole_shards import ShardFetcher

_TASK_BYTES, _TASK_SAMPLES = 20 << 20, 8192  # less work than this is not worth waking a thread for
_PART_BYTES = 48 << 20  # the work that is kept under way for each thread
_LEAST_PART_BYTES = 8 << 20
_PREPARED_BYTES, _LIGHT_SAMPLE_BYTES = 8 << 20, 8 << 10  # of the fields beside the images
_TASKS_PREPARED_AHEAD = 3  # at least, beyond those that are under way
_PREFETCH_BYTES, _NEXT_EPOCH_BYTES = 1 << 30, 128 << 20


class Pace(NamedTuple):
    """How an epoch is cut into tasks. A task has several small batches, or one large batch in several parts."""

    batches_per_task: int
    parts: int  # of a task
    tasks_ahead: int  # the tasks that are under way or waiting for the caller
    next_epoch_tasks: int  # the most of those that belong to a loop which has not begun


def choose_pace(settings: Settings, samples: int, threads: int, image_bytes: int) -> Pace:
    """Work is counted as the bytes that the kernel could write in the same time. A batch has so many `samples`."""
    prefetch, data = settings.prefetch, settings.data
    if settings.augmentation.foreign:  # a loop's workers start with it, so that they see the steps as they are then
        ahead = prefetch or min(2 * threads, max(_PREFETCH_BYTES // (samples * image_bytes), 2))
        return Pace(1, min(math.ceil(threads / ahead), samples), tasks_ahead=ahead, next_epoch_tasks=0)
    work = samples * (image_bytes + data.store.decoding_cost * int(data.sizes[0].prod(dtype=int)))
    parts = work // _PART_BYTES
    if prefetch:  # with few batches ahead, only parts can keep the threads busy
        parts = max(parts, min(work // _TASK_BYTES, math.ceil(threads / prefetch)))
    parts = max(min(parts, threads, samples), 1)
    # All the threads can work on the batch that is wanted next. With mixing, each part draws one image more.
    shared = (
        parts if settings.augmentation.views[0].mix else max(min(work // _LEAST_PART_BYTES, threads, samples), parts)
    )
    if settings.transform:  # it takes a whole batch in one thread, for a time that is not known
        group, ahead = 1, 2 * threads
    else:
        group, ahead = (
            max(min(_TASK_BYTES // work, _TASK_SAMPLES // samples), 1),
            max(math.ceil(threads / parts), 2) + 2,
        )
    if prefetch:
        group = max(min(group, prefetch // ahead), 1)
        return Pace(group, shared, tasks_ahead=prefetch // group, next_epoch_tasks=prefetch // group)
    task_bytes = group * samples * image_bytes
    ahead = min(ahead, max(_PREFETCH_BYTES // task_bytes, 2))
    return Pace(group, shared, tasks_ahead=ahead, next_epoch_tasks=max(_NEXT_EPOCH_BYTES // task_bytes, 1))


def needs_python(settings: Settings, delivery: Delivery) -> bool:
    """Whether a task may take long in Python, so that the planner and the loop's own thread can't do it all."""
    data, augmentation, targets = settings.data, settings.augmentation, settings.targets
    draws_itself = targets and targets.draws_pixels and not targets.can_leave_undrawn
    fields = [name for name in settings.fields if name in data.manifest.fields]
    stored = sum(
        data.column(name).values.nbytes for name in fields if not isinstance(data.manifest.fields[name].kind, Runs)
    )
    soft_bytes = 4 * augmentation.labels.classes if augmentation.labels else 0
    return bool(
        settings.transform or augmentation.foreign or data.verify or settings.cache or settings.order.window
        or draws_itself or any(step._cuts_out for step in augmentation.leaves) or not delivery.formats
        or stored // data.samples + soft_bytes > _LIGHT_SAMPLE_BYTES
    )  # fmt: skip


def _field_bytes(settings: Settings) -> int:
    """What a typical sample takes of a batch's memory, beside its images."""
    data, fields = settings.data, settings.fields
    stored = sum(data.column(name).values.nbytes for name in fields if name in data.manifest.fields)
    return stored // data.samples + 8 * len(fields) + settings.augmentation.sample_bytes(fields, {})


class Resources:
    """What a Reader has in one process: its threads, its batches' memory, and any fetcher of shards or workers."""

    def __init__(self, first: Schedule, delivery: Delivery, destination: Hashable) -> None:
        settings, world_size, samples = first.settings, first.ranks.world_size, first.largest_batch
        self.process, self.delivery, self.destination = os.getpid(), delivery, destination
        threads, augmentation = settings.threads or usable_cores(ranks_sharing_cores(world_size)), settings.augmentation
        sample_bytes = augmentation.sample_bytes(settings.fields, delivery.formats)
        self.pace = pace = choose_pace(settings, samples, threads, max(sample_bytes, 1))
        # With those that the caller has in hand. Of a device's batches it has only the task that is being sent.
        most = (pace.tasks_ahead + (1 if delivery.reserve else 3)) * pace.batches_per_task
        self.memory = BatchMemory(
            samples, most + _TASKS_PREPARED_AHEAD * pace.batches_per_task * bool(settings.targets)
        )
        for (role, format), view in itertools.product(delivery.formats.items(), range(len(augmentation.views))):
            if (size := augmentation.size_of(role, view)) and delivery.reserve:
                self.memory.reserve(
                    (role, view), delivery.reserve(samples * math.prod(size) * format.pixel_bytes, most)
                )
        fetches = delivery.formats and (settings.cache or settings.order.window)
        self.fetcher = ShardFetcher(settings, world_size) if fetches else None
        self.new_source = (
            self.fetcher.source if self.fetcher else functools.partial(DiskSource, ReadAhead(settings.data))
        )
        self.thread_count = min(threads, pace.tasks_ahead * pace.parts)
        self.threads = ThreadPool(self.thread_count, when_idle=self.memory.forget)
        # It is a thread apart, so that none of those that draw has to wait for the GIL.
        self.planner, self.tasks_prepared = None, 1
        if not needs_python(settings, delivery):
            # Masks are prepared batch by batch, and several threads can wait for the GIL at once.
            self.planner = ThreadPool(
                _TASKS_PREPARED_AHEAD if settings.targets and settings.targets.draws_pixels else 1
            )
            self.tasks_prepared = max(_PREPARED_BYTES // (_field_bytes(settings) * samples * pace.batches_per_task), 1)
        self.workers = weakref.WeakSet[ForeignWorkers]()

    def close(self) -> None:
        if self.process == os.getpid():
            for workers in list(self.workers):
                workers.close()
            stop(*filter(None, [self.threads, self.planner, self.fetcher.threads if self.fetcher else None]))


class _Coming(NamedTuple):
    steps: range
    group: Task[list[Prepared]] | None  # the planner's work, of which this is one
    number: int


class EpochQueue:
    """A schedule's batches, in order. Dropping it cancels those that no thread has begun."""

    def __init__(self, resources: Resources, schedule: Schedule) -> None:
        self.resources, self.schedule = resources, schedule
        source = resources.new_source(schedule) if resources.delivery.formats else None
        parts = schedule, resources.delivery, source, resources.memory
        self._maker = BatchMaker(*parts)
        if (foreign := schedule.settings.augmentation.foreign) and (source or schedule.settings.targets):
            resources.workers.add(workers := ForeignWorkers(foreign, resources.thread_count))
            self._maker = ForeignBatchMaker(*parts, workers)
        self._read_ahead = source.read_ahead if isinstance(source, DiskSource) else None
        self._tasks: collections.deque[Task[list[Batch]] | Started] = collections.deque()
        self._coming: collections.deque[_Coming] = collections.deque()
        self._next_step = 0  # after those

    @property
    def is_all_planned(self) -> bool:
        return self._next_step == self.schedule.batches

    def top_up(self, tasks: int) -> int:
        """Have this many tasks under way. Gives the slots that stay free because the epoch has no more."""
        if not self._next_step:
            self._cut_more()
        while len(self._tasks) < tasks and self._coming:
            steps, group, number = self._coming.popleft()
            self._tasks.append(self._begun(steps, group, number))
            if number == 0:
                self._cut_more()
            while len(self._coming) < _TASKS_PREPARED_AHEAD and not self.is_all_planned:
                self._cut_more()
        return tasks - len(self._tasks)

    def take(self) -> list[Batch]:
        """Wait for the next task's batches. A small first batch comes sooner if it has the machine to itself."""
        pace, threads = self.resources.pace, self.resources.threads
        try:
            self.top_up(1 if pace.batches_per_task > 1 else pace.tasks_ahead)
            task = self._tasks.popleft()
            return self._maker.finish(task, threads) if isinstance(task, Started) else task.result(threads)
        except MemoryError as error:
            raise PacktoolError(
                "There is not enough memory for the next batch. Make batch_size, prefetch or the images smaller."
            ) from error

    def __iter__(self) -> Iterator[Batch]:
        """For a loop that keeps no position of its own, and makes nothing of the next epoch ahead."""
        in_caller, step = self.resources.delivery.in_caller, 0
        while step < self.schedule.batches:
            batches = self.take()[::-1]
            self.top_up(self.resources.pace.tasks_ahead)
            while batches:
                yield in_caller(batches.pop(), self.schedule, step) if in_caller else batches.pop()
                step += 1

    def _cut_more(self) -> None:
        """Cuts the next steps into tasks, and has the planner prepare those."""
        resources, first = self.resources, self._next_step
        end = (
            self.schedule.end_of_block(first)
            if resources.planner and not self.is_all_planned
            else self.schedule.batches
        )
        tasks: list[range] = []
        while self._next_step < end and len(tasks) < resources.tasks_prepared:
            count = resources.pace.batches_per_task if self._next_step else 1  # the first waits for no others
            tasks.append(range(self._next_step, min(self._next_step + count, end)))
            self._next_step = tasks[-1].stop
        if tasks:
            prepare = Task([], functools.partial(self._maker.prepare, tasks))
            group = resources.planner.submit(prepare) if resources.planner else None
            self._coming.extend(_Coming(steps, group, number) for number, steps in enumerate(tasks))

    def _begun(self, steps: range, group: Task[list[Prepared]] | None, number: int) -> Task[list[Batch]] | Started:
        maker, threads, parts = self._maker, self.resources.threads, self.resources.pace.parts
        if isinstance(maker, ForeignBatchMaker):
            return threads.submit(Task(*maker.in_parts(steps, parts)))
        if group and group.has_succeeded and not (self._read_ahead and self._read_ahead.runs_left):
            with contextlib.suppress(MemoryError, PacktoolError):  # a thread then finds the same, for this batch's turn
                return maker.start(group.result(threads)[number], threads, parts)

        def make() -> list[Batch]:
            return maker.make(group.result(threads)[number] if group else maker.prepare([steps])[0], threads, parts)

        return threads.submit(Task([], make))
