"""A temporary file for what would be too large to keep in memory, and too slow to read again."""

import os
import tempfile
import threading
import weakref
from typing import Any

from packtool.errors import StorageError, printable

_IN_MEMORY_BYTES = 32 << 20


class Scratch:
    """Pieces of data by their keys. The file has no name, so nothing is left after a kill. A pickled copy is empty."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES), threading.Lock()  # noqa: SIM115
        self._spans: dict[int, tuple[int, int]] = {}
        weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()

    def __contains__(self, key: int) -> bool:
        return key in self._spans

    def __setitem__(self, key: int, data: bytes) -> None:
        try:
            with self._lock:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._spans[key] = start, len(data)
        except OSError as error:
            raise StorageError(
                f"{printable(tempfile.gettempdir())} can't hold a temporary copy of the source ({error.strerror}). "
                "Set TMPDIR to a folder with more room."
            ) from None

    def __getitem__(self, key: int) -> bytes:
        return self.read(key, 0, self._spans[key][1])

    def read(self, key: int, start: int, length: int) -> bytes:
        """A part of one piece."""
        with self._lock:
            first, size = self._spans[key]
            self._file.seek(first + start)
            return self._file.read(max(min(length, size - start), 0))
