"""The seams of the read path, each used alone."""

import json
import shutil

import numpy as np
import pytest

import packtool
from packtool import RandomResizedCrop, Reader
from packtool.machine import Ranks
from packtool.pack.opened import Column, Pack
from packtool.pixels import kernel
from packtool.read import Settings
from packtool.read.crops import choose_spec
from packtool.read.prefetch import EpochQueue, Resources
from packtool.read.reader import Backend
from packtool.read.schedule import Order, Schedule
from tests.making import ROOT, column, convert, noise, python


def test_reading_a_local_raw_pack_loads_little_of_packtool(numbered):
    code = """
import json, sys, packtool
list(packtool.Reader(sys.argv[1], 256, shuffle=True, crop=packtool.RandomResizedCrop(8), flip=True))
print(json.dumps([module.__file__ for name, module in sys.modules.items() if name.split(".")[0] == "packtool"]))"""
    files = json.loads(python("-c", code, numbered).stdout)
    lines = sum((ROOT / file).read_text().count("\n") for file in files if file.endswith(".py"))
    assert len(files) <= 20 and lines <= 2200


class TwoPacks:
    """Only sizes, locations, buffers and columns. Each pack has one shard."""

    verify, size = False, None

    def __init__(self, first, second):
        self.packs, self.samples = (first, second), first.samples + second.samples
        self.recipe, self.store = first.recipe, second.store
        self.sizes = np.concatenate([first.sizes, second.sizes])
        self.shard_bytes = np.concatenate([first.shard_bytes, second.shard_bytes])
        self.buffers = kernel.Buffers([first.buffer(0), second.buffer(0)])

    def locate(self, indices):
        first, second = (pack.locate(np.arange(pack.samples)) for pack in self.packs)
        return np.concatenate([first, second + np.array([1, 0, 0])])[indices]

    def column(self, name):
        first, second = (pack.column(name) for pack in self.packs)
        return Column(first.field, np.concatenate([first.values, second.values]), None, name)

    def check_intact(self):
        for pack in self.packs:
            pack.check_intact()


def test_a_raw_and_a_jpeg_pack_can_stand_behind_one_schedule(mixed, pictures, tmp_path, decoder):
    paths = [tmp_path / "raw", tmp_path / "jpeg"]
    convert("folder", pictures, paths[0])
    convert("folder", pictures, paths[1], store="jpeg", resize=20)
    data = TwoPacks(*map(Pack, paths))
    spec = choose_spec(data, None, False, "uint8", "NHWC", "pack")
    settings = Settings(data, 60, False, Order(60, True, 0), spec, ("image", "label", "index"), None, 2, None)
    resources = Resources(settings, Backend().delivery(settings), 1)
    ((images, labels, indices),) = EpochQueue(resources, Schedule(settings, 0, 0, Ranks())).take()
    expected = [sample for path in paths for sample in zip(column(path, "image"), column(path, "label"), strict=True)]
    assert sorted(indices) == list(range(60))
    for image, label, index in zip(images, labels, indices, strict=True):
        assert np.array_equal(image, expected[index][0]) and label == expected[index][1]


@pytest.mark.parametrize("stored", [{}, {"store": "jpeg"}])
@pytest.mark.parametrize("crop", [None, RandomResizedCrop(8)])
def test_a_task_is_one_native_call(pictures, out, stored, crop, monkeypatch):
    if stored and packtool.pixels.jpeg.decoder_name() != "turbojpeg":
        pytest.skip("libturbojpeg is not installed")
    convert("folder", pictures, out, shard_size="20kB", **stored)
    calls, render = [], kernel.native.render
    monkeypatch.setattr(kernel.native, "render", lambda *given: calls.append(len(given[3])) or render(*given))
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
    shutil.copy(ROOT / "packtool/tiny.py", folder)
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


def test_the_tiny_reader_is_at_most_150_lines():
    assert (ROOT / "packtool/tiny.py").read_text().count("\n") <= 150
