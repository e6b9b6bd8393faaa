"""The compact store in NumPy, to the very bytes of native/compact_*.h."""

import numpy as np

from packtool.arrays import Array

_TOP_STEP = 15
_HALVING_WEIGHTS = (2, 0, -7, 0, 21, 21, 0, -7, 0, 2)  # see compact_compress.h


def compress(image: Array) -> Array:
    """The bytes of a uint8 H x W x C image."""
    height, width, channels = image.shape
    levels = np.pad(image, ((0, -height % 8), (0, -width % 8), (0, 0)), "edge").astype(np.int32)
    luma, chroma_strips = levels[:, :, 0], []
    if channels == 3:
        red, green, blue = levels.transpose(2, 0, 1)
        chroma_strips = [_strips_of(_halved(red - blue, 11)), _strips_of(_halved(2 * green - red - blue, 12))]
        lack = (levels - _tints(*map(_plane_of, chroma_strips))).sum(axis=2)
        luma = np.clip((lack + 1) // 3, 0, 255)
    return np.hstack([_strips_of(luma).reshape(len(luma) // 8, -1), *chroma_strips]).reshape(-1)


def expand(data: Array, shape: tuple[int, ...]) -> Array:
    height, width, channels = shape
    bands, strip_bytes = data.reshape(-(-height // 8), -1), -(-width // 8) * 20
    levels = _plane_of(bands[:, : 2 * strip_bytes].reshape(-1, strip_bytes))[:, :, None]
    if channels == 3:
        levels = levels + _tints(*map(_plane_of, np.hsplit(bands[:, 2 * strip_bytes :], 2)))
    return np.clip(levels[:height, :width], 0, 255).astype(np.uint8)


def _halved(plane: Array, shift: int) -> Array:
    for _ in range(2):  # down the columns, and then along the rows
        padded = np.pad(plane, ((4, 4), (0, 0)), "edge")
        taps = [weight * padded[at : at + len(plane) : 2] for at, weight in enumerate(_HALVING_WEIGHTS) if weight]
        plane = sum(taps[1:], taps[0]).T
    halved: Array = np.clip(128 + ((plane + (1 << (shift - 1))) >> shift), 0, 255)
    return halved


def _doubled(plane: Array) -> Array:
    """Bilinear, and times 16."""
    for _ in range(2):
        near = np.arange(2 * len(plane)) // 2
        far = np.clip(near + np.tile([-1, 1], len(plane)), 0, len(plane) - 1)
        plane = (3 * plane[near] + plane[far]).T
    return plane


def _tints(orange: Array, green: Array) -> Array:
    """What the two chroma planes add to each pixel's R, G and B."""
    orange, green = _doubled(orange - 128), _doubled(green - 128)
    tints: Array = (np.stack([orange - green, green, -orange - green], axis=2) + 8) >> 4
    return tints


def _strips_of(plane: Array) -> Array:
    """A row of bytes for each 4 rows of a plane."""
    count = len(plane) // 4
    blocks = plane.reshape(count, 4, -1, 4)
    low = np.minimum(blocks.min(axis=(1, 3), keepdims=True), 255 - _TOP_STEP)
    high = np.maximum(blocks.max(axis=(1, 3), keepdims=True), low + _TOP_STEP)
    steps = ((blocks - low) * ((_TOP_STEP << 16) // (high - low)) + 0x8000) >> 16
    parts = np.concatenate([low, high], axis=3), steps[:, 0::2] | steps[:, 1::2] << 4
    return np.hstack([part.reshape(count, -1) for part in parts]).astype(np.uint8)


def _plane_of(strips: Array) -> Array:
    count, blocks = len(strips), strips.shape[1] // 10
    ends, pairs = np.hsplit(strips.astype(np.int32), [2 * blocks])
    low, high = (ends[:, which::2].reshape(count, 1, blocks, 1) for which in (0, 1))
    pairs = pairs.reshape(count, 2, 1, -1)
    steps = np.concatenate([pairs & 15, pairs >> 4], axis=2).reshape(count, 4, blocks, 4)
    span = np.maximum(high - low, 0)
    levels: Array = low + ((steps * (17 * span + (span >> 4)) + 128) >> 8)
    return levels.reshape(4 * count, -1)
