"""Crops: for each image, which box is taken and where it lands. Random ones draw as torchvision's do."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.errors import OptionError, one_of, whole_number
from packtool.pixels.arrays import Array
from packtool.pixels.draws import key_of, uniform
from packtool.pixels.geometry import MAX_SIDE, Placement, Size, center_offset, whole

_TRIES = 10


def as_size(name: str, size: Any) -> Size:
    """One number or (height, width)."""
    sides = tuple(size) if isinstance(size, list | tuple) else (size,)
    if len(sides) not in (1, 2):
        raise OptionError(f"{name} must be one number or (height, width), not {size!r}.")
    return whole_number(name, sides[0], 1, MAX_SIDE), whole_number(name, sides[-1], 1, MAX_SIDE)


def _span(name: str, span: Any) -> tuple[float, float]:
    try:
        low, high = map(float, span)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 <= low <= high < math.inf or high == 0 or (name == "ratio" and low == 0):
        raise OptionError(f"{name} must be two positive numbers, the smaller first, not {span!r}.")
    return low, high


def _up_to(most: Array, key: int, positions: Array) -> Array:
    """A whole number from 0 to `most`, inclusive."""
    drawn: Array = (uniform(key, positions) * (most + 1)).astype(np.int64)
    return drawn


@dataclass(frozen=True)
class CenterCrop:
    """What `crop=224` means. A smaller image is padded with black."""

    size: Size

    def _place(self, heights: Array, widths: Array, key: int, positions: Array) -> Placement:
        return whole(heights, widths, center_offset(heights, self.size[0]), center_offset(widths, self.size[1]))


@dataclass(frozen=True, init=False)
class RandomCrop:
    """A box of `size` anywhere in the image, after `padding` black pixels are put on each side."""

    size: Size
    padding: int

    def __init__(self, size: int | Size, padding: int = 0) -> None:
        object.__setattr__(self, "size", as_size("size", size))
        object.__setattr__(self, "padding", whole_number("padding", padding, 0, MAX_SIDE // 4))

    def _place(self, heights: Array, widths: Array, key: int, positions: Array) -> Placement:
        top = _up_to(heights + 2 * self.padding - self.size[0], key_of(key, 0), positions)
        left = _up_to(widths + 2 * self.padding - self.size[1], key_of(key, 1), positions)
        return whole(heights, widths, self.padding - top, self.padding - left)


@dataclass(frozen=True, init=False)
class RandomResizedCrop:
    """A box with a random share (`scale`) of the stored image's area and a random `ratio`, resized to `size`."""

    size: Size
    scale: tuple[float, float]
    ratio: tuple[float, float]
    interpolation: str

    def __init__(
        self,
        size: int | Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
    ) -> None:
        name = getattr(interpolation, "value", interpolation)  # torchvision's InterpolationMode
        object.__setattr__(self, "size", as_size("size", size))
        object.__setattr__(self, "scale", _span("scale", scale))
        object.__setattr__(self, "ratio", _span("ratio", ratio))
        object.__setattr__(self, "interpolation", one_of("interpolation", name, ("bilinear", "bicubic")))

    def _place(self, heights: Array, widths: Array, key: int, positions: Array) -> Placement:
        # An image for which every try fails gets the largest centred box of an allowed ratio.
        box_heights = np.clip(np.rint(widths / self.ratio[0]), 1, heights).astype(np.int64)
        box_widths = np.clip(np.rint(heights * self.ratio[1]), 1, widths).astype(np.int64)
        low, high = map(math.log, self.ratio)
        left_over = np.arange(len(positions))
        for attempt in range(_TRIES):
            height, width, at = heights[left_over], widths[left_over], positions[left_over]
            share = self.scale[0] + (self.scale[1] - self.scale[0]) * uniform(key_of(key, 2, attempt), at)
            ratio = np.exp(low + (high - low) * uniform(key_of(key, 3, attempt), at))
            area = height * width * share
            tall, wide = np.rint(np.sqrt(area / ratio)), np.rint(np.sqrt(area * ratio))
            fits = (tall > 0) & (tall <= height) & (wide > 0) & (wide <= width)
            box_heights[left_over[fits]], box_widths[left_over[fits]] = tall[fits], wide[fits]
            left_over = left_over[~fits]
            if not len(left_over):
                break
        spare_rows, spare_columns = heights - box_heights, widths - box_widths
        top, left = _up_to(spare_rows, key_of(key, 0), positions), _up_to(spare_columns, key_of(key, 1), positions)
        top[left_over], left[left_over] = spare_rows[left_over] // 2, spare_columns[left_over] // 2
        return Placement(heights, widths, top, left, box_heights, box_widths, *self.size)


Crop = CenterCrop | RandomCrop | RandomResizedCrop
