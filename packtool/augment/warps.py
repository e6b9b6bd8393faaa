"""Steps that flip, turn, shear or shift the image."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Doubles
from packtool.augment import arguments
from packtool.augment.plan import Fill, Samples
from packtool.augment.step import ChanceStep, Step
from packtool.kernel.canvas import PerSample, Size


def _matrix(
    linear: tuple[PerSample, ...], source: tuple[PerSample, PerSample], target: tuple[PerSample, PerSample]
) -> tuple[PerSample, ...]:
    """The warp with this 2 x 2 part that shows the image's point `source` at `target`. Points are (x, y)."""
    xx, xy, yx, yy = linear
    return xx, xy, source[0] - xx * target[0] - xy * target[1], yx, yy, source[1] - yx * target[0] - yy * target[1]


def _within(samples: Samples, span: arguments.Span) -> Doubles:
    """In float32, as torchvision draws. With round numbers, that decides which of two pixels is the nearest."""
    return samples.uniform(*span).astype(np.float32).astype(np.float64)


def rotate(
    samples: Samples, degrees: PerSample, interpolation: str, fill: Fill, center: Any = None, expand: bool = False
) -> None:
    """Counter-clockwise, as Pillow's Image.rotate."""
    heights, widths = samples.size
    cos, sin = (np.round(ratio(np.radians(degrees % 360)), 15) for ratio in (np.cos, np.sin))
    source = target = center or (widths / 2, heights / 2)
    size = None
    if expand:
        xx, xy, x, yx, yy, y = _matrix((cos, -sin, sin, cos), source, target)
        sides = []
        for across, down, offset in (yx * widths, yy * heights, y), (xx * widths, xy * heights, x):
            corners = np.array([0 * across, across, down, across + down]) + offset
            side = np.ceil(corners.max(axis=0)) - np.floor(corners.min(axis=0))
            sides.append(np.where((degrees % 90 == 0) & (center is None), np.abs(across + down), side).astype(np.int64))
        size = tuple(sides)
        target = target[0] + (size[1] - widths) / 2, target[1] + (size[0] - heights) / 2
    samples.warp(_matrix((cos, -sin, sin, cos), source, target), interpolation, fill, size)


@dataclass(frozen=True)
class _Flip(ChanceStep):
    p: float = 0.5
    # torchvision's v2 takes a keypoint for a pixel's number, so its flip gives W - 1 - x, where a box's gives W - x.
    _counts_pixels: bool = field(default=False, kw_only=True, repr=False)
    _is_flip = _moves_pixels = _may_follow_normalize = True


class RandomHorizontalFlip(_Flip):
    def _apply(self, samples: Samples) -> None:
        samples.mirror()
        if self._counts_pixels:
            samples.shift_keypoints(-1, 0)


class RandomVerticalFlip(_Flip):
    def _apply(self, samples: Samples) -> None:
        samples.warp((1, 0, 0, 0, -1, samples.sides[0]), "nearest", (0,))
        if self._counts_pixels:
            samples.shift_keypoints(0, -1)


@dataclass(frozen=True)
class RandomRotate90(ChanceStep):
    """Turns by 0, 90, 180 or 270 degrees, each as likely."""

    p: float = 1.0
    _moves_pixels = _may_follow_normalize = True

    def _size_after(self, size: Size | None) -> Size | None:
        return size if size and size[0] == size[1] else None

    def _apply(self, samples: Samples) -> None:
        turned = samples.by_chance(0.75)
        rotate(turned, 90.0 + 90 * turned.below(3), "nearest", (0,), expand=True)


@dataclass(frozen=True)
class RandomRotation(Step):
    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Any = None
    fill: Any = 0
    _moves_pixels = True

    def _size_after(self, size: Size | None) -> Size | None:
        return None if self.expand else size

    def _plan(self, samples: Samples) -> None:
        rotate(samples, _within(samples, self.degrees), self.interpolation, self.fill, self.center, self.expand)


@dataclass(frozen=True)
class RandomAffine(Step):
    """Turns clockwise, shifts by shares of the width and height, scales, and shears by degrees along x and y."""

    degrees: Any
    translate: Any = None
    scale: Any = None
    shear: Any = None
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Any = None
    _moves_pixels = True

    def _checked(self) -> dict[str, object]:
        shear = self.shear if self.shear is not None else 0
        if not arguments.is_sequence(shear):
            shear = arguments.span_around("shear", shear, 0)
        return {
            "translate": (0.0, 0.0)
            if self.translate is None
            else arguments.several("translate", self.translate, (2,), 0, 1),
            "scale": (1.0, 1.0) if self.scale is None else arguments.span("scale", self.scale, 0.001, 1000),
            "shear": (*arguments.several("shear", shear, (2, 4), -89, 89), 0.0, 0.0)[:4],
        }

    def _plan(self, samples: Samples) -> None:
        heights, widths = samples.size
        turn, scale = np.radians(_within(samples, self.degrees)), _within(samples, self.scale)
        right = np.rint(samples.uniform(-1, 1) * self.translate[0] * widths)
        down = np.rint(samples.uniform(-1, 1) * self.translate[1] * heights)
        shear_x, shear_y = (np.radians(_within(samples, span)) for span in (self.shear[:2], self.shear[2:]))
        # The turn and the shears keep areas, so their inverse has the same four numbers.
        xx, yx = np.cos(turn - shear_y) / np.cos(shear_y), np.sin(turn - shear_y) / np.cos(shear_y)
        xy, yy = -xx * np.tan(shear_x) - np.sin(turn), np.cos(turn) - yx * np.tan(shear_x)
        inverse = yy / scale, -xy / scale, -yx / scale, xx / scale
        x, y = self.center or (widths / 2, heights / 2)
        samples.warp(_matrix(inverse, (x, y), (x + right, y + down)), self.interpolation, self.fill)
