"""What a Reader's steps have become, and the programs that they write for the samples of an epoch."""

import itertools
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from packtool import augment
from packtool.augment.mixing import MixedSamples, Mixing
from packtool.augment.pipeline import Pipeline
from packtool.augment.planning import Plan
from packtool.augment.step import Step
from packtool.pixels import Array, program
from packtool.pixels.canvas import Size
from packtool.pixels.draws import Purpose, key_of
from packtool.pixels.program import Program
from packtool.read.crops import ImageSpec
from packtool.read.schedule import Schedule
from packtool.read.soft_labels import SoftLabels

if TYPE_CHECKING:
    from packtool.read.batches import BatchMaker
    from packtool.read.data import Data

_BLOCK, _LEAST_BLOCK = 8192, 2048  # samples that are planned at once, counting each of their views; and at least
_KEPT_BLOCKS = 6


@dataclass(frozen=True)
class Augmentation:
    views: tuple[Pipeline, ...]
    sizes: tuple[Size | None, ...]  # of each view's images, or None where they vary
    are_views_listed: bool  # the image field is a list, even of one view
    labels: SoftLabels | None
    start: str  # the Reader's own crop and flip, in words
    normalisation: str  # in words
    maker_class: "type[BatchMaker]"

    @property
    def leaves(self) -> list[Step]:
        return [step for view in self.views for step in view.leaves]

    @property
    def needs_float_canvases(self) -> bool:
        """Erasing and mixing come after the normalising, so a device can't do that later."""
        return any(step._mixes or isinstance(step, augment.RandomErasing) for step in self.leaves)

    def __str__(self) -> str:
        text = f"steps {self.views[0]}"
        if self.are_views_listed:
            runs = itertools.groupby(map(str, self.views))
            text = "views " + ", ".join(f"{len(list(same))} x {steps}" for steps, same in runs)
        smoothing = f", labels smoothed by {self.labels.smoothing}" if self.labels and self.labels.smoothing else ""
        return f"{self.start}{text}, {self.normalisation}{smoothing}"

    def programs(
        self, data: "Data", spec: ImageSpec, indices: Array, positions: Array, seed: int, epoch: int
    ) -> list[Program]:
        """One for each view. They all begin with the Reader's own crop and flip."""
        placements = spec.placements(data.sizes[indices], positions, seed, epoch)
        sizes = np.broadcast_to(spec.size or data.sizes[indices], (len(indices), 2))
        start = placements, sizes, spec.format
        return [
            view.program(Plan(*start), key_of(seed, epoch, Purpose.AUGMENT, number), positions)
            for number, view in enumerate(self.views)
        ]


class EpochPrograms:
    """As the Schedule does with placements, it plans a block of samples when a thread first asks for one of them."""

    def __init__(self, schedule: Schedule, augmentation: Augmentation) -> None:
        self._schedule, self._augmentation = schedule, augmentation
        self._block_size = max(_BLOCK // len(augmentation.views), _LEAST_BLOCK)
        self._blocks: dict[int, list[Program]] = {}
        self._lock = threading.Lock()

    def of(self, span: slice) -> list[Program]:
        """For each view, the program of these of the rank's samples."""
        pieces = [
            [each.of_rows(slice(max(span.start - first, 0), span.stop - first)) for each in self._block(first)]
            for first in range(span.start - span.start % self._block_size, span.stop, self._block_size)
        ]
        return [program.joined(of_view) for of_view in zip(*pieces, strict=True)]

    def mixing(self, spans: list[slice]) -> Mixing | None:
        """Of these consecutive batches."""
        step, size = self._augmentation.views[0].mix, self._augmentation.sizes[0]
        if not step or not size:
            return None
        counts = [span.stop - span.start for span in spans]
        order = self._schedule.settings.order
        mixing = Mixing(counts, self._schedule.positions(spans[0].start, sum(counts)), size, order.repeats > 1)
        step._mix(MixedSamples(mixing, key_of(order.seed, self._schedule.epoch, Purpose.MIX)))
        return mixing

    def _block(self, first: int) -> list[Program]:
        with self._lock:
            if first not in self._blocks:
                if len(self._blocks) == _KEPT_BLOCKS:
                    del self._blocks[next(iter(self._blocks))]
                settings, epoch = self._schedule.settings, self._schedule.epoch
                indices = self._schedule.indices[first : first + self._block_size]
                positions = self._schedule.positions(first, len(indices))
                self._blocks[first] = self._augmentation.programs(
                    settings.data, settings.spec, indices, positions, settings.order.seed, epoch
                )
            return self._blocks[first]
