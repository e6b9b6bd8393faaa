"""Albumentations' random steps give the same images as their originals, as often."""

import random

import numpy as np
import pytest

from packtool import Reader
from tests.augment.making import RAMPS, augmented, chance_of_equal_pixels, pack_of, photo

A = pytest.importorskip("albumentations")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:ShiftScaleRotate is")]
DRAWS = 2000
FLIP, INVERT, DARKEN = A.VerticalFlip(0.7), A.InvertImg(0.2), A.RandomBrightnessContrast((-0.3, -0.3), 0, p=0.5)
MOVES = [
    A.RandomResizedCrop((40, 40)), A.RandomCrop(30, 40), A.RandomCrop(70, 40, True, "random"), A.RandomScale(0.4),
    A.RandomSizedCrop((20, 50), (30, 30), 1.2), A.RandomCropFromBorders(0.3, 0.1, 0.2, 0.4),
    A.LongestMaxSize([30, 50, 90]),
    A.PadIfNeeded(80, 90, position="random"), A.RandomRotate90(), A.D4(), A.SquareSymmetry(0.5), A.Transpose(),
    A.ShiftScaleRotate(0.2, 0.3, p=0.8), A.Rotate(), A.SafeRotate(40, p=1), A.Perspective((0.02, 0.2), p=1),
    A.Affine((0.5, 2), translate_px=(-9, 4), shear=(-20, 20), balanced_scale=True, keep_ratio=True, p=1),
    A.GridDistortion(p=1), A.GridDistortion(7, 0.5, normalized=False, p=1), A.OpticalDistortion(0.8, p=1),
    *(A.ElasticTransform(alpha, sigma, border_mode=1, p=1, **more) for alpha, sigma, more in [
        (300, 6, {}), (200, 50, {}), (40, 2, {"noise_distribution": "uniform"}),
        (200, 9, {"approximate": True, "same_dxdy": True}),
    ]),
    A.CoarseDropout((1, 6), p=0.9), A.CoarseDropout((2, 3), (5, 30), (9, 12), p=1),
    A.OneOf([FLIP, INVERT, A.Sequential([DARKEN, INVERT], 0.3)], 0.8), A.OneOrOther(FLIP, INVERT, p=0.3),
    A.SomeOf([FLIP, INVERT, DARKEN], 2, p=0.9), A.SomeOf([FLIP, DARKEN], 3, True),
    A.RandomOrder([A.InvertImg(1), DARKEN], 2),
    A.Compose([FLIP, DARKEN], p=0.4),
]  # fmt: skip
COLOURS = [
    A.RandomBrightnessContrast(), A.HueSaturationValue(), A.RandomGamma((50, 200)), A.RGBShift(), A.ColorJitter(p=1),
    A.GaussNoise((0.02, 0.2), (-0.1, 0.1), p=1), A.GaussNoise(per_channel=False, p=1), A.ChannelShuffle(),
    A.RandomToneCurve(0.2, True), A.MultiplicativeNoise(per_channel=True), A.Solarize((0.2, 0.9)), A.Posterize((2, 6)),
    A.Blur((3, 9)), A.MedianBlur(), A.MotionBlur((3, 11), p=1), A.GaussianBlur((3, 7), p=1), A.GaussianBlur(p=1),
    A.CLAHE(),
    A.Sharpen(), A.Emboss(), A.ImageCompression(quality_range=(10, 90)), A.Downscale((0.2, 0.8)),
]  # fmt: skip
RANDOM = [*MOVES, *COLOURS]


@pytest.mark.parametrize("step", RANDOM, ids=lambda step: type(step).__name__)
def test_a_random_step_has_the_originals_distribution(out, step):
    image = RAMPS if any(step is each for each in MOVES) else photo(0, 48, 56)
    assert "Foreign" not in repr(Reader(pack_of([image], out), 1, augment=step, crop=None))
    step.set_random_state(np.random.default_rng(0), random.Random(0))
    theirs = [step(image=image)["image"] for _ in range(DRAWS)]
    assert chance_of_equal_pixels(augmented(out, step, indices=[0] * DRAWS), theirs) > 1e-4
