"""Which pixels a Reader gives: its crop, flip, dtype, layout and statistics, checked against the pack."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.errors import OptionError, one_of
from packtool.machine import format_bytes, memory_bytes
from packtool.pack.opened import Pack
from packtool.pixels import statistics
from packtool.pixels.arrays import Array
from packtool.pixels.canvas import DTYPES, Style
from packtool.pixels.draws import Purpose, key_of, uniform
from packtool.pixels.geometry import Size, whole
from packtool.pixels.statistics import Statistics
from packtool.read.crops import CenterCrop, Crop, RandomCrop, RandomResizedCrop, as_size


@dataclass(frozen=True)
class Look:
    """`size` is None where whole images of several sizes are given."""

    crop: Crop | None
    flip: bool
    size: Size | None
    style: Style

    def placements(self, pack: Pack, indices: Array, positions: Array, seed: int, epoch: int) -> Array:
        """The kernel's table for the samples at these positions of an epoch: one row, if that serves them all."""
        if pack.manifest.image.size and not self.flip and not isinstance(self.crop, RandomCrop | RandomResizedCrop):
            indices = indices[:1]
        heights, widths = pack.shapes[indices].astype(np.int64).T
        if self.crop:
            placement = self.crop._place(heights, widths, key_of(seed, epoch, Purpose.CROP), positions)
        else:
            placement = whole(heights, widths)
        if self.flip:
            placement = placement._replace(flip=uniform(key_of(seed, epoch, Purpose.FLIP), positions) < 0.5)
        return placement.table()

    def image_bytes(self, pack: Pack) -> int:
        """Of one delivered image. Where sizes vary, of a typical one."""
        height, width = self.size or pack.shapes[:1000].mean(axis=0)
        return int(height * width) * self.style.channels * np.dtype(DTYPES[self.style.dtype]).itemsize


def choose(
    pack: Pack, batch_size: int, has_images: bool, crop: Any, flip: bool, dtype: str, layout: str, normalize: Any
) -> Look:
    recipe = pack.recipe
    if dtype == "uint8" and recipe.normalized:
        raise OptionError(
            f"{pack.place} holds normalised {recipe.dtype}, so it has no plain pixels. Read it as float32 or float16, "
            "or convert the source with --dtype uint8."
        )
    chosen = _crop(pack, crop, has_images)
    style = Style(
        _statistics(pack, normalize).levels(),
        source_dtype=recipe.dtype,
        dtype=dtype,
        planar=one_of("layout", layout, ("NCHW", "NHWC")) == "NCHW",
        bicubic=isinstance(chosen, RandomResizedCrop) and chosen.interpolation == "bicubic",
        clip=recipe.input_range != "normalized",
        stream=True,  # by the time that a batch is used, it would have left the caches anyway
    )
    look = Look(chosen, bool(flip), chosen.size if chosen else pack.manifest.image.size, style)
    memory = memory_bytes()
    if chosen and has_images and memory and (size := look.image_bytes(pack) * batch_size) > memory:
        raise OptionError(
            f"With a crop of {chosen.size[0]:,} x {chosen.size[1]:,}, one batch takes {format_bytes(size)}, and this "
            f"machine has {format_bytes(memory)}. Make crop or batch_size smaller."
        )
    return look


def _statistics(pack: Pack, normalize: Any) -> Statistics:
    recipe = pack.recipe
    if isinstance(normalize, str) and normalize == "pack":
        return recipe.statistics
    if recipe.normalized:
        raise OptionError(
            f"{pack.place} was normalised when it was converted, and normalize= would do it a second time. "
            "Leave normalize= out, or convert the source with --dtype uint8."
        )
    if isinstance(normalize, str):
        return statistics.named(normalize, recipe.channels)
    if not isinstance(normalize, list | tuple) or len(normalize) != 2:
        raise OptionError(
            f"normalize must be 'pack', 'imagenet', 'unit' or (mean, std), not {normalize!r}. "
            "For the plain pixels, pass dtype='uint8'."
        )
    return statistics.given(normalize[0], normalize[1], recipe.channels)


def _crop(pack: Pack, crop: Any, has_images: bool) -> Crop | None:
    if isinstance(crop, str) and crop == "pack":
        crop = pack.recipe.default_crop
        if crop is None and pack.manifest.image.size is None and has_images:
            (low, narrow), (high, wide) = pack.shapes.min(axis=0), pack.shapes.max(axis=0)
            raise OptionError(
                f"The images of {pack.place} differ in size ({low} to {high} high, {narrow} to {wide} wide), so they "
                "make no single array. Pass crop=224 or crop=packtool.RandomResizedCrop(224), or crop=None for a list "
                "of whole images."
            )
    if isinstance(crop, RandomCrop):
        height, width = pack.manifest.image.size or pack.shapes.min(axis=0).tolist()
        if height + 2 * crop.padding < crop.size[0] or width + 2 * crop.padding < crop.size[1]:
            raise OptionError(
                f"{crop} does not fit every image of {pack.place}: the least height is {height} and the least width "
                f"{width}. Make it smaller, add padding, or use RandomResizedCrop."
            )
    if crop is None or isinstance(crop, RandomCrop | RandomResizedCrop):
        return crop
    if not isinstance(crop, int | np.integer | list | tuple):
        raise OptionError(
            "crop must be 'pack', None, a size, a packtool.RandomCrop or a packtool.RandomResizedCrop, "
            f"not {crop!r} (a {type(crop).__module__}.{type(crop).__name__})."
        )
    return CenterCrop(as_size("crop", crop))
