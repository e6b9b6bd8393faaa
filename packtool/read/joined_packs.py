"""Several packs as one, in any stores, local or remote.

Classes are joined by name: the first pack's keep their indices, and the others follow. Packs are refused if they differ
in their channels, a normalisation that was applied already, their range or no-data value, or a field that you ask for.
Where their statistics differ, choose with `normalize=`, and where their default crops or scales do, with `crop=`. A
mask's ids are never renumbered, so segmentation packs need the same ignore index, and one's classes must begin with the
other's. `--like` sees to all of these.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from packtool.arrays import Array, Bools, Integers
from packtool.errors import some
from packtool.kernel import Buffers
from packtool.pack import IMAGE, joins
from packtool.pack.columns import Column
from packtool.pack.description import class_names
from packtool.pack.pack import Pack
from packtool.pack.usual_fields import is_segmentation
from packtool.read import differences
from packtool.storage.cache import Cache
from packtool.stores import RAW, Store

_BLOCK = 1 << 18


class _SeveralStores(Store):
    """For planning only: each shard's buffer names its own store."""

    def __init__(self, decoding_cost: int) -> None:
        self.decoding_cost = decoding_cost

    def bytes_of_rows(self, lengths: Array, heights: Array, first: Array, end: Array) -> tuple[Array, Array]:
        return 0 * lengths, lengths


