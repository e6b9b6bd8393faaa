"""A Reader's arguments, checked, as one frozen value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import OptionError, warn, whole_number
from packtool.machine import parse_bytes, usable_cores
from packtool.pack.opened import Pack
from packtool.pack.place import PathLike
from packtool.read.fetch import check_cache
from packtool.read.look import Look
from packtool.read.order import Order, check_indices, check_weights
from packtool.read.ranks import Ranks

if TYPE_CHECKING:
    from packtool.pack.cache import Cache


@dataclass(frozen=True)
class Settings:
    pack: Pack
    batch_size: int
    drop_last: bool
    order: Order
    look: Look
    fields: tuple[str, ...]
    transform: Callable[[Any], Any] | None
    ranks: Ranks | None
    threads: int | None
    prefetch: int | None
    cache: "Cache | None"

    def thread_count(self, sharers: int) -> int:
        return self.threads or usable_cores(sharers)


def choose_order(pack: Pack, shuffle: bool, seed: Any, indices: Any, weights: Any, window: Any) -> Order:
    selection = check_indices(indices, pack.samples)
    totals = check_weights(weights, pack.samples if selection is None else len(selection))
    shuffle = bool(shuffle) or totals is not None
    if window is not None:
        window = whole_number("shuffle_window", window, 1)
        if not shuffle:
            raise OptionError("shuffle_window says how to shuffle, so it needs shuffle=True.")
        if window < len(pack.shard_values) and _is_sorted_by_class(pack):
            warn(
                f"{pack.place} is sorted by class, so with shuffle_window={window} a batch holds only a few classes. "
                "Convert the source again with --shuffle 0."
            )
    return Order(pack.shard_firsts, selection, totals, shuffle, whole_number("seed", seed, 0), window)


def _is_sorted_by_class(pack: Pack) -> bool:
    field, classes = pack.manifest.fields.get("label"), pack.manifest.class_count
    if field is None or field.shape != () or classes < 2:
        return False
    labels = pack.column("label").values
    changes = int(np.count_nonzero(labels[1:] != labels[:-1]))
    return 0 < changes < min(2 * classes, pack.samples // 3)


def choose_cache(pack: Pack, order: Order, folder: PathLike | None, size: int | str | None) -> "Cache | None":
    limit_bytes = None if size is None else parse_bytes("cache_size", size)
    if not pack.place.is_remote:
        return None
    from packtool.pack.cache import Cache

    cache = Cache(folder, limit_bytes)
    check_cache(pack, order, cache.limit_bytes, 1)
    return cache
