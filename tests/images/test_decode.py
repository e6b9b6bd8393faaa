import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import packtool
from tests.making import cli, column, convert, decoded, encoded, noise, put, scene

PHOTO = scene(0, 96, 128)


def converted(tmp_path, data, **options):
    convert("folder", put(tmp_path / "s/a.JPEG", data).parent, tmp_path / "out", overwrite=True, **options)
    return column(tmp_path / "out", "image")[0]


def test_imagenets_pixels_are_pillows(data, out, decoder):
    convert("folder", data / "imagenet/images", out)
    for image, name in packtool.Dataset(out, ["image", "name"]):
        assert np.array_equal(image, decoded((data / "imagenet/images" / name).read_bytes())), name


def independent(file):
    """OpenCV where packtool decodes with Pillow. Pillow for JPEG, and for what OpenCV blends with alpha."""
    picture = Image.open(file)
    if picture.format in ("JPEG", "MPO", "GIF") or file.name in (
        "copyleft.tiff",
        "iss634.webp",
        "pil136.tiff",
        "pil168.tif",
    ):
        return np.asarray(picture.convert("RGB")), 2 * (picture.mode == "CMYK")
    image = cv2.imread(str(file), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    return image, 1 if "16" in file.name else 0


@pytest.mark.parametrize("folder", ["exif", "pngsuite", "libjpeg-turbo", "pillow"])
def test_every_odd_image_matches_an_independent_decode_or_is_refused_with_its_cause(data, out, decoder, folder):
    source = data / "images" / folder
    convert("folder", source, out, on_error="skip", infer="none")
    skipped = {each["name"]: each["reason"] for each in json.loads(cli("inspect", out, "--json").out)["skipped"]}
    assert skipped == (
        {"monkey12.jpg": "it is a 12-bit JPEG, and only 8-bit JPEG is read"} if folder == "libjpeg-turbo" else {}
    )
    assert {*column(out, "name"), *skipped} == {
        file.name for file in source.iterdir() if not any(word in file.name for word in ("LICENSE", "README"))
    }
    for image, name in packtool.Dataset(out, ["image", "name"]):
        expected, levels = independent(source / name)
        assert np.abs(image.astype(int) - expected).max() <= levels, name


def test_all_eight_orientations(data, tmp_path, out, decoder):
    assert "7 images with an EXIF rotation" in convert("folder", data / "images/exif", tmp_path / "ignored")
    assert convert("folder", data / "images/exif", out, exif="apply") == ""
    for image, name in packtool.Dataset(out, ["image", "name"]):
        assert np.array_equal(image, ImageOps.exif_transpose(Image.open(data / "images/exif" / name))), name


def test_odd_kinds_are_read_by_content_and_counted(tmp_path, out, decoder):
    picture = Image.fromarray(PHOTO)
    files = {
        "PNG": encoded(PHOTO),
        "WEBP": encoded(PHOTO, "WEBP"),
        "BMP": encoded(PHOTO, "BMP"),
        "TIFF": encoded(PHOTO, "TIFF"),
        "CMYK": encoded(picture.convert("CMYK"), "JPEG"),
        "gray": encoded(picture.convert("L"), "JPEG"),
        "progressive": encoded(PHOTO, "JPEG", progressive=True),
        "trailing bytes": encoded(PHOTO, "JPEG") + b"more",
        "MPO": encoded(PHOTO, "MPO", save_all=True, append_images=[picture.rotate(180)]),
        "palette": encoded(picture.convert("P"), "GIF"),
    }
    for kind, data in files.items():
        put(tmp_path / "s" / f"{kind}.JPEG", data)
    summary = cli("convert", "folder", tmp_path / "s", out).out
    for image, name in packtool.Dataset(out, ["image", "name"]):
        assert np.abs(image.astype(int) - decoded(files[name[:-5]])).max() <= 2 * (name == "CMYK.JPEG"), name
    assert all(f"1 {kind}" in summary and f"1 {kind}" in cli("inspect", out).out for kind in files)


def test_sixteen_bits_are_scaled(tmp_path):
    levels = noise(0, channels=1)[..., 0]
    assert np.array_equal(converted(tmp_path, encoded(levels.astype(np.uint16) * 257), color="gray")[..., 0], levels)


def test_alpha_is_dropped_unless_there_is_a_background(tmp_path):
    image = np.array([[[0, 100, 0, 0], [200, 100, 0, 255], [200, 100, 0, 51]]], np.uint8)
    assert converted(tmp_path, encoded(image)).tolist() == image[:, :, :3].tolist()
    assert converted(tmp_path, encoded(image), background="#0000ff").tolist() == [
        [[0, 0, 255], [200, 100, 0], [40, 20, 204]]
    ]


def test_gray_is_pillows(tmp_path):
    assert np.array_equal(
        converted(tmp_path, encoded(PHOTO), color="gray")[..., 0], Image.fromarray(PHOTO).convert("L")
    )


@pytest.mark.parametrize("kind", [{}, {"progressive": True}])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.97])
def test_a_cut_off_jpeg_is_a_bad_sample(tmp_path, decoder, kind, ending, share):
    data = encoded(noise(0, 96, 128), "JPEG", **kind)
    with pytest.raises(packtool.PacktoolError, match=r"a\.JPEG: the JPEG"):
        converted(tmp_path, data[: int(len(data) * share)] + ending)


def test_a_harmless_warning_is_no_fault(tmp_path, decoder):
    data = encoded(PHOTO, "JPEG")
    assert np.array_equal(converted(tmp_path, data.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1)), decoded(data))


def test_a_jpeg_that_ends_in_gray_is_whole(tmp_path, decoder):
    data = encoded(np.concatenate([PHOTO, np.full_like(PHOTO, 128)]), "JPEG")
    assert np.array_equal(converted(tmp_path, data), Image.open(io.BytesIO(data)))


def test_a_cut_off_png_is_bad_even_where_pillow_was_told_to_allow_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert np.array_equal(converted(tmp_path, encoded(PHOTO)), PHOTO)
    with pytest.raises(packtool.PacktoolError, match="cut off"):
        converted(tmp_path, encoded(PHOTO)[:3000])
