"""The step that drops objects whose boxes have become too small to learn from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.images.moves import BoxLimits
from packtool.kernel.program import Code


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Step):
    """An object goes, with all of its values, if its box has a side below `min_size` or an area below `min_area`."""

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = field(default="default", repr=False)  # not needed: the pack says which fields are per object
    _drops_objects = _may_follow_normalize = True
    _draws = False

    def _checked(self) -> dict[str, object]:
        limits = {name: arguments.number(name, getattr(self, name), 0) for name in ("min_size", "min_area")}
        return limits | {"labels_getter": "default"}

    def _plan(self, samples: Samples) -> None:
        samples.add(Code.LIMIT_BOXES, *BoxLimits(self.min_area, 0, self.min_size, self.min_size))

    def _keeps(self, boxes: Array) -> Array:
        widths, heights = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
        kept: Array = (np.minimum(widths, heights) >= self.min_size) & (widths * heights >= self.min_area)
        return kept


def without_last_sanitizers(steps: list[Step]) -> tuple[list[Step], SanitizeBoundingBoxes | None]:
    """The other steps, and one that does the work of those after which no box changes its size. That needs no op."""
    changes = (
        any((leaf._moves_pixels and not leaf._is_flip) or leaf._joins for leaf in step._leaves()) for step in steps
    )
    start = max((at + 1 for at, is_one in enumerate(changes) if is_one), default=0)
    found = [step for step in steps[start:] if isinstance(step, SanitizeBoundingBoxes)]
    others = steps[:start] + [step for step in steps[start:] if not step._drops_objects]
    if not found:
        return others, None
    return others, SanitizeBoundingBoxes(max(each.min_size for each in found), max(each.min_area for each in found))
