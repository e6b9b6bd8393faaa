"""Finds the sample that a line of a user's file names, in a pack or in a folder with a pack for each split."""

import collections
import functools
import itertools

import numpy as np

from packtool.errors import printable, some
from packtool.pack.edits import Edits, names_by_row, rows_of
from packtool.pack.pack import Pack
from packtool.pack.samples import keys_by_row
from packtool.sources.files.text import Malformed
from packtool.sources.layout import matching
from packtool.sources.names import composed
from packtool.sources.vocabulary import is_same_split, split_in
from packtool.storage.paths import place_of
from packtool.storage.place import Place

Found = tuple[str, int] | None  # a split, and an index in it. None for a sample that has been dropped


class SampleNames:
    """A name may have more leading folders than the sample's, or fewer, or no extension, if one sample fits it."""

    def __init__(self, packs: dict[str, Pack], edits: dict[str, Edits]) -> None:
        self._packs, self._keys_by_row = packs, functools.cache(keys_by_row)
        self._by_key: dict[str, list[tuple[str, str, int]]] = collections.defaultdict(list)
        self._indices: dict[str, dict[int, int]] = {}
        for split, pack in packs.items():
            self._indices[split] = dict(zip(rows_of(pack).tolist(), itertools.count()))
            for row, name in enumerate(names_by_row(pack, edits[split])):
                self._by_key[matching.key_of(name)].append((split, name, row))

    def could_name_one(self, text: str) -> bool:
        return bool(text) and matching.key_of(text) in self._by_key

    def find(self, text: str, file: Place, spot: str, in_split: str | None = None) -> Found:
        """`text` stands at this spot of the user's file. Raises Malformed."""
        candidates = [each for each in self._by_key.get(matching.key_of(text), ()) if in_split in (None, each[0])]
        folder = matching.parts_of(text)[-2:-1]  # every class may have a 0.jpg, so most are ruled out quickly
        likely = [each for each in candidates if not folder or folder[0] in each[1] or "/" not in each[1]]
        scored = [(score, each) for each in likely or candidates if (score := self._fit(text, *each[:2]))]
        if not scored:
            near = f". It has {some([name for _, name, _ in candidates], 3)}" if candidates else ""
            raise Malformed(spot, f"the pack has no sample {printable(text[:200])}{near}")
        top = max(score for score, _ in scored)
        best = [each for score, each in scored if score == top]
        kept = [(split, row) for split, _, row in best if row in self._indices[split]]
        if len(kept) > 1 or len({each[:2] for each in best}) > 1:
            names = [f"{split}/{name}" if split else name for split, name, _ in best]
            remedy = "Write more of its path" if len(set(names)) > 1 else "Use a column called index instead"
            raise Malformed(spot, f"{printable(text)} could be {some(names, 3)}. {remedy}")
        if not kept:
            return None
        split, row = kept[0]
        if len(best) > 1 and self._is_newer_image(self._packs[split], row, [each[2] for each in best], file):
            raise Malformed(
                spot,
                f"since this file was written, the name {printable(text)} has gone to another image. Take it out, or "
                "if you mean the new image, write the file again",
            )
        return split, self._indices[split][row]

    def _is_newer_image(self, pack: Pack, row: int, namesakes: list[int], file: Place) -> bool:
        """Whether the row came after the user's file, with other pixels than some row that had its name before."""
        keys = self._keys_by_row(pack)
        shard = pack.manifest.image.shards[pack.locate_rows(np.array([row]))[0, 0]]
        is_other = bool((keys[namesakes] != keys[row]).any())
        return is_other and file.written_at() < (place_of(pack.folder.path) / shard.file.name).written_at()

    def _fit(self, text: str, split: str, name: str) -> tuple[int, ...]:
        """Empty if it does not fit. Otherwise the higher, the better."""
        written, own = matching.parts_of(composed(text)), matching.parts_of(composed(name))
        is_exact = written[-1] == own[-1]
        if not is_exact and not matching.has_extension(written[-1], own[-1]):
            return ()
        shared = min(len(written), len(own))
        if written[-shared:-1] != own[-shared:-1]:
            return ()
        before, own_split = written[: -len(own)], self._packs[split].manifest.origin.split
        names_its_split = bool(own_split) and own_split in before
        if before and split_in(before[-1]) and own_split and not names_its_split:
            return (shared, 1, is_exact) if is_same_split(before[-1], own_split) else ()
        return shared, int(names_its_split), int(is_exact) + (written == own)
