"""Which samples an epoch has, and in what order. Pure functions of the seed and the epoch."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.errors import OptionError
from packtool.pixels.arrays import Array
from packtool.pixels.draws import Purpose, key_of, permutation, uniform


@dataclass(frozen=True, eq=False)
class Order:
    """`selection` is the chosen samples' indices, or None for all. `totals` is the running sum of their weights."""

    shard_firsts: Array
    selection: Array | None
    totals: Array | None
    shuffle: bool
    seed: int
    window: int | None

    def __len__(self) -> int:
        return int(self.shard_firsts[-1]) if self.selection is None else len(self.selection)

    def fingerprint(self) -> str:
        """What, beside the seed, must be the same for a saved position to mean the same samples."""
        state = hashlib.sha256(repr((self.shuffle, self.window, self.selection is None, self.totals is None)).encode())
        for values in (self.selection, self.totals):
            state.update(b"" if values is None else values.tobytes())
        return state.hexdigest()[:16]

    def of_rank(self, epoch: int, start: int, rank: int, world_size: int) -> Array:
        """The samples at the positions start + rank, start + rank + world_size, ... of an epoch."""
        if self.window:
            return self._windowed(epoch, rank, world_size, self.window)[start // world_size :]
        return np.ascontiguousarray(self._whole(epoch)[start + rank :: world_size])

    def _whole(self, epoch: int) -> Array:
        count = len(self)
        if self.totals is not None:
            chosen = np.empty(count, np.int64)
            for first in range(0, count, 1 << 16):
                drawn = uniform(key_of(self.seed, epoch, Purpose.WEIGHTS), np.arange(first, min(first + 65536, count)))
                chosen[first : first + len(drawn)] = self.totals.searchsorted(drawn, "right")
        else:
            chosen = permutation(key_of(self.seed, epoch, Purpose.ORDER), count) if self.shuffle else np.arange(count)
        return chosen if self.selection is None else self.selection[chosen]

    def _windowed(self, epoch: int, rank: int, world_size: int, window: int) -> Array:
        """Lay the shards end to end in a new order, give each rank a stretch, and mix it a few shards at a time."""
        samples, shard_count = self._whole(epoch), len(self.shard_firsts) - 1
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


def _as_array(values: Any) -> Array:
    try:
        if hasattr(values, "detach"):  # a torch tensor
            values = (values.double() if values.is_floating_point() else values).detach().cpu().numpy()
        return np.array(values)
    except (TypeError, ValueError):
        return np.array(None)


def check_indices(indices: Any, samples: int) -> Array | None:
    if indices is None:
        return None
    chosen = _as_array(indices)
    if chosen.dtype == bool and chosen.shape == (samples,):
        chosen = np.flatnonzero(chosen)
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise OptionError(f"indices must be a non-empty list of whole numbers, or a mask of {samples:,} booleans.")
    if (outside := chosen[(chosen < 0) | (chosen >= samples)]).size:
        raise OptionError(f"indices must be from 0 to {samples - 1:,}, and one is {outside[0]}.")
    return chosen.astype(np.int64)


def check_weights(weights: Any, count: int) -> Array | None:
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
