"""Albumentations' steps that flip, turn, warp or distort the image."""

import math
from typing import Any

import numpy as np

from packtool.augment.plan import Samples
from packtool.augment.translators.albumentations.step import BORDERS, INTERPOLATIONS, Moving, whole_numbers
from packtool.augment.translators.surroundings import Surroundings
from packtool.augment.warps import matrix_through, perspective_between, square_or_none
from packtool.kernel import program
from packtool.kernel.canvas import PerSample, Size
from packtool.kernel.program import Code

_Linear = tuple[PerSample, PerSample, PerSample, PerSample]  # two rows of two, which take a step to one in the result


def _count_pixels(samples: Samples, forwards: _Linear) -> None:
    """Albumentations takes a keypoint for a pixel's number, and so turns it about a place half a pixel from a box's."""
    xx, xy, yx, yy = forwards
    samples.shift_keypoints((xx + xy - 1) / 2, (yx + yy - 1) / 2)


def _turn(samples: Samples, transposes: PerSample, upwards: PerSample, leftwards: PerSample) -> None:
    samples.turn(transposes, upwards, leftwards)
    swapped = transposes * (upwards - leftwards)
    samples.shift_keypoints(-leftwards - swapped, -upwards + swapped)


class HorizontalFlip(Moving):
    _is_flip, _draws = True, False

    def _plan(self, samples: Samples) -> None:
        samples.mirror()
        samples.shift_keypoints(-1, 0)


class VerticalFlip(HorizontalFlip):
    def _plan(self, samples: Samples) -> None:
        _turn(samples, 0, 1, 0)


