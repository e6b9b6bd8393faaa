"""`packtool convert`, from start to end."""

import contextlib
import dataclasses
import functools
import hashlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from packtool.amounts import counted
from packtool.errors import (
    SourceError,
    StorageError,
    one_of,
    printable,
    thread_limit_named,
    warn,
)
from packtool.pack import Manifest, describe
from packtool.progress import bar
from packtool.sources.account import Account
from packtool.sources.base import SourceChangedError
from packtool.sources.kinds import KINDS
from packtool.storage import PathLike
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.stores.jpeg import WITHOUT_MARKERS
from packtool.write import repair
from packtool.write.commit import cautions
from packtool.write.commit.draft import commit
from packtool.write.commit.target import Target
from packtool.write.convert import processes
from packtool.write.convert.receipt import RECEIPT_FILE, load_receipt
from packtool.write.convert.shards import Task
from packtool.write.options import HOW_IT_RUNS, Options, checked
from packtool.write.plan import forecast
from packtool.write.plan.jobs import Plan, Split, plan, worker_count


@thread_limit_named()
def convert(kind: str, src: PathLike, out: PathLike, **options: Any) -> None:
    """The command `packtool convert KIND SRC OUT`. Each of its flags is a keyword: --on-error is `on_error`.

    It prints what the command prints, unless `quiet=True`. docs/converting.md lists the options.
    """
    chosen = checked(one_of("The kind of source", kind, KINDS), options)
    source, folder, start = place_of(src), place_of(out), time.monotonic()
    if chosen.engine == "ray":  # its workers have other working folders
        source, folder = source.absolute(), folder.absolute()
    target = _target(kind, source, folder, chosen)
    bars = functools.partial(bar, is_shown=not chosen.quiet)
    workers = worker_count(chosen, source)
    if chosen.dry_run:
        splits, account = plan(kind, source, folder, chosen, {}, bars)
        _say([*_account(account), *forecast.forecast(splits, folder, workers, chosen)])
        return
    with target:
        is_repair = chosen.repair and target.has_pack
        existing = repair.manifests_in(target) if is_repair else {}
        planning = functools.partial(plan, kind, source, folder, chosen, existing, bars)
        splits, account = planned = planning()
        target.open_splits([split.name for split in splits])
        if is_repair:
            try:
                manifests, lines = _repair(splits, existing, target, chosen, workers)
            except repair.NotTheSameError:
                if splits[0].draft.recipe.store != "jpeg":
                    raise
                splits = planning(WITHOUT_MARKERS).splits  # a manifest does not say whether its JPEGs have them
                manifests, lines = _repair(splits, existing, target, chosen, workers)
        else:
            with _source_at_rest(planned):
                _convert(splits, target, chosen, workers)
            manifests = _with_shared_count(splits, [commit(split.draft) for split in splits], source)
            cautions.require_boxes(source, manifests[0])
            lines = _summary(planned, manifests, time.monotonic() - start)
        target.publish({split.job.folder: manifest for split, manifest in zip(splits, manifests, strict=True)})
    for split, manifest in zip(splits, manifests, strict=True) if not is_repair else ():
        cautions.of_pack(split.job.folder, manifest, chosen)
    if not chosen.quiet:
        _say(lines)


@contextlib.contextmanager
def _source_at_rest(planned: Plan) -> Iterator[None]:
    """Checks the source after the work. If the work fails and the source has changed, that is the cause to report."""
    try:
        yield
    except SourceChangedError:
        raise
    except (SourceError, StorageError):
        with contextlib.suppress(StorageError):
            planned.account.check_unchanged()
        raise
    planned.account.check_unchanged()
    for job in (split.job for split in planned.splits):
        for number in range(job.shard_count):
            if (receipt := load_receipt(job.folder, number)) and receipt.key != job.key(number):
                raise SourceChangedError(f"A file of {planned.account.source}")


def _say(lines: list[str]) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def _target(kind: str, source: Place, out: Place, options: Options) -> Target:
    paths = {name: getattr(options, name) for name in ("like", "classes", *(["labels"] if kind != "hdf5" else []))}
    places = {name: place_of(path).absolute() for name, path in paths.items() if isinstance(path, str)}
    anywhere: dict[str, Any] = {name: str(place) for name, place in places.items()}
    spelled = dataclasses.replace(options, **anywhere)
    lasting = {name: value for name, value in spelled.given().items() if name not in HOW_IT_RUNS}
    identity = hashlib.sha256(ascii((kind, source.resolved(), lasting)).encode()).hexdigest()
    command = spelled.command(kind, str(source.absolute()), str(out.absolute()))
    if isinstance(options.classes, tuple):
        command = "the same packtool.convert call"
    inputs = [source, *(place for name, place in places.items() if name != "like")]
    return Target(out, inputs, options.overwrite or options.repair, identity, command)


