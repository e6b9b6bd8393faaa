"""The JPEG store's restart markers and its chroma. test_crops.py compares its crops."""

import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

import packtool
from packtool import RandomResizedCrop, Reader, kernel
from packtool.images import jpeg
from packtool.pack.pack import Pack
from packtool.pack.samples import stored_bytes
from tests.augment.making import PLAIN, pack_of, photo, same
from tests.making import cli, column, content, convert, decoded, encoded, flip_bit, noise, put
from tests.release import programs
from tests.stores.making import manifest_of, stored_jpegs

FORMATS = {"420": {}, "444": {"subsampling": "444"}, "gray": {"color": "gray"}}
RESTART = re.compile(rb"\xff[\xd0-\xd7]")


@pytest.fixture(params=["opencv", "pillow"])
def encoder(request, monkeypatch):
    if request.param == "pillow":
        monkeypatch.setattr(jpeg, "has_opencv", lambda: False)


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    """Of the released packs, whose JPEGs have no markers."""
    programs.write_source(folder := tmp_path_factory.mktemp("source"))
    return folder / "images"


@pytest.mark.parametrize(("kind", "unit_side"), [("420", 16), ("444", 8), ("gray", 8)])
def test_markers_cut_each_row_into_equal_pieces(out, kind, unit_side, encoder):
    widths = [1, 16, 17, 56, 100, 256, 341]
    pack_of([noise(0, 40, width) for width in widths], out, store="jpeg", **FORMATS[kind])
    for data, width in zip(stored_jpegs(out), widths, strict=True):
        at = data.index(b"\xff\xdd\x00\x04") + 4
        interval, across, down = int.from_bytes(data[at : at + 2], "big"), -(-width // unit_side), -(-40 // unit_side)
        assert across % interval == 0 and len(RESTART.findall(data[at:])) == down * across // interval - 1
        assert width != 256 or interval * unit_side <= 32


@pytest.mark.parametrize(("subsampling", "pillows"), [(None, 2), ("420", 2), ("444", 0)])
def test_the_chroma_is_sampled_as_asked_and_the_pixels_are_pillows(out, subsampling, pillows, encoder):
    pack_of([image := photo(0, 45, 71)], out, store="jpeg", subsampling=subsampling)
    assert JpegImagePlugin.get_sampling(Image.open(io.BytesIO(stored_jpegs(out)[0]))) == pillows
    assert same(column(out, "image")[0], decoded(encoded(image, "JPEG", quality=90, subsampling=pillows)))
    assert ("4:4:4" in cli("inspect", out).out) == (subsampling == "444")
    assert manifest_of(out)["recipe"]["subsampling"] == (subsampling if subsampling == "444" else None)


def test_subsampling_changes_nothing_in_a_gray_pack(tmp_path):
    for name in ("420", "444"):
        pack_of([photo(0, 20, 30)], tmp_path / name, store="jpeg", color="gray", subsampling=name)
    assert content(tmp_path / "420") == content(tmp_path / "444")


@pytest.mark.parametrize("flags", [[], ["--store", "raw"], ["--store", "compact"]])
def test_subsampling_needs_the_jpeg_store(pictures, out, flags):
    status, _, error = cli("convert", "folder", pictures, out, "--subsampling", "444", *flags)
    assert status == 2 and "--subsampling needs --store jpeg" in error and not out.exists()


@pytest.mark.parametrize("decoder", ["turbojpeg"], indirect=True)
@pytest.mark.parametrize("path", kernel.PATHS, indirect=True)
@pytest.mark.parametrize("kind", FORMATS)
def test_a_crop_does_not_decode_the_pieces_that_it_misses(out, kind, path, decoder):
    """A piece of zeros makes libjpeg complain, if it comes to read it."""
    pack_of([noise(0, 96, 128)], out, store="jpeg", **FORMATS[kind])
    data = stored_jpegs(out)[0]
    first, second = list(RESTART.finditer(data, data.index(b"\xff\xda")))[:2]
    shard = np.load(next(out.glob("image-00000-*")), mmap_mode="r+")
    shard[first.end() : second.start()] = 0
    shard.flush()
    (((found,), _),) = Reader(out, 1, crop=16, **PLAIN)
    assert same(found, decoded(data)[40:56, 56:72, : found.shape[2]])
    with pytest.raises(packtool.PacktoolError, match="sample 0: the stored JPEG is damaged"):
        list(Reader(out, 1))


@pytest.mark.parametrize("kind", FORMATS)
def test_damaged_bytes_give_pixels_or_an_error_that_names_the_sample(out, kind, decoder):
    pack_of([noise(0, 40, 70)], out, store="jpeg", **FORMATS[kind])
    data, rng = stored_jpegs(out)[0], np.random.default_rng(0)
    markers = [found.start() for found in re.finditer(rb"\xff[^\x00]", data)]
    shard, errors = np.load(next(out.glob("image-00000-*")), mmap_mode="r+"), []
    for _ in range(80):
        shard[:] = np.frombuffer(data, np.uint8)
        at = min(rng.choice(markers) + rng.integers(12), len(data) - 1)
        shard[at : at + rng.choice([1, 1, 2, len(data)])] = rng.choice([0, 0xFF, 0xD0, 0xD9, rng.integers(256)])
        crop = RandomResizedCrop(8, scale=(0.02, 1))
        try:
            with Reader(out, 4, indices=[0] * 4, crop=crop, threads=1, prefetch=1, **PLAIN) as reader:
                assert next(iter(reader))[0].shape[:3] == (4, 8, 8)
        except packtool.PacktoolError as error:
            errors.append(str(error))
    assert errors and all("sample 0" in error for error in errors)


@pytest.mark.parametrize("name", ["jpeg-colour", "jpeg-gray"])
def test_a_pack_without_markers_is_repaired_to_its_own_bytes(released_source, out, name):
    shutil.copytree(programs.PACKS / name, out)
    assert not any(b"\xff\xdd\x00\x04" in data for data in stored_jpegs(out))
    flip_bit(next(out.glob("image-00000-*")), 900)
    convert("folder", released_source, out, repair=True, **programs.CONVERSIONS[name])
    assert content(out) == content(programs.PACKS / name)


def test_a_repair_from_another_source_is_refused_with_markers_and_without(released_source, tmp_path, out):
    source = shutil.copytree(released_source, tmp_path / "s")
    put(source / "ant/0.png", 255 - programs.picture(0))
    flip_bit(next(shutil.copytree(programs.PACKS / "jpeg-colour", out).glob("image-00000-*")), 900)
    before = content(out)
    with pytest.raises(packtool.PacktoolError, match="can't be repaired"):
        convert("folder", source, out, repair=True, **programs.CONVERSIONS["jpeg-colour"])
    assert content(out) == before


def test_a_repair_keeps_the_packs_subsampling(pictures, out):
    convert("folder", pictures, out, store="jpeg", subsampling="444", resize=24, shard_size="10kB")
    whole = content(out)
    next(out.glob("image-00001-*")).unlink()
    status, _, error = cli("convert", "folder", pictures, out, "--repair", "--store", "jpeg", "--subsampling", "420")
    assert status == 2 and "subsampling 444, not 420" in error
    convert("folder", pictures, out, repair=True)
    assert content(out) == whole


def test_the_leak_check_warns_if_only_one_pack_has_markers(released_source, out):
    old = programs.PACKS / "jpeg-colour"
    convert("folder", released_source, out, **programs.CONVERSIONS["jpeg-colour"])
    for one, other in (old, out), (out, old):
        assert "without restart markers" in cli("inspect", one, "--against", other).err
        status, printed, error = cli("inspect", one, "--against", one)
        assert (status, error) == (0, "") and "8 samples also in" in printed


def test_the_leak_check_warns_of_another_subsampling(tmp_path):
    one, other = (pack_of([noise(0)], tmp_path / name, store="jpeg", subsampling=name) for name in ("420", "444"))
    assert "with another subsampling" in cli("inspect", one, "--against", other).err


@pytest.mark.parametrize(
    "options", [{"crop": packtool.RandomResizedCrop(9)}, {"augment": [packtool.augment.RandAugment()]}]
)
@pytest.mark.parametrize("decoder", ["opencv"], indirect=True)
def test_without_libturbojpeg_a_pack_is_decoded_in_python_and_drawn_by_the_kernel(
    pictures, tmp_path, options, decoder, monkeypatch
):
    convert("folder", pictures, tmp_path / "jpeg", store="jpeg", size=24)
    with packtool.Writer(tmp_path / "raw") as writer:
        for index in range(30):
            writer.add(decoded(stored_bytes(Pack(tmp_path / "jpeg"), index).tobytes()))
    expected = next(iter(packtool.Reader(tmp_path / "raw", 30, seed=0, **options)))[0]
    found = next(iter(packtool.Reader(tmp_path / "jpeg", 30, seed=0, threads=1, **options)))[0]
    assert np.array_equal(found, expected)
