"""Readers under Hugging Face's Accelerate."""

import copy
import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch.utils.data
from accelerate.utils import send_to_device

import packtool
from packtool.errors import OptionError
from packtool.machine import Ranks
from packtool.pixels import Array
from packtool.read.cursor import Cursor
from packtool.read.schedule import Order, Schedule
from packtool.torch import Reader
from packtool.torch.gathering import RunningLoader, batch_length, check_even

__all__ = ["prepare"]


def prepare(accelerator: Any, *objects: Any) -> Any:
    """`accelerator.prepare(*objects)`, where some of the objects are Readers.

    A shuffled Reader gives each sample once an epoch, and `save_state` keeps its position. An unshuffled one is for
    evaluation: `gather_for_metrics` gives each of its samples once, in order.
    """
    if not hasattr(accelerator, "gradient_state"):
        raise OptionError("The Accelerator comes first: packtool.accelerate.prepare(accelerator, model, reader).")
    for each in objects:
        if isinstance(getattr(each, "dataset", None), packtool.Reader):
            raise OptionError("Give prepare the Reader itself, without a DataLoader around it.")
    others = [each for each in objects if not isinstance(each, packtool.Reader)]
    prepared = iter(accelerator.prepare(*others) if len(others) > 1 else map(accelerator.prepare, others))
    results = [_loader(accelerator, each) if isinstance(each, packtool.Reader) else next(prepared) for each in objects]
    return results[0] if len(results) == 1 else tuple(results)


def _loader(accelerator: Any, reader: packtool.Reader) -> "Loader":
    loader = Loader(accelerator, reader, is_for_training=reader._settings.order.shuffle)
    if reader._settings.order.shuffle:
        accelerator.register_for_checkpointing(loader)
    return loader


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _EvenOrder(Order):
    """Accelerate's way to evaluate. A step's samples are dealt in whole batches, so that they are gathered in order.
    The last step is filled up with copies, which gather_for_metrics cuts off. `count` includes those."""

    real_count: int
    batch_size: int

    def of_rank(self, epoch: int, start: int, ranks: Ranks) -> Array:
        places = np.arange(self.count).reshape(-1, ranks.world_size, self.batch_size)[:, ranks.rank].ravel()
        places = np.minimum(places[start // ranks.world_size :], self.real_count - 1)
        return places if self.selection is None else self.selection[places]


def _evened(reader: Reader, world_size: int) -> Reader:
    """A copy, so that the Reader itself can still be used alone."""
    settings, step = reader._settings, reader.batch_size * world_size
    count, order = settings.order.count, settings.order
    padded = count // step * step if settings.drop_last else -(-count // step) * step
    even = _EvenOrder(padded, False, order.seed, order.selection, real_count=count, batch_size=reader.batch_size)
    evened = copy.copy(reader)
    evened._settings, evened._cursor = dataclasses.replace(settings, order=even if padded else order), Cursor(padded)
    return evened


class Loader:
    """A Reader as Accelerate wants it: shared among its processes, on its device, and saying when an epoch ends.

    It has the Reader's methods too.
    """

    def __init__(self, accelerator: Any, reader: packtool.Reader, is_for_training: bool) -> None:
        if not isinstance(reader, Reader):
            raise OptionError(
                "This Reader gives NumPy arrays. For tensors use packtool.torch.Reader, which takes the same arguments."
            )
        self._ranks = reader._settings.ranks or Ranks(accelerator.process_index, accelerator.num_processes)
        if accelerator.split_batches and self._ranks.world_size > 1:
            raise OptionError("A Reader's batch size is one process's. Divide it yourself, and turn split_batches off.")
        self._order, self._is_for_training = reader._settings.order, is_for_training
        self._reader = (
            reader if is_for_training or self._ranks.world_size == 1 else _evened(reader, self._ranks.world_size)
        )
        if self._reader._ranks() != self._ranks:
            self._reader._settings = dataclasses.replace(self._reader._settings, ranks=self._ranks)
            self._reader._resources = self._reader._next_queue = None
        self._device = accelerator.device if accelerator.device_placement else None
        self.total_batch_size = reader.batch_size * self._ranks.world_size
        self.steps_to_skip = 0  # of the next loop

    def __len__(self) -> int:
        return len(self._reader)

    def __iter__(self) -> Iterator[Any]:
        reader, settings = self._reader, self._reader._settings
        if self.steps_to_skip:
            position = Schedule(settings, 0, 0, self._ranks).position(min(self.steps_to_skip, len(self)))
            state = {"epoch": reader.epoch, "position": position, "world_size": self._ranks.world_size}
            reader.load_state_dict(reader.state_dict() | state)
            self.steps_to_skip = 0
        is_cut = not self._is_for_training and not settings.drop_last
        running = RunningLoader(self._order.count % self.total_batch_size if is_cut else 0)
        with running.running():
            for batch in reader:
                running.is_last = reader._cursor.current.position == settings.order.count
                yield batch if self._device is None else send_to_device(batch, self._device)
                if self._is_for_training:
                    check_even(running, settings, self._ranks, batch_length(batch))

    @property
    def dataset(self) -> Any:
        """The samples that the Reader selects."""
        whole: Any = self._reader.dataset
        selection = self._order.selection
        return whole if selection is None else torch.utils.data.Subset(whole, selection.data)

    @property
    def sampler(self) -> Reader:
        if sys._getframe(1).f_code.co_name == "skip_first_batches":
            raise OptionError(
                "Leave skip_first_batches out: accelerator.load_state has put the Reader back where it was, so its "
                "next loop is the rest of that epoch."
            )
        return self._reader

    def state_dict(self) -> dict[str, Any]:
        return self._reader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reader.load_state_dict(state)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._reader, name)
