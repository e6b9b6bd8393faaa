"""Albumentations' steps that crop, resize, pad or cut holes."""

from typing import Any

import numpy as np

from packtool.augment.crops import resized_crop_boxes
from packtool.augment.plan import Samples, Sides
from packtool.augment.translators.albumentations.step import BORDERS, INTERPOLATIONS, Moving, Translated, whole_numbers
from packtool.augment.translators.surroundings import Surroundings
from packtool.errors import OptionError
from packtool.kernel import program
from packtool.kernel.canvas import PerSample, Size
from packtool.kernel.program import Code

_MOST_HOLES = 100


class _Sizing(Moving):
    _sets_size = True

    def _size_after(self, size: Size | None) -> Size | None:
        given = self.given
        found: Size | None = (given.height, given.width) if hasattr(given, "height") else getattr(given, "size", None)
        return found and (found[0], found[1])

    def _resize(self, samples: Samples, box: tuple[PerSample, ...], size: Sides) -> None:
        interpolation = INTERPOLATIONS[self.given.interpolation]
        if not self.given.area_for_downscale:
            samples.resize(box, size, interpolation)
            return
        numbers = np.array([np.broadcast_to(each, len(samples)) for each in (*box, *size)])
        shrinks = (numbers[2] > numbers[4]) | (numbers[3] > numbers[5])
        for chosen, own in (shrinks, "opencv-area"), (~shrinks, interpolation):
            if len(part := samples.part(chosen)):
                part.resize(tuple(numbers[:4, chosen]), (numbers[4, chosen], numbers[5, chosen]), own)

    def _scale(self, samples: Samples, scale: PerSample, rounded: Any) -> None:
        height, width = (np.maximum(rounded(side * scale), 1).astype(np.int64) for side in samples.size)
        self._resize(samples, (0, 0, *samples.size), (height, width))


class Resize(_Sizing):
    _draws = False

    def _plan(self, samples: Samples) -> None:
        self._resize(samples, (0, 0, *samples.sides), (self.given.height, self.given.width))


class LongestMaxSize(_Sizing):
    _choose: Any = staticmethod(np.min)

    @property
    def _is_random(self) -> bool:
        return np.size(self.given.max_size) > 1

    def _plan(self, samples: Samples) -> None:
        limits = self.given.max_size_hw
        if self.given.max_size is not None:
            lengths = np.ravel(self.given.max_size)
            limits = (lengths[samples.below(len(lengths))],) * 2
        scales = [limit / side for limit, side in zip(limits, samples.size, strict=True) if limit is not None]
        self._scale(samples, self._choose(scales, axis=0), np.rint)


class SmallestMaxSize(LongestMaxSize):
    _choose = staticmethod(np.max)


class RandomScale(_Sizing):
    def _plan(self, samples: Samples) -> None:
        self._scale(samples, 1 + samples.uniform(*self.given.scale_limit), np.floor)


class RandomResizedCrop(_Sizing):
    def _plan(self, samples: Samples) -> None:
        self._resize(samples, resized_crop_boxes(samples, self.given.scale, self.given.ratio), self.given.size)


class RandomSizedCrop(_Sizing):
    def _plan(self, samples: Samples) -> None:
        (heights, widths), wanted = samples.size, whole_numbers(samples, *self.given.min_max_height)
        height, width = np.minimum(wanted, heights), (wanted * self.given.w2h_ratio).astype(np.int64).clip(1, widths)
        box = samples.below(heights - height + 1), samples.below(widths - width + 1), height, width
        self._resize(samples, box, self.given.size)


class RandomCropFromBorders(_Sizing):
    def _plan(self, samples: Samples) -> None:
        given, spans = self.given, []
        shares = (given.crop_top, given.crop_bottom), (given.crop_left, given.crop_right)
        for side, (before, after) in zip(samples.size, shares, strict=True):
            first = np.minimum(whole_numbers(samples, 0, (before * side).astype(np.int64)), side - 1)
            end = whole_numbers(samples, np.maximum(first + 1, ((1 - after) * side).astype(np.int64)), side)
            spans.append((first, end - first))
        samples.crop(spans[0][0], spans[1][0], (spans[0][1], spans[1][1]))


class _Window(_Sizing):
    def _crop(self, samples: Samples, top: PerSample, left: PerSample, size: Sides) -> None:
        samples.crop(top, left, size, BORDERS[self.given.border_mode], self.fill)


