"""Converts shards. Each depends on nothing but its job and its number, so any process on any machine can make it."""

import abc
import collections
import contextlib
import functools
import hashlib
import string
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from packtool.arrays import Array
from packtool.errors import SampleError
from packtool.pack import Shard, Skipped, damage
from packtool.pack.manifest import DATA_FILE
from packtool.sources.splits import Indexed, Sample, Samples, Source
from packtool.storage.place import Place
from packtool.thread_limit import thread_limit_named
from packtool.write.convert import runs
from packtool.write.convert.prepare import Preparation, Prepared
from packtool.write.convert.receipt import Receipt, load_receipt, merged, receipt_of
from packtool.write.convert.spool import Spool

Progress = Callable[[int], object]
SKIP_HINT = "Replace it, or pass --on-error skip."
_LEAST_EXCESS_BYTES = 128 << 10  # less is not worth another file


def prepared(source: Samples, indices: Sequence[int], preparation: Preparation) -> Iterator[Prepared | SampleError]:
    """Files are held until there is a run's worth, which the kernel draws in one call."""
    source, files, held_bytes = source.ready_for(indices), list[Sample](), 0
    for index in indices:
        outcomes: list[Prepared | SampleError] = []
        try:
            sample = source.load(index)
            if isinstance(sample.image, bytes) and not sample.roles:
                files.append(sample)
                held_bytes += sample.nbytes
            else:  # at once, since the source may use an array again
                outcomes.append(preparation(sample))
        except SampleError as error:
            outcomes.append(error)
        if outcomes or held_bytes >= runs.RUN_BYTES:
            yield from preparation.of_files(files, runs.MOST_RUN_BYTES)
            yield from outcomes
            files, held_bytes = [], 0
    yield from preparation.of_files(files, runs.MOST_RUN_BYTES)


