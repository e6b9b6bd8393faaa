"""Whether the result lacks samples: images that are in no split, and files that may hold more."""

import contextlib
import itertools
import posixpath

import numpy as np

from packtool.amounts import counted
from packtool.errors import SourceError, StorageError, printable, some
from packtool.images.decode import looks_like_an_image
from packtool.sources import unpacking, vocabulary
from packtool.sources.checks.leftovers import ARCHIVES, CONTAINERS, MAY_HOLD_LABELS, Leftovers
from packtool.sources.checks.patterns import leaving_out
from packtool.sources.files.file_samples import ImageFiles, image_files
from packtool.sources.files.listing import Files
from packtool.sources.layout import class_folders
from packtool.sources.report import Choices, Report, ignoring
from packtool.sources.splits import Splits
from packtool.sources.vocabulary import is_same_split, split_in

_OTHER_IMAGES = {
    ".dcm", ".dicom", ".nii", ".mha", ".exr", ".hdr", ".fits", ".svs", ".dng", ".cr2", ".nef", ".arw", ".jxl", ".tga",
}  # fmt: skip
_UNFINISHED = {".part", ".partial", ".crdownload", ".download", ".incomplete", ".aria2"}
_FEW = 20  # images, which may be figures
_COMPARED_BYTES = 1 << 20


def check(leftovers: list[Leftovers], splits: Splits, report: Report) -> None:
    own, first = [each for each in map(image_files, splits.values()) if each], next(iter(splits.values()))
    if not ((first.detection or first.segmentation) and (report.has_declared_splits or report.split_lists)):
        _check_images(own, splits, report)  # otherwise the set has said which images it has
    for rest in leftovers:
        _check_data(rest, own, splits, report)


def _used_paths(own: list[ImageFiles], files: Files) -> list[str]:
    return [files.names[number] for each in own if each.files is files for number in each.numbers.tolist()]


