"""JPEG 2000 files of more than 8 bits or 4 bands, which Pillow would stretch, cut or refuse."""

import imagecodecs
import numpy as np
import pytest

from tests.bands.making import batches, cube, stored
from tests.making import cli, convert, is_sound, put
from tests.segmentation.making import has_masks, ids, simple_set
from tests.sources.making import refusal


def lossless(values, bits, container="jp2"):
    return imagecodecs.jpeg2k_encode(values, level=0, bitspersample=bits, codecformat=container)


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize(
    ("bands", "dtype", "bits", "low", "high"),
    [
        (1, "uint16", 15, 1, 10_000),  # as Sentinel-2's own files
        (2, "uint16", 16, 1, 60_000),
        (3, "uint16", 12, 1, 4000),
        (6, "uint16", 16, 1, 60_000),
        (6, "uint8", 8, 1, 250),
        (3, "uint8", 8, 1, 250),
        (1, "int16", 16, -900, 3000),
    ],
)
def test_every_value_is_kept(tmp_path, out, bands, dtype, bits, low, high, container):
    values = cube(0, bands, dtype, low=low, high=high)
    put(tmp_path / "s/a/0.jp2", lossless(values, bits, container))
    convert("folder", tmp_path / "s", out, extensions="jp2", color="all")
    assert stored(out).dtype == dtype and np.array_equal(stored(out)[0], values)
    assert is_sound(out, tmp_path / "s")


@pytest.mark.parametrize(("bands", "bits"), [(1, 12), (1, 16), (3, 12), (3, 16)])
@pytest.mark.parametrize("stated_white", [None, 4000])
def test_a_range_is_in_the_files_own_units(tmp_path, out, bands, bits, stated_white):
    values = cube(0, bands, high=4000)
    put(tmp_path / "s/a/0.jp2", lossless(values, bits))
    options = {"dtype": "float32", "normalize": "unit", "input_range": stated_white and f"0-{stated_white}"}
    if bits == 16 and not stated_white:
        assert "--input-range 0-4095" in refusal("folder", tmp_path / "s", out, **options)
        options["input_range"] = "0-65535"
    convert("folder", tmp_path / "s", out, extensions="jp2", **options)
    assert np.allclose(batches(out)[0], values / (stated_white or 2**bits - 1), atol=1e-6)
    assert is_sound(out, tmp_path / "s")


def test_a_masks_ids_are_not_stretched(tmp_path, out):
    source = simple_set(tmp_path / "s", [lossless(ids(0).astype(np.uint16), 12)], "jp2")
    convert("segmentation", source, out, extensions="jp2")
    assert has_masks(out, [ids(0)])


@pytest.mark.parametrize("kept_bytes", [14, 60, 100, 140, 3000])
def test_a_file_that_is_cut_off_is_named(tmp_path, out, kept_bytes):
    put(tmp_path / "s/a/0.jp2", lossless(cube(0), 16)[:kept_bytes])
    status, _, error = cli("convert", "folder", tmp_path / "s", out, "--extensions", "jp2", "--color", "all")
    assert status == 1 and "0.jp2" in error and "cut off" in error
