"""packtool.yolo.Loader: a Reader with YOLO's steps, and with what its trainers ask of a loader."""

from __future__ import annotations  # help() then shows them as they are written

import functools
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np

from packtool.augment.batch_sizes import RectangularLetterbox
from packtool.augment.step import Step
from packtool.errors import OptionError, one_of, whole_number
from packtool.pack.field_types import BOXES_FIELD
from packtool.read import reader
from packtool.read.arguments import UnknownArgumentError, unknown_argument
from packtool.read.augmentation import Augmentation
from packtool.read.crowds import check_flags_are_known
from packtool.read.cursor import Loop
from packtool.read.data import Data, opened_for_a_detector
from packtool.read.selection import checked_selection
from packtool.read.settings import Batch, Settings
from packtool.read.targets import MakesTargets
from packtool.storage import PathLike
from packtool.torch import Reader
from packtool.yolo import trainers
from packtool.yolo.labels import Labels
from packtool.yolo.recipe import FILL, HYPERPARAMETERS, Hyperparameters
from packtool.yolo.targets import TASK_FIELDS, TargetOptions, YoloTargets

_ITS_OWN = (
    "augment", "views", "crop", "flip", "fields", "transform", "dtype", "layout", "normalize", "box_format",
    "box_units", "pad_to_multiple", "label_smoothing", "resident", "buckets", "batch_sampler", "together",
)  # fmt: skip
_FLAGS = {"masks": "masks", "keypoints": "keypoints", "rotated_boxes": "rotated"}


