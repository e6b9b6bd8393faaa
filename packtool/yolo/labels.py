"""What a trainer asks of a loader's dataset."""

import functools
from collections.abc import Callable

import numpy as np

from packtool.pack.field_types import BOXES_FIELD
from packtool.read.crowds import crowds_of
from packtool.read.settings import Settings
from packtool.yolo.targets import CENTRED, TargetOptions, names_of, original_sizes


class Labels:
    """`loader.dataset`: the selected samples' names and boxes as they are stored, which a trainer counts and plots."""

    def __init__(self, settings: Settings, options: TargetOptions, close_mosaic: Callable[[], None]) -> None:
        self._data, order, self._options, self._close_mosaic = settings.data, settings.order, options, close_mosaic
        self._indices = order.indices_at(np.arange(order.count))

    def __len__(self) -> int:
        return len(self._indices)

    def close_mosaic(self, hyp: object = None) -> None:
        self._close_mosaic()

    @functools.cached_property
    def im_files(self) -> list[str]:
        return names_of(self._data, self._indices)

    @functools.cached_property
    def labels(self) -> list[dict[str, object]]:
        data, options, found = self._data, self._options, []
        shapes = map(tuple, original_sizes(data, self._indices).tolist())
        for index, name, shape in zip(self._indices.tolist(), self.im_files, shapes, strict=True):
            kept = ~crowds_of(data, np.array([index])) | options.crowds
            classes = data.column("label")[index][kept].astype(np.float32) * (not options.single_cls)
            boxes = CENTRED.of(data.column(BOXES_FIELD)[index][kept].astype(np.float32), data.sizes[index])
            own = {"im_file": name, "shape": shape, "cls": classes.reshape(-1, 1), "bboxes": boxes}
            found.append(own | {"normalized": True, "bbox_format": "xywh"})
        return found
