import shutil

import pytest

from packtool.write.edit import comparison
from tests.making import convert


@pytest.fixture
def source(pictures, tmp_path):
    return shutil.copytree(pictures, tmp_path / "source")


@pytest.fixture
def pack(source, out):
    """Of `source`: ant, bee and cat, with 10 images each, in several shards."""
    convert("folder", source, out, shard_size="60kB")
    return out


@pytest.fixture(params=["all are compared", "times choose"])
def comparing(request, monkeypatch):
    """A small pack goes the way of a large one, too."""
    if request.param == "times choose":
        monkeypatch.setattr(comparison, "_ALWAYS_COMPARED", 0)
        monkeypatch.setattr(comparison, "_SPOT_CHECKS", 0)
    return request.param