def _convert(splits: list[Split], target: Target, options: Options, workers: int) -> None:
    """Make the shards that no earlier run has finished."""
    done, stale = {}, 0
    for job in (split.job for split in splits):
        names = [each.name for each in job.folder.entries()] if job.folder.is_dir() else []
        numbers = [int(name[8:-4]) for name in names if RECEIPT_FILE.fullmatch(name)]
        done[job.folder] = {number for number in numbers if number < job.shard_count and job.is_done(number)}
        stale += len(numbers) - len(done[job.folder])
    if stale:
        warn(
            f"{target.out}: the source or the options have changed since an earlier run, so {counted(stale, 'shard')} "
            "of that run will be made again."
        )
    target.drop_unused(done)
    tasks = [
        (each.job, number)
        for each in splits
        for number in range(each.job.shard_count)
        if number not in done[each.job.folder]
    ]
    forecast.check_disk(
        splits, [1 - len(done[each.job.folder]) / each.job.shard_count for each in splits], target.out, workers
    )
    finished = sum(len(each.job.positions(number)) for each in splits for number in done[each.job.folder])
    _run(tasks, finished, options, target.out, workers)


def _repair(
    splits: list[Split], existing: dict[str, Manifest], target: Target, options: Options, workers: int
) -> tuple[list[Manifest], list[str]]:
    bars = functools.partial(bar, is_shown=not options.quiet)
    folders = {split.job.folder for split in splits}
    if others := [
        folder for folder, names in target.found.items() if repair.data_files(names) and folder not in folders
    ]:
        raise SourceError(f"{others[0]} can't be repaired: the source has no such split.")
    repairs = [
        repair.survey(each, existing.get(each.name), target.found.get(each.job.folder, []), bars) for each in splits
    ]
    try:
        _run([task for each in repairs for task in each.tasks()], 0, options, target.out, workers)
        manifests = _with_shared_count(splits, [each.rebuilt() for each in repairs], target.out)
        for each, manifest in zip(repairs, manifests, strict=True):
            each.check(manifest)
    except BaseException:
        target.drop_new()
        raise
    return manifests, [repair.told(each) for each in repairs]


def _run(tasks: list[Task], finished: int, options: Options, out: Place, workers: int) -> None:
    if not tasks:
        return
    total = finished + sum(len(job.positions(number)) for job, number in tasks)
    with bar("converting", total, finished, is_shown=not options.quiet) as progress:
        if options.engine == "ray":
            from packtool.write.convert import cluster

            cluster.run(tasks, out, options.address, options.workers, progress)
        else:
            processes.run(tasks, workers, progress)


def _with_shared_count(splits: list[Split], manifests: list[Manifest], source: Place) -> list[Manifest]:
    """Where labels are bare numbers, only now is it known how many classes the training split has."""
    count = manifests[0].class_count
    for at, (split, manifest) in enumerate(zip(splits, manifests, strict=True)):
        if count and manifest.class_count and manifest.classes is None:
            if manifest.class_count > count:
                raise SourceError(
                    f"{source}, split {printable(split.name)}: it has the label {manifest.class_count - 1}, and the "
                    f"training split's go up to {count - 1}. Remove those samples, or list every class with --classes."
                )
            manifests[at] = dataclasses.replace(manifest, class_count=count)
    return manifests


def _account(account: Account) -> list[str]:
    """What was guessed of the source, and left out of it."""
    order = ("layout", "splits", "labels", "fields", "boxes", "classes")
    rows = [
        ("" if at else topic, text) for topic in order for at, text in enumerate(account.guesses.get(topic, [])[:12])
    ]
    rows += describe.left_out_rows(describe.left_out_of_source(account.counts()))
    return [f"{account.source} is read as:", *describe.table(rows)] if rows else []


def _summary(planned: Plan, manifests: list[Manifest], seconds: float) -> list[str]:
    splits, samples = planned.splits, sum(manifest.samples for manifest in manifests)
    lines = [
        f"Converted {counted(samples, 'sample')} in {seconds:.1f} s ({samples / max(seconds, 1e-3):,.0f} a second).",
        *_account(planned.account),
    ]
    for split, manifest in zip(splits, manifests, strict=True):
        rows = [
            describe.reader_size(manifest.recipe, manifest.image.size),
            *describe.findings(manifest, with_source=False),
        ]
        lines += [describe.headline(split.job.folder, manifest), *describe.table(rows)]
    lines += ["", describe.normalisation(manifests[0]), "", "Read it with:"]
    return [
        *lines,
        *(f"  {describe.reader_line(split.job.folder, each)}" for split, each in zip(splits, manifests, strict=True)),
    ]
