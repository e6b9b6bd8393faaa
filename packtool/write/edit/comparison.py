"""Where a known name has another image or other labels, or a known image has moved, an append stops for `--changed`.

- `replace` takes the source's, which goes to the end of the pack, so later indices move. A label that `relabel`
  corrected stays with its image, unless the source's has changed since. All of a sample's images are replaced together.
- `keep` keeps the pack's. Unlike the other two, it must be said again each time.
- `add` keeps both, and a new one of the same name ends in `#2`. Only this brings back a moved image that was dropped.

Where names are only row numbers, the pixels tell whether this is a file that the pack has. If no row has its old
pixels, its rows are new samples: `0#2`, `1#2` and so on. An image has moved from another split if the source holds most
of that split, or a column makes the splits. That shows only once it is converted, so `--dry-run` counts it as new.

Every known sample's fields are compared, and its pixels if there are at most 1,000. Otherwise pixels are compared for
the files that are newer than their shard and for 128 others, and if one of those differs, for all. So after the source
was copied, an append takes as long as a conversion. And it can miss a few images that changed before the pack was made
or copied: `verify --source --all` finds those.
"""

import collections
import enum
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError
from packtool.kernel import draws
from packtool.pack.edits import Edits
from packtool.pack.pack import Pack
from packtool.pack.samples import image_key, keys_by_row
from packtool.pack.values import differ
from packtool.sources.splits import Indexed, Sample
from packtool.storage.paths import place_of
from packtool.write.convert.chunks import KEPT
from packtool.write.convert.prepare import Preparation, Prepared
from packtool.write.convert.runs import cut, in_order
from packtool.write.edit.matching import Matches
from packtool.write.plan.jobs import Bar

T = TypeVar("T")
_ALWAYS_COMPARED, _SPOT_CHECKS, _TRIED_ROWS = 1000, 128, 128
_CLOCK_SLACK_SECONDS = 300  # between two machines
_ROW_NUMBER = re.compile(r"(?:.*/)?\d+", re.ASCII)  # perhaps after the name of the row's file


class Outcome(enum.Enum):
    SAME = enum.auto()
    DROPPED = enum.auto()  # the pack had this very image, and it was dropped
    NEW = enum.auto()  # no sample that is left has its name
    OTHER_IMAGE = enum.auto()
    OTHER_FIELDS = enum.auto()
    UNREADABLE = enum.auto()


class Finding(NamedTuple):
    """`rows` are those that the outcome is about."""

    outcome: Outcome
    rows: list[int]
    detail: str = ""  # what differs, or why it can't be read


class Corrected:
    """A pack's labels that `relabel` has corrected. Its sources still have the old ones, and that is no change."""

    def __init__(self, edits: Edits) -> None:
        self._rows, self._source_labels = set(edits.relabelled), dict(edits.source_labels)

    def outranks(self, row: int, label: Any) -> bool:
        """Whether the row's own label does, over this one that a source gives it. It does not over a newer one."""
        if row not in self._source_labels:
            return row in self._rows
        return not differ(np.asarray(label), np.asarray(self._source_labels[row]))


