"""What can be wrong where images differ in size or are smaller than their crop, or where batches are huge."""

import math

import numpy as np

from packtool.errors import OptionError, warn
from packtool.machine import memory_bytes
from packtool.read import Settings
from packtool.read.crops import CenterCrop, RandomCrop


def check_sizes(settings: Settings, needs_one_size: bool) -> None:
    data, crop = settings.data, settings.spec.crop
    if isinstance(crop, RandomCrop) and not crop.pad_if_needed:
        height, width = data.size or data.sizes.min(axis=0).tolist()
        if height + 2 * crop.padding < crop.size[0] or width + 2 * crop.padding < crop.size[1]:
            raise OptionError(
                f"{crop} does not fit every image of {data}: the least height is {height} and the least width "
                f"{width}. Make it smaller, add padding, pass pad_if_needed=True, or use RandomResizedCrop."
            )
    if "image" in settings.fields:
        _check_batches(settings, needs_one_size)


def _check_batches(settings: Settings, needs_one_size: bool) -> None:
    """Refuse batches of images that can't be made, and warn of those that are partly black."""
    data, spec, batch_bytes = settings.data, settings.spec, settings.spec.image_bytes * settings.largest_batch
    if spec.size is None and needs_one_size:
        (low, narrow), (high, wide) = data.sizes.min(axis=0), data.sizes.max(axis=0)
        raise OptionError(
            f"The images of {data} differ in size ({low} to {high} high, {narrow} to {wide} wide). Pass crop=224, "
            "crop=RandomResizedCrop(224), augment=[Resize(256), CenterCrop(224)], or crop=None for a list of images."
        )
    height, width = spec.size or (0, 0)
    if spec.crop and batch_bytes > (memory_bytes() or math.inf):
        raise OptionError(
            f"With a crop of {height:,} x {width:,}, one batch takes {batch_bytes / 1e9:,.1f} GB, "
            "which is more than this machine has. Make crop or batch_size smaller."
        )
    if isinstance(spec.crop, CenterCrop):
        shown = np.minimum(data.sizes[:: data.samples // 4096 + 1] / spec.crop.size, 1).prod(axis=1).mean()
        if shown < 0.995:
            warn(
                f"A crop of {height} x {width} is larger than images of {data}, and does not enlarge them, so about "
                f"{1 - shown:.0%} of each batch is black padding. Make it smaller, or use Resize in augment= first."
            )
