"""This process's place on its machine: its rank, and the cores and memory that it may use."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from packtool.errors import OptionError, whole_number

if sys.platform == "win32":
    from packtool import windows

_CGROUPS, _OWN_CGROUPS = "/sys/fs/cgroup", "/proc/self/cgroup"


class Ranks(NamedTuple):
    rank: int = 0
    world_size: int = 1


def given_ranks(rank: Any, world_size: Any) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise OptionError("rank and world_size go together: give both, or neither.")
    size = whole_number("world_size", world_size, 1)
    return Ranks(whole_number("rank", rank, 0, size - 1), size)


def number_in(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def ranks_from_torchrun() -> Ranks | None:
    rank, world_size = number_in("RANK"), number_in("WORLD_SIZE")
    return None if rank is None or world_size is None else given_ranks(rank, world_size)


def ranks_sharing_cores(world_size: int) -> int:
    """Slurm gives each of its tasks cores of its own."""
    return number_in("LOCAL_WORLD_SIZE") or (1 if "SLURM_PROCID" in os.environ else min(world_size, 8))


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError, UnicodeError), open(path) as file:
        return file.read()
    return ""


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each one above it that sets a limit."""
    for line in _text_of(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or controller in controllers.split(","):  # version 2 lists none
            parts = path.split("/")
            for depth in range(len(parts)):
                folder = os.path.join(_CGROUPS, controller if controllers else "", *parts[: depth + 1])
                words = " ".join(_text_of(os.path.join(folder, name)) for name in names).split()
                if words and all(map(str.isdecimal, words)):  # no limit is "max" or -1
                    yield [int(word) for word in words]


def usable_cores(sharers: int = 1) -> int:
    """One of `sharers` processes' part of the cores. One that is pinned to its part already keeps all of that."""
    own = launcher = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        own = launcher = len(os.sched_getaffinity(0))
        with contextlib.suppress(OSError):
            launcher = max(len(os.sched_getaffinity(os.getppid())), own)
    quotas = _cgroup_limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    shared = min([launcher, *(math.ceil(quota[0] / quota[-1]) for quota in quotas)])
    return max(min(own, shared // sharers), 1)


@functools.cache
def memory_bytes() -> int | None:
    """The machine's memory or its container's limit, where the system tells."""
    limits = [limit[0] for limit in _cgroup_limits("memory", "memory.max", "memory.limit_in_bytes")]
    with contextlib.suppress(ValueError, OSError):
        if sys.platform == "win32":
            limits.append(windows.memory_bytes())
        else:
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=None)