@dataclass(frozen=True, eq=False)
class Job(abc.ABC):
    """One split's conversion.

    A shard is planned as a count of samples. Where they turn out larger than expected, it is written as several files
    of about `shard_bytes`. For a repair, `cuts` has the count of samples in each file of each shard. For an append,
    the files' numbers go on from `first_number`.
    """

    source: Source
    preparation: Preparation
    folder: Place
    samples_per_shard: int
    sample_bytes: float
    skips: bool
    shard_bytes: int
    cuts: dict[int, list[int]] = field(default_factory=dict)
    first_number: int = 0

    @property
    def is_in_parts(self) -> bool:
        """Whether only stretches of its shards are quick to read."""
        return False

    @property
    @abc.abstractmethod
    def shard_count(self) -> int: ...

    @property
    def stays_in_process(self) -> bool:
        """Each other process would hold a compressed or in-memory source of its own."""
        return bool(self.source.channels)

    @abc.abstractmethod
    def expected_samples(self, number: int) -> int: ...

    @abc.abstractmethod
    def key(self, number: int) -> str:
        """It changes with everything that this shard's content depends on."""

    @abc.abstractmethod
    def runs_of(self, number: int, threads: int) -> Iterator[runs.Run]: ...

    def most_file_bytes(self, number: int) -> int:
        return self.shard_bytes + max(self.shard_bytes // 4, _LEAST_EXCESS_BYTES)

    def is_done(self, number: int) -> bool:
        receipt = load_receipt(self.folder, number)
        if receipt is None or receipt.key != self.key(number) or (receipt.skipped and not self.skips):
            return False
        return all(self._is_there(shard) for shard in receipt.shards)

    def _is_there(self, shard: Shard) -> bool:
        if not DATA_FILE.fullmatch(shard.file.name):
            return False
        if self.folder.is_remote:  # an object arrives whole or not at all
            return (self.folder / shard.file.name).is_file()
        return not damage.of_file(self.folder, shard.file)

    def prepare(self, source: Samples, indices: Callable[[range], Sequence[int]], positions: range) -> runs.Outcome:
        """Its result is the images and their receipt. `indices` says where in `source` some positions are."""
        samples, names, skipped = [], [], []
        rest, held_bytes, sample_bytes = range(0), 0, 0
        own = indices(positions)
        for position, index, sample in zip(positions, own, prepared(source, own, self.preparation), strict=True):
            if isinstance(sample, SampleError):
                if not self.skips:
                    raise SampleError(f"{source.where(index)}: {sample}. {SKIP_HINT}")
                skipped.append(Skipped(position, source.name(index), str(sample)))
                continue
            sample_bytes = sample.values.nbytes
            held_bytes += sample_bytes
            if held_bytes > runs.MOST_RUN_BYTES and len(positions) > 1:
                rest = range(position, positions.stop)
                break
            samples.append(sample)
            names.append(source.name(index))
        return runs.Outcome(
            ([each.values for each in samples], receipt_of(samples, names, skipped, self.preparation)),
            rest,
            sample_bytes,
        )


@dataclass(frozen=True, eq=False)
class IndexedJob(Job):
    """`order` has the source's index for each position, if it is shuffled."""

    source: Indexed
    order: Array | None = None

    @property
    def is_in_parts(self) -> bool:
        return bool(self.source.samples.part_firsts)

    @property
    def stays_in_process(self) -> bool:
        return super().stays_in_process or self.source.samples.stays_in_process

    @property
    def shard_count(self) -> int:
        return -(-self.source.count // self.samples_per_shard)

    def expected_samples(self, number: int) -> int:
        return len(self.positions(number))

    def positions(self, number: int) -> range:
        return range(self.source.count)[number * self.samples_per_shard :][: self.samples_per_shard]

    def indices(self, positions: range) -> Sequence[int]:
        return positions if self.order is None else self.order[positions.start : positions.stop].tolist()

    def key(self, number: int) -> str:
        indices, source = self.indices(self.positions(number)), self.source
        state = hashlib.sha256(
            ascii((self.preparation, source.classes, self.positions(number), indices, self.shard_bytes)).encode()
        )
        state.update(f"from {self.first_number}".encode() if self.first_number else b"")
        for stamp in source.samples.stamps(indices):
            state.update(stamp.encode("utf-8", "backslashreplace") + b"\0")
        return state.hexdigest()

    def runs_of(self, number: int, threads: int) -> Iterator[runs.Run]:
        work = functools.partial(self.prepare, self.source.samples, self.indices)
        for positions in runs.cut(self.positions(number), self.sample_bytes, threads, self.source.samples.longest_run):
            yield runs.Run(work, positions, self.sample_bytes)


Task = tuple[Job, int]


def number_of(shard: Shard) -> int:
    """Of the planned shard that this file is, or is a part of."""
    return int(shard.file.name.split("-")[1])


class ShardWriter:
    """Writes one planned shard: image-00007, and then if need be image-00007-b, image-00007-c and so on.

    A `finisher` syncs or uploads each full file while the next is written.
    """

    def __init__(
        self, folder: Place, number: int, dtype: str, most_bytes: float, cuts: Sequence[int] = (),
        first_number: int = 0, finisher: Executor | None = None,
    ) -> None:  # fmt: skip
        self._stem, self._finisher = f"image-{first_number + number:05d}", finisher
        self._folder, self._number, self._dtype, self._most_bytes, self._cuts = folder, number, dtype, most_bytes, cuts
        self._finished: list[Shard] = []
        self._finishing: Future[None] | None = None
        self._spool: Spool | None = None
        self._full_files = self._samples = self.bytes = 0

    def _is_full(self, next_bytes: int) -> bool:
        if self._cuts:
            return self._full_files < len(self._cuts) and self._samples == self._cuts[self._full_files]
        return self.bytes + next_bytes > self._most_bytes

    def write(self, images: list[Array]) -> None:
        unwritten: list[Array] = []
        for image in images:
            if self._spool and self._is_full(image.nbytes):
                self._spool.write(unwritten)
                unwritten = []
                self._end_file(self._finisher)
            if self._spool is None:
                part, letters = self._full_files, ""
                while part:
                    part, letters = part // 26, string.ascii_lowercase[part % 26] + letters
                self._spool = Spool(self._folder, f"{self._stem}-{letters}".rstrip("-"))
            unwritten.append(image)
            self._samples, self.bytes = self._samples + 1, self.bytes + image.nbytes
        if self._spool:
            self._spool.write(unwritten)

    def _finish_file(self, spool: Spool, samples: int) -> None:
        self._finished.append(Shard(spool.finish(self._dtype), samples))

    def _end_file(self, finisher: Executor | None) -> None:
        if self._finishing:
            self._finishing.result()
        if self._spool and finisher:
            self._finishing = finisher.submit(self._finish_file, self._spool, self._samples)
        elif self._spool:
            self._finish_file(self._spool, self._samples)
        self._spool, self._full_files, self._samples, self.bytes = None, self._full_files + 1, 0, 0

    def finish(self, parts: list[Receipt], key: str) -> None:
        """The receipt comes last, so a shard that has one is whole."""
        self._end_file(None)
        receipt = merged(parts)
        receipt.key, receipt.shards = key, self._finished
        receipt.save(self._folder, self._number)

    def discard(self) -> None:
        if self._spool:
            self._spool.discard()


def _end_of_shard(positions: range) -> runs.Outcome:
    return runs.Outcome(None, positions, 0)


def convert_shards(tasks: Sequence[Task], threads: int, progress: Progress) -> None:
    """All the threads work on one shard after another, while the last ones are synced or uploaded."""
    keys: collections.deque[str] = collections.deque()

    def planned_runs() -> Iterator[runs.Run]:
        for job, number in tasks:
            keys.append(job.key(number))  # before its samples are read, so that a change in between shows later
            yield from job.runs_of(number, threads)
            yield runs.Run(_end_of_shard, range(0), job.sample_bytes)

    results, finishing = runs.results_of(planned_runs(), threads), collections.deque[Future[None]]()
    unfinished = contextlib.ExitStack()  # Windows deletes no file that a failure has left open
    with unfinished, thread_limit_named(), ThreadPoolExecutor(4, "packtool") as finisher, contextlib.closing(results):
        for job, number in tasks:
            dtype, cuts = job.preparation.shard_dtype, job.cuts.get(number, ())
            writer = ShardWriter(
                job.folder, number, dtype, job.most_file_bytes(number), cuts, job.first_number, finisher
            )
            unfinished.callback(writer.discard)
            parts = []
            for images, part in iter(results.__next__, None):
                writer.write(images)
                del images
                parts.append(part)
                progress(part.samples + len(part.skipped))
            finishing.append(finisher.submit(writer.finish, parts, keys.popleft()))
            while len(finishing) > min(threads - 1, 4) or (finishing and finishing[0].done()):
                finishing.popleft().result()
        for each in finishing:
            each.result()
