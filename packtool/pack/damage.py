"""Whether a pack's files are still the ones that were written."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from packtool.errors import StorageError
from packtool.machine import usable_cores
from packtool.pack import manifest
from packtool.pack.encoding import layout
from packtool.storage import File
from packtool.storage.checksum import checksum
from packtool.storage.downloads import DOWNLOAD_TRIES
from packtool.storage.place import MissingFileError, Place


def of_file(folder: Place, file: File) -> str | None:
    """What is wrong with a file, if anything is."""
    place = folder / file.name
    try:
        if (size := place.size()) != file.bytes:
            return f"has {size:,} bytes, and should have {file.bytes:,}"
        tries = DOWNLOAD_TRIES if place.is_remote else 1
        return None if any(checksum(place.chunks()) == file.xxh3 for _ in range(tries)) else "fails its checksum"
    except MissingFileError:
        return "is missing"
    except StorageError as error:
        if place.is_remote:
            raise
        return f"can't be read ({place.cause_of(error)})"


def of_files(folder: Place, files: list[File], progress: Callable[[int], object]) -> Iterator[tuple[File, str]]:
    """The damaged ones. `progress` is told the bytes of each file that has been checked."""
    pool = ThreadPoolExecutor(min(max(usable_cores(), 4), 16))
    try:
        for file, fault in zip(files, pool.map(lambda file: of_file(folder, file), files), strict=True):
            progress(file.bytes)
            if fault:
                yield file, fault
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def is_manifest_altered(folder: Place) -> bool:
    """The digest covers a manifest's content. This notices a change that leaves the content as it was."""
    data = (folder / manifest.MANIFEST).read_small(manifest.MAX_MANIFEST_BYTES)
    return layout(json.loads(data)) != data
