"""Where files are kept: on a disk or in object storage. This module is all that reading a pack from a disk needs."""

import contextlib
import mmap
import os
import re
import sys
import types
from dataclasses import dataclass

import numpy as np

from packtool.arrays import Array
from packtool.errors import REPAIR, OptionError, PackError, StorageError, printable
from packtool.kernel import native
from packtool.storage import checksum, system

PathLike = str | os.PathLike[str]
_FILE_URL = r"^file://(?:/(?=[a-zA-Z]:))?" if sys.platform == "win32" else r"^file://"


@dataclass(frozen=True)
class File:
    name: str
    bytes: int
    xxh3: str


def checked_path(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise OptionError(f"Expected a path or a URL, not {path!r}.")
    text = os.path.expanduser(re.sub(_FILE_URL, "", os.fsdecode(path)))
    return text if is_url(text) else system.with_slashes(text)


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]+://", path))


def check_file(where: str, file: File, size: int, has_its_header: bool = True) -> None:
    if size != file.bytes:
        raise PackError(f"{where} has {size:,} bytes, and the manifest says {file.bytes:,}. {REPAIR}")
    if not has_its_header:
        raise PackError(f"{where} does not hold the array that the manifest implies. {REPAIR}")


class Mappings:
    """Files mapped into memory. One that is cut short then reads as zeros, so call `check` after every read."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._failed = np.full(1, -1, np.int64)  # mapping.c writes the file's number here

    def add(self, descriptor: int, size: int, name: str) -> Array:
        """A file's bytes, read-only. They need no descriptor, and stay valid after the file is deleted."""
        if sys.platform == "win32":
            return np.frombuffer(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ), np.uint8)
        number = abs(hash(name))
        self._names[number] = name
        try:
            address, owner = native.map_file(descriptor, size, self._failed, number)
        except OSError as error:
            raise StorageError(
                f"{name} can't be mapped: {error.strerror}. With tens of thousands of shards, raise vm.max_map_count "
                "or convert with a larger --shard-size; else look at ulimit -v."
            ) from None
        interface = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, True)}
        return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))

    def check(self) -> None:
        if name := self._names.get(self._failed.item()):
            raise PackError(
                f"{name} was cut short while it was being read, or its disk failed. Copying "
                "over a pack that is in use does that. Run packtool verify, and open the pack again."
            )


class LocalFolder:
    """A pack's files on a disk. downloads.py has RemoteFolder, with the same methods."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.mappings = Mappings()
        self._contents: dict[str, Array] = {}

    def where(self, name: str = "") -> str:
        return printable(system.with_slashes(os.path.join(self.path, name)) if name else self.path)

    def read(self, name: str, most_bytes: int) -> bytes | None:
        """A small file, or None if there is no such file that can be read."""
        path = os.path.join(self.path, name)
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) <= most_bytes:
                with open(path, "rb") as file:
                    return file.read()
        return None

    def open(self, file: File, header: bytes) -> None:
        """Check a file's size and first bytes, and map it, so that its data stays even if the folder is replaced."""
        where, path = self.where(file.name), os.path.join(self.path, file.name)
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            raise PackError(f"{where} is missing. {REPAIR}")
        try:
            with open(path, "rb", buffering=0, opener=system.deletable) as opened:
                if sys.platform == "linux":  # else the header would pull in more, from each of many shards
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
                check_file(where, file, os.fstat(opened.fileno()).st_size, opened.read(len(header)) == header)
                if sys.platform == "linux":
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_NORMAL)
                self._contents[file.name] = self.mappings.add(opened.fileno(), file.bytes, where)
        except OSError as error:
            raise StorageError(f"{where}: {error.strerror}.") from None

    def content(self, file: File, verify: bool = False) -> Array:
        """The bytes of an opened file."""
        data = self._contents[file.name]
        if verify and checksum.checksum([data]) != file.xxh3:
            raise PackError(f"{self.where(file.name)} fails its checksum, so it is damaged. {REPAIR}")
        return data
