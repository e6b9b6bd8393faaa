"""Steps that choose the image's size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Doubles
from packtool.augment import arguments
from packtool.augment.plan import Samples, Sides
from packtool.augment.step import Step
from packtool.errors import OptionError, whole_number
from packtool.kernel import native
from packtool.kernel.canvas import PerSample, Size, center_offset
from packtool.kernel.program import MOST_TILE_SIDE


@dataclass(frozen=True)
class _ToSize(Step):
    size: Any
    _moves_pixels = _sets_size = True

    def _size_after(self, size: Size | None) -> Size:
        return self.size[0], self.size[1]


@dataclass(frozen=True)
class RandomResizedCrop(_ToSize):
    """A box with a random share (`scale`) of the image's area and a random `ratio`, resized to `size`."""

    scale: arguments.Span = (0.08, 1.0)
    ratio: arguments.Span = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True
    _may_follow_normalize = True

    def _checked(self) -> dict[str, object]:
        return {
            "scale": arguments.span("scale", self.scale, 0, 1e6),
            "ratio": arguments.span("ratio", self.ratio, 1e-6, 1e6),
        }

    def _plan(self, samples: Samples) -> None:
        samples.resize(resized_crop_boxes(samples, self.scale, self.ratio), self.size, self.interpolation)


def resized_crop_boxes(samples: Samples, scale: arguments.Span, ratio: arguments.Span) -> tuple[PerSample, ...]:
    boxes, positions = np.empty((len(samples), 4), np.int64), np.ascontiguousarray(samples.positions)
    heights, widths = map(np.ascontiguousarray, samples.size)
    native.resized_crop_boxes(heights, widths, samples.next_key(), positions, scale, ratio, boxes)
    return tuple(boxes.T)


@dataclass(frozen=True)
class Window(_ToSize):
    _is_after_normalize: bool = field(default=False, kw_only=True, repr=False)

    def _crop(self, samples: Samples, top: PerSample, left: PerSample) -> None:
        padding_mode = getattr(self, "padding_mode", "constant")
        ends = zip((top, left), self.size, samples.sides, strict=True)
        pads = (np.any((start < 0) | (start + length > side)) for start, length, side in ends)
        if self._is_after_normalize and padding_mode == "constant" and any(pads):
            raise OptionError(
                f"{type(self).__name__} pads an image after Normalize, which packtool can't. Move it before."
            )
        samples.crop(top, left, self.size, padding_mode, getattr(self, "fill", (0,)))


@dataclass(frozen=True)
class RandomCrop(Window):
    """A box of `size` anywhere in the padded image."""

    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    def _plan(self, samples: Samples) -> None:
        corner = []
        for side, wanted, before, after in zip(
            samples.sides, self.size, self.padding[1::-1], self.padding[:1:-1], strict=True
        ):
            spare = side + before + after - wanted
            if not self.pad_if_needed and np.any(spare < 0):
                raise OptionError(
                    f"RandomCrop({self.size}) does not fit an image with a side of {np.min(side)}. "
                    "Make it smaller, resize first, add padding, or pass pad_if_needed=True."
                    + " Its size is in pixels of image, and the other roles' patches follow by their scale."
                    * bool(samples.plan.roles)
                )
            corner.append(samples.below(np.abs(spare) + 1) - before + np.minimum(spare, 0))
        self._crop(samples, corner[0], corner[1])


@dataclass(frozen=True)
class CenterCrop(Window):
    """The middle of the image. A smaller one is padded with `fill`."""

    fill: Any = 0
    _draws = False

    def _plan(self, samples: Samples) -> None:
        top, left = (-center_offset(side, wanted) for side, wanted in zip(samples.sides, self.size, strict=True))
        self._crop(samples, top, left)


@dataclass(frozen=True)
class Corner(Window):
    """One of FiveCrop's. With `bottom` and `right`, it lies at those edges."""

    bottom: bool
    right: bool
    _draws = False

    def _plan(self, samples: Samples) -> None:
        down, across = (side - wanted for side, wanted in zip(samples.sides, self.size, strict=True))
        if np.min([down, across]) < 0:
            raise OptionError(f"Five crops of {self.size} don't fit an image with a side of {np.min(samples.size)}.")
        self._crop(samples, down * self.bottom, across * self.right)


@dataclass(frozen=True)
class FiveCrop(_ToSize):
    """Five views: the top left, top right, bottom left and bottom right corners, and the middle.

    Only `ToTensor`, `Normalize` and their like may follow. With a `Lambda` that stacks the crops it is foreign, and a
    batch is N x 5 x C x H x W.
    """


@dataclass(frozen=True)
class TenCrop(FiveCrop):
    """FiveCrop's views, and then those of the mirrored image."""

    vertical_flip: bool = False


@dataclass(frozen=True)
class Pad(Step):
    """`padding` is for every side, for left and right and then top and bottom, or for left, top, right and bottom."""

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"
    _moves_pixels, _draws = True, False

    def _padded(self, height: PerSample, width: PerSample) -> Sides:
        left, top, right, bottom = self.padding
        return top + height + bottom, left + width + right

    def _size_after(self, size: Size | None) -> Size | None:
        return size and self._padded(*size)

    def _plan(self, samples: Samples) -> None:
        samples.crop(-self.padding[1], -self.padding[0], self._padded(*samples.sides), self.padding_mode, self.fill)


