"""A Reader's saved state: a few JSON-able values, and the checks that one must pass to be restored."""

import dataclasses
import hashlib
import weakref
from collections.abc import Mapping
from typing import Any

from packtool.errors import OptionError, whole_number
from packtool.read import Settings
from packtool.read.cursor import Cursor, Loop
from packtool.read.schedule import Order

_fingerprints: weakref.WeakKeyDictionary[Order, str] = weakref.WeakKeyDictionary()  # some save a state at every step


def _fingerprint(order: Order) -> str:
    """What, beside the seed, must be the same for a saved position to mean the same samples."""
    if order not in _fingerprints:
        choices = order.shuffle, order.window, order.selection is None, order.totals is None
        state = hashlib.sha256(repr(choices).encode())
        if order.repeats > 1:
            state.update(f"repeats {order.repeats}".encode())
        if shares := getattr(order, "shares", None):
            state.update(f"shares {shares.counts}".encode())
        for values in (order.selection, order.totals):
            state.update(b"" if values is None else values.tobytes())
        _fingerprints[order] = state.hexdigest()[:16]
    return _fingerprints[order]


def state_of(settings: Settings, loop: Loop) -> dict[str, Any]:
    return {
        "pack": settings.data.digest,
        "order": _fingerprint(settings.order),
        "seed": settings.order.seed,
        "epoch": loop.epoch,
        "position": loop.position,
        "world_size": loop.world_size,
    }


def restored(settings: Settings, state: Any) -> tuple[Settings, Cursor]:
    """The settings with a saved state's seed, and a cursor at its position."""
    own, order = state_of(settings, Loop()), settings.order
    if not isinstance(state, Mapping) or not own.keys() <= state.keys():
        raise OptionError(f"This is not a Reader's state_dict(): that has the keys {', '.join(own)}.")
    if state["pack"] != own["pack"]:
        raise OptionError(
            "This state was saved from another pack, or before this one was appended to or relabelled, so its position "
            "means other samples. To go on with the epoch after it, call set_epoch with the state's epoch plus 1."
        )
    if state["order"] != own["order"]:
        raise OptionError(
            "This state was saved with another shuffle, shuffle_window, indices, weights, shares or repeats."
        )
    seed, epoch, world_size = (
        whole_number(f"The state's {key}", state[key], 0) for key in ("seed", "epoch", "world_size")
    )
    saved = Loop(epoch, whole_number("The state's position", state["position"], 0, order.count), world_size)
    return dataclasses.replace(settings, order=dataclasses.replace(order, seed=seed)), Cursor(order.count, saved)


def check_resumable(order: Order, saved: Loop, world_size: int) -> None:
    if order.window and 0 < saved.position < order.count and saved.world_size != world_size:
        raise OptionError(
            f"This state was saved with a world size of {saved.world_size}, and it is now {world_size}. With "
            "shuffle_window, each rank has shards of its own, so an epoch can't go on with other ranks. "
            f"Use the same world size, or begin the next epoch with set_epoch({saved.epoch + 1})."
        )
