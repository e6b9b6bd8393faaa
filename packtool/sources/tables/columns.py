"""Which of a table's columns are its labels, which are kept as fields, and which are left out."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from packtool.errors import OptionError, printable, some
from packtool.sources.files.text import Malformed
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.tables.objects import KEY
from packtool.sources.tables.sheet import LIST_MARK, SNIFFED_ROWS, TRUTHS, Sheet, is_number, is_typed_number, plain
from packtool.sources.tables.split_columns import SplitColumns
from packtool.sources.tables.table import LABEL_HEADINGS, Table, field_name
from packtool.sources.vocabulary import ROBOFLOW_TABLE, is_named_as_captions, is_split
from packtool.storage.place import Place

_CAPTION = re.compile(r"(?:captions?|text|description|prompt|sentences?|comment|alttext)\d*")
_COORDINATE = re.compile(r"(?i)(?:.*[\W_])?[xyz](?:[\W_]?\d+)?")  # x, y_3 or nose_x
_OF_TRANSCRIPTIONS = ("word", "words", "transcription", "transcript", "content")
_SPLIT = re.compile("k?fold|split|isvalid")
_OF_A_FILE = re.compile(r"(?:file|size|sizein)?bytes|filesize|md5|sha\d+|checksum|hash|url|modified|licen[sc]e")
_NO_LABELS = ["--label-column", "none"]
_FIELD_RULE = "A field needs a heading of its own."


class SplitOfRow(NamedTuple):
    """Gives the split that a row's cells name. `columns` are the numbers of those that `rule` names."""

    columns: list[int]
    rule: SplitColumns

    def __call__(self, cells: list[str]) -> str:
        return self.rule.split_of([cells[each] if each < len(cells) else "" for each in self.columns])


def split_of_row(
    headings: list[str], candidates: Iterable[int], rows: Callable[[], Iterable[list[str]]], report: Report,
    file: Place, usual: str | None = None,
) -> SplitOfRow | None:  # fmt: skip
    """By the `usual` column or that of --split-column, or else by those `candidates` that the table declares."""
    chosen = usual or report.options.split_column
    if chosen == "none":
        return None
    first_rows = list(itertools.islice(rows(), SNIFFED_ROWS))

    def cells(column: int, of_rows: Iterable[list[str]]) -> Iterator[str]:
        return (row[column] for row in of_rows if column < len(row))

    def heading(column: int) -> str:
        return (headings[column] if headings else "") or str(column + 1)

    if chosen:
        columns = named(headings, len(headings) or max(map(len, first_rows)), "--split-column", chosen)
        if len(columns) > 1 or columns[0] not in candidates:
            raise OptionError(
                f"--split-column must name one column, and not that of the images' names, not {chosen!r}."
            )
        return SplitOfRow(columns, SplitColumns((chosen,)))
    number_of = {heading(each): each for each in candidates}
    first_cells = {name: list(cells(each, first_rows)) for name, each in number_of.items()}
    if not (rule := Table(file, first_cells).split(lambda name: cells(number_of[name], rows()))):
        return None
    report.split_columns = ",".join(rule.headings)
    return SplitOfRow([number_of[name] for name in rule.headings], rule)


class Columns(NamedTuple):
    """Columns by their numbers. `labels` is None for every cell of a row but its image, however many there are."""

    labels: list[int] | None
    fields: dict[str, int]
    captions: str | None = None  # the text field that holds what would be the labels
    split: SplitOfRow | None = None