@dataclass(frozen=True)
class Resize(Step):
    """One number is the short side, and (height, width) the whole size. `max_size` limits the long side."""

    size: Any
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True
    _moves_pixels = _sets_size = _may_follow_normalize = True
    _draws = False

    def _checked(self) -> dict[str, object]:
        if self.size is None and self.max_size is not None:
            return {"size": None, "max_size": whole_number("max_size", self.max_size, 1, MOST_TILE_SIDE)}
        size = arguments.sides("size", self.size, (1, 2), 1, MOST_TILE_SIDE)
        if self.max_size is not None and len(size) == 2:
            raise OptionError("max_size goes with a size of one number, the short side.")
        most = self.max_size and whole_number("max_size", self.max_size, size[0] + 1)
        return {"size": size if len(size) == 2 else size[0], "max_size": most}

    def _size_after(self, size: Size | None) -> Size | None:
        if size is None and not isinstance(self.size, tuple):
            return None
        height, width = self._resized(*np.array(size or self.size))
        return int(height), int(width)

    def _plan(self, samples: Samples) -> None:
        samples.resize((0, 0, *samples.sides), self._resized(*samples.sides), self.interpolation)

    def _resized(self, heights: PerSample, widths: PerSample) -> Sides:
        if isinstance(self.size, tuple):
            return self.size
        short, long = np.minimum(heights, widths), np.maximum(heights, widths)
        if self.size is not None:
            short, long = self.size, self.size * long // short
        if self.max_size:
            is_limited = (long > self.max_size) | (self.size is None)
            short = np.where(is_limited, np.maximum(self.max_size * short // long, 1), short)
            long = np.where(is_limited, self.max_size, long)
        return np.where(widths <= heights, long, short), np.where(widths <= heights, short, long)


class ToRandomSize(Step):
    """Resizes the whole image, to a size that differs from sample to sample."""

    _moves_pixels = _sets_size = _may_follow_normalize = True

    def _size_after(self, size: Size | None) -> None:
        return None


def _rescale(samples: Samples, scale: Doubles, interpolation: str) -> None:
    """Sides are rounded down, as in torchvision."""
    height, width = (np.maximum(side * scale, 1).astype(np.int64) for side in samples.size)
    samples.resize((0, 0, *samples.size), (height, width), interpolation)


@dataclass(frozen=True)
class ScaleJitter(ToRandomSize):
    """Fits the image inside `target_size`, which torchvision takes as (width, height), times a random scale."""

    target_size: Any
    scale_range: arguments.Span = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _checked(self) -> dict[str, object]:
        target_size = arguments.size("target_size", self.target_size)
        return {"target_size": target_size, "scale_range": arguments.span("scale_range", self.scale_range, 1e-6, 1e6)}

    def _plan(self, samples: Samples) -> None:
        heights, widths = samples.size
        fit = np.minimum(self.target_size[1] / heights, self.target_size[0] / widths)
        _rescale(samples, fit * samples.uniform(*self.scale_range), self.interpolation)


@dataclass(frozen=True)
class RandomResize(ToRandomSize):
    """Resizes the short side to a random length from `min_size` to `max_size - 1`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _checked(self) -> dict[str, object]:
        least = whole_number("min_size", self.min_size, 1, MOST_TILE_SIDE)
        return {"min_size": least, "max_size": whole_number("max_size", self.max_size, least + 1, MOST_TILE_SIDE)}

    def _plan(self, samples: Samples) -> None:
        (heights, widths), short = samples.size, self.min_size + samples.below(self.max_size - self.min_size)
        height, width = (side * short // np.minimum(heights, widths) for side in (heights, widths))
        samples.resize((0, 0, heights, widths), (height, width), self.interpolation)


@dataclass(frozen=True)
class RandomShortestSize(ToRandomSize):
    """Resizes the short side to one of the lengths in `min_size`, or less if the long one would pass `max_size`."""

    min_size: Any
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _checked(self) -> dict[str, object]:
        given = self.min_size if arguments.is_sequence(self.min_size) and len(self.min_size) else [self.min_size]
        lengths = tuple(whole_number("min_size", each, 1, MOST_TILE_SIDE) for each in given)
        most = None if self.max_size is None else whole_number("max_size", self.max_size, 1)
        return {"min_size": lengths, "max_size": most}

    @property
    def _draws(self) -> bool:  # type: ignore[override]
        return len(set(self.min_size)) > 1

    def _plan(self, samples: Samples) -> None:
        scale = np.take(self.min_size, samples.below(len(self.min_size))) / np.minimum(*samples.size)
        if self.max_size:
            scale = np.minimum(scale, self.max_size / np.maximum(*samples.size))
        _rescale(samples, scale, self.interpolation)


@dataclass(frozen=True)
class Letterbox(_ToSize):
    """The whole image, as large as fits inside `size`, in the middle of `fill`. It is what `--fit pad` does."""

    fill: Any = 0
    interpolation: Any = "bilinear"
    _draws = False

    def _plan(self, samples: Samples) -> None:
        heights, widths = samples.sides
        scale = np.minimum(self.size[0] / heights, self.size[1] / widths)
        height, width = (np.maximum(np.rint(side * scale), 1).astype(np.int64) for side in (heights, widths))
        samples.resize((0, 0, heights, widths), (height, width), self.interpolation)
        top, left = -center_offset(height, self.size[0]), -center_offset(width, self.size[1])
        samples.crop(top, left, self.size, "constant", self.fill)
