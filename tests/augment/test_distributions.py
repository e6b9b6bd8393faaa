"""Random steps give the same images as the originals, as often. One image goes through both, many times."""

import collections
import random

import numpy as np
import pytest
from scipy import stats

import packtool
from packtool import augment
from tests.augment.making import augmented, pack_of, photo, picture, through

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
v1 = pytest.importorskip("torchvision.transforms")
timm_data = pytest.importorskip("timm.data")
pytestmark = pytest.mark.slow
IMAGE, DRAWS, UNLIKELY = photo(0, 33, 40), 3000, 1e-4


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return pack_of([IMAGE], tmp_path_factory.mktemp("one"))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0), random.seed(0), np.random.seed(0)


def chance_of_equal_counts(ours, theirs):
    counts = [collections.Counter(image.tobytes() for image in side) for side in (ours, theirs)]
    table = np.array([[side[each] for each in sorted(counts[0] + counts[1])] for side in counts])
    is_rare = table.sum(axis=0) < 10
    table = np.column_stack([table[:, ~is_rare], table[:, is_rare].sum(axis=1) + 1])
    return stats.chi2_contingency(table).pvalue


def chance_of_equal_distributions(ours, theirs):
    """The least among some measures of each image: of its colours, of its detail, and of where its light lies."""

    def measures(images):
        images = np.array(images, float)
        directions = np.random.default_rng(0).normal(size=(images[0].size, 4))
        halves = images[:, :, : images.shape[2] // 2], images[:, : images.shape[1] // 2]
        return np.column_stack([
            images.mean(axis=(1, 2)), images.std(axis=(1, 2)), np.abs(np.diff(images, axis=1)).mean(axis=(1, 2, 3)),
            *(half.mean(axis=(1, 2, 3)) for half in halves), images.reshape(len(images), -1) @ directions,
        ]).T  # fmt: skip

    blur, least = np.random.default_rng(1), np.std(theirs) / 1000  # so that rounding can't tell two peaks apart
    return min(
        stats.ks_2samp(*(side + blur.normal(0, least + other.std() / 30, len(side)) for side in (one, other))).pvalue
        for one, other in zip(measures(ours), measures(theirs), strict=True)
    )


def both(pack, transform, draws=DRAWS):
    return augmented(pack, transform, indices=[0] * draws), [through(transform, IMAGE) for _ in range(draws)]


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandAugment(), v1.RandAugment(1, 6), v2.RandAugment(1, 6), v2.RandAugment(1, 4, 5, fill=(1, 2, 3)),
        v2.TrivialAugmentWide(), v1.TrivialAugmentWide(7), *(v2.AutoAugment(policy) for policy in v2.AutoAugmentPolicy),
        v1.RandomChoice([v1.RandomInvert(0.8), v1.RandomGrayscale(), v1.RandomVerticalFlip(0.3)], [1, 2, 5]),
        v2.RandomApply([v2.RandomHorizontalFlip(), v2.RandomSolarize(99, 0.2)], 0.7),
        v2.ColorJitter((0.5, 0.5), (2, 2), (0.1, 0.1)),
        timm_data.rand_augment_transform("rand-m7-n1-p0.8", {"interpolation": 0}),
        timm_data.rand_augment_transform("rand-m5-tweights", {"interpolation": 0}),
        timm_data.auto_augment_transform("original", {"interpolation": 0}),
    ],
    ids=lambda each: f"{type(each).__module__}.{type(each).__name__}",
)  # fmt: skip
def test_a_policy_gives_each_image_as_often_as_the_original(pack, transform):
    assert chance_of_equal_counts(*both(pack, transform)) > UNLIKELY


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_trivial_augment_has_the_very_same_images(pack, library):
    ours, theirs = ({image.tobytes() for image in side} for side in both(pack, library.TrivialAugmentWide(), 15_000))
    assert ours == theirs and len(ours) > 400


