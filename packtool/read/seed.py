"""A Reader's seed: the one that it was given, or one that is drawn, on which all of its ranks agree.

They agree through the process group's store, and not by a collective call, so a rank may build a Reader or peek at one
while the others don't. The first value that is written under a key stays, so no two ranks ever read different ones.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from packtool.errors import warn, whole_number
from packtool.read.sharing import process_group

WAIT_SECONDS = 30.0
_used_up: dict[str, int] = {}  # for each kind of Reader, how many seeds have served a whole epoch among ranks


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
        return cls(draw(), True, kind, _used_up.get(kind, 0))

    def value(self, has_peers: bool, world_size: int) -> int:
        """Among ranks it is rank 0's, or 0 where there is no way to ask."""
        if self.agreed is not None:
            return self.agreed
        if not self.is_drawn or not has_peers:
            return self.own
        if (group := process_group()) is None or group.get_world_size() < world_size:
            return 0
        self.agreed = self._of_rank_0(group)
        return self.agreed

    def offer(self, has_peers: bool, world_size: int) -> None:
        """Rank 0 writes its own as early as it can, so that no other waits for it."""
        if self.is_drawn and has_peers and (group := process_group()) and group.get_rank() == 0:
            self.value(has_peers, world_size)

    def note_whole_epoch(self) -> None:
        """Every rank comes here, so each knows that a Reader which is built from now on needs a new seed."""
        if self.agreed is not None:
            _used_up[self.kind] = max(_used_up.get(self.kind, 0), self.turn + 1)

    def _of_rank_0(self, group: ModuleType) -> int:
        store, key = group.distributed_c10d._get_default_store(), f"packtool/seed/{self.kind}/{self.turn}"
        if group.get_rank() == 0:
            return int(store.compare_set(key, "", str(self.own)))
        deadline = time.monotonic() + WAIT_SECONDS
        while not store.check([key]):
            if time.monotonic() > deadline:
                warn(f"This Reader has waited {WAIT_SECONDS:.0f} s for rank 0's seed, and takes 0. Pass it seed=.")
                break
            time.sleep(0.005)
        return int(store.compare_set(key, "", "0"))
