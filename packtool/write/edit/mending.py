"""--repair for a pack that was appended to or relabelled, which no one conversion gives again.

Its columns and its manifest come from its spare file. A damaged image comes from the source's sample of its name.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from packtool.arrays import Array
from packtool.errors import PackError, SampleError, SourceError, StorageError, some
from packtool.pack import Manifest, Shard, damage, older
from packtool.pack.edits import edits_of, names_by_row, rows_of
from packtool.pack.manifest import MANIFEST
from packtool.progress import bar
from packtool.sources.opening import open_splits, with_indices
from packtool.sources.splits import Indexed, Sample
from packtool.storage import File
from packtool.storage.checksum import digest
from packtool.storage.place import Place
from packtool.write.classes import Classes
from packtool.write.commit.target import Target, sound_manifest
from packtool.write.convert.runs import in_order
from packtool.write.edit import rewriting
from packtool.write.edit.matching import suffix_of
from packtool.write.edit.revision import unpublished
from packtool.write.options import Options
from packtool.write.plan.choices import Choices, as_recorded, with_recorded
from packtool.write.plan.jobs import check_same_roles, probing_threads, same_recipes


@dataclass
class Mended:
    folder: Place
    manifest: Manifest
    rebuilt: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of the shards that are still damaged

    @property
    def told(self) -> str:
        return f"{self.folder}: " + (f"rebuilt {', '.join(self.rebuilt)}." if self.rebuilt else "nothing was damaged.")


class _NotInTheSourceError(Exception):
    """Its argument is the sample's name."""


def _spares(names: list[str]) -> list[str]:
    return [name for name in names if name.startswith(rewriting.SPARE_STEM) and name.endswith(".npy")]


def is_edited(manifest: Manifest | None, file_names: list[str]) -> bool:
    return bool(manifest.edits if manifest else _spares(file_names))


def mend(kind: str, source: Place, folder: Place, target: Target, options: Options) -> Mended:
    sound = sound_manifest(folder)
    manifest = sound or _manifest_from_a_spare(folder, target.found[folder])
    same_recipes(manifest, options, folder)
    mended = Mended(folder, manifest, [] if sound else [MANIFEST])
    with bar("checking", sum(file.bytes for file in manifest.files()), is_shown=not options.quiet) as progress:
        damaged = [file for file, _ in damage.of_files(folder, manifest.files(), progress)]
    for file in (file for file in manifest.column_files() if file in damaged and file != manifest.spare):
        if (data := rewriting.column_in_spare(folder, manifest, file)) is None:
            raise SourceError(f"{folder} can't be repaired: {file.name} is damaged, and so is its spare copy.")
        (folder / file.name).write(data)
        mended.rebuilt.append(file.name)
    if any(shard.file in damaged for shard in manifest.image.shards):
        rebuilder, shards = _ShardRebuilder(kind, source, folder, manifest, options), list(manifest.image.shards)
        for number in (number for number, shard in enumerate(shards) if shard.file in damaged):
            name = shards[number].file.name
            try:
                shards[number] = rebuilder.shard(number)
                mended.rebuilt.append(name)
            except _NotInTheSourceError as error:
                mended.faults.append(
                    f"{folder / name} can't be repaired from {source}, which lacks {some(error.args)} as it was "
                    "converted. Run --repair with the source that it came from."
                )
        mended.manifest = dataclasses.replace(manifest, image=dataclasses.replace(manifest.image, shards=tuple(shards)))
    if not sound or manifest.spare in damaged or mended.manifest != manifest:
        mended.manifest = rewriting.with_spare(folder, mended.manifest)
        mended.rebuilt += [file.name for file in damaged if file == manifest.spare]
    return mended


def _manifest_from_a_spare(folder: Place, names: list[str]) -> Manifest:
    """An edit that was stopped may have left a second spare file. The one that has had more edits is the later."""
    found = []
    for name in _spares(names):
        try:
            manifest = rewriting.manifest_in_spare(folder / name)
            found.append((len(edits_of(folder, manifest).earlier_digests), name, manifest))
        except PackError:
            continue
    if not found:
        raise SourceError(f"{folder} can't be repaired: its {MANIFEST} is damaged, and so is its spare copy.")
    _, name, manifest = max(found)
    spare = File(name, (folder / name).size(), name[-20:-4])
    return dataclasses.replace(manifest, spare=spare)


