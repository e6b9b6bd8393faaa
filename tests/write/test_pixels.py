import numpy as np
import pytest
from PIL import Image

import packtool
from tests.making import cli, column, content, convert, decoded, encoded, noise, normalised, put, scene


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.slow
def test_resize_and_crop_are_torchvisions_on_real_images(data, out, interpolation):
    transforms = pytest.importorskip("torchvision.transforms")
    convert("imagenet", data / "imagenet/images", out, interpolation=interpolation)
    resize, crop = transforms.Resize(256, transforms.InterpolationMode(interpolation)), transforms.CenterCrop(224)
    crops = packtool.Reader(out, 1, dtype="uint8", layout="NHWC")
    for (image, name), (cropped,) in zip(packtool.Dataset(out, ["image", "name"]), crops, strict=True):
        resized = resize(Image.open(data / "imagenet/images" / name).convert("RGB"))
        for found, expected in ((image, resized), (cropped[0], crop(resized))):
            difference = np.abs(found.astype(int) - np.asarray(expected))
            assert difference.max() <= 2 and difference.mean() <= 0.3, name


@pytest.mark.parametrize(("resize", "crop"), [(None, 21), (17, None), (24, 20), (16, 23)])
def test_sizes_and_offsets_are_torchvisions(tmp_path, out, resize, crop):
    functional = pytest.importorskip("torchvision.transforms.functional")
    images = [noise(seed, *np.random.default_rng(seed).integers(8, 60, 2)) for seed in range(60)]
    for number, image in enumerate(images):
        put(tmp_path / f"s/{number:02d}.png", image)
    convert("folder", tmp_path / "s", out, resize=resize, crop=crop)
    for found, image in zip(column(out, "image"), images, strict=True):
        expected = functional.resize(Image.fromarray(image), resize) if resize else Image.fromarray(image)
        expected = np.asarray(functional.center_crop(expected, crop) if crop else expected)
        assert found.shape == expected.shape and np.abs(found.astype(int) - expected).max() <= (2 if resize else 0)


def test_size_stretches_or_pads(tmp_path, out):
    put(tmp_path / "s/a.png", image := scene(0, 20, 40))
    convert("folder", tmp_path / "s", out, size="30x20")
    assert (
        np.abs(column(out, "image")[0].astype(int) - Image.fromarray(image).resize((20, 30), Image.BILINEAR)).max() <= 1
    )
    convert("folder", tmp_path / "s", out, size="30x40", fit="pad", overwrite=True)
    assert np.array_equal(column(out, "image")[0], np.pad(image, [(5, 5), (0, 0), (0, 0)]))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 2e-3)])
@pytest.mark.parametrize("crop", [32, 60])
def test_a_float_pack_gives_a_uint8_packs_batches(pictures, tmp_path, dtype, tolerance, crop):
    for name in ("uint8", dtype):
        convert("folder", pictures, tmp_path / name, resize=40, dtype=name)
    plain, floats = (next(iter(packtool.Reader(tmp_path / name, 30, crop=crop)))[0] for name in ("uint8", dtype))
    pixels = next(iter(packtool.Reader(tmp_path / "uint8", 30, crop=crop, dtype="uint8", layout="NHWC")))[0]
    assert np.abs(plain - normalised(pixels)).max() <= 1e-5 and np.abs(plain - floats).max() <= tolerance


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_measured_statistics_standardise_the_pack(pictures, out, dtype):
    convert("folder", pictures, out, size=24, normalize="measured", dtype=dtype)
    images = next(iter(packtool.Reader(out, 30)))[0].astype(float)
    assert np.abs(images.mean((0, 2, 3))).max() < 1e-4 and np.abs(images.std((0, 2, 3)) - 1).max() < 1e-4


def test_statistics_in_levels_are_refused_with_the_value_to_use(pictures, out):
    status, _, error = cli("convert", "folder", pictures, out, "--mean", 127.5, 51, 255, "--std", "0.5")
    assert status == 2 and "Use 0.5,0.2,1" in error and not out.exists()


@pytest.mark.parametrize(
    ("options", "side"),
    [
        ({}, 224),
        ({"resize": 64}, 56),
        ({"resize": 235, "crop": 224}, 224),
        ({"crop": 256}, 256),
        ({"size": 40}, 40),
        ({"resize": 224, "crop": 224}, 224),
        ({"resize": 64, "crop": 64}, 64),
    ],
)
def test_the_imagenet_preset_records_its_default_crop(pictures, out, options, side):
    convert("imagenet", pictures, out, **options)
    assert next(iter(packtool.Reader(out, 2)))[0].shape == (2, 3, side, side)


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_a_jpeg_pack_holds_what_pillow_would_have_saved(pictures, tmp_path, out, decoder, color):
    convert("folder", pictures, tmp_path / "raw", resize=48, color=color)
    convert("folder", pictures, out, resize=48, color=color, store="jpeg", quality=80)
    for found, raw in zip(column(out, "image"), column(tmp_path / "raw", "image"), strict=True):
        assert np.array_equal(found, decoded(encoded(raw.squeeze(), "JPEG", quality=80))[..., : raw.shape[2]])
    with packtool.Writer(tmp_path / "again") as writer:
        for image, label in packtool.Dataset(out):
            writer.add(image, label)
    options = {"shuffle": True, "crop": packtool.RandomResizedCrop(20), "flip": True}
    for one, other in zip(
        packtool.Reader(out, 7, seed=0, **options),
        packtool.Reader(tmp_path / "again", 7, seed=0, **options),
        strict=True,
    ):
        assert np.array_equal(one[0], other[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "float16", "normalize": "measured", "interpolation": "bicubic"},
        {"store": "jpeg", "shuffle": 1},
        {"store": "compact"},
    ],
)
def test_bytes_depend_on_neither_workers_nor_kernel(pictures, tmp_path, options, monkeypatch):
    options = {"resize": 33, "shard_size": "8kB", **options}
    for workers in (1, 3, 17):  # 17 take three processes
        convert("folder", pictures, tmp_path / str(workers), workers=workers, **options)
    monkeypatch.setattr("packtool.kernel.chosen_path", lambda: "portable")
    convert("folder", pictures, tmp_path / "plain", **options)
    assert content(tmp_path / "1") == content(tmp_path / "3") == content(tmp_path / "17") == content(tmp_path / "plain")
    assert len(list((tmp_path / "1").glob("image-0000*"))) > 2


def test_a_worker_process_reports_a_bad_sample(pictures, tmp_path, out):
    for name, data in content(pictures).items():
        put(tmp_path / "s" / name, data[:100] if name == "cat/5.png" else data)
    with pytest.raises(packtool.PacktoolError, match=r"cat/5\.png: .*cut off"):
        convert("folder", tmp_path / "s", out, workers=17, shard_size="30kB")


def test_shuffle_keeps_each_image_with_its_label(pictures, mixed, out):
    convert("folder", pictures, out, shuffle=0)
    shuffled, plain = (
        {name: (image.tobytes(), label) for name, image, label in packtool.Dataset(pack, ["name", "image", "label"])}
        for pack in (out, mixed)
    )
    assert shuffled == plain and list(shuffled) != list(plain)
