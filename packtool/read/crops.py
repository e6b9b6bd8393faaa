"""Which pixels a Reader gives: its crop, flip and format. Random crops draw as torchvision's do."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import OptionError, one_of, whole_number
from packtool.pixels import Array
from packtool.pixels.canvas import DTYPES, MAX_SIDE, OutputFormat, Placement, Size, center_offset, whole
from packtool.pixels.draws import Purpose, key_of, uniform
from packtool.pixels.kernel import native

if TYPE_CHECKING:
    from packtool.read.data import Data


def as_size(name: str, size: Any) -> Size:
    """One number or (height, width)."""
    sides = tuple(size) if isinstance(size, list | tuple) else (size,)
    if len(sides) not in (1, 2):
        raise OptionError(f"{name} must be one number or (height, width), not {size!r}.")
    return whole_number(name, sides[0], 1, MAX_SIDE), whole_number(name, sides[-1], 1, MAX_SIDE)


def _checked_range(name: str, span: Any) -> tuple[float, float]:
    try:
        low, high = map(float, span)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 <= low <= high < math.inf or high == 0 or (name == "ratio" and low == 0):
        raise OptionError(f"{name} must be two positive numbers, the smaller first, not {span!r}.")
    return low, high


@dataclass(frozen=True)
class CenterCrop:
    """What `crop=224` means. A smaller image is padded with black."""

    size: Size

    def _place(self, heights: Array, widths: Array, key: int, positions: Array) -> Placement:
        return whole(heights, widths, center_offset(heights, self.size[0]), center_offset(widths, self.size[1]))


@dataclass(frozen=True, init=False)
class RandomCrop:
    """A box of `size` anywhere in the image, after `padding` black pixels are put on each side, and more if needed."""

    size: Size
    padding: int
    pad_if_needed: bool = False

    def __init__(self, size: int | Size, padding: int = 0, *, pad_if_needed: bool = False) -> None:
        object.__setattr__(self, "pad_if_needed", bool(pad_if_needed))
        object.__setattr__(self, "size", as_size("size", size))
        object.__setattr__(self, "padding", whole_number("padding", padding, 0, MAX_SIDE // 4))

    def _place(self, heights: Array, widths: Array, key: int, positions: Array) -> Placement:
        spare = np.array([heights - self.size[0], widths - self.size[1]]) + 2 * self.padding
        drawn = np.array([uniform(key_of(key, axis), positions) for axis in (0, 1)]) * (np.abs(spare) + 1)
        return whole(heights, widths, *(self.padding - drawn.astype(np.int64) - np.minimum(spare, 0)))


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
        object.__setattr__(self, "scale", _checked_range("scale", scale))
        object.__setattr__(self, "ratio", _checked_range("ratio", ratio))
        object.__setattr__(self, "interpolation", one_of("interpolation", name, ("bilinear", "bicubic")))

    def _place(self, heights: Array, widths: Array, key: int, positions: Array) -> Placement:
        boxes = np.empty((len(positions), 4), np.int64)
        native.resized_crop_boxes(heights, widths, key, positions, self.scale, self.ratio, boxes)
        top, left, box_heights, box_widths = boxes.T
        return Placement(heights, widths, top, left, box_heights, box_widths, *self.size)


Crop = CenterCrop | RandomCrop | RandomResizedCrop


@dataclass(frozen=True)
class ImageSpec:
    crop: Crop | None
    flip: bool
    size: Size | None  # None where whole images of several sizes are given
    format: OutputFormat
    pixels: int  # of one image that is given. Where sizes vary, of a typical one
    has_one_placement: bool  # one placement serves every sample

    @property
    def image_bytes(self) -> int:
        return self.pixels * self.format.channels * np.dtype(DTYPES[self.format.dtype]).itemsize

    def placements(self, sizes: Array, positions: Array, seed: int, epoch: int) -> Array:
        """The kernel's table for images of these sizes, at these positions of an epoch."""
        heights, widths = sizes.T.astype(np.int64, order="C")
        if self.crop:
            placement = self.crop._place(heights, widths, key_of(seed, epoch, Purpose.CROP), positions)
        else:
            placement = whole(heights, widths)
        if self.flip:
            placement = placement._replace(flip=uniform(key_of(seed, epoch, Purpose.FLIP), positions) < 0.5)
        return placement.table()


def dtype_name(dtype: Any) -> str:
    """Of a name, a NumPy type or a torch dtype."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def choose_spec(data: "Data", crop: Any, flip: bool, dtype: Any, layout: str, normalize: Any) -> ImageSpec:
    """Check the Reader's arguments of these names."""
    recipe, dtype = data.recipe, one_of("dtype", dtype_name(dtype), ("float32", "float16", "uint8"))
    if dtype == "uint8" != recipe.dtype:
        raise OptionError(
            f"{data} holds {recipe.dtype}, so it has no plain pixels of 8 bits. Read it as float32 or float16, "
            "or convert the source with --dtype uint8."
        )
    if not (isinstance(normalize, str) and normalize == "pack"):
        from packtool.pack.normalising import with_other_statistics

        recipe = with_other_statistics(recipe, normalize, str(data))
    crop = _checked_crop(recipe.default_crop if isinstance(crop, str) and crop == "pack" else crop)
    output = OutputFormat(
        recipe.scale_and_bias(),
        source_dtype=recipe.dtype,
        dtype=dtype,
        planar=one_of("layout", layout, ("NCHW", "NHWC")) == "NCHW",
        bicubic=isinstance(crop, RandomResizedCrop) and crop.interpolation == "bicubic",
        clip=recipe.input_range != "normalized" and not recipe.value_range,
        value_range=recipe.value_range or (0, 255),
        nodata=recipe.nodata,
        stream=True,  # by the time that a batch is used, it would have left the caches anyway
    )
    size = crop.size if crop else data.size
    has_one_placement = bool(data.size) and not flip and not isinstance(crop, RandomCrop | RandomResizedCrop)
    pixels = int(math.prod(size or data.sizes[:1000].mean(axis=0)))
    return ImageSpec(crop, flip, size, output, pixels, has_one_placement)


def _checked_crop(crop: Any) -> Crop | None:
    if crop is None or isinstance(crop, RandomCrop | RandomResizedCrop):
        return crop
    if not isinstance(crop, int | np.integer | list | tuple):
        raise OptionError(
            "crop must be 'pack', None, a size, a packtool.RandomCrop or a packtool.RandomResizedCrop, "
            f"not {crop!r} (a {type(crop).__module__}.{type(crop).__name__}). Other steps go in augment=."
        )
    return CenterCrop(as_size("crop", crop))
