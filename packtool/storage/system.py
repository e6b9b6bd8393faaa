"""What packtool asks of a file system, in the calls of Linux, macOS and Windows."""

import errno
import os
import re
import sys
import time
from collections.abc import Callable

if sys.platform == "win32":
    from packtool import windows
else:
    import fcntl

_NO_FULL_SYNC_HERE = (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY)
_PAUSES = [0.002 * 2**number for number in range(10)]  # two seconds in all


def sync(descriptor: int) -> None:
    """Make a file survive a power cut. On macOS, fsync leaves it in the drive's own cache."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _NO_FULL_SYNC_HERE:  # as on network drives
                raise


if sys.platform == "win32":

    def with_slashes(path: str) -> str:
        return path.replace("\\", "/")

    def is_reserved(name: str) -> bool:
        """Whether this system would refuse a name, or take it for another, for a drive or for a device."""
        return bool(re.search(r'(?i)[<>:"|?*\0-\x1f]|[. ]$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)', name))

    def deletable(path: str, flags: int) -> int:
        """An opener, for reading a file that `remove` may take away meanwhile."""
        return windows.open_file(path, windows.READ, windows.SHARE_ALL)

    def changed_ns(path: str, status: os.stat_result) -> int:
        return windows.changed_ns(path)

    def _once_it_is_closed(action: Callable[[], None]) -> None:
        """Most programs let nobody replace or rename a file that they have open, and virus scanners open every one."""
        for pause in _PAUSES:
            try:
                return action()
            except PermissionError:
                time.sleep(pause)
        return action()

    def replace(old: str, new: str) -> None:
        _once_it_is_closed(lambda: os.replace(old, new))

    def remove(path: str) -> None:
        """A mapped file may keep its name until it is unmapped, so it first gets one that counts as litter."""
        if not os.access(path, os.W_OK):
            os.chmod(path, 0o666)  # elsewhere a read-only file can be deleted
        replace(path, litter := os.path.join(os.path.dirname(path), f"._deleted-{os.urandom(8).hex()}"))
        try:
            os.remove(litter)
        except PermissionError:
            flags = windows.DELETE_ON_CLOSE | windows.FOLLOW_NO_LINK
            os.close(windows.open_file(litter, windows.READ, windows.SHARE_ALL, flags=flags))

else:

    def with_slashes(path: str) -> str:
        return path

    def is_reserved(name: str) -> bool:
        return False

    def deletable(path: str, flags: int) -> int:
        return os.open(path, flags)

    def changed_ns(path: str, status: os.stat_result) -> int:
        return status.st_ctime_ns

    def replace(old: str, new: str) -> None:
        os.replace(old, new)

    def remove(path: str) -> None:
        os.remove(path)
