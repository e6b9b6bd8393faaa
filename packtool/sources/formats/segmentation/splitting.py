"""Which split each of a segmentation set's images is in."""

import posixpath
import re

from packtool.amounts import counted
from packtool.errors import some
from packtool.sources import vocabulary
from packtool.sources.layout.voc_lists import read_lists
from packtool.sources.report import Report
from packtool.sources.vocabulary import REST, splits_of
from packtool.storage.place import Place

_FOLDERS_OF_LISTS = ("", "splits", "ImageSets", "annotations")


def split_names(images: list[str], masks: list[str], root: Place, mask_root: Place, report: Report) -> list[str | None]:
    """`masks` has the path of each image's mask, or "".

    None is for an image without a mask that VOC's lists leave out: it is there for other tasks.
    """
    listed: dict[str, str] = {}
    for folder in sorted({posixpath.dirname(path) for path in masks if path})[:100]:
        listed |= read_lists((mask_root / folder).absolute().parent / "ImageSets/Segmentation", report)
    if listed:
        splits = _by_lists(images, listed, report)
        return [split if mask or split != REST else None for split, mask in zip(splits, masks, strict=True)]
    if splits := _by_folders(images) or _by_folders(masks):  # the images may lie together, and the masks by split
        return [*splits]
    listed = next(filter(None, (read_lists(root / folder, report) for folder in _FOLDERS_OF_LISTS)), {})
    return [*_by_lists(images, listed, report)] if listed else [""] * len(images)


def _by_lists(paths: list[str], listed: dict[str, str], report: Report) -> list[str]:
    stems = [vocabulary.stem_of(path) for path in paths]
    if listed.keys().isdisjoint(stems):  # Oxford's Pets has the numbers of its classes after each name
        listed = {re.sub(r"(?: -?\d+)+$", "", line): split for line, split in listed.items()}
    absent = sorted(listed.keys() - {*stems})
    if absent:
        report.lacks(f"Its lists of splits name {counted(len(absent), 'missing image')}: {some(absent, 3)}.")
    return [listed.get(stem, REST) for stem in stems]


def _by_folders(paths: list[str]) -> list[str]:
    """Empty if none of them names a split."""
    folders = [posixpath.dirname(path) for path in paths]
    words = {folder: vocabulary.in_words(folder) for folder in set(folders)}
    split_of = splits_of(set(words.values()))
    return [split_of[words[folder]] or REST for folder in folders] if any(split_of.values()) else []
