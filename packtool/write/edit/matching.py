"""Which of a source's samples a pack has already, by their names, and whether those are still the same."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.errors import SampleError, SourceError, printable
from packtool.pack.edits import Edits, names_by_row, rows_of
from packtool.pack.opened import Pack
from packtool.pixels import Array, draws
from packtool.sources.base import Source
from packtool.storage.paths import place_of
from packtool.write.convert.prepare import Preparation
from packtool.write.convert.runs import cut, in_order
from packtool.write.edit.values import differ
from packtool.write.plan.jobs import Bar

_ALWAYS_COMPARED, _SPOT_CHECKS = 1000, 128
_CLOCK_SLACK_SECONDS = 300  # between two machines


def _hashes(names: Iterable[str]) -> Array:
    return np.fromiter(map(hash, names), np.int64)


class Matches:
    """`rows` has, for each of the source's samples, a row of the pack with its name, or -1. One that is still a sample
    outranks one that was dropped. `index_of_row` is -1 for those."""

    def __init__(self, pack: Pack, edits: Edits, source: Source) -> None:
        own, theirs = _hashes(names_by_row(pack, edits)), _hashes(map(source.name, range(source.count)))
        self.index_of_row = np.full(len(own), -1)
        self.index_of_row[rows_of(pack)] = np.arange(pack.samples)
        self._order = np.lexsort((self.index_of_row < 0, own))
        self._sorted = own[self._order]
        self._firsts, self._ends = self._sorted.searchsorted(theirs), self._sorted.searchsorted(theirs, "right")
        self.rows: Array = np.where(self._firsts < self._ends, self._order.take(self._firsts, mode="clip"), -1)
        self.absent = int((~np.isin(own[rows_of(pack)], theirs)).sum())  # samples of the pack that the source lacks
        _, of_name, counts = np.unique(theirs, return_inverse=True, return_counts=True)
        self.is_repeated = counts[of_name] > 1
        self.outnumbering = np.flatnonzero((self.rows >= 0) & (counts[of_name] > self._ends - self._firsts))

    def has_name(self, name: str) -> bool:
        return bool(self._sorted.take(self._sorted.searchsorted(hash(name)), mode="clip") == hash(name))

    def all_rows(self, index: int) -> Array:
        """Those with the name of one of the source's samples. A .rec's parts may each count their keys from 0."""
        rows: Array = self._order[self._firsts[index] : self._ends[index]]
        return rows

    def require_clear_names(self, source: Source) -> None:
        if len(self.outnumbering):
            index = int(self.outnumbering[-1])
            raise SourceError(
                f"{source.where(index)}: the name {printable(source.name(index))} is in the source more often than in "
                "the pack, so names can't tell what is new. Convert the new part into a pack of its own, and give the "
                "Reader a list of both."
            )


@dataclass
class Changes:
    """Indices in the source."""

    compared: int = 0
    images: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)  # or boxes or other fields


class Comparison:
    """Decoding every known image would cost what the first conversion did. So it is done for those whose file is newer
    than their shard, and for a few others. If one of those differs, the times are of no use, and all are decoded."""

    def __init__(self, pack: Pack, edits: Edits, source: Source, preparation: Preparation, matches: Matches) -> None:
        self._pack, self._source, self._preparation, self._matches = pack, source, preparation, matches
        self._digests, self._relabelled = pack.array(pack.manifest.image.digests), set(edits.relabelled)
        self._known = np.flatnonzero(matches.rows >= 0)

    def changes(self, is_remote: bool, threads: int, bar: Bar) -> Changes:
        known, found = self._known, Changes()
        relisted = self._with_another_listed_label()
        if len(known) <= max(_ALWAYS_COMPARED, self._source.count - len(known)):
            self._compare(known, found, threads, bar)
            return found
        is_suspect = self._is_newer(is_remote)
        if self._pack.manifest.detection:  # a box that the conversion lost also makes the lists differ
            is_suspect |= np.isin(known, relisted)
        others = known[~is_suspect]
        order = draws.permutation(draws.key_of(int(self._pack.digest[:15], 16)), len(others))
        self._compare(np.sort(others[order[:_SPOT_CHECKS]]), found, threads, bar)
        rest = others[order[_SPOT_CHECKS:]] if found.images else others[:0]
        self._compare(np.union1d(known[is_suspect], rest), found, threads, bar)
        found.images.sort()
        found.labels = sorted({*found.labels, *(() if self._pack.manifest.detection else relisted)} - {*found.images})
        return found

    def _is_newer(self, is_remote: bool) -> Array:
        folder = place_of(self._pack.folder.path)
        files = {entry.name: entry.place for entry in folder.entries()}
        written = np.array([files[shard.file.name].written_at() for shard in self._pack.manifest.image.shards])
        shards = self._pack.locate_rows(self._matches.rows[self._known])[:, 0]
        changed = np.fromiter(map(self._source.changed_at, self._known.tolist()), float)
        slack = _CLOCK_SLACK_SECONDS if is_remote or folder.is_remote else 0
        is_older: Array = changed < written[shards] - slack  # a time that is not known is NaN
        return ~is_older

    def _with_another_listed_label(self) -> list[int]:
        matches, source, classes = self._matches, self._source, self._preparation.classes
        rows = matches.rows[self._known]
        is_plain = (matches.index_of_row[rows] >= 0) & ~np.isin(rows, list(self._relabelled))
        known = self._known[is_plain & ~matches.is_repeated[self._known]]
        if "label" not in self._pack.manifest.fields or not len(known) or source.listed_label(int(known[0])) is None:
            return []
        listed, stored = map(source.listed_label, known.tolist()), self._pack.column("label")
        own = stored.take(matches.index_of_row[matches.rows[known]])

        def applied(label: Any) -> Any:
            try:
                return classes.apply(label)
            except SampleError:
                return -2

        if stored.field.shape == () and not source.is_multi_label and not np.ndim(source.listed_label(int(known[0]))):
            values, of_sample = np.unique(np.array(list(listed)), return_inverse=True)
            labels = np.array(list(map(applied, values)))[of_sample]
            return list(known[(labels != own) & ~(np.isnan(labels) & np.isnan(own))].tolist())
        return [at for at, one, other in zip(known.tolist(), listed, own, strict=True) if differ(applied(one), other)]

    def _compare(self, indices: Array, found: Changes, threads: int, bar: Bar) -> None:
        if not len(indices):
            return
        runs = cut(indices.tolist(), 1, threads, self._source.longest_run)
        with bar("comparing", len(indices)) as progress:
            for results in in_order((functools.partial(self._of_run, run) for run in runs), threads):
                found.images += results.images
                found.labels += results.labels
                found.compared += results.compared
                progress(results.compared)

    def _of_run(self, indices: list[int]) -> Changes:
        found, matches = Changes(len(indices)), self._matches
        for index in indices:
            row, rows = int(matches.rows[index]), matches.all_rows(index)
            own = int(matches.index_of_row[row])
            try:
                sample = self._preparation(self._source.load(index))
            except SampleError:
                found.images += [index] if own >= 0 else []
                continue
            if sample.digest not in self._digests[rows if matches.is_repeated[index] or own < 0 else [row]].tolist():
                found.images.append(index)
            elif own >= 0 and not matches.is_repeated[index] and self._has_other_fields(sample.fields, row, own):
                found.labels.append(index)
        return found

    def _has_other_fields(self, fields: dict[str, Any], row: int, index: int) -> bool:
        names = self._pack.manifest.fields.keys() & fields.keys()
        names -= {"label"} if row in self._relabelled else set()
        return any(differ(fields[name], self._pack.column(name)[index]) for name in names)
