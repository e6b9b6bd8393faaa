"""Makes batches whose samples are augmented: it plans their programs, has the kernel run them, and mixes labels."""

import functools
import itertools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool import augment
from packtool.augment.mixing import MixedSamples, Mixing
from packtool.augment.pipeline import Pipeline
from packtool.augment.planning import Plan
from packtool.pixels import Array, program
from packtool.pixels.canvas import DTYPES, Size
from packtool.pixels.draws import Purpose, key_of
from packtool.pixels.program import AugmentedView, Program
from packtool.read.batches import BatchMaker, render_samples
from packtool.read.crops import ImageSpec
from packtool.read.soft_labels import SoftLabels

if TYPE_CHECKING:
    from packtool.read.data import Data

_BLOCK, _LEAST_BLOCK = 8192, 2048  # samples that are planned at once, counting each of their views; and at least
_KEPT_BLOCKS = 6


@dataclass(frozen=True)
class Augmentation:
    views: tuple[Pipeline, ...]
    sizes: tuple[Size | None, ...]  # of each view's images, or None where they vary
    are_views_listed: bool  # the image field is a list, even of one view
    labels: SoftLabels | None
    normalisation: str  # in words

    @property
    def needs_float_canvases(self) -> bool:
        """Erasing and mixing come after the normalising, so a device can't do that later."""
        return any(
            step._mixes or isinstance(step, augment.RandomErasing) for view in self.views for step in view.leaves
        )

    def __str__(self) -> str:
        runs = [(text, len(list(same))) for text, same in itertools.groupby(map(str, self.views))]
        views = [f"{count} x {text}" for text, count in runs] if self.are_views_listed else [runs[0][0]]
        smoothing = f", labels smoothed by {self.labels.smoothing}" if self.labels and self.labels.smoothing else ""
        return f"{'views' if self.are_views_listed else 'steps'} {', '.join(views)}, {self.normalisation}{smoothing}"

    def programs(
        self, data: "Data", spec: ImageSpec, indices: Array, positions: Array, seed: int, epoch: int
    ) -> list[Program]:
        """One for each view. They all begin with the Reader's own crop and flip."""
        placements = spec.placements(data.sizes[indices], positions, seed, epoch)
        sizes = np.broadcast_to(spec.size or data.sizes[indices], (len(indices), 2))
        start = placements, sizes, "bicubic" if spec.format.bicubic else "bilinear", data.recipe.normalized
        return [
            view.program(Plan(*start), key_of(seed, epoch, Purpose.AUGMENT, number), positions)
            for number, view in enumerate(self.views)
        ]

    def maker(self, *parts: Any) -> BatchMaker:
        return AugmentedMaker(*parts, augmentation=self)


