"""Where a Reader stands in its epochs. A position counts what all the ranks together have been given."""

import weakref
from collections.abc import Generator
from dataclasses import dataclass


@dataclass
class Loop:
    """One `for` over a Reader. Only the Cursor moves it."""

    epoch: int = 0
    position: int = 0
    world_size: int = 1
    steps: str = ""  # their digest
    batches: int = 0  # given so far
    generator: "weakref.ref[Generator[object, None, None]] | None" = None

    @property
    def is_running(self) -> bool:
        """The generator is asked, so that it needs no finalizer to report a `break` or an exception."""
        return getattr(self.generator and self.generator(), "gi_frame", None) is not None

    def __reduce__(self) -> tuple[object, ...]:
        return Loop, (self.epoch, self.position, self.world_size, self.steps)


class Cursor:
    """Knows the epoch and position at which the next loop begins, and those of the last batch that was given.

    Until a loop gives a second batch or runs out, it may be only a peek, as `next(iter(reader))` is. So there are two
    answers to where the next begins: `_next` if it counts, and `_next_if_peek` if it doesn't.
    """

    def __init__(self, samples: int) -> None:
        self._samples = samples
        self.awaited_steps = ""  # the digest in a state that was loaded, until a loop has begun with those steps
        self.has_new_steps = False  # set_augment has been called since
        self.restore(Loop())

    def restore(self, start: Loop) -> None:
        self._restored: tuple[int, int] | None = start.epoch, start.position  # until a loop counts
        self._latest = self._before_latest = self._before_peeks = start  # the loops that last gave a batch
        self._next = (start.epoch, start.position) if start.position < self._samples else (start.epoch + 1, 0)
        self._next_if_peek, self.peeks_in_a_row = self._next, 0

    @property
    def current(self) -> Loop:
        """The loop that last gave a batch. After a peek from inside another loop, it is that one again."""
        is_peek_over = self.peeks_in_a_row and not self._latest.is_running
        return self._before_latest if is_peek_over and self._before_latest.is_running else self._latest

    def saved(self, world_size: int) -> Loop:
        """The loop that a state tells of. Nobody trains on a peek's batch, so a peek that is over leaves no trace."""
        loop, before = self.current, self._before_peeks
        if not self.peeks_in_a_row or loop.is_running:
            return loop
        return before if 0 < before.position < self._samples else Loop(*self.next_start(world_size), world_size)

    def next_start(self, world_size: int) -> tuple[int, int]:
        """A peek counts as an epoch only where that is harmless: not among ranks, nor in the middle of an epoch."""
        _, position = self._next_if_peek
        return self._next_if_peek if world_size > 1 or position > 0 else self._next

    def set_epoch(self, epoch: int) -> None:
        if self._restored and self._restored[0] != epoch:
            self._restored = None
        self._next = self._next_if_peek = self._restored or (epoch, 0)
        self._latest, self.peeks_in_a_row = Loop(*self._next, self._latest.world_size), 0

    def begin(self, loop: Loop, world_size: int, steps: str) -> None:
        loop.epoch, loop.position = self.next_start(world_size)
        loop.world_size, loop.steps = world_size, steps

    def advance(self, loop: Loop, position: int) -> None:
        """A loop gives a batch, which ends at this position."""
        loop.position, loop.batches = position, loop.batches + 1
        if loop.batches == 1:
            self._before_peeks = self.saved(loop.world_size)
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
