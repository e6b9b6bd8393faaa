import ctypes
import mmap
import sys

import numpy as np
import pytest
from PIL import Image

from packtool.errors import PacktoolError
from packtool.pixels import kernel, statistics
from packtool.pixels.canvas import DTYPES, Style
from packtool.pixels.geometry import Placement, whole

NATIVE = kernel.PATHS[1:]
LEVELS = {1: statistics.Statistics((0.13,), (0.31,)).levels(), 3: statistics.IMAGENET.levels()}


def side(rng):
    return int(rng.choice([1, 2, rng.integers(1, 40), rng.integers(30, 140), 32, 64]))


def random_case(seed):
    """An image, a placement, a canvas size and a style, covering crops, padding, enlargements and large reductions."""
    rng = np.random.default_rng(seed)
    channels, height, width = int(rng.choice([1, 3])), side(rng), side(rng)
    if seed % 9 == 0:
        height, width = rng.permutation([side(rng), int(rng.integers(300, 2500))]).tolist()
    box = (int(rng.integers(1, height + 1)), int(rng.integers(1, width + 1))) if seed % 2 else (height, width)
    corner = int(rng.integers(height - box[0] + 1)), int(rng.integers(width - box[1] + 1))
    placed = box if rng.random() < 0.35 else (side(rng), side(rng))
    size, offset = (placed, (0, 0)) if rng.random() < 0.6 else ((side(rng), side(rng)), rng.integers(-20, 20, 2))
    source_dtype = str(rng.choice(["uint8", "uint8", "uint8", "float16", "float32"]))
    dtype = str(rng.choice(list(DTYPES)[source_dtype != "uint8" :]))
    image = rng.integers(0, 256, (height, width, channels), np.uint8)
    if source_dtype != "uint8":
        image = (image * LEVELS[channels][0] + LEVELS[channels][1]).astype(source_dtype)
    style = Style(LEVELS[channels], source_dtype, dtype, *(rng.random(4) < 0.5).tolist())
    return image, Placement(height, width, *corner, *box, *placed, *map(int, offset), int(rng.integers(2))), size, style


def test_the_c_kernel_was_built():
    assert "portable" in NATIVE


@pytest.mark.parametrize("path", NATIVE)
def test_every_path_gives_the_twins_bytes(path):
    for seed in range(1500):
        case = random_case(seed)
        assert kernel.draw(*case, path).tobytes() == kernel.draw(*case, "numpy").tobytes(), seed


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize("resample", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_a_resized_box_is_pillows(path, resample):
    if resample == Image.Resampling.BICUBIC:
        pytest.importorskip("PIL", minversion="13", reason="Pillow before 13 orders its two passes differently")
    rng = np.random.default_rng(0)
    differences = []
    for _ in range(120):
        height, width, size = int(rng.integers(8, 700)), int(rng.integers(8, 700)), (side(rng), side(rng))
        image = rng.integers(0, 256, (height, width, 3), np.uint8)
        if rng.random() < 0.5:
            image = (image > 127).astype(np.uint8) * 255  # hard edges make bicubic overshoot
        top, left = int(rng.integers(height // 2)), int(rng.integers(width // 2))
        placement = Placement(height, width, top, left, height - top - 1, width - left - 1, *size)
        ours = kernel.draw(image, placement, size, Style(LEVELS[3], bicubic=resample == Image.Resampling.BICUBIC), path)
        theirs = Image.fromarray(image[top:-1, left:-1]).resize(size[::-1], resample)
        differences.append(np.abs(ours.astype(int) - np.asarray(theirs)).ravel())
    assert np.concatenate(differences).max() <= 2
    assert np.concatenate(differences).mean() <= 0.3


@pytest.mark.parametrize("path", kernel.PATHS)
def test_normalising_is_the_arithmetic(path):
    image = np.arange(256, dtype=np.uint8).repeat(3).reshape(4, 64, 3)
    ours = kernel.draw(image, whole(4, 64), (4, 64), Style(LEVELS[3], dtype="float32", planar=True), path)
    expected = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(ours, expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize("path", NATIVE)
def test_half_precision_converts_as_numpy_does(path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)].reshape(1, -1, 1)
    size = halves.shape[:2]
    wide = kernel.draw(halves, whole(*size), size, Style(LEVELS[1], "float16", "float32"), path)
    assert wide.tobytes() == halves.astype(np.float32).tobytes()
    for nudge in (0.9997, 1 + 2**-11, 1.0007):
        values = wide * np.float32(nudge)
        narrow = kernel.draw(values, whole(*size), size, Style(LEVELS[1], "float32", "float16"), path)
        with np.errstate(over="ignore"):
            assert narrow.tobytes() == values.astype(np.float16).tobytes()


@pytest.mark.parametrize("path", NATIVE)
def test_streamed_batches_of_many_images_are_the_twins(path):
    rng = np.random.default_rng(1)
    heights, widths = rng.integers(1, 90, (2, 40))
    offsets = np.concatenate([[0], np.cumsum(heights * widths * 3)])
    shard = rng.integers(0, 256, offsets[-1], np.uint8)
    table = Placement(heights, widths, 0, 0, heights, widths, 20, 32, flip=heights % 2).table()
    for dtype in DTYPES:
        outs = []
        for each in (path, "numpy"):
            memory = mmap.mmap(-1, 40 * 3 * 20 * 32 * np.dtype(DTYPES[dtype]).itemsize)  # aligned, so it streams
            outs.append(np.frombuffer(memory, DTYPES[dtype]).reshape(40, 3, 20, 32))
            style = Style(LEVELS[3], dtype=dtype, planar=True, stream=True)
            kernel.render((shard,), np.zeros(40, np.int64), offsets[:-1], table, outs[-1], style, each)
        assert outs[0].tobytes() == outs[1].tobytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("path", NATIVE)
def test_the_last_image_of_a_shard_is_read_without_touching_the_next_page(path):
    usable = 1024 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + usable), mmap.PAGESIZE, 0) == 0
    for seed in range(400):
        image, *rest = random_case(seed)
        last = memory[usable - image.nbytes : usable].view(image.dtype).reshape(image.shape)
        last[...] = image
        assert kernel.draw(last, *rest, path).tobytes() == kernel.draw(image, *rest, path).tobytes()


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize(
    "change",
    [{"height": 5}, {"box_top": 1}, {"box_left": -1}, {"box_width": 0}, {"placed_width": 0}, {"top": 2**62}],
)
def test_a_placement_outside_its_source_is_refused(path, change):
    with pytest.raises(PacktoolError, match="outside its source"):
        kernel.draw(np.zeros((4, 4, 3), np.uint8), whole(4, 4)._replace(**change), (4, 4), Style(LEVELS[3]), path)
