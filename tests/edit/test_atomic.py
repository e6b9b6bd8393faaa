"""Killed at any moment, a pack is the old one or the new one, and the same command ends with the same bytes."""

import itertools
import shutil
import signal

import numpy as np
import pytest

import packtool
from packtool.storage.locks import folder_lock
from packtool.storage.paths import place_of
from tests.making import cli, convert, named_labels, noise, put, python


@pytest.fixture(params=["append", "relabel"])
def command(request, source, tmp_path):
    """It gives the arguments for a pack, which must have been made before it is called."""

    def arguments(pack):
        if request.param == "relabel":
            return [
                "relabel",
                pack,
                put(tmp_path / "a.csv", "ant/0.png,cat"),
                "--drop",
                put(tmp_path / "b", "bee/1.png"),
            ]
        for number in range(2):
            put(source / f"dog/{number}.png", noise(number))
        return ["convert", "folder", source, pack, "--append", "--shard-size", "600", "--workers", 1]

    return arguments


def files_at(pack):
    return {each.name: each.place.read_small(1 << 30) for each in place_of(pack).entries()}


def assert_atomic(copy_to, command):
    old = named_labels(clean := copy_to("clean"))
    assert cli(*command(clean)).status == 0
    new, outcomes = named_labels(clean), []
    for step in itertools.count(1):
        pack = copy_to(str(step))
        status = python("-m", "tests.edit.killed", step, *command(pack), check=False).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL and named_labels(pack) in (old, new) and cli("verify", pack).status == 0
        outcomes.append(named_labels(pack) == new)
        assert cli(*command(pack)).status == 0 and files_at(pack) == files_at(clean)
    assert step > 8 and set(outcomes) == {False, True} and outcomes == sorted(outcomes)


@pytest.mark.slow
def test_killed_before_each_change_to_the_disk(pack, tmp_path, command):
    assert_atomic(lambda name: shutil.copytree(pack, tmp_path / "copies" / name), command)


def test_killed_before_each_change_to_the_bucket(pack, server, url, command):
    def copy_to(name):
        server.files().put(f"{pack}/", f"{url}/{name}/", recursive=True)
        return f"{url}/{name}"

    assert_atomic(copy_to, command)


def test_readers_of_a_bucket_keep_the_old_pack(source, url, tmp_path, command):
    convert("folder", source, url, size=8, shard_size="1kB")
    expected = list(packtool.Reader(url, 1, cache_dir=tmp_path / "other"))
    reader, dataset = packtool.Reader(url, 1, cache_dir=tmp_path / "cache", verify=True), packtool.Dataset(url)
    assert cli(*command(url)).status == 0 and len(packtool.Dataset(url)) != 30
    assert all(all(map(np.array_equal, one, other)) for one, other in zip(reader, expected, strict=True))
    assert len(dataset.column("name")) == 30 and dataset[0][1] == 0


def test_an_edited_pack_in_a_bucket_is_repaired(source, server, url, command):
    convert("folder", source, url, size=8, shard_size="3kB")
    cli(*command(url))
    whole = files_at(url)
    for name in ("manifest.json", next(name for name in whole if name.startswith("image-00000"))):
        server.files().rm(f"{url}/{name}")
    assert cli("convert", "folder", source, url, "--repair").status == 0 and files_at(url) == whole


def test_a_second_writer_is_refused(pack, command):
    before = files_at(pack)
    with folder_lock(str(pack)):
        assert "Another conversion is writing" in cli(*command(pack)).err
    assert files_at(pack) == before
