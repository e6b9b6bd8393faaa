"""Object storage through fsspec. Passing faults are retried; lasting ones name the URL and no secret."""

import io
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

from packtool.errors import MissingFileError, OptionError, StorageError, printable
from packtool.pack.place import Entry, Place

T = TypeVar("T")
CHUNK_BYTES = 16 << 20
_LASTING = ("Credentials", "ParamValidation", "ProfileNotFound", "NoRegion")


def redacted(text: str) -> str:
    """Text without the passwords and query strings of its URLs, or the secrets of this process's environment."""
    text = re.sub(r"(://)[^/\s]*@", r"\1***@", text)
    text = re.sub(r"(://[^?\s]*)\?[^\s'\"]*", r"\1?***", text)
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("SECRET|TOKEN|PASSWORD|_KEY", name):
            text = text.replace(value, "***")
    return printable(text)


def pauses() -> list[float]:
    """The seconds to wait before each retry."""
    retries = os.environ.get("PACKTOOL_RETRIES", "8")
    if not retries.isdecimal():
        raise OptionError(f"PACKTOOL_RETRIES must be a whole number, not {retries!r}.")
    return [min(0.25 * 2 ** min(retry, 10), 15.0) for retry in range(int(retries))]


def _filesystem(url: str) -> Any:
    try:
        import fsspec

        protocol = url.split("://")[0]
        if protocol not in ("s3", "s3a"):
            return fsspec.filesystem(protocol, use_listings_cache=False)
        # One layer of retries is enough, and ours is the one whose bound is documented.
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 64}
        config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        system = fsspec.filesystem(protocol, use_listings_cache=False, config_kwargs=config)
        system.retries = 1
        return system
    except (ImportError, ValueError) as error:
        raise StorageError(f"{redacted(url)} needs packtool's cloud extra (fsspec and its driver): {error}") from None


@dataclass(frozen=True)
class RemotePlace(Place):
    """`known` is the object's size and stamp from a listing, which spares a request for each file of a folder."""

    known: tuple[int, str] | None = field(default=None, compare=False)
    is_remote = True

    def __str__(self) -> str:
        return redacted(self.path)

    __repr__ = __str__

    def __truediv__(self, name: str) -> Place:
        return RemotePlace(f"{self.path}/{name}") if name else self

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[1]

    @property
    def parent(self) -> Place:
        return RemotePlace(self.path.rsplit("/", 1)[0]) if self.path.count("/") > 2 else self

    def absolute(self) -> Place:
        return self

    def resolved(self) -> str:
        return self.path

    def _call(self, action: Callable[[Any], T]) -> T:
        system, waits = _filesystem(self.path), pauses()
        tries = len(waits) + 1
        while True:
            try:
                return action(system)
            except FileNotFoundError:
                raise MissingFileError(f"{self} does not exist.") from None
            except Exception as error:
                kind = type(error).__name__
                lasting = isinstance(error, PermissionError | ValueError | NotImplementedError | TypeError)
                if lasting or any(word in kind for word in _LASTING):
                    raise StorageError(f"{self}: {redacted(str(error))} ({kind}).") from None
                if not waits:
                    raise StorageError(f"{self}: {redacted(str(error))} ({kind}, after {tries} tries).") from None
            time.sleep(waits.pop(0))

    def _info(self) -> dict[str, Any]:
        info: dict[str, Any] = self._call(lambda system: system.info(self.path))
        return info

    def _is(self, kind: str) -> bool:
        try:
            return bool(self._info()["type"] == kind)
        except MissingFileError:
            return False

    def is_dir(self) -> bool:
        return self._is("directory")

    def is_file(self) -> bool:
        return self._is("file")

    def stat(self) -> tuple[int, str]:
        return self.known or _stat_of(self._info())

    def entries(self) -> list[Entry]:
        own = _filesystem(self.path)._strip_protocol(self.path).rstrip("/")
        found = {}
        for info in self._call(lambda system: system.ls(self.path, detail=True)):
            path, is_dir = info["name"].rstrip("/"), info["type"] == "directory"
            if path != own:  # a console's "create folder" leaves an empty object of the folder's name
                name = path.rsplit("/", 1)[-1]
                found[name] = Entry(name, RemotePlace(f"{self.path}/{name}", _stat_of(info)), is_dir)
        return sorted(found.values())

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Ranges(self), 1 << 18)

    def read(self, start: int, length: int) -> bytes:
        if length <= 0:
            return b""
        data: bytes = self._call(lambda system: system.cat_file(self.path, start=start, end=start + length))
        return data

    def chunks(self) -> Iterator[bytes]:
        size = self.size()
        for start in range(0, size, CHUNK_BYTES):
            yield self.read(start, min(CHUNK_BYTES, size - start))

    def make_dir(self) -> None:
        """A prefix needs no making."""

    def staging_dir(self) -> None:
        return None

    def receive(self, local_path: str) -> None:
        # Parts go up one at a time, to bound memory. Several shards are on their way at once anyway.
        extra = {"chunksize": CHUNK_BYTES, "max_concurrency": 1} if self.path.startswith("s3") else {}
        self._call(lambda system: system.put_file(local_path, self.path, **extra))
        os.remove(local_path)

    def stage(self, data: bytes) -> Callable[[], None]:
        return lambda: self._call(lambda system: system.pipe_file(self.path, data))

    def sync(self) -> None:
        """An object that has arrived is durable."""

    def remove(self) -> None:
        try:
            self._call(lambda system: system.rm_file(self.path))
        except MissingFileError:
            return

    def remove_if_empty(self) -> None:
        """A prefix goes with its last object."""


def _stat_of(info: dict[str, Any]) -> tuple[int, str]:
    size = int(info.get("size") or 0)
    marks = (info.get(key) for key in ("ETag", "etag", "md5Hash", "mtime", "created"))
    return size, f"{size} {next(filter(None, marks), '')}"


class _Ranges(io.RawIOBase):
    """An object as a file that can seek."""

    def __init__(self, place: Place) -> None:
        self._place, self._size, self._at = place, place.size(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._place.read(self._at, min(len(buffer), self._size - self._at))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