@pytest.mark.parametrize(
    "transform",
    [
        v2.ColorJitter(0.8, 0.8, 0.8, 0.2), v2.GaussianBlur(5), v2.RandomRotation(40),
        v2.RandomAffine(15, (0.1, 0.3), (0.7, 1.2), (-5, 20, 0, 9)), v1.RandomResizedCrop(16, (0.2, 0.9), (0.5, 1.5)),
        timm_data.rand_augment_transform("rand-m9-mstd0.5-inc1", {}),
        timm_data.rand_augment_transform("rand-m8-mstd101-n3", {}),
        timm_data.rand_augment_transform("rand-m9-mstd4-mmax15-n1-p1", {}),
        timm_data.auto_augment_transform("3a", {}),
        timm_data.RandomResizedCropAndInterpolation(20, interpolation="random"),
    ],
    ids=lambda each: type(each).__name__,
)  # fmt: skip
def test_random_amounts_have_the_originals_distribution(pack, transform):
    assert chance_of_equal_distributions(*both(pack, transform, 2000)) > UNLIKELY


def test_these_measures_tell_near_neighbours_apart(pack):
    ours = augmented(pack, augment.RandAugment(1, 9), indices=[0] * DRAWS)
    assert chance_of_equal_counts(ours, both(pack, v2.RandAugment(1, 10))[1]) < UNLIKELY
    ours = augmented(pack, augment.ColorJitter(0.4), indices=[0] * 2000)
    assert chance_of_equal_distributions(ours, both(pack, v2.ColorJitter(0.5), 2000)[1]) < UNLIKELY


NORMALIZE = v2.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.25))


@pytest.mark.parametrize(
    "steps",
    [
        [v1.ToTensor(), NORMALIZE, v2.RandomErasing(0.7, value=(1, -2, 0.5))],
        [v1.ToTensor(), NORMALIZE, v1.RandomErasing(1, (0.3, 1.0), value="random")],
        [v1.ToTensor(), v1.RandomErasing(value=0.9), NORMALIZE],
        [v1.ToTensor(), v2.RandomErasing(value="random"), NORMALIZE],
        [v2.PILToTensor(), v2.RandomErasing(value=200), v2.ToDtype(torch.float32, scale=True), NORMALIZE],
        [
            v1.ToTensor(),
            NORMALIZE,
            timm_data.random_erasing.RandomErasing(0.8, mode="pixel", max_count=3, device="cpu"),
        ],
        [v1.ToTensor(), NORMALIZE, timm_data.random_erasing.RandomErasing(mode="rand", device="cpu")],
    ],
)
def test_erasing_has_the_originals_boxes_and_values_wherever_it_stands(pack, steps):
    ours = augmented(pack, steps, indices=[0] * 2000, dtype="float32")
    theirs = [v1.Compose(steps)(picture(IMAGE)).permute(1, 2, 0).numpy() for _ in range(2000)]
    assert chance_of_equal_distributions(ours, theirs) > UNLIKELY


@pytest.mark.parametrize(
    "mix",
    [
        v2.MixUp(alpha=0.2, num_classes=7), v2.MixUp(alpha=5.0, num_classes=7), v2.CutMix(num_classes=7),
        v2.RandomChoice([v2.MixUp(alpha=0.02, num_classes=7), v2.CutMix(alpha=0.5, num_classes=7)]),
        timm_data.Mixup(0.8, 1.0, prob=0.7, switch_prob=0.3, num_classes=7),
        timm_data.Mixup(0, 1.0, mode="elem", correct_lam=False, num_classes=7),
        timm_data.Mixup(0, cutmix_minmax=(0.2, 0.8), mode="pair", num_classes=7),
    ],
    ids=lambda each: type(each).__name__,
)  # fmt: skip
def test_mixing_has_the_originals_shares_and_boxes(squares, mix):
    images, pack = squares
    ours = list(packtool.Reader(pack, 2, indices=[0, 1] * 1500, augment=[mix], normalize="unit"))
    theirs = [
        mix(torch.from_numpy(images[:2] / np.float32(255)).permute(0, 3, 1, 2), torch.tensor([0, 1])) for _ in ours
    ]
    shares = [np.round([float(labels[0, 0]) for _, labels in side], 4) for side in (ours, theirs)]
    assert stats.ks_2samp(*shares).pvalue > UNLIKELY
    firsts = [[np.moveaxis(np.asarray(batch[0]), 0, 2) for batch, _ in side] for side in (ours, theirs)]
    assert chance_of_equal_distributions(*firsts) > UNLIKELY
