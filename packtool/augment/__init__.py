"""The steps of `Reader(augment=...)`. Those that `torchvision.transforms.v2` has too have its names and defaults.

`augment` is a step, a list or a `Compose`, nested as you like, and `None` in a list is passed over. A step is *native*
if the kernel runs it, as it does all of these but `Python`.

`interpolation` is `"nearest"`, `"bilinear"`, `"bicubic"`, `"random"` for either of the last two, or for resizing
`"lanczos"`. `RandomPerspective`, `ElasticTransform` and `AugMix` take only nearest and bilinear. Resizing always
antialiases, and adds no detail beyond the stored size.

Masks, boxes, points and other roles follow every step that moves pixels. Colour steps and erasing leave them alone, and
mixing and `AugMix` are refused with them. A float pack allows the steps that move pixels, erasing and mixing.

The same steps work on any count of bands. They resample floats, so no level is lost and bicubic overshoot is not cut,
and a no-data value counts as its band's mean. A `fill` is then one number: 0 is the stored 0, and 1 to 255 are 255ths
of the pack's range. Colour steps need 1 or 3 channels. On 16 bits they use torchvision's formulas for floats, but
`AugMix`, `JPEG`, `GaussianNoise`, `RandomChannelPermutation`, `RandomPhotometricDistort` and `RandomHSV` are native
only on 8 bits.
"""

from packtool.augment.augmix import AugMix
from packtool.augment.batch_sizes import BatchResize
from packtool.augment.color import (
    JPEG,
    ColorJitter,
    GaussianBlur,
    GaussianNoise,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomChannelPermutation,
    RandomEqualize,
    RandomGrayscale,
    RandomHSV,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from packtool.augment.containers import Compose, RandomApply, RandomChoice, RandomOrder
from packtool.augment.crops import (
    CenterCrop,
    FiveCrop,
    Letterbox,
    Pad,
    RandomCrop,
    RandomResize,
    RandomResizedCrop,
    RandomShortestSize,
    Resize,
    ScaleJitter,
    TenCrop,
)
from packtool.augment.erasing import RandomErasing
from packtool.augment.foreign.function import Python
from packtool.augment.mixing import CutMix, MixUp, TimmMixup
from packtool.augment.partners import Blend, CopyPaste, Mosaic
from packtool.augment.policies import AutoAugment, RandAugment, TrivialAugmentWide
from packtool.augment.roles import On
from packtool.augment.sanitizer import SanitizeBoundingBoxes
from packtool.augment.ssd_crops import RandomIoUCrop, RandomZoomOut
from packtool.augment.timm_policies import TimmRandAugment
from packtool.augment.warps import (
    ElasticTransform,
    RandomAffine,
    RandomHorizontalFlip,
    RandomPerspective,
    RandomRotate90,
    RandomRotation,
    RandomVerticalFlip,
)

__all__ = [
    "JPEG",
    "AugMix",
    "AutoAugment",
    "BatchResize",
    "Blend",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CopyPaste",
    "CutMix",
    "ElasticTransform",
    "FiveCrop",
    "GaussianBlur",
    "GaussianNoise",
    "Letterbox",
    "MixUp",
    "Mosaic",
    "On",
    "Pad",
    "Python",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHSV",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "TenCrop",
    "TimmMixup",
    "TimmRandAugment",
    "TrivialAugmentWide",
]  # fmt: skip
