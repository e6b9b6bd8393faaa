"""Where a Reader stands in its epochs. A position counts what all the ranks together have been given."""

import weakref
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any


@dataclass
class Loop:
    """One `for` over a Reader. Only the Cursor moves it."""

    epoch: int = 0
    position: int = 0
    world_size: int = 1
    batches: int = 0  # given so far
    generator: "weakref.ref[Generator[Any, None, None]] | None" = None

    @property
    def is_running(self) -> bool:
        """The generator is asked, so that it needs no finalizer to report a `break` or an exception."""
        return getattr(self.generator and self.generator(), "gi_frame", None) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Loop, (self.epoch, self.position, self.world_size)


class Cursor:
    """Knows the epoch and position at which the next loop begins, and those of the last batch that was given.

    Until a loop gives a second batch or runs out, it may be only a peek, as `next(iter(reader))` is. So there are two
    answers to where the next begins: `_next` if it counts, and `_next_if_peek` if it doesn't.
    """

    def __init__(self, samples: int, restored: Loop | None = None) -> None:
        self._samples, self.peeks_in_a_row = samples, 0
        self._restored = (restored.epoch, restored.position) if restored else None  # until a loop counts
        self._latest = self._before_latest = start = restored or Loop()  # the loops that last gave a batch
        self._next = (start.epoch, start.position) if start.position < samples else (start.epoch + 1, 0)
        self._next_if_peek = self._next

    @property
    def current(self) -> Loop:
        """The loop that a saved state tells of. After a peek from inside another loop, it is that one again."""
        is_peek_over = self.peeks_in_a_row and not self._latest.is_running
        return self._before_latest if is_peek_over and self._before_latest.is_running else self._latest

    def next_start(self, world_size: int) -> tuple[int, int]:
        """A peek counts as an epoch only where that is harmless: not among ranks, nor in the middle of an epoch."""
        _, position = self._next_if_peek
        return self._next_if_peek if world_size > 1 or position > 0 else self._next

    def set_epoch(self, epoch: int) -> None:
        if self._restored and self._restored[0] != epoch:
            self._restored = None
        self._next = self._next_if_peek = self._restored or (epoch, 0)
        self._latest, self.peeks_in_a_row = Loop(*self._next, self._latest.world_size), 0

    def begin(self, loop: Loop, world_size: int) -> None:
        loop.epoch, loop.position = self.next_start(world_size)
        loop.world_size = world_size

    def advance(self, loop: Loop, position: int) -> None:
        """A loop gives a batch, which ends at this position."""
        loop.position, loop.batches = position, loop.batches + 1
        if loop.batches == 1:
            self._before_latest, self._next = self.current, (loop.epoch + 1, 0)
        self._latest = loop
        self.peeks_in_a_row = self.peeks_in_a_row + 1 if loop.batches == 1 else 0
        if loop.batches == 2 or (position == self._samples and loop.batches == loop.world_size == 1):
            self._count_loop()

    def finish(self, loop: Loop) -> None:
        """A loop has run out."""
        if loop.batches == 0:
            self._next = loop.epoch + 1, 0
        if loop.batches < 2:
            self._count_loop()
        self._latest = Loop(*self.next_start(loop.world_size), loop.world_size)

    def _count_loop(self) -> None:
        self._next_if_peek, self._restored, self.peeks_in_a_row = self._next, None, 0
