"""A file or folder, on a disk or in object storage. Every fault comes out as a StorageError that names it."""

import contextlib
import math
import os
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from packtool.amounts import format_bytes
from packtool.errors import StorageError, printable
from packtool.storage import system

PARTIAL = ".partial"
CHUNK_BYTES = 1 << 20


class MissingFileError(StorageError):
    """A file or object that is not there."""


class UnreadableFileError(StorageError):
    """A file that can't be read through a fault of its own, and not of the system: it is too large, say, or a pipe."""


class Entry(NamedTuple):
    name: str
    place: "Place"
    is_dir: bool


@dataclass(frozen=True)
class Place:
    """A local path, with / between its parts on every system. `RemotePlace` has the same methods."""

    path: str
    is_remote = False
    is_in_archive = False

    if sys.platform == "win32":

        def __post_init__(self) -> None:
            if self.is_on_disk:
                object.__setattr__(self, "path", system.with_slashes(self.path))

    @property
    def is_on_disk(self) -> bool:
        """Whether the operating system can open it by its path."""
        return not (self.is_remote or self.is_in_archive)

    def __str__(self) -> str:
        return printable(self.path)

    def __truediv__(self, name: str) -> "Place":
        if os.sep == "/" and self.path[-1:] not in "/" and name[:1] not in "/":  # the usual case, for every file
            return Place(f"{self.path}/{name}")
        return Place(os.path.join(self.path, name)) if name else self

    @property
    def name(self) -> str:
        return os.path.basename(os.path.abspath(self.path))

    @property
    def parent(self) -> "Place":
        return Place(os.path.normpath(os.path.join(self.path, os.pardir)))

    def with_path(self, path: str) -> "Place":
        """Another place of the same kind."""
        return type(self)(path)

    def absolute(self) -> "Place":
        return Place(os.path.abspath(self.path))

    def resolved(self) -> str:
        """A name that is the same for every way to spell this place."""
        return system.with_slashes(os.path.realpath(self.path))

    def contains(self, other: "Place") -> bool:
        outer, inner = (place.resolved().rstrip("/") + "/" for place in (self, other))
        return inner.startswith(outer)

    def fault(self, error: OSError) -> StorageError:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return MissingFileError(f"{self} does not exist.")
        is_forbidden = isinstance(error, PermissionError) and self.is_file()  # and not a folder above it
        kind = UnreadableFileError if is_forbidden else StorageError
        return kind(f"{self}: {error.strerror or printable(error)}.")

    def cause_of(self, error: StorageError) -> str:
        """One of this place's errors without its path, for a message that names the place itself."""
        return str(error).removeprefix(str(self)).strip(":. ")

    @contextlib.contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.fault(error) from None

    def is_dir(self) -> bool:
        return os.path.isdir(self.path)

    def is_file(self) -> bool:
        return os.path.isfile(self.path)

    def stat(self) -> tuple[int, str]:
        """The size, and text that changes when the content does."""
        try:
            status = os.stat(self.path)
            changed_ns = system.changed_ns(self.path, status)
        except OSError as error:
            raise self.fault(error) from None
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder, " if stat.S_ISDIR(status.st_mode) else ""
            raise UnreadableFileError(f"{self} is {kind}not a regular file.")
        return status.st_size, f"{status.st_size} {status.st_mtime_ns} {changed_ns}"

    def written_at(self) -> float:
        """In seconds since 1970."""
        with self.faults():
            return os.stat(self.path).st_mtime

    def changed_at(self) -> float:
        """As `written_at`, but it also counts a file that was moved or copied here with an old time."""
        return changed_at(self.path)

    def size(self) -> int:
        return self.stat()[0]

    def entries(self) -> list[Entry]:
        """A folder's content, sorted by name. Links are followed."""
        with self.faults(), os.scandir(self.path) as found:
            return sorted(Entry(each.name, Place(each.path), _leads_to_folder(each)) for each in found)

    def open(self) -> IO[bytes]:
        self.stat()  # opening a pipe would wait for ever
        with self.faults():
            return open(self.path, "rb")

    def read(self, start: int, length: int) -> bytes:
        """Up to `length` bytes from `start` on."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(start)
                data = file.read(length)
                while len(data) < length and (more := file.read(length - len(data))):
                    data += more
                return data
        except OSError as error:
            raise self.fault(error) from None

    def head(self, length: int) -> bytes:
        """The first bytes, by which a file's kind is told."""
        return self.read(0, min(length, self.size()))

    def check_size(self, limit: int, remedy: str = "") -> int:
        """The size, unless it is more than `limit` bytes."""
        size = self.size()
        if size > limit:
            raise UnreadableFileError(
                f"{self} has {format_bytes(size)}, and the limit is {format_bytes(limit)}.{remedy}"
            )
        return size

    def read_small(self, limit: int, remedy: str = "") -> bytes:
        return self.read(0, self.check_size(limit, remedy))

    def chunks(self) -> Iterator[bytes]:
        """The whole file, piece by piece."""
        with self.open() as file, self.faults():
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def make_dir(self) -> None:
        with self.faults():
            os.makedirs(self.path, exist_ok=True)

    def staging_dir(self) -> str | None:
        """Where a file is built before `receive` takes it. None is the system's temporary folder."""
        return self.path

    def receive(self, local_path: str) -> None:
        """Become the finished local file, all at once."""
        with self.faults():
            system.replace(local_path, self.path)

    def write(self, data: bytes) -> None:
        """Get this content all at once, and keep it through a power cut."""
        self.stage(data)()

    def stage(self, data: bytes) -> Callable[[], None]:
        """`write` in two steps. The second, which is returned, is only a rename."""
        with self.faults(), open(self.path + PARTIAL, "wb") as file:
            file.write(data)
            file.flush()
            system.sync(file.fileno())
        return lambda: self.receive(self.path + PARTIAL)

    def sync(self) -> None:
        """Make a folder's renames survive a power cut. Windows has no such call, and some file systems refuse it."""
        if sys.platform != "win32":
            with self.faults():
                descriptor = os.open(self.path, os.O_RDONLY)
                try:
                    system.sync(descriptor)
                except OSError as error:
                    if error.errno != 22:  # EINVAL
                        raise
                finally:
                    os.close(descriptor)

    def remove(self) -> None:
        with self.faults(), contextlib.suppress(FileNotFoundError):
            system.remove(self.path)

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.path)


def changed_at(path: str) -> float:
    try:
        status, relinked_at = os.lstat(path), 0.0
        if stat.S_ISLNK(status.st_mode):
            status, relinked_at = os.stat(path), status.st_mtime
        changed = system.changed_ns(path, status) / 1e9
    except OSError:
        return math.inf
    # A new hard link, as backups and data versioning tools make, also moves a file's ctime.
    return max(status.st_mtime, relinked_at, changed if status.st_nlink == 1 else 0)


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
