"""Image files with --color all or --dtype uint16: every value arrives as the file has it."""

import io
import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import packtool
from tests.bands.making import batches, counts, cube, standardised, stored, tiff, tiffs
from tests.making import cli, convert, decoded, encoded, left_out, noise, put, python
from tests.sources.making import refusal

PLANES = {"planarconfig": "separate"}
PAGES = {"planarconfig": None}
FORMS = {
    "interleaved": {},
    "planar": PLANES,
    "pages": PAGES,
    "pages without metadata": PAGES | {"metadata": None},
    "pages with one directory": PAGES | {"truncate": True},
    "ImageJ": PAGES | {"imagej": True},
    "ImageJ with one directory": PAGES | {"imagej": True, "truncate": True},
    "OME": PAGES | {"ome": True, "metadata": {"axes": "CYX"}},
    "pages with a palette": PAGES | {"photometric": "palette", "colormap": np.zeros((3, 65536), np.uint16)},
    "a page for each row": PAGES,
    "big-endian": {"byteorder": ">"},
    "BigTIFF": {"bigtiff": True},
    "tiled": {"tile": (16, 16)},
    "tiled planes": PLANES | {"tile": (16, 16), "compression": "zstd"},
    "LZW": {"compression": "lzw", "predictor": True, "rowsperstrip": 3},
    "Deflate": {"compression": "zlib"},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_tiff_is_stored_exactly(tmp_path, out, form):
    images = [cube(seed, high=65535) for seed in range(2)]
    is_last = "planarconfig" not in FORMS[form] or form == "a page for each row"
    folder = tiffs(tmp_path / "in", [each if is_last else each.transpose(2, 0, 1) for each in images], **FORMS[form])
    assert convert("folder", folder, out, color="all", dtype="uint16") == ""
    assert stored(out).dtype == np.uint16 and np.array_equal(stored(out), images) and not left_out(out)


@pytest.mark.parametrize(
    ("dtype", "low", "option", "kept_as"),
    [
        ("uint8", 0, None, "uint8"),
        ("uint8", 0, "uint16", "uint16"),
        ("int8", -100, None, "int16"),
        ("int16", 0, None, "int16"),
        ("int16", 0, "uint16", "uint16"),
        ("int16", -100, "uint16", "int16"),
        ("uint16", 0, "int16", "int16"),
        ("int32", -100, "uint16", "int16"),
        ("uint32", 0, "uint16", "uint16"),
    ],
)
def test_whole_numbers_are_kept_whole(tmp_path, out, dtype, low, option, kept_as):
    images = [cube(seed, dtype=dtype, low=low, high=120) for seed in range(3)]
    convert("folder", tiffs(tmp_path / "in", images), out, color="all", dtype=option)
    assert stored(out).dtype == kept_as and np.array_equal(stored(out), images)
    assert np.allclose(batches(out), standardised(images), atol=1e-4)


@pytest.mark.parametrize("split", ["train", "val"])
def test_one_negative_value_anywhere_makes_the_pack_signed(tmp_path, out, split):
    images = {name: np.stack([cube(seed, 2, "int16", (4, 6)) for seed in range(300)]) for name in ("train", "val")}
    images[split][299, 0, 0, 0] = -1
    np.savez(tmp_path / "in.npz", **{f"x_{name}": each for name, each in images.items()})
    convert("arrays", tmp_path / "in.npz", out, color="all", dtype="uint16", axes="NHWC")
    assert all(np.array_equal(stored(out / name), each) for name, each in images.items())


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_other_types_make_a_float_pack(tmp_path, out, dtype):
    images = [cube(seed, dtype=dtype, low=-30, high=20) for seed in range(2)]
    assert convert("folder", tiffs(tmp_path / "in", images), out, color="all") == ""
    assert np.allclose(batches(out), standardised(images), atol=1e-5)


@pytest.mark.parametrize(
    ("values", "remedy"),
    [(cube(0, dtype="float32"), "with fractions"), (cube(0, dtype="int32", high=1e6), "--dtype float32")],
)
def test_values_that_16_bits_would_change_are_refused(tmp_path, out, values, remedy):
    folder = tiffs(tmp_path / "in", [values])
    status, _, error = cli("convert", "folder", folder, out, "--color", "all", "--dtype", "uint16")
    assert status == 1 and "000.tif" in error and remedy in error


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 64])
def test_from_1_to_64_bands(tmp_path, out, bands):
    images = [cube(seed, bands) for seed in range(2)]
    convert("folder", tiffs(tmp_path / "in", images), out, color="all")
    assert np.array_equal(stored(out), images) and np.allclose(batches(out), standardised(images), atol=1e-4)


