"""Steps that mix each image of a batch, and its label, with another of that batch.

One may come last, or a `RandomChoice` or `RandomApply` of them. Labels are then float32 N x classes, by the step's
`num_classes` or else the pack's. Labels that have a value for each class are mixed too, and only
`TimmMixup(multi_label=True)` smooths those. Lists of classes and single floats are refused. Other fields are those of
the image in whose place the mixture stands. With `repeats`, the first image is always mixed with the last, since the
image before would mostly be a copy.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Array, Integers, Records
from packtool.augment import arguments
from packtool.augment.draws import Draws
from packtool.augment.step import Step
from packtool.errors import OptionError, one_of
from packtool.kernel.canvas import Size
from packtool.kernel.program import MIX

_LEAST_ALPHA, _MOST_ALPHA = 1e-6, 1e6


class Mixing:
    """How the samples of some consecutive batches are mixed. A sample that is not mixed is its own partner."""

    def __init__(self, counts: list[int], positions: Array, size: Size, has_repeats: bool) -> None:
        self.size, self.positions, self.has_repeats = size, positions, has_repeats
        ends = np.cumsum(counts)
        self.firsts, self.lasts = np.repeat(ends - counts, counts), np.repeat(ends - 1, counts)  # of each one's batch
        self.partners = np.arange(len(positions))
        self.are_paired = np.zeros(len(positions), bool)  # first with last and so on, and not with the one before
        self.label_shares = np.ones(len(positions), np.float32)
        self.table = np.zeros(len(positions), MIX)
        self.table["own_share"] = 1

    def for_kernel(self, edges: Integers) -> list[tuple[Integers, Records]]:
        """For the batches between each two of these rows: an order in which each sample is next to its partner, and
        the kernel's table in that order. Both count from the first of those rows."""
        rows = np.arange(len(self.partners))
        turns = rows - self.firsts
        order = np.where(self.are_paired, np.where(turns % 2, self.lasts - turns // 2, self.firsts + turns // 2), rows)
        offsets = np.where(self.are_paired & (turns % 2 == 0), 1, -1) * (self.partners[order] != order)
        # Where each takes the one before it, the batch's last is drawn once more for its first.
        leads = np.flatnonzero((turns == 0) & (offsets < 0))
        order, offsets = np.insert(order, leads, self.partners[leads]), np.insert(offsets, leads, 0)
        table, cuts = self.table.view(f"V{MIX.itemsize}")[order].view(MIX), edges + leads.searchsorted(edges)
        order -= edges[:-1].repeat(np.diff(cuts))
        table["partner"], table["canvas"] = offsets, order
        table["canvas"][leads + np.arange(len(leads))] = -1
        return [(order[first:end], table[first:end].copy()) for first, end in itertools.pairwise(cuts.tolist())]


class MixedSamples(Draws):
    """All the samples of a batch draw the same numbers, since each has the position of its batch's first."""

    def __init__(self, mixing: Mixing, key: int) -> None:
        super().__init__(key, mixing.positions[mixing.firsts])
        self.mixing = mixing

    def with_the_one_before(self) -> None:
        mixing, rows = self.mixing, self.rows
        if mixing.has_repeats:  # the one before would mostly be a copy of the same sample
            self.in_pairs()
            return
        mixing.partners[rows] = np.where(rows == mixing.firsts[rows], mixing.lasts[rows], rows - 1)

    def in_pairs(self) -> None:
        mixing, rows = self.mixing, self.rows
        mixing.partners[rows], mixing.are_paired[rows] = mixing.firsts[rows] + mixing.lasts[rows] - rows, True

    def blend(self, shares: Array) -> None:
        self.mixing.table["own_share"][self.rows] = self.mixing.label_shares[self.rows] = shares

    def cut(self, top: Array, left: Array, bottom: Array, right: Array) -> None:
        """The box, as far as it is in the image, shows the partner. Labels are mixed by area."""
        height, width = self.mixing.size
        box = np.clip(np.stack([top, left, bottom, right], axis=1), 0, (height, width, height, width))
        self.mixing.table["box"][self.rows] = box
        self.mixing.label_shares[self.rows] = 1 - (box[:, 2:] - box[:, :2]).prod(axis=1) / (height * width)


@dataclass(frozen=True, kw_only=True)
class MixUp(Step):
    """Blends each image with the one before it, by a share that is drawn from Beta(alpha, alpha) for each batch."""

    alpha: float = 1.0
    num_classes: int | None = None
    labels_getter: Any = field(default="default", repr=False)
    _mixes = _may_follow_normalize = True

    def _checked(self) -> dict[str, object]:
        if self.labels_getter != "default":
            raise OptionError("labels_getter must be 'default', since packtool mixes the field label.")
        return {"alpha": arguments.number("alpha", self.alpha, _LEAST_ALPHA, _MOST_ALPHA)}

    def _mix(self, samples: MixedSamples) -> None:
        samples.with_the_one_before()
        samples.blend(samples.beta(self.alpha))


@dataclass(frozen=True, kw_only=True)
class CutMix(MixUp):
    """As MixUp, but a box of that share is taken from the image before."""

    def _mix(self, samples: MixedSamples) -> None:
        samples.with_the_one_before()
        reach = np.sqrt(1 - samples.beta(self.alpha)) / 2
        y, x = (samples.below(side) for side in samples.mixing.size)
        up, across = ((reach * side).astype(np.int64) for side in samples.mixing.size)
        samples.cut(y - up, x - across, y + up, x + across)


@dataclass(frozen=True)
class TimmMixup(Step):
    """`timm.data.Mixup`: MixUp or CutMix of a batch's first image with its last, and so on inwards.

    `mode` says what has draws of its own: each `"batch"`, each `"pair"` or each `"elem"`. In a batch of odd size, the
    middle image stays unmixed.
    """

    mixup_alpha: float = 1.0
    cutmix_alpha: float = 0.0
    cutmix_minmax: Any = None
    prob: float = 1.0
    switch_prob: float = 0.5
    mode: str = "batch"
    correct_lam: bool = True
    label_smoothing: float = 0.1
    num_classes: int | None = None
    multi_label: bool = False
    _mixes = _may_follow_normalize = True

    def _checked(self) -> dict[str, object]:
        checked: dict[str, object] = {"mode": one_of("mode", self.mode, ("batch", "pair", "elem"))}
        for name in ("prob", "switch_prob", "label_smoothing"):
            checked[name] = arguments.probability(name, getattr(self, name))
        for name in ("mixup_alpha", "cutmix_alpha"):
            checked[name] = arguments.number(name, getattr(self, name), 0, _MOST_ALPHA)
        if self.cutmix_minmax is not None:
            checked |= {"cutmix_minmax": arguments.span("cutmix_minmax", self.cutmix_minmax, 0, 1), "cutmix_alpha": 1.0}
        if not checked["mixup_alpha"] and not checked["cutmix_alpha"] and self.prob:
            raise OptionError("mixup_alpha or cutmix_alpha must be above 0.")
        return checked

    def _mix(self, samples: MixedSamples) -> None:
        samples.in_pairs()
        if self.mode != "batch":
            partners = samples.mixing.partners[samples.rows]
            samples.positions = samples.mixing.positions[
                samples.rows if self.mode == "elem" else np.minimum(samples.rows, partners)
            ]
        mixed = samples.by_chance(self.prob)
        cuts = mixed.uniform() < (
            self.switch_prob if self.mixup_alpha and self.cutmix_alpha else bool(self.cutmix_alpha)
        )
        blended, cut = mixed.part(~cuts), mixed.part(cuts)
        if len(blended):
            blended.blend(blended.beta(self.mixup_alpha))
        if len(cut):
            self._cut(cut)

    def _cut(self, samples: MixedSamples) -> None:
        shares, starts, ends = samples.beta(self.cutmix_alpha), [], []
        for side in samples.mixing.size:
            if self.cutmix_minmax:
                least, end = (int(side * share) for share in self.cutmix_minmax)
                length = least + samples.below(end - least)
                starts.append(samples.below(side - length + 1))
            else:
                length = (side * np.sqrt(1 - shares)).astype(np.int64)
                starts.append(samples.below(side) - length // 2)
            ends.append(starts[-1] + length)
        samples.cut(*starts, *ends)
        if not self.correct_lam and not self.cutmix_minmax:
            samples.mixing.label_shares[samples.rows] = shares
