"""A pack's .npy files. A header is never parsed: it must equal the one that the manifest implies."""

import ctypes
import functools
import math
import mmap
import os
import stat
import sys
import weakref
from typing import Any

import numpy as np

from packtool.errors import PackError, StorageError
from packtool.pack.manifest import File
from packtool.pack.place import Place
from packtool.pixels.arrays import Array

HEADER_BYTES = 256
REPAIR = "Convert again with --repair."


def header(dtype: str, shape: tuple[int, ...]) -> bytes:
    text = f"{{'descr': '{np.dtype(dtype).newbyteorder('<').str}', 'fortran_order': False, 'shape': {shape}, }}"
    return b"\x93NUMPY\x01\x00" + (HEADER_BYTES - 10).to_bytes(2, "little") + f"{text:{HEADER_BYTES - 11}}\n".encode()


def flat_shape(file: File, dtype: str) -> tuple[int]:
    return (max(file.bytes - HEADER_BYTES, 0) // np.dtype(dtype).itemsize,)


def values_of(data: Array, where: object, dtype: str, shape: tuple[int, ...], start: bytes | None = None) -> Array:
    """The array in the bytes of a whole file. `start` is its header, where that has been read already."""
    size = HEADER_BYTES + math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != size or (start or data[:HEADER_BYTES].tobytes()) != header(dtype, shape):
        raise PackError(f"{where} does not hold the {dtype} array of shape {shape} that the manifest implies. {REPAIR}")
    try:
        return data[HEADER_BYTES:].view(dtype).reshape(shape)
    except ValueError:  # no values, in a shape too large for NumPy
        raise PackError(f"{where} has the impossible shape {shape}. {REPAIR}") from None


def check_size(where: object, found: int, file: File) -> None:
    if found != file.bytes or found < HEADER_BYTES:
        raise PackError(f"{where} has {found:,} bytes, and the manifest says {file.bytes:,}. {REPAIR}")


def map_file(folder: Place, file: File, dtype: str, shape: tuple[int, ...]) -> Array:
    """Map a local file, once its size and header are found right."""
    place = folder / file.name
    try:
        descriptor = os.open(place.path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    except FileNotFoundError:
        raise PackError(f"{place} is missing. {REPAIR}") from None
    except OSError as error:
        raise place.fault(error) from None
    try:
        status = os.fstat(descriptor)
        check_size(place, status.st_size if stat.S_ISREG(status.st_mode) else 0, file)
        if hasattr(os, "posix_fadvise"):  # else reading the header would pull in more, from each of many shards
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        start = os.read(descriptor, HEADER_BYTES)
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_NORMAL)
        return values_of(map_descriptor(descriptor, file.bytes), place, dtype, shape, start)
    except OSError as error:
        raise place.fault(error) from None
    finally:
        os.close(descriptor)


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


class _Mapping:
    """Owns mapped memory. Python's own mmap keeps a descriptor for each, and a pack may have 15,000 files."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, True)}
        weakref.finalize(self, _libc().munmap, address, size).atexit = False


def map_descriptor(descriptor: int, size: int) -> Array:
    """A file's bytes, read-only. They stay valid after the file is closed or deleted."""
    if sys.platform == "win32":
        return np.frombuffer(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ), np.uint8)
    address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == -1:
        raise StorageError(
            f"A pack's file can't be mapped: {os.strerror(ctypes.get_errno())}. With tens of thousands of shards, "
            "raise vm.max_map_count or convert with a larger --shard-size; else look at ulimit -v."
        )
    return np.asarray(_Mapping(address, size))
