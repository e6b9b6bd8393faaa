"""Object storage through fsspec. Passing faults are retried; lasting ones name the URL and no secret."""

import datetime
import io
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

from packtool.errors import OptionError, StorageError, printable
from packtool.storage import http
from packtool.storage.place import Entry, MissingFileError, Place

T = TypeVar("T")
CHUNK_BYTES = 16 << 20
_LASTING = ("Credentials", "ParamValidation", "ProfileNotFound", "NoRegion", "Authentication", "error_perm")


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


def _filesystem(url: str) -> tuple[Any, str]:
    """The driver, set up with the URL's host and account, and the path that it knows the URL by."""
    try:
        import fsspec

        protocol = url.split("://")[0]
        settings: dict[str, Any] = {"use_listings_cache": False}
        if is_s3 := protocol in ("s3", "s3a"):
            # One layer of retries is enough, and ours is the one whose bound is documented.
            config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 64}
            settings["config_kwargs"] = config | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        # Only the URL's start is given, since fsspec would take "::" in a file's name for a chain of URLs.
        system, _ = fsspec.core.url_to_fs("/".join(url.split("/")[:3]) + "/", **settings)
    except ImportError as error:
        raise StorageError(f"{redacted(url)} needs packtool's cloud extra (fsspec and its driver): {error}") from None
    if is_s3:
        system.retries = 1
    return system, system._strip_protocol(url)


@dataclass(frozen=True)
class RemotePlace(Place):
    """`known` is the object's size and stamp from a listing, which spares a request for each file of a folder."""

    known: tuple[int, str] | None = field(default=None, compare=False)
    known_time: float | None = field(default=None, compare=False)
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

    def _call(self, action: Callable[[Any, str], T]) -> T:
        """`action` is given the driver and the path. Some drivers connect as they are made, so that is retried too."""
        waits = pauses()
        tries = len(waits) + 1
        while True:
            try:
                return action(*_filesystem(self.path))
            except (StorageError, MemoryError):
                raise
            except Exception as error:
                cause = (error.__cause__ or error) if http.is_http(self.path) else error
                kind = type(cause).__name__
                if isinstance(cause, FileNotFoundError) or getattr(cause, "status", None) == 404:
                    raise MissingFileError(f"{self} does not exist.") from None
                if http.is_refusal(cause):  # many servers answer 403 for a file that is not there
                    raise MissingFileError(f"{self} is missing or forbidden: {redacted(str(cause))}.") from None
                lasting = isinstance(cause, PermissionError | ValueError | NotImplementedError | TypeError)
                if lasting or any(word in kind for word in _LASTING):
                    raise StorageError(f"{self}: {redacted(str(cause))} ({kind}).") from None
                if not waits:
                    raise StorageError(f"{self}: {redacted(str(cause))} ({kind}, after {tries} tries).") from None
            time.sleep(waits.pop(0))

    def _info(self) -> dict[str, Any]:
        info: dict[str, Any] = self._call(lambda system, path: system.info(path))
        if info.get("size", 0) is None and http.is_http(self.path):
            raise StorageError(f"{self}: the server does not say how large it is. Download it first.")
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

    def written_at(self) -> float:
        """NaN if the driver does not say."""
        return _time_of(self._info()) if self.known_time is None else self.known_time

    def changed_at(self) -> float:
        return self.written_at()

    def entries(self) -> list[Entry]:
        own, listed = self._call(lambda system, path: (path.rstrip("/"), system.ls(path, detail=True)))
        found = {}
        for info in listed:
            path, is_dir = info["name"].rstrip("/"), info["type"] == "directory"
            if path != own:  # a console's "create folder" leaves an empty object of the folder's name
                name = path.rsplit("/", 1)[-1]
                found[name] = Entry(name, RemotePlace(f"{self.path}/{name}", _stat_of(info), _time_of(info)), is_dir)
            elif is_dir and (keys := self._keys_after_two_slashes()):
                raise StorageError(
                    f"{self} has objects with // in their keys, such as {printable(keys[0])}, which no path can name. "
                    "Copy them to keys with single slashes."
                )
        return sorted(found.values())

    def _keys_after_two_slashes(self) -> list[str]:
        return self._call(lambda system, path: [key for key in system.find(path) if key.startswith(f"{path}//")])

    def open(self) -> IO[bytes]:
        return RangeFile.of(self)

    def read(self, start: int, length: int) -> bytes:
        if length <= 0:
            return b""
        if http.is_http(self.path):
            return self._call(lambda system, path: http.read(system, path, start, length, lambda: self.stat()[1]))
        data: bytes = self._call(lambda system, path: system.cat_file(path, start=start, end=start + length))
        return data[:length]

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
        self._call(lambda system, path: system.put_file(local_path, path, **extra))
        os.remove(local_path)

    def stage(self, data: bytes) -> Callable[[], None]:
        return lambda: self._call(lambda system, path: system.pipe_file(path, data))

    def sync(self) -> None:
        """An object that has arrived is durable."""

    def remove(self) -> None:
        try:
            self._call(lambda system, path: system.rm_file(path))
        except MissingFileError:
            return

    def remove_if_empty(self) -> None:
        """A prefix goes with its last object."""


def _stat_of(info: dict[str, Any]) -> tuple[int, str]:
    size = int(info.get("size") or 0)
    marks = (info.get(key) for key in ("ETag", "etag", "md5Hash", "mtime", "Last-Modified", "modify", "created"))
    return size, f"{size} {next(filter(None, marks), '')}"


def _time_of(info: dict[str, Any]) -> float:
    moment = info.get("LastModified") or info.get("mtime") or info.get("last_modified")
    if isinstance(moment, datetime.datetime):
        return moment.timestamp()
    return float(moment) if isinstance(moment, int | float) else math.nan


class RangeFile(io.RawIOBase):
    """A place that is read in ranges, as a file that can seek."""

    @classmethod
    def of(cls, place: Place) -> IO[bytes]:
        return io.BufferedReader(cls(place), 1 << 18)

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
