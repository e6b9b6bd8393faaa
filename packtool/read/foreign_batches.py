"""The maker of batches for steps with foreign ones among them, which can't be planned ahead."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from packtool.kernel.canvas import DTYPES
from packtool.pack import IMAGE
from packtool.read.batches import BatchMaker, Columns
from packtool.read.disk import DiskSource
from packtool.read.memory import BatchMemory
from packtool.read.schedule import Schedule
from packtool.read.settings import Batch, Delivery
from packtool.read.stages import Call, Drawing, Stored, staged_views
from packtool.read.whole_shards import ShardSource


class _Part(NamedTuple):
    """Of one view of a batch."""

    drawings: Mapping[str, Drawing]
    targets: Mapping[str, Any]


class ForeignBatchMaker(BatchMaker):
    """A task is one batch. Each of its parts takes some samples through the foreign steps, and the last draws them."""

    def __init__(
        self, schedule: Schedule, delivery: Delivery, source: DiskSource | ShardSource | None, memory: BatchMemory,
        call: Call,
    ) -> None:  # fmt: skip
        super().__init__(schedule, delivery, source, memory)
        self._call = call

    def in_parts(self, steps: range, parts: int) -> tuple[list[Callable[[], None]], Callable[[], list[Batch]]]:
        """Calls that several threads can make at once, and the one that then gives the batch."""
        (span,), parts = self._schedule.spans(steps), 1 if self._augmentation.plans_by_batch else parts
        edges = sorted({span.start + (span.stop - span.start) * part // parts for part in range(parts + 1)})
        done: dict[int, list[_Part]] = {}

        def stage(first: int, end: int) -> None:
            done[first] = self._staged(first, end)

        def finish() -> list[Batch]:
            mixing, of_views = self._mixing([span]), zip(*map(done.pop, edges[:-1]), strict=True)
            views = [self._columns(view, parts, mixing) for view, parts in enumerate(of_views)]
            return self._delivered(steps, self._fields([span], self._of_views(views), mixing))

        return [functools.partial(stage, *each) for each in itertools.pairwise(edges)], finish

    def _staged(self, first: int, end: int) -> list[_Part]:
        schedule, augmentation, targets = self._schedule, self._augmentation, self._settings.targets
        run, positions, parts = schedule.run(first, end), schedule.positions(first, end - first), []
        if self._source:
            with self._source.open(run, run.locations) as (buffers, locations):
                stored = Stored.in_buffers(augmentation.data, run.indices, buffers, locations)
        else:
            stored = Stored.of(augmentation.data, run.indices)
        keys = augmentation.keys(schedule.seed, schedule.epoch)
        company = schedule.company(first, end)
        views = staged_views(augmentation.views, keys, stored, positions, self._call, self._memory.borrow, company)
        for number, (drawings, fields, indices, program) in enumerate(views):
            augmentation.check_size(number, drawings[IMAGE].program)
            parts.append(
                _Part(drawings, targets.of(fields, indices, program, number, self._memory.borrow) if targets else {})
            )
        return parts

    def _columns(self, view: int, parts: tuple[_Part, ...], mixing: Any) -> Columns:
        columns: Columns = {
            role: [self._images(role, view, Drawing.joined([each.drawings[role] for each in parts]), mixing)]
            for role in parts[0].drawings
        }
        for name, first in parts[0].targets.items():
            values = [each.targets[name] for each in parts]
            joined = (
                first
                if len(parts) == 1
                else [*itertools.chain(*values)]
                if isinstance(first, list)
                else np.concatenate(values)
            )
            columns[name] = [joined]
        return columns

    def _images(self, role: str, view: int, drawing: Drawing, mixing: Any) -> object:
        format, size, count = (
            self._delivery.formats.get(role),
            self._augmentation.size_of(role, view),
            len(drawing.indices),
        )
        if format is None:
            return None
        unstacked = functools.partial(self._augmentation.unstacked, role)
        if not self._augmentation.are_stacked[view]:
            return list(map(unstacked, drawing.arrays(format, self._memory.borrow)))
        if size:
            (images,) = self._memory.lend((role, view), [count], format.shape(*size), DTYPES[format.dtype])
        else:
            images, size = self._own_sized(role, view, drawing.program, count), (0, 0)
        if mixing:
            drawing.render([images], size, format, *mixing.for_kernel(np.array([0, count]))[0])
        else:
            drawing.render([images], size, format)
        return unstacked(images)
