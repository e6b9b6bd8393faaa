import ctypes
import dataclasses
import math
import mmap
import sys

import numpy as np
import pytest
from PIL import Image

from packtool import kernel
from packtool.errors import PacktoolError
from packtool.kernel.canvas import DTYPES, OutputFormat, Placement, whole
from packtool.pack import Recipe
from packtool.read.memory import allocate
from packtool.stores import store_named
from tests.making import MEAN, STD, decoded, encoded, scene
from tests.reference import draws, placing
from tests.reference.placing import placed_view

SCALING = {
    len(mean): Recipe(len(mean), "uint8", False, tuple(mean), tuple(std)).scale_and_bias()
    for mean, std in [([0.13], [0.31]), (MEAN, STD)]
}


def side(rng):
    return int(rng.choice([1, 2, rng.integers(1, 40), rng.integers(30, 140), 32, 64]))


def random_case(seed):
    """An image, a placement, a canvas size and a format, covering crops, padding, enlargements and large reductions."""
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
        image = (image * SCALING[channels][0] + SCALING[channels][1]).astype(source_dtype)
    format = OutputFormat(SCALING[channels], source_dtype, dtype, *(rng.random(4) < 0.5).tolist())
    return (
        image,
        Placement(height, width, *corner, *box, *placed, *map(int, offset), int(rng.integers(2))),
        size,
        format,
    )


def random_bands(seed):
    """As random_case, for 16 bits or for other than 1 or 3 channels."""
    (_, placement, size, format), rng = random_case(9 * seed + 1 + seed % 8), np.random.default_rng(seed)
    source_dtype = str(rng.choice(["uint8", "uint16", "uint16", "int16", "float16", "float32"]))
    channels = int(rng.choice([2, 4, 5, 12, 13, 64, *([1, 3] if source_dtype.endswith("int16") else [])]))
    image = rng.integers(-3000, 60000, (*placement[:2], channels)).astype(source_dtype)
    format = dataclasses.replace(
        format,
        scale_and_bias=np.float32([rng.uniform(1e-4, 1e-3, channels), rng.normal(size=channels)]),
        source_dtype=source_dtype,
        dtype=str(rng.choice(list(DTYPES)[source_dtype != "uint8" :])),
        nodata=int(image.flat[0]) if source_dtype.endswith("int16") and seed % 2 else None,
    )
    return image, placement, size, format


@pytest.mark.parametrize("path", kernel.PATHS)
def test_every_path_gives_the_twins_bands(path):
    for seed in range(400):
        image, placement, size, format = random_bands(seed)
        shape, dtype = format.shape(*size), np.dtype(DTYPES[format.dtype])
        out = allocate(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)  # aligned, so that it is streamed
        view, location = placed_view(placement.table(), size, (out,), format.bicubic), np.array([[0, 0, image.nbytes]])
        kernel.render(kernel.Buffers([(image, None)]), location, (view,), format, path)
        assert out.tobytes() == placing.draw(image, placement, size, format).tobytes(), seed


@pytest.mark.parametrize("path", kernel.PATHS)
def test_every_path_gives_the_twins_bytes(path):
    for seed in range(1500):
        case = random_case(seed)
        assert kernel.draw(*case, path).tobytes() == placing.draw(*case).tobytes(), seed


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
        ours = kernel.draw(
            image, placement, size, OutputFormat(SCALING[3], bicubic=resample == Image.Resampling.BICUBIC), path
        )
        theirs = Image.fromarray(image[top:-1, left:-1]).resize(size[::-1], resample)
        differences.append(np.abs(ours.astype(int) - np.asarray(theirs)).ravel())
    assert np.concatenate(differences).max() <= 2
    assert np.concatenate(differences).mean() <= 0.3


@pytest.mark.parametrize("path", kernel.PATHS)
def test_normalising_is_the_arithmetic(path):
    image = np.arange(256, dtype=np.uint8).repeat(3).reshape(4, 64, 3)
    ours = kernel.draw(image, whole(4, 64), (4, 64), OutputFormat(SCALING[3], dtype="float32", planar=True), path)
    expected = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(ours, expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize("path", kernel.PATHS)
def test_half_precision_converts_as_numpy_does(path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)].reshape(1, -1, 1)
    size = halves.shape[:2]
    wide = kernel.draw(halves, whole(*size), size, OutputFormat(SCALING[1], "float16", "float32"), path)
    assert wide.tobytes() == halves.astype(np.float32).tobytes()
    for nudge in (0.9997, 1 + 2**-11, 1.0007):
        values = wide * np.float32(nudge)
        narrow = kernel.draw(values, whole(*size), size, OutputFormat(SCALING[1], "float32", "float16"), path)
        with np.errstate(over="ignore"):
            assert narrow.tobytes() == values.astype(np.float16).tobytes()


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_every_scale_of_a_crop_onto_whole_cache_lines_is_the_twins(path, dtype):
    """Such canvases take the short cuts for 2, 3 and 4 taps. Black and white bring their sums nearest to overflow."""
    rng = np.random.default_rng(2)
    for width in range(20, 420, 3):
        channels, height, size = int(rng.choice([1, 3])), int(rng.integers(3, 30)), (9, int(rng.choice([48, 96])))
        image = rng.choice(np.array([0, 255, 255, 77], np.uint8), (height, width, channels))
        placement = Placement(height, width, 0, 0, height, width, *size, 0, 0, int(rng.integers(2)))
        format = OutputFormat(SCALING[channels], "uint8", dtype, planar=True, bicubic=width % 5 == 0, stream=True)
        expected = placing.draw(image, placement, size, format)
        out = allocate(expected.nbytes)
        view = placed_view(placement.table(), size, (out,), format.bicubic)
        locations = np.array([[0, 0, image.nbytes]], np.int64)
        kernel.render(kernel.Buffers([(image, None)]), locations, (view,), format, path)
        assert out.tobytes() == expected.tobytes(), width


