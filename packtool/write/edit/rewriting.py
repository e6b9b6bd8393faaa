"""Writes an edited pack's new columns beside its old ones, and its spare copy of them."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from packtool.arrays import Array
from packtool.errors import PackError
from packtool.pack import Field, Manifest
from packtool.pack.columns import Column
from packtool.pack.encoding import encode
from packtool.pack.manifest import decode
from packtool.pack.pack import HEADER_BYTES
from packtool.storage import File
from packtool.storage.checksum import checksum
from packtool.storage.place import Place
from packtool.write.convert.spool import Spool

SPARE_STEM = "field-0-spare"


def write_array(folder: Place, stem: str, values: Array) -> File:
    spool = Spool(folder, stem)
    try:
        spool.write([np.ascontiguousarray(values)])
        return spool.finish(values.dtype.name, values.shape)
    finally:
        spool.discard()


def write_bytes(folder: Place, stem: str, pieces: Iterable[bytes | Array], dtype: str = "uint8") -> File:
    spool = Spool(folder, stem)
    try:
        for piece in pieces:
            spool.write([np.frombuffer(piece, dtype)])
        return spool.finish(dtype)
    finally:
        spool.discard()


def with_columns(folder: Place, manifest: Manifest, columns: Iterable[tuple[str, Column]]) -> Manifest:
    fields = dict(manifest.fields)
    for name, column in columns:
        stem, field = f"field-{list(fields).index(name)}", column.field
        shapes = None if column.shapes is None else write_array(folder, f"{stem}-shapes", column.shapes)
        fields[name] = Field(field.dtype, field.shape, write_array(folder, stem, column.values), shapes, field.kind)
    return dataclasses.replace(manifest, fields=fields)


def with_spare(folder: Place, manifest: Manifest) -> Manifest:
    """No source has an edited pack's columns, so --repair needs a copy of them.

    The spare file holds the manifest's length in 8 bytes, the manifest without the key `spare`, and each column's file.
    """
    manifest = dataclasses.replace(manifest, spare=None)
    text = encode(manifest)
    decode(text, f"The new manifest of {folder}")  # one that would not open must never be published

    def pieces() -> Iterable[bytes]:
        yield len(text).to_bytes(8, "little") + text
        for file in manifest.column_files():
            data = (folder / file.name).read(0, file.bytes)
            if checksum([data]) != file.xxh3:
                raise PackError(f"{folder / file.name} fails its checksum. Convert with --repair first.")
            yield data

    return dataclasses.replace(manifest, spare=write_bytes(folder, SPARE_STEM, pieces()))


def manifest_in_spare(spare: Place) -> Manifest:
    """Without its key `spare`."""
    length = int.from_bytes(spare.read(HEADER_BYTES, 8), "little")
    return decode(spare.read(HEADER_BYTES + 8, min(length, spare.size())), str(spare))[0]


def column_in_spare(folder: Place, manifest: Manifest, wanted: File) -> bytes | None:
    """None if the copy is lost too."""
    if not manifest.spare or not (spare := folder / manifest.spare.name).is_file():
        return None
    files = dataclasses.replace(manifest, spare=None).column_files()
    start = manifest.spare.bytes - sum(file.bytes for file in files[files.index(wanted) :])
    data = spare.read(start, wanted.bytes)
    return data if checksum([data]) == wanted.xxh3 else None
