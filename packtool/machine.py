"""The cores and memory that this process may use, and sizes in bytes as people write them."""

import contextlib
import functools
import math
import os
import re

from packtool.errors import OptionError, whole_number


def _container_limit(*paths: str) -> list[int]:
    """The numbers in a set of cgroup files, or none where there is no limit."""
    numbers = []
    try:
        for path in paths:
            with open(f"/sys/fs/cgroup/{path}") as file:
                numbers += [int(word) for word in file.read().split()]
    except (OSError, ValueError):
        return []
    return numbers if min(numbers, default=0) > 0 else []


def usable_cores(sharers: int = 1) -> int:
    """One of `sharers` processes' part of the cores, within its affinity and its container's quota."""
    total = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else total
    quota = _container_limit("cpu.max") or _container_limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if len(quota) == 2:
        allowed = min(allowed, math.ceil(quota[0] / quota[1]))
    return max(1, allowed // sharers)


@functools.cache
def memory_bytes() -> int | None:
    """The machine's memory or its container's limit, where the system tells."""
    limits = _container_limit("memory.max") or _container_limit("memory/memory.limit_in_bytes")
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=None)


def parse_bytes(name: str, size: int | str) -> int:
    """A number of bytes, or text such as 256MB or 1.5GiB."""
    if not isinstance(size, str):
        return whole_number(name, size, 1)
    match = re.fullmatch(r"\s*(\d{1,30}(?:\.\d{0,30})?)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    if not match:
        raise OptionError(f"{name} must be a size such as 256MB or 2GiB, not {size[:40]!r}.")
    unit = (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1) if match[2] else 1
    return whole_number(name, int(float(match[1]) * unit), 1)


def format_bytes(count: float) -> str:
    for power, unit in ((12, "TB"), (9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            return f"{count / 10**power:,.1f} {unit}"
    return f"{count:.0f} bytes"
