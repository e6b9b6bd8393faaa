"""One seed gives the same batches again, in any process and on any path. Another seed gives others."""

import hashlib

import packtool
from packtool import augment as A
from tests.augment.making import pack_of
from tests.making import noise, python

RECIPES = [
    [A.RandomResizedCrop(20, interpolation="random"), A.RandomHorizontalFlip(), A.RandomVerticalFlip()],
    [
        A.RandomCrop(24, 4),
        A.RandomRotate90(),
        A.RandomRotation(30, "bicubic"),
        A.RandomAffine(9, (0.1, 0.2), (0.8, 1.2), 9),
    ],
    [A.RandomApply([A.ColorJitter(0.4, 0.4, 0.4, 0.1)]), A.RandomChoice([A.GaussianBlur(5), A.RandomGrayscale(0.5)])],
    [A.RandAugment(interpolation="bilinear"), A.TrivialAugmentWide(), A.AutoAugment()],
    [A.TimmRandAugment(), A.TimmRandAugment(ops=["Rotate", "GaussianBlurRand", "Color"], weights=[3, 2, 1])],
    [
        A.Python(lambda image, rng: image ^ rng.bit_generator.random_raw() % 256),
        A.RandomErasing(value="pixel", count=(1, 2)),
    ],
    [A.RandomChoice([A.MixUp(alpha=0.2), A.CutMix(), A.TimmMixup(0.8, 1.0, mode="pair")])],
]


def digests(pack, seed):
    """The samples come in order, so only the steps' draws depend on the seed."""
    epochs = (packtool.Reader(pack, 6, seed=seed, augment=steps) for steps in RECIPES)
    return [hashlib.sha256(b"".join(part.tobytes() for batch in each for part in batch)).hexdigest() for each in epochs]


def test_one_seed_repeats_itself(out):
    pack = pack_of([noise(seed, 24, 24) for seed in range(120)], out)
    code = "import sys; from tests.augment.test_seeds import digests; print(*digests(sys.argv[1], 7))"
    elsewhere = python("-c", code, pack, env={"PACKTOOL_KERNEL": "portable"}).stdout.split()
    assert digests(pack, 7) == digests(pack, 7) == elsewhere and not set(elsewhere) & set(digests(pack, 8))
