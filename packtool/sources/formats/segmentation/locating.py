"""Which of a folder's image files are masks. Files are known by their numbers in a list of paths."""

import collections
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from packtool.errors import printable, some
from packtool.sources import vocabulary

CITYSCAPES_IDS, CITYSCAPES_TRAIN_IDS = "_labelIds.png", "_labelTrainIds.png"
BY_EXTENSION = "the PNG files"
_CITYSCAPES_MASK = re.compile(r".*_gt(?:Fine|Coarse)_\w+\.png")


class NoMasksError(Exception):
    """Its argument says why none were chosen."""


class Located(NamedTuple):
    """`other_masks` are of another kind than those chosen. `told` says how `masks` were found."""

    masks: list[int]
    other_masks: list[int]
    told: str


class Images(NamedTuple):
    images: list[int]
    other_masks: list[int]
    strays: list[int]  # outside the folders of both, as previews are


def _folder_roles(paths: Sequence[str]) -> list[str]:
    """A folder around all the files tells nothing of any of them."""
    folders = [path.rpartition("/")[0] for path in paths]
    around = posixpath.commonpath(list(set(folders))) if folders else ""
    return [vocabulary.role_of_folder(folder.removeprefix(around)) for folder in folders]


def find_masks(paths: Sequence[str], wants_label_ids: bool = False) -> Located:
    """Raises NoMasksError."""
    if found := of_cityscapes(paths, range(len(paths)), wants_label_ids):
        return found
    if other := next(filter(_CITYSCAPES_MASK.fullmatch, paths), None):
        raise NoMasksError(
            f"Cityscapes' class ids are in *{CITYSCAPES_IDS}, and it has only such as {printable(other)}"
        )
    if found := _by_folders(paths):
        return found
    named = [number for number, path in enumerate(paths) if vocabulary.is_named_as_a_mask(path)]
    if 0 < len(named) < len(paths):
        return Located(named, [], f"files named like {printable(posixpath.basename(paths[named[0]]))}")
    photos = {posixpath.splitext(path)[0] for path in paths if not path.lower().endswith(".png")}
    pngs = [number for number, path in enumerate(paths) if path.lower().endswith(".png")]
    if 2 * sum(posixpath.splitext(paths[number])[0] in photos for number in pngs) >= len(pngs) > 0:
        return Located(pngs, [], BY_EXTENSION)
    raise NoMasksError("no folder or file in it is named as masks are")


def of_cityscapes(paths: Sequence[str], numbers: Sequence[int], wants_label_ids: bool) -> Located | None:
    """It has up to four files for each image. Those with train ids are taken if someone has made them all."""
    own = [number for number in numbers if _CITYSCAPES_MASK.fullmatch(paths[number])]
    endings = [CITYSCAPES_IDS] if wants_label_ids else [CITYSCAPES_TRAIN_IDS, CITYSCAPES_IDS]
    for quality in ("_gtFine", "_gtCoarse"):
        groups = {end: [number for number in own if paths[number].endswith(quality + end)] for end in endings}
        ending = max(groups, key=lambda end: len(groups[end]))
        if groups[ending]:
            return Located(groups[ending], sorted({*own} - {*groups[ending]}), f"Cityscapes' *{quality}{ending}")
    return None


def _by_folders(paths: Sequence[str]) -> Located | None:
    groups = collections.defaultdict(list)
    for number, role in enumerate(_folder_roles(paths)):
        if role not in ("", vocabulary.IMAGES):
            groups[role].append(number)
    if not groups:
        return None
    chosen = [role for role in groups if not vocabulary.is_second_choice(role)] or list(groups)
    folders = [posixpath.dirname(paths[groups[role][0]]) + "/" for role in chosen]
    if len(chosen) > 1:
        raise NoMasksError(f"several of its folders may hold the masks: {some(folders)}")
    masks = groups.pop(chosen[0])
    if len(masks) == len(paths):  # so they lie beside their images
        return None
    count = len({posixpath.dirname(paths[number]) for number in masks})
    told = f"in {printable(folders[0])}" + (f" and {count - 1:,} more" if count > 1 else "")
    return Located(masks, [number for group in groups.values() for number in group], told)


def find_images(paths: Sequence[str], masks: Sequence[int]) -> Images:
    """Sorts the files that are not among `masks`."""
    taken, role_of = set(masks), _folder_roles(paths)
    rest = [number for number in range(len(paths)) if number not in taken]
    choices = (
        [number for number in rest if vocabulary.stem_of(paths[number]).endswith("_leftImg8bit")],
        [number for number in rest if role_of[number] == vocabulary.IMAGES],
        [number for number in rest if not role_of[number]],
    )
    enough = (each for each in choices if each and 20 * len(each) >= len(masks))  # images/ may hold a README's
    images = next(enough, next(filter(None, choices), rest))
    others = sorted({*rest} - {*images})
    are_masks = {each: role_of[each] not in ("", vocabulary.IMAGES) for each in others}
    return Images(
        images, [each for each in others if are_masks[each]], [each for each in others if not are_masks[each]]
    )
