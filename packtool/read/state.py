"""A Reader's saved state: a few JSON-able values, and the checks that one must pass to be restored."""

from collections.abc import Mapping
from typing import TypedDict

from packtool.errors import OptionError, printable, whole_number
from packtool.read.cursor import Loop
from packtool.read.order import Order
from packtool.read.settings import Settings


class State(TypedDict):
    pack: str
    order: str
    steps: str  # may be missing from a state that is loaded
    seed: int
    epoch: int
    position: int
    world_size: int


_BUCKETED = "bucketed"  # one more key of a state, with buckets


def _bucketed(settings: Settings) -> dict[str, str]:
    """With buckets, the samples that lie before a position depend on these."""
    has_buckets = settings.order.bucket_numbers is not None
    return {_BUCKETED: f"batch_size={settings.batch_size}, drop_last={settings.drop_last}"} if has_buckets else {}


def state_of(settings: Settings, seed: int, loop: Loop) -> dict[str, object]:
    state = State(
        pack=settings.data.digest,
        order=settings.order.fingerprint,
        steps=loop.steps,
        seed=seed,
        epoch=loop.epoch,
        position=loop.position,
        world_size=loop.world_size,
    )
    return {**state, **_bucketed(settings)}


def restored(settings: Settings, state: object) -> tuple[int, Loop]:
    """A saved state's seed, and where its loop stood."""
    keys = [key for key in State.__annotations__ if key != "steps"]
    if not isinstance(state, Mapping) or not state.keys() >= {*keys}:
        raise OptionError(f"This is not a Reader's state_dict(): that has the keys {', '.join(keys)}.")
    if state["pack"] != settings.data.digest:
        raise OptionError(
            "This state was saved from another pack, or before this one was appended to or relabelled, so its position "
            "means other samples. To go on with the epoch after it, call set_epoch with the state's epoch plus 1."
        )
    if state["order"] != settings.order.fingerprint:
        raise OptionError(
            "This state was saved with another shuffle, shuffle_window, indices, weights, shares, repeats, buckets, "
            "batch_sampler or packs to read together."
        )
    seed, epoch, world_size = (
        whole_number(f"The state's {key}", state[key], 0) for key in ("seed", "epoch", "world_size")
    )
    position = whole_number("The state's position", state["position"], 0, settings.order.end)
    if 0 < position < settings.order.end and state.get(_BUCKETED) != _bucketed(settings).get(_BUCKETED):
        raise OptionError(
            f"This state was saved with {printable(state.get(_BUCKETED))}, and with buckets an epoch can't go on with "
            f"others. Use those, or begin the next epoch with set_epoch({epoch + 1})."
        )
    return seed, Loop(epoch, position, world_size, str(state.get("steps") or ""))


def check_resumable(order: Order, saved: Loop, world_size: int) -> None:
    if order.window and 0 < saved.position < order.count and saved.world_size != world_size:
        raise OptionError(
            f"This state was saved with a world size of {saved.world_size}, and it is now {world_size}. With "
            "shuffle_window, each rank has shards of its own, so an epoch can't go on with other ranks. "
            f"Use the same world size, or begin the next epoch with set_epoch({saved.epoch + 1})."
        )


def other_steps(own: str) -> OptionError:
    return OptionError(
        f"The state that was loaded was saved with other steps than this Reader's ({own}). Call "
        "set_augment with the saved run's steps before the loop, and with any Normalize that it had kept from earlier "
        "ones. To go on with others, delete the state's key "
        "'steps' before you load it, or between two epochs call set_augment after you load it."
    )
