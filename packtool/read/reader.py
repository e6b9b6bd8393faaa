"""The Reader: epochs of model-ready batches."""

import functools
import os
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from packtool.errors import OptionError, whole_number
from packtool.machine import Ranks, given_ranks, memory_bytes, ranks_from_torchrun
from packtool.pack.opened import Pack
from packtool.pixels import kernel
from packtool.read import Delivery, Settings
from packtool.read.batches import allocate
from packtool.read.crops import RandomCrop, RandomResizedCrop, choose_spec
from packtool.read.cursor import Cursor, Loop
from packtool.read.prefetch import EpochQueue, Resources
from packtool.read.schedule import Order, Schedule
from packtool.storage import PathLike

if TYPE_CHECKING:
    from packtool.read.data import Data
    from packtool.read.dataset import Dataset

Self = TypeVar("Self", bound="Reader")


class Backend:
    """What a framework decides: which rank this is, and how batches reach the caller. This one is NumPy's."""

    _has_warned = False

    def ranks(self, settings: Settings) -> Ranks:
        if (launched := ranks_from_torchrun()) and not settings.ranks and not self._has_warned:
            from packtool.read.loop_checks import warn_if_every_process_shuffles_alike

            self._has_warned = warn_if_every_process_shuffles_alike(settings.order, launched)
        return settings.ranks or Ranks()

    def delivery(self, settings: Settings) -> Delivery:
        spec, transform = settings.spec if "image" in settings.fields else None, settings.transform
        return Delivery(spec, allocate, in_thread=transform, in_caller=transform and transform.give_warnings)


