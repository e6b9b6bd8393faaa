"""Whether something that the result does not use would change it: its labels, its splits or its samples."""

import contextlib
import itertools
import posixpath
import re

import numpy as np

from packtool.amounts import counted
from packtool.errors import SourceError, StorageError, printable, some
from packtool.images.decode import looks_like_an_image
from packtool.sources import vocabulary
from packtool.sources.checks import contradictions
from packtool.sources.checks.leftovers import ARCHIVES, CONTAINERS, Leftovers
from packtool.sources.checks.patterns import leaving_out
from packtool.sources.files.file_samples import FileSamples, ImageFiles, image_files
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, text_at_start
from packtool.sources.layout import class_folders, name_labels
from packtool.sources.layout.mentions import TEXTS, Mention, image_test, mentions
from packtool.sources.names import Names
from packtool.sources.report import Choices, Report, ignoring
from packtool.sources.splits import Indexed, Splits
from packtool.sources.tables.sheet import Sheet
from packtool.sources.tables.sheets import sheet_of
from packtool.sources.vocabulary import is_same_split, split_in, split_of_list

_OTHER_IMAGES = {
    ".dcm", ".dicom", ".nii", ".mha", ".exr", ".hdr", ".fits", ".svs", ".dng", ".cr2", ".nef", ".arw", ".jxl", ".tga",
}  # fmt: skip
_UNFINISHED = {".part", ".partial", ".crdownload", ".download", ".incomplete", ".aria2"}
_SHEETS = {".xlsx", ".xls", ".ods"}
_MAY_HOLD_LABELS = {*TEXTS, *_SHEETS, ".mat", ".npy", ".npz", ".pkl", ".pickle", ".h5", ".parquet", ".yaml", ".yml", ""}
_A_PATH = re.compile(r"\s*\S*\w[./\\]\w*[^\W\d]")  # at the start of a list
_FEW = 20  # images, which may be figures
_COMPARED_BYTES = 1 << 20
_OF_SPLITS = re.compile(r"split|partition|setid|(?<![a-z])folds?(?![a-z])")


def check(leftovers: list[Leftovers], splits: Splits, report: Report) -> None:
    own = [each for each in map(image_files, splits.values()) if each]
    _check_images(own, splits, report)
    for rest in leftovers:
        _check_data(rest, own, splits, report)
    first = next(iter(splits.values()))
    if not (images := image_files(first)) or not first.count:
        return
    lacks_labels = not any(each.has_targets or each.has_fields for each in own) and not report.options.label_column
    # ImageNet and its subsets come with boxes, which a classifier has no use for.
    is_by_folders = class_folders.BY_FOLDERS in report.readings.get("layout", ())
    is_by_folders &= not all(map(vocabulary.WNID.match, first.classes or ()))
    if is_by_folders or not (any(each.has_targets for each in own) or report.options.label_column):
        _check_sidecars(leftovers, images, report)
    for rest in leftovers:
        _check_for_empty_files(rest, splits, lacks_labels, report)
    if lacks_labels and report.options.name_labels != "none":
        _check_for_labels(leftovers, images, report)
    for mention in mentions(images.files, report):
        _check_mention(mention, images, splits, lacks_labels, report)
    for rest in leftovers if len(splits) == 1 and not report.options.split_column else ():
        _check_for_splits(rest, report)


def _check_for_empty_files(rest: Leftovers, splits: Splits, lacks_labels: bool, report: Report) -> None:
    """A failed export leaves one. An empty list of a split matters only if the others are one pack for it."""
    extensions = {*TEXTS, ".yaml", ".yml"} & rest.others.keys()
    for path in (path for extension in sorted(extensions) for path in itertools.islice(rest.others[extension], _FEW)):
        name = vocabulary.stem_of(path)
        is_a_list = len(splits) == 1 and not report.stated_split and vocabulary.names_a_split(name)
        may_label = lacks_labels and (vocabulary.is_named_as_labels(name) or not path.endswith(".txt"))
        is_wanted = is_a_list or may_label or path in ("data.yaml", "dataset.yaml")
        if is_wanted and not vocabulary.is_named_as_output(path) and not (rest.files.root / path).size():
            cause = f"{printable(path)} is empty. If its export or its download failed, get it again."
            report.doubt(cause, leaving_out([path], rest.files))
            rest.others[posixpath.splitext(path)[1].lower()] = Names()  # so that it is told only once
            return


def _check_for_splits(rest: Leftovers, report: Report) -> None:
    """For a result of one split, and files in which no image was recognised."""
    mentioning = {each.path for each in mentions(rest.files, report)}
    paths = [path for kind in _MAY_HOLD_LABELS & rest.others.keys() for path in rest.others[kind]]
    paths = sorted(path for path in paths if path not in mentioning and not vocabulary.is_named_as_output(path))
    lists = [path for path in paths if vocabulary.names_a_split(vocabulary.stem_of(path)) and path.endswith(TEXTS)]
    lists = [path for path in lists[:20] if _A_PATH.match(text_at_start(rest.files.root / path, 1024))]
    is_of_one = report.stated_split or len({split_of_list(path) for path in lists}) < 2
    named_so = [path for path in paths if _OF_SPLITS.search(posixpath.basename(path).lower())]
    if found := named_so if is_of_one else lists:
        cause = (
            f"All the images would go into one pack, and {some(found, 3)} may give their splits, in a form that is "
            "not read. Write lists such as train.txt, with an image's path on each line."
        )
        report.doubt(cause, leaving_out(found, rest.files))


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
        elif own and extension not in _MAY_HOLD_LABELS - {"", ".dat"} and _are_images_among_samples(paths[0], files):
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
    """Whether it is named for a split that the result lacks, or is an archive among the samples' own folders."""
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
    is_beside_classes = class_folders.BY_FOLDERS in report.readings.get("layout", ()) and "/" in path
    return (
        extension in ARCHIVES
        and is_beside_classes
        and not len(files.tree(home))
        and bool(len(files.tree(posixpath.dirname(home))))
        and vocabulary.may_be_a_class(posixpath.basename(home))
        and not vocabulary.is_unscored(home)
    )


