"""The classes of a segmentation pack, from the ids that its masks turned out to hold."""

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.pack.field_types import IGNORE_INDEX
from packtool.pack.manifest import MAX_CLASSES
from packtool.sources.report import Report
from packtool.write.classes import Classes


class MaskIds:
    def __init__(self, ignore_index: int | None, may_be_padded: bool) -> None:
        self._may_be_padded = may_be_padded
        self._ignore_index, self._top_id, self._has_ignored_pixels = ignore_index, -1, False

    def add(self, runs: Array) -> None:
        """`runs` is flat."""
        ids = runs[1::2].astype(np.int64)
        is_ignored = ids == self._ignore_index
        self._has_ignored_pixels |= bool(is_ignored.any())
        self._top_id = max(self._top_id, int(ids[~is_ignored & (ids < MAX_CLASSES)].max(initial=-1)))

    def classes(self, planned: Classes, report: Report) -> Classes:
        """Those planned, and any further ones, which are named by their ids."""
        options = report.options
        is_inherited = getattr(options, "like", None) or getattr(options, "append", False)
        is_stated = (options.mask_values or options.ignore_index is not None) and not is_inherited
        if self._top_id == 0 and self._has_ignored_pixels and not is_stated and not self._may_be_padded:
            report.doubt(
                f"Its masks have no id but 0 and {IGNORE_INDEX}, which means unlabelled.",
                {
                    "If they are background and object": ["--mask-values", "binary"],
                    "If it does": ["--on-doubt", "note"] if is_inherited else ["--mask-values", "ids"],
                },
            )
        count, names = max(planned.count or 0, self._top_id + 1), planned.names
        if planned.count and count > planned.count and not names:
            report.note(
                f"The masks have the id {self._top_id:,}, and {planned.origin} has "
                f"{counted(planned.count, 'class')}. This pack has {count:,}."
            )
        return Classes(names and (*names, *map(str, range(len(names), count))), count)
