"""The two steps with which SSD and RT-DETR vary the size of objects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import ChanceStep, Step
from packtool.errors import OptionError, whole_number
from packtool.kernel import native
from packtool.kernel.canvas import Size
from packtool.kernel.program import CENTRES, Code


@dataclass(frozen=True)
class RandomZoomOut(ChanceStep):
    """Puts the image anywhere on a canvas of `fill`, whose sides are longer by a random factor."""

    fill: Any = 0
    side_range: Any = (1.0, 4.0)
    p: float = 0.5
    _moves_pixels = _sets_size = True

    def _checked(self) -> dict[str, object]:
        return {"side_range": arguments.span("side_range", self.side_range, 1, 100)}

    def _size_after(self, size: Size | None) -> None:
        return None

    def _apply(self, samples: Samples) -> None:
        factor = samples.uniform(*self.side_range)
        height, width = ((side * factor).astype(np.int64) for side in samples.size)
        top, left = (
            -samples.below(after - before) for after, before in zip((height, width), samples.size, strict=True)
        )
        # As an op, and not in the placement, the canvas is never made where a crop or a resize comes next.
        samples.add(Code.CROP, top, left, size=(height, width), fill=self.fill)


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """A box that overlaps some object's by one of `sampler_options`, where 1 leaves the image as it is.

    An object goes unless the box holds its centre, so no sanitizer is needed. An image for which no box is found stays
    whole.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Any = None
    trials: int = 40
    _moves_pixels = _sets_size = _may_follow_normalize = True

    def _checked(self) -> dict[str, object]:
        scale = arguments.span("min_scale and max_scale", (self.min_scale, self.max_scale), 0, 1)
        ratio = arguments.span("the aspect ratios", (self.min_aspect_ratio, self.max_aspect_ratio), 0)
        given = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0) if self.sampler_options is None else self.sampler_options
        count = len(given) if arguments.is_sequence(given) else 0
        return dict(
            zip(("min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio"), scale + ratio, strict=True)
        ) | {
            "sampler_options": arguments.several("sampler_options", given, (max(count, 1),), 0),
            "trials": whole_number("trials", self.trials, 1, 10_000),
        }

    def _size_after(self, size: Size | None) -> None:
        return None

    def _plan(self, samples: Samples) -> None:
        if not (data := samples.plan.company.data).manifest.detection:
            raise OptionError(f"RandomIoUCrop chooses its crop by the objects' boxes, and {data} has none.")
        (boxes, owners), found = samples.boxes(), np.empty((len(samples), 4), np.int64)
        native.iou_crop_boxes(
            np.column_stack(samples.size).astype(np.int64), samples.next_key(), np.ascontiguousarray(samples.positions),
            boxes.astype(np.float64), owners.searchsorted(np.arange(len(samples) + 1)),
            (self.min_scale, self.max_scale), (self.min_aspect_ratio, self.max_aspect_ratio),
            np.array(self.sampler_options), self.trials, found,
        )  # fmt: skip
        is_cropped = found[:, 2] > 0
        if len(cropped := samples.part(is_cropped)):
            top, left, height, width = found[is_cropped].T
            cropped.add(Code.LIMIT_BOXES, left, top, left + width, top + height, mode=CENTRES)
            cropped.crop(top, left, (height, width))