def _are_images_among_samples(path: str, files: Files) -> bool:
    """The first file of an extension answers for the rest."""
    with contextlib.suppress(StorageError):
        return not vocabulary.holds_illustrations(posixpath.dirname(path)) and looks_like_an_image(
            (files.root / path).head(16)
        )
    return False


def _check_sidecars(leftovers: list[Leftovers], images: ImageFiles, report: Report) -> None:
    """For a result that has no labels, or only its folders' names."""
    lack = "no labels but their folders' names" if images.has_targets else "no labels"
    for rest in leftovers:
        for extension, paths in rest.sidecars.items():
            if extension == ".cls" and rest.files.root.is_in_archive:
                raise SourceError(
                    f"{rest.files.root} is a webdataset shard: each image's label is in a .cls file. Use packtool "
                    "convert webdataset, or name a table of labels with --labels."
                )
            is_declined = extension == ".txt" and report.options.columns == "none"
            if len(paths) >= len(images.numbers) / (2 if images.has_targets else 10) and not is_declined:
                cause = (
                    f"The images would have {lack}, and {counted(len(paths), 'file')} named after them would be left "
                    f"out, such as {printable(paths[0])}. If they are boxes of a usual layout, use convert "
                    "detection. Otherwise write them as PNG masks or as one table for --labels, or read them in Python "
                    "for a packtool.Writer."
                )
                report.doubt(cause, {"To leave them out": ignoring(f"*{extension}")})


def _check_for_labels(leftovers: list[Leftovers], images: ImageFiles, report: Report) -> None:
    """For a result that has nothing but images."""
    for rest in leftovers:
        mentioning = {each.path for each in mentions(rest.files, report)} if rest.files is images.files else set()
        for extension in _MAY_HOLD_LABELS & rest.others.keys():
            silent = [
                path
                for path in rest.others[extension]
                if path not in mentioning and not vocabulary.is_named_as_output(path)
            ]
            if likely := [
                path
                for path in silent
                if vocabulary.is_named_as_labels(path) or extension in (*_SHEETS, ".csv", ".tsv")
            ]:
                cause = (
                    f"The images would have no labels, and {some(likely, 3)} may hold them, but it names none of "
                    "the images, or is in a form that is not read. Write a CSV of the images' names and labels, and "
                    "name it with --labels."
                )
                report.doubt(
                    cause,
                    leaving_out(likely, rest.files)
                    if len(likely) < 5
                    else {
                        "For the images alone": ignoring(f"*{extension}" if extension else posixpath.dirname(likely[0]))
                    },
                )
    name_labels.check(FileSamples(images.files, images.numbers), report)


def _check_mention(mention: Mention, images: ImageFiles, splits: Splits, lacks_labels: bool, report: Report) -> None:
    path, files, first = mention.path, images.files, next(iter(splits.values()))
    sheet, ignored = _sheet_of(mention, files, report), leaving_out([path], files)
    as_labels: Choices = {"To use it": ["--labels", files.root / path]} if sheet else {}
    is_by_folders = class_folders.BY_FOLDERS in report.readings.get("layout", ())
    if lacks_labels and mention.has_values:
        remedy = (
            ""
            if sheet
            else " It is in no format that is read: write a CSV of names and labels, or export boxes as COCO."
        )
        report.doubt(
            f"The images would have no labels, and {printable(path)} says something of them.{remedy}",
            {**as_labels, **ignored},
        )
    elif len(splits) == 1 and _OF_SPLITS.search(posixpath.basename(path).lower()) and not report.options.split_column:
        if not split_of_list(path) or "partition" in path:
            report.doubt(
                f"All the images would go into one pack, and {printable(path)} may give their splits. Write lists such "
                "as train.txt.",
                ignored,
            )
    elif sheet and is_by_folders and isinstance(first, Indexed) and (cause := contradictions.of(sheet, first, images)):
        cause = f"{printable(path)} contradicts the class folders: {cause}."
        if len(files.tree(sheet.home)) in range(1, len(files.names)):
            report.doubt(f"{cause} If its folder is a set of its own, convert that by itself.", ignored)
        else:
            skipping = ["--on-error", "skip"] if "has no image of" in cause else []
            report.doubt(cause, {"To use it": [*as_labels["To use it"], *skipping], **ignored})


def _sheet_of(mention: Mention, files: Files, report: Report) -> Sheet | None:
    with contextlib.suppress(Malformed, StorageError):
        if mention.has_values and not mention.path.lower().endswith(".xml"):
            sheet = sheet_of(files.root / mention.path, image_test(files), report.options)
            return sheet._replace(home=posixpath.dirname(mention.path))
    return None
