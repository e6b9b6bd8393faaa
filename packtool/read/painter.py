"""Draws a run's images into a batch."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.pack.opened import Pack
from packtool.pixels import kernel
from packtool.pixels.arrays import Array
from packtool.pixels.canvas import DTYPES
from packtool.read.ahead import SampleSupply
from packtool.read.buffers import Buffers, allocate
from packtool.read.fetch import ShardSupply
from packtool.read.look import Look
from packtool.read.plan import Run

Supply = SampleSupply | ShardSupply
_ZERO = np.zeros(1, np.int64)


class Painter:
    """`work_bytes` is what one image costs, as the bytes that could be written in the same time."""

    reads_shards = True

    def __init__(self, pack: Pack, look: Look, allocator: Callable[[int], Array] = allocate) -> None:
        self._pack, self._look, self._allocator = pack, look, allocator
        self.image_bytes = look.image_bytes(pack)
        self._is_jpeg = pack.recipe.store == "jpeg"
        self.work_bytes = self.image_bytes + self._is_jpeg * 100 * int(pack.shapes[0].prod(dtype=np.int64))

    def reserve(self, most_images: int, most_idle: int) -> None:
        self._buffers = Buffers(most_images * self.image_bytes, most_idle, self._allocator)

    def blank(self, count: int) -> Any:
        """Room for this many images: one array, or a list where their sizes vary."""
        if self._look.size is None:
            return [None] * count
        style = self._look.style
        memory = self._buffers.lease()[: count * self.image_bytes]
        return memory.view(DTYPES[style.dtype]).reshape(count, *style.shape(*self._look.size))

    def paint(self, run: Run, supply: Supply, out: Any, at: int) -> None:
        """Fill `out` from `at` on."""
        supply.serve(run, functools.partial(self._paint, run, out, at))

    def _paint(self, run: Run, out: Any, at: int, sources: tuple[Array, ...], numbers: Array) -> None:
        style = self._look.style
        if self._look.size and not self._is_jpeg:
            kernel.render(sources, numbers, run.offsets, run.placements, out[at : at + len(numbers)], style)
            return
        columns = run.indices.tolist(), numbers.tolist(), run.offsets.tolist(), run.values.tolist()
        for each, (index, number, offset, values) in enumerate(zip(*columns, strict=True)):
            image, placement = sources[number][offset : offset + values], run.placement(each)
            if self._is_jpeg:
                image = self._pack.decode(index, image)
            if self._look.size is None:
                out[at + each] = np.empty(style.shape(*placement[0, :2]), DTYPES[style.dtype])
            kernel.render((image,), _ZERO, _ZERO, placement, out[at + each][None], style)
