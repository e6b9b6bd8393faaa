"""From a source and options to one job for each split. Nothing is written here."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from packtool.errors import OptionError, SampleError, SourceError, printable, some
from packtool.machine import usable_cores
from packtool.pack import manifest
from packtool.pack.manifest import Manifest, Origin, Skipped
from packtool.pack.place import Place, place_of
from packtool.pack.recipe import Recipe
from packtool.pixels import draws, kernel
from packtool.pixels.arrays import Array
from packtool.sources.account import Account
from packtool.sources.base import Source
from packtool.sources.kinds import open_splits
from packtool.write import classes, probe, recipes
from packtool.write.commit import Draft
from packtool.write.options import Options
from packtool.write.prepare import Boxes, Preparation
from packtool.write.probe import Estimate
from packtool.write.shards import Job, Progress, number_of

Bar = Callable[[str, int], AbstractContextManager[Progress]]
RECORDED = ("label_column", "label_separator", "extensions", "images", "axes", "boxes_on", "missing_label", "yolo_rows")
_REMOTE_WORKERS = 16  # each mostly waits for its request


@dataclass(frozen=True)
class Split:
    name: str
    job: Job
    draft: Draft
    estimate: Estimate


class Plan(NamedTuple):
    splits: list[Split]
    account: Account


def worker_count(options: Options, place: Place) -> int:
    return options.workers or max(usable_cores(), _REMOTE_WORKERS if place.is_remote else 1)


def like_of(options: Options) -> Manifest | None:
    return manifest.load(place_of(options.like))[0] if options.like else None


def has_lists(like: Manifest | None) -> bool:
    """Whether a pack's labels are lists. Those of a pack like it must be too, even if each has one label."""
    return like is not None and "label" in like.fields and like.fields["label"].shape == (None,)


def shuffled_order(seed: int | None, count: int) -> Array | None:
    return None if seed is None else draws.permutation(draws.key_of(seed, draws.Purpose.CONVERSION), count)


def plan(kind: str, place: Place, out: Place, options: Options, existing: dict[str, Manifest], bar: Bar) -> Plan:
    """`existing` has the manifests of a pack that is being repaired, whose recipe and shards are kept."""
    like, threads = like_of(options), min(worker_count(options, place), 2 * _REMOTE_WORKERS)
    if like and not options.input_range:
        options = dataclasses.replace(options, input_range=like.origin.options.get("input_range"))
    given = classes.given_classes(options, like)
    kernel.chosen_path()
    sources, account = open_splits(kind, place, options)
    skips = options.on_error == "skip" or any(each.skipped for each in existing.values())
    for name, source in sources.items():
        _check_listing(source, place / name, skips)
    first_name, first = next(iter(sources.items()))
    shared = given or classes.own_classes(
        first, kind, place / first_name, "the training split" if first_name else "the source"
    )

    if given:
        account.guesses["classes"] = [f"from {given.origin}"]
    if shared.names:
        account.guess("classes", some(shared.names, 8))
    old = next(iter(existing.values()), None)
    stated_range = options.input_range or (old.origin.options.get("input_range") if old else None)

    def preparation(name: str, recipe: Recipe) -> Preparation:
        source = sources[name]
        is_upright = (options.boxes_on or source.boxes_on) == "upright"
        boxes = Boxes(source.boxes_are_relative, is_upright, bool(options.boxes_on)) if source.detection else None
        return Preparation(
            recipe, classes.fitted(shared, source, place / name), options.max_pixels, boxes, stated_range
        )

    if old:
        recipe = _same_recipe(old, options, out)
    else:
        images = probe.some_arrays(first)
        recipe = recipes.choose_recipe(
            kind, options, like.recipe if like else None, first.detection, first.stated, images, str(place)
        )
        if options.normalize == "measured" and not options.dry_run:
            with bar(
                "measuring", first.count if first.is_sequential else min(first.count, probe.MEASURED_SAMPLES)
            ) as progress:
                recipe = recipes.with_statistics(
                    recipe, probe.measure(first, preparation(first_name, recipe), threads, progress)
                )
    recorded = {name: str(value) for name, value in options.given().items() if name in RECORDED}
    recorded |= recipes.recorded_range(options, first.channels is None)
    if options.labels:
        recorded["labels"] = str(options.labels) if kind == "hdf5" else ""  # a path would tie the bytes to a machine
    splits = []
    for name, source in sources.items():
        prepare = preparation(name, recipe)
        found = probe.estimate(source, prepare, threads)
        origin = Origin(
            kind, name, recorded, options.shuffle, probe.samples_per_shard(options.shard_bytes, found.typical_bytes)
        )
        origin = existing[name].origin if name in existing else origin
        order = shuffled_order(origin.shuffle, source.count)
        job = Job(
            source,
            prepare,
            out / name,
            order,
            max(origin.samples_per_shard, 1),
            found.typical_bytes,
            skips,
            options.shard_bytes,
            _cuts(existing.get(name)),
        )
        skipped = tuple(Skipped(None, fault.name, fault.told(printable(fault.file.name))) for fault in source.faults)
        draft = Draft(
            job.folder,
            job.shard_count,
            recipe,
            prepare.classes,
            origin,
            source.detection,
            source.is_multi_label or has_lists(like),
            skipped,
            only_fields=frozenset(existing[name].fields) if name in existing else None,
            left_out=account.counts(),
        )
        splits.append(Split(name, job, draft, found))
    return Plan(splits, account)


def _cuts(existing: Manifest | None) -> dict[int, list[int]]:
    cuts: dict[int, list[int]] = {}
    for shard in existing.image.shards if existing else ():
        cuts.setdefault(number_of(shard), []).append(shard.samples)
    return cuts


def _check_listing(source: Source, place: Place, skips: bool) -> None:
    if source.faults and not (skips and source.count):
        first, more = source.faults[0], len(source.faults) - 1
        rest = f" There {'is 1 more fault' if more == 1 else f'are {more:,} more faults'}." * bool(more)
        remedy = "Mend the source, or pass --on-error skip." if source.count else "No sample is left."
        raise SampleError(f"{first.told(first.file)}.{rest} {remedy}")
    if not source.count:
        raise SourceError(f"{place} holds no sample.")


def _same_recipe(old: Manifest, options: Options, out: Place) -> Recipe:
    own = dataclasses.asdict(old.recipe) | {"input_range": old.input_range}
    for name, value in options.given().items():
        if name in own and name not in ("mean", "std") and own[name] != value:
            raise OptionError(
                f"{out} was made with {name} {own[name]}, not {value}, and --repair changes nothing. Use --overwrite."
            )
    return old.recipe
