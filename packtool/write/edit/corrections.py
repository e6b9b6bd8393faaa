"""relabel's TABLE: which samples get which labels. The pack's own labels say what a cell may hold."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.errors import OptionError, printable, some
from packtool.pack.manifest import MAX_CLASSES
from packtool.pack.pack import Pack
from packtool.pack.usual_fields import is_segmentation
from packtool.sources.files.text import Malformed
from packtool.sources.names import composed
from packtool.sources.options import SourceOptions
from packtool.sources.tables import columns
from packtool.sources.tables.sheet import LIST_MARK, TRUTHS, Sheet, is_number, plain
from packtool.sources.tables.sheets import sheet_of
from packtool.sources.tables.table import LABEL_HEADINGS
from packtool.storage.place import Place
from packtool.write.classes import index_of_names
from packtool.write.edit.naming import Found, SampleNames

_NEW_LABEL = re.compile(r"(?:new|correct(?:ed)?|fixed|true)(?:labels?|class)?")
_NEW_CLASSES = "To add it, pass --new-classes"


class ClassList:
    """The pack's classes, which may grow. `names` is None where labels are bare numbers."""

    def __init__(self, names: tuple[str, ...] | None, count: int, may_grow: bool) -> None:
        self.names, self.count, self._may_grow = names, count, may_grow
        self._index_of = index_of_names(names or ())
        self._are_numbers_names = 2 * sum(map(str.isdecimal, names or ())) > count

    def has(self, word: str) -> bool:
        return composed(word) in self._index_of

    def index(self, word: str, spot: str) -> int:
        """Of a class's name or number. -1 means no class."""
        is_whole = is_number(word) and float(word).is_integer() and abs(float(word)) < MAX_CLASSES
        word = str(int(float(word))) if is_whole and not self.has(word) else composed(word)
        if self.names and word in self._index_of:
            if self.names.count(word) > 1:
                raise Malformed(spot, f"the pack has the class {printable(word)} twice. Give its index")
            return self._index_of[word]
        if is_whole and (word == "-1" or not self._are_numbers_names):
            return self._checked_number(int(word), spot)
        if self.names is None:
            raise Malformed(spot, f"the pack's labels are bare numbers, and {word[:80]!r} is not a whole number")
        if not self._may_grow:
            near = difflib.get_close_matches(word, self.names, 1, 0.5)
            hint = f"Is it {printable(near[0])}?" if near else f"It has {some(self.names)}."
            raise Malformed(spot, f"the pack has no class {printable(word[:80])}. {hint} {_NEW_CLASSES}")
        self._index_of[word], self.names, self.count = self.count, (*self.names, word), self.count + 1
        return self.count - 1

    def _checked_number(self, number: int, spot: str) -> int:
        if self.count and (number < -1 or (number >= self.count and (self.names or not self._may_grow))):
            remedy = "" if self.names or number < 0 else f". {_NEW_CLASSES}"
            raise Malformed(spot, f"{number} is not among the pack's {counted(self.count, 'class')}{remedy}")
        self.count = self.count and max(self.count, number + 1)
        return number


@dataclass
class Corrections:
    labels: dict[tuple[str, int], Any] = field(default_factory=dict)  # by split and index
    of_dropped: int = 0  # rows that name a sample which has been dropped
    is_by_index: bool = False
    used: str = ""  # the columns, in words
    unused: list[str] = field(default_factory=list)


def read_corrections(
    file: Place, packs: dict[str, Pack], names: SampleNames, classes: ClassList, label_column: str | None
) -> Corrections:
    first = next(iter(packs.values()))
    if first.manifest.detection:
        raise OptionError(f"{first} has a label for each box, so relabel can only --drop its samples.")
    if is_segmentation(first.manifest):
        raise OptionError(
            f"{first} has masks for labels, so relabel can only --drop its samples. To correct a mask, convert again."
        )
    if any("label" not in pack.manifest.fields for pack in packs.values() if len(packs) == 1):
        raise OptionError(f"{first} has no labels to correct. Convert its source with --labels.")
    try:
        sheet = _sheet(file, names, packs)
        chosen = _label_columns(sheet, first, classes, label_column)
        if fields := [_heading(sheet, each) for each in chosen if _is_a_field(_heading(sheet, each), first)]:
            raise Malformed("", f"{some(fields)} is a field of the pack, and relabel changes only labels")
        if sheet.headings and not _is_vector(first) and _is_a_label(sheet.headings[chosen[0]], classes):
            names.find(
                sheet.headings[sheet.image_column], file, "at its top"
            )  # no heading, but a row with an unknown name
        found = Corrections(is_by_index=_is_by_index(sheet), used=some([_heading(sheet, each) for each in chosen], 20))
        used = {sheet.image_column, *chosen}
        found.unused = [name for at, name in enumerate(sheet.headings) if name and at not in used]
        for line, cells in sheet.rows():
            _add_row(found, sheet, chosen, cells, f"line {line:,}", packs, names, classes)
    except Malformed as error:
        raise error.fatal(file) from None
    return found


