"""The calls of Windows that Python does not offer. Import it there only."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes import wintypes  # noqa: E402

READ, READ_ATTRIBUTES = 0x80000000, 0x80
SHARE_NOTHING, SHARE_ALL = 0, 7  # reading, writing, and deleting or renaming
OPEN_EXISTING, OPEN_OR_CREATE = 3, 4
DELETE_ON_CLOSE, MAY_BE_A_FOLDER, FOLLOW_NO_LINK = 0x04000000, 0x02000000, 0x00200000
SHARING_VIOLATION = 32

_FAIL_CRITICAL_ERRORS, _FILE_BASIC_INFO = 1, 0
_TICKS_BEFORE_1970 = 116_444_736_000_000_000  # of 100 ns, from 1601 on

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.restype = wintypes.HANDLE
_kernel32.CreateFileW.argtypes = (
    wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID, wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE,
)  # fmt: skip


def _last_error(path: str | None = None) -> OSError:
    number = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(number).rstrip("."), path, number)


def open_file(path: str, access: int, sharing: int, creation: int = OPEN_EXISTING, flags: int = 0) -> int:
    """A descriptor. `sharing` is what others may do with the file meanwhile, which `os.open` decides by itself."""
    handle = _kernel32.CreateFileW(path, access, sharing, None, creation, flags, None)
    if handle == wintypes.HANDLE(-1).value:
        raise _last_error(path)
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def changed_ns(path: str) -> int:
    """What `st_ctime_ns` is elsewhere. Here that is the time of creation, which copying over a file leaves."""
    times = (ctypes.c_int64 * 5)()  # created, read, written, changed, and the attributes
    descriptor = open_file(path, READ_ATTRIBUTES, SHARE_ALL, flags=MAY_BE_A_FOLDER)
    try:
        handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
        if not _kernel32.GetFileInformationByHandleEx(handle, _FILE_BASIC_INFO, times, ctypes.sizeof(times)):
            raise _last_error(path)
    finally:
        os.close(descriptor)
    return int(max(times[0], times[3]) - _TICKS_BEFORE_1970) * 100  # FAT keeps no time of change


def memory_bytes() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
    if not _kernel32.GlobalMemoryStatusEx(status):
        raise _last_error()
    return int(status[1])


@contextlib.contextmanager
def no_error_dialogs() -> Iterator[None]:
    """In this thread. A library that can't be loaded would otherwise open one, and wait for a click."""
    earlier = wintypes.DWORD()
    _kernel32.SetThreadErrorMode(_FAIL_CRITICAL_ERRORS, ctypes.byref(earlier))
    try:
        yield
    finally:
        _kernel32.SetThreadErrorMode(earlier, None)
