"""A lossy store decodes only the part that a crop needs, and nothing may show that."""

import itertools

import numpy as np
import pytest

from packtool import RandomCrop, RandomResizedCrop, Reader, kernel
from packtool import augment as A
from packtool.kernel.canvas import OutputFormat, Placement
from packtool.stores import store_named
from tests.augment.making import PLAIN, pack_of, photo, same
from tests.making import decoded, encoded, noise
from tests.reference import compact as compact_twin
from tests.reference.placing import placed_view
from tests.stores.making import stored_jpegs

STORES = {
    "compact": {"store": "compact"},
    "compact gray": {"store": "compact", "color": "gray"},
    "jpeg 420": {"store": "jpeg"},
    "jpeg 444": {"store": "jpeg", "subsampling": "444"},
    "jpeg gray": {"store": "jpeg", "color": "gray"},
}
SIZES = [(1, 1), (2, 37), (37, 2), (19, 4), (9, 5), (17, 17), (33, 18), (35, 20), (48, 64), (41, 67), (70, 129)]
STEPS = [
    A.RandomResizedCrop(16), A.RandomHorizontalFlip(), A.RandAugment(interpolation="bilinear"),
    A.RandomApply([A.ColorJitter(0.4, 0.4, 0.4, 0.1)]), A.RandomErasing(value="random"), A.CutMix(),
]  # fmt: skip
READINGS = {
    "whole": {"crop": None, **PLAIN},
    "whole, flipped and planar": {"crop": None, "flip": True},
    "centre": {"crop": (11, 14), "dtype": "uint8"},
    "padded": {"crop": 50, "flip": True, "layout": "NHWC"},
    "random": {"crop": RandomCrop((13, 10), padding=6), "flip": True, "dtype": "float16"},
    "shrunk": {"crop": RandomResizedCrop(9), "flip": True, **PLAIN},
    "enlarged": {"crop": RandomResizedCrop((24, 35), scale=(0.01, 0.3), interpolation="bicubic")},
    "views": {"crop": None, "views": [[A.RandomResizedCrop(8, scale=(0.02, 0.2))]] * 2 + [[A.CenterCrop(5)]]},
    "augmented": {"crop": None, "augment": STEPS},
    "rotated": {"crop": None, "augment": [A.RandomRotation(40), A.CenterCrop(12)], **PLAIN},
}


def packed(images, folder, options):
    """The pack, each image's stored bytes, and all the pixels of those by Pillow or by the NumPy twin."""
    images = [image[:, :, : 1 if "color" in options else 3] for image in images]
    pack = pack_of(images, folder, **options)
    if options["store"] == "jpeg":
        stored = [np.frombuffer(data, np.uint8) for data in stored_jpegs(pack)]
        return pack, stored, [decoded(data.tobytes())[:, :, : images[0].shape[2]] for data in stored]
    stored = [compact_twin.compress(image) for image in images]
    return pack, stored, [compact_twin.expand(data, image.shape) for data, image in zip(stored, images, strict=True)]


@pytest.fixture(scope="module", params=STORES)
def lossy_and_raw(request, tmp_path_factory):
    images = [noise(seed, *size) for seed, size in enumerate(SIZES)] + [photo(0, 90, 100)]
    pack, _, pixels = packed(images, tmp_path_factory.mktemp("lossy"), {"shard_size": "9kB", **STORES[request.param]})
    return pack, pack_of(pixels, tmp_path_factory.mktemp("raw"))


@pytest.mark.parametrize("reading", READINGS)
def test_a_pack_reads_as_a_raw_pack_of_its_decoded_pixels(lossy_and_raw, reading, path):
    options = {"shuffle": True, "indices": [*range(12)] * 6, "normalize": "unit"}
    if READINGS[reading].get("dtype") == "uint8":
        del options["normalize"]
    assert same(*(list(Reader(pack, 12, seed=0, threads=2, **options, **READINGS[reading])) for pack in lossy_and_raw))


def spans(side):
    """Each first and end that lie on the image's edge or a block's, or just beside one."""
    edges = {edge + step for edge in (0, 8, 16, 32, side // 16 * 16, side) for step in (-1, 0, 1)}
    return list(itertools.combinations(sorted(edge for edge in edges if 0 <= edge <= side), 2))


def assert_every_crop_is_a_slice(store, stored, pixels, path):
    """Two images take turns, so that what one leaves in the kernel's scratch is wrong for the next."""
    height, width, channels = pixels[0].shape
    pairs = itertools.zip_longest(spans(height), spans(width)[::-1])
    boxes = [(rows or (0, height), columns or (0, width)) for rows, columns in pairs]
    boxes += [((y, y + 1), (x, x + 1)) for y in {0, height // 2, height - 1} for x in range(width)]
    rows, expected = [], []
    for number, ((top, bottom), (left, right)) in enumerate(boxes):
        size = bottom - top, right - left
        rows.append(Placement(height, width, top, left, *size, *size))
        expected.append(pixels[number % 2][top:bottom, left:right])
    found = tuple(np.zeros_like(each, order="C") for each in expected)
    locations = np.array([(number % 2, 0, len(stored[number % 2])) for number in range(len(boxes))], np.int64)
    buffers = kernel.Buffers((data, store_named(store)) for data in stored)
    view = placed_view(np.array(rows, np.int64), (0, 0), found)
    kernel.render(buffers, locations, (view,), OutputFormat(np.zeros((2, channels), np.float32)), path)
    assert [box for box, one, other in zip(boxes, found, expected, strict=True) if not same(one, other)] == []


@pytest.mark.parametrize("native_path", kernel.PATHS)
@pytest.mark.parametrize("name", STORES)
def test_a_crop_at_any_edge_is_a_slice_of_the_whole_image(out, name, native_path):
    _, stored, pixels = packed([noise(seed, *size) for size in SIZES for seed in (0, 1)], out, STORES[name])
    for at in range(0, len(stored), 2):
        assert_every_crop_is_a_slice(STORES[name]["store"], stored[at : at + 2], pixels[at : at + 2], native_path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"restart_marker_blocks": 3},  # which does not divide a row's 5 units
        {"restart_marker_rows": 2},
        {"restart_marker_rows": 1},
        {"restart_marker_blocks": 1, "subsampling": "4:2:2"},
        {"restart_marker_blocks": 1, "optimize": True},
    ],
    ids=str,
)
def test_so_is_a_crop_of_a_jpeg_with_other_markers_or_none(options, decoder):
    files = [encoded(noise(seed, 41, 67), "JPEG", **options) for seed in (0, 1)]
    stored = [np.frombuffer(data, np.uint8) for data in files]
    assert_every_crop_is_a_slice("jpeg", stored, [decoded(data) for data in files], kernel.PATHS[-1])
