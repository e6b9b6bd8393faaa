"""For `verify --source`: which of the source's samples each of the pack's came from."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import OptionError, SourceError, printable, some
from packtool.pack import Origin
from packtool.pack.edits import Edits
from packtool.pack.pack import Pack
from packtool.sources.formats import FORMATS
from packtool.sources.opening import open_splits, with_indices
from packtool.sources.splits import Indexed
from packtool.storage.place import Place
from packtool.write.edit.matching import Matches
from packtool.write.options import checked
from packtool.write.plan.choices import as_recorded
from packtool.write.plan.jobs import shuffled_order


class Paths(NamedTuple):
    """--labels and --masks. A pack records only that they were given, since a path would tie it to a machine."""

    labels: str | None = None
    masks: str | None = None


class Pairing(NamedTuple):
    """`candidates` has, for each of the pack's samples, the source's that it may have come from.

    Samples that were appended under one name are `namesakes`, of which this source need have only one.
    """

    source: Indexed
    candidates: Mapping[int, Sequence[int]]
    differences: list[str]
    namesakes: Mapping[int, Sequence[int]] = MappingProxyType({})


class _InOrder(Mapping[int, Sequence[int]]):
    """One candidate for each sample, at 8 bytes each."""

    def __init__(self, indices: Array) -> None:
        self._indices = indices

    def __getitem__(self, sample: int) -> Sequence[int]:
        return [int(self._indices[sample])]

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self._indices)


def paired(pack: Pack, edits: Edits, place: Place, paths: Paths) -> Pairing:
    if pack.manifest.edits:
        return _by_name(pack, edits, place, paths)
    pairing, names = _by_position(pack, place, paths), pack.column("name")
    tried = itertools.islice(pairing.candidates.items(), 100)
    if all(names[sample] == pairing.source.samples.name(index) for sample, (index,) in tried):
        return pairing
    by_name = _by_name(pack, edits, place, paths)  # a compressed tar has its folder's images in another order
    return by_name if len(by_name.candidates) == pack.samples else pairing


def _by_position(pack: Pack, place: Place, paths: Paths) -> Pairing:
    source = _source(pack, pack.manifest.origin, place, paths)
    skipped = [each.position for each in pack.manifest.skipped if each.position is not None]
    if source.count != (count := pack.samples + len(skipped)):
        return Pairing(source, {}, [f"{place} has {source.count:,} samples, and {pack} was made from {count:,}."])
    positions = np.setdiff1d(np.arange(source.count), skipped)
    order = shuffled_order(pack.manifest.origin.shuffle, source.count)
    return Pairing(source, _InOrder(positions if order is None else order[positions]), [])


def _by_name(pack: Pack, edits: Edits, place: Place, paths: Paths) -> Pairing:
    """An edited pack may have several sources. This one is read in the way that gives the most of its names."""
    pairings, errors, ways = [], [], {}
    for origin in (pack.manifest.origin, *edits.origins):
        ways[origin.kind, frozenset(origin.options.items())] = origin
    for origin in ways.values():
        try:
            source = _source(pack, dataclasses.replace(origin, split=pack.manifest.origin.split), place, paths)
        except (OptionError, SourceError) as error:
            errors.append(error)
            continue
        matches, candidates = Matches(pack, edits, source), collections.defaultdict(list)
        namesakes = {}
        for index in np.flatnonzero(matches.rows >= 0).tolist():
            rows = matches.all_rows(index).tolist()
            samples = [each for each in matches.index_of_row[rows].tolist() if each >= 0]
            if any(row in matches.suffixes for row in rows):
                if len(samples) < len(rows):  # it may be one that was dropped
                    continue
                namesakes[samples[0]], samples = samples, samples[:1]
            for sample in samples:
                candidates[sample].append(index)
        skipped = {each.name for each in pack.manifest.skipped}
        new = [
            name for name in map(source.samples.name, np.flatnonzero(matches.rows < 0).tolist()) if name not in skipped
        ]
        lines = [f"{place} has {counted(len(new), 'sample')} that {pack} lacks: {some(new)}."] if new else []
        pairings.append(Pairing(source, dict(sorted(candidates.items())), lines, namesakes))
    if not pairings:
        raise errors[0]
    return max(reversed(pairings), key=lambda each: len(each.candidates))


def _source(pack: Pack, origin: Origin, place: Place, paths: Paths) -> Indexed:
    if origin.kind not in FORMATS:
        raise OptionError(f"{pack} was written by a program, so it has no source that packtool can read again.")
    given = {name: path for name, path in paths._asdict().items() if path}
    for name in Paths._fields:
        if origin.options.get(name) == "" and name not in given:
            raise OptionError(f"{pack} was converted with --{name}. Pass that here too.")
    recorded = as_recorded(origin.kind, origin) | (
        {"labels": origin.options["labels"]} if origin.options.get("labels") else {}
    )
    recorded.pop("nodata", None)  # no source reads it
    settled = {"classes": pack.manifest.classes, "max_pixels": 2**62}  # the conversion has got past these
    splits, _ = open_splits(origin.kind, place, checked(origin.kind, {**recorded, **settled, **given}))
    if origin.split not in splits and len(splits) > 1:
        raise SourceError(
            f"{place} has the splits {', '.join(map(printable, splits))}. Name the one that {pack} was made from."
        )
    return with_indices(splits.get(origin.split) or splits[""])
