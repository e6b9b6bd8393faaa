"""What fsspec's HTTP driver gets wrong for us: it calls every failure "not found", and trusts servers to obey Range."""

import functools
import tempfile
import threading
from collections.abc import Callable
from typing import IO, Any

from packtool.errors import warn

_KEPT_COPIES = 32
_lock = threading.Lock()


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_refusal(error: BaseException) -> bool:
    """Whether the server has answered that it won't give the file. Asking again would not help."""
    status = getattr(error, "status", None)
    return isinstance(status, int) and 400 <= status < 500 and status not in (408, 425, 429)


def read(system: Any, url: str, start: int, length: int, stamp: Callable[[], str]) -> bytes:
    """A part of a file. From a server that gives only whole files, it is downloaded once, into a temporary file."""
    if not _obeys_range(system, url):
        with _lock:
            copy = _download(system, url, stamp())
            copy.seek(start)
            return copy.read(length)
    data: bytes = system.cat_file(url, start=start, end=start + length)
    if len(data) > length:
        raise OSError("the server sent more than the range that was asked for")
    return data


@functools.lru_cache(4096)
def _obeys_range(system: Any, url: str) -> bool:
    """fsspec's file object looks at the answer's headers, and raises ValueError before it reads a whole file."""
    with system.open(url, cache_type="none") as file:
        try:
            file.seek(1)
            file.read(1)
        except ValueError:
            return False
    return True


@functools.lru_cache(_KEPT_COPIES)
def _download(system: Any, url: str, stamp: str) -> IO[bytes]:
    """`stamp` tells a file from an earlier one of the same name."""
    warn("The HTTP server ignores Range requests, so a whole file is downloaded to the temporary folder first.")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with system.open(url, block_size=0) as stream:
        while piece := stream.read(1 << 20):
            copy.write(piece)
    return copy