def choose(sheet: Sheet, is_named: bool, report: Report, lacks_labels: bool = False) -> Columns:
    """`is_named` says that the table is there to label the images. In metadata, a label needs a label's heading."""
    rows, width, values = _first_values(sheet)
    name, options = sheet.file.name.lower(), report.options
    split = split_of_sheet(sheet, report)
    listed = {each: values.pop(each) for each in _named_fields(sheet, width, options, split) if each in values}
    for column in split.columns if split else ():  # it would be the same in all of a pack's samples
        values.pop(column, None)
    labels: list[int] | None
    has_captions = False
    if lacks_labels or (options.label_column == "none" and "none" not in sheet.headings):
        has_captions = not lacks_labels and bool(values) and not sheet.headings
        labels = None if has_captions else []
    elif options.label_column:
        labels = named(sheet.headings, width, "--label-column", options.label_column)
    elif name == ROBOFLOW_TABLE and sheet.headings:
        labels = [column for column, cells in values.items() if any(map(is_number, cells))]
    elif not is_named:
        folders = {posixpath.dirname(row[sheet.image_column]) for row in rows if sheet.image_column < len(row)}
        # A "category" beside class folders is only one more fact about each image.
        own = {
            each: cells
            for each, cells in values.items()
            if len(folders) < 2 or plain(_heading(sheet, each)).startswith("label")
        }
        labels = _by_heading(sheet, own, report)
    else:
        may_lack_labels = name.startswith("metadata.") or (bool(listed or split) and not values)
        labels = _inferred(sheet, values, len(rows), may_lack_labels, report)
        has_captions = options.label_separator is None and _are_captions(sheet, labels, rows, options)
    if labels is None and (listed or split):
        labels = list(values)
    captions = _captions(sheet, labels, values, report) if has_captions else {}
    rest = {} if labels is None else {each: cells for each, cells in (values | listed).items() if each not in labels}
    kept = [each for each in sorted(rest) if each in listed or options.columns in (None, "all")]
    fields = captions | {
        field_name(sheet.headings[each], sheet.headings): each for each in kept if _can_be_field(sheet, each)
    }
    if labels != [] and not options.label_column and not captions:
        headings = [_heading(sheet, each) for each in labels or ()]
        columns = f"the column{'s' if len(headings) > 1 else ''} {some(headings)} of " if headings else ""
        report.read_as("labels", columns + printable(sheet.file.name))
    if fields:
        report.read_as("fields", f"{some(list(fields), 20)}, from {printable(sheet.file.name)}")
    others = {each: cells for each, cells in rest.items() if cells and each not in (split.columns if split else ())}
    _tell_of_others(sheet, others, set(fields.values()), report)
    if sheet.nested and not (lacks_labels or options.label_column):
        _doubt_nested(sheet, labels, not captions and (is_named or not (labels or fields)), report)
    return Columns(labels, fields, next(iter(captions), None), split)


def _doubt_nested(sheet: Sheet, labels: list[int] | None, wants_labels: bool, report: Report) -> None:
    """`labels` are those that were chosen among the columns that can be read."""
    name = printable(sheet.file.name)
    if labels == [] and KEY in sheet.nested:
        cause = f"The images would have no labels, and the column {KEY} of {name} is not read."
        report.doubt(f"{cause} For boxes, write a record on each line.", {"For the images alone": _NO_LABELS})
    elif wants_labels and not label_columns(sheet):
        cause = f"The labels may be in {some(sheet.nested)} of {name}. Only a packtool.Writer takes nested values."
        chosen = ",".join(_heading(sheet, each) for each in labels or ())
        choices = {f"For {printable(chosen)}": ["--label-column", chosen]} if chosen else {}
        report.doubt(cause, {**choices, "For no labels": _NO_LABELS})


def _first_values(sheet: Sheet) -> tuple[list[list[str]], int, dict[int, list[str]]]:
    """The first rows, the count of columns, and the filled cells of each column but the images'."""
    rows = [cells for _, cells in itertools.islice(sheet.rows(), SNIFFED_ROWS)]
    width = len(sheet.headings) or max(map(len, rows))
    values = {
        column: [row[column] for row in rows if column < len(row) and row[column]]
        for column in range(width)
        if column != sheet.image_column
    }
    return rows, width, values


def split_of_sheet(sheet: Sheet, report: Report) -> SplitOfRow | None:
    """A column of labels declares no splits, even if a class is called train."""
    _, width, values = _first_values(sheet)
    options, labels = report.options, _by_heading(sheet, values)
    if options.label_column not in (None, "none"):
        labels = named(sheet.headings, width, "--label-column", str(options.label_column))
    elif sheet.file.name.lower() == ROBOFLOW_TABLE or (not sheet.headings and len(values) < 2):
        labels = list(values)
    elif not labels and all(_is_share(cell) for cells in values.values() for cell in cells):  # a column for each class
        labels = [each for each in values if is_split(_heading(sheet, each))]
    candidates = [each for each in values if options.split_column or each not in labels]
    return split_of_row(sheet.headings, candidates, lambda: (cells for _, cells in sheet.rows()), report, sheet.file)