class RandomRotate90(Moving):
    def _size_after(self, size: Size | None) -> Size | None:
        return square_or_none(size)

    def _plan(self, samples: Samples) -> None:
        quarters = samples.below(4)
        _turn(samples, quarters % 2, quarters // 2, (quarters + 1) // 2 % 2)


class D4(RandomRotate90):
    _mirrors = True

    def _plan(self, samples: Samples) -> None:
        _turn(samples, samples.below(2), samples.below(2), samples.below(2))


class SquareSymmetry(D4):
    pass


class Transpose(Moving):
    _mirrors, _draws = True, False

    def _size_after(self, size: Size | None) -> Size | None:
        return size and (size[1], size[0])

    def _plan(self, samples: Samples) -> None:
        _turn(samples, 1, 0, 0)


class _Warping(Moving):
    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        resizes = getattr(given, "fit_output", False) or getattr(given, "crop_border", False)
        return not resizes and getattr(given, "keep_size", True) and super()._fits(given, surroundings)

    @property
    def _interpolation(self) -> str:
        """A warp takes INTER_AREA for linear."""
        name = INTERPOLATIONS[self.given.interpolation]
        return {"opencv-nearest": "nearest", "opencv-area": "opencv-linear"}.get(name, name)

    def _warp(self, samples: Samples, forwards: _Linear, right: PerSample = 0, down: PerSample = 0) -> None:
        """About the middle, which then moves by these pixels."""
        (xx, xy, yx, yy), (heights, widths) = forwards, samples.size
        determinant, middle = xx * yy - xy * yx, (widths / 2, heights / 2)
        inverse = yy / determinant, -xy / determinant, -yx / determinant, xx / determinant
        matrix = matrix_through(inverse, middle, (middle[0] + right, middle[1] + down))
        samples.project(matrix, self._interpolation, BORDERS[self.given.border_mode], self.fill)
        _count_pixels(samples, forwards)


class Rotate(_Warping):
    def _plan(self, samples: Samples) -> None:
        turn = np.radians(samples.uniform(*self.given.limit))
        self._warp(samples, (np.cos(turn), np.sin(turn), -np.sin(turn), np.cos(turn)))


class SafeRotate(_Warping):
    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        """It has fit_output, and keeps the size all the same."""
        return Moving._fits(given, surroundings)

    def _plan(self, samples: Samples) -> None:
        turn, (heights, widths) = np.radians(samples.uniform(*self.given.limit)), samples.size
        cos, sin = np.cos(turn), np.sin(turn)
        across = widths / np.floor(heights * np.abs(sin) + widths * np.abs(cos))
        down = heights / np.floor(heights * np.abs(cos) + widths * np.abs(sin))
        self._warp(samples, (across * cos, across * sin, -down * sin, down * cos), 0.5, 0.5)


class Affine(_Warping):
    def _scale(self, samples: Samples, low: float, high: float) -> PerSample:
        if not self.given.balanced_scale:
            return samples.uniform(low, high)
        ends = [end for end, counts in ((low, low < 1), (high, high > 1)) if counts] or [1]
        return samples.uniform(1, np.take(ends, samples.below(len(ends))))

    def _shift(self, samples: Samples, axis: str, sides: PerSample) -> PerSample:
        if (pixels := self.given.translate_px) is not None:
            return whole_numbers(samples, int(pixels[axis][0]), int(pixels[axis][1]))
        shares = self.given.translate_percent
        return 0 if shares is None else np.trunc(samples.uniform(*shares[axis]) * sides)

    def _plan(self, samples: Samples) -> None:
        given, (heights, widths) = self.given, samples.size
        across = self._scale(samples, *given.scale["x"])
        down = across if given.keep_ratio else self._scale(samples, *given.scale["y"])
        slant_x, slant_y = (-np.tan(np.radians(samples.uniform(*given.shear[axis]))) for axis in "xy")
        turn = np.radians(samples.uniform(*given.rotate))
        xx, xy, yx, yy = across * np.cos(turn), down * np.sin(turn), -across * np.sin(turn), down * np.cos(turn)
        forwards = xx + slant_x * yx, xy + slant_x * yy, yx + slant_y * xx, yy + slant_y * xy
        self._warp(samples, forwards, self._shift(samples, "x", widths), self._shift(samples, "y", heights))


class ShiftScaleRotate(Affine):
    pass


class Perspective(_Warping):
    _fills_one_channel = True

    def _plan(self, samples: Samples) -> None:
        spread, sides = samples.uniform(*self.given.scale), np.array(samples.size[::-1]).T[:, None]
        insets = np.abs([samples.normal() * spread for _ in range(8)]).T.reshape(-1, 4, 2) % 0.32
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        points = np.abs(corners - insets) * sides
        edges = np.linalg.norm(points - np.roll(points, -1, axis=1), axis=2)
        longest = np.floor(np.maximum(edges[:, :2], edges[:, 2:])).clip(2)[:, None]  # across, and down
        matrix = perspective_between(corners * sides * sides / longest + 0.5, points + 0.5)
        samples.project(matrix, self._interpolation, BORDERS[self.given.border_mode], self.fill)


class _Distortion(_Warping):
    _fills_one_channel = _distorts = True

    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        return given.interpolation in (0, 1) and super()._fits(given, surroundings)

    def _distort(self, samples: Samples, code: Code, *values: PerSample) -> None:
        mode, border = program.INTERPOLATIONS.index(self._interpolation), BORDERS[self.given.border_mode]
        samples.add(code, *values, mode=mode, border=border, fill=self.fill, key=samples.seeds() * (code != Code.LENS))


class OpticalDistortion(_Distortion):
    def _plan(self, samples: Samples) -> None:
        strength, (heights, widths) = samples.uniform(*self.given.distort_limit), samples.size
        if self.given.mode == "camera":
            self._distort(samples, Code.LENS, strength, strength, widths, heights, 0.5)
        else:
            self._distort(samples, Code.LENS, strength, 0, *[np.hypot(heights, widths) / 2] * 2)


class GridDistortion(_Distortion):
    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        return given.num_steps <= program.MOST_GRID_CELLS and super()._fits(given, surroundings)

    def _plan(self, samples: Samples) -> None:
        self._distort(samples, Code.GRID, self.given.num_steps, *self.given.distort_limit, self.given.normalized)


class ElasticTransform(_Distortion):
    def _plan(self, samples: Samples) -> None:
        given, (heights, widths) = self.given, samples.size
        gain = given.alpha / math.sqrt(3)
        if given.noise_distribution == "gaussian":  # it is divided by its largest value, which follows Gumbel's law
            logs = np.log(heights * widths * (2 if given.same_dxdy else 4))
            gumbel = -np.log(-np.log(samples.uniform(1e-9, 1)))
            gain = given.alpha / ((2 * logs - np.log(4 * math.pi * logs) / 2 + gumbel) / np.sqrt(2 * logs)).clip(1)
        reach = 8 if given.approximate else min(round(8 * given.sigma + 1) // 2, program.MOST_TILE_SIDE)
        layout = program.SAME if given.same_dxdy else program.STACKED
        self._distort(samples, Code.ELASTIC, given.sigma, reach, gain, gain, layout)
