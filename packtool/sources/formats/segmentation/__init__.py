"""Images with a mask of class ids for each."""

from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits
from packtool.storage.place import Place


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    from packtool.sources.formats.segmentation.opening import (
        open_set,  # late, since a Writer needs only the masks' modules
    )

    return open_set(place, options, report)
