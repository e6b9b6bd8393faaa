"""The steps of `Reader(augment=...)`, with the names and arguments of torchvision.transforms.v2.

Those of torchvision, timm and Albumentations are translated. docs/augmenting.md describes them all.
"""

from packtool.augment.augmix import AugMix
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
    RandomInvert,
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
from packtool.augment.policies import AutoAugment, RandAugment, TrivialAugmentWide
from packtool.augment.sanitizer import SanitizeBoundingBoxes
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
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "ElasticTransform",
    "FiveCrop",
    "GaussianBlur",
    "GaussianNoise",
    "Letterbox",
    "MixUp",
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
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "TenCrop",
    "TimmMixup",
    "TimmRandAugment",
    "TrivialAugmentWide",
]  # fmt: skip
