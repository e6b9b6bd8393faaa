"""The same seed gives the same batches on every machine and in every release. Once released, no digest may change."""

import hashlib

import pytest

import packtool
from packtool import augment as A
from packtool.pixels import kernel
from tests.augment.making import pack_of
from tests.making import noise

RECORDED = [
    (
        [A.RandomResizedCrop(20, interpolation="random"), A.RandomHorizontalFlip(), A.RandomVerticalFlip()],
        "75e81d82b923",
    ),
    (
        [
            A.RandomCrop(24, 4),
            A.RandomRotate90(),
            A.RandomRotation(30, "bicubic"),
            A.RandomAffine(9, (0.1, 0.2), (0.8, 1.2), 9),
        ],
        "2fca72727796",
    ),
    (
        [
            A.RandomApply([A.ColorJitter(0.4, 0.4, 0.4, 0.1)]),
            A.RandomChoice([A.GaussianBlur(5), A.RandomGrayscale(0.5)]),
        ],
        "b6227df61a40",
    ),
    ([A.RandAugment(interpolation="bilinear"), A.TrivialAugmentWide(), A.AutoAugment()], "1c7d7739a2c9"),
    (
        [A.TimmRandAugment(), A.TimmRandAugment(ops=["Rotate", "GaussianBlurRand", "Color"], weights=[3, 2, 1])],
        "a5c696b5f9f0",
    ),
    (
        [
            A.Python(lambda image, rng: image ^ rng.bit_generator.random_raw() % 256),
            A.RandomErasing(value="pixel", count=(1, 2)),
        ],
        "a4f23f519f1c",
    ),
    ([A.RandomChoice([A.MixUp(alpha=0.2), A.CutMix(), A.TimmMixup(0.8, 1.0, mode="pair")])], "8ba056479d11"),
]


def digest_of(pack, steps):
    digest = hashlib.sha256()
    for images, labels in packtool.Reader(pack, 6, shuffle=True, seed=7, augment=steps):
        digest.update(images.tobytes() + labels.tobytes())
    return digest.hexdigest()[:12]


@pytest.mark.skipif(len(kernel.PATHS) == 1, reason="the kernel is not built")
def test_the_batches_are_those_that_were_recorded(out):
    pack = pack_of([noise(seed, 24, 24) for seed in range(120)], out)
    assert [digest_of(pack, steps) for steps, _ in RECORDED] == [digest for _, digest in RECORDED]