class JoinedPacks:
    """It has the fields that all its packs have alike. `differences` says why each of the others can't be read.

    `label_offset` puts classes before the packs' own. For that, one pack is joined with no other.
    """

    def __init__(self, packs: Sequence[Pack], label_offset: int = 0) -> None:
        self.packs, self.label_offset, first = packs, label_offset, packs[0]
        self._firsts = np.cumsum([0, *(pack.samples for pack in packs)])
        self._first_shards = np.cumsum([0, *(len(pack.shard_bytes) for pack in packs)])
        self.samples, self.verify = int(self._firsts[-1]), first.verify
        self.is_remote = any(pack.is_remote for pack in packs)
        self.digest = hashlib.sha256(" ".join(pack.digest for pack in packs).encode()).hexdigest()
        self.digest = self.digest if len(packs) > 1 else first.digest

        crops = {pack.recipe.default_crop for pack in packs}
        self.recipe = dataclasses.replace(first.recipe, default_crop=crops.pop() if len(crops) == 1 else None)
        self.store = self.store_of(IMAGE)
        self.size = first.size if all(pack.size == first.size for pack in packs) else None
        self.sizes: Integers = (
            np.broadcast_to(self.size, (self.samples, 2)) if self.size else np.concatenate([p.sizes for p in packs])
        )
        self.shard_bytes: Integers = np.concatenate([pack.shard_bytes for pack in packs])
        starts = [pack.shard_firsts[:-1] + start for pack, start in zip(packs, self._firsts, strict=False)]
        self.shard_firsts: Integers = np.concatenate([*starts, [self.samples]])

        self.differences, self.doubts = differences.of_fields(packs), differences.doubts_of(packs)
        alike = [name for name in first.manifest.fields if name not in self.differences]
        has_classes = "label" in alike or ("mask" in alike and is_segmentation(first.manifest))
        has_names = has_classes and any(pack.manifest.classes for pack in packs)
        self._classes = joins.JoinedClasses(class_names(pack.manifest) for pack in packs if has_names)
        classes = tuple(self._classes.names) or None
        count = len(classes or ()) or max(pack.manifest.class_count for pack in packs)
        added = ["background", *(f"background {number}" for number in range(1, label_offset))][:label_offset]
        self.manifest = dataclasses.replace(
            first.manifest,
            samples=self.samples,
            recipe=self.recipe,
            classes=classes and (*added, *classes),
            class_count=label_offset + count,
            fields={name: joins.joined_field([pack.manifest.fields[name] for pack in packs]) for name in alike},
            roles={name: role for name, role in first.manifest.roles.items() if name not in self.differences},
        )
        self._columns: dict[str, Column] = {}

    def __str__(self) -> str:
        return f"[{some(self.packs, 3)}]" if len(self.packs) > 1 else str(self.packs[0])

    def __reduce__(self) -> tuple[object, ...]:
        return JoinedPacks, (self.packs, self.label_offset)

    def owner_of(self, index: int) -> tuple[Pack, int]:
        """A sample's pack, and its index there."""
        number = int(self._firsts.searchsorted(index, "right")) - 1
        return self.packs[number], index - int(self._firsts[number])

    def by_pack(self, indices: Integers) -> Iterator[tuple[Pack, Bools, Integers]]:
        """Each pack that has some of these samples, with a mask of them and their indices there."""
        numbers = self._firsts.searchsorted(indices, "right") - 1
        for number in np.unique(numbers).tolist():
            yield self.packs[number], numbers == number, indices[numbers == number] - self._firsts[number]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            columns = [self._labels_of(pack) if name == "label" else pack.column(name) for pack in self.packs]
            self._columns[name] = joins.joined_column(columns, str(self)) if len(columns) > 1 else columns[0]
        return self._columns[name]

    def _labels_of(self, pack: Pack) -> Column:
        indices = self._classes.indices_of(class_names(pack.manifest)) if self._classes.names else None
        return joins.renumbered(pack.column("label"), indices, self.label_offset, str(pack))

    @functools.cached_property
    def _locations(self) -> Array:
        """Of every sample. One look-up in this is as quick as a lone pack's arithmetic."""
        table = np.empty((self.samples, 3), np.uint32 if self.shard_bytes.max() < 2**32 else np.int64)
        for pack, first, first_shard in zip(self.packs, self._firsts, self._first_shards, strict=False):
            for start in range(0, pack.samples, _BLOCK):
                own = pack.locate(np.arange(start, min(start + _BLOCK, pack.samples)))
                own[:, 0] += first_shard
                table[first + start : first + start + len(own)] = own
        return table

    def locate(self, indices: Integers) -> Integers:
        return self._locations.take(indices, 0).astype(np.int64, copy=False)

    def locate_role(self, role: str, indices: Integers, locations: Integers) -> Integers:
        if not any(pack.manifest.roles for pack in self.packs):
            return locations
        found = np.empty_like(locations)
        for pack, are_its, own in self.by_pack(indices):
            found[are_its] = pack.locate_role(role, own, locations[are_its])
        return found

    def decoder_of(self, role: str = IMAGE, shard: int = 0) -> Store | None:
        return self.packs[int(self._first_shards.searchsorted(shard, "right")) - 1].decoder_of(role)

    def store_of(self, role: str) -> Store:
        """For planning."""
        stores = [pack.decoder_of(role) or RAW for pack in self.packs]
        cost = sum(store.decoding_cost * pack.samples for store, pack in zip(stores, self.packs, strict=True))
        return stores[0] if all(store is stores[0] for store in stores) else _SeveralStores(cost // self.samples)

    def buffer(self, number: int, cache: Cache | None = None) -> tuple[Array, Store | None]:
        at = int(self._first_shards.searchsorted(number, "right")) - 1
        return self.packs[at].buffer(number - int(self._first_shards[at]), cache if self.packs[at].is_remote else None)

    @functools.cached_property
    def buffers(self) -> Buffers:
        return Buffers(map(self.buffer, range(len(self.shard_bytes))))

    def check_intact(self) -> None:
        for pack in self.packs:
            pack.check_intact()


def packs_of(data: Pack | JoinedPacks) -> Sequence[Pack]:
    return data.packs if isinstance(data, JoinedPacks) else [data]


def store_of(data: Pack | JoinedPacks, role: str) -> Store:
    return data.store_of(role) if isinstance(data, JoinedPacks) else data.decoder_of(role) or RAW
