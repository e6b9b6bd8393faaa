"""`--repair`, added to the command that made a pack, rebuilds only its damaged files.

If the manifest or a pack-wide column is lost, it reads the whole source again. An edited pack has a spare copy of
those, and needs one run for each source that a damaged shard came from. A source or options that give other files are
refused. That includes a source which an earlier release misread: `verify --source` shows the difference, and
`--overwrite` mends it.
"""

# A file's name carries its checksum, so a rebuilt one is the very file that was lost, or of no use.

import dataclasses
import functools
import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from packtool.errors import SampleError, SourceError
from packtool.pack import Manifest, Shard, damage, older
from packtool.pack.encoding import layout
from packtool.pack.manifest import DATA_FILE, MANIFEST, MAX_MANIFEST_BYTES
from packtool.progress import bar
from packtool.sources.report import Report
from packtool.storage import File
from packtool.storage.place import Place
from packtool.write import running
from packtool.write.commit.draft import Draft, commit, with_shared_count
from packtool.write.commit.naming import with_named_classes
from packtool.write.commit.target import Target
from packtool.write.convert.shards import Task, number_of
from packtool.write.edit import mending
from packtool.write.options import Options, takes
from packtool.write.plan.choices import as_recorded, with_recorded
from packtool.write.plan.jobs import Bar, Plan, Split, plan, worker_count


class NotTheSameError(SourceError):
    """What was rebuilt is not what was lost."""


def repair(kind: str, source: Place, target: Target, options: Options) -> list[str]:
    """A pack that was appended to or relabelled is mended sample by sample. Any other is converted again, in part,
    which is quicker, unless its source has gained, lost or reordered samples."""
    packs = target.packs()
    edited = [folder for folder, each in packs.items() if mending.is_edited(each, target.found[folder])]
    mended = {folder: mending.mend(kind, source, folder, target, options) for folder in edited}
    manifests, lines = {folder: each.manifest for folder, each in mended.items()}, [m.told for m in mended.values()]
    others = {folder: each for folder, each in packs.items() if folder not in mended}
    if edited and all(each and not any(damage.of_files(at, each.files(), int)) for at, each in others.items()):
        lines += [f"{folder}: nothing was damaged." for folder in others]  # and the source need not be theirs
        manifests |= {folder: each for folder, each in others.items() if each}
    else:
        try:
            rebuilt, more = _convert_again(kind, source, target, options, others, manifests)
        except (NotTheSameError, SampleError):
            if not all(each and not any(damage.of_files(at, each.column_files(), int)) for at, each in others.items()):
                raise
            by_name = {folder: mending.mend(kind, source, folder, target, options) for folder in others}
            rebuilt, more = (
                {folder: each.manifest for folder, each in by_name.items()},
                [m.told for m in by_name.values()],
            )
            mended |= by_name
        manifests, lines = manifests | rebuilt, lines + more
    _publish(target, manifests, packs)
    if faults := [fault for each in mended.values() for fault in each.faults]:
        raise SourceError("\n".join([*faults, *(each.told for each in mended.values() if each.rebuilt)]))
    return lines


def _publish(target: Target, manifests: dict[Place, Manifest], before: dict[Place, Manifest | None]) -> None:
    """A sound manifest keeps its content, and so its digest, which a Reader's saved state names."""
    sound = {folder: each for folder, each in manifests.items() if each == before.get(folder)}
    for folder in filter(damage.is_manifest_altered, sound):
        (folder / MANIFEST).write(layout(json.loads((folder / MANIFEST).read_small(MAX_MANIFEST_BYTES))))
    target.publish({folder: each for folder, each in manifests.items() if folder not in sound}, sound)


def _convert_again(
    kind: str, source: Place, target: Target, options: Options, packs: dict[Place, Manifest | None],
    mended: dict[Place, Manifest],
) -> tuple[dict[Place, Manifest], list[str]]:  # fmt: skip
    """A manifest does not say all that an earlier release did otherwise, so its ways are tried too."""
    existing = {"" if folder == target.out else folder.name: each for folder, each in packs.items() if each}
    if (old := next(iter(existing.values()), None)) and old.origin.kind == kind:
        options = with_recorded(kind, options, as_recorded(kind, old.origin))
    bars, ways = functools.partial(bar, is_shown=not options.quiet), [(options, None)]
    while True:
        chosen, store = ways.pop(0)
        planned = plan(kind, source, target.out, chosen, existing, bars, store)
        try:
            return _rebuilt(planned, packs, mended, target, chosen, worker_count(options, source))
        except NotTheSameError:
            if (chosen, store) == (options, None):
                ways = _earlier_ways(options, planned.splits[0], lacks_a_manifest=None in packs.values())
            if not ways:
                raise


def _earlier_ways(options: Options, split: Split, lacks_a_manifest: bool) -> list[Any]:
    choices, given = [options], options.given()
    for more in older.possible_options() if lacks_a_manifest else ():
        if takes(split.draft.origin.kind, more) and not more.keys() <= given.keys():
            choices.append(dataclasses.replace(options, **(more | given)))
    return list(itertools.product(choices, older.possible_stores(split.draft.recipe)))[1:]