def _named_fields(sheet: Sheet, width: int, options: SourceOptions, split: SplitOfRow | None) -> list[int]:
    """The columns that an option names. They are not labels, unless --label-column says so too."""
    is_list = options.columns not in (None, "all", "none")
    listed = named(sheet.headings, width, "--columns", options.columns) if is_list else []
    if odd := [each for each in listed if not _can_be_field(sheet, each) and each != sheet.image_column]:
        raise OptionError(f"The column {printable(_heading(sheet, odd[0]))} can't be a field. {_FIELD_RULE}")
    return [*listed, *split.columns] if split and options.split_column else listed


def _heading(sheet: Sheet, column: int) -> str:
    return (sheet.headings[column] if sheet.headings else "") or f"number {column + 1}"


def named(headings: list[str], width: int, flag: str, chosen: str) -> list[int]:
    """The columns that a flag names, by their headings or their numbers from 1."""
    columns, plain_headings = [], [plain(heading) for heading in headings]
    for name in [chosen] if chosen in headings else chosen.split(","):
        if plain(name) in plain_headings:
            columns.append(headings.index(name) if name in headings else plain_headings.index(plain(name)))
        elif name.isdecimal() and len(name) < 9 and 1 <= int(name) <= width:
            columns.append(int(name) - 1)
        else:
            raise OptionError(f"{flag} has {name!r}, but the columns are {some(headings or range(1, width + 1), 20)}.")
    return columns


def _by_heading(sheet: Sheet, values: dict[int, list[str]], report: Report | None = None) -> list[int]:
    """The columns label1, label2 and so on, or the one that is the label. Without a report, it must be named so."""
    number_of = {sheet.headings[each]: each for each in reversed(values) if values[each] and sheet.headings}
    table = Table(sheet.file, {key: values[number_of[key]] for key in reversed(number_of)}, is_for_labels=True)
    named = table.label_candidates(is_literal=True)
    numbered = [key for key in table.columns if re.fullmatch(r"(?:label|class|tag|category)\d+", plain(key))]
    is_a_vector = len(values) > 1 and all(_is_share(cell) for cells in values.values() for cell in cells)
    keys = (
        numbered
        if numbered and not named
        else table.label(report)
        if report and (named or not is_a_vector)
        else named[:1]
    )
    return [number_of[key] for key in keys]


def label_columns(sheet: Sheet) -> list[int]:
    """Those that are named so."""
    return _by_heading(sheet, _first_values(sheet)[2])


def _inferred(
    sheet: Sheet, values: dict[int, list[str]], row_count: int, may_lack_labels: bool, report: Report
) -> list[int] | None:
    others = [column for column, cells in values.items() if cells]
    if len(others) > 1 and _counts_rows(sheet, values):
        others = others[1:]
        if not sheet.headings:
            return others
    if not sheet.headings:
        kinds = [all(map(is_number, values[each])) for each in others if len(values[each]) == row_count]
        if kinds.count(True) > 1 and False in kinds:
            raise Malformed("", "it has columns of names and columns of numbers. Pass --label-column, counting from 1")
        if sorted(kinds) == [False, True] and len(others) == 2 and not report.options.is_literal:
            return _number_or_name(sheet, {each: values[each] for each in others}, kinds.index(False), report)
        return None
    if named := _by_heading(
        sheet,
        {each: values[each] for each in others} if len(others) > 1 and not label_columns(sheet) else values,
        report,
    ):
        return named
    others = [each for each in others if not _SPLIT.fullmatch(plain(sheet.headings[each]))] or others
    is_a_file_list = others and all(_OF_A_FILE.fullmatch(plain(sheet.headings[each])) for each in others)
    if is_a_file_list and not report.options.labels:
        return []
    if len(others) == 1 or (others and all(_is_share(cell) for each in others for cell in values[each])):
        return others
    if may_lack_labels:
        return []
    are_numbers = all(is_typed_number(cell) for each in others for cell in values[each])
    if others and are_numbers and all(_COORDINATE.fullmatch(sheet.headings[each]) for each in others):
        return others
    if not others:
        raise Malformed("", "it has the names of images, but no labels")
    headings = [sheet.headings[each] for each in others]
    choices = {f"For {printable(heading)}": ["--label-column", heading] for heading in headings[:6]}
    if are_numbers:
        choices["For all of them"] = ["--label-column", ",".join(str(each + 1) for each in others)]
    choices["For no labels"] = _NO_LABELS
    return report.stop(f"The labels of {sheet.file} could be in any of {some(headings, 12)}.", choices)


