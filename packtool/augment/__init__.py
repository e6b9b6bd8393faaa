"""The steps of `Reader(augment=...)`, with the names and arguments of torchvision.transforms.v2.

Those of torchvision, timm and Albumentations are translated. docs/augmenting.md describes them all.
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
