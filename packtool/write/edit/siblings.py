"""A conversion or a Writer may make or replace one split, as `OUT/val`. It is checked against those beside it.

It must number its classes as they do, which `--like OUT/train` sees to, and is checked for their images. Packs count as
splits if their folders are called `train`, `val`, `test` or the like. One that is edited takes on the classes that the
others have gained. When you overwrite them one by one, begin with training, which is not checked against the old
held-out packs.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from packtool.errors import SourceError, StorageError, printable, some
from packtool.pack import Manifest
from packtool.pack.folders import packs_at
from packtool.sources.vocabulary import is_called_train, is_split
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.write.commit.target import Target, sound_manifest
from packtool.write.edit import duplicates
from packtool.write.edit.revision import Revision, unpublished


def _is_a_split(folder: Place, manifest: Manifest) -> bool:
    """It was converted as one, or by itself into a folder such as val."""
    return manifest.origin.split == folder.name if manifest.origin.split else is_split(folder.name)


def splits_beside(out: Place, manifests: Sequence[Manifest]) -> dict[Place, Manifest]:
    """`manifests` are those of the packs at OUT."""
    out = place_of(out.resolved())
    if len(manifests) > 1 or not _is_a_split(out, manifests[0]):
        return {}
    try:
        folders = [folder for folder in packs_at(out.parent).values() if folder.name != out.name]
    except StorageError:  # a user may be let into one folder of a bucket, and no other
        return {}
    found = {folder: sound_manifest(folder) for folder in folders}
    return {folder: each for folder, each in found.items() if each and _is_a_split(folder, each)}


def held_still(target: Target, old: Sequence[Manifest], classes: Sequence[str] | None) -> dict[Place, Manifest]:
    """The splits beside an edited one, which is to have these classes. No edit of theirs is published before its own.

    Another command may have given one of them a new class since this one began.
    """
    if not splits_beside(target.out, old):
        return {}
    target.lock_parent()
    beside = splits_beside(target.out, old)
    for folder, manifest in beside.items():
        pairs = list(zip(classes or (), manifest.classes or (), strict=False))
        others = [at for at, (own, other) in enumerate(pairs) if own != other]
        if others and others[0] >= old[0].class_count:
            pair = pairs[others[0]]
            raise SourceError(
                f"{folder} has the class {printable(pair[1])} where this split would have {printable(pair[0])}, so "
                "nothing was changed. If another command has just added it, run this one again."
            )
    return beside


def require_one_split(out: Place, old: Manifest | None, splits: Collection[str]) -> None:
    """`old` is the pack that the source's `splits` are to replace."""
    if old and old.origin.split and len(splits) > 1 and splits_beside(out, [old]):
        raise SourceError(
            f"{out} is one split, and the source has {some(list(splits))}. Name one split as SRC, or the folder of all "
            "the packs as OUT."
        )


def checked_as_splits(
    target: Target, packs: Mapping[Place, Manifest], choice: str | None
) -> tuple[dict[Place, Manifest], list[str]]:
    """New packs after the checks among splits, and the summary's lines. `choice` is that of --duplicates."""
    beside = dict[Place, Manifest]()
    if new := packs.get(target.out):
        old = target.packs().get(target.out)
        beside = splits_beside(target.out, [old or new])
        if old and old.origin.split and beside:
            new = dataclasses.replace(new, origin=dataclasses.replace(new.origin, split=old.origin.split))
        elif old:  # splits that were converted one by one are replaced so too, and those after training are still old
            beside = {folder: each for folder, each in beside.items() if is_called_train(folder.name)}
        if not beside:
            return dict(packs), []
        _require_numbered_alike(target.out, new, beside)
        packs = {target.out: new}
    revisions = [Revision(folder, unpublished(folder, each), is_new=True) for folder, each in packs.items()]
    lines = duplicates.settle(revisions, choice, [], beside)
    return {each.folder: each.finished() for each in revisions}, lines


def _require_numbered_alike(out: Place, new: Manifest, beside: dict[Place, Manifest]) -> None:
    for folder, manifest in beside.items():
        for own, other in zip(new.classes or (), manifest.classes or (), strict=False):
            if own != other and own in (manifest.classes or ()):
                raise SourceError(
                    f"{out} would give the class {printable(own)} another number than {folder} does. Pass --like "
                    f"{folder}, or convert all the splits together. If they are not one dataset, choose another place."
                )
