import shutil

import pytest

from tests.making import convert


@pytest.fixture
def source(pictures, tmp_path):
    return shutil.copytree(pictures, tmp_path / "source")


@pytest.fixture
def pack(source, out):
    """Of `source`: ant, bee and cat, with 10 images each, in several shards."""
    convert("folder", source, out, shard_size="60kB")
    return out
