"""What can go wrong under a running Reader: its files, its memory, and Ctrl-C."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import packtool
from packtool import RandomResizedCrop, Reader
from tests.making import convert, flip_bit, heed_ctrl_c, noise, python
from tests.systems import linux_only


@pytest.fixture
def pack(numbered, out):
    return shutil.copytree(numbered, out)


@linux_only("/proc or SIGBUS")
@pytest.mark.parametrize("stem", ["image-00000", "field-0"])
def test_a_file_cut_short_under_a_reader_is_an_error_that_names_it(pack, stem):
    file, whole = next(pack.glob(f"{stem}-*")), list(Reader(pack, 10))
    reader, delivered = Reader(pack, 10, prefetch=2), []
    with pytest.raises(packtool.PacktoolError, match=f"{file.name} was cut short"):
        for batch in itertools.chain(reader, reader, reader):  # labels are read thousands ahead
            delivered.append(batch)
            os.truncate(file, 0)
    assert delivered and all(all(map(np.array_equal, *pair)) for pair in zip(delivered, whole * 3, strict=False))
    with pytest.raises(packtool.PacktoolError, match="was cut short"):
        reader.dataset[1000]


@linux_only("/proc or SIGBUS")
def test_the_sizes_cut_short_are_named_too(mixed, out):
    reader, file = Reader(shutil.copytree(mixed, out), 4, crop=8), next(out.glob("image-0-shapes-*"))
    os.truncate(file, 0)
    with pytest.raises(packtool.PacktoolError, match=f"{file.name} was cut short"):
        list(reader)


@linux_only("/proc or SIGBUS")
def test_a_jpeg_shard_cut_short_is_named_and_a_new_copy_opens(pictures, out):
    convert("folder", pictures, out, store="jpeg", size=32)
    shard, reader = next(out.glob("image-00000-*")), Reader(out, 10)
    content = shard.read_bytes()
    os.truncate(shard, 0)
    with pytest.raises(packtool.PacktoolError, match=f"{shard.name} was cut short"):
        list(reader)
    shard.write_bytes(content)
    assert len(list(Reader(out, 10))) == 3


@linux_only("/proc or SIGBUS")
@pytest.mark.parametrize("fault", ["mapping[5000]", "os.kill(os.getpid(), signal.SIGBUS); time.sleep(9)"])
@pytest.mark.parametrize("between", ["", "faulthandler.enable(); list(reader)"])
def test_any_other_bus_error_still_ends_the_process(numbered, tmp_path, fault, between):
    code = f"""
import faulthandler, mmap, os, signal, sys, time, packtool
reader = packtool.Reader(sys.argv[1], 2000)
{between}
file = open(sys.argv[2], "w+b")
file.truncate(8192)
mapping = mmap.mmap(file.fileno(), 8192)
file.truncate(0)
{fault}"""
    done = python("-c", code, numbered, tmp_path / "own", check=False, timeout=30)
    assert done.returncode == -signal.SIGBUS and ("Bus error" in done.stderr) == bool(between)


@pytest.mark.parametrize("opened", [lambda pack: Reader(pack, 4, crop=8), packtool.Dataset])
@pytest.mark.parametrize("stem", ["field-0", "image-0-shapes"])
def test_a_flipped_bit_in_labels_or_shapes_is_caught_at_their_first_use(mixed, out, stem, opened):
    file = next(shutil.copytree(mixed, out).glob(f"{stem}-*"))
    flip_bit(file, 256 + 3, 6)
    with pytest.raises(packtool.PacktoolError, match=f"{file.name} fails its checksum"):
        opened(out)


def test_a_damaged_column_that_is_not_used_stops_nothing(pack):
    flip_bit(next(pack.glob("field-0-*")), 300)
    assert len(list(Reader(pack, 1003, fields=["image", "name"]))) == 1


@pytest.mark.parametrize("stored", [{}, {"store": "jpeg"}, {"store": "compact"}, {"dtype": "float16"}])
@pytest.mark.parametrize("window", [None, 1])
def test_verify_checks_each_sample_as_it_is_read(pictures, out, stored, window):
    convert("folder", pictures, out, size=24, shard_size="15kB", shuffle=0, **stored)
    options = {"shuffle": True, "shuffle_window": window, "crop": RandomResizedCrop(8)}
    for checked, plain in zip(
        Reader(out, 7, seed=0, verify=True, **options), Reader(out, 7, seed=0, **options), strict=True
    ):
        assert np.array_equal(checked[0], plain[0])
    shard = max(out.glob("image-000??-*"))
    flip_bit(shard, shard.stat().st_size - 20)
    dataset = packtool.Dataset(out, normalized=True, verify=True)
    for read in (lambda: list(Reader(out, 7, seed=0, verify=True, **options)), lambda: dataset[29]):
        with pytest.raises(packtool.PacktoolError, match=f"{shard.name}: sample 29 fails its checksum"):
            read()
    assert dataset[28][0].shape == (24, 24, 3)


def test_a_damaged_jpeg_is_named_by_its_sample(pictures, out, decoder):
    convert("folder", pictures, out, store="jpeg", size=32)
    shard = np.load(next(out.glob("image-00000-*")), mmap_mode="r+")
    start = shard.tobytes().rindex(b"\xff\xc0\x00\x11")
    shard[start + 6] = 33  # the last image's height
    with pytest.raises(packtool.PacktoolError, match=r"sample 29: the stored JPEG has the shape \(33, 32, 3\)"):
        list(Reader(out, 7, shuffle=True))


MEMORY = """
import sys, time, packtool
def private_mb():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("RssAnon")) / 1000
def settles_below(limit):
    deadline = time.monotonic() + 20
    while private_mb() - before > limit and time.monotonic() < deadline:
        time.sleep(0.05)
    assert private_mb() - before <= limit, private_mb() - before
