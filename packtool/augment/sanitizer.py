"""The step that drops objects whose boxes have become too small to learn from."""

from dataclasses import dataclass, field
from typing import Any

from packtool.arrays import Array
from packtool.augment import arguments
from packtool.augment.step import Step
from packtool.errors import OptionError


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Step):
    """An object goes, with all of its values, if its box has a side below `min_size` or an area below `min_area`."""

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = field(default="default", repr=False)  # not needed: the pack says which fields are per object
    _drops_objects = _may_follow_normalize = True

    def _checked(self) -> dict[str, object]:
        limits = {name: arguments.number(name, getattr(self, name), 0) for name in ("min_size", "min_area")}
        return limits | {"labels_getter": "default"}

    def _keeps(self, boxes: Array) -> Array:
        sides = boxes[:, 2:] - boxes[:, :2]
        kept: Array = (sides.min(axis=1) >= self.min_size) & (sides.prod(axis=1) >= self.min_area)
        return kept


def without_sanitizers(steps: list[Step]) -> tuple[list[Step], SanitizeBoundingBoxes | None]:
    """The other steps, and one that does the work of all the sanitizers at the end."""
    found = [step for step in steps if isinstance(step, SanitizeBoundingBoxes)]
    others = [step for step in steps if not step._drops_objects]
    after = steps[steps.index(found[0]) :] if found else []
    resizes = [leaf for step in after for leaf in step._leaves() if leaf._moves_pixels and not leaf._is_flip]
    if resizes or any(leaf._drops_objects for step in others for leaf in step._leaves()):
        raise OptionError(
            "SanitizeBoundingBoxes measures the boxes once, at the end, and for every sample. Move it out of any "
            "RandomApply or RandomChoice, and after the steps that crop, resize or turn."
        )
    if not found:
        return others, None
    return others, SanitizeBoundingBoxes(max(each.min_size for each in found), max(each.min_area for each in found))
