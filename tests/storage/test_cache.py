"""The cache under the rules of NFS and of Windows, which are put on this machine's own calls."""

import contextlib
import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from packtool.pack.pack import Pack
from packtool.storage.cache import Cache
from packtool.storage.locks import folder_lock
from tests.making import cli, content, convert

fcntl, fsspec = pytest.importorskip("fcntl"), pytest.importorskip("fsspec")


@pytest.fixture
def nfs(monkeypatch):
    """An exclusive lock needs a descriptor that is open for writing, as flock(2) says of NFS."""
    flock = fcntl.flock

    def by_nfs_rules(descriptor, operation):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", by_nfs_rules)


@pytest.fixture
def remote(mixed, tmp_path):
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{url}/{name}": data for name, data in content(mixed).items()})
    return Pack(url)


def test_on_nfs_a_live_download_and_a_shard_in_use_are_left_alone(nfs, remote, tmp_path, monkeypatch):
    cache, begun, may_end = Cache(tmp_path, int(remote.shard_bytes[:2].sum())), threading.Event(), threading.Event()
    read = type(remote.folder.place).read

    def slowly(place, start, length):
        if "image-00001" in place.path:
            begun.set()
            assert may_end.wait(30)
        return read(place, start, length)

    monkeypatch.setattr(type(remote.folder.place), "read", slowly)
    in_use = remote.buffer(0, cache)
    with ThreadPoolExecutor(1) as pool:
        download = pool.submit(remote.buffer, 1, cache)
        assert begun.wait(30)
        remote.buffer(2, cache)
        names = sorted(file.name[:11] for file in tmp_path.iterdir())
        may_end.set()
        assert names == ["image-00000", "image-00001"] and len(download.result()[0]) == remote.shard_bytes[1]
    del in_use, download
    remote.buffer(2, cache)
    assert "image-00002" in [file.name[:11] for file in tmp_path.iterdir()]


def test_on_nfs_a_second_conversion_is_still_refused(nfs, pictures, out):
    out.mkdir()
    with folder_lock(str(out)) as is_got:
        assert is_got and "Another conversion" in cli("convert", "folder", pictures, out).err
    convert("folder", pictures, out)
    assert cli("verify", out).status == 0 and not list(out.glob("*.lock"))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it looks in /proc")
def test_no_open_file_is_renamed(remote, mixed, tmp_path, monkeypatch):
    replace, renamed = os.replace, []

    def by_windows_rules(old, new):
        for descriptor in os.listdir("/proc/self/fd"):
            with contextlib.suppress(FileNotFoundError):
                assert os.readlink(f"/proc/self/fd/{descriptor}") != old
        renamed.append(replace(old, new))

    monkeypatch.setattr(os, "replace", by_windows_rules)
    data, _ = remote.buffer(0, Cache(tmp_path, None))
    assert renamed and data.tobytes() == next(mixed.glob("image-00000-*")).read_bytes()
