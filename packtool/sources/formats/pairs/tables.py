"""The tables of a set of pairs. One with several columns of paths says which files belong together."""

import contextlib
import functools
import heapq
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import StorageError, printable, some
from packtool.pack import IMAGE
from packtool.sources import vocabulary
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, lines_of, text_at_start
from packtool.sources.formats.pairs.members import Members
from packtool.sources.layout import matching, roles
from packtool.sources.layout.mentions import TEXTS, image_test, mentions
from packtool.sources.report import Report
from packtool.sources.splits import Fault
from packtool.sources.tables.sheet import SNIFFED_ROWS, Sheet, is_number
from packtool.sources.tables.sheets import sheet_of
from packtool.sources.unpacking import labels_place
from packtool.sources.vocabulary import DEPTH_EXTENSIONS, IMAGE_EXTENSIONS
from packtool.storage.place import Place

_EXTENSIONS = (*IMAGE_EXTENSIONS, *DEPTH_EXTENSIONS)
_A_PATH = re.compile(rf"(?i).+?(?:{'|'.join(map(re.escape, _EXTENSIONS))})(?![\w.])")
_SNIFFED_TABLES, _SNIFFED_BYTES, _LONGEST_CELL = 12, 1 << 14, 300
_WORDS_FOR_A_PATH = ("file", "filename", "name", "path", "filepath")


class PathTable(NamedTuple):
    """`columns` are those of paths, by their headings, or else by their numbers from 1."""

    sheet: Sheet
    columns: dict[str, int]


def is_a_path(cell: str) -> bool:
    return cell.lower().endswith(_EXTENSIONS)


def likely_among(paths: Iterable[str]) -> list[str]:
    """The few files that may be a table of pairs."""
    texts = (path for path in paths if path.lower().endswith(TEXTS) and not path.lower().endswith(".xml"))
    kept = (path for path in texts if not vocabulary.is_named_as_output(path))
    return heapq.nsmallest(_SNIFFED_TABLES, kept, key=lambda path: (path.count("/"), bool(re.search(r"\d{3}", path))))


def pairs_at_the_start(file: Place) -> list[list[str]]:
    """The first two paths of each row, if most rows that have one have several. A JSON object is a row."""
    text = ""
    with contextlib.suppress(StorageError):
        text = text_at_start(file, _SNIFFED_BYTES) if file.is_file() else ""
    rows = text.split("}") if text.lstrip().startswith(("{", "[")) else lines_of(text)
    cells = ([cell for cell in re.split(r"[,;|\t\"']", row) if len(cell) < _LONGEST_CELL] for row in rows)
    named = [own for row in cells if (own := [found for cell in row for found in _A_PATH.findall(cell)])]
    several = [row[:2] for row in named if 1 < len(row) < 10]
    return several if 5 * len(several) > 4 * len(named) else []


def _with_path_columns(sheet: Sheet) -> PathTable:
    rows = [cells for _, cells in itertools.islice(sheet.rows(), SNIFFED_ROWS)]
    if sheet.delimiter == " " and not sheet.headings and all(map(_begins_with_a_time, rows)):
        sheet = sheet._replace(rows=functools.partial(_with_times_apart, sheet))
        rows = [cells for _, cells in itertools.islice(sheet.rows(), SNIFFED_ROWS)]
    columns = {}
    for at, cells in enumerate(itertools.zip_longest(*rows, fillvalue="")):
        if 2 * sum(map(is_a_path, cells)) > sum(map(bool, cells)):
            columns[sheet.headings[at] if any(sheet.headings[at : at + 1]) else str(at + 1)] = at
    return PathTable(sheet, columns)


def _begins_with_a_time(cells: list[str]) -> bool:
    """TUM's associations have a time before each path, which reads as one name with a space in it."""
    return any(is_number(cell.partition(" ")[0]) and " " in cell and is_a_path(cell) for cell in cells[:1])


