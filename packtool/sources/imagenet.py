"""ImageNet in any of the forms that it comes in: .rec files, class folders, the ILSVRC tars, or Kaggle's folder."""

import dataclasses

from packtool.errors import warn
from packtool.pack.place import Place
from packtool.sources import folder, recordio
from packtool.sources.base import Splits
from packtool.sources.blocks import is_compressed
from packtool.sources.files import FileSource, listing
from packtool.sources.names import split_in
from packtool.sources.options import SourceOptions
from packtool.sources.tars import is_tar

_KAGGLE_IMAGES = "ILSVRC/Data/CLS-LOC"
_LABEL_FILES = ("LOC_val_solution.csv", "ILSVRC2012_devkit_t12.tar.gz", "ILSVRC2012_devkit_t12")


def splits(place: Place, options: SourceOptions) -> Splits:
    if place.is_dir():
        found = _in_folder(place, options)
    else:
        start = place.head(512) if place.is_file() else b""
        is_archive = is_tar(start) or place.name.lower().endswith((".tar", ".tgz", ".tar.gz"))
        is_archive |= is_compressed(start) and ".rec" not in place.name
        found = folder.splits(place, options) if is_archive else recordio.splits(place, options)
    if len(found) == 1 and not options.labels:
        (source,) = found.values()
        if isinstance(source, FileSource) and source.classes is None:
            warn(f"{place} has no class folders, so its pack has no labels. The validation set's come with --labels.")
    return found


def _in_folder(place: Place, options: SourceOptions) -> Splits:
    folders, files = listing(place)
    if recordio.record_files(place):
        return recordio.splits(place, options)
    beside = next(((place / name).path for name in _LABEL_FILES if name in (*files, *folders)), None)
    labelled = dataclasses.replace(options, labels=options.labels or beside)
    if (place / _KAGGLE_IMAGES).is_dir():
        return folder.splits(place / _KAGGLE_IMAGES, labelled)
    tars = {split_in(name): name for name in reversed(files) if name.lower().endswith(".tar") and split_in(name)}
    tars |= {split: name for split in tars if (name := f"ILSVRC2012_img_{split}.tar") in files}
    if not tars or any(split_in(name) for name in folders):
        return folder.splits(place, options)
    found: Splits = {}
    for split, name in tars.items():
        own = labelled if split.startswith("val") else dataclasses.replace(options, labels=None)
        found[split] = next(iter(splits(place / name, own).values()))
    return found
