"""From label files to `JoinedTable` tables: the one that --labels names, or else those that the dataset has."""

import collections
import contextlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from packtool.errors import OptionError, printable, some
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed
from packtool.sources.layout.mentions import image_test, mentions
from packtool.sources.options import TABLE_OPTIONS, flag_of
from packtool.sources.report import Report
from packtool.sources.tables import columns, devkit, rows
from packtool.sources.tables.columns import Columns
from packtool.sources.tables.joining import JoinedTable
from packtool.sources.tables.labels import Labels, interpret
from packtool.sources.tables.rows import Rows
from packtool.sources.tables.sheet import Sheet
from packtool.sources.tables.sheets import sheet_of
from packtool.sources.unpacking import labels_place
from packtool.sources.vocabulary import ROBOFLOW_TABLE, is_declared_table, split_in, split_of_list, training_first
from packtool.storage.place import Place, UnreadableFileError


class _Read(NamedTuple):
    """`is_named` says that the table is there to label the images, and is no metadata beside class folders."""

    rows: Rows
    labels: Labels | None
    is_named: bool = True


def read_tables(files: Files, folders: dict[str, str], has_classes: bool, report: Report) -> list[JoinedTable]:
    """`folders` has the folder of each split. `has_classes` says that the images lie in class folders."""
    options = report.options
    named = labels_place(options, report)
    found = [_named(named, files, report)] if named else _declared(files, report)
    if not found and options.infers("tables") and (found := _found(files, folders, has_classes, report)):
        report.inferred.add("tables")
    return _joined(found, files, folders, report)


def tables_of_pairs(sheets: list[Sheet], files: Files, is_named: bool, report: Report) -> list[JoinedTable]:
    """Pairs need no labels, so unless a table `is_named` for that, a label needs a label's heading."""
    groups = collections.defaultdict(list)
    for sheet in sheets:
        report.use(sheet.file)
        with _faults_of(sheet.file):
            chosen = columns.choose(sheet, is_named, report)
        groups[(*rows.label_headings(sheet, chosen), frozenset(chosen.fields))].append((sheet, chosen))
    folders = {split_in(folder): folder for folder in sorted(files.folders, reverse=True) if split_in(folder)}
    return _joined([_interpreted(tables, report) for tables in groups.values()], files, folders, report)


def _joined(found: list[_Read], files: Files, folders: dict[str, str], report: Report) -> list[JoinedTable]:
    options = report.options
    for name in () if found else TABLE_OPTIONS:
        if options.is_given(name) and getattr(options, name) not in ("all", "none"):
            raise OptionError(f"{flag_of(name)} needs --labels.")
    if any(each.labels and each.labels.classes for each in found):
        report.read_as("classes", "from the table")
    return [JoinedTable(*each, files, folders, report) for each in found]


@contextlib.contextmanager
def _faults_of(file: Place) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise error.fatal(file) from None


def _named(file: Place, files: Files, report: Report) -> _Read:
    if file.is_dir() or file.name == devkit.TRUTH or file.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return _Read(*devkit.read_devkit(file, report))
    report.use(file)
    is_lst = file.name.lower().endswith(".lst")
    with _faults_of(file):
        sheet = sheet_of(file, image_test(files), report.options)
        if is_lst and not report.options.label_column:
            table = rows.of_lst(sheet)
            return _Read(table, interpret(table, report, is_lst))
        return _interpreted([(sheet, columns.choose(sheet, True, report))], report, is_lst)