def _rebuilt(
    planned: Plan, packs: dict[Place, Manifest | None], mended: dict[Place, Manifest], target: Target,
    options: Options, workers: int,
) -> tuple[dict[Place, Manifest], list[str]]:  # fmt: skip
    bars = functools.partial(bar, is_shown=not options.quiet)
    splits, report = planned.splits, planned.report
    folders = {split.job.folder for split in splits}
    if others := [folder for folder in packs if folder not in folders and data_files(target.found[folder])]:
        raise NotTheSameError(f"{others[0]} can't be repaired: the source has no such split.")
    target.open_splits([split.name for split in splits])
    repairs = {
        split.job.folder: _survey(split, packs.get(split.job.folder), target.found.get(split.job.folder, []), bars)
        for split in splits
        if split.job.folder not in mended
    }
    try:
        running.run([task for each in repairs.values() for task in each.tasks()], 0, options, target.out, workers)
        whole = with_named_classes([each.split.draft for each in repairs.values() if each.is_whole], report)
        drafts = {draft.folder: draft for draft in whole}
        found = mended | {folder: each.rebuilt(drafts.get(folder), report) for folder, each in repairs.items()}
        shared = with_shared_count({split.name: found[split.job.folder] for split in splits}, target.out)
        manifests = {
            each.job.folder: one for each, one in zip(splits, shared, strict=True) if each.job.folder in repairs
        }
        for folder, each in repairs.items():
            each.check(manifests[folder])
    except BaseException:
        target.drop_new(spared={file.name for each in mended.values() for file in each.files()})
        raise
    return manifests, [_told(each) for each in repairs.values()]


def data_files(names: list[str]) -> list[str]:
    return list(filter(DATA_FILE.fullmatch, names))


@dataclass(frozen=True)
class Repair:
    """`is_whole` says that a column or the manifest is lost, and only reading the whole split brings those back."""

    split: Split
    manifest: Manifest | None
    damaged: list[File]
    is_whole: bool
    survivors: list[str]  # with no manifest, their names are all that a rebuilt pack can be checked against

    def _shards(self) -> tuple[Shard, ...]:
        return self.manifest.image.shards if self.manifest else ()

    def tasks(self) -> list[Task]:
        numbers = (
            range(self.split.job.shard_count)
            if self.is_whole
            else sorted({number_of(shard) for shard in self._shards() if shard.file in self.damaged})
        )
        return [(self.split.job, number) for number in numbers if number < self.split.job.shard_count]

    def rebuilt(self, draft: Draft | None, report: Report) -> Manifest:
        """The pack's manifest, once the tasks have run. A repair that `is_whole` has a draft."""
        if self.manifest and not draft:
            return self.manifest
        rebuilt = commit(draft or self.split.draft, report)
        if not self.manifest:
            return older.as_its_files_were(rebuilt, self.survivors)
        rebuilt = older.with_types_of(rebuilt, self.manifest)
        # Counts and reasons only describe the source. A new README there, or a new wording here, is no other pack.
        if _skipped_names(self.manifest) == _skipped_names(rebuilt):
            return dataclasses.replace(rebuilt, counts=self.manifest.counts, skipped=self.manifest.skipped)
        return rebuilt

    def check(self, rebuilt: Manifest) -> None:
        folder = self.split.job.folder
        is_same = (
            rebuilt == self.manifest if self.manifest else {*self.survivors} <= {file.name for file in rebuilt.files()}
        )
        if not is_same or any(damage.of_file(folder, file) for file in self.damaged):
            raise NotTheSameError(
                f"{folder} can't be repaired: the source or the options are not the ones that it was made from. "
                "Repeat the first command with --repair, or convert anew with --overwrite."
            )


def _skipped_names(manifest: Manifest) -> list[str]:
    return [each.name for each in manifest.skipped]


def _survey(split: Split, manifest: Manifest | None, names: list[str], bars: Bar) -> Repair:
    if manifest is None:
        is_cut_up = any(re.match(r"image-\d{5,}-[a-z]+-", name) for name in names)
        if not is_cut_up and not split.draft.is_streamed:
            whole = {number: [split.job.samples_per_shard] for number in range(split.job.shard_count)}
            split = dataclasses.replace(split, job=dataclasses.replace(split.job, cuts=whole))
        return Repair(split, None, [], True, data_files(names))
    with bars("checking", sum(file.bytes for file in manifest.files())) as progress:
        damaged = [file for file, _ in damage.of_files(split.job.folder, manifest.files(), progress)]
    return Repair(split, manifest, damaged, any(file in damaged for file in manifest.column_files()), [])


def _told(repair: Repair) -> str:
    names = [file.name for file in repair.damaged] if repair.manifest else [MANIFEST]
    return f"{repair.split.job.folder}: " + (f"rebuilt {', '.join(names)}." if names else "nothing was damaged.")
