"""The seams of the read path, each used alone."""

import shutil

import numpy as np
import pytest

import packtool
from packtool import RandomResizedCrop, Reader, kernel, tiny
from tests.making import ROOT, convert, noise, python


@pytest.mark.parametrize("stored", [{}, {"store": "jpeg"}])
@pytest.mark.parametrize("crop", [None, RandomResizedCrop(8)])
def test_a_task_is_one_native_call(pictures, out, stored, crop, monkeypatch):
    if stored and packtool.images.jpeg.decoder_name() != "turbojpeg":
        pytest.skip("libturbojpeg is not installed")
    convert("folder", pictures, out, shard_size="20kB", **stored)
    calls, start = [], kernel.native.start
    monkeypatch.setattr(kernel.native, "start", lambda *given: calls.append(len(given[1][2])) or start(*given))
    with Reader(out, 30, crop=crop, shuffle=True, threads=1, prefetch=1) as reader:
        next(iter(reader))
    assert set(calls) == {30}


TINY = """
import pickle, sys
sys.modules["packtool"] = None
import tiny
reader = tiny.Reader(sys.argv[1], 7, shuffle=sys.argv[2] == "True", seed=2**40 + 3)
pickle.dump((len(reader), [*reader, *reader], reader[-1]), open("found.pickle", "wb"))"""


def run_tiny(pack, folder, shuffle=False, check=True):
    folder.mkdir()
    shutil.copy(tiny.__file__, folder)
    return python("-c", TINY, pack, shuffle, cwd=folder, check=check)


@pytest.mark.filterwarnings("ignore::packtool.PacktoolWarning")
@pytest.mark.parametrize(
    ("kind", "options", "shuffle"),
    [
        ("imagenet", {"resize": 35}, True),
        ("imagenet", {"resize": 21, "dtype": "float16"}, False),
        ("folder", {"size": (9, 14), "color": "gray", "normalize": "measured"}, True),
        ("lists", {}, True),
    ],
)
def test_the_tiny_reader_alone_gives_the_readers_batches(pictures, out, tmp_path, kind, options, shuffle):
    if kind == "lists":
        with packtool.Writer(out) as writer:
            for index in range(30):
                writer.add(noise(index), list(range(index % 3)) or np.zeros(0, int))
    else:
        convert(kind, pictures, out, shard_size="9kB", **options)
    run_tiny(out, tmp_path / "empty", shuffle)
    count, batches, last = np.load(tmp_path / "empty/found.pickle", allow_pickle=True)
    reader = Reader(out, 7, shuffle=shuffle, seed=2**40 + 3)
    for (images, labels), expected in zip(batches, [*reader, *reader], strict=True):
        assert images.dtype == np.float32 and images.flags.c_contiguous and np.array_equal(images, expected[0])
        assert type(labels) is type(expected[1]) and all(map(np.array_equal, labels, expected[1]))
    images, labels = next(iter(Reader(out, 1, indices=[29])))
    assert count == len(reader) and np.array_equal(last[0], images[0]) and np.array_equal(last[1], labels[0])


@pytest.mark.parametrize(("name", "message"), [("jpeg", "needs the jpeg store"), ("plain", "differ in size")])
def test_the_tiny_reader_says_what_it_cannot_read(tmp_path, name, message):
    assert message in run_tiny(ROOT / "tests/packs/version-1" / name, tmp_path / "empty", check=False).stderr
