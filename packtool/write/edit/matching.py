"""Which of a source's samples a pack has already, by their names."""

import re
from collections.abc import Iterable

import numpy as np

from packtool.arrays import Array
from packtool.errors import SourceError, printable
from packtool.pack.edits import Edits, names_by_row, rows_of
from packtool.pack.pack import Pack
from packtool.sources.splits import Indexed

_SUFFIX = re.compile(r"#[1-9]\d{0,8}\Z", re.ASCII)


def suffix_of(name: str) -> str:
    """The #2 or #3 that --append puts after a name which the pack has already."""
    found = _SUFFIX.search(name)
    return found[0] if found else ""


def _hashes(names: Iterable[str]) -> Array:
    return np.fromiter(map(hash, names), np.int64)


class Matches:
    """A source's sample may be any of a *family* of rows: those with its name, with or without a suffix.

    `rows` has one of them for each of the source's samples, or -1. One that is still a sample outranks one that was
    dropped, for which `index_of_row` is -1. A row that was replaced is in no family, and not among `usable_rows`.
    """

    def __init__(self, pack: Pack, edits: Edits, source: Indexed) -> None:
        names = names_by_row(pack, edits)
        own, theirs = _hashes(names), _hashes(map(source.samples.name, range(source.count)))
        suffixed = np.array([row for row, name in enumerate(names) if "#" in name and suffix_of(name)], np.int64)
        self.suffixes = {row: suffix_of(names[row]) for row in suffixed[~np.isin(own[suffixed], theirs)].tolist()}
        own[list(self.suffixes)] = _hashes(names[row].removesuffix(end) for row, end in self.suffixes.items())
        self.index_of_row = np.full(len(own), -1)
        self.index_of_row[rows_of(pack)] = np.arange(pack.samples)
        self.usable_rows = usable = np.delete(np.arange(len(own)), list(edits.replaced))
        self._order = usable[np.lexsort((self.index_of_row[usable] < 0, own[usable]))]
        self._sorted = own[self._order]
        self._firsts, self._ends = self._sorted.searchsorted(theirs), self._sorted.searchsorted(theirs, "right")
        self.rows: Array = np.where(self._firsts < self._ends, self._order.take(self._firsts, mode="clip"), -1)
        self.family_sizes: Array = self._ends - self._firsts
        self.absent = int((~np.isin(own[rows_of(pack)], theirs)).sum())  # samples of the pack that the source lacks
        _, of_name, counts = np.unique(theirs, return_inverse=True, return_counts=True)
        self.outnumbering = np.flatnonzero((self.rows >= 0) & (counts[of_name] > self.family_sizes))

    def has_name(self, name: str) -> bool:
        return bool(self._sorted.take(self._sorted.searchsorted(hash(name)), mode="clip") == hash(name))

    def all_rows(self, index: int) -> Array:
        """The family of one of the source's samples. A .rec's parts may each count their keys from 0."""
        rows: Array = self._order[self._firsts[index] : self._ends[index]]
        return rows

    def require_clear_names(self, source: Indexed) -> None:
        if len(self.outnumbering):
            index = int(self.outnumbering[-1])
            raise SourceError(
                f"{source.samples.where(index)}: the name {printable(source.samples.name(index))} is in the source "
                "more often than in the pack, so names can't tell what is new. Convert the new part into a pack of "
                "its own, and give the "
                "Reader a list of both."
            )
