"""Orders other than the plain one: a subset, weights, shares, repeats, and shuffling among a few shards at a time."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import OptionError, warn, whole_number
from packtool.machine import Ranks
from packtool.pixels import Array
from packtool.pixels.draws import Purpose, key_of, permutation, uniform
from packtool.read import Settings
from packtool.read.schedule import Order

if TYPE_CHECKING:
    from packtool.read.data import Data
    from packtool.read.shares import Shares

_DRAWN_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledOrder(Order):
    shard_firsts: Array
    shares: "Shares | None" = None

    def of_epoch(self, epoch: int) -> Array:
        if self.shares:
            chosen = self.shares.drawn(self.seed, epoch)[super().of_epoch(epoch)]
        elif self.totals is None:
            chosen = super().of_epoch(epoch)
        else:
            chosen, key = np.empty(self.count, np.int64), key_of(self.seed, epoch, Purpose.WEIGHTS)
            for first in range(0, self.count, _DRAWN_AT_ONCE):
                drawn = uniform(key, np.arange(first, min(first + _DRAWN_AT_ONCE, self.count)))
                chosen[first : first + len(drawn)] = self.totals.searchsorted(drawn, "right")
        if self.repeats > 1:  # the copies are neighbours, so they go to different ranks
            chosen = chosen[np.arange(self.count) // self.repeats]
        return chosen if self.selection is None else self.selection[chosen]

    def of_rank(self, epoch: int, start: int, ranks: Ranks) -> Array:
        if self.window:
            return self._windowed(epoch, *ranks, self.window)[start // ranks.world_size :]
        return super().of_rank(epoch, start, ranks)

    def _windowed(self, epoch: int, rank: int, world_size: int, window: int) -> Array:
        """Lay the shards end to end in a new order, give each rank a stretch, and mix it a few shards at a time."""
        samples, shard_count = self.of_epoch(epoch), len(self.shard_firsts) - 1
        turn_of_shard = permutation(key_of(self.seed, epoch, Purpose.SHARDS), shard_count)
        turns = np.repeat(turn_of_shard.astype(np.min_scalar_type(shard_count)), np.diff(self.shard_firsts))[samples]
        each, extra = divmod(len(samples), world_size)
        first = rank * each + min(rank, extra)
        stretch = np.sort(np.argsort(turns, kind="stable")[first : first + each + (rank < extra)])
        samples, turns = samples[stretch], turns[stretch]
        used = np.bincount(turns, minlength=shard_count) > 0
        count = max(int(used.sum()), 1)
        windows = -(-count // window)  # of nearly one size, so that the last is not a lone shard
        window_of_turn = ((np.cumsum(used) - 1) * windows // count).astype(turns.dtype)
        mixed: Array = samples[np.argsort(window_of_turn[turns], kind="stable")]
        return mixed


def with_sampling(settings: Settings, indices: Any, weights: Any, shares: Any, window: Any, repeats: Any) -> Settings:
    """Check the Reader's arguments of these names."""
    data, plain = settings.data, settings.order
    selection = _selection(indices, data.samples)
    count = data.samples if selection is None else len(selection)
    totals = _running_totals(weights, count)
    if shares is not None:
        from packtool.read.shares import checked_shares

        if weights is not None:
            raise OptionError("shares and weights both say how often a sample comes. Give one of them.")
        shares = checked_shares(shares, data, selection)
    shuffle = plain.shuffle or totals is not None or shares is not None
    repeats = whole_number("repeats", repeats, 1, count)
    if repeats > 1 and not shuffle:
        raise OptionError("With repeats, each epoch draws only some of the samples, so it needs shuffle=True.")
    if window is not None:
        window = whole_number("shuffle_window", window, 1)
        if not shuffle:
            raise OptionError("shuffle_window says how to shuffle, so it needs shuffle=True.")
        if window < len(data.shard_bytes) and _is_sorted_by_class(data):
            warn(
                f"{data} is sorted by class, so with shuffle_window={window} a batch holds only a few classes. "
                "Convert the source again with --shuffle 0."
            )
    order = SampledOrder(
        count, shuffle, plain.seed, selection, totals, window, repeats, shard_firsts=data.shard_firsts, shares=shares
    )
    return replace(settings, order=order)


def _is_sorted_by_class(data: "Data") -> bool:
    field, classes = data.manifest.fields.get("label"), data.manifest.class_count
    if field is None or field.shape != () or classes < 2:
        return False
    labels = data.column("label").values
    changes = int(np.count_nonzero(labels[1:] != labels[:-1]))
    return 0 < changes < min(2 * classes, data.samples // 3)


def _as_array(values: Any) -> Array:
    try:
        if hasattr(values, "detach"):  # a torch tensor
            values = (values.double() if values.is_floating_point() else values).detach().cpu().numpy()
        return np.array(values)
    except (TypeError, ValueError):
        return np.array(None)


def _selection(indices: Any, samples: int) -> Array | None:
    if indices is None:
        return None
    chosen = _as_array(indices)
    if chosen.dtype == bool and chosen.shape == (samples,):
        if not chosen.any():
            raise OptionError("indices is a mask that selects no sample.")
        chosen = np.flatnonzero(chosen)
    elif chosen.shape == (samples,) and samples > 2 and chosen.dtype.kind in "iu" and chosen.max() == 1:
        warn(
            "indices holds only 0 and 1, so it selects the first two samples again and again. A mask must be of bools."
        )
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise OptionError(f"indices must be a non-empty list of whole numbers, or a mask of {samples:,} booleans.")
    if (outside := chosen[(chosen < 0) | (chosen >= samples)]).size:
        raise OptionError(f"indices must be from 0 to {samples - 1:,}, and one is {outside[0]}.")
    return chosen.astype(np.int64)


def _running_totals(weights: Any, count: int) -> Array | None:
    """The weights' running sum, scaled to end at 1."""
    if weights is None:
        return None
    values = _as_array(weights)
    if values.shape != (count,) or values.dtype.kind not in "biuf":
        raise OptionError(
            f"weights must have one number for each of the {count:,} selected samples, not the shape {values.shape}. "
            "From one weight for each class, make them with weights[dataset.labels]."
        )
    totals = np.cumsum(values, dtype=np.float64)
    if values.min() < 0 or not 0 < totals[-1] < np.inf:
        raise OptionError("weights must be finite, not negative, and not all zero.")
    scaled: Array = totals / totals[-1]
    return scaled
