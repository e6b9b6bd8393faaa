"""A CSV with an image on each line: a column for each pixel, as Kaggle's digits, or all in one cell, as FER2013."""

import dataclasses
import math
import posixpath
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, SourceError, printable, some
from packtool.sources.files.listing import listing
from packtool.sources.files.text import Malformed, TextFile
from packtool.sources.formats.arrays.array_keys import is_a_key_of_labels
from packtool.sources.formats.arrays.pixel_columns import Layout, layout_of, lines_in, pixels_in, start_of
from packtool.sources.options import LABEL_LISTS, SourceOptions, refuse_options
from packtool.sources.report import Report, ignoring
from packtool.sources.splits import Splits
from packtool.sources.streamed import Part, Row
from packtool.sources.tables import columns
from packtool.sources.tables.labels import BLANKS
from packtool.sources.tables.records import Declared
from packtool.sources.tables.sheet import WHOLE, is_number, is_typed_number, plain, with_a_point
from packtool.sources.tables.streams import streams_of
from packtool.sources.tables.table import LABEL_HEADINGS
from packtool.sources.vocabulary import MOST_SPLITS, SPLIT_NAME, is_split, split_in
from packtool.storage.place import Place

EXTENSIONS = (".csv", ".tsv")
_IMAGE = "pixels"
_LABEL_HEADINGS = (*LABEL_HEADINGS, "emotion", "digit", "character", "letter", "y")
_NO_LABEL = re.compile(r"(?:image|img)?(?:id|index|name)|file\w*")


def _value(cell: str) -> Any:
    """A code such as 007 stays text."""
    cell = with_a_point(cell.strip())
    if WHOLE.fullmatch(cell):
        return int(cell)
    if is_number(cell) and not cell.isdecimal():
        return float(cell)
    return None if cell.lower() in BLANKS else cell


def _is_emnist(file: Place, layout: Layout) -> bool:
    return file.name.lower().startswith("emnist") and layout.shape == (28, 28)


class Lines(Part):
    """With `split_of`, only the rows that are in `split`."""

    def __init__(
        self, text: TextFile, layout: Layout, split_of: columns.SplitOfRow | None = None, split: str = ""
    ) -> None:
        super().__init__(text.place)
        self._text, self.layout, self._split_of, self._split = text, layout, split_of, split
        self._is_transposed = _is_emnist(self.place, layout)

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Headings come again where two tables were joined."""
        delimiter, first_line, headings, _ = self.layout.start
        for number, cells in lines_in(self._text, delimiter):
            if number >= first_line and not (headings and list(map(str.strip, cells)) == headings):
                yield number, cells

    def rows(self) -> Generator[Row, None, None]:
        stem = posixpath.splitext(self.place.name)[0]
        for row, (line, cells) in enumerate(self.cells()):
            if self._split_of is None or self._split_of(cells) == self._split:
                try:
                    values: Any = self._values(cells)
                except SampleError as error:
                    values = SampleError(f"line {line:,} {error}")
                yield Row(f"{stem}/{row}", values, sum(map(len, cells)) + len(cells))

    def _values(self, cells: list[str]) -> dict[str, Any]:
        layout = self.layout
        if len(cells) < layout.width or any(map(str.strip, cells[layout.width :])):
            raise SampleError(f"has {len(cells):,} cells, and the others have {layout.width:,}")
        of_splits = self._split_of.columns if self._split_of else []
        others = {key: _value(cells[column]) for key, column in layout.others.items() if column not in of_splits}
        return others | {_IMAGE: self._image(pixels_in(cells, layout.pixels))}

    def _image(self, cells: list[str]) -> Array:
        shape, has_decimal_commas = self.layout.shape, self.layout.start.delimiter != ","
        try:
            values = np.array([cell.replace(",", ".") for cell in cells] if has_decimal_commas else cells, np.float32)
        except ValueError:
            odd = next((cell for cell in cells if not is_typed_number(cell)), cells[0])
            raise SampleError(f"has the pixel {printable(repr(odd[:20]))}, which is no number") from None
        if values.size != math.prod(shape):
            raise SampleError(f"has {values.size:,} pixel values, and the others have {math.prod(shape):,}")
        if not self.layout.has_fractions and 0 <= values.min() <= values.max() <= 255 and not (values % 1).any():
            values = values.astype(np.uint8)
        image = values.reshape(shape).T if self._is_transposed else values.reshape(shape)
        return image[:, :, None] if len(shape) == 2 else image.transpose(1, 2, 0) if shape[0] == 3 else image


def _parts_by_split(text: TextFile, options: SourceOptions, report: Report) -> dict[str, Lines]:
    """FER2013's column Usage always makes splits."""
    layout = layout_of(text, options)
    whole, headings = Lines(text, layout), layout.start.headings
    usage = (
        None
        if options.is_given("split_column")
        else next((key for key in layout.others if plain(key) == "usage"), None)
    )
    others = [column for key, column in layout.others.items() if plain(key) not in _LABEL_HEADINGS]
    split_of = columns.split_of_row(
        headings, others, lambda: (cells for _, cells in whole.cells()), report, text.place, usage
    )
    if not split_of:
        return {"": whole}
    splits: dict[str, Lines] = {}
    for line, cells in whole.cells():
        if (split := split_of(cells)) not in splits:
            if not SPLIT_NAME.fullmatch(split) or len(splits) == MOST_SPLITS or len(cells) < layout.width:
                cause = f"it is cut off, or its split is {split[:40]!r}, which can't name a folder"
                raise Malformed(f"line {line:,}", cause)
            splits[split] = Lines(text, layout, split_of, split)
    report.read_as("splits", f"{some(list(splits))}, by a column of {printable(text.place.name)}")
    return splits