def _check_images(own: list[ImageFiles], splits: Splits, report: Report) -> None:
    """A few strays are usual, and so are figures, and a test set without labels."""
    for files in dict.fromkeys(files for files, _ in report.unplaced):
        numbers = np.concatenate([numbers for each, numbers in report.unplaced if each is files])
        paths = [
            path
            for path in map(files.names.__getitem__, numbers.tolist())
            if not vocabulary.is_unscored(posixpath.dirname(path))
        ]
        count = sum(source.count for source in splits.values())
        pictures = {path for path in paths if vocabulary.holds_illustrations(posixpath.dirname(path))}
        pictures = pictures if len(pictures) <= max(5 * count, _FEW) else set()
        named_so = {path for path in paths if path not in pictures and vocabulary.holds_illustrations(path)}
        pictures |= named_so if len(named_so) <= _FEW else set()
        paths = [path for path in paths if path not in pictures]
        if len(paths) > count // 10:
            paths = _without_copies(paths, _used_paths(own, files), files)
        if len(paths) > max(count // 10, 3 if own else _FEW):
            cause = (
                f"{counted(len(paths), 'image')} would be left out, beside {count:,} that are used: {some(paths, 3)}. "
                "If they are samples, move them among those, or convert their folder by itself."
            )
            report.doubt(cause, leaving_out(paths, files, _used_paths(own, files) or [""]))


def _without_copies(paths: list[str], used: list[str], files: Files) -> list[str]:
    """Splits are often copied out of one folder. Such a file has a sample's name and bytes."""
    namesakes = {posixpath.basename(path): path for path in used}
    pairs = [(path, namesakes[name]) for path in paths if (name := posixpath.basename(path)) in namesakes]
    tried = pairs[:: len(pairs) // _FEW + 1]
    starts = ({(files.root / path).head(_COMPARED_BYTES) for path in pair} for pair in tried)
    are_copies = all(len(each) == 1 for each in starts)
    return [path for path in paths if posixpath.basename(path) not in namesakes] if are_copies else paths


def _check_data(rest: Leftovers, own: list[ImageFiles], splits: Splits, report: Report) -> None:
    files, count = rest.files, sum(source.count for source in splits.values())
    for extension, paths in rest.others.items():
        everything: Choices = {"To leave them out": ignoring(f"*{extension}")}
        if extension in _UNFINISHED:
            report.doubt(
                f"{some(list(paths), 3)} seems to be an unfinished download, so samples may be missing.", everything
            )
        elif extension in _OTHER_IMAGES and len(paths) > count // 10:
            cause = (
                f"{counted(len(paths), f'{extension} file')} would be left out, since that format is not read. A "
                "packtool.Writer takes their pixels."
            )
            report.doubt(cause, everything)
        elif extension in ARCHIVES or extension in CONTAINERS:
            if packed := [
                path
                for path in itertools.islice(paths, 1000)
                if _holds_lost_samples(path, extension, files, own, splits, report)
            ]:
                cause = (
                    f"{some(packed, 3)} may hold samples that the result lacks, and is not read. Unpack it, or convert "
                    "it by itself."
                )
                report.doubt(cause, leaving_out(packed, files))
        elif own and extension not in MAY_HOLD_LABELS - {"", ".dat"} and _are_images_among_samples(paths[0], files):
            choices = {
                "To take them": ["--extensions", extension[1:] or "*"],
                **leaving_out(paths, files, _used_paths(own, files)),
            }
            report.doubt(
                f"{counted(len(paths), 'file')} such as {printable(paths[0])} would be left out, though they are "
                "images.",
                choices,
            )


def _holds_lost_samples(
    path: str, extension: str, files: Files, own: list[ImageFiles], splits: Splits, report: Report
) -> bool:
    """Whether it is named for a split that the result lacks, or is an archive of further samples."""
    home, name = posixpath.split(path)
    if extension in ARCHIVES and len(files.tree(posixpath.join(home, name.partition(".")[0]))):
        return False  # it has been unpacked
    split = split_in(path, loosely=True)
    if split and not vocabulary.is_unscored(split) and not vocabulary.is_named_as_labels(name):
        names = [*splits, report.stated_split]
        if extension in ARCHIVES and any(names) and not any(is_same_split(split, each) for each in names):
            return True
        if extension in CONTAINERS and not own and not any(is_same_split(split, each) for each in names) and any(names):
            return True
    if extension == ".zip" and any(each.files is files for each in own) and _has_other_images(path, files, report):
        return True
    is_beside_classes = class_folders.BY_FOLDERS in report.readings.get("layout", ()) and "/" in path
    return (
        extension in ARCHIVES
        and is_beside_classes
        and not len(files.tree(home))
        and bool(len(files.tree(posixpath.dirname(home))))
        and vocabulary.may_be_a_class(posixpath.basename(home))
        and not vocabulary.is_unscored(home)
    )


def _has_other_images(path: str, files: Files, report: Report) -> bool:
    """For a zip, since listing a tar may take long. A member that has a file's name and size is its copy."""
    if files.root.is_in_archive or vocabulary.is_unscored(path) or vocabulary.holds_illustrations(path):
        return False
    options = report.options
    with contextlib.suppress(SourceError, StorageError):
        inside = Files(unpacking.as_folder([files.root / path], options, Report(report.source, options)), options)
        names = [name for name in inside.names if not vocabulary.is_unscored(name)]
        tried = {(posixpath.basename(name), (inside.root / name).size()) for name in names[:: len(names) // _FEW + 1]}
        wanted = {name for name, _ in tried}
        namesakes = (each for each in files.names if posixpath.basename(each) in wanted)
        new = tried - {(posixpath.basename(each), (files.root / each).size()) for each in namesakes}
        return len(names) * len(new) > len(tried) * max(len(files.names) // 10, 3)
    return False


def _are_images_among_samples(path: str, files: Files) -> bool:
    """The first file of an extension answers for the rest."""
    with contextlib.suppress(StorageError):
        return not vocabulary.holds_illustrations(posixpath.dirname(path)) and looks_like_an_image(
            (files.root / path).head(16)
        )
    return False
