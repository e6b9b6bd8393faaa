"""`packtool convert`, from start to end."""

import dataclasses
import functools
import hashlib
import time
from collections.abc import Callable
from typing import Any, ParamSpec

from packtool.errors import OptionError, thread_limit_named, warn
from packtool.pack.finding import packs_at
from packtool.pack.manifest import MANIFEST
from packtool.progress import bar
from packtool.sources.kinds import KINDS, checked_kind
from packtool.storage import PathLike
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.write import report, running
from packtool.write.commit import cautions
from packtool.write.commit.draft import commit, with_shared_count
from packtool.write.commit.target import Target
from packtool.write.edit import appending
from packtool.write.options import HOW_IT_RUNS, Options, checked
from packtool.write.plan import forecast
from packtool.write.plan.jobs import plan, worker_count
from packtool.write.repair import repair

Arguments = ParamSpec("Arguments")


def _naming_a_forgotten_kind(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Python would only say that `out` is missing."""

    @functools.wraps(function)
    def checking(*given: Arguments.args, **named: Arguments.kwargs) -> None:
        if given and len(given) + len(named.keys() & {"src", "out"}) == 2 and str(given[0]) not in KINDS:
            raise OptionError(
                f'The kind of source comes first, as in packtool.convert("folder", {str(given[0])!r}, OUT). '
                f"The kinds are {', '.join(KINDS)}."
            )
        function(*given, **named)

    return checking


@_naming_a_forgotten_kind
@thread_limit_named()
def convert(kind: str, src: PathLike, out: PathLike, **options: Any) -> None:
    """The command `packtool convert KIND SRC OUT`. Each of its flags is a keyword: --on-error is `on_error`.

    It prints what the command prints, unless `quiet=True`. docs/converting.md lists the options.
    """
    chosen, source, folder = checked(checked_kind(kind), options), place_of(src), place_of(out)
    if chosen.engine == "ray":  # its workers have other working folders
        source, folder = source.absolute(), folder.absolute()
    target = _target(kind, source, folder, chosen)
    if chosen.dry_run:
        report.say(_dry_run(kind, source, folder, chosen))
        return
    with target:
        if chosen.repair and target.has_pack:
            lines = repair(kind, source, target, chosen)
        elif chosen.append and target.has_pack:
            lines = appending.append(kind, source, target, chosen)
        else:
            lines = _convert_anew(kind, source, target, chosen)
    if not chosen.quiet:
        report.say(lines)


def _dry_run(kind: str, source: Place, out: Place, options: Options) -> list[str]:
    if options.append and any((folder / MANIFEST).is_file() for folder in packs_at(out).values()):
        return appending.dry_run(kind, source, out, options)
    splits, account = plan(kind, source, out, options, {}, functools.partial(bar, is_shown=not options.quiet))
    return [*report.account_lines(account), *forecast.forecast(splits, out, worker_count(options, source), options)]


def _convert_anew(kind: str, source: Place, target: Target, options: Options) -> list[str]:
    start = time.monotonic()
    for folder in (folder for folder, old in target.packs().items() if old and old.edits):
        warn(f"{folder} was appended to or relabelled. The pack that replaces it has only what this source has.")
    planned = plan(kind, source, target.out, options, {}, functools.partial(bar, is_shown=not options.quiet))
    target.open_splits([split.name for split in planned.splits])
    running.make_shards(planned, target, options)
    manifests = with_shared_count({split.name: commit(split.draft) for split in planned.splits}, source)
    cautions.require_boxes(source, manifests[0])
    lines = report.summary(planned, manifests, time.monotonic() - start)
    packs = {split.job.folder: manifest for split, manifest in zip(planned.splits, manifests, strict=True)}
    target.publish(packs)
    for folder, manifest in packs.items():
        cautions.of_pack(folder, manifest, options)
    return [f"{target.out} held no pack to append to, so it gets a new one.", *lines] if options.append else lines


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
    return Target(out, inputs, options.overwrite or options.repair, identity, command, options.append)
