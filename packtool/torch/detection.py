"""packtool.torch.DetectionReader: batches in the form that torchvision's detectors take."""

from collections.abc import Generator, Sequence
from typing import Any

import torch

from packtool.augment.pipeline import pipeline_of
from packtool.errors import OptionError
from packtool.pack.kinds import BOXES, IMAGE_ID, KEYPOINTS, ORIGINAL_SIZE
from packtool.pack.normalising import statistics_of
from packtool.read.cursor import Loop
from packtool.read.opening import opened
from packtool.storage import PathLike
from packtool.torch.reader import Reader

_FIELDS = {
    "boxes": BOXES, "labels": "label", "iscrowd": "flags", "masks": "masks", "keypoints": KEYPOINTS,
    "image_id": IMAGE_ID, "original_size": ORIGINAL_SIZE,
}  # fmt: skip
_OF_OBJECTS = "boxes", "labels", "iscrowd", "area", "masks", "keypoints"


class DetectionReader(Reader):
    """`for images, targets in DetectionReader(path, 8): losses = model(images, targets)`.

    `images` is a list of tensors in 0..1, since those models normalise for themselves. `targets` is a list of dicts.
    Labels count from 1. It takes packtool.torch.Reader's arguments, but for `fields`, `views` and `transform`.
    `crowds=False` leaves out the objects with iscrowd, which those models would learn as single objects.
    """

    def __init__(
        self, path: PathLike | Sequence[PathLike], batch_size: int, *, crowds: bool = True, **options: Any
    ) -> None:
        if refused := [name for name in ("fields", "views", "transform") if name in options]:
            raise OptionError(f"A DetectionReader gives images and targets, so it has no {refused[0]}=. Use Reader.")
        data: Any = opened(path, ["index"], bool(options.get("verify")))[0]
        if not data.manifest.detection or "label" not in data.manifest.fields:
            raise OptionError(f"{data} has no boxes with labels, so a detector can't learn from it. Use Reader.")
        if data.recipe.normalized and not statistics_of(data.recipe).is_unit:
            raise OptionError(
                f"{data} is normalised, and a detector would do that again. Convert it with --dtype uint8."
            )
        steps = None if "normalize" in options else options.get("augment")
        if steps and (chosen := pipeline_of(steps, data.recipe, gives_floats=True).statistics) and not chosen.is_unit:
            raise OptionError(
                "torchvision's detectors normalise for themselves, so take Normalize out of the steps. For a model "
                "that does not, pass normalize= in its place."
            )
        self._keeps_crowds = crowds
        fields = {key: name for key, name in _FIELDS.items() if name in data.manifest.fields}
        fields |= {"iscrowd": "iscrowd"} if "iscrowd" in data.manifest.fields else {}  # as a Writer may be given
        first_class = data.manifest.classes[0] if data.manifest.classes else ""
        usual: dict[str, Any] = {
            "label_offset": 0 if first_class.strip("_").lower() == "background" else 1,
            "crop": None,
            "normalize": "pack" if data.recipe.normalized else "unit",
        }
        super().__init__(data, batch_size, fields={"image": "image", "index": "index", **fields}, **usual | options)

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        for batch in super()._batches(loop):
            images = list(batch.pop("image"))
            targets = [_target({key: each[at] for key, each in batch.items()}) for at in range(len(images))]
            yield images, targets if self._keeps_crowds else list(map(_without_crowds, targets))


def _target(values: dict[str, Any]) -> dict[str, Any]:
    boxes, labels = values["boxes"].float(), values["labels"]
    iscrowd = values["iscrowd"].long() if "iscrowd" in values else torch.zeros_like(labels)
    return values | {"boxes": boxes, "iscrowd": iscrowd, "area": (boxes[:, 2:] - boxes[:, :2]).prod(dim=1)}


def _without_crowds(target: dict[str, Any]) -> dict[str, Any]:
    is_single = target["iscrowd"] == 0
    return target | {key: target[key][is_single] for key in _OF_OBJECTS if key in target}
