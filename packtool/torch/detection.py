"""packtool.torch.DetectionReader: batches in the form that torchvision's detectors take."""

from __future__ import annotations  # help() then shows them as they are written

from collections.abc import Generator, Sequence
from typing import Any

import torch

from packtool.augment.pipeline import normalizes
from packtool.errors import OptionError
from packtool.pack.normalisation import statistics_of
from packtool.pack.usual_fields import IMAGE_ID, ORIGINAL_SIZE
from packtool.read.crowds import check_flags_are_known, crowd_field
from packtool.read.cursor import Loop
from packtool.read.data import opened_for_a_detector
from packtool.read.settings import Batch, Settings
from packtool.storage import PathLike
from packtool.torch.reader import Reader, shows_options_of

Target = dict[str, torch.Tensor]
_FIELDS = {
    "boxes": "boxes", "labels": "label", "flags": "flags", "iscrowd": "iscrowd", "masks": "masks",
    "keypoints": "keypoints", "image_id": IMAGE_ID, "original_size": ORIGINAL_SIZE,
}  # fmt: skip
_LACKED = "fields", "views", "transform", "check_transform", "box_format", "box_units", "pad_to_multiple", "together"
_OF_OBJECTS = "boxes", "labels", "flags", "iscrowd", "area", "masks", "keypoints"


@shows_options_of(Reader, but_for=_LACKED, crop=None, label_offset=1, normalize="unit")
class DetectionReader(Reader):
    """For torchvision's detectors: `for images, targets in DetectionReader(path, 8): losses = model(images, targets)`.

    `images` is a list of tensors in 0..1, since those models normalise for themselves, and a `Normalize` among the
    steps is refused. `normalize` is for a model that does not. `dataset.classes` has "background" first. Each target is
    a dict:

    - `boxes` and `area` are on the Reader's image, and `labels` count from 1, unless the first class is "background".
    - `masks` and `keypoints` are there if the pack has them.
    - `iscrowd` marks COCO's and TFRecords' crowds, or a Writer's `iscrowd`. `flags` marks those, VOC's difficult
      objects or CVAT's occluded ones. Where a pack does not record which, a shuffled Reader asks for `crowds`.
    - `index`, `image_id` and `original_size` are for scoring.

    Args:
        crowds: keep the objects with `iscrowd`, which those models would learn as single objects. By default a shuffled
            Reader leaves them out, and an unshuffled one keeps them for scoring.
    """

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        batch_size: int | None = None,
        *,
        crowds: bool | None = None,
        **options: Any,
    ) -> None:
        if refused := [name for name in _LACKED if name in options]:
            raise OptionError(f"A DetectionReader gives images and targets, so it has no {refused[0]}=. Use Reader.")
        data = opened_for_a_detector(path, bool(options.get("verify")))
        if data.recipe.normalized and not statistics_of(data.recipe).is_unit:
            raise OptionError(
                f"{data} is normalised, and a detector would do that again. Convert it with --dtype uint8."
            )
        steps = None if "normalize" in options else options.get("augment")
        if normalizes(steps, data.recipe):
            raise OptionError(
                "torchvision's detectors normalise for themselves, so take Normalize out of the steps. For a model "
                "that does not, pass normalize= in its place."
            )
        fields = {key: name for key, name in _FIELDS.items() if name in data.manifest.fields}
        first_class = data.manifest.classes[0] if data.manifest.classes else ""
        usual: dict[str, Any] = {
            "label_offset": 0 if first_class.strip("_").lower() == "background" else 1,
            "crop": None,
            "box_format": "xyxy",
            "box_units": "pixels",
            "normalize": "pack" if data.recipe.normalized else "unit",
        }
        opened_already: Any = data
        fields = {"image": "image", "index": "index", **fields}
        super().__init__(opened_already, batch_size, fields=fields, **usual | options)
        self._crowds = crowds
        if crowds is None and self._settings.order.shuffle:
            check_flags_are_known(data)

    def _check_settings(self, settings: Settings) -> None:
        if settings.augmentation.are_views_listed:
            raise OptionError(
                "A DetectionReader gives one image for each sample, and these steps make several pictures. Use Reader."
            )
        super()._check_settings(settings)

    def _batches(self, loop: Loop) -> Generator[Batch, None, None]:
        keeps_crowds = not self._settings.order.shuffle if self._crowds is None else self._crowds
        for batch in super()._batches(loop):
            images = list(batch.pop("image"))
            targets = [self._target({key: each[at] for key, each in batch.items()}) for at in range(len(images))]
            yield images, targets if keeps_crowds else list(map(_without_crowds, targets))

    def _target(self, values: Target) -> Target:
        boxes, data = values["boxes"].float(), self._settings.data
        name = crowd_field(data, int(values["index"]))
        iscrowd = values[name].long() if name else torch.zeros_like(values["labels"])
        return values | {"boxes": boxes, "iscrowd": iscrowd, "area": (boxes[:, 2:] - boxes[:, :2]).prod(dim=1)}


def _without_crowds(target: Target) -> Target:
    is_single = target["iscrowd"] == 0
    return target | {key: target[key][is_single] for key in _OF_OBJECTS if key in target}
