"""`batch_sampler=` takes the caller's own batches of indices. They may never end, so 512 are taken at a time.

- Each loop goes over the sampler anew. One that learns from the loop is up to those 512 batches behind.
- The Reader calls `set_epoch` on the sampler, or on its `.sampler`, unless you have moved its `epoch` yourself.
- Each rank reads all that its own sampler gives. With `distributed=True`, or under Accelerate or Lightning, the ranks
  take its batches in turn instead, and their last step is filled with earlier ones. Their samplers must then agree.
- A state counts batches, and resuming skips so many. A sampler that gives other batches each time is refused there.
- `Mosaic` and its like draw partners only from the samples that the sampler has given.
"""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from packtool.arrays import Integers
from packtool.errors import OptionError, printable
from packtool.kernel.program import spelled_out
from packtool.machine import Ranks
from packtool.read.listing import Listing, dealt
from packtool.read.order import Order, Pool
from packtool.read.selection import as_array

_STRETCH_STEPS, _MOST_IN_A_BATCH = 512, 1 << 24


class BatchSampler:
    """A position counts its batches. As in a DataLoader, each loop goes over it anew."""

    def __init__(self, given: Any, order: Order) -> None:
        if not isinstance(given, Iterable) or isinstance(given, str | bytes):
            raise OptionError(
                f"batch_sampler must give lists of indices, and {printable(repr(given)[:80])} gives none."
            )
        self.given, self._order = given, order
        self._epoch_as_left: object = 0  # if the sampler's own differs, the caller is setting it
        self._has_begun = False

    @property
    def _parts(self) -> list[Any]:
        """It, and the samplers that it takes its indices from."""
        parts = [self.given]
        while (inner := getattr(parts[-1], "sampler", None)) is not None and len(parts) < 8:
            parts.append(inner)
        return parts

    def steps(self, world_size: int) -> int:
        if not isinstance(self.given, Sized):
            raise TypeError("This Reader's batch_sampler has no len(), so the Reader has none.")
        return -(-len(self.given) // world_size)

    def begin(self, epoch: int, start: int, ranks: Ranks) -> "Pass":
        if ranks.world_size > 1 and any(getattr(each, "num_replicas", 1) > 1 for each in self._parts):
            raise OptionError(
                "This batch_sampler gives each rank its own share, and the Reader is to share that out again. Pass "
                "distributed=False, or give it a sampler of all the samples."
            )
        if isinstance(self.given, Iterator) and self._has_begun:
            raise OptionError(
                "batch_sampler is an iterator, which serves for one loop, and that has begun. Give a list, or an "
                "object with __iter__."
            )
        self._has_begun = True
        self._tell_the_epoch(epoch)
        if start and not isinstance(self.given, Iterator) and self._digest(start) != self._digest(start):
            raise OptionError(
                "batch_sampler gives other batches each time, so the rest of this epoch can't be found. Have it draw "
                f"from its seed and set_epoch alone, or begin the next epoch with set_epoch({epoch + 1})."
            )
        return Pass(self._batches(), self._order, ranks)

    def _tell_the_epoch(self, epoch: int) -> None:
        told = next((each for each in self._parts if hasattr(each, "set_epoch")), None)
        if told is not None and getattr(told, "epoch", self._epoch_as_left) == self._epoch_as_left:
            told.set_epoch(epoch)
            self._epoch_as_left = getattr(told, "epoch", 0)
        else:
            self._epoch_as_left = object()

    def _digest(self, count: int) -> int:
        return _digest_of(itertools.islice(self._batches(), min(count, _STRETCH_STEPS)))

    def _batches(self) -> Iterator[Integers]:
        for batch in self.given:
            places = as_array(batch)
            if places.ndim != 1 or not 0 < len(places) < _MOST_IN_A_BATCH or places.dtype.kind not in "iu":
                hint = (
                    " For a sampler of single indices, pass torch.utils.data.BatchSampler(sampler, batch_size, False)."
                )
                raise OptionError(
                    f"batch_sampler must give non-empty lists of whole numbers, and gave {printable(repr(batch)[:80])}."
                    + hint * (places.ndim == 0)
                )
            yield places.astype(np.int64, copy=False)


def _digest_of(batches: Iterable[Integers]) -> int:
    return zlib.crc32(b"".join(each.tobytes() for each in batches))


class Pass:
    """One loop over a sampler. `digest` is of its first stretch, on which ranks that share it must agree."""

    def __init__(self, batches: Iterator[Integers], order: Order, ranks: Ranks) -> None:
        self._batches, self._order, self._ranks = batches, order, ranks
        self._length = _STRETCH_STEPS * ranks.world_size
        self._first, self._held = 0, list(itertools.islice(batches, self._length + ranks.world_size))
        self.digest = _digest_of(self._held)
        if not self._held:
            raise OptionError("batch_sampler gives no batch.")

    def listing(self, start: int) -> Listing:
        """Of the stretch that has this position. The ranks' last step is filled with its first batches."""
        world_size = self._ranks.world_size
        while start >= self._first + self._length and len(self._held) > self._length:
            self._first += self._length
            self._held = self._held[self._length :] + list(itertools.islice(self._batches, self._length))
        goes_on = len(self._held) == self._length + world_size
        left = max(len(self._held) - (start - self._first), 0)
        steps = -(-(left - goes_on * world_size) // world_size)
        edges, places = np.cumsum([0, *map(len, self._held)]), np.concatenate(self._held)
        if (outside := places[(places < 0) | (places >= self._order.count)]).size:
            raise OptionError(
                f"batch_sampler gave the index {outside[0]:,}, and the Reader has {self._order.count:,} samples. Its "
                "indices are positions in reader.dataset."
            )
        numbers = (start - self._first + np.arange(steps * world_size)) % len(self._held)
        step_positions = start + np.arange(steps + 1) * world_size
        found = dealt(places, edges[numbers], edges[numbers + 1], step_positions, self._ranks)
        firsts = (step_positions[:-1] + self._ranks.rank) * _MOST_IN_A_BATCH
        pool = Pool(len(places), self._order.indices_at(places))  # the sampler may leave held-out samples out
        return found._replace(
            positions=spelled_out(firsts, firsts + np.diff(found.edges))[1], pool=pool, goes_on=goes_on
        )
