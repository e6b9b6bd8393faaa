"""The maker of batches. Python prepares many at a time, and the kernel's threads then draw them without it."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool import kernel
from packtool.arrays import Integers, Records
from packtool.augment.mixing import MixedSamples, Mixing
from packtool.errors import OptionError, PacktoolError
from packtool.kernel import masks
from packtool.kernel.canvas import DTYPES
from packtool.kernel.draws import Purpose, key_of
from packtool.kernel.pieces import partners_of
from packtool.kernel.program import Program
from packtool.pack import IMAGE
from packtool.pack.moved_batch import stencils_of
from packtool.pack.samples import cause_of, check_digests
from packtool.read.augmentation import ONE_SIZE
from packtool.read.built_in import BUILT_IN
from packtool.read.disk import DiskSource
from packtool.read.memory import BatchMemory
from packtool.read.schedule import Run, Schedule
from packtool.read.settings import Batch, Delivery
from packtool.read.targets import of_batches
from packtool.read.threads import ThreadPool
from packtool.read.whole_shards import ShardSource

Columns = dict[str, Sequence[object]]  # for each field, its value in each batch
Drawings = dict[str, kernel.Drawing]  # for each role


class Prepared(NamedTuple):
    """Some consecutive batches, with all but their images."""

    steps: range
    counts: list[int]  # of each one's samples
    run: Run
    indices: Integers  # of the samples that the kernel draws, in its order, and then of their partners
    locations: Integers  # of those
    views: dict[str, list[kernel.View]]  # for each role. Their outputs and their partners' locations are still to come
    columns: Columns
    undrawn: list[masks.Undrawn]  # masks among those
    drawings: Drawings | None = None  # where the buffers are known beforehand


class Started(NamedTuple):
    """Batches whose images are being drawn. Dropping it ends that."""

    prepared: Prepared
    images: dict[str, list[list[Any]]]  # for each role, each view, and then each batch: an array, or a list of images
    jobs: list[tuple[object, Integers]]  # each with the samples that it draws


class BatchMaker:
    """Makes a schedule's batches, in any thread. A span says which of the rank's samples a batch has."""

    def __init__(
        self, schedule: Schedule, delivery: Delivery, source: DiskSource | ShardSource | None, memory: BatchMemory
    ) -> None:
        """There is no source if no image is drawn."""
        self._schedule, self._delivery, self._source, self._memory = schedule, delivery, source, memory
        self._settings, self._augmentation = schedule.settings, schedule.settings.augmentation

    def prepare(self, tasks: Sequence[range]) -> list[Prepared]:
        """For these consecutive runs of steps. Most of the work is done once for them all."""
        first_step, spans = tasks[0].start, self._schedule.spans(range(tasks[0].start, tasks[-1].stop))
        own = [slice(steps.start - first_step, steps.stop - first_step) for steps in tasks]
        mixing, edges = self._mixing(spans), np.array([*(spans[each.start].start for each in own), spans[-1].stop])
        mixes = mixing.for_kernel(edges - edges[0]) if mixing else [None] * len(tasks)
        undrawn: list[list[masks.Undrawn]] = [[] for _ in spans]
        columns = self._fields(spans, self._of_views(self._targets(spans, undrawn)), mixing)
        return [
            self._prepared(
                steps, spans[each], mix, {name: column[each] for name, column in columns.items()}, undrawn[each]
            )
            for steps, each, mix in zip(tasks, own, mixes, strict=True)
        ]

    def start(self, prepared: Prepared, threads: ThreadPool, parts: int) -> Started:
        """This and `finish` are quick, so the loop's own thread can call them, and no other needs the GIL."""
        images, jobs = {}, [(masks.start(task, out, threads.inbox), indices) for task, out, indices in prepared.undrawn]
        for role, drawing in (prepared.drawings or {}).items():
            images[role], outputs = self._empty_images(role, prepared)
            jobs.append((drawing.start(outputs, threads.inbox, parts), prepared.indices))
        return Started(prepared, images, jobs)

    def finish(self, started: Started, threads: ThreadPool) -> list[Batch]:
        self._wait(started, threads, helps=False)
        return self._batches(started)

    def make(self, prepared: Prepared, threads: ThreadPool, parts: int) -> list[Batch]:
        """Both of those, for one of the pool's own threads. It may have to wait for the disk or for a download."""
        if not self._source:
            self._wait(started := self.start(prepared, threads, parts), threads, helps=True)
            return self._batches(started)
        with self._source.open(prepared.run, prepared.locations) as (buffers, locations):
            if self._settings.data.verify:
                check_digests(self._settings.data, prepared.indices, buffers[IMAGE], locations)
            started = self.start(self._with_drawings(prepared, buffers, locations), threads, parts)
            self._wait(started := started._replace(prepared=prepared), threads, helps=True)
        return self._batches(started)

    def _prepared(
        self, steps: range, spans: list[slice], mix: tuple[Integers, Records] | None, columns: Columns,
        undrawn: list[list[masks.Undrawn]],
    ) -> Prepared:  # fmt: skip
        """Steps that draw partners or mix come with no other role than `image`."""
        data, run = self._settings.data, self._schedule.run(spans[0].start, spans[-1].stop)
        rows, mixes = mix or (slice(None), None)
        indices, locations, views = [run.indices[rows]], run.locations[rows], dict[str, list[kernel.View]]()
        for role in self._delivery.formats:
            views[role] = []
            for at, program in enumerate(run.programs[role]):
                program, partners = program.of_rows(rows) if mix else program, None
                if program.has_partners:
                    indices.append(partners_of(program))
                    partners = kernel.Partners(data.locate(indices[-1]), stencils_of(data, program))
                    locations = np.concatenate([locations, partners.locations])
                views[role].append(
                    kernel.View(program, self._augmentation.size_of(role, at) or (0, 0), (), mixes, partners)
                )
        drawn = np.concatenate(indices) if len(indices) > 1 else indices[0]
        counts = [span.stop - span.start for span in spans]
        prepared = Prepared(steps, counts, run, drawn, locations, views, columns, [*itertools.chain(*undrawn)])
        if isinstance(self._source, DiskSource):
            return self._with_drawings(prepared, self._source.buffers, locations)
        return prepared

    def _with_drawings(
        self, prepared: Prepared, buffers: Mapping[str, kernel.Buffers], of_samples: Integers
    ) -> Prepared:
        if prepared.drawings:
            return prepared
        drawings = {}
        for role, views in prepared.views.items():
            locations, placed = self._settings.data.locate_role(role, prepared.indices, of_samples), list(views)
            for at, partners in reversed([(at, view.partners) for at, view in enumerate(views) if view.partners]):
                count = len(locations) - len(partners.locations)
                placed[at] = views[at]._replace(partners=partners._replace(locations=locations[count:]))
                locations = locations[:count]
            drawings[role] = kernel.Drawing(buffers[role], locations, placed, self._delivery.formats[role])
        return prepared._replace(drawings=drawings)

    def _empty_images(self, role: str, prepared: Prepared) -> tuple[list[list[Any]], kernel.Outputs]:
        images, outputs, format = [], [], self._delivery.formats[role]
        for at, (program, size, *_) in enumerate(prepared.views[role]):
            if size[0]:
                own = self._memory.lend((role, at), prepared.counts, format.shape(*size), DTYPES[format.dtype])
            else:
                edges = itertools.pairwise(itertools.accumulate(prepared.counts, initial=0))
                own = [
                    self._own_sized(role, at, program.of_rows(slice(first, end)), end - first) for first, end in edges
                ]
            images.append(own)
            outputs.append(tuple(own if self._augmentation.are_stacked[at] else itertools.chain(*own)))
        return images, tuple(outputs)

    def _own_sized(self, role: str, view: int, program: Program, count: int) -> Any:
        """Room for one batch whose sizes only its program tells: an array, or a list of images."""
        format = self._delivery.formats[role]
        shapes = list(itertools.starmap(format.shape, program.for_each(count).sizes.tolist()))
        if not self._augmentation.are_stacked[view]:
            return self._memory.borrow_arrays((role, view), shapes, DTYPES[format.dtype])
        if len(set(shapes)) > 1:
            raise OptionError(f"The steps gave the images of one batch different sizes. {ONE_SIZE}")
        return self._memory.borrow_arrays((role, view), [(count, *shapes[0])], DTYPES[format.dtype])[0]

    def _mixing(self, spans: list[slice]) -> Mixing | None:
        """Of these consecutive batches."""
        schedule, step, size = self._schedule, self._augmentation.views[0].mix, self._augmentation.sizes[0]
        if not step or not size:
            return None
        counts = [span.stop - span.start for span in spans]
        mixing = Mixing(counts, schedule.positions(spans[0].start, sum(counts)), size, self._settings.order.repeats > 1)
        step._mix(MixedSamples(mixing, key_of(schedule.seed, schedule.epoch, Purpose.MIX)))
        return mixing

    def _wait(self, started: Started, threads: ThreadPool, helps: bool) -> None:
        while started.jobs:
            job, indices = started.jobs.pop(0)  # each is let go at once, since it holds the images' memory
            try:
                if threads.wait(job, helps) and isinstance(self._source, DiskSource):
                    self._source.read_ahead.note(has_read=True)
            except PacktoolError as error:
                raise cause_of(error, self._settings.data, indices) from error.__cause__

    def _batches(self, started: Started) -> list[Batch]:
        columns: Columns = dict(started.prepared.columns)
        for role, views in started.images.items():
            columns[role] = (
                list(map(list, zip(*views, strict=True))) if self._augmentation.are_views_listed else views[0]
            )
        return self._delivered(started.prepared.steps, columns)

    def _delivered(self, steps: range, columns: Columns) -> list[Batch]:
        """As the caller will get them."""
        self._settings.data.check_intact()
        batches = list(zip(*[columns[name] for name in self._settings.fields], strict=True))
        if stage := self._delivery.in_thread:
            return [stage(batch, self._schedule, step) for batch, step in zip(batches, steps, strict=True)]
        return batches

    def _of_views(self, views: list[Columns]) -> Columns:
        if not self._augmentation.are_views_listed:
            return views[0]
        return {name: list(map(list, zip(*(view[name] for view in views), strict=True))) for name in views[0]}

    def _fields(self, spans: list[slice], of_steps: Columns, mixing: Mixing | None) -> Columns:
        """With the soft labels, and with the fields that are given as they are stored."""
        data, rows = self._settings.data, _from_zero(spans)
        indices = self._schedule.indices[spans[0].start : spans[-1].stop]
        columns = of_steps | self._soft_labels(indices, rows, mixing)
        for name in set(self._settings.fields) - columns.keys():
            values = data.column(name).take(indices) if name in data.manifest.fields else BUILT_IN[name](data, indices)
            columns[name] = of_batches(values, rows)
        return columns

    def _targets(self, spans: list[slice], undrawn: list[list[masks.Undrawn]]) -> list[Columns]:
        """For each view, the fields that follow its images. A role's own column holds nothing yet.

        `undrawn` has a list for each batch.
        """
        nothing = [None] * len(spans)
        views: list[Columns] = [dict.fromkeys(self._augmentation.roles, nothing) for _ in self._augmentation.views]
        if not (targets := self._settings.targets):
            return views

        def of(view: int, first: int, end: int, undrawn: list[masks.Undrawn] | None) -> Mapping[str, Any]:
            run, borrow = self._schedule.run(first, end), self._memory.borrow
            return targets.of(self._settings.data, run.indices, run.programs[IMAGE][view], view, borrow, undrawn)

        for view, columns in enumerate(views):
            if targets.draws_pixels or self._augmentation.plans_by_batch:
                lists = undrawn if targets.can_leave_undrawn else nothing
                found = [of(view, span.start, span.stop, own) for span, own in zip(spans, lists, strict=True)]
                columns |= {name: [each[name] for each in found] for name in found[0]}
            else:
                columns |= targets.split(of(view, spans[0].start, spans[-1].stop, None), _from_zero(spans))
        return views

    def _soft_labels(self, indices: Integers, rows: list[slice], mixing: Mixing | None) -> Columns:
        if not (soft := self._augmentation.labels):
            return {}
        labels = self._settings.data.column("label").take(indices)
        partners = labels[mixing.partners] if mixing else labels
        shares = mixing.label_shares if mixing else np.ones(len(labels), np.float32)
        return {"label": [soft.of(labels[each], partners[each], shares[each]) for each in rows]}


def _from_zero(spans: list[slice]) -> list[slice]:
    first = spans[0].start
    return [slice(span.start - first, span.stop - first) for span in spans] if first else spans
