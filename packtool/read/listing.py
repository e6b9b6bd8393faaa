"""An epoch as a list of batches, where they are not just the next samples: for buckets, a sampler or `together`."""

import functools
import heapq
import itertools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from packtool.arrays import Integers
from packtool.kernel.draws import Purpose, key_of, permutation
from packtool.kernel.program import spelled_out
from packtool.machine import Ranks
from packtool.read.order import Order, Pool


class Listing(NamedTuple):
    """One rank's batches."""

    places: Integers  # of their samples in the selection, batch after batch
    positions: Integers  # from which each sample draws its random numbers
    edges: Integers  # of each step among those. The last step may have no sample
    step_positions: Integers  # where each step begins, and the last ends, as a saved state counts
    pool: Pool | None = None  # where partners are not drawn from the whole selection
    goes_on: bool = False  # the epoch has more batches than these


def dealt(places: Integers, firsts: Integers, ends: Integers, step_positions: Integers, ranks: Ranks) -> Listing:
    """The ranks take in turn the batches that lie from each of `firsts` up to its end among the places."""
    firsts, ends = firsts[ranks.rank :: ranks.world_size], ends[ranks.rank :: ranks.world_size]
    positions, edges = spelled_out(firsts, ends)[1], np.append(0, np.cumsum(ends - firsts))
    edges = np.append(edges, edges[-1:].repeat(len(step_positions) - len(edges)))
    return Listing(places[positions], positions, edges, step_positions)


class BucketListings:
    """`_of_buckets`, with its last few results kept: a Reader asks for each epoch's several times."""

    def __init__(self) -> None:
        self._listing = functools.lru_cache(4)(_of_buckets)

    def __reduce__(self) -> tuple[object, ...]:
        return BucketListings, ()

    def __call__(self, *arguments: Hashable) -> Listing:
        return self._listing(*arguments)


def _of_buckets(
    order: Order, batch_size: int, drop_last: bool, pad_last: bool, seed: int, epoch: int, start: int, ranks: Ranks
) -> Listing:
    """The epoch's batches don't depend on the ranks, but that some of the last are halved, for equal steps."""
    places, edges = _in_buckets(order, batch_size, drop_last, seed, epoch)
    if not drop_last:
        edges = _evened(edges, ranks.world_size)
    edges = np.append(start, edges[edges > start])
    if not drop_last:  # which changes nothing unless other ranks began the epoch
        edges = _evened(edges, ranks.world_size)
    firsts, ends, spare = edges[:-1], edges[1:], (len(edges) - 1) % ranks.world_size
    if spare and pad_last and not drop_last:
        again = np.arange(len(firsts) + ranks.world_size - spare) % len(firsts)
        firsts, ends = firsts[again], ends[again]
    elif spare and (drop_last or order.shuffle):
        firsts, ends, edges = firsts[:-spare], ends[:-spare], edges[:-spare]
    return dealt(places, firsts, ends, np.append(edges[:-1][:: ranks.world_size], edges[-1]), ranks)


def _in_buckets(order: Order, batch_size: int, drop_last: bool, seed: int, epoch: int) -> tuple[Integers, Integers]:
    """The places, batch after batch, and the batches' edges. Each bucket's last batch has what is left of it."""
    assert order.bucket_numbers is not None
    places = order.of_epoch(seed, epoch)
    places = places[np.argsort(order.bucket_numbers[places], kind="stable")]
    bucket_edges = np.cumsum([0, *np.bincount(order.bucket_numbers)]).tolist()
    firsts = np.concatenate([np.arange(*each, batch_size) for each in itertools.pairwise(bucket_edges)])
    counts = np.diff(firsts, append=len(places))
    turns = (
        permutation(key_of(seed, epoch, Purpose.BATCHES), len(firsts)) if order.shuffle else np.argsort(places[firsts])
    )
    turns = turns[counts[turns] == batch_size] if drop_last else turns
    return places[spelled_out(firsts[turns], (firsts + counts)[turns])[1]], np.append(0, np.cumsum(counts[turns]))


def _evened(edges: Integers, world_size: int) -> Integers:
    """With the largest batches halved, the last first, until their count is a multiple. If it can't be, with none."""
    missing = -(len(edges) - 1) % world_size
    if not missing or edges[-1] - edges[0] < len(edges) - 1 + missing:
        return edges
    counts = np.diff(edges)
    largest = np.argsort(counts, kind="stable")[-missing:]
    batches, cuts = sorted(zip((-counts[largest]).tolist(), (-edges[largest]).tolist(), strict=True)), []
    for _ in range(missing):
        count, first = (-each for each in heapq.heappop(batches))
        cuts.append(first + count // 2)
        heapq.heappush(batches, (-(count // 2), -first))
        heapq.heappush(batches, (count // 2 - count, -cuts[-1]))
    return np.sort(np.append(edges, cuts))
