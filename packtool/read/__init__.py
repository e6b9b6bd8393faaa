"""The read side. docs/architecture.md follows a batch through it. These two values are what its parts share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from packtool.machine import Ranks
    from packtool.pixels import Array
    from packtool.read.crops import ImageSpec
    from packtool.read.data import Data
    from packtool.read.moving import FieldMover
    from packtool.read.programs import Augmentation
    from packtool.read.schedule import Order, Schedule
    from packtool.read.transform import CheckedTransform
    from packtool.read.whole_shards import ShardFetcher
    from packtool.storage.cache import Cache

Stage = Callable[[Any, "Schedule", int], Any]  # is given a batch, its epoch's schedule and its step; gives the batch


@dataclass(frozen=True)
class Settings:
    """A Reader's arguments, checked."""

    data: "Data"
    batch_size: int
    drop_last: bool
    order: "Order"
    spec: "ImageSpec"
    fields: tuple[str, ...]
    ranks: "Ranks | None"
    threads: int | None
    prefetch: int | None
    keys: tuple[str, ...] | None = None  # one for each field, if batches are dicts
    augmentation: "Augmentation | None" = None
    mover: "FieldMover | None" = None  # if some of the fields must follow the crop
    transform: "CheckedTransform | None" = None
    cache: "Cache | None" = None  # for object storage
    fetcher_class: "type[ShardFetcher] | None" = None  # if whole shards are fetched ahead

    @property
    def largest_batch(self) -> int:
        return min(self.batch_size, self.order.count)


class Delivery(NamedTuple):
    """How batches reach the caller. A framework's backend makes one for each process."""

    spec: "ImageSpec | None"  # what the kernel draws. With None it draws nothing, and a batch has None for its images
    allocate: Callable[[int], "Array"]  # the memory that it draws on
    in_thread: Stage | None  # must not refer to the Reader, or dropping that would free nothing
    in_caller: Stage | None
