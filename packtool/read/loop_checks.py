"""What can go wrong as a loop begins. A whole epoch on one rank needs none of this."""

from collections.abc import Iterator

from packtool.amounts import counted
from packtool.errors import warn
from packtool.machine import Ranks
from packtool.read.cursor import Cursor
from packtool.read.schedule import Order, Schedule
from packtool.read.state import check_resumable


def check_loop(schedule: Schedule, cursor: Cursor, given_warnings: set[str]) -> None:
    """Raises if the loop can't go on from the cursor. Each warning is given once, and then added to the set."""
    if schedule.start:
        check_resumable(schedule.settings.order, cursor.current, schedule.ranks.world_size)
    for message in _warnings(schedule, cursor):
        if message not in given_warnings:
            given_warnings.add(message)
            warn(message)


def _warnings(schedule: Schedule, cursor: Cursor) -> Iterator[str]:
    order, world_size = schedule.settings.order, schedule.ranks.world_size
    if (left_out := order.count - schedule.position(schedule.steps)) and not schedule.settings.drop_last:
        yield (
            f"{counted(left_out, 'sample')} of this epoch can't be shared among {world_size} ranks in equal "
            "steps, and will be left out. Each epoch leaves out others."
        )
    elif not schedule.start and not schedule.steps:
        yield f"drop_last=True leaves no batch: there are only {counted(order.count, 'sample')}."
    if cursor.peeks_in_a_row >= 3 and order.shuffle and (world_size > 1 or schedule.start):
        yield (
            "next(iter(reader)) only peeks at the next batch, so it keeps giving the same one. To take batches "
            "one by one, keep the iterator: batches = iter(reader), and then next(batches)."
        )


def warn_if_every_process_shuffles_alike(order: Order, launched: Ranks) -> bool:
    """For a NumPy Reader that was given no rank. Gives whether it has warned."""
    if launched.world_size == 1 or not order.shuffle:
        return False
    warn(
        "This Reader shuffles under torchrun with no rank, so every process gets the same batches. "
        "Pass rank= and world_size=, or use packtool.torch.Reader, which finds them."
    )
    return True