def _heading(sheet: Sheet, column: int) -> str:
    return sheet.headings[column] if sheet.headings else f"number {column + 1}"


def _is_a_field(heading: str, pack: Pack) -> bool:
    return plain(heading) in {plain(name) for name in pack.manifest.fields if name != "label"}


def _is_a_label(heading: str, classes: ClassList) -> bool:
    return (classes.has(heading) and plain(heading) not in LABEL_HEADINGS) or (is_number(heading) and not classes.names)


def _is_by_index(sheet: Sheet) -> bool:
    return bool(sheet.headings) and plain(sheet.headings[sheet.image_column]) == "index"


def _sheet(file: Place, names: SampleNames, packs: dict[str, Pack]) -> Sheet:
    """A column called index holds the samples' indices. It counts only where no column holds their names."""
    options = SourceOptions()
    try:
        by_index: Sheet | None = sheet_of(file, lambda cell: cell.removeprefix("-").isdecimal(), options)
    except Malformed:
        by_index = None
    headings = [plain(each) for each in by_index.headings] if by_index else []
    if by_index and "index" in headings and not any(re.search("name|file|path|image", each) for each in headings):
        sheet = by_index._replace(image_column=headings.index("index"))
    else:
        try:
            sheet = sheet_of(file, names.could_name_one, options)
        except Malformed as error:
            if not error.cause.startswith("none of its"):
                raise
            cause = (
                "none of its rows has both the name of a sample of the pack and a label. A list to drop "
                "goes after --drop"
            )
            raise Malformed("", cause) from None
    if _is_by_index(sheet) and len(packs) > 1:
        raise Malformed("", "it has indices, and each split has its own. Name one split's folder as PACK")
    return sheet


def _label_columns(sheet: Sheet, pack: Pack, classes: ClassList, label_column: str | None) -> list[int]:
    width = len(sheet.headings) or len(next(sheet.rows())[1])
    if label_column:
        return columns.named(sheet.headings, width, "--label-column", label_column)
    others = [each for each in range(width) if each != sheet.image_column and _heading(sheet, each)]
    others = [each for each in others if not _is_a_field(_heading(sheet, each), pack)] or others
    if not sheet.headings:
        return others
    if _is_vector(pack) and (of_classes := [each for each in others if classes.has(sheet.headings[each])]):
        return of_classes
    headings = {each: plain(sheet.headings[each]) for each in others}
    new = [each for each in others if _NEW_LABEL.fullmatch(headings[each])]
    new = new or [each for each in others if sheet.headings[each] == pack.manifest.origin.options.get("label_column")]
    likely = (
        new
        or [each for each in others if re.search("label|class", headings[each]) or headings[each] in LABEL_HEADINGS]
        or others
    )
    if len(likely) != 1:
        listed = some([sheet.headings[each] for each in likely], 12)
        raise Malformed(
            "", f"the new labels could be in any of {listed}. Pass --label-column" if likely else "it has no labels"
        )
    return likely


def _is_vector(pack: Pack) -> bool:
    label = pack.manifest.fields.get("label")
    return bool(label and label.shape and label.dtype.startswith("float"))


def _sample(sheet: Sheet, cell: str, spot: str, packs: dict[str, Pack], names: SampleNames) -> Found:
    if not _is_by_index(sheet):
        return names.find(cell, sheet.file, spot)
    ((split, pack),) = packs.items()
    if not cell.isdecimal() or len(cell) > 18 or int(cell) >= pack.samples:
        raise Malformed(spot, f"its index must be from 0 to {pack.samples - 1:,}, not {cell[:40]!r}")
    return split, int(cell)