def _number_or_name(sheet: Sheet, values: dict[int, list[str]], of_names: int, report: Report) -> list[int]:
    """For two columns without headings. They may be a class's number and its name, or two facts."""
    one, other = values.values()
    if len({*one}) == len({*other}) == len({*zip(one, other, strict=True)}):
        return [list(values)[of_names]]
    choices = {f"For {printable(cells[0])} and the like": ["--label-column", at + 1] for at, cells in values.items()}
    return report.stop(
        f"The labels of {sheet.file} could be in either of two columns, which have no headings.", choices
    )


def _counts_rows(sheet: Sheet, values: dict[int, list[str]]) -> bool:
    """Whether the first column is the row numbers that pandas writes."""
    cells, is_label = values.get(0, []), any(plain(heading) in LABEL_HEADINGS for heading in sheet.headings[:1])
    return bool(cells) and len(set(cells)) == len(cells) and all(map(str.isdecimal, cells)) and not is_label


def _is_share(text: str) -> bool:
    return text.lower() in TRUTHS or (is_number(text) and abs(float(text)) <= 1)


def _are_captions(sheet: Sheet, labels: list[int] | None, rows: list[list[str]], options: SourceOptions) -> bool:
    """Sentences that hardly repeat. Under a heading such as "caption", less is enough."""
    if labels is not None and len(labels) != 1:
        return False
    heading = plain(sheet.headings[labels[0]]) if labels and sheet.headings else ""
    texts = [_text_of(sheet, labels, row) for row in rows]
    has_words = any(not is_number(word) for text in texts for word in text.split())
    is_wordy = has_words and sum(len(text.split()) >= 3 for text in texts) > len(texts) / 2
    is_distinct = len(set(texts)) >= 0.9 * len(texts)
    if any(LIST_MARK in text for text in texts) or heading in LABEL_HEADINGS:
        return False
    if _CAPTION.fullmatch(heading) or (heading in _OF_TRANSCRIPTIONS and not options.is_literal):
        return len(set(texts)) > len(texts) / 2 and (is_wordy or is_distinct)
    is_list = sum(bool(re.search(r"[|;]|^\[", text)) for text in texts) > len(texts) / 2
    if not options.is_literal and len(set(texts)) > max(len(texts) / 4, 20):  # a model's captions repeat
        is_distinct |= is_named_as_captions(sheet.file.name) or 2 * sum(len(text.split()) > 5 for text in texts) > len(
            texts
        )
    return is_wordy and is_distinct and len(texts) >= 3 and not is_list


def _text_of(sheet: Sheet, labels: list[int] | None, row: list[str]) -> str:
    """The cell of a row's one label column, or with no `labels` all but its image, as it was written."""
    if labels:
        return row[labels[0]] if labels[0] < len(row) else ""
    return sheet.delimiter.join(cell for column, cell in enumerate(row) if column != sheet.image_column)


def _captions(sheet: Sheet, labels: list[int] | None, values: dict[int, list[str]], report: Report) -> dict[str, int]:
    """The name of their field, and their column."""
    column = labels[0] if labels else next(iter(values))
    field = (
        sheet.headings[column]
        if _can_be_field(sheet, column) and field_name(sheet.headings[column], ()) == sheet.headings[column]
        else "text"
    )
    report.note(
        f"{sheet.file} holds captions, and not class names. They are kept as the field {printable(field)}, "
        f"and the pack has no labels. If they are classes, pass --label-column {column + 1}."
    )
    return {field: column}


def _can_be_field(sheet: Sheet, column: int) -> bool:
    heading = sheet.headings[column] if sheet.headings else ""
    return bool(heading) and sheet.headings.count(heading) == 1


def _tell_of_others(sheet: Sheet, others: dict[int, list[str]], kept: set[int], report: Report) -> None:
    """Counts the columns that are neither labels nor `kept` as fields."""
    kind = f"column(s) of {printable(sheet.file.name)}"
    for column, cells in others.items():
        if column not in kept:
            is_wanted = (
                report.options.columns in (None, "all") and sheet.headings and not _counts_rows(sheet, {0: cells})
            )
            report.leave_out(kind, [_heading(sheet, column)], _FIELD_RULE if is_wanted else "", shown=20)
    hint = "Nested values are not read. packtool.Writer takes them." if sheet.nested else ""
    report.leave_out(kind, sheet.nested, hint, shown=20)
