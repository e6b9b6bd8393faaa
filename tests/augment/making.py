"""Short ways to run the same steps in packtool and in torchvision."""

import numpy as np
from PIL import Image

import packtool
from tests.making import noise, scene

PLAIN = {"dtype": "uint8", "layout": "NHWC"}


def photo(seed, height, width):
    """Smooth, with grain and sharp edges, and without the darkest and the brightest levels."""
    image = scene(seed, height, width) * 0.7 + noise(seed, height, width) * 0.15 + 12
    image[height // 3 : height // 2, width // 4 : width // 2] = 235, 20, 128
    return image.astype(np.uint8)


def pack_of(images, folder, **options):
    with packtool.Writer(folder, **options) as writer:
        for index, image in enumerate(images):
            writer.add(image, index % 7)
    return folder


def picture(image):
    return Image.fromarray(image if image.shape[2] == 3 else image[:, :, 0])


def through(transform, image):
    """What a transform makes of this as a Pillow image."""
    return np.atleast_3d(np.asarray(transform(picture(image))))


def augmented(pack, steps, **options):
    """One epoch's images, by default as uint8 H x W x C."""
    with packtool.Reader(pack, 1000, augment=steps, **{"seed": 0, "crop": None, **PLAIN, **options}) as reader:
        return [image for batch in reader for image in batch[0]]


def errors(found, expected):
    assert [each.shape for each in found] == [each.shape for each in expected]
    return np.concatenate(
        [np.abs(one.astype(float) - other).ravel() for one, other in zip(found, expected, strict=True)]
    )


def same(one, other):
    """For batches, and for whatever is inside them."""
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    return np.array_equal(one, other)
