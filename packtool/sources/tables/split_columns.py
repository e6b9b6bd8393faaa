"""A column of splits makes a pack of each, in label tables, CSVs of boxes or of pixels, and Parquet.

- It is called `split` or `partition`, or holds names such as `train` and `val`. Names are put in small letters, and
  `val` and `valid` are one.
- Or it is called `is_valid`, `is_test`, `is_train` or the like, and holds true and false, or 1 and 0. The other rows
  are `train`, or for `is_train`, `test`. There may be several such columns.

In doubt, `--split-column` is asked for. That makes a pack for each value of any column, as it is written, or with
`none` one pack. A column's splits outrank the folders'. A column `fold` is only a field.
"""

import difflib
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from packtool.errors import SourceError, printable, some
from packtool.sources.tables.sheet import TRUTHS, is_number, plain
from packtool.sources.vocabulary import names_a_split, split_in

_HEADING = re.compile(
    "(?:data|dataset)?(?:split(?:name|id|idx|index|type)?|partition(?:name)?)|train(?:or)?(?:val|valid|test)+(?:split)?"
)
_LOOSE_HEADING = re.compile("(?:data|sub|image)?set|usage|phase|stage|mode")
_FLAG = re.compile(
    "(is|in|for)?(train|val|test|eval|holdout)(?:ing|id|idation|uation)?(?:set|split|image|img|sample|example|data)?"
)
_BITS = TRUTHS | {"1": "1", "0": "0", "1.0": "1", "0.0": "0", "t": "1", "f": "0", "y": "1", "n": "0", "x": "1"}
_MOST_VALUES = 100


class SplitColumns(NamedTuple):
    """One column of splits' names, or columns of true and false, such as is_valid. Each of those has its `flags`.

    `spellings` has what some cells stand for, such as val for valid, or false for an empty one.
    """

    headings: tuple[str, ...]
    flags: tuple[str, ...] = ()
    spellings: tuple[tuple[str, str], ...] = ()

    def split_of(self, cells: Sequence[Any]) -> str:
        """From a row's cells in these columns. It is "" where they name none. Train and train are one split."""
        spellings = dict(self.spellings)
        texts = [spellings.get(text, text) for text in map(_text, cells)]
        if not self.flags:
            return texts[0]
        bits = [_BITS.get(text) for text in texts]
        if None in bits or bits.count("1") > 1:
            return ""
        if "1" in bits:
            return self.flags[bits.index("1")]
        return next((each for each in ("train", "test", "val") if each not in self.flags), "")


def _text(cell: Any) -> str:
    return "" if cell is None else unicodedata.normalize("NFKC", str(cell)).strip().lower()


def is_named_so(heading: str) -> bool:
    return any(each.fullmatch(plain(heading)) for each in (_HEADING, _LOOSE_HEADING, _FLAG))


def _are_all_splits(values: list[str]) -> bool:
    return bool(values) and all(map(names_a_split, values))


def _holds_splits(heading: str, values: list[str]) -> bool:
    """One sign is too few: a mode of travel may be a train. val_seen is a kind of val."""
    kinds = {split_in(each)[:3] for each in values} - {""}
    signs = sum(map(names_a_split, values)) > 1, _are_all_splits(values), is_named_so(heading)
    return sum(signs) > 1 or (is_named_so(heading) and len(kinds) > 1)


def _flag_of(heading: str, values: Iterable[str]) -> str:
    """The split that is meant where this column is true, if it is such a column. is_valid always is."""
    found = _FLAG.fullmatch(plain(heading))
    return found[2] if found and (found[1] or all(value in _BITS for value in values)) else ""


def _distinct(cells: Iterable[Any]) -> list[str]:
    found: dict[str, None] = {}
    for text in filter(None, map(_text, cells)):
        found[text] = None
        if len(found) > _MOST_VALUES:
            break
    return list(found)


def declared(
    first_cells: Mapping[str, Sequence[Any]], every_cell: Callable[[str], Iterable[Any]], where: object
) -> SplitColumns | None:
    """Among columns that are neither images nor labels, by their headings. It stops where one only may be of splits."""
    of_names, flags, doubtful = list[str](), {}, list[str]()
    spellings = dict[str, str]()
    for heading, cells in first_cells.items():
        if not is_named_so(heading) and not _are_all_splits(_distinct(cells)):
            continue
        values = _distinct(every_cell(heading))
        words = sum(map(names_a_split, values))
        if values and (flag := _flag_of(heading, values)):
            flags[heading] = flag
            spellings |= {} if "0" in map(_BITS.get, values) else {"": "0"}  # only the true ones were filled in
        elif _HEADING.fullmatch(plain(heading)) and (words or len(values) > 1):
            is_coded = not words and any(is_number(each) or each in _BITS for each in values)
            (doubtful if is_coded else of_names).append(heading)
        elif _holds_splits(heading, values):
            of_names.append(heading)
        if heading in of_names:
            _refuse_typing_errors(heading, values, where)
            spellings |= _spellings(values)
    found = [*of_names, *flags]
    is_bare = len(flags) == 1 and not plain(found[-1]).startswith(("is", "in", "for", "holdout"))
    if is_bare or (of_names and len(found) > 1) or len(set(flags.values())) < len(flags):
        doubtful = found
    elif found:
        doubtful = []
    if doubtful:
        raise SourceError(
            f"{where}: {some(doubtful)} may say which split each image is in. For a pack of each split, pass "
            f"--split-column {printable(shlex.quote(doubtful[0]))}, or for one pack, --split-column none."
            + (f" If it is true for the rows of that split, call it is_{flags[found[-1]]}." if is_bare else "")
        )
    return SplitColumns(tuple(found), tuple(flags.values()), tuple(spellings.items())) if found else None


def _spellings(values: list[str]) -> dict[str, str]:
    """Several words for one split become the shortest of them, and NA is an empty cell."""
    words = sorted((each for each in values if each.isalpha() and _FLAG.fullmatch(each.removesuffix("ate"))), key=len)
    shortest = {each[:3]: each for each in reversed(words)}
    return {each: shortest[each[:3]] for each in words} | dict.fromkeys(("na", "n/a", "nan", "null"), "")


def _refuse_typing_errors(heading: str, values: list[str], where: object) -> None:
    """One would take its rows out of their split, into a pack of their own."""
    known = list(filter(names_a_split, values))
    for value in (each for each in values if not split_in(each) and each not in known):
        if near := difflib.get_close_matches(value, known, 1, 0.75):
            raise SourceError(
                f"{where}: the column {printable(heading)} has both {printable(near[0])} and {printable(value)}. Mend "
                f"that, or for a pack of each, pass --split-column {printable(shlex.quote(heading))}."
            )
