"""Notices a transform that divides normalised images by 255 again."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from packtool.errors import warn
from packtool.pixels.arrays import Array

_SHRINKAGE = 40, 400  # 255 times, or 255 * std times where a second Normalize follows the division


class Watched:
    """A transform whose first call is measured. `report` gives the warning later, from the caller's thread."""

    def __init__(self, transform: Callable[[Any], Any], image_at: int | None, planar: bool) -> None:
        self._transform, self._planar = transform, planar
        self._unchecked = [] if image_at is None else [image_at]
        self._warning = ""

    def __call__(self, batch: Any) -> Any:
        try:
            images = batch[self._unchecked.pop()]
        except IndexError:
            return self._transform(batch)
        before = _first_images(images)
        result = self._transform(batch)
        after = _first_images(result)
        if before is not None and after is not None:
            axes = None if before.shape != after.shape else (0, 2, 3) if self._planar else (0, 1, 2)
            with np.errstate(all="ignore"):
                shrinkage = before.std(axes).mean() / after.std(axes).mean()
            if _SHRINKAGE[0] < shrinkage < _SHRINKAGE[1]:
                self._warning = (
                    f"The transform shrank the images about {shrinkage:.0f} times, so it seems to divide them by 255. "
                    "The Reader has done that already, and has normalised them: take the / 255, ToTensor or Normalize "
                    "out of the transform. To work on plain pixels, read dtype='uint8' and call reader.normalize."
                )
        return result

    def report(self) -> None:
        if warning := self._warning:
            self._warning = ""
            warn(warning)


def _first_images(value: Any, depth: int = 0) -> Array | None:
    """A float32 copy of the start of the first thing in `value` that could be images."""
    if isinstance(value, Mapping | list | tuple):
        items = list(value.values() if isinstance(value, Mapping) else value)[: 8 * (depth < 3)]
        return next((found for item in items if (found := _first_images(item, depth + 1)) is not None), None)
    if not isinstance(value, np.ndarray) and not hasattr(value, "detach"):
        return None
    if value.ndim < 2 or "float" not in str(value.dtype) or 0 in value.shape or getattr(value, "is_meta", False):
        return None
    start = value[None] if value.ndim == 3 else value[:8]
    return np.array(start if isinstance(start, np.ndarray) else start.detach().float().cpu().numpy(), np.float32)
