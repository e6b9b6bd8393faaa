"""--append: converts the samples whose names a pack lacks into new shards, and gives the pack new columns."""

import dataclasses
import time

import numpy as np

from packtool.amounts import counted
from packtool.errors import PackError, SourceError, printable, some, warn
from packtool.pack import Manifest, describe
from packtool.pack.edits import Edits, edits_of
from packtool.pack.encoding import encode
from packtool.pack.finding import packs_at
from packtool.pack.opened import Pack
from packtool.pack.samples import digests_of
from packtool.storage.place import Place
from packtool.write import report, running
from packtool.write.commit import cautions
from packtool.write.commit.draft import commit
from packtool.write.commit.target import Target
from packtool.write.edit import merging, rewriting
from packtool.write.edit.additions import Additions, plan_additions
from packtool.write.options import Options
from packtool.write.plan import forecast, jobs
from packtool.write.plan.jobs import Split


def append(kind: str, source: Place, target: Target, options: Options) -> list[str]:
    start, found = time.monotonic(), target.packs()
    if damaged := [folder for folder, manifest in found.items() if manifest is None]:
        raise PackError(f"{damaged[0]} has lost its manifest, so nothing can be appended. Use --repair first.")
    packs = {"" if folder == target.out else folder.name: Pack(folder.path) for folder in found}
    additions = plan_additions(kind, source, target.out, packs, options)
    target.open_splits([split.name for split in additions.plan.splits])
    if additions.plan.splits:
        running.make_shards(additions.plan, target, options)
    try:
        added = {each.folder: new for each in additions.each if each.split and (new := _converted(each.split))}
        manifests = _manifests(additions, added) if added else {}
        for new in added.values():
            _warn_of_copies(new, [*packs.values(), *(each for each in added.values() if each is not new)])
    except (SourceError, PackError):
        target.drop_new()
        raise
    target.publish(manifests, {folder: manifest for folder, manifest in found.items() if manifest})
    count = sum(new.samples for new in added.values())
    lines = [f"Appended {counted(count, 'sample')} in {time.monotonic() - start:.1f} s."]
    lines += report.account_lines(additions.account)
    for each in additions.each:
        if each.folder in added:
            cautions.of_pack(each.folder, added[each.folder].manifest, options)
            each.rows[:0] = [("new", f"{added[each.folder].samples:,}")]
            each.rows += describe.findings(added[each.folder].manifest, with_source=False)
        if manifest := manifests.get(each.folder) or found.get(each.folder):
            lines += [describe.headline(each.folder, manifest), *describe.table(each.rows)]
    return lines


def dry_run(kind: str, source: Place, out: Place, options: Options) -> list[str]:
    additions = plan_additions(
        kind, source, out, {name: Pack(each.path) for name, each in packs_at(out).items()}, options
    )
    lines = report.account_lines(additions.account)
    for each in additions.each:
        new = ("new", f"{each.split.job.source.count if each.split else 0:,}")
        lines += [f"{each.folder}:", *describe.table([new, *each.rows])]
    if not additions.plan.splits:
        return [*lines, "Nothing was written."]
    return [
        *lines,
        "To append:",
        *forecast.forecast(additions.plan.splits, out, jobs.worker_count(options, source), options),
    ]


def _converted(split: Split) -> Pack | None:
    """The new shards, as a pack that is never published. None if every new sample was skipped."""
    receipts = [(each.samples, each.skipped) for each in split.draft.saved_receipts()]
    if not any(samples for samples, _ in receipts):
        names = [each.name for _, skipped in receipts for each in skipped]
        warn(f"{split.job.folder}: {len(names):,} skipped ({some(names)}), so nothing was appended.")
        return None
    return Pack(split.job.folder.path, manifest_bytes=encode(commit(split.draft)))


def _manifests(additions: Additions, added: dict[Place, Pack]) -> dict[Place, Manifest]:
    """Of the splits that change. All get the same classes."""
    names = additions.classes.names
    packs = [*added.values(), *(each.pack for each in additions.each if each.pack)]
    count, manifests = len(names or ()) or max(pack.manifest.class_count for pack in packs), {}

    def with_classes(manifest: Manifest) -> Manifest:
        return dataclasses.replace(manifest, classes=names, class_count=count) if manifest.class_count else manifest

    for each in additions.each:
        old, new = each.pack, added.get(each.folder)
        if old is None:
            if new:  # no one conversion has these classes in this order, so --repair must not try one
                edits = Edits(appended=new.samples)
                manifests[each.folder] = rewriting.finished(each.folder, new, with_classes(new.manifest), edits)
        elif new or with_classes(old.manifest) != old.manifest:
            edits, manifest = edits_of(each.folder, old.manifest), old.manifest
            if new:
                manifest = merging.merged(each.folder, old, new, each.has_whole_source)
                origins = (*edits.origins, new.manifest.origin)
                edits = dataclasses.replace(edits, appended=edits.appended + new.samples, origins=origins)
            manifests[each.folder] = rewriting.finished(each.folder, old, with_classes(manifest), edits)
    return manifests


def _warn_of_copies(new: Pack, others: list[Pack]) -> None:
    """An image that was moved to another class has a new name, and one that was moved to another split is new there."""
    for other in others:
        _, own, added = np.intersect1d(digests_of(other), digests_of(new), return_indices=True)
        if len(added):
            example = f"{printable(new.column('name')[added[0]])} = {printable(other.column('name')[own[0]])}"
            where = "that it had already" if str(other) == str(new) else f"that {other} has too, which is a leak"
            warn(
                f"{new} gets {counted(len(added), 'image')} {where}, as in {example}. If they were moved, take the "
                "old ones out with packtool relabel --drop."
            )
