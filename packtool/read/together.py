"""With `together=True`, each step has a batch from every pack. Each pack has a Reader of its own, in `members`.

Every argument holds for each pack, `transform` too. A dict in the list has a `path` and that pack's own arguments, but
for `shuffle`, `seed`, `drop_last` and the ranks. `buckets`, `batch_sampler`, `shares` and `shuffle_window` are refused.

The pack with the most batches makes the epoch. The others go round, from one epoch into the next, so none of their
samples comes again before all have. Unshuffled, they begin anew with each epoch. Where the last batch of the longest
pack is short, so are the others.
"""

import hashlib
import math
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from packtool.errors import OptionError, printable
from packtool.kernel.draws import Purpose, key_of
from packtool.kernel.program import spelled_out
from packtool.read.listing import Listing
from packtool.read.schedule import ListedSchedule, Schedule
from packtool.read.settings import Batch, Settings

_OF_THE_WHOLE = ("shuffle", "seed", "drop_last", "distributed", "rank", "world_size")
_OWN_ORDERS = ("batch_sampler", "buckets", "shuffle_window", "shares")


def arguments_of_members(given: Mapping[str, Any], known: Collection[str]) -> list[dict[str, Any]]:
    """Each of the paths may be a dict, with `path` and the arguments in which that pack differs."""
    if not isinstance(given["path"], list | tuple) or len(given["path"]) < 2:
        raise OptionError("together=True gives a batch from each of several packs, so it needs a list of two or more.")
    members = []
    for each in given["path"]:
        own = dict(each) if isinstance(each, Mapping) else {"path": each}
        if "path" not in own:
            raise OptionError('With together=True, a dict has the key "path", and the arguments for that pack alone.')
        if wrong := [name for name in own if name not in known or name in (*_OF_THE_WHOLE, "together")]:
            raise OptionError(f"With together=True, one pack can't have {printable(wrong[0])}= to itself.")
        members.append({**given, **own, "together": False, "seed": 0})
        if orders := [name for name in _OWN_ORDERS if members[-1][name] is not None]:
            raise OptionError(f"together=True can't go with {orders[0]}=. Give each pack a Reader, and zip them.")
    return members


def arguments_of_the_whole(given: Mapping[str, Any], members: Sequence[Settings]) -> dict[str, Any]:
    """For a Reader that draws nothing, and has the epochs of the member with the most batches."""
    longest = max(members, key=lambda each: each.order.count / each.batch_size)
    own = {"path": longest.data, "batch_size": longest.batch_size, "indices": longest.order.selection}
    return own | {"fields": ["index"], "crop": None} | {name: given[name] for name in _OF_THE_WHOLE}


def fingerprint_of(members: Sequence[Settings]) -> str:
    text = " ".join(f"{each.data.digest} {each.order.fingerprint}" for each in members)
    return hashlib.sha256(text.encode()).hexdigest()


def beside(leading: Schedule, settings: Settings, number: int) -> Schedule:
    """A member's schedule, with the steps of the leading one.

    Its own epochs lie end to end, and it goes on through them. So no sample comes again before all the others have.
    """
    order, (rank, world_size), seed = settings.order, leading.ranks, key_of(leading.seed, Purpose.TOGETHER, number)
    own, other = settings.batch_size, leading.settings.batch_size
    spans, steps = leading.spans(range(leading.batches)), range(leading.batches)
    counts = np.array([max((span.stop - span.start) * own // other, 1) for span in spans], np.int64)
    starts, edges = np.array(list(map(leading.position, steps)), np.int64), np.append(0, np.cumsum(counts))
    step_of, within = spelled_out(np.zeros_like(counts), counts)
    positions = (starts * own // other)[step_of] + rank + within * world_size
    first = leading.epoch * math.ceil(leading.settings.order.count * own / other) if order.shuffle else 0
    (laps, at), places = np.divmod(first + positions, order.count), np.empty(len(positions), np.int64)
    by_lap = np.argsort(laps, kind="stable")
    for rows in np.split(by_lap, np.flatnonzero(np.diff(laps[by_lap])) + 1) if len(laps) else ():
        places[rows] = order.of_epoch(seed, int(laps[rows[0]]))[at[rows]]
    step_positions = np.append(starts, leading.position(leading.steps))
    return ListedSchedule(
        settings, seed, leading.epoch, leading.ranks, Listing(places, positions, edges, step_positions)
    )


class Together:
    """A stage that gives the members' batches in place of the leading schedule's own."""

    def __init__(self, members: Sequence[Callable[[Schedule, int], Iterator[Batch]]]) -> None:
        self._members = members
        self._loops = weakref.WeakKeyDictionary[Schedule, list[Iterator[Batch]]]()

    def __call__(self, batch: Batch, schedule: Schedule, step: int) -> Batch:
        if not step:
            self._loops[schedule] = [batches(schedule, number) for number, batches in enumerate(self._members)]
        return tuple([next(each) for each in self._loops[schedule]])
