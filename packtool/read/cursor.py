"""Where a Reader stands in its epochs, and the state that saves it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packtool.errors import OptionError, whole_number


@dataclass
class Cursor:
    """`epoch` and `position` count what all ranks together have been given. `upcoming` is where a new loop begins."""

    epoch: int = 0
    position: int = 0
    world_size: int = 1
    upcoming: tuple[int, int] = (0, 0)
    is_restored: bool = False
    is_looping: bool = False

    def set_epoch(self, epoch: int) -> None:
        if not (self.is_restored and epoch == self.epoch):
            self.epoch, self.position, self.is_restored = epoch, 0, False
        self.upcoming = self.epoch, self.position

    def begin(self, epoch: int, world_size: int) -> None:
        """A loop delivers its first batch."""
        self.upcoming, self.world_size, self.is_restored = (epoch + 1, 0), world_size, False
        self.is_looping = True

    def finish(self, epoch: int, was_empty: bool) -> None:
        """A loop has run out."""
        if was_empty:
            self.begin(epoch, self.world_size)
        (self.epoch, self.position), self.is_looping = self.upcoming, False


def read_state(state: Any, own: Mapping[str, Any], samples: int) -> tuple[int, Cursor]:
    """The seed and cursor of a saved state, which must fit the Reader whose state is `own`."""
    if not isinstance(state, Mapping) or not own.keys() <= state.keys():
        raise OptionError(f"This is not a Reader's state_dict(): that has the keys {', '.join(own)}.")
    if state["pack"] != own["pack"]:
        raise OptionError("This state was saved from another pack, where its position means other samples.")
    if state["order"] != own["order"]:
        raise OptionError("This state was saved with another shuffle, shuffle_window, indices or weights.")
    seed, epoch, world_size = (
        whole_number(f"The state's {key}", state[key], 0) for key in ("seed", "epoch", "world_size")
    )
    position = whole_number("The state's position", state["position"], 0, samples)
    return seed, Cursor(epoch, position, world_size, (epoch, position) if position < samples else (epoch + 1, 0), True)
