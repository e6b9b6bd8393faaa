"""A pack, opened. Every size, header, shape and offset is checked here, before any pixel is read."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array, Integers
from packtool.errors import REPAIR, PackError, printable
from packtool.kernel import Buffers
from packtool.pack import IMAGE, Manifest, manifest, older, roles
from packtool.pack.columns import Column, RaggedColumn, reshaped, starts_of
from packtool.pack.encoding import encode
from packtool.pack.field_types import BOXES_FIELD, PLAIN, Shapes
from packtool.pack.folders import manifest_at, not_a_pack
from packtool.storage import File, LocalFolder, PathLike, checked_path, is_url
from packtool.storage.cache import Cache
from packtool.storage.downloads import RemoteFolder
from packtool.storage.paths import place_of
from packtool.stores import Store, store_named

HEADER_BYTES = 256
_CHECKED_COLUMN_BYTES = 256 << 20  # a larger one would delay the first batch, so only verify=True checks it


def npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """A header is never parsed: it must equal the one that the manifest implies."""
    text = f"{{'descr': '{np.dtype(dtype).str.replace('>', '<')}', 'fortran_order': False, 'shape': {shape}, }}"
    return b"\x93NUMPY\x01\x00" + (HEADER_BYTES - 10).to_bytes(2, "little") + f"{text:{HEADER_BYTES - 11}}\n".encode()


def value_count(file: File, dtype: str) -> int:
    return max(file.bytes - HEADER_BYTES, 0) // np.dtype(dtype).itemsize


class Doubts(NamedTuple):
    """Where packs that are read as one differ in a default: the error for a Reader that relies on it."""

    statistics: str = ""
    crop: str = ""


class Pack:
    """With `images=False`, shards are not opened. `manifest_bytes` stand in for the folder's own manifest."""

    doubts = Doubts()

    def __init__(self, path: PathLike, images: bool = True, verify: bool = False, manifest_bytes: bytes = b"") -> None:
        path = checked_path(path)
        self.is_remote, self.verify = is_url(path), verify
        self._absolute_path = path if self.is_remote else os.path.abspath(path)
        self.folder = RemoteFolder(path) if self.is_remote else LocalFolder(path)
        if (data := manifest_bytes or self.folder.read(manifest.MANIFEST, manifest.MAX_MANIFEST_BYTES)) is None:
            raise not_a_pack(place_of(path))
        self.manifest, self.digest = manifest.decode(data, self.folder.where(manifest.MANIFEST))
        self.recipe, self.samples, self.size = self.manifest.recipe, self.manifest.samples, self.manifest.image.size
        self.store = store_named(self.recipe.store)
        self._layouts: dict[File, tuple[str, tuple[int | None, ...]]] = {}
        self._arrays: dict[File, Array] = {}
        self._columns: dict[str, Column] = {}
        self._open_files(images)
        self._index_images()
        self.manifest = older.with_types(self.manifest, self._shapes_of)

    def __str__(self) -> str:
        return self.folder.where()

    def __reduce__(self) -> tuple[Callable[..., "Pack"], tuple[object, ...]]:
        """The manifest goes along, so another process opens the same pack even if it has been edited since."""
        return _reopened, (self._absolute_path, self.verify, self.manifest, self.digest)

    def _open_files(self, with_shards: bool) -> None:
        image, count = self.manifest.image, self.samples
        stored = sum(shard.samples for shard in image.shards)
        self._open(image.shapes, "int32", (stored, 2))
        self._open(image.lengths, "int32", (stored, len(self.manifest.all_roles)))
        self._open(image.digests, "uint64", (stored,))
        self._open(image.role_digests, "uint64", (stored, len(self.manifest.all_roles)))
        self._open(image.kept, "int64", (count,))
        for field in self.manifest.fields.values():
            dtype = "uint8" if field.dtype == "text" else field.dtype
            self._open(field.values, dtype, None if field.shapes else (count, *field.shape))
            self._open(field.shapes, "int32", (count, len(field.shape)))
        for file in self.manifest.history:
            self._open(file, "uint8", None)
        for shard in image.shards if with_shards else ():
            self._open(shard.file, self.manifest.shard_dtype, None)

    def _open(self, file: File | None, dtype: str, shape: tuple[Any, ...] | None) -> None:
        """With no shape, the values are flat."""
        if file:
            shape = shape or (value_count(file, dtype),)
            if file.bytes != HEADER_BYTES + math.prod(shape) * np.dtype(dtype).itemsize:
                raise PackError(f"{self.folder.where(file.name)} has the wrong size for {dtype} {shape}. {REPAIR}")
            self.folder.open(file, npy_header(dtype, shape))
            self._layouts[file] = dtype, shape

    def _index_images(self) -> None:
        image = self.manifest.image
        self.shard_firsts = self._shard_rows = np.cumsum([0, *(shard.samples for shard in image.shards)])
        self.shard_bytes = np.array([shard.file.bytes for shard in image.shards])
        self.sizes = self.array(image.shapes) if image.shapes else np.array([image.size])
        for role in self.manifest.all_roles.values():
            fits = (
                self.sizes.min() >= 1 and role.scaled(int(self.sizes.max())) <= store_named(role.recipe.store).max_side
            )
            if not fits or (role.scale[1] > 1 and (self.sizes % role.scale[1]).any()):
                raise PackError(f"{self} holds an impossible image size. {REPAIR}")
        self.sizes = np.broadcast_to(self.sizes, (self._shard_rows[-1], 2))
        length_of = functools.partial(roles.sample_length, self.manifest)
        total = sum(self.shard_bytes.tolist()) - HEADER_BYTES * len(image.shards)
        self._starts: Array | None = None
        if file := image.lengths or image.shapes:
            self._starts = starts_of(self.array(file), total, self.folder.where(file.name), length_of)
        else:
            self._length = length_of(*self.sizes[0].tolist())
        self._shard_starts = self._start_of(self.shard_firsts)
        if (wrong := np.flatnonzero(np.diff(self._shard_starts) != self.shard_bytes - HEADER_BYTES)).size:
            raise PackError(f"{self.folder.where(image.shards[wrong[0]].file.name)} does not fit its images. {REPAIR}")
        self.rows = rows = self.array(image.kept) if image.kept else None  # each sample's, among the stored images
        if rows is not None:
            if rows.min() < 0 or rows[-1] >= len(self.sizes) or (np.diff(rows) <= 0).any():
                raise PackError(f"{self} has an impossible list of the samples that it keeps. {REPAIR}")
            self.sizes, self.shard_firsts = self.sizes[rows], rows.searchsorted(self._shard_rows)

    def _start_of(self, indices: Integers) -> Integers:
        """Where images would start if all the shards' values lay end to end."""
        return indices * self._length if self._starts is None else self._starts[indices]

    def array(self, file: File) -> Array:
        """One of the pack-wide files. It is checked, and from object storage downloaded, at its first use."""
        if file not in self._arrays:
            data = self.folder.content(file, self.verify or file.bytes <= _CHECKED_COLUMN_BYTES)
            dtype, shape = self._layouts[file]
            self._arrays[file] = reshaped(data[HEADER_BYTES:].view(dtype), shape, self.folder.where(file.name))
        return self._arrays[file]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            field = self.manifest.fields[name]
            if field.kind != PLAIN and not (field.kind.can_hold(field) and field.kind.fits(self._shapes_of(name))):
                raise PackError(f"{self}: the field {printable(name)} lacks the shape of its kind. {REPAIR}")
            if field.shapes:
                where = self.folder.where(field.values.name)
                self._columns[name] = RaggedColumn(field, self.array(field.values), self.array(field.shapes), where)
            else:
                self._columns[name] = Column(field, self.array(field.values))
        return self._columns[name]

    def _shapes_of(self, name: str) -> Shapes:
        """Without reading any field's values."""

        def shapes(name: str) -> Integers:
            field = self.manifest.fields[name]
            if field.shapes:
                return self.array(field.shapes)
            return np.broadcast_to(np.array(field.shape, np.int64), (self.samples, len(field.shape)))

        return Shapes(shapes(name), self.sizes, shapes(BOXES_FIELD)[:, 0] if self.manifest.detection else None)

    def locate(self, indices: Integers) -> Integers:
        """The kernel's table of where samples lie: for each, its shard, its first byte in that file, and its bytes."""
        return self.locate_rows(indices if self.rows is None else self.rows[indices])

    def locate_rows(self, indices: Integers) -> Integers:
        locations = np.empty((len(indices), 3), np.int64)
        shards = self._shard_rows.searchsorted(indices, "right") - 1 if len(self.shard_bytes) > 1 else 0
        starts = self._start_of(indices)
        locations[:, 0] = shards
        locations[:, 1] = starts - (self._shard_starts[shards] - HEADER_BYTES)
        locations[:, 2] = self._length if self._starts is None else self._starts[indices + 1] - starts
        return locations

    def locate_role(self, role: str, indices: Integers, locations: Integers) -> Integers:
        """From where these samples lie, in any buffers, to where their images of one role do."""
        if not self.manifest.roles:
            return locations
        if lengths := self.manifest.image.lengths:
            rows = self.array(lengths)[indices if self.rows is None else self.rows[indices]]
        else:
            rows = self.sizes[indices]
        return roles.narrowed(self.manifest, role, locations, rows)

    def decoder_of(self, role: str = IMAGE, shard: int = 0) -> Store | None:
        """The store that must decode a role's images, or None for plain pixels."""
        store = store_named(self.manifest.roles[role].recipe.store) if role != IMAGE else self.store
        return None if store.is_plain else store

    def buffer(self, number: int, cache: Cache | None = None) -> tuple[Array, Store | None]:
        """A shard's file, with the store that must decode it. One in object storage comes through the cache."""
        file = self.manifest.image.shards[number].file
        data = cache.get(self.folder, file) if cache else self.folder.content(file)  # type: ignore[arg-type]
        return data, self.decoder_of()

    @functools.cached_property
    def buffers(self) -> Buffers:
        """All the shards of a local pack."""
        return Buffers(map(self.buffer, range(len(self.shard_bytes))))

    def check_intact(self) -> None:
        """Raises if a file failed while it was read. What has been read of it since is zeros."""
        self.folder.mappings.check()


def _reopened(path: str, verify: bool, opened: Manifest, digest: str) -> Pack:
    try:
        pack = Pack(path, verify=verify, manifest_bytes=encode(opened))
    except PackError:
        if manifest_at(place_of(path)).files() == opened.files():
            raise
        raise PackError(f"{printable(path)} has been replaced since it was opened. Open it again.") from None
    pack.digest = digest  # a manifest that was written by hand may leave out keys, and so have another
    return pack
