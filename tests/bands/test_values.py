"""Statistics, missing values and geometry: a batch is (x - mean) / std, exactly once."""

import numpy as np
import pytest

import packtool
from tests.bands.making import batches, counts, cube, resized, standardised, stored, tiff, tiffs
from tests.making import cli, convert, put
from tests.sources.making import refusal

IMAGES = np.stack([cube(seed) for seed in range(3)])
TOLERANCES = {"uint16": 1e-4, "float32": 1e-5, "float16": 2e-3}


@pytest.fixture
def folder(tmp_path):
    return tiffs(tmp_path / "in", IMAGES)


@pytest.mark.parametrize("input_range", [None, "0-10000", "-500-3000"])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_each_band_is_normalised_once_by_its_own_statistics(folder, out, dtype, input_range):
    assert convert("folder", folder, out, color="all", dtype=dtype, input_range=input_range) == ""
    by_dataset = [image for (image,) in packtool.Dataset(out, normalized=True)]
    for found in (batches(out), by_dataset):
        assert np.allclose(found, standardised(IMAGES), atol=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"normalize": "unit"}, IMAGES / 65535),
        ({"normalize": "unit", "input_range": "1000-5000"}, (IMAGES - 1000.0) / 4000),
        ({"mean": 0.5, "std": 0.25, "input_range": "0-10000"}, (IMAGES / 10000 - 0.5) / 0.25),
        ({"mean": "10,20,30,40,5000", "std": 3000}, (IMAGES - np.array([10, 20, 30, 40, 5000])) / 3000),
        ({"mean": 5000, "std": 1}, IMAGES - 5000.0),
    ],
)
def test_stated_statistics_and_ranges(folder, out, dtype, options, expected):
    convert("folder", folder, out, color="all", dtype=dtype, **options)
    assert np.allclose(batches(out), expected, atol=1e-3, rtol=1e-3)


def test_a_reader_takes_other_statistics_in_the_values_units(folder, out):
    convert("folder", folder, out, color="all")
    assert np.allclose(batches(out, normalize=(2000, 500)), (IMAGES - 2000.0) / 500, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--normalize imagenet", "have 5 bands"),
        ("--mean 1,2,3 --std 1,2,3", "each of the 5"),
        ("--store jpeg", "--store jpeg holds 8-bit gray or RGB"),
        ("--store compact --dtype uint8", "--store compact holds 8-bit gray or RGB"),
        ("--store compact --dtype uint16", "--store compact holds uint8 alone"),
        ("--background white", "--background can't go with"),
        ("--nodata 0.5", "not a value of uint16"),
    ],
)
def test_options_that_do_not_fit_bands_are_refused_by_name(folder, out, flags, words):
    status, _, error = cli("convert", "folder", folder, out, "--color", "all", *flags.split())
    assert status == 2 and words in error and not out.exists()


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_splits_and_like_share_the_training_statistics(tmp_path, out, dtype):
    others = IMAGES // 2
    tiffs(tmp_path / "in/train/field", IMAGES)
    tiffs(tmp_path / "in/val/field", others)
    convert("folder", tmp_path / "in", out, color="all", dtype=dtype, input_range="0-10000")
    convert("folder", tmp_path / "in/val", tmp_path / "like", like=out / "train")
    for pack in (out / "val", tmp_path / "like"):
        assert np.allclose(batches(pack), standardised(others, IMAGES), atol=TOLERANCES[dtype])


def test_constant_empty_and_sparse_bands(tmp_path, out):
    images = np.stack([cube(seed, size=(64, 64)) for seed in range(3)])
    images[..., :3] = 60001, 0, 7
    images[0, :2, :2, 2] = 8
    convert("folder", tiffs(tmp_path / "in", images, nodata=0), out, color="all")
    found = batches(out)
    assert np.abs(found[..., :2]).max() < 1e-6 and np.allclose(found[..., 3:], standardised(images[..., 3:]), atol=1e-4)
    assert found[0, 0, 0, 2] > 10  # a band that hardly varies is not taken for a constant one