def _declared(parts: Sequence[Any], rows: list[dict[str, Any]]) -> Declared:
    """The label has a label's heading, or is the one column that is neither pixels nor names nor row numbers."""
    layout: Layout = parts[0].layout
    headings = layout.start.headings
    numbering = [
        key for key, column in layout.others.items() if headings and plain(headings[column]) in ("", "unnamed0")
    ]
    others = [key for key in rows[0] if key not in (_IMAGE, *numbering) and not _NO_LABEL.fullmatch(plain(key))]
    labels = [key for name in _LABEL_HEADINGS for key in others if plain(key) == name][:1] or others
    return Declared(images=[_IMAGE], label=labels[0] if len(labels) == 1 else None, needless=numbering)


def holds_pixels(file: Place) -> bool:
    try:
        return file.name.lower().endswith(EXTENSIONS) and bool(start_of(TextFile(file, 1 << 62)))
    except Malformed:
        return False


def among(folder: Place, paths: list[str]) -> list[str]:
    """Those that hold pixels. train.csv counts anyway, so that a failed download is reported."""
    return [path for path in paths if is_split(posixpath.splitext(path)[0]) or holds_pixels(folder / path)]


def _doubt_labels_beside(folder: Place, paths: list[str], options: SourceOptions, report: Report) -> None:
    """For tables that hold nothing but pixels."""
    beside = [name for name in listing(folder, options)[1] if name.lower().endswith(LABEL_LISTS) and name not in paths]
    if found := [name for name in beside if is_a_key_of_labels(name)]:
        cause = f"The images would have no labels, and {some(found, 3)} may hold them. Make them the first column."
        report.doubt(cause, {"For the images alone": ignoring(*found)})


def splits(folder: Place, paths: list[str], options: SourceOptions, report: Report) -> Splits:
    refuse_options(
        options, ("labels", "images"), ".npy, .npz and .mat files. A CSV of pixels needs its labels in a column"
    )
    parts: dict[str, Lines] = {}
    for path in paths:
        report.use(file := folder / path)
        try:
            found = _parts_by_split(TextFile(file, options.max_label_bytes), options, report)
        except Malformed as error:
            raise error.fatal(file) from None
        for split, part in found.items():
            name = split or split_in(path, loosely=len(paths) > 1)
            if name in parts or (not name and len(paths) > 1):
                raise SourceError(f"{folder} has several tables of pixels, and not splits: {some(paths)}. Name one.")
            parts[name] = part
    if not any(part.layout.others for part in parts.values()):
        _doubt_labels_beside(folder, paths, options, report)
    streams = streams_of({name: [part] for name, part in parts.items()}, {}, _declared, options, report)
    for name, stream in streams.items():
        shape = parts[name].layout.shape
        if _is_emnist(parts[name].place, parts[name].layout):
            report.read_as("layout", "EMNIST, whose images are stored transposed")
        channels, colour = (1, "a gray") if len(shape) == 2 else (3, "an RGB")
        streams[name] = dataclasses.replace(stream, channels=channels)
        report.read_as("layout", f"each line is {colour} image of {shape[1]} x {shape[1]}")
    return {**streams}
