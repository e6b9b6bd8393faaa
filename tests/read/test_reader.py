import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import packtool
from packtool import RandomCrop, RandomResizedCrop, Reader
from tests.augment.making import planned
from tests.making import MEAN, STD, column, convert, heed_ctrl_c, normalised, python
from tests.systems import posix_only

AUGMENTED = {"shuffle": True, "crop": RandomResizedCrop(6), "flip": True, "fields": ["image", "index"]}


def joined(batches):
    return [np.concatenate(each) for each in zip(*batches, strict=True)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_batches_are_normalised_once(numbered, dtype, tolerance, layout):
    batches = list(Reader(numbered, 100, dtype=dtype, layout=layout))
    images, labels = joined(batches)
    expected = normalised(np.stack(column(numbered, "image")))
    assert np.abs(images - (expected if layout == "NCHW" else expected.transpose(0, 2, 3, 1))).max() <= tolerance
    assert (images.dtype, labels.dtype, labels.tolist()) == (dtype, np.int64, [n % 10 for n in range(1003)])
    assert all(each.flags.c_contiguous and each.flags.writeable for batch in batches for each in batch)


def test_each_epoch_is_a_new_shuffle_of_every_sample(numbered):
    reader = Reader(numbered, 64, shuffle=True, fields=["index", "label", "name"])
    epochs = [joined(reader) for _ in range(2)] + [
        joined(Reader(numbered, 64, shuffle=True, seed=1, fields=["index", "label", "name"]))
    ]
    for indices, labels, names in epochs:
        assert (
            sorted(indices) == list(range(1003))
            and (labels == indices % 10).all()
            and (names.astype(int) == indices).all()
        )
    assert len({tuple(indices) for indices, _, _ in epochs}) == 3 and (reader.epoch, len(reader)) == (2, 16)
    assert [len(labels) for _, labels in Reader(numbered, 500, drop_last=True)] == [500, 500]


def test_the_order_is_splitmix64_and_so_outlives_numpy_releases(numbered):
    def mixed(state):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    key = mixed(mixed(mixed(7) + 0) + 1)
    expected = sorted(range(1003), key=lambda index: mixed(key + index * 0x9E3779B97F4A7C15))
    assert joined(Reader(numbered, 64, shuffle=True, seed=7, fields=["index"]))[0].tolist() == expected


@pytest.mark.parametrize(("batch_size", "threads", "prefetch"), [(1, 1, None), (7, 3, 1), (1003, 8, 50)])
def test_augmentation_depends_on_neither_threads_nor_batch_size(numbered, batch_size, threads, prefetch):
    found, expected = (
        joined(Reader(numbered, batch_size, seed=0, threads=threads, prefetch=prefetch, **AUGMENTED)),
        joined(Reader(numbered, 50, seed=0, **AUGMENTED)),
    )
    assert np.array_equal(found[0], expected[0]) and np.array_equal(found[1], expected[1])


def test_a_batch_shared_among_threads_is_the_same(numbered):
    options = {**AUGMENTED, "crop": RandomResizedCrop(224), "indices": range(120)}
    assert np.array_equal(
        joined(Reader(numbered, 120, seed=0, threads=4, prefetch=1, **options))[0],
        joined(Reader(numbered, 5, seed=0, threads=1, **options))[0],
    )


def test_flip_mirrors_half(numbered):
    images, plain = (
        joined(Reader(numbered, 100, flip=True, dtype="uint8", layout="NHWC"))[0],
        np.stack(column(numbered, "image")),
    )
    mirrored, kept = (images == plain[:, :, ::-1]).all((1, 2, 3)), (images == plain).all((1, 2, 3))
    assert (mirrored != kept).all() and 440 < mirrored.sum() < 560


def test_a_random_crop_is_any_window_of_the_padded_image(numbered):
    padded = np.pad(column(numbered, "image")[0], [(1, 1), (1, 1), (0, 0)])
    windows = [padded[top : top + 7, left : left + 8].tobytes() for top in range(4) for left in range(3)]
    images = joined(
        Reader(numbered, 100, indices=[0] * 1200, crop=RandomCrop((7, 8), padding=1), dtype="uint8", layout="NHWC")
    )[0]
    assert (
        stats.chisquare(np.bincount([windows.index(image.tobytes()) for image in images], minlength=12)).pvalue > 1e-3
    )


@pytest.mark.parametrize("size", [(256, 341), (400, 256), (20, 300)])
@pytest.mark.slow
def test_random_resized_boxes_follow_torchvisions_distribution(out, size):
    torch, transforms = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms")
    torch.manual_seed(0)
    theirs = np.array(
        [transforms.RandomResizedCrop.get_params(torch.empty(1, *size), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    )
    with packtool.Writer(out) as writer:
        writer.add(np.zeros(size, np.uint8))
    reader = Reader(out, 1, crop=RandomResizedCrop(224))
    ours = planned(reader, np.zeros(9000, int), np.arange(9000), 0).placements[:, 2:6]
    for measure in (
        *(lambda boxes, at=at: boxes[:, at] for at in range(4)),
        lambda boxes: boxes[:, 2] * boxes[:, 3],
        lambda boxes: boxes[:, 2] / boxes[:, 3],
    ):
        assert stats.ks_2samp(measure(ours), measure(theirs), method="asymp").pvalue > 1e-3


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_random_resized_crop_is_pillows_resize_of_its_box(data, out, interpolation):
    with packtool.Writer(out, resize=256) as writer:
        for file in sorted((data / "imagenet/images").iterdir())[::5]:
            writer.add(file)
    reader = Reader(out, 100, crop=RandomResizedCrop(224, interpolation=interpolation), dtype="uint8", layout="NHWC")
    boxes = planned(reader, np.arange(100), np.arange(100), reader.seed).placements[:, 2:6]
    for found, image, (top, left, height, width) in zip(joined(reader)[0], column(out, "image"), boxes, strict=True):
        expected = Image.fromarray(image[top : top + height, left : left + width]).resize(
            (224, 224), Image.Resampling[interpolation.upper()]
        )
        difference = np.abs(found.astype(int) - expected)
        assert difference.max() <= 2 and difference.mean() <= 0.3


def test_mixed_sizes_need_a_crop_or_come_as_a_list(mixed):
    with pytest.raises(packtool.PacktoolError, match="crop="):
        Reader(mixed, 4)
    images = [image for batch, _ in Reader(mixed, 4, crop=None) for image in batch]
    assert all(
        np.allclose(one, normalised(other), atol=1e-5)
        for one, other in zip(images, column(mixed, "image"), strict=True)
    )


def test_the_caller_owns_each_batch_and_a_plain_loop_reuses_buffers(numbered):
    reader, expected = (
        Reader(numbered, 20, crop=224, threads=2),
        joined(Reader(numbered, 20, crop=224, indices=range(0, 1003, 20)))[0],
    )
    assert np.array_equal([images[0, :, 100:120] for images, _ in reader], expected[:, :, 100:120])
    assert len({images.ctypes.data for images, _ in reader}) <= 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": ((123.675, 116.28, 103.53), STD)}, "Use 0.485,0.456,0.406"),
        ({"normalize": (MEAN, (58.395, 57.12, 57.375))}, "Use 0.229"),
        ({"dtype": "int8"}, "dtype"),
        ({"layout": "HWC"}, "layout"),
        ({"fields": ["boxes"]}, "fields"),
        ({"crop": 0}, "crop"),
        ({"crop": RandomCrop(9)}, "does not fit"),
        ({"indices": [1003]}, "indices"),
        ({"weights": [1, 2]}, "weights"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"shuffle_window": 2}, "shuffle=True"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_wrong_argument_is_named(numbered, options, message):
    with pytest.raises(packtool.PacktoolError, match=message):
        Reader(numbered, 4, **options)


def test_a_float_pack_is_never_normalised_again(pictures, out):
    convert("folder", pictures, out, size=8, dtype="float32")
    for refused, message in (
        (lambda: Reader(out, 4, normalize="imagenet"), "second time"),
        (lambda: packtool.Dataset(out), "normalized=True"),
        (lambda: Reader(out, 4, dtype="uint8"), "no plain pixels"),
    ):
        with pytest.raises(packtool.PacktoolError, match=message):
            refused()
    assert np.array_equal(packtool.Dataset(out, normalized=True)[0][0], next(iter(Reader(out, 1, layout="NHWC")))[0][0])


def test_normalize_gives_the_float_batch_and_refuses_floats(numbered):
    reader = Reader(numbered, 9, dtype="uint8", normalize=(0.5, 0.25))
    images = next(iter(reader))[0]
    assert np.allclose(reader.normalize(images), (images / 255 - 0.5) / 0.25, atol=1e-6)
    with pytest.raises(packtool.PacktoolError, match="normalised already"):
        reader.normalize(reader.normalize(images))


@pytest.mark.parametrize(
    ("transform", "dtype", "count"),
    [
        (lambda b: (b[0] / 255, b[1]), "float32", 1),
        (lambda b: {"x": np.divide(b[0], 255, out=b[0])}, "float32", 1),
        (lambda b: b[0] * 0.5, "float32", 0),
        (lambda b: b[0] / 255, "uint8", 0),
    ],
)
def test_dividing_by_255_again_stops_every_loop_unless_it_is_meant(numbered, transform, dtype, count):
    reader = Reader(numbered, 100, transform=transform, dtype=dtype)
    for _ in range(6 * count):
        with pytest.raises(packtool.PacktoolError, match=r"divide them by 255.*check_transform=False"):
            next(iter(reader))
    reader = Reader(numbered, 100, transform=transform, dtype=dtype, check_transform=not count)
    assert len([*reader, *reader]) == 22


def test_an_exception_in_a_thread_comes_out_of_the_loop(numbered):
    def transform(batch):
        assert threading.current_thread() is not threading.main_thread()
        return 1 / int(batch[0][0] - 500)

    delivered = []
    with pytest.raises(ZeroDivisionError):
        delivered.extend(Reader(numbered, 100, fields=["index"], transform=transform))
    assert len(delivered) == 5


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_next_epoch_is_prepared_before_it_is_asked_for(numbered):
    made = []
    reader = Reader(
        numbered,
        100,
        seed=0,
        shuffle=True,
        fields=["index"],
        prefetch=3,
        transform=lambda batch: made.append(batch) or batch,
    )
    list(reader)
    wait_for(lambda: len(made) == 11 + 3)
    first = next(iter(reader))
    assert any(first is batch for batch in made[:14])
    reader.set_epoch(9)
    other = Reader(numbered, 100, seed=0, shuffle=True, fields=["index"])
    other.set_epoch(9)
    assert np.array_equal(joined(reader)[0], joined(other)[0])


@pytest.mark.skipif(sys.platform != "linux", reason="it counts in /proc")
def test_broken_loops_and_dropped_readers_leak_nothing(mixed):
    def held():
        with open("/proc/self/maps") as maps:
            return threading.active_count(), len(os.listdir("/proc/self/fd")), maps.read().count(str(mixed))

    def churn(times):
        reader = Reader(mixed, 2, crop=32, shuffle=True)
        for _ in range(times):
            for _ in reader:
                break
            next(iter(Reader(mixed, 2, crop=32)))

    churn(20)
    gc.collect()
    time.sleep(0.2)
    before = held()
    gc.disable()
    tracemalloc.start()
    try:
        churn(150)
        wait_for(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 100_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_closed_reader_says_so(numbered):
    with Reader(numbered, 10) as reader:
        next(iter(reader))
    with pytest.raises(packtool.PacktoolError, match="closed"):
        list(reader)


@posix_only("signals")
def test_ctrl_c_does_not_wait_for_a_transform_that_never_returns(numbered):
    code = (
        "import packtool, sys, time\nfor _ in packtool.Reader(sys.argv[1], 1, transform=lambda b: (print(flush=True), "
        "time.sleep(999))): pass"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, numbered], stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT


def test_reading_imports_no_decoder_and_exits_cleanly_with_a_reader_open(numbered):
    code = """
import sys, numpy
before = set(sys.modules)
import packtool
batches = iter(packtool.Reader(sys.argv[1], 256, crop=packtool.RandomResizedCrop(224), flip=True, shuffle=True))
next(batches)
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy", "xxhash"})
print(any(name.startswith(("packtool.write", "packtool.sources")) for name in sys.modules))"""
    done = python("-c", code, numbered)
    assert (done.stdout, done.stderr) == ("packtool\nFalse\n", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_fork_in_the_middle_of_an_epoch_goes_on_in_both(numbered):
    code = """
import os, sys, packtool
reader = packtool.Reader(sys.argv[1], 10, shuffle=True, crop=100, fields=["image", "index"])
for _ in range(10):
    batches = iter(reader)
    seen = list(next(batches)[1])
    child = os.fork()
    seen += [index for _, indices in batches for index in indices]
    assert sorted(seen) == list(range(1003))
    if not child:
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
print("done")"""
    assert python("-c", code, numbered, timeout=120).stdout == "done\n"


def test_a_dataset_gives_writable_copies_and_survives_pickling(mixed, pictures):
    dataset = pickle.loads(pickle.dumps(packtool.Dataset(mixed, transform=np.flipud)))
    dataset[-1][0][:] = 0
    assert np.array_equal(dataset[29][0][::-1], Image.open(pictures / "cat/9.png")) and dataset[29][1] == 2
    assert (len(dataset), dataset.classes, dataset.mean) == (30, ["ant", "bee", "cat"], tuple(MEAN))
    with pytest.raises(IndexError):
        dataset[30]


@pytest.mark.parametrize("crop", [20, 100, RandomCrop(30, padding=9), RandomResizedCrop(16, interpolation="bicubic")])
def test_the_rows_that_are_read_ahead_are_all_that_a_batch_needs(pictures, out, crop, monkeypatch):
    convert("folder", pictures, out, size=(90, 80))
    announced = []
    monkeypatch.setattr("packtool.read.disk.memory_bytes", lambda: 1)
    monkeypatch.setattr("packtool.kernel.native.read_ahead", lambda sources, ranges: announced.extend(ranges.tolist()))
    with Reader(out, 30, seed=0, crop=crop, threads=1, prefetch=1) as reader:
        expected = next(iter(reader))[0]
    shard = np.load(next(out.glob("image-00000-*")), mmap_mode="r+")
    is_announced = np.zeros(len(shard), bool)
    for _, first, count in announced[:30]:
        is_announced[first - 256 : first - 256 + count] = True
    shard[~is_announced] = 0
    assert np.array_equal(next(iter(Reader(out, 30, seed=0, crop=crop)))[0], expected) and is_announced.all() == (
        crop == 100
    )
