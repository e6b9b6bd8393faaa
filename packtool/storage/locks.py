"""Advisory locks that end with their process, so that a killed one leaves none behind."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterator

if sys.platform != "win32":
    import fcntl

LOCK_FILE = "packtool.lock"
_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


class NotWritableError(OSError):
    """NFS gives an exclusive lock only on a descriptor that is open for writing."""


def try_lock(descriptor: int, shared: bool = False, wait: bool = False) -> bool:
    """Whether the lock was got. A file system without locks grants them all."""
    if sys.platform == "win32":
        return True
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno == errno.EBADF:
            raise NotWritableError(*error.args) from None
        return error.errno in _NO_LOCKS_HERE
    return True


def is_locked(path: str) -> bool:
    """Whether anyone holds a lock on a file. Where that can't be told, it counts as held."""
    with open(path, "r+b" if os.access(path, os.W_OK) else "rb", buffering=0) as file:
        try:
            return not try_lock(file.fileno())
        except NotWritableError:
            return True


@contextlib.contextmanager
def _lock_on(path: str, flags: int, wait: bool) -> Iterator[tuple[int, bool]]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor, try_lock(descriptor, wait=wait)
    finally:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # a child forked meanwhile shares the lock, and would keep it
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextlib.contextmanager
def _lock_file(path: str, wait: bool) -> Iterator[bool]:
    """Its holder deletes it, so a lock counts only if it is on the file that still has this name."""
    while True:
        with _lock_on(path, os.O_RDWR | os.O_CREAT, wait) as (descriptor, is_got):
            if not is_got:
                yield False
                return
            if _has_name(descriptor, path):
                try:
                    yield True
                finally:
                    os.remove(path)
                return


def _has_name(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


@contextlib.contextmanager
def _windows_lock_file(path: str, wait: bool) -> Iterator[bool]:
    """Windows deletes it when its process ends."""
    descriptor = None
    while descriptor is None:
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_EXCL | getattr(os, "O_TEMPORARY", 0))
        except FileExistsError:
            if not wait:
                yield False
                return
            time.sleep(0.01)
    try:
        yield True
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def folder_lock(path: str, wait: bool = False) -> Iterator[bool]:
    """Hold a folder's lock, if it can be got. Where a folder itself can't be locked, a file in it is."""
    lock_file = os.path.join(path, LOCK_FILE)
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            is_got = stack.enter_context(_windows_lock_file(lock_file, wait))
        else:
            try:
                _, is_got = stack.enter_context(_lock_on(path, os.O_RDONLY, wait))
            except NotWritableError:
                is_got = stack.enter_context(_lock_file(lock_file, wait))
        yield is_got