@pytest.mark.parametrize("path", kernel.PATHS)
def test_streamed_batches_of_many_images_are_the_twins(path):
    rng = np.random.default_rng(1)
    heights, widths = rng.integers(1, 90, (2, 40))
    offsets = np.concatenate([[0], np.cumsum(heights * widths * 3)])
    shard = rng.integers(0, 256, offsets[-1], np.uint8)
    table = Placement(heights, widths, 0, 0, heights, widths, 20, 32, flip=heights % 2).table()
    locations = np.stack([np.zeros(40, np.int64), offsets[:-1], np.diff(offsets)], axis=1)
    for dtype in DTYPES:
        memory = mmap.mmap(-1, 40 * 3 * 20 * 32 * np.dtype(DTYPES[dtype]).itemsize)  # aligned, so it streams
        out = np.frombuffer(memory, DTYPES[dtype]).reshape(40, 3, 20, 32)
        format = OutputFormat(SCALING[3], dtype=dtype, planar=True, stream=True)
        kernel.render(kernel.Buffers([(shard, None)]), locations, (placed_view(table, (20, 32), (out,)),), format, path)
        for found, row, values in zip(out, table.tolist(), np.split(shard, offsets[1:-1]), strict=True):
            expected = placing.draw(values.reshape(*row[:2], 3), Placement(*row), (20, 32), format)
            assert found.tobytes() == expected.tobytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("path", kernel.PATHS)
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
        kernel.draw(
            np.zeros((4, 4, 3), np.uint8), whole(4, 4)._replace(**change), (4, 4), OutputFormat(SCALING[3]), path
        )


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize("store", [None, store_named("jpeg")], ids=["raw", "jpeg"])
def test_one_call_fills_several_outputs_for_several_views(path, store):
    images = [scene(seed, 20 + seed, 31 - seed) for seed in range(5)]
    stored = [np.frombuffer(encoded(image, "JPEG"), np.uint8) if store else image for image in images]
    images = [decoded(each.tobytes()) for each in stored] if store else images
    heights, widths = np.array([image.shape[:2] for image in images]).T
    boxes, format = Placement(heights, widths, 2, 3, 9, 11, 6, 7), OutputFormat(SCALING[3])
    batches, own_sizes = (
        (np.empty((3, 6, 7, 3), np.uint8), np.empty((2, 6, 7, 3), np.uint8)),
        tuple(map(np.empty_like, images)),
    )
    views = (
        placed_view(boxes.table(), (6, 7), batches),
        placed_view(whole(heights, widths, 0, 0).table(), (0, 0), own_sizes),
    )
    locations = np.array([[number, 0, each.nbytes] for number, each in enumerate(stored)])
    kernel.render(kernel.Buffers((each, store) for each in stored), locations, views, format, path)
    assert all(map(np.array_equal, own_sizes, images))
    for found, image in zip(np.concatenate(batches), images, strict=True):
        expected = Image.fromarray(image[2:11, 3:14]).resize((7, 6), Image.Resampling.BILINEAR)
        assert np.abs(found.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize(
    ("location", "output_bytes"),
    [((1, 0, 48), [48]), ((0, 1, 48), [48]), ((0, -1, 48), [48]), ((0, 0, 47), [48]), ((0, 0, 48), [47]),
     ((0, 0, 48), [49]), ((0, 0, 48), [48, 48]), ((0, 0, 48), [])],
)  # fmt: skip
def test_a_location_or_output_that_does_not_fit_is_refused(path, location, output_bytes):
    view = placed_view(whole(4, 4).table(), (4, 4), tuple(np.empty(size, np.uint8) for size in output_bytes))
    buffers = kernel.Buffers([(np.zeros(48, np.uint8), None)])
    with pytest.raises(PacktoolError, match="refused"):
        kernel.render(buffers, np.array([location]), (view,), OutputFormat(SCALING[3]), path)


@pytest.mark.parametrize(
    ("scale", "ratio"), [((0.08, 1.0), (3 / 4, 4 / 3)), ((0.9, 1.0), (2.0, 3.0)), ((0.0, 1e-4), (1e-300, 1e300))]
)
def test_c_and_numpy_draw_the_same_boxes(scale, ratio):
    rng = np.random.default_rng(0)
    (heights, widths), positions = rng.integers(1, 900, (2, 100_000)), rng.integers(0, 2**40, 100_000)
    boxes = np.empty((2, 100_000, 4), np.int64)
    for module, out in zip((kernel.native, draws), boxes, strict=True):
        with np.errstate(over="ignore"):
            module.resized_crop_boxes(heights, widths, 2**64 - 5, positions, scale, ratio, out)
    assert np.array_equal(*boxes)