before = private_mb()
"""


@linux_only("/proc or SIGBUS")
def test_a_kept_batch_holds_only_its_own_memory(numbered):
    code = """
reader = packtool.Reader(sys.argv[1], 32, indices=[0] * 64_000, crop=packtool.RandomResizedCrop(16), threads=2)
kept = [batch for step, batch in enumerate(reader) if step % 20 == 0]
reader.close()
assert sum(images.nbytes for images, _ in kept) < 10e6
settles_below(60)"""
    python("-c", MEMORY + code, numbered)


@linux_only("/proc or SIGBUS")
def test_an_idle_reader_holds_only_the_start_of_its_next_epoch(numbered):
    code = """
reader = packtool.Reader(sys.argv[1], 256, indices=range(500), crop=packtool.RandomResizedCrop(224), threads=2)
assert [len(labels) for _ in range(2) for _, labels in reader] == [256, 244] * 2
settles_below(154 + 30)"""
    python("-c", MEMORY + code, numbered)


@linux_only("/proc or SIGBUS")
def test_no_ctrl_c_is_lost_in_a_finalizer(numbered):
    code = """
import os, sys, packtool
sys.unraisablehook = lambda unraisable: os.write(1, b"L")
reader = packtool.Reader(sys.argv[1], 8, crop=packtool.RandomResizedCrop(32), prefetch=2, threads=1)
next(iter(reader))
while True:
    try:
        os.write(1, b".")
        while True:
            for step, batch in enumerate(reader):
                if step == 3:
                    break
    except KeyboardInterrupt:
        pass"""
    command, waits = [sys.executable, "-c", code, numbered], np.random.default_rng(0).uniform(0.0003, 0.002, 1000)
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process:
        try:
            for wait in waits:
                assert process.stdout.read(1) == b"."
                time.sleep(wait)
                process.send_signal(signal.SIGINT)
        finally:
            process.kill()


def test_a_crop_larger_than_the_images_warns_of_the_padding(out):
    with packtool.Writer(out) as writer:
        writer.add(noise(0, 256, 341))
    with pytest.warns(packtool.PacktoolWarning, match="41% of the work on each batch goes to black"):
        Reader(out, 1, crop=384)


@pytest.mark.filterwarnings("error")
def test_assigning_an_argument_stops_since_it_would_change_nothing(numbered):
    class Own(Reader):
        pass

    reader = Reader(numbered, 4, crop=8)
    reader.note = Own(numbered, 4).crop = 4
    with pytest.raises(packtool.PacktoolError, match=r"reader.crop would change nothing"):
        reader.crop = 4
