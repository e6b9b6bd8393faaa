"""The two values that the parts of a Reader share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from packtool.arrays import Bytes
from packtool.kernel.canvas import OutputFormat
from packtool.read.augmentation import Augmentation
from packtool.read.data import Data
from packtool.read.listing import BucketListings
from packtool.read.order import Order
from packtool.read.targets import MakesTargets
from packtool.storage.cache import Cache

if TYPE_CHECKING:
    from packtool.read.schedule import Schedule
    from packtool.read.transform import CheckedTransform

Batch: TypeAlias = Any  # a tuple with each field's values, until a dict's keys or a transform make it something else
Stage = Callable[[Batch, "Schedule", int], Batch]  # is given a batch, its epoch's schedule and its step


@dataclass(frozen=True)
class Settings:
    """A Reader's arguments, checked."""

    data: Data
    batch_size: int
    drop_last: bool
    order: Order
    fields: tuple[str, ...]
    keys: tuple[str, ...] | None  # one for each field, if batches are dicts
    threads: int | None
    prefetch: int | None
    cache: Cache | None  # for object storage
    augmentation: Augmentation
    targets: MakesTargets | None  # if some of the fields must follow the steps
    transform: "CheckedTransform | None"
    pad_last: bool = False  # see Reader.configure
    bucket_listings: BucketListings = field(default_factory=BucketListings)

    @property
    def given_fields(self) -> tuple[str, ...] | dict[str, str]:
        return dict(zip(self.keys, self.fields, strict=True)) if self.keys else self.fields

    @property
    def largest_batch(self) -> int:
        return self.batch_size if self.pad_last else min(self.batch_size, self.order.count)


class Delivery(NamedTuple):
    """How batches reach the caller. A framework's backend makes one for each process."""

    formats: Mapping[str, OutputFormat]  # of the roles that the kernel draws. In a batch, any other's images are None
    in_thread: Stage | None  # must not refer to the Reader, or dropping that would free nothing
    in_caller: Stage | None
    reserve: Callable[[int, int], list[Bytes]] | None = None  # for a device: so many bytes, so many times
