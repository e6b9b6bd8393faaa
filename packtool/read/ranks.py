"""Which of several training processes this is."""

import os
from typing import Any, NamedTuple

from packtool.errors import OptionError, whole_number


class Ranks(NamedTuple):
    rank: int
    world_size: int


ALONE = Ranks(0, 1)


def given(rank: Any, world_size: Any) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise OptionError("rank and world_size go together: give both, or neither.")
    size = whole_number("world_size", world_size, 1)
    return Ranks(whole_number("rank", rank, 0, size - 1), size)


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def from_launcher() -> Ranks | None:
    """What torchrun's variables say."""
    rank, world_size = _variable("RANK"), _variable("WORLD_SIZE")
    return None if rank is None or world_size is None else given(rank, world_size)


def on_this_machine(known_world_size: int) -> int:
    """How many ranks share this process's cores. Slurm gives each task cores of its own."""
    return _variable("LOCAL_WORLD_SIZE") or (1 if "SLURM_PROCID" in os.environ else min(known_world_size, 8))
