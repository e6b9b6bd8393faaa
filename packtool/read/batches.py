"""The maker of batches: a source gives the buffers that samples lie in, and one call of the kernel draws them."""

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from packtool import kernel
from packtool.arrays import Integers
from packtool.augment.mixing import MixedSamples, Mixing
from packtool.errors import OptionError, PacktoolError
from packtool.kernel.canvas import DTYPES, OutputFormat
from packtool.kernel.draws import Purpose, key_of
from packtool.kernel.pieces import partners_of
from packtool.kernel.program import Program
from packtool.pack import IMAGE
from packtool.pack.moved_batch import stencils_of
from packtool.pack.samples import cause_of, check_digests
from packtool.read.augmentation import ONE_SIZE
from packtool.read.built_in import BUILT_IN
from packtool.read.data import Data
from packtool.read.disk import DiskSource
from packtool.read.memory import BatchMemory
from packtool.read.schedule import Run, Schedule
from packtool.read.settings import Batch, Delivery
from packtool.read.whole_shards import ShardSource

T = TypeVar("T")
Images = dict[str, list[list[Any]]]  # for each role, each view, and then each batch: an array, or a list of images
Columns = dict[str, Sequence[object]]  # for each field, its value in each batch


class BatchMaker:
    """Makes a schedule's batches, in any thread. A span says which of the rank's samples a batch has."""

    def __init__(
        self, schedule: Schedule, delivery: Delivery, source: DiskSource | ShardSource | None, memory: BatchMemory
    ) -> None:
        """There is no source if no image is drawn."""
        self._schedule, self._delivery, self._source, self._memory = schedule, delivery, source, memory
        self._settings, self._augmentation = schedule.settings, schedule.settings.augmentation

    def make(self, steps: range) -> list[Batch]:
        spans = self._schedule.spans(steps)
        images, mixing = self._empty_images(spans), self._mixing(spans)
        self._draw(spans, images, mixing, 0, 1)
        return self._finish(steps, spans, self._of_views(spans, images), mixing)

    def in_parts(self, steps: range, parts: int) -> tuple[list[Callable[[], None]], Callable[[], list[Batch]]]:
        """For one large batch: calls that several threads can make at once, and the one that then gives the batch."""
        # A fetched shard is let go after its samples' own use, so another part could not count on it for a partner.
        mixes_fetched_shards = self._augmentation.views[0].mix and isinstance(self._source, ShardSource)
        if not all(self._augmentation.are_stacked) or mixes_fetched_shards:
            return [], functools.partial(self.make, steps)
        spans = self._schedule.spans(steps)
        prepared = _once(lambda: (self._empty_images(spans), self._mixing(spans)))  # by a thread, and not the caller

        def draw(part: int) -> None:
            self._draw(spans, *prepared(), part, parts)

        def finish() -> list[Batch]:
            images, mixing = prepared()
            return self._finish(steps, spans, self._of_views(spans, images), mixing)

        return [functools.partial(draw, part) for part in range(parts)], finish

    def _empty_images(self, spans: list[slice]) -> Images:
        images: Images = {}
        counts = [span.stop - span.start for span in spans]
        for role, format in self._delivery.formats.items():
            images[role] = []
            for view in range(len(self._augmentation.views)):
                if size := self._augmentation.size_of(role, view):
                    own = self._memory.lend((role, view), counts, format.shape(*size), DTYPES[format.dtype])
                else:
                    programs = (self._schedule.run(span.start, span.stop).programs[role][view] for span in spans)
                    own = [self._own_sized(role, view, *each) for each in zip(programs, counts, strict=True)]
                images[role].append(own)
        return images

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

    def _draw(self, spans: list[slice], images: Images, mixing: Mixing | None, part: int, parts: int) -> None:
        """With more than one part, there is only one batch. A short batch may leave a part with no sample."""
        if not images:
            return
        start, count = spans[0].start, spans[-1].stop - spans[0].start
        if mixing:
            rows, mixes, outputs = mixing.for_kernel(images[IMAGE][0], part, parts)
            if outputs:
                run = self._schedule.run(start, start + count)
                view = kernel.View(run.programs[IMAGE][0].of_rows(rows), mixing.size, outputs, mixes)
                self._run_kernel(run, rows, {IMAGE: [view]})
        elif (first := count * part // parts) < (end := count * (part + 1) // parts):
            run, views = self._schedule.run(start + first, start + end), {role: list[kernel.View]() for role in images}
            for role, own in views.items():
                for at, (program, batches) in enumerate(zip(run.programs[role], images[role], strict=True)):
                    canvases = batches if self._augmentation.are_stacked[at] else itertools.chain(*batches)
                    canvases = [batches[0][first:end]] if parts > 1 else canvases
                    own.append(kernel.View(program, self._augmentation.size_of(role, at) or (0, 0), tuple(canvases)))
            self._run_kernel(run, slice(None), views)

    def _run_kernel(self, run: Run, rows: slice | Integers, of_roles: dict[str, list[kernel.View]]) -> None:
        """Steps that draw partners come with no other role than `image`."""
        assert self._source
        data, indices, places, views = (
            self._settings.data,
            run.indices[rows],
            run.locations[rows],
            of_roles.get(IMAGE, []),
        )
        partners = {at: partners_of(view.program) for at, view in enumerate(views) if view.program.has_partners}
        ends = list(itertools.accumulate(map(len, partners.values()), initial=len(indices)))
        if partners:
            places = data.locate(indices := np.concatenate([indices, *partners.values()]))
        with self._source.open(run, places) as (buffers, of_samples):
            if data.verify:
                check_digests(data, indices, buffers[IMAGE], of_samples)
            for role, views in of_roles.items():
                locations = data.locate_role(role, indices, of_samples)
                for at, (first, end) in zip(partners, itertools.pairwise(ends), strict=True):
                    own = kernel.Partners(locations[first:end], stencils_of(data, views[at].program))
                    views[at] = views[at]._replace(partners=own)
                render(data, indices, buffers[role], locations, views, self._delivery.formats[role])

    def _finish(self, steps: range, spans: list[slice], views: list[Columns], mixing: Mixing | None) -> list[Batch]:
        """Each batch's images with its other fields, as the caller will get them."""
        schedule, settings, first = self._schedule, self._settings, spans[0].start
        indices = schedule.indices[first : spans[-1].stop]
        rows = [slice(span.start - first, span.stop - first) for span in spans] if first else spans
        columns = views[0]
        if self._augmentation.are_views_listed:
            columns = {name: list(map(list, zip(*(view[name] for view in views), strict=True))) for name in views[0]}
        columns |= self._soft_labels(indices, rows, mixing)
        for name in set(settings.fields) - columns.keys():
            is_stored = name in settings.data.manifest.fields
            values = settings.data.column(name).take(indices) if is_stored else BUILT_IN[name](settings.data, indices)
            is_shared = len(spans) > 1 and getattr(values, "ndim", 1) > 1  # one batch that is kept would hold them all
            columns[name] = [values[each].copy() for each in rows] if is_shared else [values[each] for each in rows]
        settings.data.check_intact()
        batches = list(zip(*[columns[name] for name in settings.fields], strict=True))
        if stage := self._delivery.in_thread:
            return [stage(batch, schedule, step) for batch, step in zip(batches, steps, strict=True)]
        return batches

    def _of_views(self, spans: list[slice], images: Images) -> list[Columns]:
        """The images, and the fields that follow them."""
        views: list[Columns] = [
            {role: images[role][view] if role in images else [None] * len(spans) for role in self._augmentation.roles}
            for view in range(len(self._augmentation.views))
        ]
        if targets := self._settings.targets:
            runs = [self._schedule.run(span.start, span.stop) for span in spans]
            for view, columns in enumerate(views):
                data, borrow = self._settings.data, self._memory.borrow
                moved = [targets.of(data, run.indices, run.programs[IMAGE][view], view, borrow) for run in runs]
                columns |= {name: [each[name] for each in moved] for name in moved[0]}
        return views

    def _soft_labels(self, indices: Integers, rows: list[slice], mixing: Mixing | None) -> Columns:
        if not (soft := self._augmentation.labels):
            return {}
        labels = self._settings.data.column("label").take(indices)
        partners = labels[mixing.partners] if mixing else labels
        shares = mixing.label_shares if mixing else np.ones(len(labels), np.float32)
        return {"label": [soft.of(labels[each], partners[each], shares[each]) for each in rows]}


def _once(function: Callable[[], T]) -> Callable[[], T]:
    """The first thread to ask calls it, and the others wait for that."""
    lock, cached = threading.Lock(), functools.cache(function)

    def result() -> T:
        with lock:
            return cached()

    return result


def render(
    data: Data, indices: Integers, buffers: kernel.Buffers, locations: Integers, views: Sequence[kernel.View],
    format: OutputFormat,
) -> None:  # fmt: skip
    """kernel.render, with errors that name a sample. `indices` and `locations` go on with the views' partners."""
    try:
        count = len(locations) - sum(len(view.partners.locations) for view in views if view.partners)
        kernel.render(buffers, locations[:count], views, format)
    except PacktoolError as error:
        raise cause_of(error, data, indices) from error.__cause__
