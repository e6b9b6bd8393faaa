"""Readers under Hugging Face's Accelerate."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import pad_across_processes, recursively_apply, send_to_device

import packtool
from packtool.errors import OptionError
from packtool.extras import require_version
from packtool.machine import Ranks
from packtool.read.settings import Batch
from packtool.torch import Reader
from packtool.torch.mesh import data_ranks
from packtool.torch.running_loader import RunningLoader, running

__all__ = ["prepare"]
require_version("accelerate")


def prepare(accelerator: Accelerator, *objects: object) -> Any:
    """`accelerator.prepare(*objects)`, where some of the objects are Readers.

    - A shuffled Reader is for training. `save_state` and `load_state` keep its position, so `skip_first_batches` is
      refused, and after `load_state`, `reader.epoch` is the epoch to go on with.
    - An unshuffled one is for evaluation. Its last batch is filled with copies, which only `gather_for_metrics` takes
      out.
    - Once the `Accelerator` exists, `len(reader)` counts the batches of all the processes until this call, and one
      process's after it. So a scheduler is built as for a DataLoader.
    - Processes that share one model's layers, by tensor or context parallelism, get the same batches.
    - With several processes, a Reader inside a DataLoader would lose samples, and `gather_for_metrics` on an unshuffled
      one that was not prepared would count them twice or hang. Both raise.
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


def _loader(accelerator: Accelerator, reader: packtool.Reader) -> "Loader":
    loader = Loader(accelerator, reader, is_for_training=reader.shuffle)
    if reader.shuffle:
        accelerator.register_for_checkpointing(loader)
        accelerator.gather = functools.partial(_gather, accelerator)
    return loader


def _gather(accelerator: Accelerator, value: object) -> object:
    """Accelerate's needs batches of one length, and a training Reader's last ones may differ by a sample."""
    gather = functools.partial(type(accelerator).gather, accelerator)

    def unevenly(tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.reshape(1) if tensor.ndim == 0 else tensor
        lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        parts = gather(pad_across_processes(tensor)).unflatten(0, (len(lengths), max(lengths)))
        return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])

    if getattr(accelerator.gradient_state.active_dataloader, "is_uneven", False):
        return recursively_apply(unevenly, value, error_on_other_type=True)
    return gather(value)


def _ranks_of(accelerator: Accelerator) -> Ranks:
    """As for a DataLoader, which gives each of DeepSpeed's sequence-parallel processes samples of its own."""
    mesh = getattr(accelerator.state, "ds_device_mesh", None) or accelerator.torch_device_mesh
    return data_ranks(mesh, ("sp",)) if mesh else Ranks(accelerator.process_index, accelerator.num_processes)


class _NoBatchSampler:
    """`skip_first_batches` builds a new DataLoader on this."""

    def __iter__(self) -> Iterator[list[int]]:
        raise OptionError(
            "Leave skip_first_batches out: accelerator.load_state has put the Reader back where it was, so its next "
            "loop is the rest of that epoch."
        )

    __len__ = __iter__


class Loader:
    """A Reader as Accelerate wants it: shared among its processes, on its device, and saying when an epoch ends.

    It has the Reader's methods too. `collate` is given each batch first.
    """

    batch_sampler, prefetch_factor = _NoBatchSampler(), None

    def __init__(
        self, accelerator: Accelerator, reader: packtool.Reader, is_for_training: bool,
        collate: Callable[[Batch], Batch] | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(reader, Reader):
            raise OptionError(
                "This Reader gives NumPy arrays. For tensors use packtool.torch.Reader, which takes the same arguments."
            )
        rank, world_size = _ranks_of(accelerator)
        if accelerator.split_batches and world_size > 1:
            raise OptionError("A Reader's batch size is one process's. Divide it yourself, and turn split_batches off.")
        self._reader = reader if is_for_training else copy.copy(reader)  # which can then still be used alone
        self._reader.configure(shuffle=is_for_training, pad_last=not is_for_training, rank=rank, world_size=world_size)
        if self._reader.world_size == 1 < world_size:
            raise OptionError(
                f"This Reader was told to read all of its samples, so each of the {world_size} processes would. Leave "
                "distributed=, rank= and world_size= out."
            )
        if not is_for_training and world_size > 1 and (reader.members or reader._options.buckets):
            raise OptionError(
                "With buckets= or together=, gather_for_metrics could not tell the samples that fill the last step "
                "from the others. Evaluate with a Reader that is not prepared, on the main process."
            )
        self._is_for_training, self._collate = is_for_training, collate
        self._device = accelerator.device if accelerator.device_placement else None
        self.total_batch_size = reader._settings.batch_size * self._reader.world_size
        self.steps_to_skip = 0  # of the next loop

    def __len__(self) -> int:
        return len(self._reader)

    def __iter__(self) -> Iterator[Batch]:
        reader, count = self._reader, self._reader._settings.order.end
        if self.steps_to_skip:
            reader.set_epoch(reader.epoch, step=self.steps_to_skip)
            self.steps_to_skip = 0
        is_cut = not self._is_for_training and not reader.drop_last
        may_end_unevenly = self._is_for_training and not reader.drop_last and reader.world_size > 1
        is_listed = bool(reader._options.buckets or reader._batch_sampler)  # any step's batches may differ in size
        with running(loader := RunningLoader(count % self.total_batch_size if is_cut else 0)):
            for batch in reader:
                loader.end_of_dataloader = reader.state_dict()["position"] == count
                loader.is_uneven = may_end_unevenly and (loader.end_of_dataloader or is_listed)
                batch = self._collate(batch) if self._collate else batch
                yield batch if self._device is None else send_to_device(batch, self._device)

    def state_dict(self) -> dict[str, Any]:
        return self._reader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reader.load_state_dict(state)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._reader, name)
