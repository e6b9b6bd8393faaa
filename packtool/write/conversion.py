"""`packtool convert`, from start to end."""

import dataclasses
import functools
import hashlib
import os
import time
from collections.abc import Callable
from typing import Any, Protocol, overload

from packtool.errors import OptionError, PackError
from packtool.machine import usable_cores
from packtool.pack import Manifest
from packtool.pack.folders import packs_at
from packtool.pack.manifest import MANIFEST
from packtool.progress import bar
from packtool.sources.formats import AUTO, DATASET, FORMATS, checked_kind
from packtool.storage import PathLike
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.thread_limit import thread_limit_named
from packtool.write import running, summary
from packtool.write.commit.draft import with_shared_count
from packtool.write.commit.finishing import checked_manifests
from packtool.write.commit.target import Target, sound_manifest
from packtool.write.edit import appending, losses, siblings
from packtool.write.options import HOW_IT_RUNS, Options, checked, takes
from packtool.write.plan import forecast
from packtool.write.plan.jobs import Plan, plan, worker_count
from packtool.write.repair import repair


class _Convert(Protocol):
    @overload
    def __call__(self, kind: str, src: Any, out: PathLike, **options: Any) -> None: ...
    @overload
    def __call__(self, src: PathLike, out: PathLike, **options: Any) -> None: ...


def _with_an_optional_kind(function: Callable[..., None]) -> _Convert:
    @functools.wraps(function)
    def with_kind(*given: Any, **named: Any) -> None:
        if "kind" in named or len(given) + len(named.keys() & {"src", "out"}) != 2:
            return function(*given, **named)
        source = given[0] if given else named["src"]
        if given and isinstance(source, str) and source in (*FORMATS, DATASET) and not os.path.exists(source):
            raise OptionError(f"The source or OUT is missing, as in packtool.convert({source!r}, SRC, OUT).")
        return function(AUTO if isinstance(source, str | os.PathLike) else DATASET, *given, **named)

    return with_kind


@_with_an_optional_kind
@thread_limit_named()
def convert(kind: str, src: Any, out: PathLike, **options: Any) -> None:
    """The command `packtool convert [KIND] SRC OUT`. Each of its flags is a keyword: `--on-error` is `on_error`.

    The kind may be left out. With the kind `"dataset"`, `src` is any object with `len` and indexing. It prints what the
    command prints, unless `quiet=True`.
    """
    chosen, folder = checked(checked_kind(kind), options), place_of(out)
    if kind == DATASET:
        from packtool.sources.formats import dataset

        with dataset.opened(src, chosen, chosen.workers or usable_cores()) as source:
            _convert(kind, source, folder, chosen)
        return
    if kind == AUTO:
        from packtool.sources.recognising import kind_of

        kind, _keeps_archives_open = kind_of(
            place_of(src), chosen, lambda kind: takes(kind, chosen.given()), _kind_at(folder, chosen)
        )
        chosen = checked(kind, options)
        if not chosen.quiet:
            summary.say([f"The kind of source is {kind}."])
    _convert(kind, place_of(src), folder, chosen)


def _kind_at(out: Place, options: Options) -> str:
    """That of the pack which is to be appended to or repaired."""
    folders = packs_at(out).values() if (options.append or options.repair) and out.is_dir() else ()
    return next((manifest.origin.kind for manifest in map(sound_manifest, folders) if manifest), "")


def _convert(kind: str, source: Place, folder: Place, chosen: Options) -> None:
    if chosen.engine == "ray":  # its workers have other working folders
        source, folder = source.absolute(), folder.absolute()
    target = _target(kind, source, folder, chosen)
    if (chosen.append or chosen.repair) and not (folder.is_dir() and folder.entries()):
        raise _no_pack(folder, chosen)
    if chosen.dry_run:
        summary.say(_dry_run(kind, source, folder, chosen))
        return
    with target:
        if chosen.repair and target.has_pack:
            lines = repair(kind, source, target, chosen)
        elif chosen.append:
            if not target.has_pack:
                raise _no_pack(folder, chosen)
            lines = appending.append(kind, source, target, chosen)
        else:
            lines = _convert_anew(kind, source, target, chosen)
    if not chosen.quiet:
        summary.say(lines)


def _no_pack(out: Place, options: Options) -> PackError:
    flag = "--append" if options.append else "--repair"
    return PackError(f"{out} holds no pack, which {flag} needs. Check its name, or for a new pack, leave {flag} out.")


def _require_replaceable(out: Place, packs: dict[Place, Manifest | None], planned: Plan, options: Options) -> None:
    splits = [split.name for split in planned.splits]
    siblings.require_one_split(out, packs.get(out), splits)
    losses.require_consent(out, packs, {planned.report.lone_split, *splits}, options.discard)


def _dry_run(kind: str, source: Place, out: Place, options: Options) -> list[str]:
    folders = [folder for folder in packs_at(out).values() if (folder / MANIFEST).is_file()]
    if options.append:
        if not folders:
            raise _no_pack(out, options)
        return appending.dry_run(kind, source, out, options)
    planned = plan(kind, source, out, options, {}, functools.partial(bar, is_shown=not options.quiet))
    if options.overwrite:
        _require_replaceable(out, {folder: sound_manifest(folder) for folder in folders}, planned, options)
    expected = forecast.forecast(planned.splits, out, worker_count(options, source), options)
    return [*summary.report_lines(planned.report), *expected]


def _convert_anew(kind: str, source: Place, target: Target, options: Options) -> list[str]:
    start = time.monotonic()
    planned = plan(kind, source, target.out, options, {}, functools.partial(bar, is_shown=not options.quiet))
    _require_replaceable(target.out, target.packs(), planned, options)
    target.open_splits([split.name for split in planned.splits])
    running.make_shards(planned, target, options)
    committed = checked_manifests([split.draft for split in planned.splits], planned.options, planned.report)
    manifests = with_shared_count({each.origin.split: each for each in committed.values()}, source)
    packs = dict(zip(committed, manifests, strict=True))
    packs, shared = siblings.checked_as_splits(target, packs, options.duplicates)
    lines = summary.of_a_conversion(planned, list(packs.values()), shared, time.monotonic() - start)
    target.publish(packs)
    return lines


def _target(kind: str, source: Place, out: Place, options: Options) -> Target:
    names = (
        "like",
        "classes",
        *(["masks"] if os.path.exists(options.masks or "") else []),
        *([] if options.labels_are_a_key(kind) else ["labels"]),
    )
    paths = {name: getattr(options, name) for name in names}
    places = {name: place_of(path).absolute() for name, path in paths.items() if isinstance(path, str)}
    anywhere: dict[str, Any] = {name: str(place) for name, place in places.items()}
    spelled = dataclasses.replace(options, **anywhere)
    lasting = {name: value for name, value in spelled.given().items() if name not in HOW_IT_RUNS}
    identity = hashlib.sha256(ascii((kind, source.resolved(), lasting)).encode()).hexdigest()
    command = spelled.command(kind, str(source.absolute()), str(out.absolute()))
    if isinstance(options.classes, tuple) or kind == DATASET:
        command = "the same packtool.convert call"
    inputs = [source, *(place for name, place in places.items() if name != "like")]
    return Target(out, inputs, options.overwrite or options.repair, identity, command, options.append)
