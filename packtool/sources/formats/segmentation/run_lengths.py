"""Masks as run lengths in a CSV, as Kaggle has them: a row names an image, perhaps a class, and pairs of numbers.

A pair is a run's first pixel and its length. Pixels are counted from 1, down each column in turn. They are read along
the rows where only that gives whole shapes, which square images can't show. The id 0 is the background, so if a table's
classes count from 0, each id is one more. Names get their ids in sorted order, or in that of `--classes`, which lists
the background first.
"""

import collections
import contextlib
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
from packtool.sources.files.text import Malformed, TextFile, listed_classes, text_at_start
from packtool.sources.layout import matching
from packtool.sources.layout.mentions import image_test
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Indexed, Sample, Splits, size_of, with_faults
from packtool.sources.tables.columns import split_of_row
from packtool.sources.tables.sheet import plain
from packtool.sources.tables.table import MISSING, Table
from packtool.storage.place import Place

_HEADINGS = ("encodedpixels", "rlemask", "rle", "maskrle", "encoding", "segmentation", "annotation", "pixels")
_RUNS = re.compile(r'[,;\t]\s*"?(?:\d+ \d+ ){2,}\d+ \d+')
_WITH_ITS_CLASS = re.compile(r"(.+\.\w{3,4})_(.+)")  # as in 0002cc93b.jpg_1
_SNIFFED_BYTES, _SNIFFED_MASKS = 1 << 16, 20


class _Row(NamedTuple):
    line: int
    name: str
    label: str
    runs: Array
    split: str
    stated_size: tuple[str, ...]  # its height and width, or nothing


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
    lines = _cells(text := TextFile(file, report.options.max_label_bytes))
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
    sides = [at for side in ("height", "width") for at in values if plain(headings[at]) == side]
    sides, rest = sides if len(sides) == 2 else [], [at for at in values if at not in (image, label)]
    split_of = split_of_row(
        headings, rest, lambda: (cells for _, cells in _cells(text) if cells != headings), report, file
    )
    unused = [headings[at] for at in rest if at not in (*sides, *(split_of.columns if split_of else ()))]
    report.leave_out(f"column(s) of {printable(file.name)}", unused, shown=20)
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
        split, size = split_of(cells) if split_of else "", tuple(cells[at].removesuffix(".0") for at in sides)
        if split_of and not vocabulary.SPLIT_NAME.fullmatch(split):
            raise Malformed(f"line {line:,}", f"its split is {split[:40]!r}, which can't name a folder")
        yield _Row(line, name, own.removesuffix(".0"), np.array(words, np.int32).reshape(-1, 2), split, size)


def _flat_mask(rows: list[_Row], id_of: dict[str, int], height: int, width: int) -> Array:
    flat = np.zeros(height * width, np.int32)
    for row in rows:
        if all(map(str.isdecimal, row.stated_size)) and row.stated_size not in ((), (str(height), str(width))):
            raise SampleError(f"it is {width} x {height}, and its row says {' x '.join(row.stated_size[::-1])}")
        for first, length in row.runs.tolist():
            if first < 1 or first - 1 + length > len(flat):
                raise SampleError(
                    f"it is {width} x {height}, and a run of its mask has the pixels {first:,} to "
                    f"{first + length - 1:,}, counted from 1"
                )
            run = flat[first - 1 : first - 1 + length]
            if run.any() and not np.isin(run, (0, id_of[row.label])).all():
                raise SampleError("the runs of two of its classes overlap, and a mask has one class for each pixel")
            run[:] = id_of[row.label]
    return flat


class _Masks(NamedTuple):
    """`rows` has those of each image, by its number."""

    rows: dict[int, list[_Row]]
    id_of: dict[str, int]
    are_by_rows: bool


class _Images(FileSamples):
    def __init__(self, files: Files, numbers: list[int], masks: _Masks, max_pixels: int) -> None:
        super().__init__(files, np.array(numbers, np.int64))
        self._masks, self._max_pixels = masks, max_pixels

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        yield from super().stamps(indices := list(indices))
        for index in indices:
            yield str(self._masks.are_by_rows)
            for row in self._masks.rows[int(self.numbers[index])]:
                yield f"{self._masks.id_of.get(row.label)} {row.stated_size} {row.runs.tobytes().hex()}"

    def listed_fields(self, index: int) -> None:
        return None

    def load(self, index: int) -> Sample:
        sample = super().load(index)
        height, width = size_of(sample.image, self._max_pixels)
        flat = _flat_mask(self._masks.rows[int(self.numbers[index])], self._masks.id_of, height, width)
        mask = flat.reshape(height, width) if self._masks.are_by_rows else flat.reshape(width, height).T
        return sample._replace(fields={"mask": mask})


