"""Which converted sample takes the place of which old one. One that has moved is known only by its pixels."""

import collections
from typing import Any, NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.errors import SourceError, some
from packtool.pack.edits import edits_of, names_by_row, rows_of
from packtool.pack.pack import Pack
from packtool.pack.samples import keys_by_row, keys_of
from packtool.storage.place import Place
from packtool.write.convert.shards import IndexedJob
from packtool.write.edit.additions import Addition, Additions
from packtool.write.edit.comparison import Corrected
from packtool.write.edit.selection import CHOICES


class Succession(NamedTuple):
    """The new one has the index `sample` among those converted for `folder`. The old one is `old_folder`'s `row`."""

    folder: Place
    sample: int
    old_folder: Place
    row: int


def by_name(additions: list[Addition], added: dict[Place, Pack]) -> list[Succession]:
    """A sample that was skipped replaces none."""
    found = []
    for each in additions:
        if each.selection and each.split and each.folder in added:
            skipped = [one.position for one in added[each.folder].manifest.skipped if one.position is not None]
            job, replaces = each.split.job, each.selection.replaces
            assert isinstance(job, IndexedJob)
            indices = np.delete(np.asarray(job.indices(range(job.source.count))), skipped).tolist()
            found += [
                Succession(each.folder, at, each.folder, replaces[index])
                for at, index in enumerate(indices)
                if index in replaces
            ]
    return found


def moves(additions: Additions, added: dict[Place, Pack]) -> list[Succession]:
    """The new samples that are old ones, under another name or in another split."""
    found = _by_pixels(additions.each, added)
    if additions.shares_names:
        known = {each[:2] for each in found}
        found += [each for each in _from_other_splits(additions.each, added) if each[:2] not in known]
    return found


def _from_other_splits(additions: list[Addition], added: dict[Place, Pack]) -> list[Succession]:
    """By their names, whatever their pixels are."""
    names = {folder: new.column("name").take(np.arange(new.samples)) for folder, new in added.items()}
    found = []
    for each in additions:
        if each.pack:
            rows = rows_of(each.pack)
            indices = np.flatnonzero(np.isin(rows, each.selection.unclaimed if each.selection else rows))
            row_of = dict(zip(each.pack.column("name").take(indices), rows[indices].tolist(), strict=True))
            found += [
                Succession(folder, sample, each.folder, row_of[name])
                for folder in added
                for sample, name in enumerate(names[folder])
                if folder != each.folder and name in row_of
            ]
    return found


def is_of_a_dropped_sample(succession: Succession, packs: dict[Place, Pack]) -> bool:
    rows = packs[succession.old_folder].rows
    return rows is not None and bool(rows.take(rows.searchsorted(succession.row), mode="clip") != succession.row)


def _by_pixels(additions: list[Addition], added: dict[Place, Pack]) -> list[Succession]:
    """New samples with the pixels of an old one that the source no longer has under its name.

    One that comes from another split has moved only if the source also holds most of what is left of that split.
    """
    wanted = np.concatenate([keys_of(new) for new in added.values()])
    left: dict[tuple[Place, int], list[int]] = collections.defaultdict(list)
    found, others = [], list[Place]()
    for each in additions:
        if each.pack and each.selection:
            keys, rows = keys_by_row(each.pack), each.selection.unclaimed
            is_wanted, is_living = np.isin(keys[rows], wanted), np.isin(rows, rows_of(each.pack))
            if each.pack.samples - is_living.sum() > (is_living & ~is_wanted).sum():
                others.append(each.folder)
            rows = rows[is_wanted][::-1]
            for row in rows[np.argsort(np.isin(rows, rows_of(each.pack)), kind="stable")].tolist():
                left[each.folder, int(keys[row])].append(row)  # those that were not dropped are popped first
    for folder, new in added.items() if left else ():
        for sample, key in enumerate(keys_of(new).tolist()):
            if old_folder := next((each for each in (folder, *others) if left.get((each, key))), None):
                found.append(Succession(folder, sample, old_folder, left[old_folder, key].pop()))
    return found


def refusal(moves: list[Succession], packs: dict[Place, Pack], added: dict[Place, Pack]) -> SourceError:
    names = {folder: names_by_row(pack, edits_of(folder, pack.manifest)) for folder, pack in packs.items()}

    def told(move: Succession) -> str:
        new, old = added[move.folder].column("name")[move.sample], names[move.old_folder][move.row]
        if move.folder != move.old_folder:
            new, old = f"{move.folder.name}/{new}", f"{move.old_folder.name}/{old}"
        return f"{new} was {old}" + (", which was dropped" if is_of_a_dropped_sample(move, packs) else "")

    return SourceError(
        f"The source has {counted(len(moves), 'image')} that {moves[0].old_folder} has under another name, as if moved "
        f"or renamed: {some(list(map(told, moves)), 10)}. Nothing was appended. {CHOICES}"
    )


def inherited_labels(successions: list[Succession], packs: dict[Place, Pack], new: Pack) -> dict[int, Any]:
    """By the new samples' indices. A corrected label stays with its image, unless the source's has changed since."""
    found = {}
    for folder in {each.old_folder for each in successions} if "label" in new.manifest.fields else ():
        old = packs[folder]
        corrected, rows = Corrected(edits_of(folder, old.manifest)), rows_of(old)
        old_keys, new_keys = keys_by_row(old), keys_of(new)
        own = (each for each in successions if each.old_folder == folder and not is_of_a_dropped_sample(each, packs))
        for _, sample, _, row in own:
            if old_keys[row] == new_keys[sample] and corrected.outranks(row, new.column("label")[sample]):
                found[sample] = old.column("label")[int(rows.searchsorted(row))]
    return found
