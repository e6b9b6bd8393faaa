"""A pack, opened. Every size, header, shape and offset is checked here, before any pixel is read."""

import functools
import time
from typing import Any

import numpy as np

from packtool.errors import OptionError, PackError, printable, some
from packtool.pack import manifest, npy
from packtool.pack.columns import Column, running_starts
from packtool.pack.manifest import OBJECT_FIELDS, File
from packtool.pack.place import PathLike, Place, place_of
from packtool.pixels.arrays import Array
from packtool.pixels.geometry import MAX_SIDE


class Pack:
    """A local pack's files are all mapped at once, so it keeps its data even if the folder is replaced.

    With `images=False`, shards are neither checked nor mapped. A pickled Pack opens the same pack again, or raises.
    """

    def __init__(self, path: PathLike | Place, images: bool = True) -> None:
        self.place = place_of(path)
        self.manifest, self.digest = manifest.load(self.place)
        self.recipe, self.samples = self.manifest.recipe, self.manifest.samples
        self._absolute = self.place.absolute()
        self._arrays: dict[str, Array] = {}
        self._columns: dict[str, Column] = {}
        self._layouts = self._column_layouts()
        image = self.manifest.image
        if self.place.is_remote:
            self._check_listing(self.manifest.files() if images else self.manifest.column_files())
        else:
            for file in self.manifest.column_files():
                self.array(file)
        self.shard_firsts = np.cumsum([0, *(shard.samples for shard in image.shards)])
        self._index_images()
        self.shards: tuple[Array, ...] = ()
        if images and not self.place.is_remote:
            self.shards = tuple(
                npy.map_file(self.place, shard.file, self.recipe.shard_dtype, (count,))
                for shard, count in zip(image.shards, self.shard_values, strict=True)
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._absolute, self.digest)

    def _column_layouts(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        image, count = self.manifest.image, self.samples
        layouts: list[tuple[File | None, str, tuple[Any, ...]]] = [
            (image.shapes, "int32", (count, 2)),
            (image.lengths, "int32", (count, 1)),
            (image.digests, "uint64", (count,)),
        ]
        for field in self.manifest.fields.values():
            dtype = "uint8" if field.dtype == "text" else field.dtype
            shape = npy.flat_shape(field.values, dtype) if field.shapes else (count, *field.shape)
            layouts += [(field.values, dtype, shape), (field.shapes, "int32", (count, len(field.shape)))]
        found = {file.name: (dtype, shape) for file, dtype, shape in layouts if file}
        if len(found) != len(self.manifest.column_files()) or image.digests.bytes != npy.HEADER_BYTES + 8 * count:
            raise PackError(f"{self.place}: the manifest contradicts its own list of files. {npy.REPAIR}")
        return found

    def _check_listing(self, files: list[File]) -> None:
        listed = {entry.name: entry.place for entry in self.place.entries()}
        for file in files:
            if file.name not in listed:
                raise PackError(f"{self.place / file.name} is missing. {npy.REPAIR}")
            npy.check_size(listed[file.name], listed[file.name].size(), file)

    def _index_images(self) -> None:
        image, channels = self.manifest.image, self.recipe.channels
        self.shapes = self.array(image.shapes) if image.shapes else np.broadcast_to(image.size or (), (self.samples, 2))
        if image.shapes and not 1 <= self.shapes.min() <= self.shapes.max() <= MAX_SIDE:
            raise PackError(f"{self.place / image.shapes.name} holds an impossible image size. {npy.REPAIR}")
        self.shard_values = [npy.flat_shape(shard.file, self.recipe.shard_dtype)[0] for shard in image.shards]
        self._starts: Array | None = None
        if file := image.lengths or image.shapes:
            factor = 1 if image.lengths else channels
            self._starts = running_starts(self.array(file), factor, sum(self.shard_values), self.place / file.name)
            expected = np.diff(self._starts[self.shard_firsts]).tolist()
        else:
            self._stride = int(self.shapes[0, 0]) * int(self.shapes[0, 1]) * channels
            expected = [shard.samples * self._stride for shard in image.shards]
        for shard, found, wanted in zip(image.shards, self.shard_values, expected, strict=True):
            if found != wanted:
                raise PackError(
                    f"{self.place / shard.file.name} has room for {found:,} values, "
                    f"and its images have {wanted:,}. {npy.REPAIR}"
                )

    def array(self, file: File) -> Array:
        """One of the pack-wide files. From object storage it is downloaded at its first use."""
        if file.name not in self._arrays:
            layout = self._layouts[file.name]
            if self.place.is_remote:
                from packtool.pack.checksum import download_to_memory

                found = npy.values_of(download_to_memory(self.place, file), self.place / file.name, *layout)
            else:
                found = npy.map_file(self.place, file, *layout)
            self._arrays[file.name] = found
        return self._arrays[file.name]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            field = self.manifest.fields[name]
            shapes = self.array(field.shapes) if field.shapes else None
            where = f"{self.place}, field {printable(name)}"
            column = Column(field, self.array(field.values), shapes, where)
            if shapes is not None and name in self.object_fields and name != "boxes":
                boxes = self.column("boxes").shapes
                if boxes is None or not np.array_equal(boxes[:, 0], shapes[:, 0]):
                    raise PackError(f"{where} does not have one value for each box. {npy.REPAIR}")
            self._columns[name] = column
        return self._columns[name]

    @functools.cached_property
    def object_fields(self) -> tuple[str, ...]:
        """The fields with one row for each box."""
        return tuple(name for name in OBJECT_FIELDS if self.manifest.detection and name in self.manifest.fields)

    def choose_fields(self, fields: Any) -> tuple[str, ...]:
        """Check a caller's `fields`, or give the default."""
        known = ["image", "index", *self.manifest.fields]
        if fields is None:
            usual = ("image", "boxes", "label") if self.manifest.detection else ("image", "label")
            return tuple(name for name in usual if name in known)
        chosen = tuple(fields) if isinstance(fields, list | tuple) else (fields,)
        if not chosen or any(name not in known for name in chosen):
            raise OptionError(f"fields must be among those of {self.place} ({some(known, 30)}), not {fields!r}.")
        for name in chosen:
            if name in self.manifest.fields:
                self.column(name)
        return chosen

    def shard_of(self, indices: Array) -> Array:
        if len(self.shard_values) == 1:
            return np.zeros(len(indices), np.int64)
        return self.shard_firsts.searchsorted(indices, "right").astype(np.int64, copy=False) - 1

    def locate(self, indices: Array) -> tuple[Array, Array, Array]:
        """For each image: its shard, its first value there, and how many values it has."""
        numbers = self.shard_of(indices)
        firsts = self.shard_firsts[numbers]
        if self._starts is None:
            return numbers, (indices - firsts) * self._stride, np.broadcast_to(self._stride, len(indices))
        starts = self._starts[indices]
        return numbers, starts - self._starts[firsts], self._starts[indices + 1] - starts

    def stored(self, index: int) -> Array:
        """One image's stored values, flat and read-only. From object storage just these are fetched, and checked."""
        number, offset, count = (int(column[0]) for column in self.locate(np.array([index])))
        if self.shards:
            return self.shards[number][offset : offset + count]
        from packtool.pack import checksum

        dtype = np.dtype(self.recipe.shard_dtype)
        place = self.place / self.manifest.image.shards[number].file.name
        for attempt in range(checksum.DOWNLOAD_TRIES):
            time.sleep(0.1 * attempt)
            data = checksum.read_part(place, npy.HEADER_BYTES + offset * dtype.itemsize, count * dtype.itemsize)
            if checksum.digest(data) == self.array(self.manifest.image.digests)[index]:
                return np.frombuffer(data, dtype)
        raise PackError(f"{place}: sample {index:,} fails its checksum, so it is damaged. {npy.REPAIR}")

    def shard_in(self, number: int, data: Array) -> Array:
        """A shard's values, from the bytes of its downloaded file."""
        where = self.place / self.manifest.image.shards[number].file.name
        return npy.values_of(data, where, self.recipe.shard_dtype, (self.shard_values[number],))

    def image(self, index: int) -> Array:
        """One H x W x C image in the pack's dtype, which the caller owns."""
        if self.recipe.store == "jpeg":
            return self.decode(index, self.stored(index)).copy()
        return self.stored(index).reshape(*self.shapes[index], self.recipe.channels).copy()

    def decode(self, index: int, data: Array) -> Array:
        """A stored JPEG's pixels, valid until this thread's next decode."""
        from packtool.pixels import jpeg

        height, width = self.shapes[index].tolist()
        try:
            return jpeg.decode_stored(data, (height, width, self.recipe.channels))
        except jpeg.BadImage as error:
            raise PackError(f"{self.place}, sample {index:,}: {error}. Run packtool verify.") from None


def _reopen(place: Place, digest: str) -> Pack:
    pack = Pack(place)
    if pack.digest != digest:
        raise PackError(f"{place} has been replaced since it was opened. Open it again.")
    return pack
