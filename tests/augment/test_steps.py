"""With its random numbers fixed, each step gives what torchvision or timm makes of a Pillow image."""

import numpy as np
import pytest
from PIL import Image

from packtool import augment
from tests.augment.making import augmented, errors, pack_of, through

v2 = pytest.importorskip("torchvision.transforms.v2")
v1 = pytest.importorskip("torchvision.transforms")
timm_policies = pytest.importorskip("timm.data.auto_augment")
NEAREST, BILINEAR, BICUBIC = (v2.InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic"))


def exact_steps(T):
    return [
        *(T.ColorJitter(**{name: (x, x)}) for name in ("brightness", "contrast", "saturation")
          for x in (0, 0.37, 1.27, 9)),
        T.RandomGrayscale(1), T.RandomInvert(1), T.RandomEqualize(1), T.RandomAutocontrast(1),
        *(T.RandomSolarize(threshold, 1) for threshold in (0, 127.5, 201, 256)),
        *(T.RandomPosterize(bits, 1) for bits in (1, 5, 8)),
        *(T.RandomAdjustSharpness(factor, 1) for factor in (0, 0.6, 1.9)),
        T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.CenterCrop(30), T.CenterCrop((50, 81)),
        T.Pad(3), T.Pad((1, 2, 3, 4), fill=77),
        *(T.Pad((5, 9), padding_mode=each) for each in ("edge", "reflect", "symmetric")),
        T.Resize(50, NEAREST), T.Resize((56, 28), NEAREST),
        *(T.RandomRotation((x, x), expand=expand, fill=9) for x in (-135, 0, 17.5, 90, 180)
          for expand in (False, True)),
        T.RandomRotation((30, 30), center=(3, 20), expand=True),
        T.RandomAffine((12.5, 12.5), scale=(0.75, 0.75), shear=(10, 10, -5, -5), fill=200),
        *(T.RandomAffine((x, x), scale=(y, y)) for x in (0, 30) for y in (0.8, 1.2, 1.25)),
        T.RandomAffine((40, 40), center=(0, 7)),
    ]  # fmt: skip


def rounded_steps(T):
    return [
        *(T.GaussianBlur(size, sigma) for size, sigma in [(3, 0.1), (5, 0.8), (23, 2.0), ((3, 9), 1.5), (63, 20.0)]),
        *(T.Resize(size, how) for size in (20, 100, (30, 77)) for how in (BILINEAR, BICUBIC)),
        T.Resize(40, max_size=60),
        *(T.RandomRotation((x, x), how, fill=(30,)) for x in (-9, 45, 90, 133.5) for how in (BILINEAR, BICUBIC)),
        *(T.RandomAffine(0, shear=shear, interpolation=how) for shear in [(17, 17), (0, 0, -30, -30)]
          for how in (BILINEAR, BICUBIC)),
        T.RandomAffine((12.5, 12.5), scale=(2.5, 2.5), shear=(10, 10, -5, -5), interpolation=BILINEAR),
    ]  # fmt: skip


def differences(samples, transform):
    images, pack = samples
    return errors(augmented(pack, transform), [through(transform, image) for image in images])


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_most_steps_give_pillows_very_bytes(samples, path, library):
    assert [step for step in exact_steps(library) if differences(samples, step).any()] == []


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_the_others_are_within_a_level_or_two_even_at_the_edges(samples, path, library):
    for step in rounded_steps(library):
        found = differences(samples, step)
        assert found.max() <= (2 if isinstance(step, library.Resize) else 1) and found.mean() < 0.2, step


@pytest.mark.parametrize("turn", [-0.5, -0.07, 0.002, 0.3])
def test_hue_is_within_one_of_its_255_steps(path, out, turn):
    colors = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    colors[:100] = colors[:100] // 8 + 100
    found = differences(([colors], pack_of([colors], out)), v2.ColorJitter(hue=(turn, turn)))
    assert found.max() <= 6 and found.mean() < 0.03


@pytest.mark.parametrize("resample", [Image.NEAREST, Image.BILINEAR, Image.BICUBIC])
@pytest.mark.parametrize("magnitude", [0, 3.3, 10, 14])
def test_each_of_timms_operations(samples, resample, magnitude, monkeypatch):
    images, pack = samples
    settings = {
        "img_mean": (124,) * images[0].shape[2],
        "interpolation": resample,
        "translate_const": 17,
        "magnitude_max": 20,
    }
    for name in sorted(timm_policies.NAME_TO_OP.keys() - {"GaussianBlurRand"}):
        operation = timm_policies.AugmentOp(name, 1.0, magnitude, settings)
        for found, image in zip(augmented(pack, operation), images, strict=True):
            candidates = []
            for sign in (1, -1):
                monkeypatch.setattr(timm_policies, "_randomly_negate", lambda value, sign=sign: sign * value)
                candidates.append(errors([found], [through(operation, image)]))
            nearest = min(candidates, key=np.mean)
            assert nearest.max() <= (2 if name == "GaussianBlur" else 1) and nearest.mean() <= 0.5, name


CHAINS = [
    [v2.RandomHorizontalFlip(1), v2.CenterCrop(31), v2.Pad(4), v2.CenterCrop((36, 33))],
    [v2.Pad((1, 2, 9, 4)), v2.RandomHorizontalFlip(1), v2.CenterCrop((50, 44)), v2.Resize((20, 30))],
    [v2.CenterCrop((30, 33)), v2.RandomHorizontalFlip(1), v2.Resize((45, 20), BICUBIC), v2.CenterCrop(17)],
    [v2.Resize(50), v2.Resize((28, 28)), v2.RandomHorizontalFlip(1), v2.RandomHorizontalFlip(1)],
    [v2.RandomInvert(1), v2.RandomHorizontalFlip(1), v2.Resize(40), v2.CenterCrop(48), v2.RandomVerticalFlip(1)],
    [v2.RandomRotation((20, 20), expand=True), v2.RandomEqualize(1), v2.CenterCrop(32), v2.Resize(16, BICUBIC)],
]


@pytest.mark.parametrize("steps", CHAINS)
def test_steps_run_in_their_order(samples, path, steps):
    found = differences(samples, v2.Compose(steps))
    assert found.max() <= 2 and found.mean() < 0.2


def test_any_chain_of_crops_paddings_and_flips_is_exact(samples):
    """The Reader merges these into one placement where it can, and must not where a padding would uncover a cut."""
    rng = np.random.default_rng(0)

    def numbers(count, low, high):
        return rng.integers(low, high, count).tolist()

    makers = [
        lambda: v2.CenterCrop(numbers(2, 20, 80)),
        lambda: v2.Pad(numbers(4, 0, 9)),
        lambda: v2.Pad(numbers(2, 0, 9), fill=50),
        lambda: v2.RandomHorizontalFlip(1),
        lambda: v2.Resize(numbers(2, 20, 80), NEAREST),
    ]
    for _ in range(120):
        chain = v2.Compose([makers[at]() for at in rng.choice(5, 4, p=[0.3, 0.3, 0.05, 0.3, 0.05])])
        assert not differences(samples, chain).any(), chain


def test_a_random_crop_reaches_every_place_in_the_padded_image(out):
    image = np.arange(1, 13, dtype=np.uint8).reshape(3, 4, 1)
    for library in (v1, v2):
        step = library.RandomCrop((5, 3), padding=(1, 0, 2, 1), pad_if_needed=True, fill=99)
        found = {
            each.tobytes() for each in augmented(pack_of([image], out / library.__name__), step, indices=[0] * 300)
        }
        assert found == {through(step, image).tobytes() for _ in range(300)} and len(found) == 10


def test_quarter_turns_are_numpys_and_equally_likely(samples, path):
    images, pack = samples
    turns = [np.rot90(images[1], count).tobytes() for count in range(4)]
    found = [turns.index(each.tobytes()) for each in augmented(pack, augment.RandomRotate90(), indices=[1] * 400)]
    assert np.bincount(found).min() > 70


def test_real_photographs_through_every_step(data, out):
    files = sorted((data / "imagenet/images").iterdir())[::50]
    images = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    samples = images, pack_of(images, out)
    assert [step for step in exact_steps(v2) if differences(samples, step).any()] == []
    for step in rounded_steps(v2):
        found = differences(samples, step)
        assert found.max() <= 2 and found.mean() < 0.2, step