def test_float16_holds_large_values_once_they_are_normalised(tmp_path, out):
    images = [cube(0, dtype="float32", high=1e7)]
    convert("folder", tiffs(tmp_path / "in", images), out, color="all", dtype="float16")
    assert np.allclose(batches(out), standardised(images), atol=2e-3)
    with pytest.raises(packtool.PacktoolError, match="float16 can't hold"):
        convert("folder", tmp_path / "in", tmp_path / "unit", color="all", dtype="float16", normalize="unit")


def with_gaps(images, value):
    """The images with that value in places, and the same with NaN there."""
    marked, known = images.copy(), images.astype(float)
    for array, mark in ((marked, value), (known, np.nan)):
        array[0, :8, :12], array[1, 3, 4, 2] = mark, mark
    return marked, known


@pytest.mark.parametrize(
    ("dtype", "value", "declared", "options"),
    [
        ("uint16", 0, 0, {}),
        ("uint16", 65535, None, {"nodata": 65535}),
        ("uint16", 65535, 65535, {"dtype": "float32"}),
        ("int16", -9999, -9999, {"dtype": "uint16"}),
        ("int16", -32768, None, {"nodata": "-32768", "dtype": "float16"}),
        ("float32", np.nan, None, {}),
        ("float32", np.nan, "nan", {}),
        ("float32", np.nan, None, {"nodata": 0, "dtype": "uint16"}),
        ("float32", -np.inf, None, {}),
        ("float32", -9999.9, -9999.9, {}),
        ("float32", np.finfo("float32").min, "-3.40282346638529e+38", {}),
        ("float64", np.finfo("float64").min, None, {}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_missing_values_are_counted_and_stay_out_of_the_statistics(tmp_path, out, dtype, value, declared, options):
    marked, known = with_gaps(IMAGES.astype(dtype), value)
    packtool.convert("folder", tiffs(tmp_path / "in", marked, nodata=declared), out, color="all", quiet=True, **options)
    by_dataset = [image for (image,) in packtool.Dataset(out, normalized=True)]
    assert np.allclose(batches(out), standardised(known), atol=2e-3) and np.allclose(
        by_dataset, batches(out), atol=1e-5
    )
    assert "2 with NaN or no-data values" in cli("inspect", out).out


def test_8_bit_no_data_stays_out_of_the_statistics(tmp_path, out):
    marked, known = with_gaps(np.stack([cube(seed, dtype="uint8", high=200) for seed in range(2)]), 255)
    convert("folder", tiffs(tmp_path / "in", marked, nodata=255), out, color="all")
    assert np.allclose(batches(out), standardised(marked, known), atol=1e-4)


def test_nodata_none_overrules_the_files(tmp_path, out):
    marked, _ = with_gaps(IMAGES, 0)
    convert("folder", tiffs(tmp_path / "in", marked, nodata=0), out, color="all", nodata="none")
    assert np.allclose(batches(out), standardised(marked), atol=1e-4) and "with NaN or no-data values" not in counts(
        out
    )


def test_files_that_declare_different_values_get_one(tmp_path, out):
    marked, known = with_gaps(IMAGES, 0)
    folder = tiffs(tmp_path / "in", marked, nodata=0)
    put(folder / "000.tif", tiff(with_gaps(IMAGES, 65535)[0][0], nodata=65535))
    convert("folder", folder, out, color="all")
    assert np.array_equal(stored(out), marked) and np.allclose(batches(out), standardised(known), atol=1e-4)


def test_an_undeclared_no_data_value_is_missing_and_noted(tmp_path, out):
    folder = tiffs(tmp_path / "in", with_gaps(IMAGES.astype(np.int16), -9999)[0])
    assert "-9999 is taken for no data" in convert("folder", folder, out, color="all")
    convert("folder", folder, tmp_path / "stated", color="all", nodata=-9999)
    assert np.array_equal(batches(out), batches(tmp_path / "stated"))
    assert convert("folder", folder, out, color="all", nodata="none", overwrite=True) == ""


def test_nan_needs_a_value_in_a_16_bit_pack(tmp_path, out):
    folder = tiffs(tmp_path / "in", with_gaps(IMAGES.astype(np.float32), np.nan)[0])
    status, _, error = cli("convert", "folder", folder, out, "--color", "all", "--dtype", "uint16")
    assert status == 1 and "000.tif" in error and "--nodata" in error


def test_gray_is_missing_where_any_colour_is(tmp_path, out):
    marked, known = with_gaps(IMAGES[..., :3], 65535)
    folder = tiffs(tmp_path / "in", marked, nodata=65535, photometric="rgb")
    convert("folder", folder, out, dtype="uint16", color="gray")
    assert np.array_equal(stored(out)[..., 0] == 65535, np.isnan(known).any(axis=3))


def test_8_bits_of_a_range_clip_with_a_note(folder, out):
    said = convert("folder", folder, out, color="all", dtype="uint8", input_range="0-3000")
    expected = np.rint(IMAGES * (255 / 3000)).clip(0, 255)
    assert np.array_equal(stored(out), expected) and "3 images with values outside 0-3000" in said
    assert np.allclose(batches(out), standardised(expected), atol=1e-4)
    assert "nearly black" in refusal("folder", folder, out, color="all", dtype="uint8", overwrite=True)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("dtype", "low"), [("uint16", 3000), ("int16", -9000), ("float32", -9000)])
@pytest.mark.parametrize("size", [(9, 13), (33, 41)])
def test_resizing_is_pillows(tmp_path, out, dtype, low, size, interpolation):
    images = [cube(0, dtype=dtype, low=low)]
    convert("folder", tiffs(tmp_path / "in", images), out, color="all", size=size, interpolation=interpolation)
    expected = resized(images[0], *size, interpolation)
    assert np.allclose(batches(out), standardised([expected], images), atol=2e-3)
    assert dtype == "float32" or np.abs(stored(out) - expected).max() < 2  # the weights have 14 bits


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_padding_is_zero_and_stays_out_of_the_statistics(tmp_path, out, dtype):
    images = [cube(0, dtype=dtype, high=255)]
    convert("folder", tiffs(tmp_path / "in", images), out, color="all", crop=24)
    expected = np.pad(images[0][:, 2:26], ((2, 2), (0, 0), (0, 0)))
    assert np.allclose(batches(out), standardised([expected], images), atol=1e-4)
    convert("folder", tmp_path / "in", out, color="all", size=14, fit="pad", overwrite=True)
    expected = np.pad(resized(images[0], 10, 14), ((2, 2), (0, 0), (0, 0)))
    assert np.allclose(batches(out), standardised([expected], images), atol=0.04)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing_never_blends_a_no_data_value_in(tmp_path, out, interpolation):
    image = np.full((20, 28, 2), 500, np.int16)
    image[:, :14, 0] = -9999
    folder = tiffs(tmp_path / "in", [image], nodata=-9999)
    convert("folder", folder, out, color="all", size=14, fit="pad", interpolation=interpolation)
    assert np.array_equal(stored(out)[0], np.pad(image[::2, ::2], ((2, 2), (0, 0), (0, 0))))


def test_resizing_never_makes_a_measurement_missing(tmp_path, out):
    image = np.ones((20, 28, 1), np.uint16)
    image[:, 14:] = 60000  # the filter overshoots at the edge, to below 0
    convert("folder", tiffs(tmp_path / "in", [image], nodata=0), out, color="all", resize=50, interpolation="bicubic")
    assert stored(out).min() == 1


def test_tiny_measurements_get_a_std_of_1(tmp_path, out):
    images = [cube(seed, dtype="float32", low=0, high=1e-9) for seed in range(3)]
    convert("folder", tiffs(tmp_path / "s/a", images).parent, out, color="all")
    assert np.allclose(batches(out), standardised(images), atol=1e-4)