def _add_row(
    found: Corrections, sheet: Sheet, chosen: list[int], cells: list[str], spot: str, packs: dict[str, Pack],
    names: SampleNames, classes: ClassList,
) -> None:  # fmt: skip
    if sheet.image_column >= len(cells) or (
        sheet.headings and sheet.delimiter != " " and any(cells[len(sheet.headings) :])
    ):
        raise Malformed(spot, "it does not have the columns that the other lines have")
    if (sample := _sample(sheet, cells[sheet.image_column], spot, packs, names)) is None:
        found.of_dropped += 1
        return
    pack = packs[sample[0]]
    if "label" not in pack.manifest.fields:
        raise Malformed(spot, f"{pack} has no labels to correct")
    words = [cells[each] if each < len(cells) else "" for each in chosen]
    if not sheet.headings or (sheet.delimiter == " " and chosen == [len(sheet.headings) - 1]):
        words = [cell for at, cell in enumerate(cells) if at != sheet.image_column and at >= chosen[0] and cell]
    old = found.labels.get(sample, pack.column("label")[sample[1]])
    if _is_vector(pack):
        label = _vector(old, [_heading(sheet, each) for each in chosen], words, classes, spot)
    elif pack.manifest.fields["label"].shape:
        label = _listed(words, classes, spot, found.labels.get(sample, ()))
        if None not in pack.manifest.fields["label"].shape and label.shape != old.shape:
            raise Malformed(spot, f"it has {counted(len(label), 'label')}, and every sample has the shape {old.shape}")
        found.labels.pop(sample, None)  # its rows add up
    else:
        label = _one(" ".join(words) if sheet.delimiter == " " or len(words) < 2 else None, type(old), classes, spot)
    if not np.array_equal(found.labels.setdefault(sample, label), label, equal_nan=True):
        raise Malformed(spot, f"{printable(cells[sheet.image_column])} has another label on an earlier line")


def _number(word: str, spot: str) -> float:
    word = TRUTHS.get(word.lower(), word)
    if word.lower() != "nan" and not (is_number(word) and abs(float(word)) < 3e38):
        raise Malformed(spot, f"the pack's labels are numbers, and {word[:80]!r} is not one")
    return float(word)


def _one(word: str | None, kind: type, classes: ClassList, spot: str) -> Any:
    word = word and word.removesuffix(LIST_MARK)
    if word is None or LIST_MARK in word or (re.search("[|;]", word) and not classes.has(word)):
        raise Malformed(spot, "it has several labels, and the pack has one for each sample. See --label-column")
    if not word:
        raise Malformed(spot, "it has no label")
    return np.float32(_number(word, spot)) if kind is float else classes.index(word, spot)


def _pieces(words: list[str], classes: ClassList) -> list[str]:
    """A cell is cut at | and ;, or as a list is written, or at spaces and commas if that gives known classes."""
    pieces = []
    for cell in words:
        for piece in [cell] if classes.has(cell) else re.split(f"[|;{LIST_MARK}]", cell):
            is_bracketed = bool(re.fullmatch(r"\[.*\]", piece.strip()))
            parts = [part.strip(" '\"") for part in piece.strip(" []").split(",")]
            if not is_bracketed and not all(classes.has(part) for part in parts):
                parts = piece.replace(",", " ").split()
            is_cut = is_bracketed or all(classes.has(part) or is_number(part) for part in parts)
            pieces += parts if is_cut and not classes.has(piece.strip()) else [piece.strip()]
    return [piece for piece in pieces if piece]


def _listed(words: list[str], classes: ClassList, spot: str, earlier: Any) -> Any:
    indices = (classes.index(piece, spot) for piece in _pieces(words, classes))
    return np.array(list(dict.fromkeys([*earlier, *indices])), np.int64)


def _vector(old: Any, headings: list[str], words: list[str], classes: ClassList, spot: str) -> Any:
    """Columns that are named after classes change only those values, and an empty cell changes none."""
    label = np.array(old)
    if all(map(classes.has, headings)):
        for heading, word in zip(headings, words, strict=True):
            if word:
                label[classes.index(heading, spot)] = _number(word, spot)
        return label
    values = [_number(piece, spot) for piece in _pieces(words, classes)]
    if len(values) != label.size:
        raise Malformed(spot, f"it has {counted(len(values), 'value')}, and the pack's labels have {label.size}")
    return np.array(values, label.dtype).reshape(label.shape)
