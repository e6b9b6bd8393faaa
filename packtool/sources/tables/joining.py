"""Joins a table's rows to the images that they name. An image on several rows has several labels."""

import collections
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable, some
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.layout import matching
from packtool.sources.report import AS_IT_IS, Report
from packtool.sources.splits import Fault, Indexed
from packtool.sources.tables.fields import Field
from packtool.sources.tables.labels import Labels
from packtool.sources.tables.rows import MALFORMED, Rows
from packtool.sources.vocabulary import SPLIT_NAME, is_same_split, split_of_list


class _RowsByImage(NamedTuple):
    """The sound rows, sorted by the number of their image. Image n has `rows[starts[n] : starts[n + 1]]`."""

    rows: Array
    starts: Array

    def of(self, number: int) -> list[int]:
        return list(self.rows[self.starts[number] : self.starts[number + 1]].tolist())


class _LabelColumn:
    """The label of each of some images."""

    def __init__(self, labels: Labels, codes: Array, by_image: _RowsByImage, numbers: Array, is_list: bool) -> None:
        self._labels, self._codes, self._by_image, self._numbers = labels, codes, by_image, numbers
        self._form = "list" if is_list else labels.form

    def __getitem__(self, index: int) -> Any:
        rows = self._by_image.of(self._numbers[index])
        if self._form == "list":
            values = (value for row in rows for value in self._labels[self._codes[row]])
            return np.array(list(dict.fromkeys(values)), np.int64)
        first = self._labels[self._codes[rows[0]]]
        if self._form == "vector":
            return np.array(first, np.float32)
        return int(first[0]) if self._form == "whole" else np.float32(first[0])


class _FieldColumn:
    def __init__(self, field: Field, by_image: _RowsByImage, numbers: Array) -> None:
        self._field, self._by_image, self._numbers = field, by_image, numbers

    def __getitem__(self, index: int) -> Any:
        return self._field.of(self._by_image.of(self._numbers[index]))


