"""Which share of each epoch this process reads."""

import sys
from dataclasses import dataclass
from types import ModuleType

from packtool.errors import OptionError
from packtool.machine import Ranks, ranks_from_torchrun


def process_group() -> ModuleType | None:
    """torch.distributed, if this process has joined a group. It is never imported for that."""
    found = sys.modules.get("torch.distributed")
    return found if found and found.is_available() and found.is_initialized() else None


def launched_ranks() -> Ranks:
    """This process's place among all that were started with it."""
    if group := process_group():
        return Ranks(group.get_rank(), group.get_world_size())
    if (jax := sys.modules.get("jax")) and getattr(jax.distributed, "is_initialized", bool)():
        return Ranks(jax.process_index(), jax.process_count())
    return ranks_from_torchrun() or Ranks()


@dataclass(frozen=True)
class Sharing:
    """Ranks are looked up at each use, since a Reader is often built before its process joins a group."""

    given: Ranks | None
    distributed: bool | None
    of_framework: Ranks | None = None

    def __post_init__(self) -> None:
        if self.distributed is False and self.given:
            raise OptionError("distributed=False contradicts rank= and world_size=.")

    @property
    def is_stated(self) -> bool:
        return bool(self.given or self.of_framework) or self.distributed is not None

    def ranks(self, shuffle: bool) -> Ranks:
        if self.given or self.distributed is False:
            return self.given or Ranks()
        return self.of_framework or (launched_ranks() if self.distributed or shuffle else Ranks())

    def has_peers(self, shuffle: bool) -> bool:
        """Whether other processes count on having this one's order: for the other shares, or for the same one."""
        names_its_share = self.distributed is not False and bool(self.given or self.of_framework)
        return self.ranks(shuffle).world_size > 1 or (names_its_share and launched_ranks().world_size > 1)
