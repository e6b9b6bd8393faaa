"""From a source and options to one job for each split. Nothing is written here."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from packtool.errors import OptionError, SampleError, SourceError, printable, some
from packtool.machine import usable_cores
from packtool.pack import Manifest, Recipe, Skipped
from packtool.pack.describe import source_range
from packtool.pack.normalising import with_statistics
from packtool.pixels import Array, draws, kernel
from packtool.sources.account import Account
from packtool.sources.base import Source
from packtool.sources.kinds import open_splits
from packtool.storage.place import Place
from packtool.stores import Store
from packtool.write import classes
from packtool.write.commit.draft import Draft
from packtool.write.convert.fields import Boxes
from packtool.write.convert.prepare import Preparation
from packtool.write.convert.shards import Job, Progress, number_of
from packtool.write.options import Options
from packtool.write.plan import probe
from packtool.write.plan.choices import Choices
from packtool.write.plan.probe import Estimate

Bar = Callable[[str, int], AbstractContextManager[Progress]]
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


def shuffled_order(seed: int | None, count: int) -> Array | None:
    return None if seed is None else draws.permutation(draws.key_of(seed, draws.Purpose.CONVERSION), count)


def plan(
    kind: str, place: Place, out: Place, options: Options, existing: dict[str, Manifest], bar: Bar,
    other_store: Store | None = None,
) -> Plan:  # fmt: skip
    """`existing` has the manifests of a pack that is being repaired, whose recipe and shards are kept."""
    old = next(iter(existing.values()), None)
    choices, threads = Choices(kind, options, old), min(worker_count(options, place), 2 * _REMOTE_WORKERS)
    options = choices.options
    kernel.chosen_path()
    sources, account = open_splits(kind, place, options)
    skips = options.on_error == "skip" or any(each.skipped for each in existing.values())
    for name, source in sources.items():
        _check_listing(source, place / name, skips)
    first_name, first = next(iter(sources.items()))
    shared = choices.classes or classes.own_classes(
        first, kind, place / first_name, "the training split" if first_name else "the source"
    )
    if choices.classes:
        account.guesses["classes"] = [f"from {choices.classes.origin}"]
    if shared.names:
        account.guess("classes", some(shared.names, 8))

    def preparation_of(name: str, recipe: Recipe) -> Preparation:
        source = sources[name]
        is_upright = (options.boxes_on or source.boxes_on) == "upright"
        boxes = Boxes(source.boxes_are_relative, is_upright, bool(options.boxes_on)) if source.detection else None
        fitted = classes.fitted(shared, source, place / name)
        preparation = choices.preparation(recipe, fitted, boxes, dict(source.field_kinds))
        return dataclasses.replace(preparation, other_store=other_store)

    if old:
        recipe = _same_recipe(old, options, out)
    else:
        recipe = choices.recipe(first.detection, first.pixel_metadata, probe.some_arrays(first), str(place))
    if not old and options.normalize == "measured" and not options.dry_run:
        count = first.count if first.is_sequential else min(first.count, probe.MEASURED_SAMPLES)
        with bar("measuring", count) as progress:
            recipe = with_statistics(
                recipe, probe.measure(first, preparation_of(first_name, recipe), threads, progress)
            )
    splits = []
    for name, source in sources.items():
        preparation, repaired = preparation_of(name, recipe), existing.get(name)
        estimate = probe.estimate(source, preparation, threads)
        samples_per_shard = probe.samples_per_shard(options.shard_bytes, estimate.typical_bytes)
        origin = repaired.origin if repaired else choices.origin(name, first.channels is None, samples_per_shard)
        job = Job(
            source,
            preparation,
            out / name,
            shuffled_order(origin.shuffle, source.count),
            max(origin.samples_per_shard, 1),
            estimate.typical_bytes,
            skips,
            options.shard_bytes,
            _cuts(repaired),
        )
        draft = Draft(
            job.folder,
            job.shard_count,
            recipe,
            preparation.classes,
            origin,
            source.detection,
            source.is_multi_label or choices.labels_are_lists,
            tuple(Skipped(None, fault.name, fault.told(printable(fault.file.name))) for fault in source.faults),
            only_fields=frozenset(repaired.fields) if repaired else None,
            left_out=account.counts(),
            kinds=preparation.kinds,
        )
        splits.append(Split(name, job, draft, estimate))
    return Plan(splits, account)


def _cuts(existing: Manifest | None) -> dict[int, list[int]]:
    cuts: dict[int, list[int]] = {}
    for shard in existing.image.shards if existing else ():
        cuts.setdefault(number_of(shard), []).append(shard.samples)
    return cuts


def _check_listing(source: Source, place: Place, skips: bool) -> None:
    if source.faults and not (skips and source.count):
        first, more = source.faults[0], len(source.faults) - 1
        rest = f" There {'is 1 more fault' if more == 1 else f'are {more:,} more faults'}." if more else ""
        remedy = "Mend the source, or pass --on-error skip." if source.count else "No sample is left."
        raise SampleError(f"{first.told(first.file)}.{rest} {remedy}")
    if not source.count:
        raise SourceError(f"{place} holds no sample.")


def _same_recipe(old: Manifest, options: Options, out: Place) -> Recipe:
    own = dataclasses.asdict(old.recipe) | {"input_range": source_range(old)}
    if old.recipe.channels == 3:
        own["subsampling"] = own["subsampling"] or "420"
    else:
        del own["subsampling"]
    for name, value in options.given().items():
        if name in own and name not in ("mean", "std") and own[name] != value:
            raise OptionError(
                f"{out} was made with {name} {own[name]}, not {value}, and --repair changes nothing. Use --overwrite."
            )
    return old.recipe
