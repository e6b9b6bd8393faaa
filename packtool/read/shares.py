"""`shares=`: each of several packs gives a fixed part of every epoch."""

import math
from dataclasses import dataclass

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Doubles, Integers
from packtool.errors import OptionError
from packtool.kernel.draws import Purpose, key_of, permutation
from packtool.read.data import Data
from packtool.read.joined_packs import packs_of


@dataclass(frozen=True, eq=False)
class Shares:
    members: tuple[Integers, ...]  # for each pack, the places of its samples among those that are selected
    counts: tuple[int, ...]  # how many samples it gives an epoch

    def drawn(self, seed: int, epoch: int) -> Integers:
        """An epoch's samples, pack after pack.

        Each pack's samples stand in a ring, and an epoch goes on round it from where the last one stopped. So no
        sample comes again before all the others of its pack have come.
        """
        stretches = []
        for number, (members, count) in enumerate(zip(self.members, self.counts, strict=True)):
            if count:
                ring = members[permutation(key_of(seed, Purpose.SHARES, number, len(members)), len(members))]
                stretches.append(ring[(epoch * count % len(ring) + np.arange(count)) % len(ring)])
        return np.concatenate(stretches)


def apportioned(total: int, shares: Doubles) -> Integers:
    """Whole numbers that add up to `total`, in these proportions. The largest remainders are rounded up."""
    exact = shares * (total / shares.sum())
    counts: Integers = exact.astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def checked_shares(shares: object, data: Data, selection: Integers | None) -> Shares:
    packs = packs_of(data)
    try:
        values = np.array(shares, np.float64)
    except (TypeError, ValueError):
        values = np.array(math.nan)
    if values.shape != (len(packs),) or values.min() < 0 or not 0 < values.sum() < math.inf:
        raise OptionError(
            f"shares must have a number for each pack, none negative and not all zero. There "
            f"{'is' if len(packs) == 1 else 'are'} {counted(len(packs), 'pack')}, and shares is {shares!r}."
        )
    selected = np.arange(data.samples) if selection is None else selection
    owners = np.cumsum([pack.samples for pack in packs]).searchsorted(selected, "right")
    members = tuple(
        np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(packs)).cumsum()[:-1])
    )
    counts = apportioned(len(selected), values).tolist()
    for pack, share, own, count in zip(packs, values, members, counts, strict=True):
        if share and not len(own):
            raise OptionError(f"{pack} has a share, and indices= selects none of its samples. Make its share 0.")
        if share and not count:
            raise OptionError(f"The share of {pack} is less than one of an epoch's {len(selected):,} samples.")
    return Shares(members, tuple(counts))
