"""The Reader: epochs of model-ready batches."""

from __future__ import annotations  # help() then shows them as they are written

import copy
import dataclasses
import functools
import os
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from packtool import kernel
from packtool.augment import CenterCrop, RandomCrop, RandomResizedCrop
from packtool.augment.arguments import probability
from packtool.errors import OptionError, one_of, printable, some, whole_number
from packtool.kernel.canvas import OutputFormat
from packtool.machine import Ranks, given_ranks
from packtool.pack import IMAGE
from packtool.read import arguments
from packtool.read import together as several
from packtool.read.augmentation import Augmentation, Given, ImageOptions
from packtool.read.backend import Backend
from packtool.read.batch_sampler import BatchSampler, Pass
from packtool.read.buckets import Buckets
from packtool.read.built_in import CROP_TOP_LEFT, PIXEL_MASK
from packtool.read.cursor import Cursor, Loop
from packtool.read.data import opened
from packtool.read.dataset import Dataset, dataset_of
from packtool.read.levels import denormalized, normalized
from packtool.read.order import checked_order
from packtool.read.original import to_original
from packtool.read.prefetch import EpochQueue, Resources
from packtool.read.sampler import Sampler
from packtool.read.schedule import ListedSchedule, Schedule, schedule_of
from packtool.read.seed import BEGUN_AT, Seed, check_same_order
from packtool.read.settings import Batch, Delivery, Settings
from packtool.read.sharing import Sharing
from packtool.read.state import check_resumable, other_steps, restored, state_of
from packtool.read.step_arguments import (
    check_successor,
    checked_augmentation,
    read_steps,
    reading_of,
    steps_of_views,
)
from packtool.read.targets import MakesTargets, checked_targets
from packtool.read.transform import CheckedTransform
from packtool.read.whole_shards import checked_cache
from packtool.storage import PathLike
from packtool.storage.paths import place_of

Self = TypeVar("Self", bound="Reader")
Normalize = str | tuple[Sequence[float] | float, Sequence[float] | float]
_MOST_PEEKS = 3  # in a row, where each gives the same batch


