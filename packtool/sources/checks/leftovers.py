"""Counts, by kind, every file of a source that its format has not accounted for."""

import collections
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from packtool.errors import StorageError
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import image_files
from packtool.sources.files.listing import Files, path_key
from packtool.sources.layout.mentions import TEXTS, is_named_after_an_image
from packtool.sources.names import Names
from packtool.sources.report import Report
from packtool.sources.splits import Splits

ARCHIVES = {".tar", ".tgz", ".gz", ".xz", ".bz2", ".zip", ".7z", ".rar"}
CONTAINERS = {
    ".rec",
    ".h5",
    ".hdf5",
    ".npy",
    ".npz",
    ".mat",
    ".parquet",
    ".arrow",
    ".tfrecord",
    ".tfrecords",
    ".record",
}
SHEETS = {".xlsx", ".xls", ".ods"}
MAY_HOLD_LABELS = {*TEXTS, *SHEETS, ".mat", ".npy", ".npz", ".pkl", ".pickle", ".h5", ".parquet", ".yaml", ".yml", ""}
_HINT_FOR_DATA = "If they hold samples, convert them by themselves."
_PHOTO_NOTES = {".xmp", ".aae", ".tfw", ".jgw", ".pgw", ".prj"}


class Leftovers(NamedTuple):
    """The paths of one listing's unused files that are no images, by their extensions."""

    files: Files
    sidecars: dict[str, Names]  # those that are named after an image
    others: dict[str, Names]


def count(splits: Splits, report: Report) -> list[Leftovers]:
    with_samples = set()
    for own in filter(None, map(image_files, splits.values())):
        report.know_images(own.files, own.numbers)
        with_samples.add(own.files)
    for files in _unlisted(report):
        report.add_listing(files, is_watched=False)
    known, found = report.known_files(), []
    for files, is_known in report.listings.items():
        unknown = np.flatnonzero(~is_known).tolist()
        masks = [number for number in unknown if vocabulary.holds_masks(posixpath.dirname(files.names[number]))]
        report.leave_out_images("mask(s)", files, masks)
        hint = "If they are samples, convert their folder too."
        report.leave_unplaced("image(s) in no split", files, np.setdiff1d(unknown, masks), hint)
        report.leave_out("file(s) or folder(s) that --ignore names", files.ignored)
        report.leave_out("link(s) to a folder above", files.loops)
        found.append(rest := Leftovers(files, collections.defaultdict(Names), collections.defaultdict(Names)))
        for path in files.others:
            if not vocabulary.is_junk(posixpath.basename(path)) and path_key(files.root / path) not in known:
                extension = posixpath.splitext(path)[1].lower()
                extension = extension if re.fullmatch(r"\.\w{1,12}", extension, re.ASCII) else ""
                kind = f"{extension} file(s)" if extension else "file(s) without an extension"
                is_sidecar = (
                    files in with_samples and extension not in _PHOTO_NOTES and is_named_after_an_image(path, files)
                )
                (rest.sidecars if is_sidecar else rest.others)[extension].append(path)
                report.leave_out(
                    f"{kind} named after an image" if is_sidecar else kind,
                    [path],
                    _HINT_FOR_DATA if extension in ARCHIVES | CONTAINERS and not is_sidecar else "",
                )
    return found


def _unlisted(report: Report) -> Iterator[Files]:
    """Listings of the source's folders that its format did not list."""
    listed = {(files.root / top).resolved() for files in report.listings for top in files.tops}
    for folder in (report.source, *report.other_folders):
        own = folder.resolved() + "/"
        if folder.is_dir() and not any(own.startswith(path.rstrip("/") + "/") for path in listed):
            try:
                yield Files(folder, report.options, excluded=frozenset(listed))
            except StorageError:
                report.leave_out("folder(s) that can't be listed in full", [folder.name])
            listed.add(folder.resolved())
