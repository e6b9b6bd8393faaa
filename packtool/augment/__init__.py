"""The steps of `Reader(augment=...)`, with the names and arguments of torchvision.transforms.v2.

torchvision's and timm's own objects are translated to these. docs/augmenting.md describes them all.
"""

from packtool.augment.color import (
    ColorJitter,
    GaussianBlur,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from packtool.augment.containers import Compose, RandomApply, RandomChoice
from packtool.augment.crops import (
    CenterCrop,
    Letterbox,
    Pad,
    RandomCrop,
    RandomResize,
    RandomResizedCrop,
    RandomShortestSize,
    Resize,
    ScaleJitter,
)
from packtool.augment.erasing import RandomErasing
from packtool.augment.function import Python
from packtool.augment.mixing import CutMix, MixUp, TimmMixup
from packtool.augment.policies import AutoAugment, RandAugment, TrivialAugmentWide
from packtool.augment.sanitizer import SanitizeBoundingBoxes
from packtool.augment.timm_policies import TimmRandAugment
from packtool.augment.warps import (
    RandomAffine,
    RandomHorizontalFlip,
    RandomRotate90,
    RandomRotation,
    RandomVerticalFlip,
)

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "Letterbox",
    "MixUp",
    "Pad",
    "Python",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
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
    "TimmMixup",
    "TimmRandAugment",
    "TrivialAugmentWide",
]  # fmt: skip
