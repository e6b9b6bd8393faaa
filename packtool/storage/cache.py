"""A folder of downloaded shards, shared by the processes of a machine and kept under a size.

Names carry checksums, so packs can share it. A shard in use holds a shared lock, which lasts as long as its mapping
and keeps it from eviction. A download holds an exclusive lock on its partial file, so a dead one is recognised.
Files are made, renamed and evicted only under the folder's lock.
"""

import contextlib
import os
import re
import shutil
import time
from typing import IO

from packtool.arrays import Array
from packtool.storage import File, PathLike, system
from packtool.storage.checksum import checksum
from packtool.storage.downloads import RemoteFolder, download
from packtool.storage.locks import folder_lock, is_locked, try_lock
from packtool.storage.place import PARTIAL, Place

_SUFFIX = ".cached"  # so that a cache_dir that points at a pack can never evict that pack's files
_OUR_FILE = re.compile(rf"[\w-]+-[0-9a-f]{{16}}\.npy{re.escape(_SUFFIX)}(?:{re.escape(PARTIAL)})?", re.ASCII)


class Cache:
    def __init__(self, folder: PathLike | None, limit_bytes: int | None) -> None:
        default = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "packtool")
        self.folder = Place(os.path.abspath(os.path.expanduser(folder or default)))
        self.folder.make_dir()
        with self.folder.faults():
            used = sum(size for _, _, size in self._files())
            self.limit_bytes = limit_bytes or (shutil.disk_usage(self.folder.path).free + used) // 2

    def get(self, remote: RemoteFolder, file: File) -> Array:
        """A file's checked bytes. While every cached shard is in use, it goes to memory and not over the limit."""
        path = os.path.join(self.folder.path, file.name + _SUFFIX)
        with self.folder.faults():
            while (data := self._cached(path, remote, file)) is None:
                with folder_lock(self.folder.path, wait=True):
                    is_on_its_way = os.path.exists(path) or not _evict(path + PARTIAL)
                    if not is_on_its_way and not self._make_room(file.bytes):
                        break
                    partial = None if is_on_its_way else _reserve(path + PARTIAL, file.bytes)
                if partial:
                    data = self._download(partial, path, remote, file)
                    break
                time.sleep(0.02)
        return remote.content(file) if data is None else remote.with_header_checked(file, data)

    def _cached(self, path: str, remote: RemoteFolder, file: File) -> Array | None:
        """A damaged copy is deleted."""
        with contextlib.suppress(FileNotFoundError):
            data = _map(path, remote, file)
            if data is not None and checksum([data]) == file.xxh3:
                with contextlib.suppress(PermissionError):
                    os.utime(path)
                return data
            del data  # Windows deletes no mapped file
            os.remove(path)
        return None

    def _files(self) -> list[tuple[float, str, int]]:
        """Time of last use, path and size, oldest first."""
        files = []
        for entry in os.scandir(self.folder.path):
            if _OUR_FILE.fullmatch(entry.name):
                with contextlib.suppress(FileNotFoundError):
                    status = entry.stat()
                    files.append((0 if entry.name.endswith(PARTIAL) else status.st_mtime, entry.path, status.st_size))
        return sorted(files)

    def _make_room(self, size: int) -> bool:
        files = self._files()
        excess = sum(each for _, _, each in files) + size - self.limit_bytes
        for _, path, each in files:
            if (excess > 0 or path.endswith(PARTIAL)) and _evict(path):
                excess -= each
        return excess <= 0

    def _download(self, partial: IO[bytes], path: str, remote: RemoteFolder, file: File) -> Array | None:
        try:
            download(remote.place, file, lambda start, piece: (partial.seek(start), partial.write(piece)))
            partial.flush()
            with folder_lock(self.folder.path, wait=True):
                partial.close()  # Windows renames no open file
                system.replace(path + PARTIAL, path)
                return _map(path, remote, file)
        except BaseException:
            with contextlib.suppress(OSError):  # a full disk fails the last flush too
                partial.close()
            with contextlib.suppress(OSError):
                _evict(path + PARTIAL)
            raise


def _map(path: str, remote: RemoteFolder, file: File) -> Array | None:
    """None if it has the wrong size."""
    with open(path, "rb", buffering=0) as cached:
        try_lock(cached.fileno(), shared=True, wait=True)
        if os.fstat(cached.fileno()).st_size != file.bytes:
            return None
        return remote.mappings.add(cached.fileno(), file.bytes, str(Place(path)))


def _reserve(path: str, size: int) -> IO[bytes]:
    partial = open(path, "w+b")  # noqa: SIM115
    try_lock(partial.fileno(), wait=True)
    partial.truncate(size)
    return partial


def _evict(path: str) -> bool:
    """Delete a file unless someone holds it, and say whether it is gone."""
    try:
        if is_locked(path):
            return False
        os.remove(path)
    except FileNotFoundError:
        return True
    except PermissionError:  # Windows deletes no open file
        return False
    return True
