"""Shards and archives in object storage."""

import functools
import shutil

import numpy as np
import pytest

from packtool.storage.remote import RemotePlace
from tests.cloud.test_s3 import objects, uploaded
from tests.making import cli, content, convert, encoded, noise, put
from tests.sources.making import WRITERS, tar, write_shards


@functools.cache
def photo(index):
    return encoded(noise(index, 180, 180), compress_level=0)


@pytest.fixture
def fetched(monkeypatch):
    """The length of each answer."""
    lengths, read = [], RemotePlace.read

    def counting(place, start, length):
        data = read(place, start, length)
        lengths.append(len(data))
        return data

    monkeypatch.setattr(RemotePlace, "read", counting)
    return lengths


def size_of(folder):
    return sum(map(len, content(folder).values()))


@pytest.mark.parametrize("kind", WRITERS)
def test_shards_are_fetched_once_and_give_the_local_bytes(server, url, tmp_path, out, fetched, kind):
    write_shards(kind, tmp_path / "s", [300, 300], image=photo)
    convert("auto", uploaded(server, tmp_path / "s", url), out, resize=8)
    assert 1 <= sum(fetched) / size_of(tmp_path / "s") < 1.25  # the plan looks at the start of a few files
    convert(kind, tmp_path / "s", tmp_path / "local", resize=8)
    assert content(out) == content(tmp_path / "local")
    convert(kind, f"{url}/train-{{00000..00001}}-*", f"{url}-out", resize=8)
    assert objects(server, f"{url}-out") == content(out)


def test_a_compressed_tar_is_fetched_once(server, url, tmp_path, out, fetched):
    members = {f"{split}/{at % 2}/{at}.png": photo(at) for split in ("val", "train") for at in range(100)}
    put(tmp_path / "s/a.tar.gz", tar(members, "w:gz"))
    convert("folder", uploaded(server, tmp_path / "s", url) + "/a.tar.gz", out, resize=8)
    assert 1 <= sum(fetched) / size_of(tmp_path / "s") < 1.05
    convert("folder", tmp_path / "s/a.tar.gz", tmp_path / "local", resize=8)
    assert content(out) == content(tmp_path / "local")


def test_a_zip_and_arrays(server, url, pictures, mixed, tmp_path, out):
    shutil.make_archive(tmp_path / "s/a", "zip", pictures)
    np.savez_compressed(tmp_path / "s/b.npz", x=list(map(noise, range(5))), y=range(5))
    uploaded(server, tmp_path / "s", url)
    convert("auto", f"{url}/a.zip", out, shard_size="60kB")
    assert content(out) == content(mixed)
    convert("auto", f"{url}/b.npz", out, overwrite=True)
    assert cli("verify", out, "--source", tmp_path / "s/b.npz").status == 0
