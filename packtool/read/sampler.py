"""`reader.sampler`, for scripts and frameworks that are written for a DataLoader."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packtool.read.reader import Reader


class Sampler:
    """This rank's samples in the Reader's current or coming epoch, as positions in `reader.dataset`."""

    def __init__(self, reader: "Reader") -> None:
        self.reader = reader

    def __len__(self) -> int:
        self._check()
        return self.reader._schedule(0, 0, seed=0, with_last=True).samples

    def __iter__(self) -> Iterator[int]:
        self._check()
        schedule = self.reader._schedule(self.reader.epoch, 0, self.reader.seed, with_last=True)
        return map(int, schedule.places())

    def _check(self) -> None:
        if self.reader._batch_sampler:
            raise TypeError("This Reader's samples are those of its batch_sampler, so ask that.")

    def set_epoch(self, epoch: int) -> None:
        self.reader.set_epoch(epoch)
