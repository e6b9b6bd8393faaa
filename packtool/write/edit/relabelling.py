"""`packtool relabel` corrects labels and drops samples by writing new columns. No shard is touched.

TABLE is any label table, with names such as `cat/7.png`, or `val/cat/7.png` for a folder of splits, or with a column
called `index`. A label is a class's name, or else its index. An unknown name is an error, and so is an unknown class
without `--new-classes`. Boxes, masks and other fields can't be corrected.

A drop renumbers the later samples, and leaves the pixels unread in their shard. So a table of indices is refused if it
is older than a drop, or repeats a correction from before it. A name stays good, unless it has gone to another image
since. `--append` brings a dropped name back only once its image has changed.
"""

import dataclasses
import shlex
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.errors import OptionError, PackError, PacktoolError, printable, some, warn
from packtool.pack import Manifest, description
from packtool.pack.edits import Edits, edits_of, rows_of
from packtool.pack.folders import manifest_at, packs_at
from packtool.pack.pack import Pack
from packtool.storage.place import Place
from packtool.write.commit.target import Target
from packtool.write.edit import siblings
from packtool.write.edit.classes import known_classes
from packtool.write.edit.corrections import ClassList, Corrections, read_corrections
from packtool.write.edit.drop_lists import Drops, read_drops
from packtool.write.edit.naming import SampleNames
from packtool.write.edit.revision import Revision
from packtool.write.edit.stale_indices import require_current_indices


@dataclasses.dataclass(frozen=True)
class Request:
    """The command's arguments."""

    out: Place
    table: Place | None
    drop_list: Place | None
    label_column: str | None = None
    new_classes: bool = False
    dry_run: bool = False


@dataclasses.dataclass(frozen=True)
class Change:
    """Of one pack, by the samples' indices."""

    folder: Place
    pack: Pack
    edits: Edits
    labels: dict[int, Any]
    dropped: dict[int, str]  # with the reason, if the list gave one
    indexed: list[int]  # the samples that the table named by their indices


def relabel(request: Request) -> list[str]:
    """Gives the lines to print. Everything is read and checked before anything is written."""
    if not request.table and not request.drop_list:
        raise OptionError("Give a TABLE of corrected labels, or --drop LIST, or both.")
    if not request.table and (request.label_column or request.new_classes):
        raise OptionError("--label-column and --new-classes need a TABLE.")
    folders = packs_at(request.out)
    packs = {split: Pack(folder.path) for split, folder in folders.items()}
    edits = {split: edits_of(folders[split], pack.manifest) for split, pack in packs.items()}
    names, known = SampleNames(packs, edits), known_classes(request.out, [pack.manifest for pack in packs.values()])
    count = known.count or max(pack.manifest.class_count for pack in packs.values())
    classes = ClassList(known.names, count, request.new_classes)
    corrections, drops = Corrections(), Drops()
    if request.table:
        corrections = read_corrections(request.table, packs, names, classes, request.label_column)
    if request.table and corrections.is_by_index:
        (split,) = packs
        require_current_indices(request.table, corrections, folders[split], packs[split], edits[split])
    if request.drop_list:
        drops = read_drops(request.drop_list, packs, edits, names)
    changes = [_change(split, folders[split], pack, edits[split], corrections, drops) for split, pack in packs.items()]
    _warn_of_copies_with_other_labels(packs, corrections, drops)
    lines = _report(request, corrections, drops, (classes.names or ())[count:])
    for change in changes:
        lines += _told(change, classes)
    if request.dry_run:
        return [*lines, "Nothing was written."]
    return lines + _publish(request.out, changes, classes, has_grown=classes.count > count)


def _change(split: str, folder: Place, pack: Pack, edits: Edits, corrections: Corrections, drops: Drops) -> Change:
    dropped = {index: reason for (own, index), reason in sorted(drops.reasons.items()) if own == split}
    if len(dropped) == pack.samples:
        raise PacktoolError(f"That would drop every sample of {pack}, so nothing was changed.")
    labels = {
        index: label
        for (own, index), label in sorted(corrections.labels.items(), key=lambda item: item[0])
        if own == split and index not in dropped and not _is_same(label, pack.column("label")[index])
    }
    indexed = sorted(index for _, index in corrections.labels) if corrections.is_by_index else []
    return Change(folder, pack, edits, labels, dropped, indexed)


