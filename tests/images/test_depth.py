"""Files with more levels, bands or pages than a plain picture has."""

import io
import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import packtool
from packtool.images import jpeg
from tests.making import cli, column, content, convert, decoded, encoded, left_out, noise, put, scene

GRAY = np.arange(1024, dtype=np.uint16).reshape(32, 32, 1)
COLOUR = np.dstack([GRAY, GRAY[::-1], GRAY[:, ::-1]])


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def saved(values, kind):
    if kind == "tif":
        return tiff(values.squeeze())
    return cv2.imencode(f".{kind}", values[:, :, ::-1])[1].tobytes()


def floats(pack):
    return next(iter(packtool.Reader(pack, 1, layout="NHWC")))[0][0]


@pytest.mark.parametrize("kind", ["png", "tif", "pnm"])
@pytest.mark.parametrize("values", [GRAY, COLOUR], ids=["gray", "colour"])
def test_ten_bits_in_sixteen(tmp_path, out, values, kind):
    source = put(tmp_path / f"s/a.{kind}", saved(values, kind)).parent

    def run(**options):
        warnings = convert("folder", source, out, normalize="unit", overwrite=True, **options)
        assert cli("verify", out, "--source", source, "--quiet")[::2] == (0, "")
        return warnings

    assert run() == "" and np.allclose(floats(out), values / 1023, atol=1e-6)
    with pytest.raises(packtool.PacktoolError, match="--input-range 0-1023"):
        run(dtype="float32")
    assert run(dtype="float32", input_range="0-1023") == "" and np.allclose(floats(out), values / 1023, atol=1e-7)
    assert "--dtype float32" in run(input_range="0-1023") and np.allclose(floats(out), values / 1023, atol=0.51 / 255)
    assert json.loads(cli("inspect", out, "--json").out)["recipe"]["input_range"] == "0-1023"
    with pytest.raises(packtool.PacktoolError, match=r"from 0 to 1023, outside the input range 0-511"):
        run(input_range="0-511")


def test_a_full_range_file_needs_no_warning_and_keeps_every_level(tmp_path, out):
    source = put(tmp_path / "s/a.png", saved(COLOUR * 64 + 1, "png")).parent
    assert convert("folder", source, out, dtype="float32", normalize="unit") == ""
    assert np.allclose(floats(out), (COLOUR * 64 + 1) / 65535, atol=1e-7)


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4"])
def test_signed_and_float_files_need_a_range(tmp_path, out, dtype):
    source = put(tmp_path / "s/a.tif", tiff(GRAY[:, :, 0].astype(dtype) - 1000)).parent
    assert "--input-range LOW-HIGH" in cli("convert", "folder", source, out).err
    flags = ["--input-range", "-1000-3000", "--dtype", "float32", "--color", "gray"]
    assert cli("convert", "folder", source, out, *flags).status == 0 and np.allclose(floats(out), GRAY / 4000)
    assert cli("verify", out, "--source", source).status == 0


def test_the_range_is_kept_for_like_repair_and_measuring_and_spares_8_bit_files(tmp_path, out):
    source = put(tmp_path / "s/a.png", saved(GRAY, "png")).parent
    put(source / "b.png", np.full((32, 32), 255, np.uint8))
    convert("folder", source, out, input_range="0-1023", color="gray", dtype="float32", normalize="measured")
    assert packtool.Dataset(out, normalized=True).mean == (0.75,)
    convert("folder", source, tmp_path / "val", like=out, dtype="float32")
    whole = content(out)
    assert content(tmp_path / "val") == whole
    next(out.glob("image-00000-*")).unlink()
    convert("folder", source, out, repair=True)
    assert content(out) == whole


