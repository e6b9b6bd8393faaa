"""From label files to `JoinedTable` tables: the one that --labels names, or else those that the dataset declares."""

import collections
import contextlib
import posixpath
import re
from collections.abc import Callable, Iterator

from packtool.errors import OptionError, SourceError, printable, some
from packtool.sources.archives.opening import labels_place
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.layout import matching
from packtool.sources.names import ROBOFLOW_TABLE, NameSet, is_declared_table, is_split, training_first
from packtool.sources.options import TABLE_OPTIONS, SourceOptions, flag_of
from packtool.sources.report import Report
from packtool.sources.tables import columns, delimited, devkit, json_rows, rows
from packtool.sources.tables.columns import Columns
from packtool.sources.tables.joining import JoinedTable
from packtool.sources.tables.labels import Labels, interpret
from packtool.sources.tables.rows import Rows
from packtool.sources.tables.sheet import Sheet
from packtool.storage.place import Place, UnreadableFileError

_TABLES, _MOST_TABLES = (".csv", ".tsv", ".jsonl"), 8


def read_tables(files: Files, folders: dict[str, str], options: SourceOptions, report: Report) -> list[JoinedTable]:
    """`folders` has the folder of each split."""
    named = labels_place(options, report)
    found = [_named(named, files, options, report)] if named else _declared(files, options, report)
    if not found and not options.split_column and (file := _declaring_splits(files, options)):
        found = [_named(file, files, options, report)]
    for name in () if found else TABLE_OPTIONS:
        if options.is_given(name) and not (name == "columns" and options.columns in ("all", "none")):
            raise OptionError(f"{flag_of(name)} needs --labels.")
    if any(labels and labels.classes for _, labels in found):
        report.guess("classes", "from the table")
    return [JoinedTable(table, labels, files, folders, report) for table, labels in found]


@contextlib.contextmanager
def _faults_of(file: Place) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise error.fatal(file) from None


def image_test(files: Files) -> Callable[[str], bool]:
    """Tells whether a cell could name one of the images."""
    keys = NameSet(map(matching.key_of, files.names))
    return lambda cell: bool(cell) and matching.key_of(cell) in keys


def sheet_of(file: Place, names_an_image: Callable[[str], bool], options: SourceOptions) -> Sheet:
    text = TextFile(file, options.max_label_bytes)
    read = json_rows.read_sheet if json_rows.is_json(text) else delimited.read_sheet
    return read(text, names_an_image)


def _named(file: Place, files: Files, options: SourceOptions, report: Report) -> tuple[Rows, Labels | None]:
    if file.is_dir() or file.name == devkit.TRUTH or file.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return devkit.read_devkit(file, report)
    report.use(file)
    is_lst = file.name.lower().endswith(".lst")
    with _faults_of(file):
        sheet = sheet_of(file, image_test(files), options)
        if is_lst and not options.label_column:
            table = rows.of_lst(sheet)
            return table, interpret(table, options, is_lst)
        return _interpreted([(sheet, columns.choose(sheet, options, True, report))], options, is_lst)


def _declared(files: Files, options: SourceOptions, report: Report) -> list[tuple[Rows, Labels | None]]:
    """Tables with the same columns are read as one, so that every split's labels mean the same."""
    paths = [path for path in files.others if is_declared_table(posixpath.basename(path))]
    if not paths:
        return []
    names_an_image, groups = image_test(files), collections.defaultdict(list)
    for path in sorted(paths, key=training_first):
        file = files.other(path)
        if not _follows_its_convention(file):
            continue
        report.use(file)
        with _faults_of(file):
            sheet = sheet_of(file, names_an_image, options)._replace(folder=posixpath.dirname(path))
            chosen = columns.choose(sheet, options, False, report)
        headings = () if file.name.lower() == ROBOFLOW_TABLE else tuple(rows.label_headings(sheet, chosen))
        groups[file.name.lower(), headings, frozenset(chosen.fields)].append((sheet, chosen))
        report.guess("layout", f"images with {printable(file.name)}")
    return [_interpreted(tables, options) for tables in groups.values()]


def _declaring_splits(files: Files, options: SourceOptions) -> Place | None:
    """The one table at the top that gives these images their splits. Without it they would all be one pack."""
    paths = [path for path in files.others if path.lower().endswith(_TABLES) and path.count("/") <= 1]
    has_split_folders = any(is_split(posixpath.basename(path)) for path in files.folders)
    if has_split_folders or not 0 < len(paths) <= _MOST_TABLES:
        return None
    found, names_an_image = [], image_test(files)
    for file in map(files.other, paths):
        with contextlib.suppress(Malformed, UnreadableFileError):
            if columns.split_in(sheet_of(file, names_an_image, options), options, Report(file)):
                found.append(file)
    if len(found) > 1:
        raise SourceError(f"{files.root} has several tables of splits: {some(found)}. Name one with --labels.")
    return next(iter(found), None)


def _follows_its_convention(file: Place) -> bool:
    """Other tools write files of these names too. Those are left out, with a warning."""
    start = file.head(1 << 16).replace(b"\0", b"").lower()
    if file.name.lower() == ROBOFLOW_TABLE:
        return b"filename" in start
    return bool(re.search(rb"(?<![a-z0-9_-])file_name(?![a-z0-9_])", start))


def _interpreted(
    tables: list[tuple[Sheet, Columns]], options: SourceOptions, is_lst: bool = False
) -> tuple[Rows, Labels | None]:
    table, chosen = rows.gather(tables), tables[0][1]
    return table, None if chosen.captions or chosen.labels == [] else interpret(table, options, is_lst)
