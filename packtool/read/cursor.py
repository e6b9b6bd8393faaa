"""Where a Reader stands in its epochs. A position counts what all the ranks together have been given."""

import weakref
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

Start = tuple[int, int]  # an epoch, and a position in it


@dataclass
class Loop:
    """One `for` over a Reader. Only the Cursor changes it."""

    epoch: int = 0
    position: int = 0
    world_size: int = 1
    batches: int = 0
    generator: "weakref.ref[Generator[Any, None, None]] | None" = None

    @property
    def is_running(self) -> bool:
        """The generator is asked, so that it needs no finalizer to report a `break` or an exception."""
        return getattr(self.generator and self.generator(), "gi_frame", None) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Loop, (self.epoch, self.position, self.world_size)


class Cursor:
    """A loop that has given just one batch may be a look at the data, as `next(iter(reader))` is."""

    def __init__(self, restored: Loop | None = None, samples: int = 1) -> None:
        self._latest = self._outer = restored or Loop()  # the last loop to give a batch, and the one before it
        self._restored = (restored.epoch, restored.position) if restored else None
        epoch, position = self._latest.epoch, self._latest.position
        self._next = self._next_without_looks = (epoch, position) if position < samples else (epoch + 1, 0)
        self.looks = 0  # in a row

    @property
    def current(self) -> Loop:
        """The loop that a saved state tells of. A look from inside another loop leaves that one current."""
        is_look_over = self.looks and not self._latest.is_running
        return self._outer if is_look_over and self._outer.is_running else self._latest

    def next_start(self, world_size: int) -> Start:
        """A look uses up an epoch only where that is harmless: not among ranks, and not in the middle of one."""
        return self._next_without_looks if world_size > 1 or self._next_without_looks[1] else self._next

    def set_epoch(self, epoch: int) -> None:
        start = self._restored if self._restored and self._restored[0] == epoch else (epoch, 0)
        self._restored = self._restored if start == self._restored else None
        self._next = self._next_without_looks = start
        self._latest, self.looks = Loop(*start, self._latest.world_size), 0

    def begin(self, loop: Loop, world_size: int) -> None:
        (loop.epoch, loop.position), loop.world_size = self.next_start(world_size), world_size

    def advance(self, loop: Loop, position: int) -> None:
        """A loop gives a batch, which ends at this position."""
        loop.position, loop.batches = position, loop.batches + 1
        if loop.batches == 1:
            self._outer, self._next, self.looks = self.current, (loop.epoch + 1, 0), self.looks + 1
        elif loop.batches == 2:
            self._count()
        else:
            self.looks = 0
        self._latest = loop

    def finish(self, loop: Loop) -> None:
        """A loop has run out."""
        if loop.batches == 0:
            self._next = loop.epoch + 1, 0
        if loop.batches < 2:
            self._count()
        self._latest = Loop(*self.next_start(loop.world_size), loop.world_size)

    def _count(self) -> None:
        """The last loop was no look."""
        self._next_without_looks, self._restored, self.looks = self._next, None, 0
