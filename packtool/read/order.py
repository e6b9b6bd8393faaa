"""Which samples an epoch has, and in what order: a selection, weights, shares, repeats, and a window of shards."""

import dataclasses
import functools
import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from packtool.arrays import Doubles, Integers
from packtool.errors import OptionError, whole_number
from packtool.kernel.draws import Purpose, key_of, permutation, uniform
from packtool.machine import Ranks
from packtool.read.buckets import Buckets
from packtool.read.data import Data
from packtool.read.selection import as_array, checked_selection
from packtool.read.shares import Shares, checked_shares

_DRAWN_AT_ONCE, _ENDLESS = 1 << 16, 1 << 52


class Pool(NamedTuple):
    """The samples among which a step such as Mosaic draws partners."""

    count: int  # type: ignore[assignment]
    indices: Integers | None = None  # None stands for those below `count`
    edges: Integers | None = None  # of its windows. Then `indices` has one rank's samples in their order
    world_size: int = 1

    @classmethod
    def of(cls, data: Data, selection: Integers | None) -> "Pool":
        return cls(data.samples if selection is None else len(selection), selection)

    def windows(self, positions: Integers) -> Integers:
        if self.edges is None:
            return np.zeros_like(positions)
        return self.edges.searchsorted(np.minimum(positions // self.world_size, self.count - 1), "right") - 1

    def drawn(self, draws: Doubles, positions: Integers) -> Integers:
        """A partner for the sample at each position, from a number in 0..1."""
        edges, windows = np.array([0, self.count]) if self.edges is None else self.edges, self.windows(positions)
        places = edges[windows] + (draws * (edges[windows + 1] - edges[windows])).astype(np.int64)
        return places if self.indices is None else self.indices[places]


@dataclass(frozen=True, eq=False)
class Order:
    """A pure function of the seed and the epoch. A *place* is a sample's position in the selection."""

    count: int
    shuffle: bool
    shard_firsts: Integers
    selection: Integers | None = None  # the chosen samples' indices
    totals: Doubles | None = None  # the running sum of their weights
    shares: Shares | None = None
    window: int | None = None
    repeats: int = 1
    bucket_numbers: Integers | None = None  # for each place. A batch's samples share theirs
    is_sampled: bool = False  # a batch_sampler decides it all, and a position counts its batches
    company: str = ""  # the fingerprint of the packs that are read together

    @property
    def end(self) -> int:
        """The position at which an epoch is over."""
        return _ENDLESS if self.is_sampled else self.count

    def indices_at(self, places: Integers) -> Integers:
        return places if self.selection is None else self.selection[places]

    def of_epoch(self, seed: int, epoch: int) -> Integers:
        """The place of the sample at each position."""
        if self.totals is not None:
            places, key = np.empty(self.count, np.int64), key_of(seed, epoch, Purpose.WEIGHTS)
            for first in range(0, self.count, _DRAWN_AT_ONCE):
                drawn = uniform(key, np.arange(first, min(first + _DRAWN_AT_ONCE, self.count)))
                places[first : first + len(drawn)] = self.totals.searchsorted(drawn, "right")
        elif self.shuffle:
            places = permutation(key_of(seed, epoch, Purpose.ORDER), self.count)
            places = self.shares.drawn(seed, epoch)[places] if self.shares else places
        else:
            places = np.arange(self.count)
        # The copies of a repeated sample are neighbours, so they go to different ranks.
        return places[np.arange(self.count) // self.repeats] if self.repeats > 1 else places

    def of_rank(self, seed: int, epoch: int, start: int, ranks: Ranks) -> Integers:
        """The places at the positions start + rank, start + rank + world_size, ... of an epoch."""
        if self.window:
            return self._windowed(seed, epoch, ranks, self.window)[0][start // ranks.world_size :]
        return np.ascontiguousarray(self.of_epoch(seed, epoch)[start + ranks.rank :: ranks.world_size])

    def pool(self, seed: int, epoch: int, ranks: Ranks) -> Pool:
        """The epoch's own samples, so that a partner is as likely as weights and shares make any sample."""
        if self.window:
            places, edges = self._windowed(seed, epoch, ranks, self.window)
            return Pool(len(places), self.indices_at(places), edges, ranks.world_size)
        is_even = self.totals is None and not self.shares
        return Pool(self.count, self.selection if is_even else self.indices_at(self.of_epoch(seed, epoch)))

    def _windowed(self, seed: int, epoch: int, ranks: Ranks, window: int) -> tuple[Integers, Integers]:
        """Lay the shards end to end in a new order, give each rank a stretch, and mix it a few shards at a time.

        Gives its places, and the edges of the windows among them.
        """
        places, shard_count, rank = self.of_epoch(seed, epoch), len(self.shard_firsts) - 1, ranks.rank
        turn_of_shard = permutation(key_of(seed, epoch, Purpose.SHARDS), shard_count)
        turn_of_sample = np.repeat(turn_of_shard.astype(np.min_scalar_type(shard_count)), np.diff(self.shard_firsts))
        turns = turn_of_sample[self.indices_at(places)]
        each, extra = divmod(len(places), ranks.world_size)
        first = rank * each + min(rank, extra)
        stretch = np.sort(np.argsort(turns, kind="stable")[first : first + each + (rank < extra)])
        places, turns = places[stretch], turns[stretch]
        used = np.bincount(turns, minlength=shard_count) > 0
        count = max(int(used.sum()), 1)
        windows = -(-count // window)  # of nearly one size, so that the last is not a lone shard
        window_of_turn = ((np.cumsum(used) - 1) * windows // count).astype(turns.dtype)
        edges = np.cumsum([0, *np.bincount(window_of_turn[turns])])
        return places[np.argsort(window_of_turn[turns], kind="stable")], edges

    @functools.cached_property
    def fingerprint(self) -> str:
        """What, beside the seed, must be the same for a position to mean the same samples."""
        state = hashlib.sha256(repr((self.shuffle, self.window, self.selection is None, self.totals is None)).encode())
        if self.repeats > 1:
            state.update(f"repeats {self.repeats}".encode())
        if self.shares:
            state.update(f"shares {self.shares.counts}".encode())
        state.update((self.company + "sampled" * self.is_sampled).encode())
        for values in (self.selection, self.totals, self.bucket_numbers):
            state.update(b"" if values is None else values.tobytes())
        return state.hexdigest()[:16]

    def with_shuffle(self, shuffle: bool) -> "Order":
        is_drawn = self.totals is not None or self.shares or self.repeats > 1
        if not shuffle and (is_drawn or self.window or self.is_sampled):
            raise OptionError(
                "This Reader has weights, shares, repeats, a shuffle_window or a batch_sampler, so it can't give each "
                "sample once, in order. Make a second one without those."
            )
        return self if shuffle == self.shuffle else dataclasses.replace(self, shuffle=shuffle)


def checked_order(
    data: Data, shuffle: bool, indices: object, weights: object, shares: object, window: object, repeats: object,
    patches_per_image: object = 1, buckets: Buckets | None = None, is_sampled: bool = False,
) -> Order:  # fmt: skip
    """From the Reader's arguments of these names."""
    selection = checked_selection(indices, data)
    count = data.samples if selection is None else len(selection)
    totals, patches = _running_totals(weights, count), whole_number("patches_per_image", patches_per_image, 1, 1 << 20)
    if patches > 1:
        selection, count = (np.arange(count) if selection is None else selection).repeat(patches), count * patches
        totals = None if totals is None else totals.repeat(patches)
    own = {"weights": weights, "shares": shares, "shuffle_window": window, "repeats": None if repeats == 1 else repeats}
    given = [name for name, value in own.items() if value is not None]
    if buckets and given:
        raise OptionError(
            f"buckets= gives every sample once an epoch, so it can't go with {given[0]}=. For a sample to come more "
            "often, list it several times in indices=."
        )
    given += ["shuffle"] * shuffle + ["buckets"] * bool(buckets) + ["patches_per_image"] * (patches > 1)
    if is_sampled and given:
        raise OptionError(f"batch_sampler says which samples each batch has, so it can't go with {given[0]}=.")
    if shares is not None and weights is not None:
        raise OptionError("shares and weights both say how often a sample comes. Give one of them.")
    order = Order(
        count,
        shuffle or weights is not None or shares is not None or is_sampled,
        data.shard_firsts,
        selection,
        totals,
        None if shares is None else checked_shares(shares, data, selection),
        None if window is None else whole_number("shuffle_window", window, 1),
        whole_number("repeats", repeats, 1, count),
        buckets.assigned(data.sizes if selection is None else data.sizes[selection])[1] if buckets else None,
        is_sampled,
    )
    if order.repeats > 1 and not order.shuffle:
        raise OptionError("With repeats, each epoch draws only some of the samples, so it needs shuffle=True.")
    if order.window and not order.shuffle:
        raise OptionError("shuffle_window says how to shuffle, so it needs shuffle=True.")
    if order.window and _would_part_the_classes(data, selection, order.window):
        raise OptionError(
            f"{data} is sorted by class, so with shuffle_window={order.window} a batch would hold only a few classes. "
            "Convert the source again with --shuffle 0, or leave shuffle_window out."
        )
    return order


def _would_part_the_classes(data: Data, selection: Integers | None, window: int) -> bool:
    field = data.manifest.fields.get("label")
    if field is None or field.shape != () or data.manifest.class_count < 2 or window >= len(data.shard_bytes):
        return False
    labels = data.column("label").values
    if selection is not None:
        chosen = np.unique(selection)
        if len(np.unique(data.shard_firsts.searchsorted(chosen, "right"))) <= window:
            return False
        labels = labels[chosen]
    runs = labels[np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))]
    return 1 < len(runs) <= len(labels) // 3 and len(runs) <= 2 * len(np.unique(runs))


def _running_totals(weights: object, count: int) -> Doubles | None:
    """The weights' running sum, scaled to end at 1."""
    if weights is None:
        return None
    values = as_array(weights)
    if values.shape != (count,) or values.dtype.kind not in "biuf":
        raise OptionError(
            f"weights must have one number for each of the {count:,} selected samples, not the shape {values.shape}. "
            "From one weight for each class, make them with weights[dataset.labels]."
        )
    totals = np.cumsum(values, dtype=np.float64)
    if values.min() < 0 or not 0 < totals[-1] < np.inf:
        raise OptionError("weights must be finite, not negative, and not all zero.")
    scaled: Doubles = totals / totals[-1]
    return scaled
