"""ImageNet in any of the forms that it comes in: .rec files, class folders, the ILSVRC tars, or Kaggle's folder."""

import collections
import dataclasses
from typing import Any

from packtool.errors import SourceError, printable, some, warn
from packtool.sources.archives.opening import as_source
from packtool.sources.archives.place import EXTENSION
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.zip import is_zip
from packtool.sources.files.blocks import is_compressed
from packtool.sources.files.listing import FileSource, listing
from packtool.sources.formats import folder, recordio
from packtool.sources.names import WNID, is_same_split, natural, split_in
from packtool.sources.options import TABLE_OPTIONS, SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits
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
        _warn_if_unlabelled(place, found)
    return found


def _warn_if_unlabelled(place: Place, found: Splits) -> None:
    if any(isinstance(source, FileSource) and "label" not in source.fields for source in found.values()):
        warn(f"{place} has no class folders, so its pack has no labels. The validation set's come with --labels.")


def _in_folder(place: Place, options: SourceOptions, report: Report) -> Splits:
    folders, files = listing(place)
    if recordio.record_files(place):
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
        report.guess("labels", f"the validation set's from {beside[0]}")
        labelled = dataclasses.replace(options, labels=(place / beside[0]).path)
    if is_kaggle:
        return folder.splits(place / _KAGGLE_IMAGES, labelled, report)
    no_table: dict[str, Any] = dict.fromkeys(("labels", *TABLE_OPTIONS))
    unlabelled = dataclasses.replace(options, **no_table)
    parts = {name: [place / name] for name in split_folders} | {
        split: [place / name for name in names] for split, names in tars.items()
    }
    found: Splits = {}
    for split, places in parts.items():
        takes_labels = split_in(split).startswith("val") or (len(parts) == 1 and options.labels)
        own = labelled if takes_labels else unlabelled
        inner = folder.in_archives(places, own, report) if split in tars else folder.splits(places[0], own, report)
        if len(inner) > 1:
            raise SourceError(f"{places[0]} holds several splits ({some(list(inner))}). Convert it by itself.")
        if len(parts) > 1:
            _warn_if_unlabelled(places[0], inner)
        (found[split],) = inner.values()
        report.guess("splits", f"{printable(split)} from {some([each.name for each in places])}")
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
