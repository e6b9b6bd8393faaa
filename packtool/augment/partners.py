"""Steps that make one picture of several samples. The kernel draws each of those straight from its stored image.

*Partners* are drawn from the Reader's own selection, as likely as `weights` or `shares` make them, so a held-out sample
is never one. A Dataset asks for `indices`, since a `Subset` around it could not keep them out. With `shuffle_window`
they come from the rank's current window, and in object storage the cache must hold the selection or that window.

A partner of `Mosaic` or `Blend` goes through the steps before that one with draws of its own, so a `Blend` after a
`Mosaic` blends two mosaics. It skips the other members of a `RandomOrder`. A foreign step can't come before these
steps, and with one after them, partners in object storage are fetched one by one.

All the values of objects are joined, and a class mask follows a `Mosaic`. A `label` for the whole image and a second
role are refused, and other fields are the first sample's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Bools, Doubles, Integers
from packtool.augment import arguments
from packtool.augment.containers import Compose
from packtool.augment.plan import Samples
from packtool.augment.step import ChanceStep, Step
from packtool.errors import OptionError
from packtool.images.moves import BoxLimits
from packtool.kernel.canvas import Size
from packtool.kernel.program import Code
from packtool.pack.field_types import BOXES_FIELD
from packtool.pack.moved_batch import masks_to_cut

_LEAST_SIDE, _MOST_ASPECT = 2, 100  # of a box that a mosaic keeps
_MOST_DEPTH_CHANGE = 0.8  # by a perspective, which so keeps its horizon away from the picture
_PLACES_TRIED = 8


def _partners_alike(samples: Samples) -> Samples:
    """One for each, which has been through the same steps with draws of its own."""
    partners = samples.partners()
    Compose(samples.earlier)._plan(partners.part())
    return partners


@dataclass(frozen=True)
class Mosaic(Step):
    """YOLO's: four samples meet at a random point of a canvas of twice `size`, and a random warp of that has `size`.

    With a chance of 1 - `p`, the sample lies alone on a canvas of `size`, which is warped in the same way. An object
    stays if its box has sides of 2 pixels, an aspect under 100, and `min_visibility` of its area left.
    """

    size: Any
    p: float = 1.0
    fill: Any = 114
    scale: Any = (0.5, 1.5)
    translate: float = 0.1
    degrees: Any = 0
    shear: float = 0
    perspective: float = 0
    min_visibility: float = 0.1
    antialias: bool = False
    _moves_pixels = _sets_size = True

    def _checked(self) -> dict[str, object]:
        return {
            "scale": arguments.span("scale", self.scale, 0.01, 10),
            "translate": arguments.probability("translate", self.translate),
            "shear": arguments.number("shear", self.shear, 0, 40),
            "perspective": arguments.number("perspective", self.perspective, 0, 0.01),
            "min_visibility": arguments.probability("min_visibility", self.min_visibility),
            "antialias": bool(self.antialias),
        }

    @property
    def _joins(self) -> bool:  # type: ignore[override]
        return self.p > 0

    def _size_after(self, size: Size | None) -> Size:
        return self.size[0], self.size[1]

    def _plan(self, samples: Samples) -> None:
        """Pairs are of y and x, with a column for each sample. On the canvas, they count from its middle."""
        size, has_four, zoom = np.array(self.size)[:, None], samples.uniform() < self.p, samples.uniform(*self.scale)
        reach = size * np.where(has_four, 1, 0.5)
        centre, middle = (size * [samples.uniform(-most, most) for _ in "yx"] for most in (0.5, self.translate))
        stage, middle, matrix = self._stage(samples, reach * zoom, middle + size / 2, zoom)
        fours = samples.part(has_four)
        for quarter, (down, across) in enumerate(np.ndindex(2, 2) if len(fours) else [(0, 0)]):
            own, rows = (_partners_alike(fours), has_four) if quarter else (samples, slice(None))
            sides = np.array(own.size)
            fit = (size / sides).min(axis=0)
            start = np.where(
                has_four[rows], centre[:, rows] + (np.array([[down], [across]]) - 1) * sides * fit, -sides * fit / 2
            )
            first = np.rint((-reach[:, rows] - start) / fit).clip(0, sides - 1)
            end = np.rint((reach[:, rows] - start) / fit).clip(first + 1, sides)
            low, high = (np.rint((start + each * fit) * zoom[rows] + middle[:, rows]) for each in (first, end))
            corner, shows = self._cut(own, np.array([first, end, low, high], np.int64), stage[:, rows])
            if quarter:
                fours.join(own, corner[0], corner[1], only=shows)
            else:
                samples.crop(-corner[0], -corner[1], (stage[0], stage[1]), "constant", self.fill)
        if matrix is not None:
            samples.project(list(matrix), "bilinear", "constant", self.fill, self.size)
        samples.add(Code.LIMIT_BOXES, *BoxLimits(0, self.min_visibility, _LEAST_SIDE, _LEAST_SIDE, _MOST_ASPECT))

    def _cut(self, samples: Samples, edges: Integers, stage: Integers) -> tuple[Integers, Bools]:
        """Their pixels from `first` to `end` go from `low` to `high`. They become the part of that on the stage.

        Gives where that part lies, and whether there is any. If not, one pixel is left that lies outside.
        """
        first, end, low, high = edges
        placed = np.maximum(high - low, 1)
        begin = (-low).clip(0, placed - 1)
        shown = (stage - low).clip(begin + 1, placed) - begin
        samples.resize(
            (*first, *end - first), (placed[0], placed[1]), "bilinear" if self.antialias else "opencv-linear"
        )
        samples.crop(begin[0], begin[1], (shown[0], shown[1]))
        return low + begin, ((low < stage) & (low + placed > 0)).all(axis=0)

    def _stage(
        self, samples: Samples, reach: Doubles, middle: Doubles, zoom: Doubles
    ) -> tuple[Integers, Doubles, Doubles | None]:
        """The size of the tile that the quarters are laid on, where the canvas's middle is on it, and its warp.

        It is the result itself, unless that is turned or slanted. Then it is the part of the scaled canvas that shows.
        """
        count = len(samples)
        if self.degrees == (0, 0) and not self.shear and not self.perspective:
            return np.array(self.size)[:, None].repeat(count, 1), middle, None
        turn, ones = np.radians(samples.uniform(*self.degrees)), np.ones(count)
        across, down = (np.tan(np.radians(samples.uniform(-self.shear, self.shear))) for _ in "xy")
        tilt = np.transpose([samples.uniform(-self.perspective, self.perspective) / zoom for _ in "xy"])
        shears = np.array([[ones, across], [down, ones]]).transpose(2, 0, 1)
        turns = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]).transpose(2, 0, 1)
        backwards, reach = np.zeros((count, 3, 3)), reach[::-1].T
        backwards[:, :2, :2] = np.linalg.inv(shears @ turns)
        backwards[:, :2, 2:] = -backwards[:, :2, :2] @ middle[::-1].T[:, :, None]
        corners = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]]) * [[self.size[1]], [self.size[0]], [1]]
        farthest = np.maximum(np.abs(backwards[:, :2] @ corners).max(axis=2), reach)
        tilt /= np.maximum((np.abs(tilt) * farthest).sum(axis=1, keepdims=True) / _MOST_DEPTH_CHANGE, 1)
        backwards[:, 2] = (0, 0, 1) - (tilt[:, None] @ backwards[:, :2])[:, 0]
        seen = backwards @ corners
        seen = seen[:, :2] / seen[:, 2:]
        low = np.floor((seen.min(axis=2) - 1).clip(-reach, reach))
        sides = np.maximum(np.ceil((seen.max(axis=2) + 1).clip(-reach, reach)) - low, 1).astype(np.int64)
        backwards[:, :2] -= low[:, :, None] * backwards[:, 2:]
        return sides.T[::-1], -low.T[::-1], (backwards / backwards[:, 2:, 2:]).reshape(-1, 9).T[:8]


@dataclass(frozen=True)
class Blend(ChanceStep):
    """Detection's MixUp: the sample and a partner, weighed by Beta(alpha, alpha), with the objects of both.

    A partner of another size is resized to the sample's.
    """

    alpha: float = 32.0
    p: float = 0.5
    _joins = _overlays = _changes_targets = True

    def _checked(self) -> dict[str, object]:
        return {"alpha": arguments.number("alpha", self.alpha, 1e-3, 1e6)}

    def _apply(self, samples: Samples) -> None:
        if not len(samples):
            return
        partners, (heights, widths) = _partners_alike(samples), samples.size
        differs = (np.array(partners.size) != (heights, widths)).any(axis=0)
        if len(others := partners.part(differs)):
            others.resize((0, 0, *others.sides), (heights[differs], widths[differs]), "bilinear")
        samples.join(partners, share=samples.beta(self.alpha))


@dataclass(frozen=True)
class CopyPaste(ChanceStep):
    """Pastes objects of other samples by their masks: `count` of them, or a count between two.

    An object has the size that it would have if its image were fitted into this one, times a random `scale`. It goes to
    a random place where its box covers at most `max_overlap` of any other, and is left out if there is none. It takes
    its pixels from the masks under it, whose boxes and points stay. Objects with a flag, such as crowds, are not
    pasted.
    """

    count: Any = (1, 3)
    p: float = 0.5
    scale: Any = (0.5, 1.5)
    max_overlap: float = 0.3
    _joins = _overlays = _cuts_out = _changes_targets = True

    def _checked(self) -> dict[str, object]:
        given = arguments.sides("count", self.count, (1, 2), 0, 100)
        return {
            "count": tuple(map(int, arguments.span("count", (given[0], given[-1])))),
            "scale": arguments.span("scale", self.scale, 0.01, 10),
            "max_overlap": arguments.probability("max_overlap", self.max_overlap),
        }

    def _plan(self, samples: Samples) -> None:
        if not masks_to_cut(data := samples.plan.company.data):
            raise OptionError(f"CopyPaste cuts objects out by their masks, and {data} has none. Convert --with masks.")
        super()._plan(samples)

    def _apply(self, samples: Samples) -> None:
        if not len(samples):
            return
        counts, (taken, owners) = self.count[0] + samples.below(self.count[1] - self.count[0] + 1), samples.boxes()
        stage = np.array(samples.size)
        for turn in range(self.count[1]):
            partners = samples.partners()
            numbers, boxes, is_wanted = _one_object_each(partners, samples.uniform())
            sides = np.array(partners.size)
            first = np.floor(boxes[1::-1]).clip(0, sides - 1).astype(np.int64)
            cut = np.ceil(boxes[:1:-1]).clip(first + 1, sides).astype(np.int64) - first
            scale = np.minimum((stage / sides).min(axis=0) * samples.uniform(*self.scale), (stage / cut).min(axis=0))
            placed = np.rint(cut * scale).clip(1, stage).astype(np.int64)
            corner, is_free = self._free_place(samples.part(), stage, placed, taken, owners)
            is_wanted &= is_free & (turn < counts) & (placed.min(axis=0) > _LEAST_SIDE)
            partners.resize((*first, *cut), (placed[0], placed[1]), "bilinear")
            samples.join(partners, corner[0], corner[1], cut_object=numbers, only=is_wanted)
            pasted = np.concatenate([corner[::-1], (corner + placed)[::-1]]).T
            taken, owners = np.concatenate([taken, pasted[is_wanted]]), np.append(owners, np.flatnonzero(is_wanted))

    def _free_place(
        self, samples: Samples, stage: Integers, placed: Integers, taken: Doubles, owners: Integers
    ) -> tuple[Integers, Bools]:
        low, high = taken.T[1::-1], taken.T[:1:-1]
        corner, is_free = np.zeros_like(placed), np.zeros(len(samples), bool)
        for _ in range(_PLACES_TRIED):
            corner = np.where(is_free, corner, [samples.below(room + 1) for room in stage - placed])
            shared = np.minimum(high, (corner + placed)[:, owners]) - np.maximum(low, corner[:, owners])
            is_covered = shared.clip(0).prod(axis=0) > self.max_overlap * (high - low).prod(axis=0)
            is_free = np.bincount(owners[is_covered], minlength=len(samples)) == 0
        return corner, is_free


def _one_object_each(samples: Samples, draws: Doubles) -> tuple[Integers, Doubles, Bools]:
    """Its number, its box as a column, and whether there is one. An object with a flag, such as a crowd, is none."""
    data, indices = samples.plan.company[:2]
    column, flags = (
        data.column(BOXES_FIELD),
        [data.column(name) for name in ("flags", "iscrowd") if name in data.manifest.fields],
    )
    counts = column.sample_shapes[indices, 0]
    numbers, boxes, is_one = (draws * counts).astype(np.int64), np.zeros((len(indices), 4)), counts > 0
    for row in np.flatnonzero(is_one).tolist():
        boxes[row] = column[indices[row]][numbers[row]]
        is_one[row] = not any(each[indices[row]][numbers[row]] for each in flags)
    return numbers, boxes.T, is_one
