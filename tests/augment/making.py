"""Short ways to run the same steps in packtool and in torchvision."""

import numpy as np
from PIL import Image

import packtool
from packtool.read.stages import among_themselves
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


def near_an_edge(mask, reach):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(mask, reach, "edge"), (2 * reach + 1,) * 2)
    return windows.min(axis=(2, 3)) != windows.max(axis=(2, 3))


# Its colours say where each pixel came from.
RAMPS = np.dstack([*(np.indices((57, 62)) * 4 + 8), np.full((57, 62), 200)]).astype(np.uint8)


def chance_of_equal_pixels(ours, theirs):
    """Of two lists of images, by their sizes, means and roughness, and by some pixels and their differences.

    Each number is blurred by a few levels, since the two sides may round differently.
    """
    from scipy import stats

    rng = np.random.default_rng(0)

    def numbers(image):
        image = image.astype(float)
        rows, columns = ((np.array([0.02, 0.3, 0.5, 0.55, 0.97]) * side).astype(int) for side in image.shape[:2])
        pixels, roughness = image[rows][:, columns], np.abs(np.diff(image, axis=1)).mean()
        differences = pixels[2, 2] - pixels[3, 3], pixels[2, 2] - pixels[2, 2, ::-1]
        return np.concatenate([image.shape, image.mean(axis=(0, 1)), [roughness], pixels.ravel(), *differences])

    ours, theirs = (np.array(list(map(numbers, side))) for side in (ours, theirs))
    chances = stats.ks_2samp(*(each + rng.normal(0, 3, each.shape) for each in (ours, theirs)), method="asymp").pvalue
    return chances.min() * len(chances)


def planned(reader, indices, positions, seed=0):
    """The first view's program for these samples."""
    company = among_themselves(reader._settings.data, indices)
    return reader._settings.augmentation.programs(company, positions, seed, 0)["image"][0]