@pytest.mark.parametrize(("shape", "form"), [((20, 28, 65), {}), ((65, 16, 16), PAGES), ((65, 12, 16), PAGES)])
def test_65_bands_are_refused(tmp_path, out, shape, form):
    folder = tiffs(tmp_path / "in", [np.ones(shape, np.uint16)], **form)
    status, _, error = cli("convert", "folder", folder, out, "--color", "all")
    assert status == 1 and "000.tif" in error and "65 bands" in error and "at most 64" in error


def test_overviews_masks_and_thumbnails_are_no_bands_and_are_named(tmp_path, out):
    image = cube(0, 1)[:, :, 0]
    with tifffile.TiffWriter(put(tmp_path / "in/a.tif", b"")) as file:
        file.write(image, metadata=None)
        file.write(image > 0, subfiletype=4, photometric="mask", metadata=None)
        file.write(image[::2, ::2], subfiletype=1, metadata=None)
        file.write(noise(0), metadata=None)
    said = convert("folder", tmp_path / "in", out, color="all")
    assert np.array_equal(stored(out)[0, :, :, 0], image) and stored(out).shape[3] == 1
    assert sorted(left_out(out).values()) == [1, 2] and "which are no bands" in said and "--color" not in said


@pytest.mark.parametrize("form", ["interleaved", "pages", "pages without metadata", "ImageJ", "tiled planes"])
def test_a_cut_off_tiff_is_never_read_in_part(tmp_path, out, form):
    data = tiff(cube(0).transpose(2, 0, 1) if FORMS[form] else cube(0), **FORMS[form])
    for length in np.linspace(6, len(data) - 100, 25).astype(int):
        put(tmp_path / "in/a.tif", data[:length])
        with pytest.raises(packtool.PacktoolError, match=r"a\.tif.*cut off or damaged"):
            convert("folder", tmp_path / "in", out, color="all")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_it_and_its_mask(tmp_path, out, orientation):
    path = put(tmp_path / "in/a.tif", tiff(noise(0), photometric="rgb", extratags=[(274, "H", 1, orientation)]))
    assert convert("folder", path.parent, out, color="all") == ""
    assert np.array_equal(stored(out)[0], decoded(path.read_bytes()))


def png_of(values):
    """OpenCV wants blue first, and writes no gray with alpha."""
    if values.shape[2] != 2:
        return cv2.imencode(".png", values[:, :, [2, 1, 0, 3][: values.shape[2]]] if values.shape[2] > 1 else values)[1]
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 8 * values.itemsize, 4, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(values.dtype.newbyteorder(">")).tobytes() for row in values)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_png_keeps_its_depth_and_its_alpha(tmp_path, out, dtype, bands):
    image = cube(0, bands, dtype, low=0, high=np.iinfo(dtype).max)
    put(tmp_path / "in/a.png", bytes(png_of(image)))
    assert convert("folder", tmp_path / "in", out, color="all") == ""
    assert stored(out).dtype == dtype and np.array_equal(stored(out), [image]) and not left_out(out)
    assert np.allclose(batches(out), standardised([image]), atol=1e-4)


def test_a_colour_marked_as_transparent_makes_no_band(tmp_path, out):
    put(tmp_path / "in/a.png", encoded(noise(0), transparency=(0, 0, 0)))
    convert("folder", tmp_path / "in", out, color="all")
    assert np.array_equal(stored(out), [noise(0)]) and left_out(out) == {"alpha band": 1}


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "1"])
def test_16_bits_without_color_all_hold_a_pictures_rgb(tmp_path, out, mode):
    data = encoded(Image.fromarray(noise(0)).convert(mode), "TIFF", compression="tiff_lzw")
    convert("folder", put(tmp_path / "in/a.tif", data).parent, out, dtype="uint16")
    assert np.array_equal(stored(out), [decoded(data)])


def test_16_bits_in_gray_or_rgb(tmp_path, out):
    gray, rgb = cube(0, 1, high=65535), cube(1, 3, high=65535)
    put(tmp_path / "in/a.png", bytes(png_of(gray)))
    put(tmp_path / "in/b.png", bytes(png_of(rgb)))
    for color in (None, "all"):
        convert("folder", tmp_path / "in", out, dtype="uint16", color=color, overwrite=True)
        assert np.array_equal(stored(out), [gray.repeat(3, 2), rgb])
    convert("folder", tmp_path / "in", out, dtype="uint16", color="gray", overwrite=True)
    assert np.abs(stored(out)[..., 0] - [gray[..., 0], rgb @ [0.299, 0.587, 0.114]]).max() <= 0.501


