"""Memory for batches. Fresh memory costs a page fault for every page, so it is reused, once its last view has died."""

import collections
import weakref
from collections.abc import Callable

import numpy as np

from packtool.pixels.arrays import Array

_HUGE_PAGE = 2 << 20


def allocate(size: int) -> Array:
    """Aligned to a huge page if it is large enough for NumPy to ask for those, else to a cache line."""
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else 64
    memory = np.empty(size + 2 * alignment, np.uint8)
    start = -memory.ctypes.data % alignment
    return memory[start : start + size]


class Buffers:
    def __init__(self, size: int, most_idle: int, allocator: Callable[[int], Array]) -> None:
        self._size, self._allocator = size, allocator
        self._idle: collections.deque[Array] = collections.deque(maxlen=most_idle)

    def lease(self) -> Array:
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = self._allocator(self._size)
        # Going through a memoryview makes `leased`, and not `memory`, the base of every view that is taken from it.
        leased = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(leased, _give_back, weakref.ref(self), memory).atexit = False
        return leased


def _give_back(owner: "weakref.ref[Buffers]", memory: Array) -> None:
    if buffers := owner():
        buffers._idle.append(memory)
