"""Named columns of any format, and the one choice of their label, their splits and their fields.

A CSV or JSON file gives its cells as text. Parquet, WebDataset, TFRecords and Python datasets give typed values.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from packtool.errors import printable, some
from packtool.sources.report import Report
from packtool.sources.tables import split_columns
from packtool.sources.tables.sheet import plain
from packtool.sources.tables.split_columns import SplitColumns

_SURE = ("label", "labels", "finelabel", "predictionstring")
_LIKELY = ("class", "classname", "labelname", "category", "target", "wnid", "classid", "labelid", "categoryid")
_OF_LISTS = ("classes", "categories", "tags", "tag")
LABEL_HEADINGS = (*_SURE, *_LIKELY, *_OF_LISTS)  # as `plain` gives them, the best first
_LABEL_WORDS = re.compile("label|class|categ|target|diagnos|species|breed|finding|grade|genre|emotion|disease|^dx$")
MISSING = {"NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "null", "NULL"}  # as pandas, R, Excel and SQL write it
RESERVED_FIELDS = ("", "image", "index", "name", "label", "boxes", "polygons", "flags")


@dataclass(frozen=True)
class Table:
    """`columns` has the first values of each column that could be a label or a field, by its key."""

    where: object
    columns: Mapping[str, Sequence[Any]]
    stated_label: str | None = None  # the key that the format itself has for it
    class_columns: Collection[str] = ()  # those whose type is a class's index
    is_for_labels: bool = False  # it holds no images, and is there to say something of them

    def label_candidates(self, is_literal: bool) -> list[str]:
        """The columns that are named best as the label."""

        def headed(headings: Sequence[str]) -> list[str]:
            return [key for heading in headings for key in self.columns if plain(key) == heading]

        ranks = (
            [key for key in self.columns if key == self.stated_label],
            headed(_SURE)[:1],
            [key for key in self.columns if key in self.class_columns],
            headed(_LIKELY),
            headed(_OF_LISTS) if self.is_for_labels or not is_literal else [],
        )
        return next(filter(None, ranks), [])

    def label(self, report: Report) -> list[str]:
        """One key, or none. It is for a table of which --label-column says nothing."""
        candidates = self.label_candidates(report.options.is_literal)
        if not candidates and not report.options.is_literal:
            candidates = [key for key in self.columns if _LABEL_WORDS.search(plain(key)) and self._repeats(key)]
        if len(candidates) > 1 and not self._say_the_same(candidates):
            choices = {f"For {printable(key)}": ["--label-column", key] for key in candidates[:6]}
            choices["For no labels"] = ["--label-column", "none"]
            report.doubt(f"The labels of {self.where} could be in any of {some(candidates, 12)}.", choices)
        elif candidates and plain(candidates[0]) not in _SURE and candidates[0] != self.stated_label:
            for key in [key for key in self.columns if key not in candidates and _LABEL_WORDS.search(plain(key))][:1]:
                report.note(f"If {printable(key)} holds the labels that you want, pass it as --label-column.")
        return candidates[:1]

    def _repeats(self, key: str) -> bool:
        values = [str(value) for value in self.columns[key]]
        return len(set(values)) < len(values) or len(values) < 4

    def _say_the_same(self, keys: Sequence[str]) -> bool:
        """As a class's name and its number do. Two columns that each declare classes agree only by chance."""
        if keys[0] in self.class_columns:
            return False
        rows = {tuple(map(str, row)) for row in zip(*(self.columns[key] for key in keys), strict=False)}
        return len(rows) > 1 and all(len(set(column)) == len(rows) for column in zip(*rows, strict=True))

    def split(self, every_value: Callable[[str], Iterable[Any]]) -> SplitColumns | None:
        """The columns that declare splits. `every_value` reads a whole column."""
        return split_columns.declared(self.columns, every_value, self.where)


def field_name(key: str, keys: Collection[str]) -> str:
    """A field's name has no slash, and is none of the pack's own."""
    name = key.replace("/", "_")
    while name in RESERVED_FIELDS or (name != key and name in keys):
        name = f"source_{name}"
    return name


def check_repeats(
    classes: int, rows: int, example: object, key: str, where: object, report: Report, are_names: bool = True
) -> None:
    """Labels that hardly repeat are ids, captions or transcriptions, unless the user has named their column.

    In a long table the words of a language repeat by chance, but far less than the faces or whales of a gallery do.
    """
    if (
        rows >= 20
        and classes >= (0.55 if are_names and rows >= 200 else 0.9) * rows
        and not report.options.label_column
    ):
        choices = {
            "If they are classes": ["--label-column", key],
            "To keep them as a field": ["--label-column", "none"],
        }
        cause = f"In {where}, the labels hardly repeat: {rows:,} rows have {classes:,}, such as {printable(example)}."
        report.doubt(cause, choices)
