"""A .npy file in the making. It gets its name, which carries its checksum, only once it is whole and on the disk."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterable

from packtool.arrays import Array
from packtool.pack import damage
from packtool.pack.pack import HEADER_BYTES, npy_header
from packtool.storage import File, system
from packtool.storage.checksum import checksum
from packtool.storage.place import PARTIAL, Place


class Spool:
    def __init__(self, folder: Place, stem: str) -> None:
        self._folder, self._stem = folder, stem
        staging = folder.staging_dir() or tempfile.gettempdir()
        self._place = Place(os.path.join(staging, f"{stem}-{secrets.token_hex(8)}.npy{PARTIAL}"))
        self._blamed = Place(staging)
        self.values = 0
        with self._blamed.faults():
            self._file = open(self._place.path, "x+b", buffering=1 << 17)  # noqa: SIM115
            self._file.seek(HEADER_BYTES)

    def write(self, arrays: Iterable[Array]) -> None:
        """Each must be C-contiguous."""
        with self._blamed.faults():
            for values in arrays:
                self._file.write(values.reshape(-1).data)
                self.values += values.size

    def finish(self, dtype: str, shape: tuple[int, ...] | None = None) -> File:
        """With no shape, the values are flat. A sound file of the same name is left as it is."""
        try:
            with self._blamed.faults():
                size = self._file.tell()
                self._file.seek(0)
                self._file.write(npy_header(dtype, (self.values,) if shape is None else shape))
                self._file.flush()
                xxh3 = checksum(self._place.chunks())
                file = File(f"{self._stem}-{xxh3}.npy", size, xxh3)
                target = self._folder / file.name
                if not target.is_remote:
                    if target.is_file():
                        if not damage.of_file(self._folder, file):
                            return file
                        target.remove()  # Windows replaces no file that is mapped
                    system.sync(self._file.fileno())
                self._file.close()
            target.receive(self._place.path)
            return file
        finally:
            self.discard()

    def discard(self) -> None:
        with contextlib.suppress(OSError):  # a full disk fails the last flush too
            self._file.close()
        with contextlib.suppress(OSError):
            os.remove(self._place.path)
