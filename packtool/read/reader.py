"""The Reader: epochs of model-ready batches."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from packtool.errors import OptionError, counted, one_of, warn, whole_number
from packtool.pack.opened import Pack
from packtool.pack.place import PathLike
from packtool.pixels import kernel
from packtool.read import look, ranks
from packtool.read.crops import RandomCrop, RandomResizedCrop
from packtool.read.cursor import Cursor, read_state
from packtool.read.dataset import Dataset
from packtool.read.painter import Painter
from packtool.read.pipeline import Feed, Finish, Pipeline
from packtool.read.plan import Plan
from packtool.read.ranks import Ranks
from packtool.read.settings import Settings, choose_cache, choose_order
from packtool.read.steps import Steps, cut
from packtool.read.watch import Watched

Self = TypeVar("Self", bound="Reader")


class Reader:
    """Each loop over it is one epoch of batches: tuples of NumPy arrays in `fields` order, which the caller owns.

    Float images come divided by 255 and normalised. Don't do either again. docs/reading.md describes every argument.
    """

    _DTYPES: tuple[str, ...] = ("float32", "float16", "uint8")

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
        transform: Callable[[Any], Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        cache_dir: PathLike | None = None,
        cache_size: int | str | None = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise OptionError(f"transform must be a function of one batch, not {transform!r}.")
        pack = Pack(path)
        chosen = pack.choose_fields(fields)
        order = choose_order(pack, shuffle, seed, indices, weights, shuffle_window)
        dtype = one_of("dtype", str(getattr(dtype, "__name__", dtype)).removeprefix("torch."), self._DTYPES)
        batch_size = whole_number("batch_size", batch_size, 1)
        self._settings = Settings(
            pack=pack,
            batch_size=batch_size,
            drop_last=bool(drop_last),
            order=order,
            look=look.choose(
                pack, min(batch_size, len(order)), "image" in chosen, crop, flip, dtype, layout, normalize
            ),
            fields=chosen,
            transform=transform,
            ranks=ranks.given(rank, world_size),
            threads=None if threads is None else whole_number("threads", threads, 1),
            prefetch=None if prefetch is None else whole_number("prefetch", prefetch, 1, 2**62),
            cache=choose_cache(pack, order, cache_dir, cache_size) if "image" in chosen else None,
        )
        kernel.chosen_path()  # so that a missing kernel is reported here, and not from a thread
        self.dataset = Dataset.__new__(Dataset)._open(pack, chosen, None, pack.recipe.normalized)
        self._transform = None
        if transform is not None:
            image_at = chosen.index("image") if "image" in chosen and dtype != "uint8" else None
            self._transform = Watched(transform, image_at, layout == "NCHW")
        self._fingerprint = order.fingerprint()
        self._cursor = Cursor()
        self._pipeline: Pipeline | None = None
        self._standby: Feed | None = None
        self._is_closed = False
        self._warned: set[str] = set()

    def __len__(self) -> int:
        """The batches that this rank gets in a full epoch."""
        rank, world_size = self._ranks()
        return self._steps(0, world_size).count(rank)

    def __iter__(self) -> Iterator[Any]:
        cursor, samples, deliver = self._cursor, len(self._settings.order), self._deliverer()
        epoch, position = cursor.upcoming
        feed, self._standby = self._feed(epoch, position), None
        self._check_loop(feed.plan)
        step = 0
        try:
            while step < feed.plan.batches:
                if self._is_closed or feed.pipeline.process != os.getpid():
                    feed, step = self._feed(epoch, position), 0
                batches, steps = feed.take(), feed.plan.steps
                if position == steps.start and cursor.upcoming == (epoch, position):
                    cursor.begin(epoch, steps.world_size)
                if spare := feed.top_up(feed.pipeline.ahead):
                    self._stand_by(spare)
                batches.reverse()  # so that each is let go as it is handed over
                while batches:
                    batch = deliver(batches.pop()) if deliver else batches.pop()
                    if self._transform:
                        self._transform.report()
                    step += 1
                    position = samples if step == steps.total else steps.edge(step)
                    cursor.epoch, cursor.position = epoch, position
                    yield batch
                    del batch
            cursor.finish(epoch, was_empty=not step)
        except GeneratorExit:
            cursor.is_looping = False
            if feed.pipeline.process == os.getpid() and not self._is_closed and not sys.is_finalizing():
                ahead = feed.pipeline.ahead
                del feed
                self._stand_by(ahead)
            raise

    @property
    def epoch(self) -> int:
        """Inside a loop, its epoch. Outside, the epoch that the next loop will be."""
        return self._cursor.epoch if self._cursor.is_looping else self._cursor.upcoming[0]

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop this epoch. A position in it that `load_state_dict` restored is kept."""
        self._cursor.set_epoch(whole_number("epoch", epoch, 0))
        if self._standby and (self._standby.plan.epoch, self._standby.plan.steps.start) != self._cursor.upcoming:
            self._standby = None

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a few JSON-able values that are the same on every rank."""
        settings, cursor = self._settings, self._cursor
        return {
            "pack": settings.pack.digest,
            "order": self._fingerprint,
            "seed": settings.order.seed,
            "epoch": cursor.epoch,
            "position": cursor.position,
            "world_size": cursor.world_size,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop deliver what the saved one had left. The state's seed replaces this Reader's."""
        settings = self._settings
        seed, cursor = read_state(state, self.state_dict(), len(settings.order))
        self._settings = dataclasses.replace(settings, order=dataclasses.replace(settings.order, seed=seed))
        self._cursor, self._standby = cursor, None
        if settings.ranks:
            self._check_window(cursor, settings.ranks.world_size)

    def normalize(self, images: Any) -> Any:
        """uint8 images in this Reader's layout, as the float32 that it would have given for them."""
        if isinstance(images, list):
            return [self.normalize(image) for image in images]
        scale, bias = self._levels_for(np.asarray(images))
        values = np.asarray(images).astype(np.float32, order="C")
        values *= scale
        values += bias
        return values

    def close(self) -> None:
        """Stop the threads and free the buffers. Dropping the Reader does the same."""
        self._is_closed, self._standby = True, None
        pipeline, self._pipeline = self._pipeline, None
        if pipeline and pipeline.process == os.getpid():
            pipeline.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pipeline": None, "_standby": None}

    def __repr__(self) -> str:
        settings = self._settings
        return f"<packtool Reader of {len(settings.order):,} samples at {settings.pack.place}, epoch {self.epoch}>"

    def _levels_for(self, images: Any) -> Any:
        """The scale and bias, shaped for these images, which must be plain pixels."""
        style = self._settings.look.style
        if self._settings.pack.recipe.normalized or not str(images.dtype).endswith("uint8"):
            raise OptionError(
                f"normalize() takes the uint8 pixels of a uint8 pack, and got {images.dtype}. "
                "Floats from a Reader are normalised already."
            )
        if images.ndim < 3 or images.shape[-3 if style.planar else -1] != style.channels:
            raise OptionError(
                f"normalize() takes {'NCHW' if style.planar else 'NHWC'} images of {counted(style.channels, 'channel')}"
                f", as this Reader gives them, and got the shape {tuple(images.shape)}."
            )
        return style.levels[:, :, None, None] if style.planar else style.levels

    def _ranks(self) -> Ranks:
        launched = ranks.from_launcher()
        if self._settings.ranks is None and self._settings.order.shuffle and launched and launched.world_size > 1:
            self._warn_once(
                "This Reader shuffles under torchrun with no rank, so every process gets the same batches. "
                "Pass rank= and world_size=, or use packtool.torch.Reader, which finds them."
            )
        return self._settings.ranks or ranks.ALONE

    def _painter(self) -> Painter:
        return Painter(self._settings.pack, self._settings.look)

    def _finisher(self) -> Finish | None:
        """What the threads do to each batch. It must not refer to the Reader, or dropping that would free nothing."""
        return self._transform

    def _deliverer(self) -> Finish | None:
        """What the caller's thread does to each batch."""
        return None

    def _steps(self, start: int, world_size: int) -> Steps:
        settings = self._settings
        order = settings.order
        return cut(start, len(order), settings.batch_size, world_size, settings.drop_last, order.shuffle)

    def _feed(self, epoch: int, position: int) -> Feed:
        if self._is_closed:
            raise OptionError("This Reader is closed.")
        settings, (rank, world_size) = self._settings, self._ranks()
        if self._pipeline is None or self._pipeline.process != os.getpid():  # a fork leaves the threads behind
            painter = self._painter() if "image" in settings.fields else None
            self._standby = None
            self._pipeline = Pipeline(settings, painter, self._finisher(), ranks.on_this_machine(world_size))
        steps, standby = self._steps(position, world_size), self._standby
        if standby and (standby.plan.epoch, standby.plan.steps, standby.plan.rank) == (epoch, steps, rank):
            return standby
        return Feed(self._pipeline, Plan(settings.pack, settings.order, settings.look, epoch, steps, rank))

    def _stand_by(self, tasks: int) -> None:
        """Prepare the first batches of the next loop."""
        self._standby = self._feed(*self._cursor.upcoming)
        self._standby.top_up(tasks)

    def _check_loop(self, plan: Plan) -> None:
        steps, samples = plan.steps, len(plan.order)
        self._check_window(self._cursor, steps.world_size)
        if steps.end < samples and not self._settings.drop_last:
            self._warn_once(
                f"{counted(samples - steps.end, 'sample')} of this epoch can't be shared among {steps.world_size} "
                "ranks in equal steps, and will be left out. Each epoch leaves out others."
            )
        elif not steps.start and not steps.total:
            self._warn_once(f"drop_last=True leaves no batch: there are only {counted(samples, 'sample')}.")

    def _check_window(self, cursor: Cursor, world_size: int) -> None:
        order = self._settings.order
        if order.window and 0 < cursor.upcoming[1] < len(order) and cursor.world_size != world_size:
            raise OptionError(
                f"This state was saved with a world size of {cursor.world_size}, and it is now {world_size}. With "
                "shuffle_window, each rank has shards of its own, so an epoch can't go on with other ranks. "
                f"Use the same world size, or begin the next epoch with set_epoch({cursor.epoch + 1})."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)
