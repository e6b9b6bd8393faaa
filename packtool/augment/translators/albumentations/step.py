"""What Albumentations' steps have in common. Each subclass has its original's name."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from packtool.arrays import Integers
from packtool.augment.origins import Untranslatable
from packtool.augment.plan import Fill, Samples
from packtool.augment.step import Step
from packtool.augment.translators.surroundings import Surroundings
from packtool.kernel.called import BORDER_FLAGS, INTERPOLATION_FLAGS
from packtool.kernel.canvas import PerSample

BORDERS = {flag: name for name, flag in BORDER_FLAGS.items()}
INTERPOLATIONS = {flag: name for name, flag in INTERPOLATION_FLAGS.items()} | {5: "opencv-linear", 6: "nearest"}


@dataclass(frozen=True, repr=False)
class Translated(Step):
    """`given` has the original's attributes. It always applies: its `p` is a RandomApply around it."""

    given: Any
    fill: Fill = (0,)  # in levels
    mask_fill: int | None = None
    is_after_normalize: bool = False
    text: str = ""
    _fills_one_channel: ClassVar[bool] = False  # with one number, as OpenCV does unless it is given one for each

    @classmethod
    def of(cls, given: Any, surroundings: Surroundings) -> "Translated":
        """Raises Untranslatable where the result would not be the original's."""
        if not cls._fits(given, surroundings):
            raise Untranslatable("packtool can't honour its arguments, on these images and fields")
        if not hasattr(given, "fill") or vars(given).get("border_mode") or not getattr(given, "pad_if_needed", True):
            return cls(given)
        mask_fill = getattr(given, "fill_mask", None) if surroundings.fields.have("mask", "masks") else None
        if mask_fill is not None and (np.size(mask_fill) > 1 or surroundings.fields.have_whole_masks):
            raise Untranslatable("packtool can't fill these masks as it does")
        mask_fill = None if mask_fill is None else int(np.ravel(mask_fill)[0])
        return cls(given, cls._levels(given.fill, surroundings), mask_fill, bool(surroundings.before.normalize))

    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        """For a step that changes colours."""
        return surroundings.has_bytes and not surroundings.before.dtype

    @classmethod
    def _levels(cls, fill: Any, surroundings: Surroundings) -> Fill:
        channels, statistics = surroundings.before.channels, surroundings.before.of_floats()
        values = np.array([fill, 0, 0][:channels] if np.ndim(fill) == 0 and cls._fills_one_channel else fill, float)
        values = values.ravel()[:channels]
        if statistics and values.size in (1, channels):
            values = 255 * (values * statistics.std + statistics.mean)
        is_plain = surroundings.has_bytes or not values.any()
        if not is_plain or values.size not in (1, channels) or values.min() < 0 or values.max() > 255:
            raise Untranslatable("its fill is no colour of these images")
        return tuple(cls._whole(values, bool(statistics))[:3].astype(int).tolist()) if values.any() else (0,)

    @staticmethod
    def _whole(levels: Any, are_of_floats: bool) -> Any:
        return np.rint(levels)

    @property
    def _mask_fill(self) -> int | None:
        return self.mask_fill

    def __repr__(self) -> str:
        return self.text


class Moving(Translated):
    _moves_pixels = _may_follow_normalize = True

    @classmethod
    def _fits(cls, given: Any, surroundings: Surroundings) -> bool:
        """A border that mirrors the image mirrors its boxes too, in the original."""
        fields, interpolation = surroundings.fields, INTERPOLATIONS.get(getattr(given, "interpolation", 1))
        border = BORDERS.get(getattr(given, "border_mode", 0))
        is_called = interpolation not in ("nearest", "opencv-linear", *([] if cls._sets_size else ["opencv-nearest"]))
        area_for = getattr(given, "area_for_downscale", None)
        blends_masks = getattr(given, "mask_interpolation", 0) not in (0, 6) or area_for == "image_mask"
        adds_boxes = border in ("reflect", "symmetric") and not fields.have("masks", "points", "keypoints")
        return not (
            None in (interpolation, border)
            or ((is_called or area_for) and (not surroundings.has_bytes or surroundings.before.dtype))
            or (fields.have("mask", "masks") and blends_masks)
            or (fields.have("boxes") and (adds_boxes or getattr(given, "rotate_method", "") == "ellipse"))
            or (fields.have_whole_masks and border != "constant")
        )


def whole_numbers(samples: Samples, low: PerSample, high: PerSample) -> Integers:
    """Both ends are included."""
    drawn: Integers = low + samples.below(high - low + 1)
    return drawn
