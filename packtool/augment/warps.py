"""Steps that flip, turn, shear or shift the image."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Array, Doubles
from packtool.augment import arguments
from packtool.augment.plan import Fill, Samples
from packtool.augment.step import ChanceStep, Step
from packtool.errors import OptionError, one_of
from packtool.kernel import program
from packtool.kernel.canvas import PerSample, Size


def matrix_through(
    linear: tuple[PerSample, ...], source: tuple[PerSample, PerSample], target: tuple[PerSample, PerSample]
) -> tuple[PerSample, ...]:
    """The warp with this 2 x 2 part that shows the image's point `source` at `target`. Points are (x, y)."""
    xx, xy, yx, yy = linear
    return xx, xy, source[0] - xx * target[0] - xy * target[1], yx, yy, source[1] - yx * target[0] - yy * target[1]


def perspective_between(shown_at: Array, sources: Array) -> tuple[PerSample, ...]:
    """The perspective that shows each sample's four points `sources` at its four others. Both are N x 4 x 2."""

    def cofactors(columns: Array) -> Array:
        return np.cross(np.roll(columns, -1, axis=1), np.roll(columns, -2, axis=1))

    def from_a_basis(points: Array) -> Array:
        """The columns of the matrix that takes the three axes and their sum to the points."""
        points = np.concatenate([points, np.ones((len(points), 4, 1))], axis=2)
        columns: Array = points[:, :3] * (cofactors(points[:, :3]) @ points[:, 3, :, None])
        return columns

    matrices = from_a_basis(sources).transpose(0, 2, 1) @ cofactors(from_a_basis(shown_at))
    with np.errstate(all="ignore"):  # in a tiny image, three of the points may lie on one line
        matrices /= matrices[:, 2:, 2:]
        matrices[~((np.abs(np.linalg.det(matrices)) > 1e-9) & (np.abs(matrices).max(axis=(1, 2)) < 1e6))] = np.eye(3)
    return tuple(matrices.reshape(-1, 9).T[:8])


def square_or_none(size: Size | None) -> Size | None:
    return size if size and size[0] == size[1] else None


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
        xx, xy, x, yx, yy, y = matrix_through((cos, -sin, sin, cos), source, target)
        sides = []
        for across, down, offset in (yx * widths, yy * heights, y), (xx * widths, xy * heights, x):
            corners = np.array([0 * across, across, down, across + down]) + offset
            side = np.ceil(corners.max(axis=0)) - np.floor(corners.min(axis=0))
            sides.append(np.where((degrees % 90 == 0) & (center is None), np.abs(across + down), side).astype(np.int64))
        size = tuple(sides)
        target = target[0] + (size[1] - widths) / 2, target[1] + (size[0] - heights) / 2
    samples.warp(matrix_through((cos, -sin, sin, cos), source, target), interpolation, fill, size)


@dataclass(frozen=True)
class _Flip(ChanceStep):
    p: float = 0.5
    # torchvision's v2 takes a keypoint for a pixel's number, so its flip gives W - 1 - x, where a box's gives W - x.
    _counts_pixels: bool = field(default=False, kw_only=True, repr=False)
    _is_flip = _moves_pixels = _may_follow_normalize = True
    _draws = False


class RandomHorizontalFlip(_Flip):
    """Mirrors left and right."""

    def _apply(self, samples: Samples) -> None:
        samples.mirror()
        if self._counts_pixels:
            samples.shift_keypoints(-1, 0)


class RandomVerticalFlip(_Flip):
    """Mirrors top and bottom."""

    def _apply(self, samples: Samples) -> None:
        samples.turn(upwards=1)
        if self._counts_pixels:
            samples.shift_keypoints(0, -1)


@dataclass(frozen=True)
class RandomRotate90(ChanceStep):
    """Turns by 0, 90, 180 or 270 degrees, each as likely."""

    p: float = 1.0
    _moves_pixels = _may_follow_normalize = True

    def _size_after(self, size: Size | None) -> Size | None:
        return square_or_none(size)

    def _apply(self, samples: Samples) -> None:
        quarters = samples.below(4)
        samples.turn(quarters % 2, quarters // 2, (quarters + 1) // 2 % 2)


@dataclass(frozen=True)
class RandomRotation(Step):
    """Turns anticlockwise, by a random angle within `degrees`."""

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
        samples.warp(matrix_through(inverse, (x, y), (x + right, y + down)), self.interpolation, self.fill)


def nearest_or_bilinear(interpolation: object) -> dict[str, object]:
    name = arguments.interpolation("interpolation", interpolation)
    return {"interpolation": one_of("interpolation", name, ("nearest", "bilinear"))}


@dataclass(frozen=True)
class RandomPerspective(ChanceStep):
    """Each corner moves inwards, by up to `distortion_scale` of half the sides."""

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Any = 0
    _moves_pixels = True

    def _checked(self) -> dict[str, object]:
        scale = arguments.probability("distortion_scale", self.distortion_scale)
        return {"distortion_scale": scale} | nearest_or_bilinear(self.interpolation)

    def _apply(self, samples: Samples) -> None:
        corners, sides = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), samples.size[::-1]
        insets = [samples.below((self.distortion_scale * (side // 2)).astype(np.int64) + 1) for side in sides * 4]
        starts = corners * (np.array(sides).T[:, None] - 1.0)
        ends = starts + (1 - 2 * corners) * np.array(insets).T.reshape(-1, 4, 2)
        samples.project(perspective_between(ends, starts), self.interpolation, "cut", self.fill)


@dataclass(frozen=True)
class ElasticTransform(Step):
    """Shifts each pixel by `alpha` times noise that is blurred by `sigma`.

    The shifts are worked out at knots half a sigma apart, and masks and roles of the image's size follow. Boxes and
    points can't, so with those torchvision's own runs as itself. Where it blends the image's edge with the fill, it
    keeps more of the image than torchvision does.
    """

    alpha: Any = 50.0
    sigma: Any = 5.0
    interpolation: Any = "bilinear"
    fill: Any = 0
    _moves_pixels = _distorts = True

    def _checked(self) -> dict[str, object]:
        alpha, sigma = (
            arguments.several(name, value if arguments.is_sequence(value) else [value], (1, 2), low, 4000)
            for name, value, low in (("alpha", self.alpha, -4000), ("sigma", self.sigma, 1))
        )
        if sigma[0] != sigma[-1]:
            raise OptionError(f"sigma must be the same across and down, not {self.sigma!r}.")
        return {"alpha": (alpha[0], alpha[-1]), "sigma": sigma[0]} | nearest_or_bilinear(self.interpolation)

    def _plan(self, samples: Samples) -> None:
        gains = (each / 2 / math.sqrt(3) for each in self.alpha)  # its noise is uniform, and in halves of the sides
        values = self.sigma, int(8 * self.sigma + 1) // 2, *gains, program.APART
        mode = program.INTERPOLATIONS.index(self.interpolation)
        samples.add(program.Code.ELASTIC, *values, mode=mode, fill=self.fill, key=samples.seeds())
