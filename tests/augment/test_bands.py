"""Steps on 16 bits and on many bands. The oracle is the same step on each band alone, through torchvision."""

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool import Dataset, PacktoolError, Reader
from packtool import augment as A
from tests.augment.making import augmented, errors, photo

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
BILINEAR, BICUBIC = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC
FORMATS = [
    ("uint8", 2), ("uint8", 4), ("uint8", 64), ("uint16", 1), ("uint16", 3), ("uint16", 12), ("int16", 1),
    ("int16", 13), ("float32", 1), ("float32", 7),
]  # fmt: skip
STEPS = [
    [], v2.Resize((50, 17)), v2.Resize(9, BICUBIC), v2.Resize((31, 45), v2.InterpolationMode.NEAREST),
    v2.CenterCrop((20, 50)), v2.Pad((1, 2, 3, 4)), v2.Pad(5, padding_mode="reflect"), v2.RandomVerticalFlip(1),
    [v2.RandomHorizontalFlip(1), v2.ScaleJitter((64, 64), (0.8, 0.8)), v2.CenterCrop(32)],
    v2.RandomRotation((90, 90), expand=True), v2.RandomRotation((33, 33), BILINEAR, expand=True),
    v2.RandomAffine((20, 20), None, (1.2, 1.2), (9, 9), BICUBIC), v2.RandomAffine((-70, -70)),
    [v2.RandomVerticalFlip(1), v2.Resize((40, 40)), v2.RandomHorizontalFlip(1), v2.Resize(25, BICUBIC)],
]  # fmt: skip


def pack_of_bands(images, out, **options):
    with packtool.Writer(out, color="all", **options) as writer:
        for index, image in enumerate(images):
            writer.add(image, index % 2)
    return out


@pytest.fixture(scope="module", params=FORMATS, ids=str)
def bands(request, tmp_path_factory):
    """Two images, their pack, and a function that normalises as the pack says."""
    (dtype, count), rng = request.param, np.random.default_rng(0)
    low, high = {"uint8": (0, 255), "uint16": (0, 65535), "int16": (-3000, 9000), "float32": (-2, 5)}[dtype]
    images = [rng.uniform(low, high, (*size, count)).astype(dtype) for size in ((28, 37), (33, 24))]
    white = {"uint8": 255, "float32": 1}.get(dtype, 65535)
    mean, std = rng.uniform(0.1, 0.5, count), rng.uniform(0.2, 0.4, count)
    pack = pack_of_bands(images, tmp_path_factory.mktemp("bands"), mean=mean.tolist(), std=std.tolist())
    return images, pack, lambda values: (values / white - mean) / std


def band_by_band(steps, image):
    transform = v2.Compose([v2.Identity(), *(steps if isinstance(steps, list) else [steps])])
    return np.dstack([transform(Image.fromarray(band)) for band in image.astype(np.float32).transpose(2, 0, 1)])


def test_each_band_is_moved_as_pillow_moves_a_float_image(bands):
    images, pack, normalised = bands
    for steps in STEPS:
        expected = [normalised(band_by_band(steps, image)) for image in images]
        scale = np.abs(normalised(images[0])).max()
        assert errors(augmented(pack, steps, dtype="float32"), expected).max() < 1e-3 * scale, steps
        planar = augmented(pack, steps, dtype="float16", layout="NCHW")
        assert errors([each.transpose(1, 2, 0) for each in planar], expected).max() < 2e-3 * scale, steps


def test_random_steps_move_every_band_as_they_move_a_gray_picture(bands, tmp_path):
    images, pack, normalised = bands
    steps = [
        A.RandomResizedCrop(30, interpolation="nearest"), A.RandomRotate90(), A.RandomVerticalFlip(),
        A.RandomCrop(36, pad_if_needed=True), A.RandomRotation(40), A.Letterbox((20, 31), interpolation="nearest"),
    ]  # fmt: skip
    places = [np.dstack([*np.indices(each.shape[:2]) + 1, each[..., 0] * 0]).astype(np.uint8) for each in images]
    with packtool.Writer(tmp_path / "places") as writer:
        for each in places:
            writer.add(each)
    options = {"indices": [0, 1] * 4}
    moved = zip(
        augmented(pack, steps, dtype="float32", **options),
        augmented(tmp_path / "places", steps, **options),
        strict=True,
    )
    for (found, place), image in zip(moved, images * 4, strict=True):
        expected = np.pad(image, ((1, 0), (1, 0), (0, 0)))[place[..., 0], place[..., 1]]
        assert np.allclose(found, normalised(expected), atol=1e-5)


