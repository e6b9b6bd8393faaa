"""`--append` converts the samples that a pack lacks into new shards, and gives the pack new columns.

A sample is known by its name: its path inside the split, a record's key, or an array's row number. SRC may be the grown
source or only the new images, and each of its splits goes to that split's pack. A source that says it is `val` is
refused by a pack that is known to be `train`. A sample that the source lacks stays in the pack.

The pack remembers its options, except `--labels`, `--masks`, `--on-error`, `--on-doubt` and `--duplicates keep`. It
keeps its statistics, range, roles and mask values, and refuses a source without its objects' masks, keypoints or turned
boxes. New classes go last, so no index moves. In a mask, a new colour needs the longer list or table, and a new named
class `--classes`. A pack without `image_id` or `original_size` does not gain them.
"""

import collections
import time

from packtool.amounts import counted
from packtool.errors import PackError, PacktoolError, StorageError, some
from packtool.pack import description
from packtool.pack.edits import Edits, stored_count
from packtool.pack.folders import packs_at
from packtool.pack.pack import Pack
from packtool.sources.report import DoubtError
from packtool.storage.place import Place
from packtool.write import running, summary
from packtool.write.commit.finishing import checked_manifests
from packtool.write.commit.target import Target
from packtool.write.edit import duplicates, merging, siblings, successions
from packtool.write.edit.additions import Addition, Additions, plan_additions
from packtool.write.edit.revision import Revision, unpublished
from packtool.write.edit.selection import DONE
from packtool.write.edit.successions import Succession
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
        added = {
            each.folder: new for each in additions.each if each.split and (new := _converted(each.split, additions))
        }
        merge = _Merge(additions, added, options.changed)
        old = [pack.manifest for pack in packs.values()]
        beside = siblings.held_still(target, old, additions.classes.names)
        choice = options.duplicates or old[0].origin.options.get("duplicates")
        shared = duplicates.settle(merge.revisions.values(), choice, packs.values(), beside)
        manifests = {folder: each.finished() for folder, each in merge.revisions.items() if each.has_changed}
    except PacktoolError as error:
        if not isinstance(
            error, StorageError | DoubtError
        ):  # after which the same command goes on from the finished shards
            target.drop_new()
        raise
    target.publish(manifests, {folder: manifest for folder, manifest in found.items() if manifest})
    lines = [f"Appended {counted(sum(merge.counts.values()), 'sample')} in {time.monotonic() - start:.1f} s."]
    lines += summary.report_lines(additions.report)
    for each in additions.each:
        rows = each.rows
        if new := added.get(each.folder):
            rows = [("new", f"{merge.counts[each.folder]:,}"), *rows]
            if moved := sum(move.folder == each.folder for move in merge.moves):
                rows.append(("moved", f"{moved:,}, {DONE[options.changed or '']}"))
            rows += description.findings(new.manifest, with_source=False)
        if manifest := manifests.get(each.folder) or found.get(each.folder):
            lines += [description.headline(each.folder, manifest), *description.table(rows)]
    return lines + shared


def dry_run(kind: str, source: Place, out: Place, options: Options) -> list[str]:
    additions = plan_additions(
        kind, source, out, {name: Pack(each.path) for name, each in packs_at(out).items()}, options
    )
    lines = summary.report_lines(additions.report)
    for each in additions.each:
        new = ("new", f"{each.split.job.source.count if each.split else 0:,}")
        lines += [f"{each.folder}:", *description.table([new, *each.rows])]
    if not additions.plan.splits:
        return [*lines, "Nothing was written."]
    return [
        *lines,
        "To append:",
        *forecast.forecast(additions.plan.splits, out, jobs.worker_count(options, source), options),
    ]


def _converted(split: Split, additions: Additions) -> Pack | None:
    """The new shards, as a pack that is never published. None if every new sample was skipped."""
    receipts = [(each.samples, each.skipped) for each in split.draft.saved_receipts()]
    if not any(samples for samples, _ in receipts):
        names = [each.name for _, skipped in receipts for each in skipped]
        additions.report.note(f"{split.job.folder}: {len(names):,} skipped ({some(names)}), so nothing was appended.")
        return None
    return unpublished(
        split.job.folder, checked_manifests([split.draft], additions.options, additions.report)[split.job.folder]
    )


class _Merge:
    """Every split, with its new samples and without those that they replace. `counts` are of the new ones."""

    def __init__(self, additions: Additions, added: dict[Place, Pack], changed: str | None) -> None:
        self._packs = packs = {each.folder: each.pack for each in additions.each if each.pack}
        self.revisions = {folder: Revision(folder, pack) for folder, pack in packs.items()}
        self.counts: dict[Place, int] = {}
        self._report = additions.report
        self.moves = successions.moves(additions, added) if added else []
        if self.moves and not changed:
            raise successions.refusal(self.moves, packs, added)
        followed = self.moves if changed == "replace" else []
        taken = successions.by_name(additions.each, added) + followed
        self._replaced = collections.defaultdict[Place, set[int]](set)
        for each in taken:
            if not successions.is_of_a_dropped_sample(each, packs):
                self._replaced[each.old_folder].add(each.row)
        self._still_dropped = [each for each in followed if successions.is_of_a_dropped_sample(each, packs)]
        for each in self._still_dropped:  # the drop goes on under the new name
            self._replaced[each.old_folder].add(each.row)
        for addition in (each for each in additions.each if each.folder in added):
            unwanted = [each.sample for each in self.moves if each.folder == addition.folder and changed == "keep"]
            own = [each for each in taken if each.folder == addition.folder]
            self._add(addition, added[addition.folder], own, unwanted)
        names = additions.classes.names
        class_count = len(names or ()) or max(each.pack.manifest.class_count for each in self.revisions.values())
        has_changed = any(each.has_changed for each in self.revisions.values())
        for folder, revision in self.revisions.items() if has_changed else ():
            revision.drop(self._replaced[folder], "replaced")
            revision.set_classes(names, class_count)

    def _add(self, addition: Addition, new: Pack, taken: list[Succession], unwanted: list[int]) -> None:
        """The `unwanted` samples are in the new shards already, so they come in and are dropped."""
        folder, old = addition.folder, addition.pack
        dropped = [each.sample for each in self._still_dropped if each.folder == folder]
        self.counts[folder] = count = new.samples - len(unwanted) - len(dropped)
        if not count and not (old and dropped):
            return
        if old and addition.selection:
            merging.note_other_ids(old, new, self._replaced[folder], unwanted + dropped, self._report)
            replaces = {each.sample: each.row for each in taken if each.old_folder == folder}
            self.revisions[folder].append(new, count, addition.selection.has_whole_source, replaces)
        else:  # no one conversion has these classes in this order, so --repair must not try one
            self.revisions[folder] = Revision(folder, new, is_new=True)
            self.revisions[folder].edits = Edits(appended=count)
        first_row, labels = stored_count(old) if old else 0, successions.inherited_labels(taken, self._packs, new)
        self.revisions[folder].relabel({first_row + sample: label for sample, label in labels.items()})
        self.revisions[folder].drop([first_row + sample for sample in dropped])
        self._replaced[folder].update(first_row + sample for sample in unwanted)