def splits(tables: list[Place], files: Files, report: Report) -> Splits:
    split_of = {file: vocabulary.split_of_list(file.name) if len(tables) > 1 else "" for file in tables}
    if len({*split_of.values()}) < len(tables):
        raise SourceError(f"{files.root} has several tables of run lengths: {some(tables)}. Name one with --masks.")
    rows, members, faults = dict[int, list[_Row]](), collections.defaultdict[str, list[int]](list), list[Fault]()
    for file in tables:
        report.use(file)
        try:
            own = _by_image(file, list(_rows(file, files, report)), files, faults, report)
        except Malformed as error:
            raise error.fatal(file) from None
        for number, its_rows in own.items():
            named = sorted({row.split or split_of[file] for row in [*its_rows, *rows.get(number, ())]})
            if len(named) > 1 or number in rows:
                raise SourceError(f"{file}: {printable(files.names[number])} is in several splits.")
            members[named[0] if named else split_of[file]].append(number)
        rows |= own
    id_of, classes = _classes([row for own in rows.values() for row in own], report)
    masks = _Masks(rows, id_of, _are_by_rows(rows, id_of, files, report))
    order = "along the rows" if masks.are_by_rows else "down the columns"
    report.read_as("layout", f"the masks are run lengths in {some([each.name for each in tables])}, {order} and from 1")
    report.has_declared_splits = len(members) > 1
    found = {
        split: Indexed(
            _Images(files, numbers, masks, report.options.max_pixels),
            classes=classes,
            is_numbered=False,
            segmentation=True,
            field_kinds={"mask": MASK_RUNS},
            settled={"mask_values": "ids"},
            is_in_a_tables_order=True,
        )
        for split, numbers in (members or {"": []}).items()
    }
    return with_faults(found, faults)


def _classes(rows: list[_Row], report: Report) -> tuple[dict[str, int], list[str]]:
    """Each label's id, and the classes. A table has no order of its own, so it takes a pack's or that of --classes."""
    labels = sorted({row.label for row in rows if len(row.runs) or row.label not in ("", *MISSING)})
    known = list(listed_classes(report.options) or report.class_order)
    if {*labels} <= {*known[1:]} and known:
        return {label: known.index(label, 1) for label in labels}, known
    are_numbers = all(label.isdecimal() and len(label) < 5 for label in labels)
    shift = int(are_numbers and 0 in map(int, labels))
    id_of = {label: int(label) + shift if are_numbers else id for id, label in enumerate(labels, 1)}
    if known and not (are_numbers or labels == [""]):
        unknown = some([label for label in labels if label not in known[1:]])
        raise SourceError(
            f"{report.source} has {unknown}, and after the background the classes are {some(known[1:])}. List every "
            "class with --classes, the background first."
        )
    names = {id: label or "foreground" for label, id in id_of.items()}
    own = ["background", *(names.get(id, str(id - shift)) for id in range(1, max(names, default=0) + 1))]
    return id_of, known if len(known) >= len(own) else own


def _are_by_rows(rows: dict[int, list[_Row]], id_of: dict[str, int], files: Files, report: Report) -> bool:
    """Read the wrong way, a shape falls into stripes. A square image can't show that."""
    area = by_rows = by_columns = 0
    drawn = (number for number, own in rows.items() if any(len(row.runs) for row in own))
    for number in itertools.islice(drawn, _SNIFFED_MASKS):
        with contextlib.suppress(SampleError):  # it is reported with its image
            height, width = size_of(files.read(number), report.options.max_pixels)
            flat = _flat_mask(rows[number], id_of, height, width) > 0
            area += int(flat.sum())
            by_rows += int((flat[width:] & flat[:-width]).sum())
            by_columns += int((flat[height:] & flat[:-height]).sum())
    return 2 * by_rows > area and area - by_columns > 2 * (area - by_rows)


def _by_image(
    file: Place, rows: list[_Row], files: Files, faults: list[Fault], report: Report
) -> dict[int, list[_Row]]:
    """An image without a row, in a folder of images that have one, has nothing on it."""
    fits = matching.match(len(rows), lambda at: [rows[at].name], files, files.tree(""), is_loose=True)
    found = collections.defaultdict[int, list[_Row]](list)
    for at, row in enumerate(rows):
        own = [each for each in fits[at] if vocabulary.is_same_split(file.name, files.names[each])] or fits[at]
        if len(own) == 1:
            found[own[0]].append(row)
        else:
            cause = (
                f"{printable(row.name)} could be several images" if own else f"there is no image {printable(row.name)}"
            )
            faults.append(Fault(file, f"line {row.line:,}", row.name, cause, not own))
    homes = dict.fromkeys(files.names[number].rpartition("/")[0] for number in found)
    bare = [number for number in files.under(homes).tolist() if number not in found]
    are_all_drawn = all(len(row.runs) and not row.split for row in rows)
    if bare and are_all_drawn and vocabulary.split_of_list(file.name) and all(map(vocabulary.split_in, homes)):
        report.read_as("masks", f"empty for {len(bare):,} of the images, which have no row")
        found.update({number: [] for number in bare})
    else:
        kind = f"image(s) that {printable(file.name)} does not list"
        report.leave_unplaced(kind, files, bare, "If nothing is on them, give each an empty row.")
    return dict(found)
