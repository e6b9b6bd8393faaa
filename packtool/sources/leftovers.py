"""Counts, by kind, every file of a source that it has not accounted for, and warns of those that look like data."""

import os
import posixpath
import re
from collections.abc import Iterator

import numpy as np

from packtool.errors import SourceError, StorageError
from packtool.images.decode import looks_like_an_image
from packtool.sources.files.listing import Files, FileSource, is_junk
from packtool.sources.names import NameSet, is_split, split_in
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report, path_key
from packtool.sources.splits import Fault, Source
from packtool.sources.tars import TarFiles
from packtool.storage.place import Place

_ARCHIVES = {".tar", ".tgz", ".gz", ".xz", ".bz2", ".zip", ".7z", ".rar"}
_DATA = {
    ".rec", ".h5", ".hdf5", ".npy", ".npz", ".mat", ".parquet", ".arrow", ".tfrecord", ".tfrecords", ".record", ".mdb",
    ".dcm", ".dicom", ".nii", ".mha", ".exr", ".hdr", ".fits", ".svs", ".dng", ".cr2", ".nef", ".arw", ".jxl",
    ".tga", ".psd", ".mp4", ".avi", ".mov",
}  # fmt: skip
_UNFINISHED = {".part", ".partial", ".crdownload", ".download", ".incomplete", ".aria2"}
_TABLES = {".csv", ".tsv", ".jsonl", ".xlsx", ".xls"}
_TEXTS = {".txt", ".json", ".xml", ".lst", ".yaml", ".yml", ".cls"}
_PHOTO_NOTES = {".xmp", ".aae", ".tfw", ".jgw", ".pgw", ".prj"}
_LABEL_WORDS = re.compile(r"label|class|annot|truth|train|val|test|split")
# In a detection set, these folders hold what other tasks need: masks, and lists for each class.
_OTHER_TASKS = re.compile(r"(?:^|/)(?:segmentation\w*|masks?|imagesets)/", re.I)
_DETECTION_LISTS = "They make no splits. Only YOLO's lists do, and VOC's in ImageSets/Main."
_OTHER_LISTS = "They make no splits. Convert once for each, with a table of its labels as --labels and --on-error skip."


def count(report: Report, sources: list[Source], options: SourceOptions) -> None:
    for source in sources:
        if isinstance(source, FileSource):
            report.know_images(source.files, source.numbers)
    listings = [*report.listings.items()]
    listings += [(files, np.zeros(len(files.names), bool)) for files in _unlisted(report, options)]
    known = report.known_files()
    for files, is_known in listings:
        others = _Others(files, sources)
        for number in np.flatnonzero(~is_known).tolist():
            name = files.names[number]
            if others.is_detection and _OTHER_TASKS.search(name):
                report.leave_out("mask(s)", [name])
            else:
                report.leave_out("image(s) in no split", [name], "If they are samples, convert their folder too.")
        for path in files.others:
            if not is_junk(posixpath.basename(path)) and path_key(files.root / path) not in known:
                report.leave_out(*others.judge(path))
        if files in report.listings:
            sources[0].faults = [*sources[0].faults, *others.lost_splits()]
        if isinstance(files, TarFiles) or files.root.is_in_archive:
            _refuse_webdataset(files, sources)


def _unlisted(report: Report, options: SourceOptions) -> Iterator[Files]:
    """Listings of the source's folders that it did not list itself."""
    listed = {(files.root / top).resolved() for files in report.listings if type(files) is Files for top in files.tops}
    for folder in (report.source, *report.other_folders):
        own = folder.resolved().replace(os.sep, "/") + "/"
        if folder.is_dir() and not any(own.startswith(path.replace(os.sep, "/").rstrip("/") + "/") for path in listed):
            try:
                yield Files(folder, options, excluded=frozenset(listed))
            except StorageError:
                report.leave_out("folder(s) that can't be listed in full", [folder.name])
            listed.add(folder.resolved())


def _refuse_webdataset(files: Files, sources: list[Source]) -> None:
    is_unlabelled = any(
        isinstance(each, FileSource) and each.files is files and "label" not in each.fields and not each.segmentation
        for each in sources
    )
    if is_unlabelled and any(path.lower().endswith(".cls") for path in files.others):
        raise SourceError(
            f"{files.root} is a webdataset shard: each image's label is in a .cls file. Use packtool convert "
            "webdataset, or name a table of labels with --labels."
        )