class Reader:
    """Each loop over it is one epoch of batches: tuples or dicts of C-contiguous NumPy arrays, which the caller owns.

    Float images come divided by 255 and normalised. A field of varying length, such as `boxes`, is a list, whose
    members share their batch's memory. `len()` counts this rank's batches, and `print()` shows the steps that will run.
    Between loops it holds the start of the next epoch, about 128 MB.

    Args:
        path: a pack's folder or URL, or a list of them to read as one.
        batch_size: the samples in one process's batch. A `batch_sampler` needs none.
        shuffle: a new order of all the samples each epoch.
        seed: of the order and of every random step. By default it is drawn, and `reader.seed` tells it.
        drop_last: give only full batches.
        indices: the selection, as positions in the pack, a mask of bools, or names. A name may lack its folders or
            extension, if it then fits one sample.
        weights: one for each selected sample. An epoch draws as many, with replacement.
        shares: for a list of packs, each one's part of an epoch. That is then shuffled, and as long as all the packs
            together. No sample comes again before the rest of its pack has.
        shuffle_window: shuffle among this many shards at a time. An epoch then resumes only with the same world size.
        repeats: repeated augmentation. The epoch keeps its length, and each sample that is drawn comes this many times
            in a row, on different ranks unless there is a `shuffle_window`.
        patches_per_image: each sample comes this many times an epoch, with other draws each time. `reader.dataset` is
            that many times as long.
        buckets: a `packtool.Buckets`. Each batch then has one shape, near its images' own.
        batch_sampler: any iterable of lists of positions in `reader.dataset`, in place of the Reader's own order.
        together: for a list of packs, give a batch from each at every step. A dict in the list has one's own arguments.
        crop: the first step. `"pack"` is the pack's default, unless the steps crop or resize. A size is a `CenterCrop`,
            and `None` gives whole images, in a list if their sizes differ. Or a `RandomCrop` or `RandomResizedCrop`.
        flip: the next step: mirror half of the images.
        augment: the other steps, from `packtool.augment`, torchvision, timm or Albumentations, or any callable.
        views: in place of `augment`, a list with the steps of each view of a sample.
        pad_to_multiple: pad a batch below and on the right to its largest image, and on to a multiple of this.
        box_format: `"xyxy"`, `"xywh"` or `"cxcywh"`. By default it is the first, or what the steps ask for.
        box_units: `"pixels"`, or `"fraction"` for shares of the image's width and height, without its padding.
        label_smoothing: give a value for each class, smoothed by this much.
        label_offset: added to every label, so that 1 keeps 0 for the background.
        dtype: `"float32"`, which is the default, or `"float16"`; or `"uint8"` for the plain pixels of a uint8 pack.
        layout: `"NCHW"` or `"NHWC"`.
        normalize: `"pack"`, `"imagenet"`, `"unit"`, or `(mean, std)` in units of 0..1; or a dict with one for each
            role. One number fits any count of channels. A float pack refuses it.
        fields: those that a batch has, as a list; or as a dict's values, for batches with its keys.
        transform: a function of each whole batch, which runs ahead of the loop in the Reader's threads.
        check_transform: raise if `transform` seems to scale or normalise again, or to be meant for one image.
        distributed: give each rank its own share. By default a shuffled Reader does, and an unshuffled one doesn't.
        rank: this process's share, in place of the one that is looked up.
        world_size: the count of shares, with `rank`.
        threads: that fill batches. By default, this rank's share of the cores. Up to three more plan ahead.
        prefetch: the batches that are made ahead. By default, enough for the threads within 1 GB.
        cache_dir: where shards from object storage are kept. By default, `~/.cache/packtool`.
        cache_size: how much of them is kept, such as `"50GB"`. By default, half of that disk's free space.
        verify: check each sample against its digest as it is read.
    """

    _backend, _has_looped, _waited_seconds = Backend(), False, 0.0
    _batch_sampler: BatchSampler | None = None
    _members: tuple[Reader, ...] = ()

    def __init__(
        self,
        path: PathLike | Sequence[PathLike | Mapping[str, Any]],
        batch_size: int | None = None,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        indices: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        shares: Sequence[float] | None = None,
        shuffle_window: int | None = None,
        repeats: int = 1,
        patches_per_image: int = 1,
        buckets: Buckets | None = None,
        batch_sampler: Iterable[ArrayLike] | None = None,
        together: bool = False,
        crop: str | int | tuple[int, int] | CenterCrop | RandomCrop | RandomResizedCrop | None = "pack",
        flip: bool = False,
        augment: object = None,
        views: Sequence[object] | None = None,
        pad_to_multiple: int | None = None,
        box_format: str | None = None,
        box_units: str | None = None,
        label_smoothing: float = 0.0,
        label_offset: int = 0,
        dtype: object = None,
        layout: str = "NCHW",
        normalize: Normalize | Mapping[str, Normalize] = "pack",
        fields: Sequence[str] | Mapping[str, str] | None = None,
        transform: Callable[..., object] | None = None,
        check_transform: bool = True,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        cache_dir: PathLike | None = None,
        cache_size: int | str | None = None,
        verify: bool = False,
        **unknown: object,
    ) -> None:
        if unknown:
            raise arguments.unknown_argument(next(iter(unknown)), _ARGUMENTS)
        if together:
            self._read_together({name: value for name, value in locals().items() if name in _ARGUMENTS})
            return
        data, names = opened(
            path, fields, bool(verify), label_offset, [CROP_TOP_LEFT, *[PIXEL_MASK] * bool(pad_to_multiple)]
        )
        keys, is_sampled = tuple(fields) if isinstance(fields, Mapping) else None, batch_sampler is not None
        batch_size = arguments.checked_batch_size(batch_size, is_sampled, bool(drop_last))
        arguments.check_buckets(buckets, crop)
        drawn = weights, shares, shuffle_window, repeats, patches_per_image
        order = checked_order(data, bool(shuffle), indices, *drawn, buckets, is_sampled)
        self._batch_sampler = BatchSampler(batch_sampler, order) if is_sampled else None
        self._options = ImageOptions(
            crop,
            arguments.checked_flip(flip),
            None if dtype is None else one_of("dtype", arguments.dtype_name(dtype), self._backend.dtypes),
            one_of("layout", layout, ("NCHW", "NHWC")) == "NCHW",
            normalize,
            probability("label_smoothing", label_smoothing),
            pad_to_multiple=None
            if pad_to_multiple is None
            else whole_number("pad_to_multiple", pad_to_multiple, 1, 4096),
            buckets=buckets,
        )
        self._box_form = arguments.checked_box_form(box_format, box_units)
        self._reading = reading_of(data, names, order.selection, min(batch_size, order.count))
        self._given_steps = steps_of_views(augment, views)
        augmentation = checked_augmentation(self._reading, self._options, self._given_steps, views is not None, None)
        if patches_per_image > 1 and augmentation.formats(names) and not augmentation.is_random:
            raise OptionError(
                "No step is random, so patches_per_image would give the same patch each time. A number as crop= is the "
                "centre: pass crop=packtool.RandomCrop(size)."
            )
        self._settings = Settings(
            data=data,
            batch_size=batch_size,
            drop_last=bool(drop_last),
            order=order,
            fields=names,
            keys=keys,
            threads=None if threads is None else whole_number("threads", threads, 1),
            prefetch=None if prefetch is None else whole_number("prefetch", prefetch, 1, 2**62),
            cache=checked_cache(data, order, bool(augmentation.formats(names)), cache_dir, cache_size),
            augmentation=augmentation,
            targets=self._targets_for(augmentation, names),
            transform=None if transform is None else CheckedTransform(transform, names, keys, check_transform),
        )
        self._check_settings(self._settings)
        kernel.chosen_path()  # so that a wrong PACKTOOL_KERNEL is reported here, and not from a thread
        self._sharing = Sharing(given_ranks(rank, world_size), None if distributed is None else bool(distributed))
        self._seed = Seed.of(seed, self._backend.draw_seed, f"{data.digest[:16]}/{order.fingerprint}/{batch_size}")
        self._seed.offer(*self._peers())
        self._cursor, self._is_closed = Cursor(order.end), False
        self._resources: Resources | None = None
        self._next_queue: EpochQueue | None = None  # the start of the next epoch, made ahead

    def _read_together(self, given: dict[str, Any]) -> None:
        """This Reader keeps the epochs and the state, over the longest pack. Its members draw the batches."""
        members = []
        for own in several.arguments_of_members(given, _ARGUMENTS):
            members.append(member := object.__new__(type(self)))
            member._backend = copy.copy(self._backend)
            Reader.__init__(member, **own)
        settings = [member._settings for member in members]
        Reader.__init__(self, **several.arguments_of_the_whole(given, settings))
        self._change(order=dataclasses.replace(self._settings.order, company=several.fingerprint_of(settings)))
        self._members = tuple(members)

    # Loops.

    def __len__(self) -> int:
        """The batches that this rank gets in a full epoch."""
        self._seed.offer(*self._peers())
        if self._batch_sampler:
            return self._batch_sampler.steps(self._ranks().world_size)
        return self._schedule(0, 0, seed=0).batches

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches(loop := Loop())
        loop.generator = weakref.ref(batches)
        return batches

    def _batches(self, loop: Loop) -> Generator[Batch, None, None]:
        cursor, settings = self._cursor, self._settings
        keys = None if settings.transform else settings.keys  # a transform is given the dict
        asked = time.perf_counter()
        self._begin(loop)
        sampled = self._batch_sampler.begin(loop.epoch, loop.position, self._ranks()) if self._batch_sampler else None
        queue, step = self._queue_for(loop.epoch, loop.position, sampled), 0
        self._next_queue = None
        while step < queue.schedule.batches or queue.schedule.goes_on:
            # A fork leaves the threads behind.
            if self._is_closed or queue.resources.process != os.getpid() or step == queue.schedule.batches:
                queue, step = self._queue_for(loop.epoch, loop.position, sampled), 0
            schedule, pace, in_caller = queue.schedule, queue.resources.pace, queue.resources.delivery.in_caller
            batches = queue.take()
            self._waited_seconds += time.perf_counter() - asked
            free_slots = queue.top_up(pace.tasks_ahead)
            if (
                (free_slots or (step and queue.is_all_planned and not self._next_queue))
                and pace.next_epoch_tasks
                and not sampled
            ):
                self._work_on_next_epoch(loop.epoch + 1, min(free_slots, pace.next_epoch_tasks))
            batches.reverse()  # so that each is let go as it is handed over
            while batches:
                if in_caller:
                    batches[-1] = in_caller(batches[-1], schedule, step)
                step += 1  # after the last step, samples that are left out count as given
                if step < schedule.steps or schedule.goes_on:
                    cursor.advance(loop, schedule.position(step))
                    if loop.batches == BEGUN_AT:
                        self._note_real_loop(schedule, sampled)
                        self._seed.note_begun()
                else:
                    cursor.advance(loop, settings.order.end)
                    if loop.batches > 1:
                        self._note_real_loop(schedule, sampled)
                        self._seed.note_whole_epoch()
                yield dict(zip(keys, batches.pop(), strict=True)) if keys else batches.pop()
            asked = time.perf_counter()
        self._has_looped = True
        self._seed.note_whole_epoch()
        cursor.finish(loop)

    def _work_on_next_epoch(self, epoch: int, tasks: int) -> None:
        """A queue that a Ctrl-C has left halfway through this is not kept."""
        queue, self._next_queue = self._queue_for(epoch, 0), None
        queue.top_up(tasks)
        self._next_queue = queue

    def _note_real_loop(self, schedule: Schedule, sampled: Pass | None) -> None:
        """It is no peek, which one rank might take alone."""
        settings, order, self._has_looped = self._settings, self._settings.order, True
        if order.shuffle:
            seed = schedule.seed if order.totals is None and not sampled else 0  # those are right with any seeds
            kind = f"{settings.data.digest[:16]}/{settings.batch_size}"
            selection = str(sampled.digest) if sampled else order.fingerprint
            check_same_order(kind, selection, seed, schedule.ranks.world_size)

    def _begin(self, loop: Loop) -> None:
        """Raises if the loop would not be the one that the caller means."""
        cursor, settings, world_size = self._cursor, self._settings, self._ranks().world_size
        cursor.begin(loop, world_size, self._steps_digest())
        if cursor.awaited_steps not in ("", loop.steps) and not (self._has_new_steps() and not loop.position):
            raise other_steps(" and ".join(str(each._settings.augmentation) for each in self._with_steps()))
        for reader in self._with_steps():
            reader._check_steps_are_as_read()
        if loop.position:
            check_resumable(settings.order, cursor.saved(world_size), world_size)
        if not self._batch_sampler:
            self._steps_of(loop.epoch, loop.position).check_whole()
        if cursor.peeks_in_a_row > _MOST_PEEKS and settings.order.shuffle and (world_size > 1 or loop.position):
            raise OptionError(
                "next(iter(reader)) only peeks at the next batch, so here it keeps giving the same one. To take "
                "batches one by one, keep the iterator: batches = iter(reader), and then next(batches)."
            )
        cursor.awaited_steps = ""

    def _with_steps(self) -> Sequence[Reader]:
        return self._members or [self]

    def _steps_digest(self) -> str:
        return " ".join(each._settings.augmentation.digest for each in self._with_steps())

    def _has_new_steps(self) -> bool:
        return any(each._cursor.has_new_steps for each in self._with_steps())

    def _check_steps_are_as_read(self) -> None:
        given, as_read = self._given_steps, self._settings.augmentation.as_read
        if any(each is not None for each in given) and read_steps(self._reading, self._options, given) != as_read:
            raise OptionError(
                "A step has been changed since this Reader read it. To use it as it is now, call set_augment with the "
                "steps. To keep them as they were, give the Reader a copy.deepcopy of them."
            )

    def _queue_for(self, epoch: int, start: int, sampled: Pass | None = None) -> EpochQueue:
        """The one that was made ahead if it begins at this point, or else a new one."""
        if self._is_closed:
            raise OptionError("This Reader is closed.")
        seed = self._seed.value(*self._peers())
        if sampled:
            schedule: Schedule = ListedSchedule(self._settings, seed, epoch, self._ranks(), sampled.listing(start))
        else:
            schedule = self._schedule(epoch, start, seed)
        resources, ready = self._resources_for(schedule), self._next_queue
        return ready if ready and ready.schedule.identity == schedule.identity else EpochQueue(resources, schedule)

    def _resources_for(self, schedule: Schedule) -> Resources:
        resources, destination = self._resources, self._backend.destination()
        if resources is None or (resources.process, resources.destination) != (os.getpid(), destination):
            self._resources = self._next_queue = None  # so that their memory goes first
            if self._members:
                delivery = Delivery({}, None, several.Together([each._batches_beside for each in self._members]))
            else:
                delivery = self._backend.delivery(self._settings)
            resources = self._resources = Resources(schedule, delivery, destination)
        return resources

    def _batches_beside(self, leading: Schedule, number: int) -> Iterator[Batch]:
        """For a member."""
        schedule, self._has_looped = several.beside(leading, self._settings, number), True
        return self._batches_of(EpochQueue(self._resources_for(schedule), schedule))

    def _batches_of(self, queue: EpochQueue) -> Iterator[Batch]:
        keys, asked = None if self._settings.transform else self._settings.keys, time.perf_counter()
        for batch in queue:
            self._waited_seconds += time.perf_counter() - asked
            yield dict(zip(keys, batch, strict=True)) if keys else batch
            asked = time.perf_counter()

    def _schedule(self, epoch: int, start: int, seed: int, with_last: bool = False) -> Schedule:
        settings = dataclasses.replace(self._settings, drop_last=False) if with_last else self._settings
        return schedule_of(settings, seed, epoch, start, self._ranks())

    def _steps_of(self, epoch: int, start: int) -> Schedule:
        """To ask where its steps begin. That takes no seed, on which the ranks would have to agree, but for buckets."""
        return self._schedule(epoch, start, self._seed.value(*self._peers()) if self._options.buckets else 0)

    @property
    def _is_shared_unasked(self) -> bool:
        return self._settings.order.shuffle and not self._batch_sampler

    def _ranks(self) -> Ranks:
        return self._sharing.ranks(self._is_shared_unasked)

    def _peers(self) -> tuple[bool, int, bool]:
        return self._sharing.has_peers(self._is_shared_unasked), self._ranks().world_size, self._settings.order.shuffle

    # Epochs and states.

    @property
    def epoch(self) -> int:
        """Inside a loop, its epoch. Outside, the epoch that the next loop will be."""
        loop = self._cursor.current
        return loop.epoch if loop.is_running else self._cursor.next_start(self._ranks().world_size)[0]

    def set_epoch(self, epoch: int, *, step: int | None = None) -> None:
        """Make the next loop this epoch. It begins at batch `step`, or else where a loaded state stood in it."""
        epoch = whole_number("epoch", epoch, 0)
        if step is None:
            self._cursor.set_epoch(epoch)
        else:
            step, world_size = whole_number("step", step, 0), self._ranks().world_size
            position = step * world_size  # as a batch_sampler's count
            if not self._batch_sampler:
                schedule = self._steps_of(epoch, 0)
                position = schedule.position(step) if step < schedule.steps else self._settings.order.end
            self._cursor.restore(Loop(epoch, position, world_size))
            self._cursor.set_epoch(epoch)
        if self._next_queue and self._next_queue.schedule.epoch != epoch:
            self._next_queue = None

    def set_augment(self, steps: object = None, *, views: Sequence[object] | None = None) -> None:
        """Use these as `augment` or `views` from the next loop on. `None` takes the steps away.

        `crop` and `flip` still come first, so a crop that is to be replaced goes in `augment`. The order and the state
        are kept, and so is the normalisation that earlier steps chose, unless these have a `Normalize`. After a loop, a
        `ToTensor` alone that would change it to 0..1 is refused. A step that you change in place stops the next loop,
        until you call this.
        """
        if self._members:
            for member in self._members:
                member.set_augment(steps, views=views)
            return
        given, earlier = steps_of_views(steps, views), self._settings.augmentation
        augmentation = checked_augmentation(self._reading, self._options, given, views is not None, earlier)
        check_successor(earlier, augmentation, self._options, self._has_looped)
        targets = self._targets_for(augmentation, self._settings.fields)
        self._change(augmentation=augmentation, targets=targets)
        self._given_steps, self._cursor.has_new_steps = given, True

    def configure(
        self,
        *,
        shuffle: bool | None = None,
        drop_last: bool | None = None,
        pad_last: bool | None = None,
        default_seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        """For a framework: what it would have decided for a DataLoader. It holds from the next loop on.

        `default_seed` stands in for a seed that was drawn. `rank` and `world_size` share out any Reader that was given
        neither those nor `distributed=False`. With `pad_last`, ranks take whole batches in turn, and their last step is
        filled with the epoch's first samples, which is what Accelerate's `gather_for_metrics` expects. That is also
        done where a batch size of 1 or too few samples would leave a rank a step short.
        """
        settings = self._settings
        order = settings.order if shuffle is None else settings.order.with_shuffle(shuffle)
        for member in self._members:
            member.configure(shuffle=shuffle)
        if ranks := given_ranks(rank, world_size):
            self._sharing = dataclasses.replace(self._sharing, of_framework=ranks)
            steps_would_differ = settings.batch_size == 1 or order.count < ranks.world_size
            pad_last = True if steps_would_differ and not order.window else pad_last
        self._change(
            order=order,
            drop_last=settings.drop_last if drop_last is None else drop_last,
            pad_last=settings.pad_last if pad_last is None else pad_last,
        )
        if default_seed is not None and (self._seed.is_drawn or self._seed.is_default):
            self._seed = Seed(whole_number("default_seed", default_seed, 0), is_drawn=False, is_default=True)
        self._seed.offer(*self._peers())

    def _targets_for(self, augmentation: Augmentation, fields: Sequence[str]) -> MakesTargets | None:
        return checked_targets(augmentation, fields, self._box_form)

    def _check_settings(self, settings: Settings) -> None:
        """Raises if this kind of Reader can't deliver them."""
        self._backend.check(settings)

    def _change(self, **changes: Any) -> None:
        if any(getattr(self._settings, name) is not value for name, value in changes.items()):
            self._check_settings(settings := dataclasses.replace(self._settings, **changes))
            self._settings, self._resources, self._next_queue = settings, None, None

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a few JSON-able values that are the same on every rank."""
        loop = self._cursor.saved(self._ranks().world_size)
        is_in_epoch = 0 < loop.position < self._settings.order.end
        awaited = "" if self._has_new_steps() and not is_in_epoch else self._cursor.awaited_steps
        steps = awaited or (is_in_epoch and loop.steps) or self._steps_digest()
        return state_of(self._settings, self._seed.value(*self._peers()), dataclasses.replace(loop, steps=steps))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop deliver what the saved one had left. The state's seed replaces this Reader's.

        A state knows its steps by a digest, and a foreign step by its name, and a loop with other steps stops. To
        change them on purpose, call `set_augment` after loading a state from between two epochs, or delete its key
        `"steps"`.
        """
        seed, loop = restored(self._settings, state)
        self._seed, self._cursor, self._next_queue = (
            Seed(seed, is_drawn=False),
            Cursor(self._settings.order.end),
            None,
        )
        self._cursor.restore(loop)
        self._cursor.awaited_steps = loop.steps
        for member in self._members:
            member._cursor.has_new_steps = False
        if ranks := self._sharing.given:  # the state is kept even so, for set_epoch
            check_resumable(self._settings.order, loop, ranks.world_size)

    # What it reads. A subclass may keep values of its own under these names, so the Reader never asks for them.

    @arguments.Told
    def seed(self) -> int:
        """The seed that it was given, or has drawn."""
        return self._seed.value(*self._peers())

    @arguments.Told
    def batch_size(self) -> int | None:
        """The samples in one process's batch, or None with a `batch_sampler`."""
        return None if self._batch_sampler else self._settings.batch_size

    @arguments.Told
    def members(self) -> tuple[Reader, ...]:
        """With `together`, a Reader for each pack, for its `dataset`, `denormalize`, `preview` and `set_augment`."""
        return self._members

    @arguments.Told
    def shuffle(self) -> bool:
        """Whether it shuffles. That is also true with `weights`, `shares` or a `batch_sampler`."""
        return self._settings.order.shuffle

    @arguments.Told
    def drop_last(self) -> bool:
        """Whether it gives only full batches."""
        return self._settings.drop_last

    @arguments.Told
    def rank(self) -> int:
        """Which share of an epoch it reads."""
        return self._ranks().rank

    @arguments.Told
    def world_size(self) -> int:
        """How many shares an epoch has."""
        return self._ranks().world_size

    @arguments.Told
    def layout(self) -> str:
        """NCHW or NHWC."""
        return "NCHW" if self._options.planar else "NHWC"

    @arguments.Told
    def fields(self) -> tuple[str, ...] | dict[str, str]:
        """The fields of a batch: a tuple of names, or a dict if its batches are dicts."""
        return self._settings.given_fields

    @arguments.Told
    def transform(self) -> Callable[..., object] | None:
        """The function of each batch that it was given."""
        return self._settings.transform.function if self._settings.transform else None

    @arguments.Told
    def has_soft_labels(self) -> bool:
        """Whether mixing or smoothing gives each label a value for each class."""
        return self._settings.augmentation.labels is not None

    @arguments.Told
    def waited_seconds(self) -> float:
        """How long all its loops so far have waited for their batches."""
        return self._waited_seconds + sum(member._waited_seconds for member in self._members)

    @arguments.Told
    def sampler(self) -> Sampler:
        """This rank's samples as positions in `dataset`, with a `set_epoch`."""
        return Sampler(self)

    @functools.cached_property
    def dataset(self) -> Dataset:
        """The selection, with the same fields, one sample at a time."""
        return dataset_of(self._settings, self._settings.order.selection)

    @functools.cached_property
    def pack(self) -> Dataset:
        """The whole pack as a Dataset. `indices` and the field `index` are positions in this."""
        return dataset_of(self._settings, None)

    def normalize(self, images: Any, role: str = IMAGE) -> Any:
        """uint8 images in this Reader's layout, as the float32 that it would have given for them."""
        return normalized(images, self._normalising_format(role))

    def denormalize(self, images: Any, role: str = IMAGE) -> Any:
        """This Reader's float images as plain pixels again: uint8, or float32 in the units of a 16-bit pack."""
        return denormalized(images, self._given(role))

    def preview(self, path: PathLike) -> None:
        """Write a sheet of some samples as the steps leave them, with the labels, boxes and masks that it reads."""
        from packtool.read import preview  # which needs Pillow

        self._given(IMAGE)
        preview.write(self._settings, self.seed, place_of(path))

    def _given(self, role: str) -> Given:
        if self._members:
            raise OptionError("This Reader reads several packs together. Ask the one for that pack, in reader.members.")
        if role not in (roles := self._settings.augmentation.roles):
            raise OptionError(f"This Reader reads the roles {some(list(roles), 20)}, and not {printable(role)}.")
        return roles[role]

    def _normalising_format(self, role: str) -> OutputFormat:
        if doubt := self._given(role).normalisation.doubt:
            raise OptionError(doubt)
        return self._given(role).format

    def to_original(self, boxes: Any, index: Any) -> Any:
        """Boxes, points or masks on this Reader's image of sample `index`, in the pixels of the source's image.

        `index` is the field `index`. With a batch's, the values have an entry for each sample, and a list comes back.
        Boxes are in the Reader's format and units, and come back in that format, in pixels, cut at the original's
        edges. Points keep a third number, and `0, 0, 0` stays so. In masks, what was cropped away is the ignore index
        for classes, and 0 for objects and scores. A tensor gives a tensor.

        Where labels were turned to fit an EXIF rotation, results are turned back. A Reader with a random crop, scale or
        flip is refused, and so is a pack that does not record its `original_size` or how its labels were turned:
        convert it again.
        """
        self._given(IMAGE)
        augmentation = self._settings.augmentation
        return to_original(augmentation, boxes, index, augmentation.views[0].box_form(self._box_form))

    # Its life.

    def close(self) -> None:
        """Stop the threads and free the buffers. So does dropping the Reader, or the end of a `with` block."""
        resources, self._resources, self._next_queue, self._is_closed = self._resources, None, None, True
        if resources:
            resources.close()
        for member in self._members:
            member.close()
        self._backend.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self: Self) -> Self:
        """It stands where this one does, and goes on by itself."""
        twin = object.__new__(type(self))
        vars(twin).update(
            self.__getstate__(), _cursor=copy.copy(self._cursor), _members=tuple(map(copy.copy, self._members))
        )
        vars(twin).pop("sampler", None)
        return twin

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_resources": None, "_next_queue": None, "_given_steps": []}

    def __setattr__(self, name: str, value: object) -> None:
        if name in _ARGUMENTS and type(self).__module__.startswith("packtool."):  # a subclass may use these names
            raise arguments.assignment_error(name)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        settings = self._settings
        if self._members:
            return f"<packtool Reader, epoch {self.epoch}, of these together: {', '.join(map(repr, self._members))}>"
        where = f"{settings.order.count:,} samples at {settings.data}"
        return f"<packtool Reader of {where}, epoch {self.epoch}, {settings.augmentation}>"


_ARGUMENTS = {"path", "batch_size", *(Reader.__init__.__kwdefaults__ or ())}