def _is_same(one: Any, other: Any) -> bool:
    return np.array_equal(one, other, equal_nan=True)


def _warn_of_copies_with_other_labels(packs: dict[str, Pack], corrections: Corrections, drops: Drops) -> None:
    doubtful = []
    for group in drops.groups:
        pack = packs[group[0][0]]
        if "label" in pack.manifest.fields and group[0] not in drops.reasons and group[0] not in corrections.labels:
            first, *others = (corrections.labels.get(each, pack.column("label")[each[1]]) for each in group)
            doubtful += [] if all(_is_same(first, each) for each in others) else [pack.column("name")[group[0][1]]]
    if doubtful:
        warn(
            f"In {counted(len(doubtful), 'group')} of equal images the labels differ, and the first is kept with its "
            f"own: {some(doubtful, 10)}. If that is the wrong one, correct it with a TABLE."
        )


def _report(request: Request, corrections: Corrections, drops: Drops, new_classes: tuple[str, ...]) -> list[str]:
    lines = []
    if request.table:
        unused = f" Left out: {some(corrections.unused, 20)}." if corrections.unused else ""
        rows = counted(len(corrections.labels), "sample")
        lines.append(f"{request.table} has labels for {rows}, in the column {corrections.used}.{unused}")
    if new_classes:
        lines.append(f"New classes, numbered last: {some(new_classes, 100)}.")
    if earlier := corrections.of_dropped + drops.of_dropped:
        lines.append(f"Passed over: {counted(earlier, 'name')} of samples that were dropped earlier.")
    return lines


def _shown(label: Any, classes: ClassList) -> str:
    values = np.asarray(label)
    if values.dtype.kind == "f":
        return ", ".join(f"{each:g}" for each in values.ravel().tolist())
    names = classes.names or ()
    return ", ".join(names[each] if 0 <= each < len(names) else str(each) for each in values.ravel().tolist()) or "none"


def _told(change: Change, classes: ClassList) -> list[str]:
    """Every change is listed, since this is the only record of the old labels."""
    names = change.pack.column("name")
    rows = [
        (
            "relabelled",
            f"{names[index]}: {_shown(change.pack.column('label')[index], classes)} -> {_shown(label, classes)}",
        )
        for index, label in change.labels.items()
    ]
    rows += [("dropped", names[index] + (reason and f", which {reason}")) for index, reason in change.dropped.items()]
    heading = f"{change.folder}: {len(change.labels):,} relabelled, {len(change.dropped):,} dropped"
    return [heading, *description.table([(word, printable(text)) for word, text in rows])]


def _publish(out: Place, changes: list[Change], classes: ClassList, has_grown: bool) -> list[str]:
    command = shlex.join(["packtool", "relabel", str(out)])
    with Target(out, (), True, "", command, edits=True) as target:
        untouched = {change.folder: change.pack.manifest for change in changes}
        if any(manifest_at(folder) != manifest for folder, manifest in untouched.items()):
            raise PackError(f"{out} was changed by another command meanwhile. Run this one again.")
        if lost := target.packs().keys() - untouched.keys():
            raise PackError(f"{lost.pop()} has lost its manifest, so nothing was changed. Convert with --repair first.")
        siblings.held_still(target, list(untouched.values()), classes.names)
        try:
            manifests = {
                change.folder: _rewritten(change, classes)
                for change in changes
                if change.labels or change.dropped or (has_grown and change.pack.manifest.class_count)
            }
        except BaseException:
            target.drop_new()
            raise
        target.publish(manifests, untouched)
    return [description.headline(folder, manifest) for folder, manifest in manifests.items()] or [
        "Nothing has changed."
    ]


def _rewritten(change: Change, classes: ClassList) -> Manifest:
    revision, rows = Revision(change.folder, change.pack), rows_of(change.pack)
    revision.relabel({int(rows[index]): label for index, label in change.labels.items()})
    revision.drop(rows[list(change.dropped)].tolist())
    revision.set_classes(classes.names, classes.count)
    indexed = {*change.edits.indexed, *((index, int(rows[index])) for index in change.indexed)}
    revision.edits = dataclasses.replace(revision.edits, indexed=tuple(sorted(indexed)))
    return revision.finished()