class _ShardRebuilder:
    """Keeps each image of a damaged shard that is still sound, so the source is opened only if one is not."""

    def __init__(self, kind: str, place: Place, folder: Place, manifest: Manifest, options: Options) -> None:
        self._kind, self._place, self._folder = kind, place, folder
        self._pack = unpublished(folder, manifest)
        self._names, self._rows = names_by_row(self._pack, edits_of(folder, manifest)), rows_of(self._pack)
        self._digests = self._pack.array(manifest.image.digests)
        recorded = as_recorded(kind, manifest.origin) if kind == manifest.origin.kind else {}
        choices = Choices(kind, with_recorded(kind, options, recorded), manifest)
        choices.settle({"ignore_index": manifest.recipe.ignore_index})
        self._options = choices.options
        others = {name: role.recipe for name, role in manifest.roles.items()}
        plain = choices.preparation(manifest.recipe, Classes(), None, {}, others)
        stores = older.possible_stores(manifest.recipe)
        self._preparations = [dataclasses.replace(plain, other_store=store) for store in stores]

    @functools.cached_property
    def _samples(self) -> tuple[Indexed, dict[str, list[int]]]:
        """The source, and the indices that each name has there."""
        splits, _ = open_splits(self._kind, self._place, self._options, self._pack.manifest.classes or ())
        if (found := splits.get(self._pack.manifest.origin.split) or splits.get("")) is None:
            raise SourceError(f"{self._folder} can't be repaired: the source has no such split.")
        check_same_roles(found, self._pack.manifest.recipes, self._place, self._folder)
        source, indices = with_indices(found), collections.defaultdict(list)
        for index in range(source.count):
            indices[source.samples.name(index)].append(index)
        return source, dict(indices)

    def shard(self, number: int) -> Shard:
        shards = self._pack.manifest.image.shards
        first, shard = sum(each.samples for each in shards[:number]), shards[number]
        rows = np.arange(first, first + shard.samples)
        spans = dict(zip(rows.tolist(), self._pack.locate_rows(rows)[:, 1:].tolist(), strict=True))
        place = self._folder / shard.file.name
        lost = {row for row, data in _stored(place, spans) if digest(data) != self._digests[row]}
        if lost:
            self._samples  # noqa: B018 (it is opened before the threads ask for it)

        def image(row: int) -> bytes | Array:
            return self._from_the_source(row, spans[row][1]) if row in lost else place.read(*spans[row])

        threads = probing_threads(self._options, self._place)
        images = in_order((functools.partial(image, row) for row in spans), threads)
        stem = shard.file.name.rpartition("-")[0]
        return Shard(rewriting.write_bytes(self._folder, stem, images, self._pack.manifest.shard_dtype), shard.samples)

    def _from_the_source(self, row: int, length: int) -> Array:
        source, indices = self._samples
        name = self._names[row]
        candidates = indices.get(name) or indices.get(name.removesuffix(suffix_of(name)), [])
        for index, preparation in itertools.product(candidates, self._preparations):
            try:
                sample = source.samples.load(index)
                prepared = preparation(Sample(sample.image, {}, roles=sample.roles))
            except SampleError:
                continue
            if prepared.digest == self._digests[row]:
                return prepared.values
        if row in self._rows:
            raise _NotInTheSourceError(self._names[row])
        return np.zeros(length, np.uint8)  # it was dropped, so nothing will read it


def _stored(place: Place, spans: dict[int, list[int]]) -> Iterator[tuple[int, bytes]]:
    """What is left of each row's image."""
    size = place.size() if place.is_file() else 0
    for row, (start, length) in spans.items():
        try:
            yield row, place.read(start, length) if start < size else b""
        except StorageError:
            yield row, b""