class JoinedTable:
    """`labels` is None for a table that has only fields. `folders` has the folder of each split."""

    def __init__(
        self, rows: Rows, labels: Labels | None, is_named: bool, files: Files, folders: dict[str, str], report: Report
    ) -> None:
        self.file, self.has_labels, self.has_splits = rows.files[0], labels is not None, bool(len(rows.splits))
        self._rows, self._labels, self._files, self._report = rows, labels, files, report
        self.is_named, self.is_of_one_split = is_named, not rows.has_a_split_column
        self.told = (
            "the table's column"
            if rows.has_a_split_column
            else some([*dict.fromkeys(file.name for file in rows.files)])
        )
        self._codes = np.array(rows.codes, np.int64)
        self._fields = {
            name: Field(cells, name in rows.text_fields, report.options.is_literal)
            for name, cells in rows.fields.items()
        }
        self._is_refused = np.zeros(len(files.names), bool)
        self.faults: list[Fault] = []
        fits = matching.match(
            len(rows), lambda row: [rows.references[row]], files, files.tree(""), is_loose=True, allows_prefix=True
        )
        if fits.loosely:
            report.note(f"{printable(self.file.name)} {fits.loosely}")
        if report.sample_of_image is not None:
            fits.move_to(report.sample_of_image)
        _prefer_own_split(fits, rows, files, folders)
        is_sound = (fits.numbers >= 0) & ~np.isin(self._codes, [MALFORMED, *(labels.refusals if labels else ())])
        for row in np.flatnonzero(~is_sound).tolist():
            self._is_refused[fits[row]] = True
            fault = rows.fault(row, self._cause(rows, row, fits[row]))
            self.faults.append(fault._replace(is_unpaired=not fits[row]))
        sound = np.flatnonzero(is_sound)
        counts = np.bincount(fits.numbers[sound], minlength=len(files.names))
        self._by_image = _RowsByImage(sound[np.argsort(fits.numbers[sound], kind="stable")], np.r_[0, counts.cumsum()])
        self._has_row = counts > 0
        self._is_list = labels is not None and labels.form == "list"
        if labels:
            self._settle_repeats(rows, labels, np.flatnonzero(counts > 1))

        differing = []
        for name, field in self._fields.items():
            if odd := field.odd_cell():
                report.note(
                    f"The field {printable(name)} is kept as text, since {printable(odd[:40])} is not a number."
                )
            if cell := field.doubtful_comma():
                report.doubt(
                    f"In {self.file}, {cell} may be a fraction or thousands. Write {printable(name)} without commas.",
                    {"To keep it as text": ["--on-doubt", "note"]},
                )
            if lost := sum(field.has_lost_values(self._by_image.of(each)) for each in np.flatnonzero(counts > 1).data):
                differing.append(name)
                report.leave_out("value(s) on an image's later rows", count=lost)
        if differing:
            cause = (
                f"In {self.file}, an image's rows differ in {some(differing)}, and only the first would be kept. If "
                "they are boxes, head their columns xmin, ymin, xmax and ymax."
            )
            report.doubt(cause, {"To leave the other columns out": ["--columns", "none"], **AS_IT_IS})

    def _cause(self, rows: Rows, row: int, fitting: list[int]) -> str:
        code, name = rows.codes[row], printable(rows.references[row])
        if code == MALFORMED:
            return "it does not have the columns that the other lines have, or names no image"
        if self._labels and code in self._labels.refusals:
            return self._labels.refusals[code]
        if fitting:
            return f"{name} could be {some([self._files.names[number] for number in fitting[:50]], 3)}"
        return f"there is no image {name}"

    def _settle_repeats(self, rows: Rows, labels: Labels, repeated: Array) -> None:
        with_several = set()
        for number in repeated.data:
            first, *later = self._by_image.of(number)
            for row in later:
                if repr(labels[rows.codes[row]]) == repr(labels[rows.codes[first]]):  # as text, NaN equals NaN
                    continue
                if labels.form in ("whole", "list"):
                    self._is_list = True
                    with_several.add(rows.references[first])
                else:
                    cause = f"{printable(rows.references[row])} has other values on an earlier line"
                    self.faults.append(rows.fault(row, cause))
        if labels.form != "list" and 0 < 20 * len(with_several) <= self._has_row.sum():
            cause = (
                f"{printable(self.file.name)} gives one label to nearly every image, and several to "
                f"{some(sorted(with_several), 3)}. If that is a slip, delete the wrong rows."
            )
            self._report.doubt(cause, {"To make every label a list": ["--on-doubt", "note"]})
        elif self._is_list and labels.form != "list":
            self._report.note(
                f"{printable(self.file.name)} gives some images several labels, on rows of their own. Every label is a "
                "list."
            )

    def covers(self, numbers: Array) -> Array:
        """For each of these images, whether a row names it."""
        covered: Array = self._has_row[numbers] | self._is_refused[numbers]
        return covered

    def by_split(self, numbers: Array) -> dict[str, Array]:
        """These images by the splits that the table gives them. Those that have no sound row go under ""."""
        found = collections.defaultdict(list)
        for number in numbers.tolist():
            rows = self._by_image.of(number)
            cells = list(dict.fromkeys(self._rows.splits[row] for row in rows))
            if len(cells) > 1:
                cause = f"{printable(self._rows.references[rows[-1]])} is in the splits {some(cells)}"
                raise self._rows.fault(rows[-1], cause).fatal()
            if cells and not SPLIT_NAME.fullmatch(cells[0]):
                need = "a name of letters, digits, - and _" if cells[0] else "exactly one, by its name or a true cell"
                cause = (
                    f"its split is {cells[0][:40]!r}, and it needs {need}. Mend the row, or for one pack of all the "
                    "rows, pass --split-column none"
                )
                raise self._rows.fault(rows[0], cause).fatal()
            found[cells[0] if cells else ""].append(number)
        return {split: np.array(members) for split, members in found.items()}

    def fields_for(self, numbers: Array) -> dict[str, Any]:
        """Each of the images must have a sound row."""
        return {name: _FieldColumn(field, self._by_image, numbers) for name, field in self._fields.items()}

    def has_rows_for(self, numbers: Array) -> bool:
        return bool(self._has_row[numbers].all())

    def order_of(self, numbers: Array) -> Array:
        """The indices that put these images in the table's order, so that its row numbers are the pack's indices."""
        if self._report.options.is_literal:
            return np.arange(len(numbers))
        return np.argsort(self._by_image.rows[self._by_image.starts[numbers]])

    def source(self, numbers: Array, prefix: str) -> Indexed:
        """Of those among these images that have a row. Each of the others is a fault."""
        labels, kept = self._labels, numbers[self._has_row[numbers]]
        kept = kept[self.order_of(kept)]
        fields = {"label": _LabelColumn(labels, self._codes, self._by_image, kept, self._is_list)} if labels else {}
        missing = (self._files.names[number] for number in numbers[~self.covers(numbers)].tolist())
        noun, classes = "label" if labels else "row", labels.classes if labels else None
        self._report.know_images(self._files, numbers)
        return Indexed(
            FileSamples(self._files, kept, fields | self.fields_for(kept), prefix),
            classes=classes,
            is_multi_label=self._is_list,
            is_numbered=classes is None,
            numbers_may_be_names=labels is not None and classes is None and labels.form in ("whole", "list"),
            is_in_a_tables_order=not self._report.options.is_literal,
            faults=[
                Fault(self.file, "", name, f"it has no {noun} for the image {printable(name)}", True)
                for name in missing
            ],
        )


def _prefer_own_split(fits: matching.Matches, rows: Rows, files: Files, folders: dict[str, str]) -> None:
    """train.csv means train/1.png, and not test/1.png. So does a table in train/."""
    for row, fitting in list(fits.several.items()):
        split, home = split_of_list(rows.file_of(row).name), rows.home_of(row)
        own = tuple(base + "/" for name, base in folders.items() if is_same_split(name, split))
        for prefixes in (own, home and home + "/"):
            fitting = [number for number in fitting if files.names[number].startswith(prefixes)] or fitting
        fits[row] = fitting
