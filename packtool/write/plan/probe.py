"""What a sample of a source shows: the range of its values, its statistics, and the bytes and time it will take."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, SourceError
from packtool.images import jpeg, statistics
from packtool.images.bands import Bands
from packtool.images.traits import SIXTEEN_BIT
from packtool.kernel import draws
from packtool.kernel.canvas import Size
from packtool.sources.splits import Indexed, Sample, Source
from packtool.sources.streamed import Streamed
from packtool.write.convert.bands import BandReading
from packtool.write.convert.prepare import Preparation, Prepared
from packtool.write.convert.runs import RUN_BYTES, cut, in_order
from packtool.write.convert.shards import Progress
from packtool.write.plan.band_recipes import is_negative
from packtool.write.plan.recipes import in_store

T = TypeVar("T")
MEASURED_SAMPLES = 100_000
_QUICK_SAMPLES, _MOST_SAMPLES, _WANTED_ERROR = 64, 16_384, 0.015
_ARRAY_BYTES = 64 << 20


def spread(source: Indexed, count: int, run: int = 1) -> list[int]:
    """About `count` indices, in runs of neighbours, that depend on nothing but the source's length and parts."""
    if source.count <= count:
        return list(range(source.count))
    if source.samples.part_firsts:  # only the start of a part is quick to reach
        firsts = source.samples.part_firsts[:: -(-len(source.samples.part_firsts) // 4)]
        return sorted({index for first in firsts for index in range(first, source.count)[: count // len(firsts)]})
    run = max(run, count // 4) if source.samples.is_sequential else run
    starts = draws.uniform(draws.key_of(draws.Purpose.CONVERSION), np.arange(count // run)) * (source.count - run + 1)
    return list(np.unique(starts.astype(np.int64)[:, None] + np.arange(run)).tolist())


def _arrays_in(source: Indexed, indices: Sequence[int]) -> Iterator[Array]:
    """Bad samples are passed over: the conversion reports them."""
    bad = 0
    for index in indices:
        try:
            yield np.array(source.samples.load(index).image)
        except SampleError as error:
            if (bad := bad + 1) == len(indices):
                raise SourceError(
                    f"{source.samples.where(index)}: {error}. No sample that was tried can be read."
                ) from None


def some_arrays(source: Source) -> list[Array]:
    """Some images of a source that holds arrays."""
    images: list[Array] = []
    if source.channels:
        source = source.sampled(_QUICK_SAMPLES)
        size = next(_arrays_in(source, range(source.count))).nbytes
        for image in _arrays_in(source, spread(source, min(max(_ARRAY_BYTES // size, 4), 1024))):
            if np.isfinite(image).all():
                images.append(image)
            if image.dtype == np.uint8 and image.max() > 1:
                break
        if not images:
            raise SourceError(
                f"{source.samples.where(0)}: its values, and those of the other images tried, hold NaN or infinity."
            )
    return images


def some_bands(source: Source, reading: BandReading, max_pixels: int) -> list[Bands]:
    """Some of the images of a source whose bands are kept."""
    source, found, errors = source.sampled(_QUICK_SAMPLES), list[Bands](), []
    for index in spread(source, _QUICK_SAMPLES):
        try:
            found.append(reading.bands_of(source.samples.load(index).image, max_pixels))
        except (SampleError, BadImage) as error:
            errors.append(f"{source.samples.where(index)}: {error}. No sample that was tried can be read.")
        if sum(each.values.nbytes for each in found) > 4 * _ARRAY_BYTES:
            break
    if not found:
        raise SourceError(errors[0])
    return found


def some_samples(source: Source) -> tuple[list[Sample], str]:
    """As the source gives them, and where the first is. Bad ones are passed over: the conversion reports them."""
    source, found, errors, held_bytes = source.sampled(_QUICK_SAMPLES), dict[int, Sample](), [], 0
    for index in spread(source, _QUICK_SAMPLES):
        try:
            found[index] = source.samples.load(index)
        except SampleError as error:
            errors.append(f"{source.samples.where(index)}: {error}. No sample that was tried can be read.")
            continue
        if (held_bytes := held_bytes + found[index].nbytes) > 4 * _ARRAY_BYTES:
            break
    if not found:
        raise SourceError(errors[0])
    return list(found.values()), source.samples.where(next(iter(found)))


def try_samples(
    source: Indexed, preparation: Preparation, indices: Sequence[int], threads: int, take: Callable[[Prepared], T]
) -> Iterator[list[T]]:
    """Run by run. Bad samples are passed over: the conversion reports them."""
    runs = cut(indices, 1, threads, source.samples.longest_run)
    return in_order((functools.partial(_tried, source, run, preparation, take) for run in runs), threads)


def _tried(source: Indexed, indices: Sequence[int], preparation: Preparation, take: Callable[[Prepared], T]) -> list[T]:
    found = []
    for index in indices:
        with contextlib.suppress(SampleError):
            found.append(take(preparation(source.samples.load(index))))
    return found


class Estimate(NamedTuple):
    """Means over the samples that could be read. `typical_bytes` is for planning shards."""

    tried: int
    bad: int
    image_bytes: float
    field_bytes: float
    seconds: float
    error: float
    top_label: int
    typical_bytes: float
    traits: collections.Counter[str]
    size: Size | None = None  # if they all have one


def _measures(sample: Prepared) -> tuple[tuple[float, ...], list[str]]:
    fields = [np.asarray(value) for value in (*sample.fields.values(), *sample.last_fields.values())]
    label = np.asarray(sample.fields.get("label", -1))
    top = label.max(initial=-1) if label.dtype.kind == "i" and not sample.class_names else -1
    return (
        sample.values.nbytes,
        sum(each.nbytes + 4 * each.ndim for each in fields),
        top,
        *sample.size,
    ), sample.traits


def _is_a_large_photograph(source: Indexed, index: int) -> bool:
    try:
        image = source.samples.load(index).image
    except SampleError:
        return False
    return isinstance(image, bytes) and image.startswith(jpeg.START) and len(image) > 1 << 20


def estimate(source: Source, preparation: Preparation, threads: int, count: int = _QUICK_SAMPLES) -> Estimate:
    source = source.sampled(count)
    indices, start = spread(source, count, 4 if count == _QUICK_SAMPLES else 1), time.perf_counter()
    if count == _QUICK_SAMPLES and len(indices) > 16 and _is_a_large_photograph(source, indices[0]):
        indices = indices[::4]  # each is decoded again by the conversion
    tried = [each for run in try_samples(source, preparation, indices, threads, _measures) for each in run]
    rows = np.array([row for row, _ in tried], float).reshape(-1, 5)
    traits = collections.Counter(trait for _, found in tried for trait in found)
    seconds = (time.perf_counter() - start) / len(indices)
    if not len(rows):
        return Estimate(len(indices), len(indices), 200_000, 0, seconds, 0, -1, 200_000, traits)
    image_bytes, field_bytes = rows[:, :2].mean(axis=0).tolist()
    field_bytes += 12 + float(
        np.mean([len(source.samples.name(index)) for index in indices[:: len(indices) // 16 + 1]])
    )
    error = rows[:, 0].std() / image_bytes * np.sqrt((1 - len(indices) / source.count) / len(rows))
    # A few photos among thumbnails would make every shard small. It is better to cut up those few that they swell.
    median = float(np.median(rows[:, 0]))
    typical = image_bytes if image_bytes < 4 * median else max(median, image_bytes / 32)
    bad, top_label = len(indices) - len(rows), int(rows[:, 2].max())
    size = (int(rows[0, 3]), int(rows[0, 4])) if (rows[:, 3:] == rows[0, 3:]).all() else None
    return Estimate(len(indices), bad, image_bytes, field_bytes, seconds, error, top_label, typical, traits, size)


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


def _has_deep_files(source: Source, preparation: Preparation, threads: int) -> bool:
    if source.roles or source.depth_roles:  # a role's floats may be of arrays or of deep files
        return True
    return bool(preparation.stated_range) or SIXTEEN_BIT in estimate(source, preparation, threads).traits


def _measured_runs(source: Source, threads: int) -> Iterator[tuple[Indexed, Sequence[int]]]:
    """Of a long stream, only the start of each part is read."""
    if isinstance(source, Indexed):
        indices = range(source.count) if source.samples.is_sequential else spread(source, MEASURED_SAMPLES)
        yield from ((source, run) for run in cut(indices, 1, threads, source.samples.longest_run))
        return
    assert isinstance(source, Streamed)
    for part, count in zip(source.parts, source.counts, strict=True):
        most = -(-count * MEASURED_SAMPLES // source.count) if source.count > MEASURED_SAMPLES else math.inf
        for records in source.runs([part], int(min(most, _QUICK_SAMPLES)), RUN_BYTES):
            yield source.with_samples(records), range(records.count)
            if (most := most - records.count) <= 0:
                break


def first_negative(
    source: Source, reading: BandReading, max_pixels: int, threads: int, progress: Progress
) -> list[Bands]:
    """The first image that needs a sign, or none. It looks at the samples that would be measured."""

    def search(part: Indexed, indices: Sequence[int]) -> tuple[list[Bands], int]:
        for index in indices:
            with contextlib.suppress(SampleError, BadImage):  # the conversion reports it
                if is_negative(image := reading.bands_of(part.samples.load(index).image, max_pixels)):
                    return [image], len(indices)
        return [], len(indices)

    tasks = (functools.partial(search, part, indices) for part, indices in _measured_runs(source, threads))
    with contextlib.closing(in_order(tasks, threads)) as results:
        for found, count in results:
            progress(count)
            if found:
                return found
    return []


def measured_count(source: Source) -> int:
    is_read_whole = isinstance(source, Indexed) and source.samples.is_sequential
    return source.count if is_read_whole else min(source.count, MEASURED_SAMPLES)


def _for_measuring(source: Source, preparation: Preparation, threads: int) -> Preparation:
    """One whose pixels are as the pack's will be, but neither normalised nor compressed."""
    recipe = preparation.recipe
    if preparation.bands:
        dtype = "float32" if recipe.normalized else recipe.dtype  # float16 may hold the values only once normalised
    elif recipe.normalized and (source.channels is not None or _has_deep_files(source, preparation, threads)):
        dtype = "float32"
    else:
        dtype = "uint8"
    recipe = dataclasses.replace(recipe, dtype=dtype, normalized=dtype == "float32")
    return dataclasses.replace(preparation, recipe=in_store(recipe, "raw"), other_store=None, measures=True)


def measure(
    source: Source, preparation: Preparation, names: Collection[str], threads: int, progress: Progress
) -> dict[str, statistics.Statistics]:
    """Of these roles' pixels as they will be stored, or of bands as they come. Their own statistics must be unit."""
    measuring = preparation.with_each(lambda name, own: _for_measuring(source, own, threads) if name in names else own)
    tasks = (
        functools.partial(_tried, part, indices, measuring, lambda each: each.images)
        for part, indices in _measured_runs(source, threads)
    )
    roles = {name: measuring.all_roles[name] for name in names}
    totals = {name: np.zeros((3, each.recipe.channels)) for name, each in roles.items()}
    for run in in_order(tasks, threads):
        for images, name in itertools.product(run, names):  # so that rounding does not depend on the number of threads
            totals[name] += images[name].moments
        progress(len(run))
    return {
        name: roles[name].statistics_of(total) if total[0].any() else statistics.unit(total.shape[1])
        for name, total in totals.items()
    }
