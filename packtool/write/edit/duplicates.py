"""Images whose stored pixels are the same in two splits are counted, and `--duplicates` says what becomes of them.

A training split has `train` in its name, or else it is the largest. Every other is held out, except those such as
`extra`, `other` and `unlabeled`. With `drop`, training loses every image that a held-out split has, in later appends
too, and `inspect --json` lists them. An append stops only if it brings more such images.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, printable
from packtool.pack import Manifest
from packtool.pack.edits import rows_of
from packtool.pack.field_types import BOXES_FIELD
from packtool.pack.pack import Pack
from packtool.pack.samples import picture_keys
from packtool.pack.usual_fields import is_segmentation
from packtool.sources.vocabulary import is_called_train, split_in
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.write.edit.revision import Revision, unpublished

_MOST_LEAKED = 0.05  # public datasets have a few, and their published scores include those
_NOT_HELD_OUT = re.compile("extra|other|un(?:labell?ed|assigned|used)|ignored?", re.IGNORECASE)
_DROP_LATER = (
    "Pass --duplicates keep, and then give packtool relabel --drop what packtool inspect --json --against finds there."
)


class Overlap(NamedTuple):
    """The samples of the second split that the first has too."""

    first: str
    second: str
    samples: int
    part: float  # of the second
    example: str

    @property
    def told(self) -> str:
        first, second = printable(self.first), printable(self.second)
        return f"{counted(self.samples, 'image')} of {second} ({self.part:.1%}) in {first} too, as in {self.example}"


def settle(
    changed: Iterable[Revision], choice: str | None, before: Iterable[Pack], beside: Mapping[Place, Manifest]
) -> list[str]:
    """Counts them, and stops or drops them as `choice` says. Gives the summary's lines.

    For an append, `before` has the splits as they were. Those `beside` OUT can't be changed.
    """
    revisions = {_split_of(each.pack): each for each in changed}
    others = {folder.name: unpublished(folder, manifest) for folder, manifest in beside.items()}
    packs = others | {name: each.pack for name, each in revisions.items()}
    if len(packs) < 2:
        return []
    overlaps = _overlaps(packs)
    lines, leaks = (
        [each.told for each in overlaps],
        [each for each in overlaps if _trains_for(each.first, each.second, packs)],
    )
    if leaks and choice is None:
        accepted = {each[:2]: each.samples for each in _overlaps(others | {_split_of(one): one for one in before})}
        _refuse_large([each for each in leaks if each.samples > accepted.get(each[:2], 0)], packs, revisions)
    for name in dict.fromkeys(each.first for each in leaks) if choice == "drop" else ():
        if name not in revisions:
            raise SourceError(
                f"--duplicates drop would change {packs[name]}, which this command does not name. {_DROP_LATER}"
            )
        is_leaked = _is_in(packs[name], [packs[each.second] for each in leaks if each.first == name])
        revisions[name].drop(rows_of(packs[name])[is_leaked].tolist(), "duplicates")
        lines.append(f"{counted(int(is_leaked.sum()), 'sample')} dropped from {printable(name)}")
    heading = "Duplicates, which are identical images in two splits:"
    return [heading, *(f"  {line}" for line in lines)] if lines else [f"{heading} none."]


def _split_of(pack: Pack) -> str:
    return pack.manifest.origin.split or place_of(place_of(pack.folder.path).resolved()).name


def _is_training(split: str, splits: Mapping[str, Pack]) -> bool:
    """Where none is called so, the largest is. val, test, extra and the like never are."""
    if any(map(is_called_train, splits)):
        return is_called_train(split)
    unnamed = [each for each in sorted(splits) if not split_in(each) and not _NOT_HELD_OUT.fullmatch(each)]
    return split == max(unnamed, key=lambda each: splits[each].samples, default=None)


def _trains_for(first: str, second: str, splits: Mapping[str, Pack]) -> bool:
    """Whether the second is held out from the first. trainval has val in it on purpose."""
    holds_it = split_in(first) == "trainval" and split_in(second).startswith("val")
    is_held_out = not (_is_training(second, splits) or _NOT_HELD_OUT.fullmatch(second) or holds_it)
    return _is_training(first, splits) and is_held_out


def _shares_a_key(rows: Array, keys: Array) -> Array:
    return np.asarray(np.isin(rows, keys).any(axis=1))


def _is_in(pack: Pack, others: list[Pack]) -> Array:
    return _shares_a_key(picture_keys(pack), np.concatenate([picture_keys(each) for each in others], axis=None))


def _overlaps(packs: Mapping[str, Pack]) -> list[Overlap]:
    keys = {
        name: picture_keys(packs[name])
        for name in sorted(packs, key=lambda name: (not _is_training(name, packs), name))
    }
    found = []
    for first, second in itertools.combinations(keys, 2):
        if (shared := np.flatnonzero(_shares_a_key(keys[second], keys[first]))).size:
            twins = (first, int(_shares_a_key(keys[first], keys[second][shared[0]]).argmax())), (second, int(shared[0]))
            example = " = ".join(printable(f"{name}/{packs[name].column('name')[index]}") for name, index in twins)
            found.append(Overlap(first, second, len(shared), len(shared) / len(keys[second]), example))
    return found


def _is_labelled(pack: Pack) -> bool:
    if pack.manifest.detection:
        return bool(pack.column(BOXES_FIELD).values.size)
    has_labels = "label" in pack.manifest.fields and bool((pack.column("label").values != -1).any())
    return has_labels or bool(pack.manifest.roles) or is_segmentation(pack.manifest)


def _refuse_large(leaks: list[Overlap], packs: Mapping[str, Pack], changeable: Collection[str]) -> None:
    """A held-out split's twins in all the training splits count together."""
    for second in dict.fromkeys(each.second for each in leaks):
        training = [pack for name, pack in packs.items() if _trains_for(name, second, packs)]
        if _is_in(packs[second], training).mean() > _MOST_LEAKED and _is_labelled(packs[second]):
            own = [each for each in leaks if each.second == second]
            remedy = "Pass --duplicates drop to take them out of training, or --duplicates keep to leave them in both."
            if fixed := [packs[each.first] for each in own if each.first not in changeable]:
                remedy = f"Take them out of the source, or out of {fixed[0]}. {_DROP_LATER}"
            raise SourceError(f"Training would see held-out images: {'; '.join(each.told for each in own)}. {remedy}")
