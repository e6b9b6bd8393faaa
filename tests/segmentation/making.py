"""Drawn masks, and the files that hold them."""

import numpy as np
from PIL import Image

from tests.making import column, encoded, put, scene

COLORS = np.uint8([[0, 0, 0], [200, 10, 10], [10, 200, 10], [10, 10, 200]])


def ids(seed, count=4, height=24, width=32):
    """Blocks of 8 x 8, with every id below `count`."""
    blocks = np.random.default_rng(seed).permutation(np.arange(height * width // 64) % count)
    return blocks.reshape(height // 8, width // 8).repeat(8, 0).repeat(8, 1).astype(np.uint8)


def with_palette(indices, colors=COLORS, kind="PNG"):
    picture = Image.fromarray(indices)
    picture.putpalette(np.ravel(colors).tolist())
    return encoded(picture, kind)


def photo(seed, path="a.jpg"):
    return encoded(scene(seed, 24, 32), "JPEG" if path.endswith(".jpg") else "PNG")


def simple_set(root, masks, extension="png"):
    """`masks` are arrays, or files' bytes."""
    for at, mask in enumerate(masks):
        put(root / f"images/{at}.jpg", photo(at))
        put(root / f"masks/{at}.{extension}", mask)
    return root


def masks_of(pack):
    return [np.array(mask) for mask in column(pack, "mask")]


def has_masks(pack, wanted):
    return column(pack, "mask") == [np.asarray(mask).tolist() for mask in wanted]
