"""From a source and options to one job for each split. Nothing is written here."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from packtool import kernel
from packtool.arrays import Array
from packtool.errors import BadImage, OptionError, SampleError, SourceError, printable, some
from packtool.kernel import draws
from packtool.machine import usable_cores
from packtool.pack import DECLARED_SPLITS, FLAGS_MEAN, IMAGE, LONE_SPLIT, Manifest, Recipe, Skipped, categories
from packtool.pack.description import source_range
from packtool.pack.normalisation import with_statistics
from packtool.pack.roles import as_role
from packtool.sources.opening import open_splits, with_indices
from packtool.sources.options import INFERENCES
from packtool.sources.report import Report
from packtool.sources.splits import PixelMetadata, Source, Splits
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
from packtool.write.options import Options, check_nodata
from packtool.write.plan import band_recipes, pixel_readings, probe, role_recipes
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
    check_nodata(options, any(source.depth_roles for source in sources.values()))
    choices.settle_by(next(iter(sources.values())))
    sources = _counted_if_need_be(sources, options, old.origin.shuffle if old else options.shuffle)
    skips = options.on_error == "skip" or any(each.skipped for each in existing.values())
    for name, source in sources.items():
        check_listing(source, place / name, skips)
    shared = _shared_classes(sources, choices, old, report)

    def planned() -> list[Split]:
        recipes = (
            same_recipes(old, choices.options, out) if old else _new_recipes(sources, shared, choices, report, bar)
        )
        splits = []
        for name, source in sources.items():
            check_same_roles(source, recipes, place / name, out if old else "the first split")
            preparation = replace(
                preparation_of(source, place / name, choices, shared, recipes), other_store=other_store
            )
            splits.append(split_of(name, source, preparation, out / name, choices, report, skips, existing.get(name)))
        return splits

    splits = planned()
    if not old and pixel_readings.settle(splits[0].estimate, choices, report):
        splits = planned()
    if not options.repair:
        tried = splits[0].estimate
        checks.of_samples(tried.tried - tried.bad, tried.traits, splits[0].draft.roles, choices.options, report)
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


def _new_recipes(
    sources: Splits, shared: classes.Classes, choices: Choices, report: Report, bar: Bar
) -> dict[str, Recipe]:
    """For each role, from some samples of the first split."""
    first, place = next(iter(sources.values())), report.source
    metadata = {IMAGE: first.pixel_metadata, **first.role_metadata}
    if first.roles or first.depth_roles:
        recipes = _of_roles(first, metadata, choices)
    else:
        recipes = {IMAGE: _of_a_lone_image(sources, choices, place, bar)}
    measured = [
        name for name in recipes if choices.roles.get(name, choices).measures(metadata.get(name, PixelMetadata()))
    ]
    if not measured or choices.options.dry_run:
        return recipes
    preparation = preparation_of(first, place / next(iter(sources)), choices, shared, recipes)
    with bar("measuring", probe.measured_count(first)) as progress:
        found = probe.measure(first, preparation, measured, probing_threads(choices.options, place), progress)
    return recipes | {name: with_statistics(recipes[name], each) for name, each in found.items()}


def _of_roles(source: Source, metadata: dict[str, PixelMetadata], choices: Choices) -> dict[str, Recipe]:
    samples, where = probe.some_samples(source)
    names, settled = (IMAGE, *source.roles), {IMAGE: source.settled, **source.role_settled}
    facts = role_recipes.RoleFacts(
        names, source.depth_roles, metadata, source.detection, source.field_kinds, where, settled
    )
    try:
        return role_recipes.recipes_for(facts, samples, choices)
    except (BadImage, SampleError) as error:
        raise SampleError(f"{where}: {error}. No sample that was tried will do.") from None


def _of_a_lone_image(sources: Splits, choices: Choices, place: Place, bar: Bar) -> Recipe:
    first, reading, options = next(iter(sources.values())), choices.band_reading, choices.options
    threads = probing_threads(options, place)
    if choices.like and choices.like.recipe.depth:
        raise OptionError(f"The images of the --like pack are depth, and those of {place} are not.")
    if reading is None:
        images, bands = probe.some_arrays(first), []
    else:
        bands = probe.some_bands(first, reading, options.max_pixels)
        images = [each.values for each in bands] if first.channels else []
        for source in sources.values():  # one negative value anywhere makes the pack int16
            if band_recipes.leaves_the_sign_open(options, bands) and not options.dry_run:
                with bar("checking signs", probe.measured_count(source)) as progress:
                    bands += probe.first_negative(source, reading, options.max_pixels, threads, progress)
    return choices.recipe(first.detection, first.pixel_metadata, images, bands, str(place), first.field_kinds)


def check_same_roles(source: Source, recipes: Mapping[str, Recipe], place: Place, other: object) -> None:
    own = {name: name in source.depth_roles for name in (IMAGE, *source.roles)}
    theirs = {name: recipe.depth for name, recipe in recipes.items()}
    if own != theirs:
        one, two = (some([f"{name} (depth)" if each[name] else name for name in each]) for each in (own, theirs))
        raise SourceError(f"A sample of {place} has the images {one}, and one of {other} has {two}.")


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
    source: Source, where: Place, choices: Choices, shared: classes.Classes, recipes: Mapping[str, Recipe]
) -> Preparation:
    boxes = choices.boxes(source.boxes_are_relative, source.boxes_on) if source.detection else None
    fitted, others = classes.fitted(shared, source, where), {name: recipes[name] for name in recipes if name != IMAGE}
    return choices.preparation(recipes[IMAGE], fitted, boxes, dict(source.field_kinds), others)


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
        roles=preparation.stored_roles,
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


def same_recipes(old: Manifest, options: Options, out: Place) -> dict[str, Recipe]:
    """By their roles. An option must be as it was for one of them, and one of geometry as it was for the first."""
    roles = [_as_options(as_role(old, name)) for name in old.all_roles]
    for name, value in options.given().items():
        own = [each[name] for each in (roles[:1] if name in ("resize", "crop", "size") else roles) if name in each]
        is_signed = name == "dtype" and value == "uint16" and "int16" in own
        if own and name not in ("mean", "std") and value not in own and not is_signed:
            remedy = "--repair changes nothing. Use --overwrite"
            if options.append:
                remedy = "--append treats new images as the old ones were. Leave that option out"
            made = f"without {name}" if own[0] is None else f"with {name} {own[0]}, not {value}"
            raise OptionError(f"{out} was made {made}, and {remedy}.")
    return old.recipes


def _as_options(old: Manifest) -> dict[str, Any]:
    own = dataclasses.asdict(old.recipe) | {
        "input_range": source_range(old),
        "nodata": old.origin.options.get("nodata"),
    }
    if old.recipe.channels == 3:
        own["subsampling"] = own["subsampling"] or "420"
    else:
        del own["subsampling"]
    return own
