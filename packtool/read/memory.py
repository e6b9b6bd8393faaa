"""The memory of batches. Fresh memory costs a fault for every page, so a batch's is used again once it has died."""

import collections
import contextlib
import itertools
import math
import mmap
import sys
import threading
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from packtool.arrays import Array, Bytes

_HUGE_PAGE, _LEAST_MAPPED_BYTES, _ALIGNMENT = 2 << 20, 1 << 16, 64


def allocate(size: int) -> Bytes:
    """Aligned memory. Unless it is small, it comes straight from the system, since malloc may never give it back."""
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else _ALIGNMENT
    memory: bytearray | mmap.mmap
    if size < _LEAST_MAPPED_BYTES:
        memory = bytearray(size + alignment)
    else:
        try:
            memory = mmap.mmap(-1, size + alignment, access=mmap.ACCESS_COPY)
        except OSError:
            raise MemoryError from None
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # a system may have none
                memory.madvise(mmap.MADV_HUGEPAGE)
    values = np.frombuffer(memory, np.uint8)
    return values[-values.ctypes.data % alignment :][:size]


def _unused(blocks: Sequence[Array]) -> Iterator[int]:
    """Two references, the list's and this argument, mean that no batch uses a block."""
    return (at for at in range(len(blocks)) if sys.getrefcount(blocks[at]) == 2)


class BatchMemory:
    """Each *use*, such as a view's images or one of its masks, has blocks of its own.

    Only the last `most` of them are remembered. An older one is freed when the caller drops it.
    """

    def __init__(self, largest_batch: int, most: int) -> None:
        self._largest_batch, self._most, self._lock = largest_batch, most, threading.Lock()
        self._blocks: dict[Hashable, collections.deque[Array]] = {}
        self._reserved: dict[Hashable, list[Bytes]] = {}
        self._reserved_batch = largest_batch

    def reserve(self, use: Hashable, blocks: list[Bytes]) -> None:
        """For `lend` to take while one is free. They are kept for good."""
        self._reserved[use] = [np.frombuffer(block.data, np.uint8) for block in blocks]

    def lend(self, use: Hashable, counts: Sequence[int], image_shape: tuple[int, ...], dtype: str) -> list[Array]:
        """An array for each of these counts of images. For one use, the shape is always the same."""
        lent = []
        with self._lock:
            recent, reserved = self._recent(use), self._reserved.get(use)
            for count in counts:
                if reserved and count <= self._reserved_batch and (free := next(_unused(reserved), None)) is not None:
                    reserved.append(reserved.pop(free))
                    lent.append(reserved[-1].view(dtype).reshape(-1, *image_shape)[:count])
                    continue
                self._largest_batch = max(self._largest_batch, count)  # a batch_sampler's may grow
                # Two references to the base, our array's and this argument, mean that no batch uses it.
                if recent and len(recent[0]) >= count and sys.getrefcount(recent[0].base) == 2:
                    recent.rotate(-1)
                else:  # going through a memoryview makes the flat array the base of every view
                    size = self._largest_batch * math.prod(image_shape) * np.dtype(dtype).itemsize
                    recent.append(np.frombuffer(allocate(size).data, dtype).reshape(-1, *image_shape))
                lent.append(recent[-1][:count])
        return lent

    def borrow(self, use: Hashable, size: int) -> Bytes:
        """Bytes for a use whose batches differ in size. A block that is too small makes way for a larger one."""
        if size < _LEAST_MAPPED_BYTES:
            return np.empty(size, np.uint8)
        with self._lock:
            blocks = self._recent(use)
            free = list(_unused(blocks))
            if fitting := [at for at in free if len(blocks[at]) >= size]:
                return blocks[min(fitting, key=lambda at: len(blocks[at]))][:size]
            if free:
                del blocks[free[0]]
            blocks.append(np.frombuffer(allocate(size + size // 2).data, np.uint8))  # spare pages are not touched
            return blocks[-1][:size]

    def borrow_arrays(self, use: Hashable, shapes: Sequence[tuple[int, ...]], dtype: str) -> list[Array]:
        item_bytes = np.dtype(dtype).itemsize
        sizes = (math.prod(shape) * item_bytes for shape in shapes)
        *starts, end = itertools.accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
        block = self.borrow(use, end)
        return [np.ndarray(shape, dtype, block, start) for start, shape in zip(starts, shapes, strict=True)]

    def forget(self) -> None:
        with self._lock:
            self._blocks.clear()

    def _recent(self, use: Hashable) -> collections.deque[Array]:
        if use not in self._blocks:
            self._blocks[use] = collections.deque(maxlen=self._most)
        return self._blocks[use]
