"""ImageNet in any of the forms that it comes in.

SRC is what `recordio` or `folder` takes; the train tar of tars, or a folder of those; the validation tar or folder; the
folder of all the downloads; tars such as `train-0.tar` and `val-0.tar`; or Kaggle's folder. Without the kind, only
ILSVRC's own files are taken for it.

- It resizes the short side to 256, and records a default crop for the Reader: 224, or 7/8 of another `--resize`. With
  `--size`, `--shrink-only` or `--crop` there is no such crop.
- `--labels` takes the devkit, `LOC_val_solution.csv` or a `file wnid` list. Indices are those of the sorted wnids, as
  pretrained models use. For a subset, pass all 1,000 as `--classes`.
"""

import collections
import dataclasses
import posixpath
import re
from typing import Any

from packtool.errors import SourceError, printable, some
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.tree import EXTENSION
from packtool.sources.archives.zip import is_zip
from packtool.sources.buffers.blocks import is_compressed
from packtool.sources.files.file_samples import image_files
from packtool.sources.files.listing import listing
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats import folder, recordio
from packtool.sources.names import natural
from packtool.sources.options import TABLE_OPTIONS, SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Source, Splits
from packtool.sources.unpacking import as_source
from packtool.sources.vocabulary import WNID, is_same_split, split_in
from packtool.storage.place import Place

_KAGGLE_IMAGES = "ILSVRC/Data/CLS-LOC"
_LABEL_FILES = ("LOC_val_solution.csv", "ILSVRC2012_devkit_t12.tar.gz", "ILSVRC2012_devkit_t12")


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    if place.is_dir():
        found = _in_folder(place, options, report)
    else:
        start = place.head(512) if place.is_file() else b""
        if is_zip(start) or (is_compressed(start) and ".rec" not in place.name):
            return splits(as_source([place], options, report), options, report)
        is_archive = is_tar(start) or bool(EXTENSION.search(place.name))
        found = (folder if is_archive else recordio).splits(place, options, report)
    if len(found) == 1 and not options.labels:
        _note_if_unlabelled(place, found, report)
    return found


def _note_if_unlabelled(place: Place, found: Splits, report: Report) -> None:
    if any(own and not own.has_targets for own in map(image_files, found.values())):
        report.note(
            f"{place} has no class folders, so its pack has no labels. The validation set's come with --labels."
        )


def _in_folder(place: Place, options: SourceOptions, report: Report) -> Splits:
    folders, files = listing(place, options)
    if recordio.record_files(place, report):
        return recordio.splits(place, options, report)
    if packed := [
        name for name in files if name.endswith(".tar") and WNID.fullmatch(name[:-4]) and name[:-4] not in folders
    ]:
        if any(map(WNID.fullmatch, folders)):
            raise SourceError(
                f"{place} has class folders, and classes that are still tars: {some(packed)}. Unpack those."
            )
        return folder.in_archives([place / name for name in packed], options, report)
    is_kaggle, tars = (place / _KAGGLE_IMAGES).is_dir(), _tars_by_split(files)
    split_folders = [name for name in folders if split_in(name) and name not in _LABEL_FILES]
    tars = {
        split: names for split, names in tars.items() if not any(is_same_split(split, each) for each in split_folders)
    }
    if not is_kaggle and not tars:
        return folder.splits(place, options, report)
    labelled = options
    if not options.labels and (beside := [name for name in _LABEL_FILES if name in (*files, *folders)]):
        report.read_as("labels", f"the validation set's from {beside[0]}")
        labelled = dataclasses.replace(options, labels=(place / beside[0]).path)
    if is_kaggle:
        return folder.splits(place / _KAGGLE_IMAGES, labelled, report.under(labelled))
    no_table: dict[str, Any] = dict.fromkeys(("labels", *TABLE_OPTIONS))
    unlabelled = dataclasses.replace(options, **no_table)
    parts = {name: [place / name] for name in split_folders} | {
        split: [place / name for name in names] for split, names in tars.items()
    }
    found: dict[str, Source] = {}
    for split, places in parts.items():
        takes_labels = split_in(split).startswith("val") or (len(parts) == 1 and options.labels)
        own = labelled if takes_labels else unlabelled
        inner = (
            folder.in_archives(places, own, report.under(own))
            if split in tars
            else folder.splits(places[0], own, report.under(own))
        )
        if len(inner) > 1:
            raise SourceError(f"{places[0]} holds several splits ({some(list(inner))}). Convert it by itself.")
        if len(parts) > 1:
            _note_if_unlabelled(places[0], inner, report)
        (found[split],) = inner.values()
        report.read_as("splits", f"{printable(split)} from {some([each.name for each in places])}")
    return found


def _tars_by_split(files: list[str]) -> dict[str, list[str]]:
    """ILSVRC's own tar is its whole split. The others of its site, such as the one for task 3, repeat its images."""
    tars = collections.defaultdict(list)
    for name in sorted(files, key=natural):
        if name.lower().endswith(".tar") and split_in(name):
            tars[split_in(name)].append(name)
    for name in files:  # a compressed one among them counts too, unless it has been unpacked
        if name.lower().endswith((".tar.gz", ".tgz")) and split_in(name) in tars and not name.startswith("ILSVRC"):
            is_unpacked = name.lower().removesuffix(".gz").replace(".tgz", ".tar") in map(str.lower, files)
            tars[split_in(name)] += [] if is_unpacked else [name]
    official = {split: f"ILSVRC2012_img_{split}.tar" for split in tars}
    return {split: [official[split]] if official[split] in names else names for split, names in tars.items()}


def _recognise(listing: Listing) -> Sign | None:
    """This kind resizes, so only ILSVRC's own files are taken for it."""
    names = [
        posixpath.basename(path)
        for path in ([listing.first_tar.name] if listing.first_tar else []) + listing.first_members
    ]
    is_its_tar = (
        any(WNID.fullmatch(name.removesuffix(".tar")) for name in names) or "ilsvrc" in "".join(names[:1]).lower()
    )
    has_its_files = not listing.is_one_file and (
        (listing.folder / _KAGGLE_IMAGES).is_dir()
        or any(re.match(r"ILSVRC2012_img_\w+\.tar$", path) for path in listing.archives)
    )
    return Sign("ILSVRC's own layout", is_sure=True, is_own=True) if is_its_tar or has_its_files else None


FORMAT = Format(_recognise, splits)