def test_bands_are_erased_and_mixed(bands):
    images, pack, normalised = bands
    plain = np.stack([normalised(band_by_band(v2.CenterCrop(20), image)) for image in images])
    found, labels = next(iter(Reader(pack, 2, augment=[A.CenterCrop(20), A.MixUp()], layout="NHWC")))
    assert np.allclose(found[0], np.tensordot(labels[0], plain, 1), atol=1e-4)
    erased = np.stack(augmented(pack, [A.CenterCrop(20), A.RandomErasing(1, value=9)], dtype="float32"))
    is_erased = (erased == 9).all(axis=3)
    assert is_erased.any() and np.allclose(erased[~is_erased], plain[~is_erased], atol=1e-5)


@pytest.mark.parametrize(
    "step", [A.ColorJitter(0.2), A.GaussianBlur(3), A.RandAugment(), A.RandomApply([A.RandomInvert(1e-4)], 1e-4)]
)
def test_a_colour_step_is_refused_on_other_than_one_or_three_channels(step, out):
    pack_of_bands([np.zeros((9, 9, 4), np.uint8)], out, normalize="unit")
    name = type(next(step._leaves())).__name__
    with pytest.raises(PacktoolError, match=f"{name} changes colours.*4 bands"):
        Reader(out, 1, augment=step)


@pytest.mark.parametrize("channels", [1, 3])
def test_colours_of_16_bits_change_as_torchvisions_floats_do(channels, out):
    image = photo(0, 20, 24)[..., :channels] * np.uint16(257) + np.uint16(100)
    pack_of_bands([image], out, normalize="unit")
    steps = [
        v2.ColorJitter((1.3, 1.3)), v2.ColorJitter(contrast=(0.6, 0.6)), v2.ColorJitter(saturation=(1.5, 1.5)),
        v2.ColorJitter(hue=(0.2, 0.2)), v2.RandomGrayscale(1), v2.GaussianBlur(5, 1.0), v2.RandomInvert(1),
        v2.RandomAutocontrast(1), v2.RandomAdjustSharpness(2, 1), v2.RandomPosterize(3, 1),
    ]  # fmt: skip
    for step in steps:
        expected = step(torch.from_numpy(image.transpose(2, 0, 1) / 65535))
        assert np.allclose(augmented(out, step, dtype="float32", layout="NCHW")[0], expected, atol=1e-4), step


def test_bands_of_8_bits_come_plain_and_through_a_python_step(out, path):
    image = np.random.default_rng(0).integers(0, 256, (9, 11, 5), np.uint8)
    pack_of_bands([image], out)
    steps = [A.RandomVerticalFlip(1), A.Python(lambda image, rng: image[..., ::-1]), A.Pad(1, 7)]
    expected = np.pad(image[::-1, :, ::-1], ((1, 1), (1, 1), (0, 0)), constant_values=7)
    assert np.array_equal(augmented(out, steps)[0], expected)
    reader = Reader(out, 1, augment=steps, layout="NHWC")
    assert np.allclose(next(iter(reader))[0][0], reader.normalize(expected), atol=1e-5)


def test_no_data_is_the_mean_and_does_not_bleed_into_its_neighbours(out, path):
    image = np.random.default_rng(0).integers(100, 200, (8, 8, 2)).astype(np.int16)
    image[:, :3] = -9999
    pack_of_bands([image], out, nodata=-9999)
    (plain,), (resized,) = (augmented(out, steps, dtype="float32") for steps in ([], A.Resize(13)))
    assert not plain[:, :3].any() and np.allclose([plain[:, 3:].mean(), plain[:, 3:].std()], [0, 1], atol=1e-3)
    assert np.abs(resized).max() <= np.abs(plain).max()
    assert np.array_equal(Dataset(out, normalized=True)[0][0], plain) and np.array_equal(Dataset(out)[0][0], image)


def test_normalize_fill_and_erasing_are_in_units_of_the_packs_range(out):
    image = np.full((8, 8, 2), 500, np.int16)
    pack_of_bands([image], out, input_range="-1000-1000", normalize="unit")
    steps = [v2.Pad(1, 255), v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.RandomErasing(1, value=0.25)]
    (found,) = augmented(out, [*steps, v2.Normalize([0.5] * 2, [0.25] * 2)], dtype="float32")
    assert np.unique(found.round(4)).tolist() == [-1, 1, 2]
