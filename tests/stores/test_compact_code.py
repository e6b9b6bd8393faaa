"""The compact store's bytes: the same from every encoder, and read as docs/format.md says."""

import hashlib

import numpy as np
import pytest

import packtool
from packtool import kernel
from packtool.stores.compact import STORE, compress
from tests.augment.making import pack_of, photo, same
from tests.making import ROOT, cli, column, noise, scene
from tests.reference import compact as compact_twin
from tests.release.programs import picture
from tests.stores.making import psnr, shard_bytes

GOLDEN = ROOT / "tests/packs/version-2/compact"
SIZES = [(1, 1), (1, 9), (9, 1), (3, 5), (8, 8), (7, 16), (16, 31), (17, 33), (24, 64), (10, 65), (23, 137)]
either_colour = pytest.mark.parametrize("channels", [3, 1], ids=["rgb", "gray"])


def rows_of_strip(strip):
    blocks, rows = len(strip) // 10, [[], [], [], []]
    for y, row in enumerate(rows):
        for x in range(4 * blocks):
            low, high = strip[x // 4 * 2], strip[x // 4 * 2 + 1]
            byte = strip[2 * blocks + y // 2 * 4 * blocks + x]
            step, span = byte >> 4 if y % 2 else byte & 15, max(high - low, 0)
            row.append(low + ((step * (17 * span + (span >> 4)) + 128) >> 8))
    return rows


def doubled(values):
    def neighbour(i):
        return min(max((i >> 1) + (1 if i % 2 else -1), 0), len(values) - 1)

    return np.array([3 * values[i >> 1] + values[neighbour(i)] for i in range(2 * len(values))])


def by_the_specification(data, shape):
    """Written from docs/format.md alone."""
    (height, width, channels), data = shape, list(bytes(data))
    padded_width, luma, orange, green = -(-width // 8) * 8, [], [], []
    band = [(luma, padded_width)] * 2
    if channels == 3:
        band += [(orange, padded_width // 2), (green, padded_width // 2)]
    for plane, plane_width in band * -(-height // 8):
        strip_bytes = plane_width // 4 * 10
        plane += rows_of_strip(data[:strip_bytes])
        del data[:strip_bytes]
    assert not data
    if channels == 1:
        return np.array(luma)[:height, :width, None]
    o, g = (doubled(doubled(np.array(plane) - 128).T).T for plane in (orange, green))
    tints = np.dstack([(o - g + 8) >> 4, (g + 8) >> 4, (-o - g + 8) >> 4])
    return np.clip(np.array(luma)[:, :, None] + tints, 0, 255)[:height, :width]


def hard_images(channels):
    for seed, size in enumerate([*SIZES, (9, 2100)]):
        grain = noise(seed, *size, channels)
        yield from (grain, grain // 128 * 255, grain // 64 + 126, np.full_like(grain, grain[0, 0]))
        yield photo(seed, *size)[:, :, :channels]


@either_colour
@pytest.mark.parametrize("native_path", kernel.PATHS)
def test_the_c_encoder_gives_the_twins_bytes_and_their_true_error(native_path, channels):
    for image in hard_images(channels):
        data, error = compress(image, native_path)
        assert same(data, compact_twin.compress(image)), image.shape
        assert error == ((compact_twin.expand(data, image.shape).astype(int) - image) ** 2).sum(), image.shape


def test_the_error_of_a_large_image_does_not_overflow(path):
    image = noise(0, 24, 30_000) // 128 * 255
    data, error = compress(image, path)
    assert error == ((STORE.decode(data, image.shape, "uint8").astype(int) - image) ** 2).sum() > 2**32


@either_colour
def test_any_bytes_are_decoded_as_specified(path, channels):
    for seed, (height, width) in enumerate(SIZES):
        count = -(-height // 8) * -(-width // 8) * (60 if channels == 3 else 40)
        drawn, shape = noise(seed, 1, count, 1).ravel(), (height, width, channels)
        for data in (drawn, drawn // 128 * 255, compress(noise(seed, *shape), path)[0]):
            assert same(STORE.decode(data, shape, "uint8"), by_the_specification(data, shape)), shape


def test_every_pair_of_ends_is_decoded_as_specified_at_every_step(path):
    low, high = np.indices((256, 256))
    steps = np.tile(np.arange(4) * 0x11 + 0x40, (256, 256))  # the rows of each block count from 0 to 15
    data = np.hstack([np.dstack([low, high]).reshape(256, 512), steps, steps + 0x88]).astype(np.uint8).ravel()
    blocks = STORE.decode(data, (1024, 1024, 1), "uint8").reshape(256, 4, 256, 4).swapaxes(1, 2).reshape(256, 256, 16)
    span = np.maximum(high - low, 0)[:, :, None]
    assert same(blocks, low[:, :, None] + ((np.arange(16) * (17 * span + (span >> 4)) + 128) >> 8))


@either_colour
def test_black_on_white_and_flat_gray_are_exact(path, channels):
    images = [noise(seed, *size, 1).repeat(channels, 2) // 128 * 255 for seed, size in enumerate(SIZES)]
    for image in images + [np.full((5, 9, channels), level, np.uint8) for level in range(256)]:
        assert same(STORE.decode(compress(image, path)[0], image.shape, "uint8"), image)


@either_colour
def test_a_smooth_image_comes_back_close(out, channels):
    pack_of([image := scene(0, 101, 150)[:, :, :channels]], out, store="compact")
    assert psnr(column(out, "image")[0], image) > 45


@pytest.mark.parametrize(("channels", "sha256"), [(3, "ad81e5a7d2aafb1b"), (1, "156ad04d16055bdc")])
def test_the_bytes_of_an_image_never_change(path, channels, sha256):
    """If they did, --repair could not rebuild an older pack's shard, and leaks between packs would go unseen."""
    assert hashlib.sha256(compress(picture(9)[:, :, :channels], path)[0]).hexdigest()[:16] == sha256


def golden_images():
    return [picture(number)[: 5 + 6 * number, : 19 - 4 * number] for number in range(3)]


def test_a_released_compact_pack_opens_whole_and_is_written_alike(out, path):
    assert cli("verify", GOLDEN).status == 0 and column(GOLDEN, "label") == [0, 1, 2]
    data = shard_bytes(GOLDEN)
    pieces = data[:180], data[180:420], data[420:]
    expected = [by_the_specification(piece, image.shape) for piece, image in zip(pieces, golden_images(), strict=True)]
    ((images, _),) = packtool.Reader(GOLDEN, 3, crop=None, dtype="uint8", layout="NHWC")
    assert same(images, expected) and same(column(GOLDEN, "image"), expected)
    assert shard_bytes(pack_of(golden_images(), out, store="compact")) == data


@pytest.mark.parametrize("channels", [1, 3])
def test_the_error_that_verify_allows_is_above_the_true_one_and_near_it(channels):
    stripes = np.indices((37, 50, 3)).sum(axis=0) % 2 * 255
    for image in [
        noise(0, 33, 47),
        noise(1, 1, 1),
        scene(0, 64, 80),
        noise(2, 9, 9).repeat(3, 0).repeat(3, 1),
        stripes,
    ]:
        image = image[:, :, :channels].astype(np.uint8)
        error = np.abs(compact_twin.expand(compact_twin.compress(image), image.shape).astype(int) - image).mean()
        assert error < STORE.expected_error(image.astype(np.float32), None) < 2 + 2 * error
