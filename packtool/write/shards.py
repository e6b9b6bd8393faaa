"""Converts shards. Each depends on nothing but its job and its number, so any process on any machine can make it."""

import collections
import contextlib
import hashlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from packtool.errors import SampleError
from packtool.pack import damage
from packtool.pack.manifest import DATA_FILE, Skipped
from packtool.pack.place import Place
from packtool.pixels.arrays import Array
from packtool.sources.base import Source
from packtool.write.prepare import Preparation
from packtool.write.receipt import Receipt, load_receipt, merged, receipt_of
from packtool.write.spool import Spool

T = TypeVar("T")
Progress = Callable[[int], object]
SKIP_HINT = "Replace it, or pass --on-error skip."
_CHUNK_BYTES, _CHUNK_SAMPLES = 4 << 20, 256


@dataclass(frozen=True, eq=False)
class Job:
    """One split's conversion. `order` has the source's index for each position, if it is shuffled."""

    source: Source
    preparation: Preparation
    folder: Place
    order: Array | None
    samples_per_shard: int
    sample_bytes: float
    skips: bool

    @property
    def shard_count(self) -> int:
        return -(-self.source.count // self.samples_per_shard)

    def positions(self, number: int) -> range:
        return range(self.source.count)[number * self.samples_per_shard :][: self.samples_per_shard]

    def indices(self, positions: range) -> Sequence[int]:
        return positions if self.order is None else self.order[positions.start : positions.stop].tolist()

    def key(self, number: int) -> str:
        """It changes with everything that this shard's content depends on."""
        indices, source = self.indices(self.positions(number)), self.source
        state = hashlib.sha256(ascii((self.preparation, source.classes, self.positions(number), indices)).encode())
        for stamp in source.stamps(indices):
            state.update(stamp.encode("utf-8", "backslashreplace") + b"\0")
        return state.hexdigest()

    def is_done(self, number: int) -> bool:
        receipt = load_receipt(self.folder, number)
        if receipt is None or receipt.key != self.key(number) or (receipt.skipped and not self.skips):
            return False
        if (file := receipt.file) is None or not DATA_FILE.fullmatch(file.name):
            return file is None
        if self.folder.is_remote:  # an object arrives whole or not at all
            return (self.folder / file.name).is_file()
        return not damage.of_file(self.folder, file)

    def prepare(self, positions: range) -> tuple[list[Array], Receipt]:
        source, samples, names, skipped = self.source, [], [], []
        for position, index in zip(positions, self.indices(positions), strict=True):
            try:
                samples.append(self.preparation(source.load(index)))
                names.append(source.name(index))
            except SampleError as error:
                if not self.skips:
                    raise SampleError(f"{source.where(index)}: {error}. {SKIP_HINT}") from None
                skipped.append(Skipped(position, source.name(index), str(error)))
        return [each.values for each in samples], receipt_of(samples, names, skipped)


Task = tuple[Job, int]


def in_order(calls: Iterable[Callable[[], T]], threads: int) -> Generator[T, None, None]:
    """The calls' results. Only a few are worked out ahead, so memory stays flat."""
    pool, waiting = ThreadPoolExecutor(threads, "packtool"), collections.deque[Future[T]]()
    try:
        for call in calls:
            waiting.append(pool.submit(call))
            if len(waiting) > 2 * threads + 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def chunks(positions: Any, sample_bytes: float, threads: int) -> list[Any]:
    """Runs that are long enough to be worth a task, and short enough to keep every thread busy."""
    size = max(min(int(_CHUNK_BYTES / sample_bytes), _CHUNK_SAMPLES, len(positions) // (4 * threads)), 1)
    return [positions[first : first + size] for first in range(0, len(positions), size)]


def finish_shard(spool: Spool, parts: list[Receipt], dtype: str, folder: Place, number: int, key: str) -> None:
    """The receipt comes last, so a shard that has one is whole."""
    receipt = merged(parts)
    receipt.key = key
    if receipt.samples:
        receipt.file = spool.finish(dtype)
    spool.discard()
    receipt.save(folder, number)


def convert_shards(tasks: Sequence[Task], threads: int, progress: Progress) -> None:
    """All the threads work on one shard after another, while the last ones are synced or uploaded."""
    keys: collections.deque[str] = collections.deque()

    def calls() -> Iterator[Callable[[], tuple[list[Array], Receipt]]]:
        for job, number in tasks:
            keys.append(job.key(number))  # before its samples are read, so that a change in between shows later
            for positions in chunks(job.positions(number), job.sample_bytes, threads):
                yield lambda job=job, positions=positions: job.prepare(positions)  # type: ignore[misc]

    results, finishing = in_order(calls(), threads), collections.deque[Future[None]]()
    with ThreadPoolExecutor(4, "packtool") as finisher, contextlib.closing(results):
        for job, number in tasks:
            spool, parts = Spool(job.folder, f"image-{number:05d}"), []
            try:
                for images, part in itertools.islice(
                    results, len(chunks(job.positions(number), job.sample_bytes, threads))
                ):
                    spool.write(images)
                    parts.append(part)
                    progress(part.samples + len(part.skipped))
            except BaseException:
                spool.discard()
                raise
            dtype = job.preparation.recipe.shard_dtype
            finishing.append(finisher.submit(finish_shard, spool, parts, dtype, job.folder, number, keys.popleft()))
            while len(finishing) > min(threads - 1, 4) or (finishing and finishing[0].done()):
                finishing.popleft().result()
        for each in finishing:
            each.result()
