"""Masks as run lengths in a CSV, as Kaggle has them: a row names an image, perhaps a class, and pairs of numbers.

A pair is a run's first pixel and its length. Pixels are counted from 1, down each column in turn.
"""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, SourceError, printable, some
from packtool.pack.field_types import MASK_RUNS
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, TextFile, text_at_start
from packtool.sources.layout import matching
from packtool.sources.layout.mentions import image_test
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Indexed, Sample, Splits, size_of
from packtool.sources.tables.sheet import plain
from packtool.sources.tables.table import MISSING, Table
from packtool.storage.place import Place

_HEADINGS = ("encodedpixels", "rlemask", "rle", "maskrle", "encoding", "segmentation", "annotation", "pixels")
_RUNS = re.compile(r'[,;\t]\s*"?(?:\d+ \d+ ){2,}\d+ \d+')
_WITH_ITS_CLASS = re.compile(r"(.+\.\w{3,4})_(.+)")  # as in 0002cc93b.jpg_1
_SNIFFED_BYTES = 1 << 16


class _Row(NamedTuple):
    line: int
    name: str
    label: str
    runs: Array


def is_a_table(file: Place) -> bool:
    """Kaggle's sample_submission.csv has that form too, and no labels."""
    if not file.name.lower().endswith((".csv", ".tsv")) or vocabulary.is_named_as_output(file.name):
        return False
    text = text_at_start(file, _SNIFFED_BYTES)
    headings = {*map(plain, re.split(r"[,;\t\r\n]", text[:2000]))}
    return bool(headings & {*_HEADINGS[:4]}) or (bool(headings & {*_HEADINGS[:-1]}) and bool(_RUNS.search(text)))


def _cells(text: TextFile) -> Iterator[tuple[int, list[str]]]:
    """From the headings on. The csv module has a limit on a cell's length, which runs pass."""
    delimiter = ""
    for number, line in enumerate(text.lines(), 1):
        delimiter = delimiter or next((mark for mark in ",;\t" if {*map(plain, line.split(mark))} & {*_HEADINGS}), "")
        if delimiter and line.strip(f'{delimiter}" \r\n'):
            cells = (
                line.split(delimiter)
                if len(line) > csv.field_size_limit()
                else next(csv.reader([line], delimiter=delimiter))
            )
            yield number, [cell.strip().strip('"').strip() for cell in cells]


def _rows(file: Place, files: Files, report: Report) -> Iterator[_Row]:
    lines = _cells(TextFile(file, report.options.max_label_bytes))
    headings, first = next(lines)[1], list(itertools.islice(lines, 200))
    runs = next(at for name in _HEADINGS for at, heading in enumerate(headings) if plain(heading) == name)
    values = {at: [cells[at] for _, cells in first if at < len(cells)] for at in range(len(headings)) if at != runs}

    def count_of_images(at: int) -> tuple[int, bool]:
        names = [_WITH_ITS_CLASS.sub(r"\1", cell) for cell in values[at]]
        return len(set(filter(image_test(files), names))), "class" not in plain(headings[at])

    if not values or not count_of_images(image := max(values, key=count_of_images))[0]:
        raise Malformed("", "none of its first rows names an image of the source")
    others = {headings[at]: cells for at, cells in values.items() if at != image}
    label = next((headings.index(key) for key in Table(file, others, is_for_labels=True).label(report)), None)
    report.leave_out(
        f"column(s) of {printable(file.name)}",
        [key for key in others if label is None or key != headings[label]],
        shown=20,
    )
    for line, cells in itertools.chain(first, lines):
        cells += [""] * (len(headings) - len(cells))
        joined = _WITH_ITS_CLASS.fullmatch(cells[image]) if label is None else None
        words = [] if cells[runs] in (*MISSING, "-1") else cells[runs].strip("[]").split()
        if cells == headings:
            continue
        if (
            len(words) % 2
            or not all(re.fullmatch(r"\d{1,9}", word, re.ASCII) for word in words)
            or any(cells[len(headings) :])
        ):
            raise Malformed(f"line {line:,}", f"its {printable(headings[runs])} should be pairs of whole numbers")
        name, own = joined.groups() if joined else (cells[image], "" if label is None else cells[label])
        yield _Row(line, name, own.removesuffix(".0"), np.array(words, np.int32).reshape(-1, 2))


