"""Finds out whether a function of the image alone moves pixels, since boxes and masks can't follow it."""

import itertools
import re
from collections.abc import Callable, Mapping

import numpy as np

from packtool.arrays import Array, Doubles
from packtool.kernel.canvas import Size

_TRIES, _BLOCK, _COMPARED_SIDE = 32, 4, 128
_MOVING_STEPS = re.compile("Flip|Crop|Resize|Rotat|Affine|Perspective|Pad|Zoom|Augment|AugMix|Elastic|ScaleJitter")


def is_a_moving_step(transform: object) -> bool:
    return type(transform).__module__.startswith(("torchvision.", "timm.")) and bool(
        _MOVING_STEPS.search(repr(transform))
    )


def moves_pixels(transform: object, run: Callable[[Array], object], shape: tuple[int, int, int], dtype: str) -> bool:
    """A library's steps are known by their names. Any other function is `run` on a random pattern, several times.

    Whatever it does to colours, the result matches the pattern best where it lies unshifted, unless it was moved.
    """
    if is_a_moving_step(transform):
        return True
    size, block = shape[:2], _BLOCK if min(shape[:2]) >= 8 * _BLOCK else 1
    rows, columns = (np.arange(side) // block for side in size)
    rng = np.random.default_rng(0)
    for _ in range(_TRIES):
        pattern = rng.integers(40, 120, (rows[-1] + 1, columns[-1] + 1))[rows][:, columns]
        plane = plane_of(run(np.repeat(pattern[:, :, None], shape[2], 2).astype(dtype)), size)
        if plane is None or _is_moved(pattern, plane):
            return True
    return False


def image_in(value: object, size: Size) -> Array | None:
    """The image that a transform has given, with this size as its first two axes. None if it has another size."""
    if isinstance(value, Mapping | list | tuple):
        found = (image_in(each, size) for each in (value.values() if isinstance(value, Mapping) else value))
        return next((each for each in found if each is not None), None)
    image = np.asarray(value.detach().float().cpu() if hasattr(value, "detach") else value)
    image = image[0] if image.ndim == 4 and len(image) == 1 else image  # as a batch of one
    if image.shape[:2] == size and (image.ndim != 3 or image.shape[1:] != size or not hasattr(value, "detach")):
        return image
    return np.moveaxis(image, (-2, -1), (0, 1)) if image.shape[-2:] == size else None


def plane_of(value: object, size: Size) -> Doubles | None:
    image = image_in(value, size)
    return None if image is None else image.reshape(*size, -1).mean(axis=2, dtype=np.float64)


def _is_moved(pattern: Array, plane: Doubles) -> bool:
    """A turn or a zoom moves the corners most. Erasing may spoil one or two of them."""
    reaches = (min(side // 2 + 1, _COMPARED_SIDE) for side in plane.shape)
    rows, columns = ((slice(reach), slice(-reach, None)) for reach in reaches)
    corners = [_is_shifted(pattern[corner], plane[corner]) for corner in itertools.product(rows, columns)]
    return sum(corners) > 2 or (max(plane.shape) <= _COMPARED_SIDE and _is_shifted(pattern, plane))


def _is_shifted(pattern: Array, plane: Doubles) -> bool:
    """By their edges, of which a patch that is erased adds few."""
    one, other = (each - np.roll(each, (1, 1), (0, 1)) for each in (pattern, plane))
    other = np.clip(other, *np.quantile(other, (0.1, 0.9)))
    matches = np.abs(np.fft.irfft2(np.fft.rfft2(one).conj() * np.fft.rfft2(other), one.shape))
    return bool(other.std() > 1e-9 and matches[0, 0] < 0.9 * matches.max())
