"""How an epoch's order is cut into steps. Rank r of W takes the positions r, r + W, ... of every step."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Steps:
    """`full` steps of whole batches from position `start` on, then the steps that end at the positions in `tail`."""

    start: int
    batch_size: int
    world_size: int
    full: int
    tail: tuple[int, ...]

    def edge(self, step: int) -> int:
        """The position at which a step begins, which is where the one before it ends."""
        if step <= self.full:
            return self.start + step * self.batch_size * self.world_size
        return self.tail[step - self.full - 1]

    @property
    def total(self) -> int:
        return self.full + len(self.tail)

    @property
    def end(self) -> int:
        return self.edge(self.total)

    def taken(self, step: int, rank: int) -> int:
        """How many samples a rank has had before a step."""
        return len(range(self.start + rank, self.edge(step), self.world_size))

    def count(self, rank: int) -> int:
        """The steps in which a rank gets a batch."""
        count = self.total
        return count - (count > 0 and self.taken(count, rank) == self.taken(count - 1, rank))


def cut(start: int, samples: int, batch_size: int, world_size: int, drop_last: bool, equal: bool) -> Steps:
    """Every rank gets the same number of steps and every sample is in one, where that can be done.

    Where it can't, `equal` leaves out the few samples that stand in the way; otherwise some ranks get a step more.
    """
    full, rest = divmod(samples - start, batch_size * world_size)
    if drop_last or not rest:
        tail: tuple[int, ...] = ()
    elif world_size > 1 and full and batch_size > 1:
        full -= 1
        each = batch_size + rest // world_size
        tail = (start + (full * batch_size + (each + 1) // 2) * world_size, samples)
    else:
        tail = (samples,) if rest >= world_size or not equal else ()
    return Steps(start, batch_size, world_size, full, tail)
