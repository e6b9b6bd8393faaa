"""An object in remote storage that is read from start to end, with several requests under way."""

import collections
import io
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

from packtool.sources.buffers.scratch import Scratch
from packtool.storage.place import Place

_FIRST_BYTES, _MOST_BYTES, _MOST_REQUESTS = 128 << 10, 8 << 20, 4


def open_in_order(place: Place, copy: Scratch | None = None) -> IO[bytes]:
    """It may not be able to seek backwards. What a `copy` holds is not fetched again, and the rest is added to it."""
    return io.BufferedReader(_ReadAhead(place, copy), 1 << 16) if place.is_remote else place.open()


def _spans(size: int) -> Iterator[tuple[int, int]]:
    """They begin small, so that a look at a file's start costs little."""
    start = 0
    while start < size:
        length = min(max(start // 2, _FIRST_BYTES), _MOST_BYTES, size - start)
        yield start, length
        start += length


class _ReadAhead(io.RawIOBase):
    def __init__(self, place: Place, copy: Scratch | None) -> None:
        self._place, self._copy, self._spans = place, copy, _spans(place.size())
        self._pool, self._coming = ThreadPoolExecutor(_MOST_REQUESTS, "packtool"), collections.deque[Future[bytes]]()
        self._block, self._at = memoryview(b""), 0

    def _fetch(self, start: int, length: int) -> bytes:
        if self._copy is not None and start in self._copy:
            return self._copy[start]
        data = self._place.read(start, length)
        if self._copy is not None:
            self._copy[start] = data
        return data

    def _take(self, most: int) -> memoryview:
        if not self._block:
            wanted = 1 if self._at < _MOST_BYTES else _MOST_REQUESTS
            while len(self._coming) < wanted and (span := next(self._spans, None)):
                self._coming.append(self._pool.submit(self._fetch, *span))
            self._block = memoryview(self._coming.popleft().result() if self._coming else b"")
        taken, self._block = self._block[:most], self._block[most:]
        self._at += len(taken)
        return taken

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (self._at if whence == io.SEEK_CUR else 0)
        if whence == io.SEEK_END or target < self._at:
            raise io.UnsupportedOperation("it is read in order")
        while self._at < target and self._take(target - self._at):
            continue
        self._at = target
        return target

    def readinto(self, buffer: Any) -> int:
        taken = self._take(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        super().close()
