"""Whether a table that is not used, or a list of a split, says otherwise than the class folders do."""

import contextlib
import itertools
import posixpath
import re
from collections.abc import Sequence

import numpy as np

from packtool.arrays import Array
from packtool.errors import SourceError, printable, some
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import ImageFiles, image_files
from packtool.sources.files.text import Malformed
from packtool.sources.layout import matching
from packtool.sources.layout.mentions import image_test
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Splits
from packtool.sources.tables import columns
from packtool.sources.tables.sheet import SNIFFED_ROWS, Sheet, is_number
from packtool.sources.tables.sheets import sheet_of

_MOST_ROWS, _MOST_LISTS = 50_000, 3
_OF_A_FILE = re.compile(r"width|height|size|byte|channel|licen|date|year|roi|(?<![a-z])(?:id|[whxy])(?![a-z])")


def check_lists(splits: Splits, report: Report) -> None:
    """A list's lines may have labels too."""
    for file, source in itertools.product(report.split_lists[:_MOST_LISTS], splits.values()):
        if (images := image_files(source)) and isinstance(source, Indexed) and source.classes:
            with contextlib.suppress(Malformed):
                if cause := of(sheet_of(file, image_test(images.files), report.options), source, images):
                    report.doubt(
                        f"{printable(file.name)} contradicts the class folders: {cause}. To use its labels, join the "
                        "lists into one CSV with the columns file, label and split, and name that with --labels.",
                        {"To go by the folders": ["--on-doubt", "note"]},
                    )
                    return


def of(sheet: Sheet, source: Indexed, images: ImageFiles) -> str:
    """The end of a sentence, or "" where the table's first rows agree with the folders."""
    try:
        every = (cells for _, cells in sheet.rows() if len(cells) > sheet.image_column)
        rows, labels = list(itertools.islice(every, _MOST_ROWS)), columns.label_columns(sheet)[:1]
    except SourceError:
        return ""
    is_named_so = vocabulary.is_named_as_labels(sheet.file.name) or vocabulary.split_of_list(sheet.file.name)
    if not labels and is_named_so and {len(row) for row in rows[:SNIFFED_ROWS]} == {2}:
        labels = [1 - sheet.image_column]
    rows = [row for row in rows if labels and labels[0] < len(row)]
    names = [row[sheet.image_column] for row in rows]
    if not rows or len(set(names)) < len(names):  # it has a row for each object, or for each of several labels
        return ""
    classes, first_of = source.classes or (), dict[int, int]()
    for at, index in enumerate(_indices(names, sheet.home, images).tolist()):
        if index >= 0:
            label = int((source.samples.listed_fields(index) or {})["label"])
            first, own, folder = first_of.setdefault(label, at), rows[at][labels[0]], classes[label]
            if rows[first][labels[0]] != own:
                return printable(f"in {folder}, {names[first]} is {rows[first][labels[0]]} and {names[at]} is {own}")
            if own != folder and own in classes and not own.isdecimal():
                return printable(f"{names[at]} lies in {folder}, and is {own}")
    is_whole = len(rows) < _MOST_ROWS and len(first_of) > 1 and not vocabulary.split_of_list(sheet.file.name)
    unlisted = [name for label, name in enumerate(classes) if label not in first_of]
    return f"it has no image of {some(unlisted)}" if is_whole and unlisted and 2 * len(rows) > source.count else ""


def column_of_measures(sheet: Sheet, classes: Sequence[str]) -> str:
    """For a table that is named as a class: the heading of numbers that differ and repeat, as labels do."""
    if vocabulary.stem_of(sheet.file.name) not in classes:
        return ""
    rows = [cells for _, cells in itertools.islice(sheet.rows(), SNIFFED_ROWS)]
    for at, heading in enumerate(sheet.headings):
        cells = [row[at] for row in rows if at < len(row)]
        if all(map(is_number, cells)) and 1 < len({*cells}) < len(cells) and not _OF_A_FILE.search(heading.lower()):
            return heading
    return ""


def _indices(names: list[str], home: str, images: ImageFiles) -> Array:
    """For each name, the index of its sample, or -1. A table in a folder of images speaks of those."""
    files = images.files
    among = own if len(own := files.tree(home)) else files.tree("")
    fits = matching.match(len(names), lambda at: [posixpath.join(home, names[at]), names[at]], files, among)
    index_of = np.full(len(files.names), -1)
    index_of[images.numbers] = np.arange(len(images.numbers))
    return np.where(fits.numbers >= 0, index_of[fits.numbers.clip(0)], -1)