class Loader(Reader):
    """A `packtool.torch.Reader` with YOLO's steps, on a uint8 pack. A batch of N images with M objects is a dict.

    | Key | Value |
    |---|---|
    | `img` | uint8 N x C x H x W |
    | `cls`, `batch_idx` | float32 M x 1, the class; float32 M, the image |
    | `bboxes` | float32 M x 4: the centre and the size, in 0..1 |
    | `masks` | N x H/4 x W/4: 1 + the number of the object at each pixel. The smaller object shows |
    | `sem_masks` | float32, the class of each pixel's object in that map |
    | `keypoints` | M x K x 3: x and y in 0..1, and the visibility |
    | `rotated_boxes` | for `"obb"`, M x 4 x 2: the uncut corners, in pixels |
    | `index`, `im_file`, `ori_shape` | of a picture's first sample: its index, name and source's size |
    | `resized_shape`, `ratio_pad` | H and W; in validation, `((scale down, scale across), (left, top))` |

    For `"obb"`, `bboxes` has the centre, the long side, the short side, and the long side's angle in radians, from -π/4
    to 3π/4. A turned box that is cut becomes the least one around what is left. For `"segment"`, objects go from large
    to small, and in training a box that is cut or turned is measured again on its small mask, and goes if nothing of
    that is left. In validation, the source's x is `(x - left) / scale across`, by `ratio_pad`.

    Args:
        size: the side of a training image, and the long side of a validation image.
        train: shuffle and augment. Otherwise images come in the order of their shapes, each in the middle of the least
            gray rectangle of whole strides that holds its batch with half a stride to spare.
        task: `"detect"`; or `"segment"`, `"pose"` or `"obb"`, for a pack `--with masks`, `keypoints` or `rotated`.
        epochs: with it, the mosaic closes by itself for the last `close_mosaic`. Each loop that is begun counts.
        stride: the model's, of which a validation batch's sides are multiples.
        mask_ratio: how many times smaller than the image its masks are.
        overlap_mask: one map of numbers for each image, and not M masks of H/4 x W/4.
        single_cls: give every object the class 0.
        crowds: keep the objects with `iscrowd`.
        options: YOLO's hyperparameters, such as `mosaic` or `hsv_h`, and the Reader's, such as `seed` or `threads`.
    """

    num_workers = 0  # it has threads, and no processes
    _trainer: object = None

    def __init__(
        self, pack: PathLike | Sequence[PathLike], batch_size: int, size: int = 640, *, train: bool = True,
        task: str = "detect", epochs: int | None = None, stride: int = 32, mask_ratio: int = 4,
        overlap_mask: bool = True, single_cls: bool = False, crowds: bool | None = None, **options: Any,
    ) -> None:  # fmt: skip
        if refused := [name for name in _ITS_OWN if name in options]:
            raise OptionError(f"A yolo.Loader has YOLO's steps and batches, so it has no {refused[0]}=. Use Reader.")
        if "imgsz" in options:
            raise UnknownArgumentError("A yolo.Loader has no imgsz=. Did you mean size=?")
        if unknown := [name for name in options if name not in _ARGUMENTS]:
            raise unknown_argument(unknown[0], _ARGUMENTS, "yolo.Loader")
        self._hyperparameters = Hyperparameters(
            **{name: options.pop(name) for name in HYPERPARAMETERS if name in options}
        )
        self._size, self._is_for_training = whole_number("size", size, 8, 8192), bool(train)
        self._epochs, self._is_mosaic_closed = None if epochs is None else whole_number("epochs", epochs, 1), False
        self._target_options = TargetOptions(
            one_of("task", task, TASK_FIELDS), whole_number("mask_ratio", mask_ratio, 1), bool(overlap_mask),
            bool(single_cls), bool(crowds),
        )  # fmt: skip
        data: Any = opened_for_a_detector(pack, bool(options.get("verify")))
        fields = {"img": "image", "index": "index", "cls": "label", "bboxes": BOXES_FIELD, **_fields_for(data, task)}
        if crowds is None:
            check_flags_are_known(data)
        steps = self._steps() if train else [RectangularLetterbox(size, whole_number("stride", stride, 1, 1024), FILL)]
        if not train:
            chosen = checked_selection(options.get("indices"), data)
            chosen = np.arange(data.samples) if chosen is None else chosen
            options["indices"] = chosen[np.argsort(np.divide(*data.sizes[chosen].T), kind="stable")]
        options = {"shuffle": bool(train)} | options
        super().__init__(data, batch_size, augment=steps, fields=fields, dtype="uint8", **options)
        fields |= {name: name for name in self._target_options.made_fields}
        self._change(fields=tuple(fields.values()), keys=tuple(fields))

    @classmethod
    def for_trainer(
        cls, trainer: Any, pack: PathLike | Sequence[PathLike], batch_size: int, mode: str, **options: Any
    ) -> Loader:
        """For the `get_dataloader` of an Ultralytics trainer, with the size, task and hyperparameters of its `args`."""
        train = one_of("mode", mode, ("train", "val", "test")) == "train"
        loader = cls(pack, batch_size, train=train, **trainers.arguments_of(trainer, train) | options)
        trainers.check_same_data(loader._settings.data, trainer.data, loader._target_options)
        loader._trainer = trainer if train else None
        return loader

    def close_mosaic(self) -> None:
        """From the next loop on, a picture has one sample: there is no mosaic, mixup or copy_paste."""
        if self._is_for_training and not self._is_mosaic_closed:
            self._is_mosaic_closed = True
            self.set_augment(self._steps())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"is_mosaic_closed": self._is_mosaic_closed}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if isinstance(state, Mapping) and state.get("is_mosaic_closed"):
            self.close_mosaic()
        super().load_state_dict(state)

    def to_original(self, boxes: Any, index: Any) -> Any:
        """Refused, since an image's padding depends on its batch."""
        raise OptionError("A yolo.Loader's validation batch has ratio_pad, which takes boxes to the source's pixels.")

    def reset(self) -> None:
        """A trainer calls this after `close_mosaic`, which has dropped any batches that were made ahead."""

    @functools.cached_property
    def dataset(self) -> Labels:  # type: ignore[override]
        return Labels(self._settings, self._target_options, self.close_mosaic)

    def _steps(self) -> list[Step]:
        has_outlines = self._target_options.task in ("segment", "obb")
        return self._hyperparameters.steps(self._size, has_outlines, self._is_mosaic_closed)

    def _targets_for(self, augmentation: Augmentation, fields: Sequence[str]) -> MakesTargets:
        super()._targets_for(augmentation, fields)  # for its checks
        return YoloTargets(augmentation, self._target_options, self._size, self._is_for_training)

    def _check_settings(self, settings: Settings) -> None:
        augmentation = settings.augmentation
        if augmentation.foreign or augmentation.are_views_listed or not augmentation.are_stacked[0]:
            raise OptionError("A yolo.Loader takes only steps that run in the kernel, and that end in one size.")
        super()._check_settings(settings)

    def _batches(self, loop: Loop) -> Generator[Batch, None, None]:
        if self._epochs and self.epoch >= self._epochs - self._hyperparameters.close_mosaic:
            self.close_mosaic()
        if (epoch := getattr(self._trainer, "epoch", None)) is not None:  # it may have resumed
            self.set_epoch(epoch)
        yield from super()._batches(loop)

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_trainer": None}


def _fields_for(data: Data, task: str) -> dict[str, str]:
    fields, name = data.manifest.fields, TASK_FIELDS[task]
    if name and (name not in fields or fields[name].kind.usual_field != name):
        raise OptionError(f"task={task!r} needs {name}, and {data} has none. Convert it --with {_FLAGS[name]}.")
    return {name: name} if name else {}


_ARGUMENTS = {
    "size", *HYPERPARAMETERS,
    *(name for kind in (Loader, Reader, reader.Reader) for name in kind.__init__.__kwdefaults__ or ()),
} - {*_ITS_OWN}  # fmt: skip
