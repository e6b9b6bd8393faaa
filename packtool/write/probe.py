"""What a sample of a source shows: the range of its values, its statistics, and the bytes and time it will take."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from packtool.errors import SampleError, SourceError
from packtool.pixels import draws, statistics
from packtool.pixels.arrays import Array
from packtool.sources.base import Source
from packtool.write.prepare import Preparation, Prepared
from packtool.write.shards import Progress, chunks, in_order

T = TypeVar("T")
MEASURED_SAMPLES = 100_000
_QUICK_SAMPLES, _MOST_SAMPLES, _WANTED_ERROR = 64, 16_384, 0.015
_ARRAY_BYTES = 64 << 20


def spread(source: Source, count: int, run: int = 1) -> list[int]:
    """About `count` indices, in runs of neighbours, that depend on nothing but the source's length."""
    if source.count <= count:
        return list(range(source.count))
    run = max(run, count // 4) if source.is_sequential else run
    starts = draws.uniform(draws.key_of(draws.Purpose.CONVERSION), np.arange(count // run)) * (source.count - run + 1)
    return list(np.unique(starts.astype(np.int64)[:, None] + np.arange(run)).tolist())


def some_arrays(source: Source) -> list[Array]:
    """Some images of a source that holds arrays."""
    images: list[Array] = []
    if source.channels:
        size = np.asarray(source.load(0).image).nbytes
        for index in spread(source, min(max(_ARRAY_BYTES // size, 4), 1024)):
            image = np.array(source.load(index).image)
            images += [image] * bool(np.isfinite(image).all())
            if image.dtype == np.uint8:
                break
        if not images:
            raise SourceError(
                f"{source.where(0)}: its values, and those of the other images tried, hold NaN or infinity."
            )
    return images


def _each(
    source: Source, preparation: Preparation, indices: Sequence[int], threads: int, take: Callable[[Prepared], T]
) -> Iterator[list[T]]:
    """Run by run. Bad samples are passed over: the conversion reports them."""

    def work(run: Sequence[int]) -> list[T]:
        found = []
        for index in run:
            with contextlib.suppress(SampleError):
                found.append(take(preparation(source.load(index))))
        return found

    return in_order((functools.partial(work, run) for run in chunks(indices, 1, threads)), threads)


class Estimate(NamedTuple):
    """Means over the samples that could be read."""

    tried: int
    bad: int
    image_bytes: float
    field_bytes: float
    pixels: float
    seconds: float
    error: float
    top_label: int


def _measures(sample: Prepared) -> tuple[float, ...]:
    fields = [np.asarray(value) for value in sample.fields.values()]
    label = np.asarray(sample.fields.get("label", -1))
    top = label.max(initial=-1) if label.dtype.kind == "i" else -1
    return (
        sample.values.nbytes,
        sum(each.nbytes + 4 * each.ndim for each in fields),
        sample.size[0] * sample.size[1],
        top,
    )


def estimate(source: Source, preparation: Preparation, threads: int, count: int = _QUICK_SAMPLES) -> Estimate:
    indices, start = spread(source, count, 4 if count == _QUICK_SAMPLES else 1), time.perf_counter()
    rows = np.array(
        [row for run in _each(source, preparation, indices, threads, _measures) for row in run], float
    ).reshape(-1, 4)
    seconds = (time.perf_counter() - start) / len(indices)
    if not len(rows):
        return Estimate(len(indices), len(indices), 200_000, 0, 0, seconds, 0, -1)
    image_bytes, field_bytes, pixels, _ = rows.mean(axis=0).tolist()
    field_bytes += 12 + float(np.mean([len(source.name(index)) for index in indices[:: len(indices) // 16 + 1]]))
    error = rows[:, 0].std() / image_bytes * np.sqrt((1 - len(indices) / source.count) / len(rows))
    return Estimate(
        len(indices), len(indices) - len(rows), image_bytes, field_bytes, pixels, seconds, error, int(rows[:, 3].max())
    )


def careful_estimate(source: Source, preparation: Preparation, threads: int) -> Estimate:
    """Tries more samples until the bytes have a standard error of 1.5%."""
    count = 1024
    while (found := estimate(source, preparation, threads, count)).error > _WANTED_ERROR and count < _MOST_SAMPLES:
        count *= 4
    return found


def samples_per_shard(shard_bytes: int, sample_bytes: float) -> int:
    """Rounded down to four bits, so that mending one file of a source seldom moves every shard's edges."""
    count = min(max(int(shard_bytes / sample_bytes), 1), 1 << 19)
    spare_bits = max(count.bit_length() - 4, 0)
    return count >> spare_bits << spare_bits


def measure(source: Source, preparation: Preparation, threads: int, progress: Progress) -> statistics.Statistics:
    """Of the pixels as they will be stored. The preparation's own statistics must be unit."""
    recipe = preparation.recipe
    is_float = recipe.normalized and source.channels is not None
    plain = dataclasses.replace(
        recipe, dtype="float32" if is_float else "uint8", normalized=is_float, store="raw", quality=None
    )
    indices = range(source.count) if source.is_sequential else spread(source, MEASURED_SAMPLES)
    total = np.zeros((3, recipe.channels))
    for run in _each(
        source,
        dataclasses.replace(preparation, recipe=plain),
        indices,
        threads,
        lambda each: statistics.moments(each.values),
    ):
        for moments in run:  # one by one, so that rounding does not depend on the number of threads
            total += moments
        progress(len(run))
    return statistics.measured(total) if total[0, 0] else statistics.unit(recipe.channels)
