"""Images of many bands, and what arithmetic and Pillow say that a pack of them should give."""

import io

import numpy as np
import tifffile
from PIL import Image

import packtool
from tests.making import column, put


def cube(seed, bands=5, dtype="uint16", size=(20, 28), low=1, high=10_000):
    """H x W x C noise. Each band has a range of its own, so that a swap of two would show."""
    values = np.random.default_rng(seed).uniform(0, 1, (*size, bands)) * np.linspace(0.4, 1, bands)
    return (low + values * (high - low)).astype(dtype)


def tiff(values, nodata=None, **options):
    """Interleaved, unless the options say otherwise."""
    tags = [] if nodata is None else [(42113, "s", 0, str(nodata))]
    usual = {"photometric": "minisblack", "planarconfig": "contig" if values.shape[-1] > 1 else None, "extratags": tags}
    tifffile.imwrite(file := io.BytesIO(), values, **usual | options)
    return file.getvalue()


def tiffs(folder, images, **options):
    for number, image in enumerate(images):
        put(folder / f"{number:03}.tif", tiff(image, **options))
    return folder


def stored(pack):
    return np.stack(column(pack, "image"))


def batches(pack, **options):
    """N x H x W x C, as a model gets it."""
    reader = packtool.Reader(pack, 4, fields=["image"], **options)
    return np.concatenate([images for (images,) in reader]).transpose(0, 2, 3, 1)


def standardised(images, by=None):
    """By each band's mean and std in `by`. NaN is missing, and becomes 0."""
    images = np.asarray(images, float)
    by = images if by is None else np.asarray(by, float)
    return np.nan_to_num((images - np.nanmean(by, (0, 1, 2))) / np.nanstd(by, (0, 1, 2)))


def resized(image, height, width, interpolation="bilinear"):
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(image, 2, 0))
    return np.dstack([plane.resize((width, height), Image.Resampling[interpolation.upper()]) for plane in planes])


def counts(pack):
    return packtool.Dataset(pack, ["name"])._pack.manifest.counts
