"""Cuts an epoch into tasks for the threads, keeps some of them ahead, and puts their batches together."""

import collections
import itertools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from packtool.pack.opened import Pack
from packtool.pixels.geometry import Placement, place_objects
from packtool.read.ahead import SampleSupply
from packtool.read.fetch import Fetcher, ShardSupply
from packtool.read.painter import Painter, Supply
from packtool.read.plan import Plan
from packtool.read.threads import Task, Threads

if TYPE_CHECKING:
    from packtool.read.settings import Settings

_TASK_BYTES = 20 << 20  # less work than this is not worth waking a thread for
_PART_BYTES = 48 << 20  # a batch is shared among threads in parts so large that their Python hardly counts
_TASK_SAMPLES = 8192
_PREFETCH_BYTES = 1 << 30
Finish = Callable[[tuple[Any, ...]], Any]


class Pipeline:
    """One process's threads and buffers for a Reader. `finish` is applied to each batch, in a thread."""

    def __init__(self, settings: "Settings", painter: Painter | None, finish: Finish | None, sharers: int) -> None:
        self.process = os.getpid()
        self._fields, self._painter, self._finish = settings.fields, painter, finish
        self._fetcher = None
        if painter and painter.reads_shards and (settings.cache or settings.order.window):
            self._fetcher = Fetcher(settings.pack, settings.order, settings.cache, sharers)
        self._thread_count = settings.thread_count(sharers)
        batch_size = min(settings.batch_size, len(settings.order))
        work_bytes = batch_size * (painter.work_bytes if painter else 1)
        self.group = max(min(_TASK_BYTES // work_bytes, _TASK_SAMPLES // batch_size), 1)
        parts = work_bytes // _PART_BYTES
        if settings.prefetch:  # with few batches ahead, only parts can keep the threads busy
            parts = max(parts, min(work_bytes // _TASK_BYTES, -(-self._thread_count // settings.prefetch)))
        self._parts = max(min(parts, self._thread_count, batch_size), 1)
        # A transform takes a whole batch in one thread, for a time that is not known, so each thread needs a batch.
        self.ahead = -(-self._thread_count // self._parts) + 2
        if settings.transform:
            self.group, self.ahead = 1, 2 * self._thread_count
        if settings.prefetch:
            self.group = max(min(self.group, settings.prefetch // self.ahead), 1)
            self.ahead = settings.prefetch // self.group
        elif painter:
            self.ahead = min(self.ahead, max(_PREFETCH_BYTES // (self.group * batch_size * painter.image_bytes), 2))
        if painter:
            painter.reserve(self.group * batch_size, self.ahead + 3)
        self._threads = Threads(min(self._thread_count, self.ahead * self._parts))

    def supply(self, plan: Plan) -> Supply:
        return ShardSupply(self._fetcher, plan) if self._fetcher else SampleSupply(plan)

    def submit(self, plan: Plan, supply: Supply, steps: range) -> Task[list[Any]]:
        edges = [plan.steps.taken(step, plan.rank) for step in range(steps.start, steps.stop + 1)]
        first, count, painter = edges[0], edges[-1] - edges[0], self._painter
        fields, finish, parts = self._fields, self._finish, self._parts
        images = painter.blank(count) if painter else None

        def paint(part: int) -> None:
            if painter:
                for run in plan.runs(first + count * part // parts, first + count * (part + 1) // parts):
                    painter.paint(run, supply, images, run.first - first)

        def assemble() -> list[Any]:
            found: dict[str, Any] = {"image": images, **_moved_objects(plan, fields, first, edges[-1])}
            indices = plan.indices[first : edges[-1]]
            columns = [found[name] if name in found else _column(plan.pack, name, indices) for name in fields]
            spans = [slice(start - first, end - first) for start, end in itertools.pairwise(edges)]
            batches = zip(*[[column[span] for span in spans] for column in columns], strict=True)
            return [finish(batch) for batch in batches] if finish else list(batches)  # map would hide StopIteration

        return self._threads.submit(Task(assemble, paint, parts))

    def close(self) -> None:
        pools = [self._threads, *([self._fetcher.threads] if self._fetcher else [])]
        for deadline in (0, time.monotonic() + 0.5):
            for pool in pools:
                pool.close(deadline)


def _column(pack: Pack, name: str, indices: Any) -> Any:
    return indices.copy() if name == "index" else pack.column(name).take(indices)


def _moved_objects(plan: Plan, fields: tuple[str, ...], first: int, end: int) -> dict[str, list[Any]]:
    """Each image's objects, where its crop and flip have put them."""
    pack, look = plan.pack, plan.look
    wanted = [name for name in pack.object_fields if name in fields]
    if not wanted or not (look.crop or look.flip):
        return {}
    moved = []
    for run in plan.runs(first, end):
        for at, index in enumerate(run.indices.tolist()):
            placement = Placement(*run.placement(at)[0].tolist())
            objects = {name: pack.column(name)[index] for name in {"boxes", *wanted}}
            moved.append(place_objects(objects, placement, look.size or placement[:2]))
    return {name: [objects[name] for objects in moved] for name in wanted}


class Feed:
    """A plan's batches, in order. Dropping it cancels those that no thread has begun."""

    def __init__(self, pipeline: Pipeline, plan: Plan) -> None:
        self.pipeline, self.plan = pipeline, plan
        self._supply = pipeline.supply(plan)
        self._tasks: collections.deque[Task[list[Any]]] = collections.deque()
        self._submitted = 0

    def top_up(self, tasks: int) -> int:
        """Have this many tasks under way. Gives the number by which the epoch falls short of that."""
        while len(self._tasks) < tasks and self._submitted < self.plan.batches:
            group = self.pipeline.group if self._submitted else 1  # the first batch waits for no others
            steps = range(self._submitted, min(self._submitted + group, self.plan.batches))
            self._tasks.append(self.pipeline.submit(self.plan, self._supply, steps))
            self._submitted = steps.stop
        return tasks - len(self._tasks)

    def take(self) -> list[Any]:
        """Wait for the next task's batches."""
        self.top_up(self.pipeline.ahead)
        return self._tasks.popleft().result()
