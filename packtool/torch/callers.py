"""Notices who loops over a Reader, where that would silently lose or repeat samples.

Neither a DataLoader nor Accelerate tells a dataset how it is wrapped, so the call stack is the only witness.
"""

import sys
from collections.abc import Iterator
from types import FrameType

import torch.utils.data

from packtool.errors import OptionError, warn
from packtool.machine import Ranks

PREPARE = "packtool.accelerate.prepare(accelerator, model, optimizer, reader)"
_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")
_LIBRARIES = ("packtool", "torch", "torchdata", "accelerate", "tqdm", *_LIGHTNING)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def wrappers() -> list[FrameType]:
    """The frames between a Reader's method and the user's own code."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and (_package(frame) in _LIBRARIES or frame.f_code.co_name == "__iter__"):
        frames.append(frame)
        frame = frame.f_back
    return frames


def is_in(frames: list[FrameType], module: str) -> bool:
    return any(frame.f_globals.get("__name__") == module for frame in frames)


def check_wrappers(frames: list[FrameType], ranks: Ranks, is_stated: bool, given: set[str]) -> None:
    """Raises for a wrong result. `is_stated` says that the caller has chosen whether to split among the ranks.

    Each warning is given once, and then added to `given`.
    """
    if torch.utils.data.get_worker_info() is not None:
        raise OptionError(
            "A Reader in a DataLoader's workers would give every batch once for each worker. It has threads of "
            "its own: loop over it directly, or give the DataLoader a packtool.Dataset."
        )
    is_batched_again = any(
        each.f_code.co_name == "create_fetcher" and each.f_locals.get("auto_collation") for each in frames
    )
    if is_in(frames, "accelerate.data_loader"):
        if is_batched_again:
            raise OptionError(
                "A Reader gives whole batches, and this DataLoader would stack them as samples. For Hugging Face's "
                f"Trainer, use packtool.transformers.Trainer. For Accelerate, leave the DataLoader out: {PREPARE}."
            )
        if ranks.world_size > 1:
            raise OptionError(
                f"The Reader has shared the epoch among {ranks.world_size} processes, and Accelerate's DataLoader "
                f"would share out one part again and lose the rest. Leave the DataLoader out, and write {PREPARE}."
            )
    for message in _warnings(frames, is_batched_again, ranks.world_size == 1 and not is_stated):
        if message not in given:
            given.add(message)
            warn(message)


def _warnings(frames: list[FrameType], is_batched_again: bool, is_whole_unasked: bool) -> Iterator[str]:
    if is_batched_again:
        yield (
            "A Reader gives whole batches, so this DataLoader adds another axis to them. Loop over the Reader itself, "
            "or pass batch_size=None."
        )
    has_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
    is_lightning = any(_package(frame) in _LIGHTNING for frame in frames)
    if is_whole_unasked and is_lightning and has_ranks and torch.distributed.get_world_size() > 1:
        yield (
            "This Reader is not shuffled, so each of Lightning's processes reads all of it. Pass distributed=True "
            "to have each sample once, or distributed=False if that is meant."
        )


def hand_over_lightnings_state(frames: list[FrameType]) -> None:
    """Lightning gives loaders their saved state as it sets them up. If `estimated_stepping_batches` has had that done
    before the checkpoint was read, as most schedulers do, it never would, and the epoch would start again."""
    for frame in frames:
        if _package(frame) in _LIGHTNING and frame.f_code.co_name == "on_advance_start":
            getattr(frame.f_locals.get("self"), "_load_combined_loader_states", lambda: None)()