class _Images(FileSamples):
    """`runs` has each image's class ids with their runs."""

    def __init__(self, files: Files, runs: dict[int, list[tuple[int, Array]]], max_pixels: int) -> None:
        super().__init__(files, np.array(list(runs), np.int64))
        self._runs, self._max_pixels = list(runs.values()), max_pixels

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        for index in indices:
            yield from (*super().stamps([index]), *(f"{id} {runs.tobytes().hex()}" for id, runs in self._runs[index]))

    def listed_fields(self, index: int) -> None:
        return None

    def load(self, index: int) -> Sample:
        sample = super().load(index)
        height, width = size_of(sample.image, self._max_pixels)
        flat = np.zeros(height * width, np.int32)
        for id, runs in self._runs[index]:
            for first, length in runs.tolist():
                if first < 1 or first - 1 + length > len(flat):
                    raise SampleError(
                        f"it is {width} x {height}, and a run of its mask has the pixels {first:,} to "
                        f"{first + length - 1:,}, counted from 1"
                    )
                run = flat[first - 1 : first - 1 + length]
                if run.any() and not np.isin(run, (0, id)).all():
                    raise SampleError("the runs of two of its classes overlap, and a mask has one class for each pixel")
                run[:] = id
        return sample._replace(fields={"mask": flat.reshape(width, height).T})


def splits(tables: list[Place], files: Files, report: Report) -> Splits:
    split_of = {file: vocabulary.split_of_list(file.name) if len(tables) > 1 else "" for file in tables}
    if len({*split_of.values()}) < len(tables):
        raise SourceError(f"{files.root} has several tables of run lengths: {some(tables)}. Name one with --masks.")
    rows = {}
    for file in tables:
        report.use(file)
        try:
            rows[file] = list(_rows(file, files, report))
        except Malformed as error:
            raise error.fatal(file) from None
    labels = sorted(
        {row.label for own in rows.values() for row in own if len(row.runs) or row.label not in ("", *MISSING)}
    )
    are_ids = all(label.isdecimal() and len(label) < 5 and int(label) for label in labels)
    id_of = {label: int(label) if are_ids else id for id, label in enumerate(labels, 1)}
    names = {id: label or "foreground" for label, id in id_of.items()}
    classes = ["background", *(names.get(id, str(id)) for id in range(1, max(names, default=0) + 1))]
    report.read_as(
        "layout", f"the masks are run lengths in {some([file.name for file in tables])}, down the columns and from 1"
    )
    return {split_of[file]: _split(file, own, id_of, classes, files, report) for file, own in rows.items()}


def _split(
    file: Place, rows: list[_Row], id_of: dict[str, int], classes: list[str], files: Files, report: Report
) -> Indexed:
    """An image without a row, in a folder of images that have one, has nothing on it."""
    fits = matching.match(len(rows), lambda at: [rows[at].name], files, files.tree(""), is_loose=True)
    runs, faults = collections.defaultdict[int, list[tuple[int, Array]]](list), []
    for at, row in enumerate(rows):
        own = [each for each in fits[at] if vocabulary.is_same_split(file.name, files.names[each])] or fits[at]
        if len(own) == 1:
            runs[own[0]] += [(id_of[row.label], row.runs)] if len(row.runs) else []
        else:
            cause = (
                f"{printable(row.name)} could be several images" if own else f"there is no image {printable(row.name)}"
            )
            faults.append(Fault(file, f"line {row.line:,}", row.name, cause, not own))
    homes = dict.fromkeys(files.names[number].rpartition("/")[0] for number in runs)
    bare = [number for number in files.under(homes).tolist() if number not in runs]
    if (
        bare
        and all(len(row.runs) for row in rows)
        and vocabulary.split_of_list(file.name)
        and all(map(vocabulary.split_in, homes))
    ):
        report.read_as("masks", f"empty for {len(bare):,} of the images, which have no row")
        runs.update({number: [] for number in bare})
    else:
        report.leave_unplaced(
            f"image(s) that {printable(file.name)} does not list",
            files,
            bare,
            "If nothing is on them, give each an empty row.",
        )
    samples = _Images(files, runs, report.options.max_pixels)
    return Indexed(
        samples,
        classes=classes,
        faults=faults,
        segmentation=True,
        field_kinds={"mask": MASK_RUNS},
        settled={"mask_values": "ids"},
        is_in_a_tables_order=True,
    )
