import numpy as np
import pytest
from PIL import Image

import packtool
from tests.making import cli, column, content, convert, noise, put
from tests.stores.making import manifest_of

# Each size in the source, and what a short side of at most 32 makes of it.
SIZES = {(5, 9): (5, 9), (31, 200): (31, 200), (50, 32): (50, 32), (33, 66): (32, 64), (100, 48): (66, 32)}
IMAGES = [noise(seed, *size) for seed, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for number, image in enumerate(IMAGES):
        put(folder / f"ant/{number}.png", image)
    return folder


@pytest.fixture(scope="module")
def shrunk(source, tmp_path_factory):
    convert("folder", source, out := tmp_path_factory.mktemp("shrunk"), resize=32, shrink_only=True)
    return out


def sizes_in(pack):
    return [image.shape[:2] for image in column(pack, "image")]


def test_small_images_stay_as_they_are_and_large_ones_are_resized_as_by_pillow(shrunk):
    assert sizes_in(shrunk) == list(SIZES.values())
    for found, image in zip(column(shrunk, "image"), IMAGES, strict=True):
        expected = Image.fromarray(image).resize(found.shape[1::-1], Image.Resampling.BILINEAR)
        assert np.abs(found.astype(int) - expected).max() <= (0 if found.shape == image.shape else 1)
    assert "short side shrunk to at most 32" in cli("inspect", shrunk).out


def test_boxes_and_masks_shrink_only_with_their_image(out):
    with packtool.Writer(out, resize=32, shrink_only=True) as writer:
        for side in (16, 64):
            writer.add(noise(0, side, side), boxes=[[2, 4, 10, 12]], mask=np.ones((side, side), np.uint8))
    assert column(out, "boxes") == [[[2, 4, 10, 12]], [[1, 2, 5, 6]]]
    assert [np.shape(mask) for mask in column(out, "mask")] == sizes_in(out) == [(16, 16), (32, 32)]


def test_the_imagenet_preset_has_no_default_crop_and_the_summarys_reader_works(source, out):
    printed = cli("convert", "imagenet", source, out, "--shrink-only").out
    recipe = manifest_of(out)["recipe"]
    assert (recipe["resize"], recipe["default_crop"]) == (256, None) and sizes_in(out) == list(SIZES)
    exec(printed.splitlines()[-1].strip(), names := {"packtool": packtool})
    assert names["images"].shape == (5, 3, 224, 224) and "Resize(256), packtool.augment.CenterCrop(224)" in printed
    with pytest.raises(packtool.PacktoolError, match=r"Resize\(256\), CenterCrop"):
        packtool.Reader(out, 2)


@pytest.mark.parametrize(
    ("flags", "named"), [(["--resize", 32, "--crop", 16], "--crop"), (["--size", 16], "--size"), ([], "needs --resize")]
)
def test_it_needs_a_resize_and_nothing_that_fixes_the_size(source, out, flags, named):
    status, _, error = cli("convert", "folder", source, out, "--shrink-only", *flags)
    assert status == 2 and "--shrink-only" in error and named in error and not out.exists()


def test_like_carries_it_unless_a_size_is_given(source, shrunk, tmp_path, out):
    convert("folder", source, out, like=shrunk)
    assert sizes_in(out) == list(SIZES.values()) and manifest_of(out)["recipe"] == manifest_of(shrunk)["recipe"]
    convert("folder", source, tmp_path / "resized", like=shrunk, resize=20)
    assert {min(size) for size in sizes_in(tmp_path / "resized")} == {20}


def test_it_is_refused_beside_a_like_packs_crop(source, tmp_path, out):
    convert("folder", source, tmp_path / "cropped", resize=32, crop=16)
    status, _, error = cli("convert", "folder", source, out, "--like", tmp_path / "cropped", "--shrink-only")
    assert status == 2 and "the --like pack's --crop" in error and not out.exists()


def test_a_repair_keeps_it(source, out):
    convert("folder", source, out, resize=32, shrink_only=True)
    whole = content(out)
    next(out.glob("image-00000-*")).unlink()
    convert("folder", source, out, repair=True)
    assert content(out) == whole


def test_the_leak_check_warns_if_only_one_pack_has_it(source, shrunk, out):
    convert("folder", source, out, resize=32)
    assert "with another shrink_only" in cli("inspect", out, "--against", shrunk).err