class Reader:
    """Each loop over it is one epoch of batches: tuples or dicts of NumPy arrays, which the caller owns.

    Float images come divided by 255 and normalised. Don't do either again. docs/reading.md describes every argument.
    """

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        indices: Any = None,
        weights: Any = None,
        shares: Sequence[float] | None = None,
        shuffle_window: int | None = None,
        repeats: int = 1,
        crop: str | int | tuple[int, int] | RandomCrop | RandomResizedCrop | None = "pack",
        flip: bool = False,
        augment: Any = None,
        views: Sequence[Any] | None = None,
        label_smoothing: float = 0.0,
        label_offset: int = 0,
        dtype: Any = "float32",
        layout: str = "NCHW",
        normalize: str | tuple[Any, Any] = "pack",
        fields: Sequence[str] | Mapping[str, str] | None = None,
        transform: Callable[..., Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        cache_dir: PathLike | None = None,
        cache_size: int | str | None = None,
        verify: bool = False,
        **unknown: Any,
    ) -> None:
        if unknown:
            from packtool.read.habits import unknown_argument

            raise unknown_argument(next(iter(unknown)), _ARGUMENTS)
        pack, chosen_fields = _opened(path, fields, bool(verify), label_offset)
        options = crop, bool(flip), dtype, layout, normalize
        self._given = options, label_smoothing, transform
        settings = Settings(
            data=pack,
            batch_size=whole_number("batch_size", batch_size, 1),
            drop_last=bool(drop_last),
            order=Order(pack.samples, bool(shuffle), whole_number("seed", seed, 0)),
            spec=choose_spec(pack, *options),
            fields=chosen_fields,
            keys=tuple(fields) if isinstance(fields, Mapping) else None,
            ranks=given_ranks(rank, world_size),
            threads=None if threads is None else whole_number("threads", threads, 1),
            prefetch=None if prefetch is None else whole_number("prefetch", prefetch, 1, 2**62),
        )
        # Here and in _with_steps, a feature is loaded only by a call that uses it.
        if any(each is not None for each in (indices, weights, shares, shuffle_window)) or repeats != 1:
            from packtool.read.sampling import with_sampling

            settings = with_sampling(settings, indices, weights, shares, shuffle_window, repeats)
        if pack.is_remote or shuffle_window or cache_size is not None:
            from packtool.read.whole_shards import with_whole_shards

            settings = with_whole_shards(settings, cache_dir, cache_size)
        settings = self._with_steps(settings, augment, views)
        kernel.chosen_path()  # so that a wrong PACKTOOL_KERNEL is reported here, and not from a thread
        self._settings, self._backend, self._cursor = settings, Backend(), Cursor(settings.order.count)
        self._resources: Resources | None = None
        self._next_queue: EpochQueue | None = None  # the start of the next epoch, made ahead
        self._is_closed, self._warned = False, set[str]()

    def __len__(self) -> int:
        """The batches that this rank gets in a full epoch."""
        return Schedule(self._settings, 0, 0, self._ranks()).batches

    def __iter__(self) -> Iterator[Any]:
        batches = self._batches(loop := Loop())
        loop.generator = weakref.ref(batches)
        return batches

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        cursor, samples = self._cursor, self._settings.order.count
        keys = None if self._settings.transform else self._settings.keys  # a transform is given the dict
        cursor.begin(loop, self._ranks().world_size)
        queue, step = self._queue_for(loop.epoch, loop.position), 0
        self._next_queue = None
        if loop.position or loop.world_size > 1 or not queue.schedule.steps:
            from packtool.read.loop_checks import check_loop

            check_loop(queue.schedule, cursor, self._warned)
        while step < queue.schedule.batches:
            if self._is_closed or queue.resources.process != os.getpid():  # a fork leaves the threads behind
                queue, step = self._queue_for(loop.epoch, loop.position), 0
            schedule, pace, in_caller = queue.schedule, queue.resources.pace, queue.resources.delivery.in_caller
            batches = queue.take()
            if free_slots := queue.top_up(pace.tasks_ahead):
                self._next_queue = self._queue_for(loop.epoch + 1, 0)
                self._next_queue.top_up(min(free_slots, pace.next_epoch_tasks))
            batches.reverse()  # so that each is let go as it is handed over
            while batches:
                if in_caller:
                    batches[-1] = in_caller(batches[-1], schedule, step)
                step += 1  # after the last step, samples that are left out count as given
                cursor.advance(loop, schedule.position(step) if step < schedule.steps else samples)
                yield dict(zip(keys, batches.pop(), strict=True)) if keys else batches.pop()
        cursor.finish(loop)

    @property
    def epoch(self) -> int:
        """Inside a loop, its epoch. Outside, the epoch that the next loop will be."""
        loop = self._cursor.current
        return loop.epoch if loop.is_running else self._cursor.next_start(self._ranks().world_size)[0]

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop this epoch. A position in it that `load_state_dict` restored is kept."""
        self._cursor.set_epoch(whole_number("epoch", epoch, 0))
        if self._next_queue and self._next_queue.schedule.epoch != epoch:
            self._next_queue = None

    def set_augment(self, steps: Any = None, *, views: Sequence[Any] | None = None) -> None:
        """Use these steps or views from the next loop on, and keep the order and the state."""
        self._settings, self._resources, self._next_queue = self._with_steps(self._settings, steps, views), None, None

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a few JSON-able values that are the same on every rank."""
        from packtool.read.state import state_of

        return state_of(self._settings, self._cursor.current)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop deliver what the saved one had left. The state's seed replaces this Reader's."""
        from packtool.read.state import check_resumable, restored

        self._settings, self._cursor = restored(self._settings, state)
        self._next_queue = None
        if ranks := self._settings.ranks:  # the state is kept even so, for set_epoch
            check_resumable(self._settings.order, self._cursor.current, ranks.world_size)

    @functools.cached_property  # so that a subclass can assign it
    def batch_size(self) -> int:
        return self._settings.batch_size

    @functools.cached_property
    def dataset(self) -> "Dataset":
        """The same pack and fields, one sample at a time."""
        from packtool.read.dataset import dataset_of

        return dataset_of(self._settings)

    def normalize(self, images: Any) -> Any:
        """uint8 images in this Reader's layout, as the float32 that it would have given for them."""
        from packtool.read.transform import normalized

        return normalized(images, self._settings.spec.format)

    def to_original(self, boxes: Any, index: Any) -> Any:
        """Boxes, points or masks on this Reader's image of sample `index`, in the pixels of the source's image."""
        from packtool.read.original import to_original

        return to_original(self._settings, boxes, index)

    def close(self) -> None:
        """Stop the threads and free the buffers. Dropping the Reader does the same."""
        resources, self._resources, self._next_queue, self._is_closed = self._resources, None, None, True
        if resources:
            resources.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_resources": None, "_next_queue": None}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARGUMENTS and type(self).__module__.startswith("packtool."):  # a subclass may use these names
            from packtool.read.habits import warn_of_assignment

            warn_of_assignment(name)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        data, steps = self._settings.data, f", {self._settings.augmentation}" if self._settings.augmentation else ""
        return f"<packtool Reader of {self._settings.order.count:,} samples at {data}, epoch {self.epoch}{steps}>"

    def _ranks(self) -> Ranks:
        return self._backend.ranks(self._settings)

    def _queue_for(self, epoch: int, start: int) -> EpochQueue:
        """The one that was made ahead if it begins at this point, or else a new one."""
        if self._is_closed:
            raise OptionError("This Reader is closed.")
        if self._resources is None or self._resources.process != os.getpid():
            self._next_queue = None
            delivery = self._backend.delivery(self._settings)
            self._resources = Resources(self._settings, delivery, self._ranks().world_size)
        schedule, ready = Schedule(self._settings, epoch, start, self._ranks()), self._next_queue
        return (
            ready if ready and ready.schedule.identity == schedule.identity else EpochQueue(self._resources, schedule)
        )

    def _with_steps(self, settings: Settings, augment: Any, views: Any) -> Settings:
        """Settings with everything that depends on the augmentation."""
        data, (options, label_smoothing, transform) = settings.data, self._given
        if augment is not None or views is not None or label_smoothing != 0 or settings.augmentation:
            from packtool.read.augmenting import with_augmentation

            settings = with_augmentation(settings, options, augment, views, label_smoothing)
        if any(field.shape for name, field in data.manifest.fields.items() if name in settings.fields):
            from packtool.read.moving import with_mover

            settings = with_mover(settings)
        if transform is not None:
            from packtool.read.transform import with_transform

            settings = with_transform(settings, transform)
        size, batch_bytes = settings.spec.size, settings.spec.image_bytes * settings.largest_batch
        if not size or np.min(data.size or data.sizes) < max(size) or batch_bytes > (memory_bytes() or 0):
            from packtool.read.size_checks import check_sizes

            check_sizes(settings, needs_one_size=options[0] is not None and not settings.augmentation)
        return settings


def _opened(path: Any, fields: Any, verify: bool, label_offset: int) -> tuple["Data", tuple[str, ...]]:
    """The pack or packs, and the names of the fields to read."""
    pack = Pack(path, verify=verify) if isinstance(path, str | os.PathLike) else None
    if pack and fields is None and "label" in pack.manifest.fields and not pack.manifest.detection and not label_offset:
        pack.column("label")  # so that a fault in it shows now
        return pack, ("image", "label")
    from packtool.read.opening import opened

    return opened(pack or path, fields, verify, label_offset)


_ARGUMENTS = {"path", "batch_size", *(Reader.__init__.__kwdefaults__ or ())}