@pytest.mark.parametrize(("usual", "odd"), [(12, 13), (3, 1), (4, 3)])
def test_a_file_with_other_bands_is_a_bad_sample(tmp_path, out, usual, odd):
    images = [cube(0, odd), cube(1, usual), cube(2, usual)]
    folder = tiffs(tmp_path / "in", images)
    status, _, error = cli("convert", "folder", folder, out, "--color", "all")
    assert status == 1 and "000.tif" in error and f"has {odd} band" in error and f"have {usual}" in error
    convert("folder", folder, out, color="all", on_error="skip")
    assert np.allclose(batches(out), standardised(images[1:]), atol=1e-4)


def test_files_of_several_types_share_a_pack(tmp_path, out):
    deep, shallow, signed = cube(0, high=65535), cube(1, dtype="uint8", high=255), cube(2, dtype="int16", low=-99)
    folder = tiffs(tmp_path / "a", [deep, shallow])
    assert "1 image of 8 bits scaled up" in convert("folder", folder, out, color="all")
    assert np.array_equal(stored(out), [deep, shallow * np.uint16(257)])
    assert convert("folder", folder, out, color="all", input_range="0-255", overwrite=True) == ""
    assert np.array_equal(stored(out), [deep, shallow])
    convert("folder", tiffs(tmp_path / "b", [signed, shallow]), out, color="all", overwrite=True)
    assert np.array_equal(stored(out), [signed, shallow])
    convert("folder", tiffs(tmp_path / "c", [signed, deep]), out, color="all", overwrite=True)
    assert np.allclose(batches(out), standardised([signed, deep]), atol=1e-5)


def test_without_the_flags_the_messages_name_them(tmp_path, out):
    bands = tiffs(tmp_path / "bands", [cube(0, 12)])
    for flags in ([], ["--dtype", "uint16"]):
        assert "--color all" in cli("convert", "folder", bands, out, *flags).err
    pages = tiffs(tmp_path / "pages", [noise(0, channels=6).transpose(2, 0, 1)], **PAGES)
    assert "--color all" in refusal("folder", pages, out) and "--color all" in convert(
        "folder", pages, out, color="rgb"
    )
    assert np.array_equal(stored(out)[0], noise(0, channels=6)[:, :, :1].repeat(3, 2))
    assert convert("folder", tiffs(tmp_path / "dark", [cube(0, 1)]), out, overwrite=True) == ""
    assert np.array_equal(stored(out)[0], cube(0, 1).repeat(3, 2))


def test_a_missing_extra_is_named_and_costs_no_sample(tmp_path, out, monkeypatch):
    folder = tiffs(tmp_path / "in", [cube(0)])
    monkeypatch.setitem(sys.modules, "tifffile", None)
    status, _, error = cli("convert", "folder", folder, out, "--color", "all", "--on-error", "skip")
    assert status == 1 and "bands extra" in error and "pip install tifffile" in error
    convert("folder", put(tmp_path / "png/a.png", noise(0, channels=4)).parent, out, color="all")
    assert np.array_equal(stored(out), [noise(0, channels=4)])


def test_a_missing_codec_is_named_and_not_called_damage(tmp_path, out):
    folder = tiffs(tmp_path / "in", [cube(0)], compression="lzw")
    code = "import sys; sys.modules['imagecodecs'] = None; from packtool.cli.main import main; main(sys.argv[1:])"
    done = python("-c", code, "convert", "folder", folder, out, "--color", "all", check=False)
    assert done.returncode == 1 and "pip install imagecodecs" in done.stderr and "damaged" not in done.stderr


def test_real_satellite_tiles(data, out):
    folder = data / "tiff/sentinel2-12band"
    images = [tifffile.imread(path) for path in sorted(folder.glob("*.tif"))]
    assert convert("folder", folder, out, color="all", dtype="uint16") == ""
    assert np.array_equal(stored(out), images) and np.allclose(batches(out), standardised(images), atol=1e-4)


def test_real_microscope_images(data, tmp_path, out):
    for name in ("img2d.tif", "img3d.tif"):
        content = (data / "tiff/stardist-16bit" / name).read_bytes()
        convert("folder", put(tmp_path / "in/a.tif", content).parent, out, color="all", overwrite=True)
        pages = np.array(tifffile.imread(io.BytesIO(content)), ndmin=3)
        assert np.array_equal(stored(out)[0], pages.transpose(1, 2, 0))
    assert counts(out)["with pages as bands"] == 1
