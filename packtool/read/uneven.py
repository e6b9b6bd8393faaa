"""Memory for batches whose bytes differ: masks, and lists of images. As in BatchMemory.lend, it is used again."""

import collections
import itertools
import math
import sys
from collections.abc import Hashable, Sequence

import numpy as np

from packtool.pixels import Array
from packtool.read.batches import BatchMemory

_LEAST_KEPT_BYTES, _ALIGNMENT = 1 << 16, 64


def borrowed(memory: BatchMemory, use: Hashable, size: int) -> Array:
    """`size` bytes. Each `use` has blocks of its own, and one that is too small makes way for a larger one."""
    if size < _LEAST_KEPT_BYTES:
        return np.empty(size, np.uint8)
    with memory.lock:
        blocks = memory.uneven.setdefault(use, collections.deque(maxlen=memory.most))
        # Two references, the list's and this argument, mean that no batch uses a block.
        free = [at for at in range(len(blocks)) if sys.getrefcount(blocks[at]) == 2]
        if fitting := [at for at in free if len(blocks[at]) >= size]:
            return blocks[min(fitting, key=lambda at: len(blocks[at]))][:size]
        if free:
            del blocks[free[0]]
        blocks.append(np.frombuffer(memory.allocate(size + size // 2).data, np.uint8))  # spare pages are not touched
        return blocks[-1][:size]


def borrowed_arrays(memory: BatchMemory, use: Hashable, shapes: Sequence[tuple[int, ...]], dtype: str) -> list[Array]:
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape in shapes]
    *starts, end = itertools.accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    block = borrowed(memory, use, end)
    return [
        block[start : start + size].view(dtype).reshape(shape)
        for start, size, shape in zip(starts, sizes, shapes, strict=True)
    ]
