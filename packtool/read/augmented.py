"""Makes batches whose samples are augmented."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.augment.mixing import Mixing
from packtool.pixels import Array, program
from packtool.pixels.canvas import DTYPES
from packtool.pixels.program import AugmentedView
from packtool.read.batches import BatchMaker, render_samples
from packtool.read.programs import EpochPrograms
from packtool.read.uneven import borrowed_arrays

Images = list[list[Any]]  # for each view, and then for each batch: an array, or a list where sizes vary


class AugmentedMaker(BatchMaker):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert self.schedule.settings.augmentation
        self._augmentation = self.schedule.settings.augmentation
        self._programs = EpochPrograms(self.schedule, self._augmentation)

    def make(self, steps: range) -> list[Any]:
        spans = self.schedule.spans(steps)
        images, mixing = self._empty_views(spans), self._programs.mixing(spans)
        self._render_part(spans, images, mixing, 0, 1)
        return self._finish(steps, spans, images, mixing)

    def in_parts(self, steps: range, parts: int) -> tuple[list[Callable[[], object]], Callable[[], Any]]:
        # Memory for images of several sizes must wait for the plan. And a fetched shard is let go after its samples'
        # own use, so another part could not count on it for a partner.
        if None in self._augmentation.sizes or (
            self._augmentation.views[0].mix and self.schedule.settings.fetcher_class
        ):
            return [], functools.partial(self.make, steps)
        spans = self.schedule.spans(steps)
        images = self._empty_views(spans)
        mixing = functools.cache(lambda: self._programs.mixing(spans))  # so that a thread draws it, and not the caller

        def render(part: int) -> None:
            self._render_part(spans, images, mixing(), part, parts)

        def finish() -> list[Any]:
            return self._finish(steps, spans, images, mixing())

        return [functools.partial(render, part) for part in range(parts)], finish

    def _empty_views(self, spans: list[slice]) -> Images:
        """The views of one size lie one after another in their batch's memory."""
        if (spec := self.delivery.spec) is None:
            return [[None] * len(spans) for _ in self._augmentation.views]
        dtype, shape_of, sizes = DTYPES[spec.format.dtype], spec.format.shape, self._augmentation.sizes
        counts = [span.stop - span.start for span in spans]
        rooms = self.memory.lend(counts, (spec.pixels * spec.format.channels,), dtype) if any(sizes) else []
        views: Images = []
        used = 0  # values of each sample
        for number, size in enumerate(sizes):
            if size:
                start, used = used, used + math.prod(shape_of(*size))
                stretches = (room.reshape(-1)[start * len(room) : used * len(room)] for room in rooms)
                views.append([stretch.reshape(-1, *shape_of(*size)) for stretch in stretches])
            else:
                planned = (self._programs.of(span)[number].sizes.tolist() for span in spans)
                shapes = ([shape_of(*each) for each in batch] for batch in planned)
                views.append([borrowed_arrays(self.memory, ("image", number), each, dtype) for each in shapes])
        return views

    def _render_part(self, spans: list[slice], images: Images, mixing: Mixing | None, part: int, parts: int) -> None:
        """With more than one part, there is only one batch. A short batch may leave a part with no sample."""
        if not self.delivery.spec:
            return
        whole = slice(spans[0].start, spans[-1].stop)
        if mixing:
            rows, mixes, outputs = mixing.for_kernel(images[0], part, parts)
            if outputs:
                view = AugmentedView(self._programs.of(whole)[0].of_rows(rows), mixing.size, outputs, mixes)
                self._run_kernel(whole, rows, [view])
            return
        first, end = ((whole.stop - whole.start) * each // parts for each in (part, part + 1))
        if first < end:
            own, views = slice(whole.start + first, whole.start + end), []
            for planned, size, batches in zip(self._programs.of(own), self._augmentation.sizes, images, strict=True):
                if parts > 1:
                    batches = [batches[0][first:end]]
                views.append(
                    AugmentedView(planned, size or (0, 0), tuple(batches if size else itertools.chain(*batches)))
                )
            self._run_kernel(own, slice(None), views)

    def _run_kernel(self, span: slice, rows: slice | Array, views: list[AugmentedView]) -> None:
        """On these rows of the span."""
        assert self.source and self.delivery.spec
        run, data, format = (
            self.schedule.run(span.start, span.stop),
            self.schedule.settings.data,
            self.delivery.spec.format,
        )
        with self.source.open(run) as (buffers, locations):
            render_samples(data, run.indices[rows], buffers, locations[rows], views, format, program.render)

    def _finish(self, steps: range, spans: list[slice], images: Images, mixing: Mixing | None) -> list[Any]:
        of_views = [{"image": each} for each in images]
        if mover := self.schedule.settings.mover:
            planned = [(self.schedule.indices[span], self._programs.of(span)) for span in spans]
            for number, size in enumerate(self._augmentation.sizes):
                of_views[number] |= mover.moved_by_programs(
                    [(indices, each[number]) for indices, each in planned], size, self.memory, number
                )
        columns = of_views[0]
        if self._augmentation.are_views_listed:
            columns = {name: list(map(list, zip(*(view[name] for view in of_views), strict=True))) for name in columns}
        return self.with_other_fields(steps, spans, columns | self._soft_labels(spans, mixing))

    def _soft_labels(self, spans: list[slice], mixing: Mixing | None) -> dict[str, list[Any]]:
        if not (soft := self._augmentation.labels):
            return {}
        first = spans[0].start
        labels = self.schedule.settings.data.column("label").take(self.schedule.indices[first : spans[-1].stop])
        partners = labels[mixing.partners] if mixing else labels
        shares = mixing.label_shares if mixing else np.ones(len(labels), np.float32)
        batches = (slice(span.start - first, span.stop - first) for span in spans)
        return {"label": [soft.of(labels[rows], partners[rows], shares[rows]) for rows in batches]}