@pytest.mark.parametrize("folder", ["pngsuite", "libjpeg-turbo"])
@pytest.mark.parametrize("options", [{}, {"background": "teal"}])
def test_a_float_pack_of_real_files_is_within_a_level_of_a_uint8_one(data, tmp_path, folder, options):
    for dtype in ("uint8", "float32"):
        convert(
            "folder",
            data / "images" / folder,
            tmp_path / dtype,
            dtype=dtype,
            normalize="unit",
            on_error="skip",
            **options,
        )
    packs = (packtool.Dataset(tmp_path / dtype, ["image", "name"], normalized=True) for dtype in ("uint8", "float32"))
    for (plain, name), (deep, _) in zip(*packs, strict=True):
        assert np.abs(plain - deep).max() < 2 / 255, name
    assert cli("verify", tmp_path / "float32", "--source", data / "images" / folder, "--quiet")[::2] == (0, "")


@pytest.mark.parametrize(
    ("bands", "options", "lost"),
    [
        (4, {}, 1),
        (4, {"photometric": "rgb", "extrasamples": [0]}, 1),
        (5, {"photometric": "rgb", "planarconfig": "contig"}, 2),
    ],
)
def test_further_bands_are_named(tmp_path, out, bands, options, lost):
    source = put(tmp_path / "s/a.tif", tiff(noise(0, channels=bands), **options)).parent
    assert "--color all" in cli("convert", "folder", source, out).err
    status, _, error = cli("convert", "folder", source, out, "--color", "rgb")
    if status == 0:
        assert sum(left_out(out).values()) == lost
    else:  # an older Pillow
        assert f"a TIFF with {bands} bands" in error


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_a_file_of_many_bands_is_not_called_damaged(tmp_path, out, planes):
    data = tiff(np.ones((13, 13, 13), "u2"), photometric="minisblack", planarconfig=planes)
    status, _, error = cli("convert", "folder", put(tmp_path / "s/a.tif", data).parent, out)
    assert status == 1 and "13 bands of 16-bit integers" in error and "damaged" not in error


def test_16_bit_planes_are_not_misread(tmp_path, out):
    data = tiff(COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert "16-bit planes" in cli("convert", "folder", put(tmp_path / "s/a.tif", data).parent, out).err


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP", "PNG"])
def test_further_pages_are_named(tmp_path, out, kind):
    data = encoded(noise(0), kind, save_all=True, append_images=[Image.fromarray(noise(seed)) for seed in (1, 2)])
    source = put(tmp_path / "s/a.png", data).parent
    assert "further pages or frames" in cli("convert", "folder", source, out).err
    assert "2 pages or frames" in cli("convert", "folder", source, out, "--color", "rgb", "--dry-run").out
    convert("folder", source, out, color="rgb")
    assert np.array_equal(column(out, "image")[0], decoded(data))
    assert left_out(out) == {"pages or frames after a file's first": 2}


def test_without_opencv_pillow_gives_the_same_pack(tmp_path, out, monkeypatch, decoder):
    source = put(tmp_path / "s/a.jpg", encoded(scene(0, 40, 50), "JPEG")).parent
    convert("folder", source, tmp_path / "usual", store="jpeg")
    expected = column(tmp_path / "usual", "image")
    monkeypatch.setattr(jpeg, "has_opencv", lambda: False)
    convert("folder", source, out, store="jpeg")
    assert np.array_equal(column(out, "image"), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_16_bit_tiff_whose_zero_is_white_is_inverted(tmp_path, out, dtype):
    source = put(tmp_path / "s/a.tif", tiff(np.full((4, 4), 55 * 257, "u2"), photometric="miniswhite")).parent
    convert("folder", source, out, color="gray", dtype=dtype)
    assert np.allclose(floats(out), 200 / 255) and cli("verify", out, "--source", source).status == 0


def test_a_drawing_that_is_all_in_its_alpha_is_drawn_on_white(tmp_path, out):
    drawing = noise(0, channels=4) * np.array([0, 0, 0, 1], np.uint8)
    convert("folder", put(tmp_path / "s/a.png", drawing).parent, out)
    assert np.array_equal(column(out, "image")[0], 255 - drawing[:, :, 3:].repeat(3, axis=2))
