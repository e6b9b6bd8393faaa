"""A pack's files in object storage. Whatever is downloaded is checked, and fetched again if it fails."""

import functools
import time
from collections.abc import Callable

import numpy as np
import xxhash

from packtool.arrays import Array
from packtool.errors import REPAIR, PackError
from packtool.storage import File, Mappings, check_file
from packtool.storage.checksum import digest
from packtool.storage.place import MissingFileError, Place
from packtool.storage.remote import CHUNK_BYTES, RemotePlace

DOWNLOAD_TRIES = 3


def download(folder: Place, file: File, store: Callable[[int, bytes], object]) -> None:
    """Hand a file's pieces to `store(offset, piece)`."""
    place = folder / file.name
    for attempt in range(DOWNLOAD_TRIES):
        time.sleep(0.1 * attempt)
        state = xxhash.xxh3_64()
        for start in range(0, file.bytes, CHUNK_BYTES):
            length = min(CHUNK_BYTES, file.bytes - start)
            piece = _read_part(place, start, length)[:length]
            state.update(piece)
            store(start, piece)
        if state.hexdigest() == file.xxh3:
            return
    raise PackError(f"{place} failed its checksum in {DOWNLOAD_TRIES} downloads, so it is damaged. {REPAIR}")


def _read_part(place: Place, start: int, length: int) -> bytes:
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


class RemoteFolder:
    """LocalFolder's methods, for a URL. A file is downloaded only when its content is asked for."""

    def __init__(self, url: str) -> None:
        self.place = RemotePlace(url.rstrip("/"))
        self.path = self.place.path
        self.mappings = Mappings()  # of the shards that a cache holds
        self._headers: dict[str, bytes] = {}

    def where(self, name: str = "") -> str:
        return str(self.place / name)

    def read(self, name: str, most_bytes: int) -> bytes | None:
        try:
            return (self.place / name).read_small(most_bytes)
        except MissingFileError:
            return None

    @functools.cached_property
    def _listing(self) -> dict[str, Place]:
        return {entry.name: entry.place for entry in self.place.entries()}

    def open(self, file: File, header: bytes) -> None:
        if file.name not in self._listing:
            raise PackError(f"{self.where(file.name)} is missing. {REPAIR}")
        check_file(self.where(file.name), file, self._listing[file.name].size())
        self._headers[file.name] = header

    def content(self, file: File, verify: bool = True) -> Array:
        return self.with_header_checked(file, download_to_memory(self.place, file))

    def with_header_checked(self, file: File, data: Array) -> Array:
        header = self._headers[file.name]
        check_file(self.where(file.name), file, len(data), data[: len(header)].tobytes() == header)
        return data

    def part(self, file: File, start: int, length: int, expected_digest: int) -> Array | None:
        """Some bytes of a file, or None if they never come with that digest."""
        for attempt in range(DOWNLOAD_TRIES):
            time.sleep(0.1 * attempt)
            data = _read_part(self.place / file.name, start, length)
            if digest(data) == expected_digest:
                return np.frombuffer(data, np.uint8)
        return None
