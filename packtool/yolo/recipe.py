"""YOLO's hyperparameters, and the steps that they stand for."""

from dataclasses import dataclass, fields

from packtool import augment
from packtool.augment import arguments
from packtool.augment.color import SwapRedAndBlue
from packtool.augment.step import Step
from packtool.errors import whole_number

FILL = 114
_MOST = {"degrees": 180, "shear": 40, "perspective": 0.01}  # the others go up to 1


@dataclass(frozen=True)
class Hyperparameters:
    """Keywords of a `Loader`, with YOLO's names and defaults.

    - `mosaic`, `mixup` and `copy_paste` are the chances of a `Mosaic`, a `Blend` and a `CopyPaste` of one to three
      objects from other samples. Ultralytics' own `copy_paste` mirrors that share of an image's objects instead. None
      of the three runs in the last `close_mosaic` epochs.
    - `scale` is how far the scale may be from 1, and `translate` the shift as a share of the size. `degrees`, `shear`
      and `perspective` are the most of each, to either side.
    - `hsv_h`, `hsv_s` and `hsv_v` are `RandomHSV`'s. `fliplr`, `flipud` and `bgr` are the chances of the two flips, and
      of swapping red and blue.
    """

    hsv_h: float = 0.015
    hsv_s: float = 0.7
    hsv_v: float = 0.4
    degrees: float = 0.0
    translate: float = 0.1
    scale: float | tuple[float, float] = 0.5
    shear: float = 0.0
    perspective: float = 0.0
    flipud: float = 0.0
    fliplr: float = 0.5
    bgr: float = 0.0
    mosaic: float = 1.0
    mixup: float = 0.0
    copy_paste: float = 0.0
    close_mosaic: int = 10

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "close_mosaic":
                whole_number(name, value, 0)
            elif not (name == "scale" and arguments.is_sequence(value)):
                arguments.number(name, value, 0, _MOST.get(name, 1))

    def steps(self, size: int, has_outlines: bool, is_closed: bool) -> list[Step]:
        """Once it `is_closed`, a picture has one sample."""
        scale, slant = arguments.span_around("scale", self.scale, 1, 0.01), (self.degrees, self.shear, self.perspective)
        chance, min_visibility = 0 if is_closed else self.mosaic, 0.01 if has_outlines else 0.1
        mosaic = augment.Mosaic(size, chance, FILL, scale, self.translate, *slant, min_visibility)
        joins = [] if is_closed else [augment.CopyPaste(p=self.copy_paste), augment.Blend(32.0, self.mixup)]
        last = (
            augment.RandomVerticalFlip(self.flipud),
            augment.RandomHorizontalFlip(self.fliplr),
            SwapRedAndBlue(self.bgr),
        )
        steps = [mosaic, *joins, augment.RandomHSV(self.hsv_h, self.hsv_s, self.hsv_v), *last]
        return [step for step in steps if step is mosaic or vars(step).get("p", 1) > 0]


HYPERPARAMETERS = tuple(each.name for each in fields(Hyperparameters))
