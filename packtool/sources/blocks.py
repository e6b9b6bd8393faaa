"""Random access to what is slow to read in small pieces: compressed streams, remote objects and HDF5 chunks."""

import collections
import contextlib
import functools
import lzma
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, Generic, TypeVar

import isal.igzip
import isal.isal_zlib

from packtool.errors import SourceError, printable
from packtool.storage.place import Place

T = TypeVar("T")
BLOCK_BYTES = 4 << 20
_KEPT_BLOCKS = 24
_isal: Any = isal  # its types are incomplete
_GZIP, _XZ = b"\x1f\x8b", b"\xfd7zXZ"


class Blocks(Generic[T]):
    """The blocks last used. Threads that want the same one wait for one load. A pickled copy is empty."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._slots: collections.OrderedDict[int, tuple[threading.Lock, list[T]]] = collections.OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self._most,)

    def get(self, number: int, load: Callable[[int], T]) -> T:
        with self._lock:
            lock, slot = self._slots.setdefault(number, (threading.Lock(), []))
            self._slots.move_to_end(number)
            if len(self._slots) > self._most:
                self._slots.popitem(last=False)
        with lock:
            if not slot:
                slot.append(load(number))
            return slot[0]


def _from_blocks(block: Callable[[int], bytes], start: int, length: int) -> bytes:
    numbers = range(start // BLOCK_BYTES, -(-(start + length) // BLOCK_BYTES))
    return b"".join(block(n)[max(start - n * BLOCK_BYTES, 0) : start + length - n * BLOCK_BYTES] for n in numbers)


class Ranges:
    """Any part of a large file. From object storage, neighbouring parts come in one request."""

    def __init__(self, place: Place, shuffled: bool) -> None:
        self.place = place
        self.size, self.stamp = place.stat()
        self._blocks = Blocks[bytes](_KEPT_BLOCKS) if place.is_remote and not shuffled else None

    @functools.cached_property
    def changed_at(self) -> float:
        return self.place.changed_at()

    def read(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        if length <= 0:
            return b""
        blocks = self._blocks
        if blocks is None:
            return self.place.read(start, length)
        return _from_blocks(lambda number: blocks.get(number, self._block), start, length)

    def _block(self, number: int) -> bytes:
        return self.place.read(number * BLOCK_BYTES, min(BLOCK_BYTES, self.size - number * BLOCK_BYTES))


def is_compressed(start: bytes) -> bool:
    return start.startswith((_GZIP, _XZ))


def _inflating(file: IO[bytes]) -> Any:
    start = file.read(6)
    file.seek(0)
    return (
        _isal.igzip.IGzipFile(fileobj=file)
        if start.startswith(_GZIP)
        else lzma.LZMAFile(file)
        if is_compressed(start)
        else file
    )


@contextlib.contextmanager
def _damage_named(place: Place) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise SourceError(
            f"{place} is cut off: its compressed data ends after {place.size():,} bytes. Get it again."
        ) from None
    except (OSError, zlib.error, _isal.isal_zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, and not the stream's
            raise place.fault(error) from None
        raise SourceError(f"{place} is damaged: {printable(error)}. Get it again.") from None


@contextlib.contextmanager
def inflated(place: Place) -> Iterator[IO[bytes]]:
    """A file's content as a stream, whether it is plain, gzip or xz."""
    with place.open() as file, _damage_named(place):
        yield _inflating(file)


class Inflated:
    """Any part of a compressed file's content. Going back means starting again, so with `shuffled` it is all kept."""

    def __init__(self, place: Place, shuffled: bool) -> None:
        self._place, self._shuffled, self._lock = place, shuffled, threading.Lock()
        self._blocks: dict[int, bytes] = {}
        self._stream: Iterator[bytes] | None = None
        self._next = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Inflated, (self._place, self._shuffled)

    def read(self, start: int, length: int) -> bytes:
        return _from_blocks(self._block, start, length)

    def _block(self, number: int) -> bytes:
        with self._lock:
            if number not in self._blocks and (self._stream is None or number < self._next):
                self._blocks, self._stream, self._next = {}, _blocks_of(self._place), 0
            while number not in self._blocks:
                stream, self._stream = self._stream, None  # one that has raised is not used again
                assert stream is not None
                self._blocks[self._next] = next(stream)
                self._stream, self._next = stream, self._next + 1
                if not self._shuffled:
                    self._blocks.pop(self._next - _KEPT_BLOCKS, None)
            return self._blocks[number]


def _blocks_of(place: Place) -> Iterator[bytes]:
    with inflated(place) as stream:
        while True:
            yield stream.read(BLOCK_BYTES)
