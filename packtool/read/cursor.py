"""Where a Reader stands in its epochs, and the state that saves it."""

from collections.abc import Mapping
from typing import Any

from packtool.errors import OptionError, whole_number


class Cursor:
    """`epoch` and `position` count what all ranks together have been given. `upcoming` is where a new loop begins."""

    def __init__(self) -> None:
        self.epoch, self.position = self.upcoming = 0, 0
        self._is_restored = False

    def set_epoch(self, epoch: int) -> None:
        if not (self._is_restored and epoch == self.epoch):
            self.epoch, self.position, self._is_restored = epoch, 0, False
        self.upcoming = self.epoch, self.position

    def restore(self, epoch: int, position: int, samples: int) -> None:
        self.epoch, self.position, self._is_restored = epoch, position, True
        self.upcoming = (epoch, position) if position < samples else (epoch + 1, 0)

    def begin(self, epoch: int) -> None:
        """A loop delivers its first batch."""
        self.upcoming, self._is_restored = (epoch + 1, 0), False

    def finish(self) -> None:
        """A loop has run out."""
        self.epoch, self.position = self.upcoming


def read_state(state: Any, own: Mapping[str, Any], samples: int) -> tuple[int, int, int]:
    """The seed, epoch and position of a saved state, which must fit the Reader whose state is `own`."""
    if not isinstance(state, Mapping) or not own.keys() <= state.keys():
        raise OptionError(f"This is not a Reader's state_dict(): that has the keys {', '.join(own)}.")
    if state["pack"] != own["pack"]:
        raise OptionError("This state was saved from another pack, where its position means other samples.")
    if state["order"] != own["order"]:
        raise OptionError("This state was saved with another shuffle, shuffle_window, indices or weights.")
    position = whole_number("The state's position", state["position"], 0, samples)
    return (
        whole_number("The state's seed", state["seed"], 0),
        whole_number("The state's epoch", state["epoch"], 0),
        position,
    )
