"""A compact pack, through every command. test_compact_code.py checks its bytes, and test_crops.py its crops."""

import json
import shutil

import h5py
import numpy as np
import pytest

import packtool
from packtool import RandomResizedCrop, Reader
from tests.augment.making import pack_of, photo, same
from tests.making import cli, column, content, convert, flip_bit, noise, put
from tests.stores.making import manifest_of, psnr, shard_bytes

OPTIONS = {"store": "compact", "shard_size": "20kB"}


@pytest.fixture(scope="module")
def compact(pictures, tmp_path_factory):
    """The samples of `mixed`, in several shards."""
    convert("folder", pictures, out := tmp_path_factory.mktemp("compact"), **OPTIONS)
    assert len(manifest_of(out)["image"]["shards"]) > 3
    return out


def mean_and_least(pack, originals):
    each = [psnr(*pair) for pair in zip(column(pack, "image"), originals, strict=True)]
    return pytest.approx([np.mean(each), min(each)], abs=0.0101)


@pytest.mark.parametrize(("channels", "bits"), [(3, 7.5), (1, 5)])
def test_an_image_takes_a_fixed_count_of_bits_with_its_sides_padded_to_8(out, channels, bits):
    pack_of([noise(0, *size, channels) for size in [(1, 1), (8, 8), (9, 16), (30, 17)]], out, store="compact")
    assert len(shard_bytes(out)) * 8 == bits * (8 * 8 + 8 * 8 + 16 * 16 + 32 * 24)


def test_the_whole_pack_is_under_a_third_of_a_raw_one(tmp_path):
    images = [photo(seed, 256, 341) for seed in range(4)]
    raw, compact = (pack_of(images, tmp_path / store, store=store) for store in ("raw", "compact"))
    assert 3 * sum(map(len, content(compact).values())) < sum(map(len, content(raw).values()))


def test_an_older_packtool_is_told_what_it_lacks(compact):
    assert (manifest_of(compact)["version"], manifest_of(compact)["needs"]) == (2, ["field-kinds", "store:compact"])


def test_the_stated_psnr_is_that_of_the_pixels(pictures, mixed, out):
    summary = cli("convert", "folder", pictures, out, "--store", "compact", "--shard-size", "20kB").out
    mean, least = manifest_of(out)["psnr"]
    assert [mean, least] == mean_and_least(out, column(mixed, "image")) and 30 < least < mean
    assert json.loads(cli("inspect", out, "--json").out)["psnr"] == {"mean": mean, "least": least}
    for printed in (summary, cli("inspect", out).out):
        assert f"{mean:.1f} dB on average, and {least:.1f} dB in the worst image" in printed


def test_a_low_psnr_is_a_warning(pictures, tmp_path, out):
    put(tmp_path / "art/stripes/0.png", np.array([[[255, 0, 0], [0, 0, 255]] * 8] * 16, np.uint8))
    assert "use --store raw" in convert("folder", tmp_path / "art", out, store="compact")
    assert not convert("folder", pictures, tmp_path / "smooth", store="compact")


@pytest.mark.parametrize("stated", [{}, {"store": "raw"}])
def test_rounding_to_8_bits_is_counted_in_the_exact_store(out, stated):
    with packtool.Writer(out, **stated) as writer:
        writer.add(np.full((4, 4), 40_000, np.uint16))
    assert "1 rounded" in cli("inspect", out).out


def test_a_raw_pack_states_no_psnr(mixed):
    assert manifest_of(mixed)["psnr"] is None and "PSNR" not in cli("inspect", mixed).out
    assert json.loads(cli("inspect", mixed, "--json").out)["psnr"] is None


@pytest.mark.parametrize("channels", [3, 1])
def test_a_writers_psnr_leaves_out_the_padding_and_counts_an_exact_image_as_60(out, channels, path):
    images = [noise(seed, 1 + seed % 11, 3 + seed % 7, channels) for seed in range(300)]
    images.append(np.zeros((5, 5, channels), np.uint8))
    pack_of(images, out, store="compact")
    assert manifest_of(out)["psnr"] == mean_and_least(out, images)


def test_the_psnr_is_of_the_resized_pixels_that_were_not_skipped(pictures, tmp_path, out):
    source = shutil.copytree(pictures, tmp_path / "s")
    for number in range(10):  # whole shards among them
        put(source / f"bee/{number}.png", b"broken")
    convert("folder", source, tmp_path / "raw", resize=21, on_error="skip")
    convert("folder", source, out, resize=21, on_error="skip", store="compact", shard_size="3kB")
    assert manifest_of(out)["psnr"] == mean_and_least(out, column(tmp_path / "raw", "image"))


def test_a_resumed_conversion_with_other_workers_gives_the_same_pack(pictures, compact, tmp_path, out):
    source = shutil.copytree(pictures, tmp_path / "s")
    last = source / "cat/9.png"
    put(last, last.read_bytes()[:-200])
    with pytest.raises(packtool.PacktoolError, match=r"cat/9\.png"):
        convert("folder", source, out, workers=1, **OPTIONS)
    first = (shard := next(out.glob("image-00000-*"))).stat()
    shutil.copy(pictures / "cat/9.png", last)
    convert("folder", source, out, workers=3, **OPTIONS)
    assert shard.stat().st_mtime_ns == first.st_mtime_ns and content(out) == content(compact)


def test_damage_is_named_by_verify_and_undone_by_a_repair(pictures, compact, out):
    assert cli("verify", shutil.copytree(compact, out)).status == 0
    flip_bit(max(out.glob("image-0????-*")), -1)
    status, _, error = cli("verify", out)
    assert status == 1 and "1 of them is damaged: cat/9.png" in error
    next(out.glob("image-00001-*")).unlink()
    convert("folder", pictures, out, repair=True)
    assert content(out) == content(compact)
    (out / "manifest.json").unlink()
    convert("folder", pictures, out, repair=True, **OPTIONS)
    assert content(out) == content(compact)


def test_an_export_holds_the_decoded_pixels(tmp_path, out):
    pack_of([photo(seed, 13, 22) for seed in range(3)], out, store="compact")
    assert cli("export", "hdf5", out, tmp_path / "a.h5").status == 0
    with h5py.File(tmp_path / "a.h5") as file:
        assert same(file["images"][:], column(out, "image")) and file["labels"][:].tolist() == [0, 1, 2]


def test_masks_and_boxes_stay_exact(tmp_path):
    for store in ("raw", "compact"):
        with packtool.Writer(tmp_path / store, store=store, resize=30) as writer:
            for seed in range(5):
                boxes, mask = [[3.25, 4, 30 + seed, 29.5]], noise(seed, 37, 45 + seed)[:, :, 0]
                writer.add(noise(seed, *mask.shape), [seed], boxes=boxes, mask=mask)
    for crop in (None, RandomResizedCrop(20)):
        options = {"crop": crop, "flip": True, "fields": ["mask", "boxes", "label", "image"]}
        (raw,), (compact,) = (Reader(tmp_path / store, 5, seed=0, **options) for store in ("raw", "compact"))
        assert same(compact[:3], raw[:3]) and not same(compact[3], raw[3])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_float_dtype_is_refused(pictures, out, dtype):
    status, _, error = cli("convert", "folder", pictures, out, "--store", "compact", "--dtype", dtype)
    assert status == 2 and "--store compact holds uint8 alone" in error
    with pytest.raises(packtool.PacktoolError, match="holds uint8 alone"):
        packtool.Writer(out, store="compact", dtype=dtype)
    assert not out.exists()