@dataclass(frozen=True, kw_only=True)
class AugmentedMaker(BatchMaker):
    """Here `images` has, for each view, a value for each batch."""

    augmentation: Augmentation
    _blocks: dict[int, list[Program]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def make(self, steps: range) -> list[Any]:
        spans = self.schedule.spans(steps)
        images, mixing = self._empty_views(spans), self._mixing(spans)
        self._render(spans, images, mixing, 0, 1)
        return self._finish(steps, spans, images, mixing)

    def in_parts(self, steps: range, parts: int) -> tuple[list[Callable[[], object]], Callable[[], Any]]:
        # Memory for images of several sizes must wait for the plan. And a fetched shard is let go after its samples'
        # own use, so another part could not count on it for a partner.
        if None in self.augmentation.sizes or (self.augmentation.views[0].mix and self.schedule.settings.fetcher_class):
            return [], functools.partial(self.make, steps)
        spans = self.schedule.spans(steps)
        images, mixing = self._empty_views(spans), functools.cache(lambda: self._mixing(spans))

        def render(part: int) -> None:
            self._render(spans, images, mixing(), part, parts)

        return [functools.partial(render, part) for part in range(parts)], lambda: self._finish(
            steps, spans, images, mixing()
        )

    def _positions(self, first: int, end: int) -> Array:
        rank, world_size = self.schedule.ranks
        return self.schedule.start + rank + np.arange(first, end, dtype=np.int64) * world_size

    def _programs(self, first: int, end: int) -> list[Program]:
        """For each view, of this rank's samples from `first` up to `end`."""
        size = max(_BLOCK // len(self.augmentation.views), _LEAST_BLOCK)
        pieces = [
            [each.of_rows(slice(max(first - start, 0), end - start)) for each in self._block(start, size)]
            for start in range(first - first % size, end, size)
        ]
        return [program.joined(of_view) for of_view in zip(*pieces, strict=True)]

    def _block(self, first: int, size: int) -> list[Program]:
        with self._lock:
            if first not in self._blocks:
                if len(self._blocks) == _KEPT_BLOCKS:
                    del self._blocks[next(iter(self._blocks))]
                settings, indices = self.schedule.settings, self.schedule.indices[first : first + size]
                positions = self._positions(first, first + len(indices))
                self._blocks[first] = self.augmentation.programs(
                    settings.data, settings.spec, indices, positions, settings.order.seed, self.schedule.epoch
                )
            return self._blocks[first]

    def _mixing(self, spans: list[slice]) -> Mixing | None:
        if (step := self.augmentation.views[0].mix) is None:
            return None
        counts, size = [span.stop - span.start for span in spans], self.augmentation.sizes[0]
        assert size
        mixing = Mixing(counts, self._positions(spans[0].start, spans[-1].stop), size)
        step._mix(MixedSamples(mixing, key_of(self.schedule.settings.order.seed, self.schedule.epoch, Purpose.MIX)))
        return mixing

    def _empty_views(self, spans: list[slice]) -> list[list[Any]]:
        """The views of one size lie one after another in their batch's memory."""
        if (spec := self.delivery.spec) is None:
            return [[None] * len(spans) for _ in self.augmentation.views]
        dtype, shape_of, sizes = DTYPES[spec.format.dtype], spec.format.shape, self.augmentation.sizes
        counts, views = [span.stop - span.start for span in spans], list[list[Any]]()
        rooms = self.memory.lend(counts, (spec.pixels * spec.format.channels,), dtype) if any(sizes) else []
        used = 0
        for number, size in enumerate(sizes):
            if size:
                start, used = used, used + math.prod(shape_of(*size))
                parts = (room.reshape(-1)[start * len(room) : used * len(room)] for room in rooms)
                views.append([part.reshape(-1, *shape_of(*size)) for part in parts])
            else:
                planned = (self._programs(span.start, span.stop)[number].sizes.tolist() for span in spans)
                views.append([[np.empty(shape_of(*each), dtype) for each in batch] for batch in planned])
        return views

    def _render(
        self, spans: list[slice], images: list[list[Any]], mixing: Mixing | None, part: int, parts: int
    ) -> None:
        """With more than one part, there is only one batch."""
        if not (spec := self.delivery.spec) or not self.source:
            return
        first, count = spans[0].start, spans[-1].stop - spans[0].start
        rows: slice | Array = slice(None)
        if mixing:
            rows, mixes, outputs = mixing.for_kernel(images[0], part, parts)
            views = [AugmentedView(self._programs(first, first + count)[0].of_rows(rows), mixing.size, outputs, mixes)]
        else:
            own = slice(count * part // parts, count * (part + 1) // parts)
            first, count = first + own.start, own.stop - own.start
            views = []
            for planned, size, batches in zip(
                self._programs(first, first + count) if count else (), self.augmentation.sizes, images, strict=False
            ):
                outputs = (batches[0][own],) if parts > 1 else tuple(batches if size else itertools.chain(*batches))
                views.append(AugmentedView(planned, size or (0, 0), outputs))
        if views and views[0].outputs:
            run = self.schedule.run(first, first + count)
            with self.source.open(run) as (buffers, locations):
                data = self.schedule.settings.data
                render_samples(data, run.indices[rows], buffers, locations[rows], views, spec.format, program.render)

    def _finish(self, steps: range, spans: list[slice], images: list[list[Any]], mixing: Mixing | None) -> list[Any]:
        settings, first = self.schedule.settings, spans[0].start
        of_views: list[dict[str, list[Any]]] = [{"image": each} for each in images]
        if settings.mover:
            batches = [(self.schedule.indices[span], self._programs(span.start, span.stop)) for span in spans]
            moved = [
                settings.mover.moved_by_programs([(indices, planned[number]) for indices, planned in batches], size)
                for number, size in enumerate(self.augmentation.sizes)
            ]
            of_views = [own | more for own, more in zip(of_views, moved, strict=True)]
        columns = of_views[0]
        if self.augmentation.are_views_listed:
            columns = {name: list(map(list, zip(*(view[name] for view in of_views), strict=True))) for name in columns}
        if soft := self.augmentation.labels:
            labels = settings.data.column("label").take(self.schedule.indices[first : spans[-1].stop])
            partners, shares = (
                (labels[mixing.partners], mixing.label_shares) if mixing else (labels, np.ones(len(labels), np.float32))
            )
            owns = (slice(span.start - first, span.stop - first) for span in spans)
            columns["label"] = [soft.of(labels[own], partners[own], shares[own]) for own in owns]
        return self.with_other_fields(steps, spans, columns)
