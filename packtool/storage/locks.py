"""Advisory locks that end with their process, so that a killed one leaves none behind."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterator

if sys.platform == "win32":
    from packtool import windows
else:
    import fcntl

LOCK_FILE = "packtool.lock"
_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


class NotWritableError(OSError):
    """NFS gives an exclusive lock only on a descriptor that is open for writing."""


def try_lock(descriptor: int, shared: bool = False, wait: bool = False) -> bool:
    """Whether the lock was got. A file system without locks grants them all.

    So does Windows, where a file that is open can't be deleted anyway."""
    if sys.platform != "win32":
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


if sys.platform == "win32":

    @contextlib.contextmanager
    def _windows_lock_file(path: str, wait: bool) -> Iterator[bool]:
        """The lock is to have it open, so one that a power cut has left holds nobody up. Closing deletes it."""
        descriptor, denials = None, 0
        # Access is denied for a moment while it is being deleted, and for good where no file may be made, as in C:/.
        while descriptor is None and denials < 100:
            try:
                descriptor = windows.open_file(
                    path, windows.READ, windows.SHARE_NOTHING, windows.OPEN_OR_CREATE, windows.DELETE_ON_CLOSE
                )
            except PermissionError as error:
                is_held = error.winerror == windows.SHARING_VIOLATION
                if is_held and not wait:
                    break
                denials = 0 if is_held else denials + 1
                time.sleep(0.01)
        try:
            yield descriptor is not None or not is_held
        finally:
            if descriptor is not None:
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
