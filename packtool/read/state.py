"""Checks a saved state before a Reader takes it."""

from collections.abc import Mapping
from typing import Any

from packtool.errors import OptionError, whole_number
from packtool.read.cursor import Loop


def read_state(state: Any, own: Mapping[str, Any], samples: int) -> tuple[int, Loop]:
    """The seed and the loop of a saved state, which must fit the Reader whose state is `own`."""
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
    return seed, Loop(epoch, position, world_size)
