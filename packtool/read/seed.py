"""The ranks of a `torch.distributed` group agree on a seed, however each of them is seeded.

They take rank 0's, through the group's store, so building a Reader is no collective call. Where rank 0 has no such
Reader within 30 seconds, they take 0, then 1 and so on for Readers that are built anew. Ranks without a group, such as
JAX's, take 0.

A Reader that is built anew for each epoch has a new order once every rank has run the last one, to its end or for at
least three batches. Two that are built together with the same pack, selection and batch size share a seed, so give each
a `seed` if they must differ.
"""

# They agree through the process group's store, and not by a collective call, so a rank may build a Reader or peek at
# one while the others don't. The first value that is written under a key stays, so no two ranks ever read different
# ones.

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from packtool.errors import OptionError, PacktoolError, warn, whole_number
from packtool.read.sharing import process_group

WAIT_SECONDS = 30.0
BEGUN_AT = 3  # the batch that shows a loop to be no peek, even through a loader that fetches one ahead
_LEAVING_SECONDS = 1.0
_used_up: dict[str, int] = {}  # for each kind of Reader, how many seeds have served a loop of all the ranks
_begun: dict[str, int] = {}  # and the turn of the seed with which this rank is in a loop, or has left one early
_compared: set[str] = set()
_StoreGone = RuntimeError  # rank 0 may hold the store, and end while others still read


@dataclass
class Seed:
    """`kind` is the same for the Readers that the ranks build alike. `turn` tells those of later epochs apart."""

    own: int
    is_drawn: bool
    kind: str = ""
    turn: int = 0
    agreed: int | None = None
    is_default: bool = False  # it is a framework's, in place of one that was drawn

    @classmethod
    def of(cls, given: object, draw: Callable[[], int], kind: str) -> "Seed":
        if given is not None:
            return cls(whole_number("seed", given, 0), is_drawn=False)
        if (turn := _begun.pop(kind, None)) is not None and (group := process_group()) and _all_ran(group, kind, turn):
            _use_up(kind, turn)
        return cls(draw(), True, kind, _used_up.get(kind, 0))

    def value(self, has_peers: bool, world_size: int, shuffles: bool) -> int:
        """Among ranks it is rank 0's, or 0 where there is no way to ask."""
        if self.agreed is not None:
            return self.agreed
        if not self.is_drawn or not has_peers:
            return self.own
        if (group := process_group()) is None or group.get_world_size() < world_size:
            return 0
        try:
            self.agreed = self._of_rank_0(group)
        except _StoreGone as error:
            if shuffles:
                raise PacktoolError(
                    "Rank 0 seems to have ended, so this Reader can't learn its seed. Pass seed=, or end every rank "
                    "with a barrier."
                ) from error
            self.agreed = self.own
        return self.agreed

    def offer(self, has_peers: bool, world_size: int, shuffles: bool) -> None:
        """Rank 0 writes its own as early as it can, so that no other waits for it."""
        if self.is_drawn and has_peers and (group := process_group()) and group.get_rank() == 0:
            self.value(has_peers, world_size, shuffles)

    def note_begun(self) -> None:
        if self.agreed is not None and (group := process_group()) and self.turn >= _used_up.get(self.kind, 0):
            _begun[self.kind] = self.turn
            _tell(group, self.kind, self.turn, "begun")

    def note_whole_epoch(self) -> None:
        """Every rank comes here, so each knows that a Reader which is built from now on needs a new seed."""
        if self.agreed is not None:
            _use_up(self.kind, self.turn)
            if _begun.pop(self.kind, None) == self.turn and (group := process_group()):
                _tell(group, self.kind, self.turn, "ended")

    def _of_rank_0(self, group: ModuleType) -> int:
        store, key = _store_of(group), f"seed/{self.kind}/{self.turn}"
        if group.get_rank() == 0:
            return int(store.compare_set(key, "", str(self.own)))
        if not _comes_true(lambda: store.check([key]), WAIT_SECONDS):
            warn(
                f"This Reader has waited {WAIT_SECONDS:.0f} s for rank 0's seed, and takes {self.turn}. Build it on "
                "every rank, with the same indices= and batch size. If rank 0 only comes later, pass seed=."
            )
        return int(store.compare_set(key, "", str(self.turn)))  # rank 0 may be late for every epoch's Reader


def check_same_order(kind: str, selection: str, seed: int, world_size: int) -> None:
    """Shares of different orders overlap. Only a kind's first loops are compared: later ones may not be in step."""
    if kind in _compared or (group := process_group()) is None or not 1 < world_size == group.get_world_size():
        return
    own = f"{selection} {seed} {group.get_rank()}"
    first = own
    with contextlib.suppress(_StoreGone):
        first = _store_of(group).compare_set(f"order/{kind}", "", own).decode()
    other_selection, other_seed, rank = first.split()
    if other_selection != selection:
        raise OptionError(
            f"Ranks {rank} and {group.get_rank()} have given their Readers different indices= or weights=, or a "
            "batch_sampler that draws another order, and each reads only a share of its own. Draw a split with the "
            "same seed on every rank, as dataset.split does. If each is meant to read all of its own selection, pass "
            "distributed=False."
        )
    if int(other_seed) != seed:
        raise OptionError(
            f"Rank {rank}'s Reader has the seed {other_seed}, and rank {group.get_rank()}'s has {seed}, so their "
            "shares would repeat some samples and miss others. Pass the same seed= on every rank, or none: each sample "
            "has random steps of its own either way. A Reader for one rank alone needs distributed=False."
        )
    _compared.add(kind)


def _all_ran(group: ModuleType, kind: str, turn: int) -> bool:
    """This rank has left a loop early. Was that every rank's epoch with a cap on its steps, or this one's preview?

    Ranks that train together have all begun it by now. Those that nothing keeps in step get a moment to show.
    """
    store, keys = _store_of(group), [f"loop/{kind}/{turn}/{rank}" for rank in range(group.get_world_size())]

    def states() -> set[bytes]:
        with contextlib.suppress(_StoreGone):
            return set(store.multi_get(keys)) if store.check(keys) else set()
        return set()

    _tell(group, kind, turn, "left")
    _comes_true(lambda: states() == {b"left"}, _LEAVING_SECONDS)
    return states() in ({b"left"}, {b"left", b"begun"})


def _tell(group: ModuleType, kind: str, turn: int, state: str) -> None:
    with contextlib.suppress(_StoreGone):
        _store_of(group).set(f"loop/{kind}/{turn}/{group.get_rank()}", state)


def _use_up(kind: str, turn: int) -> None:
    _used_up[kind] = max(_used_up.get(kind, 0), turn + 1)


def _store_of(group: ModuleType) -> Any:
    """torchrun may keep a store through a restart of its workers."""
    prefix = f"packtool/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    return group.PrefixStore(prefix, group.distributed_c10d._get_default_store())


def _comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (is_true := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return is_true
