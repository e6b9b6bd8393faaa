"""XXH3 of files, as `xxhsum -H3` prints it, and downloads that are checked against it."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import xxhash

from packtool.errors import MissingFileError, PackError
from packtool.pack import npy, remote
from packtool.pack.manifest import File
from packtool.pack.place import Place
from packtool.pixels.arrays import Array

DOWNLOAD_TRIES = 3


def checksum(chunks: Iterable[Any]) -> str:
    state = xxhash.xxh3_64()
    for chunk in chunks:
        state.update(chunk)
    return state.hexdigest()


def digest(values: Any) -> int:
    """What the digests column holds for one image's stored bytes."""
    return xxhash.xxh3_64_intdigest(values)


def download(folder: Place, file: File, store: Callable[[int, bytes], object]) -> None:
    """Hand a file's pieces to `store(offset, piece)`. What fails its checksum is fetched and stored again."""
    place = folder / file.name
    for attempt in range(DOWNLOAD_TRIES):
        time.sleep(0.1 * attempt)
        state = xxhash.xxh3_64()
        for start in range(0, file.bytes, remote.CHUNK_BYTES):
            length = min(remote.CHUNK_BYTES, file.bytes - start)
            piece = read_part(place, start, length)[:length]
            state.update(piece)
            store(start, piece)
        if state.hexdigest() == file.xxh3:
            return
    raise PackError(f"{place} failed its checksum in {DOWNLOAD_TRIES} downloads, so it is damaged. {npy.REPAIR}")


def read_part(place: Place, start: int, length: int) -> bytes:
    try:
        return place.read(start, length)
    except MissingFileError:
        raise PackError(f"{place} is missing: the pack is damaged, or has been replaced.") from None


def download_to_memory(folder: Place, file: File) -> Array:
    data = np.empty(file.bytes, np.uint8)

    def store(start: int, piece: bytes) -> None:
        data[start : start + len(piece)] = np.frombuffer(piece, np.uint8)

    download(folder, file, store)
    data.flags.writeable = False
    return data
