"""A folder of downloaded shards, shared by the processes of a machine and kept under a size.

Names carry checksums, so packs can share it. A shard in use holds a shared lock, which lasts as long as its mapping
and keeps it from eviction. A download holds an exclusive lock on its partial file, so a dead one is recognised.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator

from packtool.pack import npy
from packtool.pack.checksum import checksum, download, download_to_memory
from packtool.pack.locks import folder_lock, try_lock
from packtool.pack.manifest import DATA_FILE, File
from packtool.pack.place import PARTIAL, PathLike, Place
from packtool.pixels.arrays import Array

_SUFFIX = ".cached"  # so that a cache_dir that points at a pack can never evict that pack's files


class Cache:
    def __init__(self, folder: PathLike | None, limit_bytes: int | None) -> None:
        default = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "packtool")
        self.folder = Place(os.path.abspath(os.path.expanduser(folder or default)))
        self.folder.make_dir()
        with self.folder.faults():
            used = sum(size for _, _, size in self._files())
            self.limit_bytes = limit_bytes or (shutil.disk_usage(self.folder.path).free + used) // 2

    def get(self, pack: Place, file: File) -> Array:
        """A file's checked bytes. While every cached shard is in use, it goes to memory and not over the limit."""
        path = os.path.join(self.folder.path, file.name + _SUFFIX)
        with self.folder.faults():
            while True:
                if (data := self._cached(path, file)) is not None:
                    return data
                with folder_lock(self.folder.path, wait=True):
                    busy = os.path.exists(path) or self._in_use(path + PARTIAL)
                    if not busy and not self._make_room(file.bytes):
                        break
                    descriptor = None if busy else self._reserve(path + PARTIAL, file.bytes)
                if descriptor is not None:
                    return self._download(descriptor, path, pack, file)
                with contextlib.suppress(FileNotFoundError), _opened(path + PARTIAL) as other:
                    try_lock(other, shared=True, wait=True)
        return download_to_memory(pack, file)

    def _cached(self, path: str, file: File) -> Array | None:
        with contextlib.suppress(FileNotFoundError), _opened(path) as descriptor:
            try_lock(descriptor, shared=True, wait=True)
            if os.fstat(descriptor).st_size == file.bytes:
                data = npy.map_descriptor(descriptor, file.bytes)
                if checksum([data]) == file.xxh3:
                    with contextlib.suppress(PermissionError):
                        os.utime(path)
                    return data
            os.remove(path)
        return None

    def _files(self) -> list[tuple[float, str, int]]:
        """Time of last use, path and size, oldest first."""
        files = []
        for entry in os.scandir(self.folder.path):
            name = entry.name.removesuffix(PARTIAL)
            if name.endswith(_SUFFIX) and DATA_FILE.fullmatch(name.removesuffix(_SUFFIX)):
                with contextlib.suppress(FileNotFoundError):
                    status = entry.stat()
                    files.append((status.st_mtime if name == entry.name else 0, entry.path, status.st_size))
        return sorted(files)

    def _in_use(self, path: str) -> bool:
        """Whether someone holds the file. If nobody does, it is deleted."""
        try:
            with _opened(path) as descriptor:
                if not try_lock(descriptor):
                    return True
            os.remove(path)
        except FileNotFoundError:
            return False
        except PermissionError:  # Windows deletes no open file
            return True
        return False

    def _make_room(self, size: int) -> bool:
        files = self._files()
        excess = sum(each for _, _, each in files) + size - self.limit_bytes
        for _, path, each in files:
            if (excess > 0 or path.endswith(PARTIAL)) and not self._in_use(path):
                excess -= each
        return excess <= 0

    def _reserve(self, path: str, size: int) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
        try_lock(descriptor, wait=True)
        os.ftruncate(descriptor, size)
        return descriptor

    def _download(self, descriptor: int, path: str, pack: Place, file: File) -> Array:
        with open(descriptor, "r+b") as out:
            try:
                download(pack, file, lambda start, piece: (out.seek(start), out.write(piece)))
                out.flush()
                with folder_lock(self.folder.path, wait=True):
                    os.replace(path + PARTIAL, path)
                    try_lock(descriptor, shared=True, wait=True)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.remove(path + PARTIAL)
                raise
            return npy.map_descriptor(descriptor, file.bytes)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    with open(path, "rb", buffering=0) as file:
        yield file.fileno()
