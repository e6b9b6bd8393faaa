"""What holds on every system, though Linux, macOS and Windows each need their own calls for it."""

import contextlib
import errno
import gc
import os
import shutil
import stat
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import packtool
from packtool.storage.locks import LOCK_FILE, folder_lock
from packtool.storage.paths import place_of
from tests.making import cli, column, content, convert, flip_bit, noise, put
from tests.systems import posix_only


@pytest.fixture
def source(pictures, tmp_path, out):
    convert("folder", source := shutil.copytree(pictures, tmp_path / "source"), out, size=8, shard_size="2kB")
    return source


@pytest.mark.parametrize("change", ["overwrite", "append", "relabel"])
def test_a_reader_keeps_its_pack_while_it_is_changed_and_nothing_old_stays(source, out, tmp_path, change):
    reader, twin = packtool.Reader(out, 30), shutil.copytree(out, tmp_path / "twin")
    expected = list(packtool.Reader(twin, 30))
    put(source / "dog/0.png", noise(0))
    for pack in (out, twin):
        arguments = {
            "overwrite": ["convert", "folder", source, pack, "--overwrite", "--size", 6],
            "append": ["convert", "folder", source, pack, "--append"],
            "relabel": ["relabel", pack, put(tmp_path / "fixes.csv", "ant/0.png,cat")],
        }
        assert cli(*arguments[change]).status == 0
    assert all(map(np.array_equal, next(iter(reader)), expected[0]))
    assert column(out, "label") != expected[0][1].tolist() and cli("verify", out).status == 0
    reader.close()
    del reader
    gc.collect()
    assert sorted(os.listdir(out)) == sorted(content(twin))


def test_a_damaged_shard_is_repaired_while_it_is_mapped(source, out):
    whole, shard = content(out), next(out.glob("image-00000-*"))
    flip_bit(shard, 300)
    dataset = packtool.Dataset(out)
    convert("folder", source, out, repair=True)
    assert content(out) == whole and len(dataset) == 30


def test_a_pack_of_read_only_files_is_overwritten(source, out):
    for file in (old := set(out.glob("image-0????-*"))):
        file.chmod(stat.S_IREAD)
    convert("folder", source, out, overwrite=True, size=6)
    assert not old & set(out.iterdir())


def test_a_file_is_replaced_though_someone_is_reading_it(tmp_path):
    with open(file := put(tmp_path / "manifest.json", "old"), "rb") as opened:
        threading.Timer(0.2, opened.close).start()
        place_of(file).write(b"new")
    assert file.read_bytes() == b"new"


def test_a_lock_file_that_a_power_cut_left_holds_nobody_up(tmp_path):
    put(tmp_path / LOCK_FILE, "")
    with folder_lock(str(tmp_path)) as is_got, folder_lock(str(tmp_path)) as is_got_twice:
        assert is_got and not is_got_twice


def test_those_who_wait_for_a_lock_take_turns(tmp_path):
    count = [0]

    def add(_):
        with folder_lock(str(tmp_path), wait=True):
            before = count[0]
            time.sleep(0.001)
            count[0] = before + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(100)))
    assert count == [100] and not os.listdir(tmp_path)


def test_two_readers_share_a_cache_that_is_too_small_for_their_pack(mixed, tmp_path):
    url, limit = f"memory://{tmp_path.name}", 150_000
    files = {f"{url}/{name}": data for name, data in content(mixed).items()}
    pytest.importorskip("fsspec").filesystem("memory").pipe(files)

    def epochs(pack, **options):
        with packtool.Reader(pack, 5, crop=8, **options) as reader:
            return [images for _ in range(3) for images, _ in reader]

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda _: epochs(url, cache_dir=tmp_path, cache_size=limit), range(2)))
    assert np.array_equal(found, [epochs(mixed)] * 2)
    assert 0 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= limit < sum(map(len, files.values()))


def test_a_copy_over_a_file_shows_though_it_keeps_its_size_and_its_time(tmp_path):
    os.utime(file := put(tmp_path / "a.png", "one"), (1e9, 1e9))
    stamp, changed_at = (place := place_of(file)).stat(), place.changed_at()
    time.sleep(0.05)
    os.utime(put(file, "two"), (1e9, 1e9))
    assert place.stat() != stamp and changed_at < place.changed_at() < time.time() + 5


def test_every_way_to_a_place_spells_it_with_slashes(tmp_path):
    file, folder = put(tmp_path / "a/b.png", ""), place_of(tmp_path)
    places = [place_of(file), place_of(file.as_uri()), folder / "a" / "b.png", (folder / "a").entries()[0].place]
    spellings = {place.path for place in (*places, places[0].absolute(), (places[0] / "c").parent)}
    assert spellings | {places[0].resolved()} == {file.as_posix()}


@posix_only("fcntl")
@pytest.mark.parametrize(("refusal", "is_an_error"), [(None, False), (errno.ENOTSUP, False), (errno.EIO, True)])
def test_on_macos_a_sync_goes_on_to_the_drive(tmp_path, monkeypatch, refusal, is_an_error):
    import fcntl

    def by_macos_rules(descriptor, command):
        commands.append(command)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    commands, place = [], place_of(tmp_path / "a")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", by_macos_rules)
        with pytest.raises(packtool.PacktoolError) if is_an_error else contextlib.nullcontext():
            place.write(b"whole")
    assert commands == [51] and place.is_file() != is_an_error
