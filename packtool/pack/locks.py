"""Advisory locks that end with their process, so that a killed one leaves none behind."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

if sys.platform != "win32":
    import fcntl

WINDOWS_LOCK = "packtool.lock"


def try_lock(descriptor: int, shared: bool = False, wait: bool = False) -> bool:
    """Whether the lock was got. A file system without locks grants them all."""
    if sys.platform == "win32":
        return True
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF, errno.EINVAL):
            return False
    return True


@contextlib.contextmanager
def folder_lock(path: str, wait: bool = False) -> Iterator[bool]:
    """Hold a folder's lock, if it can be got."""
    if sys.platform == "win32":
        try:
            descriptor = os.open(os.path.join(path, WINDOWS_LOCK), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            yield False
            return
    else:
        descriptor = os.open(path, os.O_RDONLY)
    try:
        yield try_lock(descriptor, wait=wait)
    finally:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # a child forked meanwhile shares the lock, and would keep it
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
