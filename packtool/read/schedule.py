"""Which samples each step of an epoch has, where they lie and what is done to each. Nothing here reads a pixel."""

import bisect
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Integers
from packtool.augment.plan import Company
from packtool.errors import OptionError
from packtool.kernel import program
from packtool.machine import Ranks
from packtool.read.augmentation import Programs
from packtool.read.listing import Listing
from packtool.read.order import Pool
from packtool.read.settings import Settings

# NumPy holds the GIL, and plans a block of samples in little more time than it takes for one batch.
_BLOCK, _LEAST_BLOCK = 8192, 2048  # counting each of their views; and at least
_KEPT_BLOCKS = 8


class Run(NamedTuple):
    """Consecutive samples of one rank, from its sample `first` on."""

    first: int
    indices: Integers
    locations: Integers
    programs: Programs  # with foreign steps there are none, since those decide what follows


class Schedule:
    """One rank's part of one epoch, from position `start` on. It is a pure function of its arguments.

    A position counts the samples of all ranks, which take turns. Samples are worked out only when a thread asks for
    them, so that the training loop never waits for the next epoch's shuffle.
    """

    goes_on = False  # the epoch has more steps than these

    def __init__(self, settings: Settings, seed: int, epoch: int, start: int, ranks: Ranks) -> None:
        self.settings, self.seed, self.epoch, self.start, self.ranks = settings, seed, epoch, start, ranks
        self.identity = seed, epoch, start, ranks  # for one Reader
        self.steps = self._count_steps()  # of the ranks together
        self.samples = self.samples_before(self.steps)
        has_empty_last_step = self.steps > 0 and self.samples_before(self.steps - 1) == self.samples
        self.batches = self.steps - 1 if has_empty_last_step else self.steps  # of this rank
        self._lock = threading.RLock()
        self._indices: Integers | None = None
        self._pool: Pool | None = None
        block_size = max(_BLOCK // len(settings.augmentation.views), _LEAST_BLOCK)
        self._block_firsts = self._cut_blocks(_LEAST_BLOCK if settings.augmentation.joins else block_size)  # many ops
        self._blocks: dict[int, Run] = {}

    def _count_steps(self) -> int:
        self._full_steps, self._tail = _split_into_steps(self.settings, self.start, self.ranks.world_size)
        return self._full_steps + len(self._tail)

    def _cut_blocks(self, size: int) -> Sequence[int]:
        """They have whole batches, and the last has the uneven ones too."""
        return range(0, self.samples_before(self._full_steps) + 1, size + -size % self.settings.batch_size)

    def end_of_block(self, step: int) -> int:
        """The first step after this one whose samples are planned apart from its own."""
        number = bisect.bisect(self._block_firsts, self.samples_before(step))
        if number == len(self._block_firsts):
            return self.batches
        return bisect.bisect_left(range(self.batches), self._block_firsts[number], key=self.samples_before)

    @property
    def largest_batch(self) -> int:
        return self.settings.largest_batch

    def position(self, step: int) -> int:
        """Where a step begins, which is where the one before it ends."""
        if step <= self._full_steps:
            return self.start + step * self.settings.batch_size * self.ranks.world_size
        return self._tail[step - self._full_steps - 1]

    def samples_before(self, step: int) -> int:
        """How many samples this rank has had before a step."""
        if step <= self._full_steps:
            return step * self.settings.batch_size
        return len(range(self.start + self.ranks.rank, self.position(step), self.ranks.world_size))

    def positions(self, first: int, count: int) -> Integers:
        """Of this rank's samples from `first` on."""
        return self.start + self.ranks.rank + np.arange(first, first + count, dtype=np.int64) * self.ranks.world_size

    def spans(self, steps: range) -> list[slice]:
        """Which of this rank's samples each of these steps has."""
        size, last_full = self.settings.batch_size, min(steps.stop, self._full_steps)
        edges = [*range(steps.start * size, last_full * size + 1, size)]
        edges += map(self.samples_before, range(steps.start + len(edges), steps.stop + 1))
        return list(map(slice, edges, edges[1:]))

    def check_whole(self) -> None:
        """Raises if it leaves out samples unasked, or has none."""
        count, world_size = self.settings.order.count, self.ranks.world_size
        if not self.settings.drop_last and (left_out := count - self.position(self.steps)) > 0:
            raise OptionError(
                f"{world_size} ranks can't take equal steps over {counted(count - self.start, 'sample')} in batches of "
                f"{self.settings.batch_size}. Pass drop_last=True, and each epoch leaves out {left_out} at random"
                + (", or make the batches larger." if count - self.start > world_size else ".")
            )
        if not self.start and not self.steps:
            raise OptionError(f"drop_last=True leaves no batch: there are only {counted(count, 'sample')}.")

    def places(self) -> Integers:
        """Of this rank's samples in the selection."""
        order, (rank, world_size) = self.settings.order, self.ranks
        if not self.settings.pad_last or world_size == 1:
            return order.of_rank(self.seed, self.epoch, self.start, self.ranks)[: self.samples]
        positions = np.arange(self.start, self.position(self.steps)).reshape(-1, world_size, self.settings.batch_size)
        places: Integers = order.of_epoch(self.seed, self.epoch)[positions[:, rank].ravel() % order.count]
        return places

    @property
    def indices(self) -> Integers:
        if self._indices is None:
            with self._lock:
                if self._indices is None:
                    self._indices = self.settings.order.indices_at(self.places())
        return self._indices

    @property
    def pool(self) -> Pool:
        with self._lock:
            self._pool = self._pool or self.settings.order.pool(self.seed, self.epoch, self.ranks)
        return self._pool

    def company(self, first: int, end: int) -> Company:
        """Of this rank's samples from `first` up to `end`."""
        indices, augmentation = self.indices[first:end], self.settings.augmentation
        numbers, pool = np.arange(first, first + len(indices)), self.pool if augmentation.joins else Pool(0)
        batches = self._first_positions(numbers) if augmentation.plans_by_batch else numbers
        return Company(self.settings.data, indices, batches, pool.drawn)

    def _first_positions(self, numbers: Integers) -> Integers:
        """Of the steps that have these samples of this rank. They are the same on every rank, and after resuming."""
        size = self.settings.batch_size
        positions = self.start + numbers // size * size * self.ranks.world_size
        for step in range(self._full_steps, self.steps):
            positions[numbers >= self.samples_before(step)] = self.position(step)
        return positions

    def run(self, first: int, end: int) -> Run:
        """This rank's samples from `first` up to `end`."""
        pieces = []
        first_block, last_block = (bisect.bisect(self._block_firsts, each) - 1 for each in (first, end - 1))
        for number in range(first_block, last_block + 1):
            block = self._blocks.get(number) or self._plan_block(number)
            rows = slice(max(first - block.first, 0), end - block.first)
            programs = {role: [each.of_rows(rows) for each in own] for role, own in block.programs.items()}
            pieces.append(Run(first, block.indices[rows], block.locations[rows], programs))
        if len(pieces) == 1:
            return pieces[0]
        _, indices, locations, of_pieces = zip(*pieces, strict=True)
        counts = list(map(len, indices))
        programs = {
            role: [program.joined(each, counts) for each in zip(*(own[role] for own in of_pieces), strict=True)]
            for role in of_pieces[0]
        }
        return Run(first, np.concatenate(indices), np.concatenate(locations), programs)

    def _plan_block(self, number: int) -> Run:
        with self._lock:
            if number not in self._blocks:
                if len(self._blocks) == _KEPT_BLOCKS:
                    del self._blocks[next(iter(self._blocks))]
                first, end, *_ = *self._block_firsts[number : number + 2], self.samples
                company, augmentation = self.company(first, end), self.settings.augmentation
                indices, positions = company.indices, self.positions(first, len(company.indices))
                programs = (
                    {} if augmentation.foreign else augmentation.programs(company, positions, self.seed, self.epoch)
                )
                self._blocks[number] = Run(first, indices, self.settings.data.locate(indices), programs)
            return self._blocks[number]


class ListedSchedule(Schedule):
    """Its batches are those of a list, and may differ in size."""

    def __init__(self, settings: Settings, seed: int, epoch: int, ranks: Ranks, listing: Listing) -> None:
        self._listing, self.goes_on = listing, listing.goes_on
        super().__init__(settings, seed, epoch, int(listing.step_positions[0]), ranks)
        self._pool = listing.pool

    def _count_steps(self) -> int:
        return len(self._listing.edges) - 1

    def _cut_blocks(self, size: int) -> Sequence[int]:
        edges = self._listing.edges
        firsts: list[int] = np.unique(edges[edges.searchsorted(np.arange(0, self.samples + 1, size))]).tolist()
        return firsts

    @property
    def largest_batch(self) -> int:
        return int(np.diff(self._listing.edges).max(initial=1))

    def position(self, step: int) -> int:
        return int(self._listing.step_positions[step])

    def samples_before(self, step: int) -> int:
        return int(self._listing.edges[step])

    def positions(self, first: int, count: int) -> Integers:
        return self._listing.positions[first : first + count]

    def spans(self, steps: range) -> list[slice]:
        edges = self._listing.edges[steps.start : steps.stop + 1].tolist()
        return list(map(slice, edges, edges[1:]))

    def check_whole(self) -> None:
        settings, numbers = self.settings, self.settings.order.bucket_numbers
        assert numbers is not None
        counts = np.bincount(numbers)
        if settings.drop_last and (never := int(counts[counts < settings.batch_size].sum())):
            raise OptionError(
                f"With drop_last=True, {counted(never, 'sample')} would never come, since their buckets hold less "
                "than a batch. Leave it out: the ranks take equal steps without it."
            )
        super().check_whole()

    def places(self) -> Integers:
        return self._listing.places

    def _first_positions(self, numbers: Integers) -> Integers:
        return self._listing.step_positions[self._listing.edges.searchsorted(numbers, "right") - 1]


def schedule_of(settings: Settings, seed: int, epoch: int, start: int, ranks: Ranks) -> Schedule:
    """In the Reader's own order."""
    if settings.order.bucket_numbers is None:
        return Schedule(settings, seed, epoch, start, ranks)
    steps = settings.batch_size, settings.drop_last, settings.pad_last
    listing = settings.bucket_listings(settings.order, *steps, seed, epoch, start, ranks)
    return ListedSchedule(settings, seed, epoch, ranks, listing)


def _split_into_steps(settings: Settings, start: int, world_size: int) -> tuple[int, tuple[int, ...]]:
    """How many steps have full batches, and the position at which each of the others ends.

    Every rank gets the same number of steps and every sample is in one, where that can be done. Where it can't, a
    shuffled epoch leaves out the few samples that stand in the way, which `check_whole` refuses, and an unshuffled
    one gives some ranks a step more.
    """
    count, batch_size = settings.order.count, settings.batch_size
    full, rest = divmod(count - start, batch_size * world_size)
    if settings.drop_last or not rest:
        return full, ()
    if settings.pad_last and world_size > 1:
        return full + 1, ()
    if world_size > 1 and full and batch_size > 1:  # the last full step and the rest become two even steps
        each = batch_size + rest // world_size
        return full - 1, (start + ((full - 1) * batch_size + (each + 1) // 2) * world_size, count)
    return full, (count,) if rest >= world_size or not settings.order.shuffle else ()