def _is_split_list(path: str) -> bool:
    stem = posixpath.splitext(posixpath.basename(path))[0].lower()
    return (is_split(stem) or "split" in stem) and not _OTHER_TASKS.search(path)


class _Others:
    """Judges the unused files of one listing that are not images."""

    def __init__(self, files: Files, sources: list[Source]) -> None:
        self._files = files
        self.is_detection = any(source.detection for source in sources)
        self._takes_labels = any(isinstance(source, FileSource) and not source.segmentation for source in sources)
        self._lacks_labels = not self.is_detection and any(
            isinstance(source, FileSource) and "label" not in source.fields for source in sources
        )
        self._stems: NameSet | None = None
        self._is_image: dict[str, bool] = {}
        self._packed_splits: dict[str, str] = {}

    def judge(self, path: str) -> tuple[str, list[str], str]:
        """Its kind, its name, and the remedy if it looks like data or labels."""
        stem, extension = posixpath.splitext(path)
        extension = extension.lower() if re.fullmatch(r"\.\w{1,12}", extension, re.ASCII) else ""
        kind = f"{extension} file(s)" if extension else "file(s) without an extension"
        if self._takes_labels and extension not in _PHOTO_NOTES and self._is_named_after_an_image(stem):
            return f"{kind} named after an image", [path], self._remedy_for_sidecars(extension)
        if extension in _UNFINISHED:
            return kind, [path], "They look like unfinished downloads, so samples may be missing."
        if self.is_detection and extension in (".yaml", ".yml") and "/" in path:
            return kind, [path], "If one describes this dataset, name it as SRC."
        if extension in _ARCHIVES or extension in _DATA:
            self._note_split(path)
            return kind, [path], "They may hold samples. Convert them by themselves; packtool.Writer takes any format."
        if self._takes_labels and extension == ".txt" and _is_split_list(path):
            return kind, [path], _DETECTION_LISTS if self.is_detection else _OTHER_LISTS
        if self._takes_labels and self._looks_like_labels(path.lower(), extension):
            return kind, [path], "If they hold the labels that you want, name one with --labels."
        if self._starts_as_an_image(path, extension):
            return kind, [path], f"They are images. To take them, pass --extensions {extension[1:] or repr('*')}."
        return kind, [path], ""

    def _is_named_after_an_image(self, stem: str) -> bool:
        if self._stems is None:
            names = map(posixpath.basename, self._files.names)
            self._stems = NameSet(each for name in names for each in (name, posixpath.splitext(name)[0]))
        return posixpath.basename(stem) in self._stems

    def _remedy_for_sidecars(self, extension: str) -> str:
        if self.is_detection:
            return "They look like labels. To use them instead, name their folder with --labels."
        boxes = "For boxes, use convert detection. Otherwise put" if extension in (".txt", ".xml", ".json") else "Put"
        return f"They look like labels or captions. {boxes} them in one table, and name it with --labels."

    def _looks_like_labels(self, path: str, extension: str) -> bool:
        if "submission" in path or (self.is_detection and _OTHER_TASKS.search(path)):
            return False
        is_named_so = bool(_LABEL_WORDS.search(posixpath.basename(path)) or re.search("label|annot", path))
        return extension in _TABLES or (extension in _TEXTS and (is_named_so or self._lacks_labels))

    def _starts_as_an_image(self, path: str, extension: str) -> bool:
        """The first file of each extension answers for the rest."""
        if extension not in self._is_image:
            place: Place = self._files.root / path
            try:
                self._is_image[extension] = type(self._files) is Files and looks_like_an_image(place.head(16))
            except StorageError:
                self._is_image[extension] = False
        return self._is_image[extension]

    def _note_split(self, path: str) -> None:
        top, slash, _ = path.partition("/")
        if slash and is_split(top) and split_in(top) != "test":  # a test set is often left packed
            self._packed_splits.setdefault(top, path)

    def lost_splits(self) -> Iterator[Fault]:
        """A split whose folder holds data, and no image."""
        for top, path in self._packed_splits.items():
            if not len(self._files.tree(top)):
                cause = (
                    f"this split has no image files, and {posixpath.basename(path)} is not read. Unpack or convert it"
                )
                yield Fault(self._files.root / top, "", top, cause)