class Comparison:
    """Every known sample's labels and other fields are compared.

    Decoding every known image would cost what the first conversion did. So it is done for those whose fields differ,
    those whose file is newer than their shard, and a few others. If one of those few differs, the times are of no use,
    and all are decoded.
    """

    def __init__(
        self, pack: Pack, edits: Edits, source: Indexed, preparation: Preparation, matches: Matches, threads: int,
        bar: Bar,
    ) -> None:  # fmt: skip
        self._pack, self._source, self._preparation, self._matches = pack, source, preparation, matches
        self._keys, self._corrected, self._threads, self._bar = keys_by_row(pack), Corrected(edits), threads, bar
        self._known = np.flatnonzero(matches.rows >= 0)
        self._rows, self._index_of_row = matches.rows.data, matches.index_of_row.data  # which give Python's numbers
        self._columns = {name: pack.column(name) for name in pack.manifest.fields if name != "name"}
        self.suffix = self._suffix_of_this_file()

    def _suffix_of_this_file(self) -> str | None:
        """Where names are only row numbers, each file's rows have a suffix of their own. The pixels tell which."""
        names, matches = map(self._source.samples.name, range(self._source.count)), self._matches
        if not len(self._known) or not all(map(_ROW_NUMBER.fullmatch, names)):
            return None
        tried = self._known[:: -(-len(self._known) // _TRIED_ROWS)]
        found = (rows for _, rows in self._each(tried, self._rows_with_its_pixels))
        votes = collections.Counter(matches.suffixes.get(row, "") for rows in found for row in rows)
        last = max((int(each[1:]) for each in matches.suffixes.values()), default=1)
        return votes.most_common(1)[0][0] if votes else f"#{last + 1}"

    def findings(self, is_remote: bool) -> dict[int, Finding]:
        """By the source's indices, for the samples that were decoded. The other known ones are as they were."""
        known, matches = self._known, self._matches
        if self.suffix and self.suffix not in matches.suffixes.values():
            return dict.fromkeys(known.tolist(), Finding(Outcome.NEW, []))
        if self.suffix or len(known) <= max(_ALWAYS_COMPARED, self._source.count - len(known)):
            return dict(self._each(known, self._finding))
        is_suspect = self._is_newer(is_remote) | (matches.family_sizes[known] > 1)
        is_suspect |= np.isin(matches.rows[known], list(matches.suffixes))
        is_suspect[~is_suspect] = [not is_same for _, is_same in self._each(known[~is_suspect], self._has_its_fields)]
        others = known[~is_suspect]
        order = draws.permutation(draws.key_of(int(self._pack.digest[:15], 16)), len(others))
        found = dict(self._each(np.sort(others[order[:_SPOT_CHECKS]]), self._finding))
        found |= self._each(known[is_suspect], self._finding)
        spot_checks = (found[index].outcome for index in others[order[:_SPOT_CHECKS]].tolist())
        if any(outcome not in (Outcome.SAME, Outcome.DROPPED) for outcome in spot_checks):
            found |= self._each(np.sort(others[order[_SPOT_CHECKS:]]), self._finding)
        return dict(sorted(found.items()))

    def _each(self, indices: Array, work: Callable[[int], T]) -> Iterator[tuple[int, T]]:
        def of_run(run: list[int]) -> list[tuple[int, T]]:
            return [(index, work(index)) for index in run]

        if len(indices):
            runs = cut(indices.tolist(), 1, self._threads, self._source.samples.longest_run)
            with self._bar("comparing", len(indices)) as progress:
                for results in in_order((functools.partial(of_run, run) for run in runs), self._threads):
                    yield from results
                    progress(len(results))

    def _is_newer(self, is_remote: bool) -> Array:
        folder = place_of(self._pack.folder.path)
        files = {entry.name: entry.place for entry in folder.entries()}
        written = np.array([files[shard.file.name].written_at() for shard in self._pack.manifest.image.shards])
        shards = self._pack.locate_rows(self._matches.rows[self._known])[:, 0]
        changed = np.fromiter(map(self._source.samples.changed_at, self._known.tolist()), float)
        slack = _CLOCK_SLACK_SECONDS if is_remote or folder.is_remote else 0
        is_older: Array = changed < written[shards] - slack  # a time that is not known is NaN
        return ~is_older

    def _has_its_fields(self, index: int) -> bool:
        """False also where only its decoded image could tell."""
        row, fields_of = self._rows[index], self._preparation.fields_of
        if self._index_of_row[row] < 0:
            return True
        try:
            listed = self._source.samples.listed_fields(index)
            if listed is None or (fields := fields_of(Sample(b"", listed))) is None:
                fields = fields_of(self._source.samples.load(index))
        except SampleError:
            return False
        return fields is not None and not self._other_fields(fields, row)

    def _twins(self, index: int, sample: Prepared) -> list[int]:
        family = self._matches.all_rows(index)
        return list(family[self._keys[family] == image_key(sample.digest, sample.size[0])].tolist())

    def _rows_with_its_pixels(self, index: int) -> list[int]:
        try:
            return self._twins(index, self._preparation(self._source.samples.load(index)))
        except SampleError:
            return []

    def _finding(self, index: int) -> Finding:
        matches = self._matches
        family = matches.all_rows(index).tolist()
        family = [row for row in family if self.suffix in (None, matches.suffixes.get(row, ""))]
        living = [row for row in family if matches.index_of_row[row] >= 0]
        try:
            sample = self._preparation(self._source.samples.load(index))
        except SampleError as error:
            if living:
                return Finding(Outcome.UNREADABLE, family, str(error))
            return Finding(Outcome.DROPPED if family else Outcome.NEW, family)
        twins = self._twins(index, sample)
        others = {row: self._other_fields(sample.fields, row) for row in twins if matches.index_of_row[row] >= 0}
        if others and all(others.values()):
            return Finding(Outcome.OTHER_FIELDS, list(others), ", ".join(next(iter(others.values()))))
        if twins:
            return Finding(Outcome.SAME if others else Outcome.DROPPED, twins)
        return (
            Finding(Outcome.OTHER_IMAGE, living, " or ".join(sample.images)) if living else Finding(Outcome.NEW, family)
        )

    def _other_fields(self, fields: dict[str, Any], row: int) -> list[str]:
        index, found = self._index_of_row[row], []
        for name, value in fields.items():
            if name in self._columns and differ(value, stored := self._columns[name][index]):
                is_per_object = KEPT in fields and np.shape(value)[:1] == fields[KEPT].shape
                if is_per_object and not differ(value[fields[KEPT]], stored):  # the commit drops lost boxes' rows
                    continue
                if name != "label" or not self._corrected.outranks(row, value):
                    found.append(name)
        return found