def _with_times_apart(sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
    return ((line, [*cells[0].split(" ", 1), *cells[1:]]) for line, cells in sheet.rows())


def tables_of(files: Files, report: Report) -> list[PathTable]:
    """The one that --labels names, or else those that list pairs, or else those with headings that name the images."""
    options, names_an_image = report.options, image_test(files)
    if named := labels_place(options, report):
        try:
            return [_with_path_columns(sheet_of(named, names_an_image, options))]
        except Malformed as error:
            raise error.fatal(named) from None
    if not options.infers("tables"):
        return []
    found, places = [], {each.path: each.file for each in mentions(files, report) if each.has_values}
    of_pairs = {path: files.root / path for path in likely_among(files.others) if pairs_at_the_start(files.root / path)}
    for path, file in sorted((places | of_pairs).items(), key=lambda each: vocabulary.training_first(each[0])):
        try:
            sheet = sheet_of(file, names_an_image, options)
            found.append(_with_path_columns(sheet._replace(home=posixpath.dirname(path))))
        except Malformed as error:  # any other is counted among the unused files
            if path in of_pairs and any(names_an_image(row[0]) for row in pairs_at_the_start(file)):
                raise error.fatal(file) from None
    listing = [each for each in found if len(each.columns) > 1 and not options.side_by_side]
    stated = {where for places in options.stated_roles.values() for where in places}
    listing = [each for each in listing if stated <= each.columns.keys()]
    found = listing or [each for each in found if len(each.columns) < 2 <= len(each.sheet.headings)]
    report.inferred |= {"tables"} if found else set()
    return _with_splits(found)


def _with_splits(tables: list[PathTable]) -> list[PathTable]:
    """One whose name has no split is for training beside val.csv, and is left out beside train.csv, as all.csv is."""
    splits = [_split_of(each.sheet) for each in tables]
    if not any(splits):
        return tables
    others = "" if "train" in splits else "train"
    splits = [others if split in ("", "trainval") else split for split in splits]
    own = zip(tables, splits, strict=True)
    return [table._replace(sheet=table.sheet._replace(split=split)) for table, split in own if split]


def _split_of(sheet: Sheet) -> str:
    """By its name, as train.csv, or by its folder's."""
    return vocabulary.split_of_list(sheet.file.name) or vocabulary.split_in(sheet.home, loosely=True)


def _name_of_column(heading: str, table: PathTable) -> str:
    """Its heading, or if that says nothing of a pair, the part of its first path that does."""
    words = [word for word in vocabulary.words_of(heading) if word not in _WORDS_FOR_A_PATH]
    if not heading.isdecimal() and (vocabulary.side_of(heading) or not words):
        return "_".join(words) if words != vocabulary.words_of(heading) else heading
    row = max((cells for _, cells in itertools.islice(table.sheet.rows(), SNIFFED_ROWS)), key=len)
    parts = {name: matching.parts_of(posixpath.splitext(row[at])[0]) for name, at in table.columns.items()}
    own = [part for part in parts[heading] if not all(part in each for each in parts.values())]
    return next(filter(vocabulary.side_of, own), heading if not heading.isdecimal() else f"column_{heading}")


def _columns_of_roles(table: PathTable, report: Report) -> dict[str, str]:
    file, headings = table.sheet.file, list(table.columns)
    if report.options.role:
        return roles.stated_columns(headings, file, report)
    if not (found := roles.roles_of_columns({heading: _name_of_column(heading, table) for heading in headings})):
        choices = roles.either_way(headings[0], headings[1], headings[2:])
        choices[f"If {printable(headings[1])} is depth"] = roles.role_flags(
            {IMAGE: headings[:1], "depth": headings[1:2]}
        )
        report.stop(
            f"{printable(file.name)} has paths in the columns {some(headings)}, which don't say what each is.", choices
        )
    if masks := [found[role] for role in found if role != vocabulary.TARGET and vocabulary.holds_masks(role)]:
        rest = {role: [heading] for role, heading in found.items() if heading not in masks}
        report.doubt(
            f"The column {some(masks)} of {printable(file.name)} names masks, and a pack of pairs holds only pictures "
            "and depth.",
            {"To leave it out": roles.role_flags(rest)},
        )
    return found


def _matched(table: PathTable, headings: list[str], rows: list[list[str]], files: Files) -> matching.Matches:
    """Of every cell, row by row. A name may start at the table's folder, or at one that is called as its column."""
    home, names = table.sheet.home, {posixpath.basename(folder).lower() for folder in files.folders}

    def references(at: int) -> list[str]:
        heading, cells = headings[at % len(headings)], rows[at // len(headings)]
        cell = cells[table.columns[heading]] if table.columns[heading] < len(cells) else ""
        if heading.lower() in names and len(matching.parts_of(cell)) == 1 and not heading.isdecimal():
            cell = f"{heading}/{cell}"
        return [posixpath.join(home, cell), cell]

    return matching.match(len(rows) * len(headings), references, files, files.tree(""), True, allows_prefix=True)


def by_rows(tables: list[PathTable], files: Files, report: Report) -> tuple[Members, str, list[Sheet]]:
    """And the role whose files name the samples, and the tables with its paths alone.

    That is the first role whose files don't recur with other partners: one picture may have several edits.
    """
    columns = _columns_of_roles(tables[0], report)
    whole, faults = list[dict[int, list[int]]](), list[Fault]()
    for table in tables:
        if table.columns.keys() != tables[0].columns.keys():
            choices = {
                f"To use {printable(each.sheet.file.name)}": ["--labels", each.sheet.file]
                for each in (tables[0], table)
            }
            report.stop("Several tables list pairs, in different columns.", choices)
        whole.append(_whole_rows(table, columns, files, faults, report))
    groups = np.array(list(dict.fromkeys(tuple(row) for rows in whole for row in rows.values())), np.int64)
    numbers = dict(zip(columns, groups.reshape(-1, len(columns)).T, strict=True))
    named = next((role for role, own in numbers.items() if len(np.unique(own)) == len(own)), None)
    if named is None:
        twice = files.names[int(np.flatnonzero(np.bincount(numbers[IMAGE]) > 1)[0])]
        report.stop(
            f"Every column of {printable(tables[0].sheet.file.name)} has files that go with several partners, as "
            f"{printable(twice)} does, so no file can name a sample. A packtool.Writer takes such pairs.",
            {},
        )
    at = list(columns).index(named)
    sheets = [
        _with_one_path(table, {line: files.names[row[at]] for line, row in rows.items()})
        for table, rows in zip(tables, whole, strict=True)
    ]
    return Members(numbers, {role: f"the column {heading}" for role, heading in columns.items()}, faults), named, sheets


def _whole_rows(
    table: PathTable, columns: dict[str, str], files: Files, faults: list[Fault], report: Report
) -> dict[int, list[int]]:
    """The files of each row that has them all, by the row's place. Each of the others is added to the faults."""
    lines, file, headings = list(table.sheet.rows()), table.sheet.file, list(columns.values())
    others = [heading for heading in table.columns if heading not in headings]
    fits = _matched(table, [*headings, *others], [cells for _, cells in lines], files)
    numbers: Array = fits.numbers.reshape(len(lines), -1)
    report.know_images(files, numbers[numbers >= 0])
    report.leave_out(f"column(s) of {printable(file.name)} that no --role names", others)
    if fits.loosely:
        report.note(f"{printable(file.name)} {fits.loosely}")
    found = {}
    for at, ((line, cells), row) in enumerate(zip(lines, numbers[:, : len(headings)].tolist(), strict=True)):
        if min(row) >= 0 and len({*row}) == len(row):
            found[at] = row
            continue
        column = row.index(min(row))
        name = "".join(cells[table.columns[headings[column]] :][:1])
        fitting = [files.names[number] for number in fits[at * numbers.shape[1] + column][:3]]
        cause = f"there is no image {printable(name)}" if name else f"it names no {list(columns)[column]}"
        if fitting:
            cause = f"{printable(name)} could be {some(fitting)}" if fitting[1:] else f"it names {some(fitting)} twice"
        faults.append(Fault(file, f"line {line:,}", name, cause, not fitting))
    return found


def _with_one_path(table: PathTable, paths: dict[int, str]) -> Sheet:
    """Only the rows at these places, each with its path in the first column, and without the other paths."""
    sheet, dropped = table.sheet, {*table.columns.values()}

    def kept(cells: list[str]) -> list[str]:
        return [cell for at, cell in enumerate(cells) if at not in dropped]

    def rows() -> Iterator[tuple[int, list[str]]]:
        return ((line, [paths[at], *kept(cells)]) for at, (line, cells) in enumerate(sheet.rows()) if at in paths)

    headings = [next(iter(table.columns)), *kept(sheet.headings)] if sheet.headings else []
    return sheet._replace(headings=headings, image_column=0, rows=rows)
