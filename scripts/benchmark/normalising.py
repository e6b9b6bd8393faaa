"""Turns a peer's batches of whole numbers into normalised floats, as fast as PyTorch can on these cores."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from scripts.benchmark.setting import MEAN, STD, THREADS

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # each channel's mean and std, in the pixels' own units
IMAGENET: Statistics = tuple(255 * each for each in MEAN), tuple(255 * each for each in STD)


@functools.cache
def _scale_and_bias(image_shape: tuple[int, ...], statistics: Statistics) -> tuple[Any, Any]:
    mean, std = torch.tensor(statistics)
    scale, bias = 1 / std, -mean / std
    if image_shape[0] == len(mean):
        return scale[:, None, None], bias[:, None, None]
    # Whole rows, since a multiplication that broadcasts over 3 channels is several times slower.
    return scale.repeat(image_shape[1], 1), bias.repeat(image_shape[1], 1)


def normalise(images: Any, out: Any, statistics: Statistics = IMAGENET) -> None:
    """One image at a time, to stay in the CPU's cache. The channels may be first or last."""
    scale, bias = _scale_and_bias(images.shape[1:], statistics)
    floats = torch.empty(images.shape[1:])
    for image, canvas in zip(images, out, strict=True):
        if out.dtype == floats.dtype:
            torch.addcmul(bias, floats.copy_(image), scale, out=canvas)
        else:
            canvas.copy_(torch.addcmul(bias, floats.copy_(image), scale, out=floats))


class Normaliser:
    """For loaders whose workers send uint8, a quarter of the bytes. It uses every core, and reuses its memory."""

    def __init__(self, dtype: Any = torch.float32, statistics: Statistics = IMAGENET) -> None:
        self._dtype, self._threads = dtype, ThreadPoolExecutor(THREADS)
        self._normalise, self._out = functools.partial(normalise, statistics=statistics), torch.empty(0)

    def __call__(self, images: Any) -> Any:
        if len(self._out) < images.numel():
            self._out = torch.empty(images.numel(), dtype=self._dtype)
        out = self._out[: images.numel()].view(images.shape)
        list(self._threads.map(self._normalise, images.chunk(THREADS), out.chunk(THREADS)))
        return out
