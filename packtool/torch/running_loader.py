"""A Reader's place in Accelerate's GradientState, which tells `accumulate` and `gather_for_metrics` of the loop.

Accelerate is never imported here. It is consulted only if the program has started it.
"""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch.utils.data

from packtool.errors import OptionError
from packtool.read.reader import Reader
from packtool.read.settings import Batch

PREPARE = "packtool.accelerate.prepare(accelerator, model, optimizer, reader)"


def accelerates_processes() -> int:
    """1 unless it has been started."""
    state = getattr(sys.modules.get("accelerate.state"), "PartialState", None)
    return int(state._shared_state.get("num_processes", 1)) if state else 1


def _gradient_state() -> Any:
    state = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
    return state() if state else None


@dataclass(eq=False)
class RunningLoader:
    remainder: int = -1  # how many of the last step's gathered samples are real, or -1 for all of them
    end_of_dataloader: bool = False
    is_uneven: bool = False  # the processes' batches may differ in length


@contextlib.contextmanager
def running(loader: object) -> Iterator[None]:
    state = _gradient_state()
    state._add_dataloader(loader)
    try:
        yield
    finally:
        if state.initialized:
            state._remove_dataloader(loader)


def is_in_accelerates_loader(reader: Reader, is_shared_unasked: bool) -> bool:
    """Raises if that would stack its batches, or lose some of them."""
    loader = getattr(_gradient_state(), "active_dataloader", None)
    dataset = getattr(loader, "dataset", None)
    is_inside = reader is dataset or reader is getattr(dataset, "dataset", None)
    if is_inside and getattr(loader, "batch_size", None) is not None:
        raise OptionError(
            "A Reader gives whole batches, and this DataLoader would stack them as samples. For Hugging Face's "
            f"Trainer, use packtool.transformers.Trainer. For Accelerate, leave the DataLoader out: {PREPARE}."
        )
    may_be_inside = is_inside or (is_shared_unasked and isinstance(dataset, torch.utils.data.IterableDataset))
    if may_be_inside and reader.world_size > 1:
        raise OptionError(
            f"The Reader has shared the epoch among {reader.world_size} processes, and Accelerate's DataLoader would "
            f"share out one part again and lose the rest. Leave the DataLoader out, and write {PREPARE}."
        )
    return is_inside


class _Witness:
    """While gradients don't wait for the end of a loop, only `gather_for_metrics` asks a loader for that end."""

    remainder, has_gathered = -1, False

    @property
    def end_of_dataloader(self) -> bool:
        self.has_gathered = True
        return False


def watched(reader: Reader, batches: Iterator[Batch], selection: str) -> Iterator[Batch]:
    """Of an unshuffled Reader that was not prepared. That is fine, until `gather_for_metrics` is used on them.

    `selection` is the same for Readers of the same samples.
    """
    options, witness, held = _gradient_state().plugin_kwargs, _Witness(), []
    waits, options["sync_with_dataloader"] = options.get("sync_with_dataloader", True), False
    try:
        with running(witness):
            for batch in batches:
                held.append(batch)
                del batch
                yield held.pop()
                if witness.has_gathered:
                    _check_gathered(reader, selection)
                    break
    finally:
        options["sync_with_dataloader"] = waits
    yield from batches


def _check_gathered(reader: Reader, selection: str) -> None:
    """Every process has just gathered, so they are all here."""
    count, world_size = len(reader.dataset), reader.world_size
    if count % world_size and not reader.drop_last:
        raise OptionError(
            f"{count:,} samples don't divide evenly among {world_size} processes, so gather_for_metrics would fail or "
            f"hang at the last batch. Write {PREPARE}."
        )
    if world_size == 1 and len(set(found := sys.modules["accelerate.utils"].gather_object([selection]))) == 1:
        raise OptionError(
            f"Each of the {len(found)} processes reads all of this Reader, so gather_for_metrics counts every sample "
            f"{len(found)} times. Write {PREPARE}, which shares it out."
        )
