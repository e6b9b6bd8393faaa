"""From a source and options to one job for each split. Nothing is written here."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

from packtool import kernel
from packtool.arrays import Array
from packtool.errors import OptionError, SampleError, SourceError, printable, some
from packtool.kernel import draws
from packtool.machine import usable_cores
from packtool.pack import DECLARED_SPLITS, FLAGS_MEAN, LONE_SPLIT, Manifest, Recipe, Skipped, categories
from packtool.pack.description import source_range
from packtool.pack.normalisation import with_statistics
from packtool.sources.opening import open_splits, with_indices
from packtool.sources.options import INFERENCES
from packtool.sources.report import Report
from packtool.sources.splits import Source, Splits
from packtool.sources.streamed import Streamed
from packtool.sources.vocabulary import is_called_train
from packtool.storage.place import Place
from packtool.stores import Store
from packtool.write import classes
from packtool.write.commit import checks
from packtool.write.commit.draft import Draft
from packtool.write.convert.prepare import Preparation
from packtool.write.convert.shards import IndexedJob, Job, Progress, number_of
from packtool.write.convert.streams import StreamJob
from packtool.write.options import Options
from packtool.write.plan import band_recipes, pixel_readings, probe
from packtool.write.plan.choices import Choices
from packtool.write.plan.probe import Estimate

Bar = Callable[[str, int], AbstractContextManager[Progress]]
_REMOTE_WORKERS = 16  # each mostly waits for its request
_QUICKLY_COUNTED_BYTES = 2 << 30


@dataclass(frozen=True)
class Split:
    name: str
    job: Job
    draft: Draft
    estimate: Estimate


class Plan(NamedTuple):
    splits: list[Split]
    report: Report
    options: Options  # with those that the source has settled


def worker_count(options: Options, place: Place) -> int:
    return options.workers or max(usable_cores(), _REMOTE_WORKERS if place.is_remote else 1)


def probing_threads(options: Options, place: Place) -> int:
    return min(worker_count(options, place), 2 * _REMOTE_WORKERS)


def shuffled_order(seed: int | None, count: int) -> Array | None:
    return None if seed is None else draws.permutation(draws.key_of(seed, draws.Purpose.CONVERSION), count)


def plan(
    kind: str, place: Place, out: Place, options: Options, existing: dict[str, Manifest], bar: Bar,
    other_store: Store | None = None,
) -> Plan:  # fmt: skip
    """`existing` has the manifests of a pack that is being repaired, whose recipe and shards are kept.

    A repair asks nothing, since the checksums tell whether it gave the same files.
    """
    old = next(iter(existing.values()), None)
    choices = Choices(kind, options, old)
    kernel.chosen_path()
    model = old or choices.like
    sources, report = open_splits(kind, place, choices.options, (model.classes or ()) if model else ())
    if not options.repair:
        report.decide()
    choices.settle_by(next(iter(sources.values())))
    sources = _counted_if_need_be(sources, options, old.origin.shuffle if old else options.shuffle)
    skips = options.on_error == "skip" or any(each.skipped for each in existing.values())
    for name, source in sources.items():
        check_listing(source, place / name, skips)
    shared = _shared_classes(sources, choices, old, report)

    def planned() -> list[Split]:
        recipe = same_recipe(old, choices.options, out) if old else _new_recipe(sources, shared, choices, report, bar)
        splits = []
        for name, source in sources.items():
            preparation = replace(
                preparation_of(source, place / name, choices, shared, recipe), other_store=other_store
            )
            splits.append(split_of(name, source, preparation, out / name, choices, report, skips, existing.get(name)))
        return splits

    splits = planned()
    if not old and (reading := pixel_readings.options_for(splits[0].estimate, choices.options, report)):
        choices.settle(reading)
        splits = planned()
    if not options.repair:
        checks.of_samples(
            splits[0].estimate.tried - splits[0].estimate.bad, splits[0].estimate.traits, choices.options, report
        )
        report.decide()
    return Plan(splits, report, choices.options)


def _shared_classes(sources: Splits, choices: Choices, old: Manifest | None, report: Report) -> classes.Classes:
    """Those of the training split, or if there is none, of all the splits. Stated ones outrank them."""
    name, first = next(iter(sources.items()))
    if first.classes and not (first.is_numbered or first.segmentation or is_called_train(name)):
        more = {each for source in sources.values() for each in source.classes or ()} - {*first.classes}
        first = replace(first, classes=[*first.classes, *sorted(more)])
    shared = choices.classes or classes.own_classes(
        first, choices.kind, "the training split" if name else "the source", report
    )
    if old and old.classes and first.has_class_names and not choices.classes:
        shared = classes.Classes(old.classes, len(old.classes), "the pack")
    if choices.classes:
        report.readings["classes"] = [f"from {choices.classes.origin}"]
    if shared.names:
        report.read_as("classes", some(shared.names, 8))
    return shared


def _new_recipe(sources: Splits, shared: classes.Classes, choices: Choices, report: Report, bar: Bar) -> Recipe:
    """From some images of the first split."""
    first, reading, options = next(iter(sources.values())), choices.band_reading, choices.options
    place, threads = report.source, probing_threads(options, report.source)
    if reading is None:
        images, bands = probe.some_arrays(first), []
    else:
        bands = probe.some_bands(first, reading, options.max_pixels)
        images = [each.values for each in bands] if first.channels else []
        for source in sources.values():  # one negative value anywhere makes the pack int16
            if band_recipes.leaves_the_sign_open(options, bands) and not options.dry_run:
                with bar("checking signs", probe.measured_count(source)) as progress:
                    bands += probe.first_negative(source, reading, options.max_pixels, threads, progress)
    recipe = choices.recipe(first.detection, first.pixel_metadata, images, bands, str(place), first.field_kinds)
    if not choices.measures(first.pixel_metadata) or options.dry_run:
        return recipe
    preparation = preparation_of(first, place / next(iter(sources)), choices, shared, recipe)
    with bar("measuring", probe.measured_count(first)) as progress:
        return with_statistics(recipe, probe.measure(first, preparation, threads, progress))


def _counted_if_need_be(sources: Splits, options: Options, shuffle: int | None) -> Splits:
    """A shuffle needs indices, and a dry run gives exact figures where that is quick."""
    streams = {name: source for name, source in sources.items() if isinstance(source, Streamed)}
    if options.dry_run:
        size = sum(part.size for stream in streams.values() for part in stream.parts)
        is_wanted = size <= _QUICKLY_COUNTED_BYTES
        return {**sources, **{name: with_indices(stream) for name, stream in streams.items() if is_wanted}}
    if shuffle is None:
        return sources
    if streams and options.engine == "ray":
        raise OptionError("This source can only be read in order, so --shuffle can't go with --engine ray.")
    return {**sources, **{name: with_indices(stream, True) for name, stream in streams.items()}}


def preparation_of(
    source: Source, where: Place, choices: Choices, shared: classes.Classes, recipe: Recipe
) -> Preparation:
    boxes = choices.boxes(source.boxes_are_relative, source.boxes_on) if source.detection else None
    return choices.preparation(recipe, classes.fitted(shared, source, where), boxes, dict(source.field_kinds))


def split_of(
    name: str, source: Source, preparation: Preparation, folder: Place, choices: Choices, report: Report,
    skips: bool, repaired: Manifest | None = None,
) -> Split:  # fmt: skip
    options = choices.options
    estimate = probe.estimate(source, preparation, probing_threads(options, report.source))
    samples_per_shard = probe.samples_per_shard(options.shard_bytes, estimate.typical_bytes)
    origin = repaired.origin if repaired else choices.origin(name, source.channels is None, samples_per_shard)
    origin = origin if repaired else categories.with_ids(origin, source.category_ids)
    if not repaired:
        found = {
            DECLARED_SPLITS: report.split_columns,
            LONE_SPLIT: "" if name else report.stated_split,
            FLAGS_MEAN: source.flags_mean,
            "infer": "none"
            if options.is_literal
            else ",".join(each for each in INFERENCES if each in {"layout", *report.inferred}),
        }
        origin = dataclasses.replace(
            origin, options=origin.options | {key: each for key, each in found.items() if each}
        )
    given = preparation, folder, max(origin.samples_per_shard, 1), estimate.typical_bytes, skips, options.shard_bytes
    if isinstance(source, Streamed):
        job: Job = StreamJob(source, *given, _cuts(repaired))
    else:
        job = IndexedJob(
            with_indices(source), *given, _cuts(repaired), order=shuffled_order(origin.shuffle, source.count)
        )
    draft = Draft(
        folder,
        job.shard_count,
        preparation.recipe,
        preparation.classes,
        origin,
        source.detection,
        source.is_multi_label or choices.labels_are_lists,
        tuple(Skipped(None, fault.name, fault.told(printable(fault.file.name))) for fault in source.faults),
        only_fields=frozenset(repaired.fields) if repaired else None,
        left_out=report.counts(),
        kinds=preparation.kinds,
        has_class_names=source.has_class_names,
        label_key=source.label_key,
        is_streamed=isinstance(source, Streamed),
    )
    return Split(name, job, draft, estimate)


def _cuts(existing: Manifest | None) -> dict[int, list[int]]:
    cuts: dict[int, list[int]] = {}
    for shard in existing.image.shards if existing else ():
        cuts.setdefault(number_of(shard), []).append(shard.samples)
    return cuts


def check_listing(source: Source, place: Place, skips: bool) -> None:
    if source.faults and not (skips and source.count):
        first, more = source.faults[0], len(source.faults) - 1
        rest = f" There {'is 1 more fault' if more == 1 else f'are {more:,} more faults'}." if more else ""
        remedy = "Mend the source, or pass --on-error skip." if source.count else "No sample is left."
        raise SampleError(f"{first.told(first.file)}.{rest} {remedy}")
    if not source.count:
        raise SourceError(f"{place} holds no sample.")


def same_recipe(old: Manifest, options: Options, out: Place) -> Recipe:
    own = dataclasses.asdict(old.recipe) | {
        "input_range": source_range(old),
        "nodata": old.origin.options.get("nodata"),
    }
    if old.recipe.channels == 3:
        own["subsampling"] = own["subsampling"] or "420"
    else:
        del own["subsampling"]
    for name, value in options.given().items():
        is_signed = name == "dtype" and (value, own[name]) == ("uint16", "int16")
        if name in own and name not in ("mean", "std") and own[name] != value and not is_signed:
            remedy = "--repair changes nothing. Use --overwrite"
            if options.append:
                remedy = "--append treats new images as the old ones were. Leave that option out"
            made = f"without {name}" if own[name] is None else f"with {name} {own[name]}, not {value}"
            raise OptionError(f"{out} was made {made}, and {remedy}.")
    return old.recipe
