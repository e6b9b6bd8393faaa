"""The Reader: epochs of model-ready batches."""

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from packtool.errors import OptionError, counted, one_of, warn, whole_number
from packtool.machine import Ranks, given_ranks, ranks_from_torchrun
from packtool.pack.opened import Pack
from packtool.pixels import kernel
from packtool.read import Delivery, Settings
from packtool.read.batches import allocate
from packtool.read.crops import RandomCrop, RandomResizedCrop, check_batches, choose_spec
from packtool.read.cursor import Cursor, Loop
from packtool.read.prefetch import EpochQueue, Workers
from packtool.read.schedule import Order, Schedule
from packtool.storage import PathLike

if TYPE_CHECKING:
    from packtool.read.dataset import Dataset

Self = TypeVar("Self", bound="Reader")


class Backend:
    """What a framework decides: which rank this is, and how batches reach the caller. This one is NumPy's."""

    def ranks(self, settings: Settings) -> Ranks | None:
        """None if nobody has said."""
        return settings.ranks

    def delivery(self, settings: Settings) -> Delivery:
        spec, transform = settings.spec if "image" in settings.fields else None, settings.transform
        return Delivery(spec, allocate, transform, transform and transform.give_warnings)


class Reader:
    """Each loop over it is one epoch of batches: tuples of NumPy arrays in `fields` order, which the caller owns.

    Float images come divided by 255 and normalised. Don't do either again. docs/reading.md describes every argument.
    """

    def __init__(
        self,
        path: PathLike,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        indices: Any = None,
        weights: Any = None,
        shuffle_window: int | None = None,
        crop: str | int | tuple[int, int] | RandomCrop | RandomResizedCrop | None = "pack",
        flip: bool = False,
        dtype: Any = "float32",
        layout: str = "NCHW",
        normalize: str | tuple[Any, Any] = "pack",
        fields: Sequence[str] | None = None,
        transform: Callable[..., Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        cache_dir: PathLike | None = None,
        cache_size: int | str | None = None,
        verify: bool = False,
    ) -> None:
        self._pack = pack = Pack(path, verify=bool(verify))
        batch_size, fields = whole_number("batch_size", batch_size, 1), pack.choose_fields(fields)
        dtype = one_of("dtype", dtype_name(dtype), ("float32", "float16", "uint8"))
        spec = choose_spec(pack, crop, bool(flip), dtype, layout, normalize)
        order = Order(pack.samples, bool(shuffle), whole_number("seed", seed, 0))
        mover = checked_transform = cache = new_fetcher = None
        # Each of these four is loaded only by the call that uses it.
        if indices is not None or weights is not None or shuffle_window is not None:
            from packtool.read.sampling import sampled_order

            order = sampled_order(pack, order, indices, weights, shuffle_window)
        if (spec.crop or spec.flip) and any(
            each.shape for name, each in pack.manifest.fields.items() if name in fields
        ):
            from packtool.read.moving import choose_mover

            mover = choose_mover(pack, fields, spec)
        if transform is not None:
            from packtool.read.transform import CheckedTransform

            checked_transform = CheckedTransform(transform, fields, spec.format)
        if pack.is_remote or order.window or cache_size is not None:
            from packtool.read.whole_shards import ShardFetcher, choose_cache

            cache = choose_cache(pack, order, cache_dir, cache_size, is_needed=pack.is_remote and "image" in fields)
            new_fetcher = ShardFetcher if cache or order.window else None
        if "image" in fields:
            check_batches(pack, spec, min(batch_size, order.count), is_default_crop=crop is not None)
        ranks = given_ranks(rank, world_size)
        threads = None if threads is None else whole_number("threads", threads, 1)
        prefetch = None if prefetch is None else whole_number("prefetch", prefetch, 1, 2**62)
        self._settings = Settings(
            pack, batch_size, bool(drop_last), order, spec, fields, ranks, threads, prefetch,
            mover, checked_transform, cache, new_fetcher,
        )  # fmt: skip
        kernel.chosen_path()  # so that a missing kernel is reported here, and not from a thread
        self._backend, self._cursor, self._fingerprint = Backend(), Cursor(), order.fingerprint()
        self._workers: Workers | None = None
        self._next_queue: EpochQueue | None = None  # the start of the next epoch, made ahead
        self._is_closed, self._warned = False, set[str]()

    def __len__(self) -> int:
        """The batches that this rank gets in a full epoch."""
        return self._schedule(0, 0).batches

    def __iter__(self) -> Iterator[Any]:
        batches = self._batches(loop := Loop())
        loop.generator = weakref.ref(batches)
        return batches

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        cursor = self._cursor
        cursor.begin(loop, self._ranks().world_size)
        queue, step, self._next_queue = self._queue(loop.epoch, loop.position), 0, None
        self._check_loop(queue.schedule)
        while step < queue.schedule.batches:
            if self._is_closed or queue.workers.process != os.getpid():  # a fork leaves the threads behind
                queue, step = self._queue(loop.epoch, loop.position), 0
            schedule, pace, in_caller = queue.schedule, queue.workers.pace, queue.workers.delivery.in_caller
            batches = queue.take()
            if spare := queue.top_up(pace.ahead):
                self._next_queue = self._queue(loop.epoch + 1, 0)
                self._next_queue.top_up(min(spare, pace.ahead_of_loop))
            batches.reverse()  # so that each is let go as it is handed over
            while batches:
                if in_caller:
                    batches[-1] = in_caller(batches[-1], schedule, step)
                step += 1
                cursor.advance(
                    loop, schedule.position(step) if step < schedule.steps else schedule.settings.order.count
                )
                yield batches.pop()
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

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a few JSON-able values that are the same on every rank."""
        loop = self._cursor.current
        about = {"pack": self._settings.data.digest, "order": self._fingerprint, "seed": self._settings.order.seed}
        return about | {"epoch": loop.epoch, "position": loop.position, "world_size": loop.world_size}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop deliver what the saved one had left. The state's seed replaces this Reader's."""
        from packtool.read.state import read_state

        settings = self._settings
        seed, loop = read_state(state, self.state_dict(), settings.order.count)
        self._settings = dataclasses.replace(settings, order=dataclasses.replace(settings.order, seed=seed))
        self._cursor, self._next_queue = Cursor(loop, settings.order.count), None
        if settings.ranks:
            settings.order.check_resumable(loop, loop.position, settings.ranks.world_size)

    @functools.cached_property
    def dataset(self) -> "Dataset":
        """The same pack and fields, one sample at a time."""
        from packtool.read.dataset import Dataset

        return Dataset(self._pack, self._settings.fields, normalized=self._pack.recipe.normalized)

    def normalize(self, images: Any) -> Any:
        """uint8 images in this Reader's layout, as the float32 that it would have given for them."""
        from packtool.read.transform import normalized

        return normalized(images, self._settings.spec.format)

    def close(self) -> None:
        """Stop the threads and free the buffers. Dropping the Reader does the same."""
        workers, self._workers, self._next_queue, self._is_closed = self._workers, None, None, True
        if workers:
            workers.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_workers": None, "_next_queue": None}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARGUMENTS and type(self).__module__.startswith("packtool."):  # a subclass may use these names
            warn(f"Assigning reader.{name} changes nothing. Make a new Reader with {name}=, and call its set_epoch.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<packtool Reader of {self._settings.order.count:,} samples at {self._pack}, epoch {self.epoch}>"

    def _ranks(self) -> Ranks:
        return self._backend.ranks(self._settings) or Ranks()

    def _schedule(self, epoch: int, start: int) -> Schedule:
        if (
            self._settings.order.shuffle
            and not self._backend.ranks(self._settings)
            and (ranks_from_torchrun() or Ranks()).world_size > 1
        ):
            self._warn_once(
                "This Reader shuffles under torchrun with no rank, so every process gets the same batches. "
                "Pass rank= and world_size=, or use packtool.torch.Reader, which finds them."
            )
        return Schedule(self._settings, epoch, start, self._ranks())

    def _queue(self, epoch: int, start: int) -> EpochQueue:
        """The one that was made ahead, if it is for this point."""
        if self._is_closed:
            raise OptionError("This Reader is closed.")
        if self._workers is None or self._workers.process != os.getpid():
            self._next_queue = None
            self._workers = Workers(self._settings, self._backend.delivery(self._settings), self._ranks().world_size)
        if (ready := self._next_queue) and (ready.schedule.epoch, ready.schedule.start, ready.schedule.ranks) == (
            epoch,
            start,
            self._ranks(),
        ):
            return ready
        return EpochQueue(self._workers, self._schedule(epoch, start))

    def _check_loop(self, schedule: Schedule) -> None:
        samples, world_size = self._settings.order.count, schedule.ranks.world_size
        self._settings.order.check_resumable(self._cursor.current, schedule.start, world_size)
        if (left_out := samples - schedule.position(schedule.steps)) and not self._settings.drop_last:
            self._warn_once(
                f"{counted(left_out, 'sample')} of this epoch can't be shared among {world_size} ranks in equal "
                "steps, and will be left out. Each epoch leaves out others."
            )
        elif not schedule.start and not schedule.steps:
            self._warn_once(f"drop_last=True leaves no batch: there are only {counted(samples, 'sample')}.")
        if self._cursor.looks >= 3 and self._settings.order.shuffle and (world_size > 1 or schedule.start):
            self._warn_once(
                "next(iter(reader)) only looks at the next batch, so it keeps giving the same one. To take batches "
                "one by one, keep the iterator: batches = iter(reader), and then next(batches)."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)


_ARGUMENTS = {"path", "batch_size", *(Reader.__init__.__kwdefaults__ or ())}


def dtype_name(dtype: Any) -> str:
    """Of a name, a NumPy type or a torch dtype."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
