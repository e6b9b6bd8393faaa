"""Whether a file that the result does not use may hold its labels or its splits."""

import contextlib
import itertools
import posixpath
import re

from packtool.amounts import counted
from packtool.errors import SourceError, StorageError, printable, some
from packtool.sources import vocabulary
from packtool.sources.checks import contradictions
from packtool.sources.checks.leftovers import MAY_HOLD_LABELS, SHEETS, Leftovers
from packtool.sources.checks.patterns import leaving_out
from packtool.sources.files.file_samples import FileSamples, ImageFiles, image_files
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, text_at_start
from packtool.sources.layout import class_folders, name_labels
from packtool.sources.layout.mentions import TEXTS, Mention, image_test, mentions, unlikely_mentions
from packtool.sources.names import Names
from packtool.sources.report import Choices, Report, ignoring
from packtool.sources.splits import Indexed, Splits
from packtool.sources.tables.sheet import Sheet
from packtool.sources.tables.sheets import sheet_of
from packtool.sources.vocabulary import split_of_list

_A_PATH = re.compile(r"\s*\S*\w[./\\]\w*[^\W\d]")  # at the start of a list
_FEW = 20
_OF_SPLITS = re.compile(r"split|partition|setid|(?<![a-z])folds?(?![a-z])")


def check(leftovers: list[Leftovers], splits: Splits, report: Report) -> None:
    own = [each for each in map(image_files, splits.values()) if each]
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
    if is_by_folders and len(first.classes or ()) == 1 and not report.readings.get("fields"):
        name_labels.check_text(FileSamples(images.files, images.numbers), report)
    for rest in leftovers if lacks_labels else ():
        _check_unlikely_files(rest, images, report)
    for mention in mentions(images.files, report):
        _check_mention(mention, images, splits, lacks_labels, report)
    if is_by_folders:
        contradictions.check_lists(splits, report)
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
    paths = [path for kind in MAY_HOLD_LABELS & rest.others.keys() for path in rest.others[kind]]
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
        for extension in MAY_HOLD_LABELS & rest.others.keys():
            silent = [
                path
                for path in rest.others[extension]
                if path not in mentioning and not vocabulary.is_named_as_output(path)
            ]
            if likely := [
                path
                for path in silent
                if vocabulary.is_named_as_labels(path) or extension in (*SHEETS, ".csv", ".tsv", ".parquet")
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


def _check_unlikely_files(rest: Leftovers, images: ImageFiles, report: Report) -> None:
    """For a result that has nothing but images: a file of any name that speaks of them, or a record for each."""
    for extension, paths in rest.others.items() if rest.files is images.files else ():
        if extension in MAY_HOLD_LABELS - {""} and len(paths) > max(len(images.numbers) / 2, 3):
            cause = f"there are {counted(len(paths), 'file')} such as {printable(paths[0])}, which may hold them"
            choices: Choices = {"To leave them out": ignoring(f"*{extension}")}
        elif found := [
            each.path for each in unlikely_mentions(itertools.islice(paths, _FEW), rest.files) if each.has_values
        ]:
            cause = f"{some(found, 3)} says something of them"
            choices = leaving_out(found, rest.files)
        else:
            continue
        remedy = "Name one table of all their labels with --labels: a CSV, JSON, or JSON lines."
        report.doubt(f"The images would have no labels, and {cause}. {remedy}", choices)


def _check_mention(mention: Mention, images: ImageFiles, splits: Splits, lacks_labels: bool, report: Report) -> None:
    path, files, first = mention.path, images.files, next(iter(splits.values()))
    sheet, ignored = _sheet_of(mention, files, report), leaving_out([path], files)
    as_labels: Choices = {"To use it": ["--labels", mention.file]} if sheet else {}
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
    elif is_by_folders and mention.has_values and vocabulary.is_named_as_captions(path):
        cause = f"The folders would be the classes, and the captions in {printable(path)} would be left out."
        report.doubt(cause, {**as_labels, **ignored})
    elif sheet and is_by_folders and (heading := contradictions.column_of_measures(sheet, first.classes or ())):
        cause = (
            f"The folders would be the classes, and tables of their names give each image its {printable(heading)}. If "
            "the folders are parts of one set, join those tables, and name the result with --labels."
        )
        report.doubt(cause, {"To go by the folders": ignoring(f"*{posixpath.splitext(path)[1]}")})


def _sheet_of(mention: Mention, files: Files, report: Report) -> Sheet | None:
    with contextlib.suppress(Malformed, StorageError):
        if mention.has_values and not mention.path.lower().endswith(".xml"):
            sheet = sheet_of(mention.file, image_test(files), report.options)
            return sheet._replace(home=posixpath.dirname(mention.path))
    return None