def _found(files: Files, folders: dict[str, str], has_classes: bool, report: Report) -> list[_Read]:
    """The tables that name the images. Beside class folders, only one with a column of splits is wanted."""
    sheets, options = {}, report.options
    found = [each for each in mentions(files, report) if each.has_values]
    for mention in [each for each in found if each.file.is_in_archive] or found:
        with contextlib.suppress(Malformed, UnreadableFileError):  # then it is an unused file that names the images
            sheet = sheet_of(mention.file, image_test(files), options)
            sheets[mention.path] = sheet._replace(home=posixpath.dirname(mention.path))
    trial = Report(report.source, replace(options, label_column=None))
    if len(folders) == 1 and not options.split_column:
        labelling = {path: sheet for path, sheet in sheets.items() if not has_classes and columns.label_columns(sheet)}
        with_splits = (each for each in (labelling or sheets).items() if columns.split_of_sheet(each[1], trial))
        sheets = dict(with_splits) or ({} if has_classes else sheets)
    elif has_classes and not options.is_given("split_column"):
        sheets = {}
    splits = {path: split_of_list(path) or split_in(posixpath.dirname(path), loosely=True) for path in sheets}
    by_split = {split: path for path, split in splits.items() if split}
    if (
        "train" in by_split
        and len(by_split) == sum(map(bool, splits.values()))
        and (len(sheets) == 1 or len(by_split) > 1)
    ):
        paths = [by_split[split] for split in sorted(by_split, key=training_first) if split != "trainval"]
        return _of_splits([(sheets[path], splits[path]) for path in paths], report)
    if len({posixpath.basename(path) for path in sheets}) > 1:
        sheets = {path: sheet for path, sheet in sheets.items() if columns.label_columns(sheet)} or sheets
    if len({posixpath.basename(path) for path in sheets}) > 1:
        choices = {f"To use {printable(path)}": ["--labels", sheets[path].file] for path in list(sheets)[:5]}
        report.stop(f"Several tables name the images: {some(list(sheets))}.", choices)
    if len(sheets) == 1:
        return [_named(next(iter(sheets.values())).file, files, report)]
    return _of_splits([(sheet, "") for sheet in sheets.values()], report)


def _of_splits(sheets: list[tuple[Sheet, str]], report: Report) -> list[_Read]:
    """A table for each split, or with "" for each folder. One that lacks the first one's label column has no labels."""
    groups: dict[object, list[tuple[Sheet, Columns]]] = {}
    wanted: list[str] = []
    for sheet, split in sheets:
        report.use(sheet.file)
        with _faults_of(sheet.file):
            chosen = columns.choose(
                sheet._replace(split=split), True, report, lacks_labels=not {*wanted} <= {*sheet.headings}
            )
        headings = rows.label_headings(sheet, chosen)
        wanted = wanted if groups else headings
        groups.setdefault((chosen.labels == [], *headings, frozenset(chosen.fields)), []).append(
            (sheet._replace(split=split), chosen)
        )
    return [_interpreted(tables, report) for tables in groups.values()]


def _declared(files: Files, report: Report) -> list[_Read]:
    """Tables with the same columns are read as one, so that every split's labels mean the same."""
    paths = [path for path in files.others if is_declared_table(posixpath.basename(path))]
    if not paths:
        return []
    names_an_image, groups = image_test(files), collections.defaultdict(list)
    for path in sorted(paths, key=training_first):
        file = files.root / path
        if not _follows_its_convention(file):
            continue
        report.use(file)
        with _faults_of(file):
            sheet = sheet_of(file, names_an_image, report.options)._replace(folder=posixpath.dirname(path))
            chosen = columns.choose(sheet, False, report)
        headings = () if file.name.lower() == ROBOFLOW_TABLE else tuple(rows.label_headings(sheet, chosen))
        groups[file.name.lower(), headings, frozenset(chosen.fields)].append((sheet, chosen))
        report.read_as("layout", f"images with {printable(file.name)}")
    return [_interpreted(tables, report)._replace(is_named=False) for tables in groups.values()]


def _follows_its_convention(file: Place) -> bool:
    """Other tools write files of these names too."""
    start = file.head(1 << 16).replace(b"\0", b"").lower()
    if file.name.lower() == ROBOFLOW_TABLE:
        return b"filename" in start
    return bool(re.search(rb"(?<![a-z0-9_-])file_name(?![a-z0-9_])", start))


def _interpreted(tables: list[tuple[Sheet, Columns]], report: Report, is_lst: bool = False) -> _Read:
    table, chosen = rows.gather(tables), tables[0][1]
    return _Read(table, None if chosen.captions or chosen.labels == [] else interpret(table, report, is_lst))