def _padding_before(samples: Samples, paddings: Sides, position: str) -> list[PerSample]:
    """Above the image, and to its left."""
    if position == "random":
        return [whole_numbers(samples, 0, each) for each in paddings]
    if position == "center":
        return [each // 2 for each in paddings]
    return [paddings[0] * position.startswith("bottom"), paddings[1] * position.endswith("right")]


class RandomCrop(_Window):
    def _corner(self, samples: Samples, spare: PerSample) -> PerSample:
        return samples.below(spare + 1)

    def _plan(self, samples: Samples) -> None:
        size = self.given.height, self.given.width
        spares = [side - wanted for side, wanted in zip(samples.size, size, strict=True)]
        if not self.given.pad_if_needed and np.min(spares) < 0:
            height, width = (side[np.min(spares, axis=0).argmin()] for side in samples.size)
            raise OptionError(
                f"{self} does not fit an image of {height} x {width}. Make it smaller, resize first, or pass "
                "pad_if_needed=True."
            )
        paddings = _padding_before(
            samples, (-spares[0].clip(None, 0), -spares[1].clip(None, 0)), self.given.pad_position
        )
        top, left = (self._corner(samples, spare.clip(0)) - each for spare, each in zip(spares, paddings, strict=True))
        self._crop(samples, top, left, size)


class CenterCrop(RandomCrop):
    @property
    def _is_random(self) -> bool:
        return bool(self.given.pad_position == "random")

    def _corner(self, samples: Samples, spare: PerSample) -> PerSample:
        return spare // 2


class PadIfNeeded(_Window):
    @property
    def _is_random(self) -> bool:
        return bool(self.given.position == "random")

    def _padded(self, height: PerSample, width: PerSample) -> Sides:
        given = self.given
        rules = (height, given.min_height, given.pad_height_divisor), (width, given.min_width, given.pad_width_divisor)
        height, width = (
            side + -side % step if least is None else np.maximum(side, least) for side, least, step in rules
        )
        return height, width

    def _size_after(self, size: Size | None) -> Size | None:
        return size and (int(self._padded(*size)[0]), int(self._padded(*size)[1]))

    def _plan(self, samples: Samples) -> None:
        (heights, widths), size = samples.size, self._padded(*samples.size)
        top, left = _padding_before(samples, (size[0] - heights, size[1] - widths), self.given.position)
        self._crop(samples, -top, -left, size)


class CoarseDropout(Translated):
    _may_follow_normalize = True

    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        """The original shrinks boxes to what its holes leave, and drops the points in them."""
        has_objects = surroundings.fields.have("boxes", "keypoints", "points")
        return not (has_objects or isinstance(given.fill, str) or given.num_holes_range[1] > _MOST_HOLES)

    @classmethod
    def _levels(cls, fill: Any, surroundings: Surroundings) -> tuple[int, ...]:
        is_erased = surroundings.before.normalize and np.size(fill) in (1, min(surroundings.before.channels, 3))
        return (0,) if is_erased else super()._levels(fill, surroundings)

    @staticmethod
    def _whole(levels: Any, are_of_floats: bool) -> Any:
        return np.rint(levels) if are_of_floats else np.floor(levels)

    @property
    def _erases(self) -> bool:  # type: ignore[override]
        return self.is_after_normalize

    @property
    def _changes_targets(self) -> bool:  # type: ignore[override]
        return self.mask_fill is not None

    def _hole(self, samples: Samples) -> list[PerSample]:
        corner, sides = [], []
        for side, (low, high) in zip(
            samples.size, (self.given.hole_height_range, self.given.hole_width_range), strict=True
        ):
            if self.given.hole_height_range[1] >= 1:
                sides.append(whole_numbers(samples, np.minimum(int(low), side), np.minimum(int(high), side)))
            else:
                sides.append((side * samples.uniform(low, high)).astype(np.int64).clip(0, side))
            corner.append(samples.below(side - sides[-1] + 1))
        return corner + sides

    def _plan(self, samples: Samples) -> None:
        counts = whole_numbers(samples, *self.given.num_holes_range)
        boxes = [self._hole(samples) for _ in range(self.given.num_holes_range[1])]
        holes = [(box, (counts > number) & (box[2] * box[3] > 0)) for number, box in enumerate(boxes)]
        for box, is_cut in holes if self._changes_targets or not self._erases else ():
            samples.add(Code.HOLE, *box, mode=program.IN_MASKS * self._changes_targets, fill=self.fill, only=is_cut)
        for box, is_cut in holes if self._erases else ():
            samples.add(Code.ERASE, *box, *np.resize(self.given.fill, 3), only=is_cut)
