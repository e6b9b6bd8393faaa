"""Random access to what is slow to read in small pieces: compressed streams, remote objects and HDF5 chunks."""

import bz2
import collections
import contextlib
import functools
import io
import lzma
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, Generic, TypeVar

import isal.igzip
import isal.isal_zlib

from packtool.errors import SourceError, printable
from packtool.sources.buffers.read_ahead import open_in_order
from packtool.sources.buffers.scratch import Scratch
from packtool.storage.place import Place

T = TypeVar("T")
BLOCK_BYTES = 4 << 20
_KEPT_BLOCKS = 24
_MOST_STARTS = 8  # a conversion of three splits may need six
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


def _from_blocks(piece: Callable[[int, int, int], bytes], start: int, length: int) -> bytes:
    """`piece` gives a block's bytes from one offset in it to another."""
    numbers = range(start // BLOCK_BYTES, -(-(start + length) // BLOCK_BYTES))
    return b"".join(piece(n, max(start - n * BLOCK_BYTES, 0), start + length - n * BLOCK_BYTES) for n in numbers)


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
        return _from_blocks(lambda number, first, end: blocks.get(number, self._block)[first:end], start, length)

    def _block(self, number: int) -> bytes:
        return self.place.read(number * BLOCK_BYTES, min(BLOCK_BYTES, self.size - number * BLOCK_BYTES))


def is_compressed(start: bytes) -> bool:
    return start.startswith((_GZIP, _XZ)) or (start.startswith(b"BZh") and start[4:10] == b"1AY&SY")


def _inflating(file: IO[bytes], start: bytes) -> Any:
    if start.startswith(_GZIP):
        return _isal.igzip.IGzipFile(fileobj=file)
    if start.startswith(_XZ):
        return lzma.LZMAFile(file)
    return bz2.BZ2File(file) if is_compressed(start) else file


class CutOffError(SourceError):
    """A compressed file that ends too soon. What came before is sound, as it need not be in a damaged one."""


@contextlib.contextmanager
def _damage_named(place: Place) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise CutOffError(
            f"{place} is cut off: its compressed data ends after {place.size():,} bytes. Get it again."
        ) from None
    except (OSError, zlib.error, _isal.isal_zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, and not the stream's
            raise place.fault(error) from None
        raise SourceError(f"{place} is damaged: {printable(error)}. Get it again.") from None


@contextlib.contextmanager
def inflated(place: Place, copy: Scratch | None = None, is_plain: bool = False) -> Iterator[IO[bytes]]:
    """A file's content as a stream, whether it is plain, gzip, xz or bzip2. It may only seek forwards."""
    start = b"" if is_plain else place.head(10)
    with open_in_order(place, copy) as file, _damage_named(place):
        yield _inflating(file, start)


def content_head(place: Place, length: int = 512) -> bytes:
    """The first bytes of that content."""
    if not is_compressed(start := place.head(length)):
        return start
    with inflated(place) as stream:
        return stream.read(length)


def inflation_of(place: Place) -> float:
    """About how many times larger a file's content is, by its start."""
    if not is_compressed(place.head(10)):
        return 1
    start, size = place.head(1 << 20), 0
    with contextlib.suppress(SourceError), _damage_named(place), _inflating(io.BytesIO(start), start) as stream:
        while size < 1 << 28 and (piece := stream.read1(1 << 16)):
            size += len(piece)
    return max(size / len(start), 1)


def blocks_of(place: Place, copy: Scratch | None = None) -> Iterator[bytes]:
    with inflated(place, copy) as stream:
        yield from iter(functools.partial(stream.read, BLOCK_BYTES), b"")


class Inflated:
    """Any part of a compressed file's content, which `blocks` gives from its start. Going back means starting again.

    So with `shuffled`, or once it has gone back often, the content is kept in a temporary file.
    """

    def __init__(self, blocks: Callable[[], Iterator[bytes]], shuffled: bool) -> None:
        self._from_start, self._shuffled, self._lock = blocks, shuffled, threading.Lock()
        self._recent: dict[int, bytes] = {}
        self._kept = Scratch()
        self._stream: Iterator[bytes] | None = None
        self._next = self._starts = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Inflated, (self._from_start, self._shuffled)

    def expect_any_order(self) -> None:
        with self._lock:
            self._shuffled = True

    def read(self, start: int, length: int) -> bytes:
        return _from_blocks(self._piece, start, length)

    def _piece(self, number: int, start: int, end: int) -> bytes:
        if (block := self._recent.get(number)) is not None:  # without waiting for a thread that is inflating
            return block[start:end]
        with self._lock:
            if number not in self._recent and number not in self._kept:
                self._read_up_to(number)
            block = self._recent.get(number)
        return self._kept.read(number, start, end - start) if block is None else block[start:end]

    def _read_up_to(self, number: int) -> None:
        if self._stream is None or number < self._next:
            self._recent, self._stream, self._next, self._starts = {}, self._from_start(), 0, self._starts + 1
        while self._next <= number:
            stream, self._stream = self._stream, None  # one that has raised is not used again
            assert stream is not None
            self._recent[self._next] = block = next(stream, b"")
            if self._shuffled or self._starts > _MOST_STARTS:
                self._kept[self._next] = block
            self._stream, self._next = stream, self._next + 1
            self._recent.pop(self._next - _KEPT_BLOCKS, None)
