"""Stands where Accelerate keeps its running DataLoader, which `accumulate` and `gather_for_metrics` consult."""

import contextlib
import hashlib
import sys
from collections.abc import Iterator
from typing import Any

from packtool.errors import OptionError
from packtool.machine import Ranks
from packtool.read import Settings
from packtool.torch.callers import PREPARE


def accelerate_has_ranks() -> bool:
    """Without importing it, or starting its processes."""
    state = getattr(sys.modules.get("accelerate.state"), "PartialState", None)
    return state is not None and state._shared_state.get("num_processes", 1) > 1


class RunningLoader:
    """`remainder` is how many of the last step's gathered samples are real, or -1 for all of them."""

    def __init__(self, remainder: int = -1, is_last: bool = False) -> None:
        self.remainder, self.is_last = remainder, is_last
        self.gathered_rows: set[int] = set()  # the lengths of the tensors that gather_for_metrics has been given
        self.has_gathered = False

    @property
    def end_of_dataloader(self) -> bool:
        """gather_for_metrics swallows whatever is raised here, so its call is only noted."""
        caller = sys._getframe(2)
        if caller.f_code.co_name == "gather_for_metrics":
            self.has_gathered = True
            if not caller.f_locals.get("use_gather_object"):
                self.gathered_rows.update(_lengths(caller.f_locals.get("input_data")))
        return self.is_last

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        state = sys.modules["accelerate.state"].GradientState()
        state._add_dataloader(self)
        try:
            yield
        finally:
            if state.initialized:
                state._remove_dataloader(self)


def _lengths(value: Any) -> Iterator[int]:
    if hasattr(value, "shape"):
        yield from value.shape[:1]
    elif hasattr(value, "values") or isinstance(value, list | tuple):
        for each in value if isinstance(value, list | tuple) else value.values():
            yield from _lengths(each)


def check_even(running: RunningLoader, settings: Settings, ranks: Ranks, samples: int) -> None:
    """Gathering needs equal batches on every rank. `samples` is the length of the one that was just used."""
    if samples in running.gathered_rows and not settings.drop_last and settings.order.count % ranks.world_size:
        remedy = "Pass drop_last=True, or gather sums" if settings.order.shuffle else f"Write {PREPARE}"
        raise OptionError(
            f"{settings.order.count:,} samples don't divide evenly among {ranks.world_size} processes, so "
            f"gather_for_metrics would fail or hang at the last batch. {remedy}."
        )


def batch_length(batch: Any) -> int:
    return next(_lengths(batch), -1)


def watched(batches: Iterator[Any], settings: Settings, ranks: Ranks) -> Iterator[Any]:
    """The batches of a Reader that was not prepared. That is fine, until gather_for_metrics is used on them."""
    state = sys.modules["accelerate.state"].GradientState()
    running, is_compared = RunningLoader(state.remainder, state.end_of_dataloader), False
    with running.running():
        for batch in batches:
            samples, held = batch_length(batch), [batch]
            del batch
            yield held.pop()
            check_even(running, settings, ranks, samples)
            if running.has_gathered and ranks.world_size == 1 and not is_compared:
                is_compared = True
                _check_ranks_differ(settings)


def _check_ranks_differ(settings: Settings) -> None:
    """Every process has just gathered, so they are all here."""
    selection = settings.order.selection
    own = settings.data.digest, hashlib.sha256(b"" if selection is None else selection.tobytes()).hexdigest()
    found = sys.modules["accelerate.utils"].gather_object([own])
    if len(set(found)) == 1:
        raise OptionError(
            f"Each of the {len(found)} processes reads all of this Reader, so gather_for_metrics counts every sample "
            f"{len(found)} times. Write {PREPARE}, which shares it out."
        )
