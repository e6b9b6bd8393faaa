"""Converting, appending to and repairing packs with several images to a sample."""

import json
import re

import numpy as np
import pytest
import tifffile
from PIL import Image

import packtool
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of
from tests.making import cli, column, content, encoded, flip_bit, is_sound, noise, put, scene
from tests.write.test_roles import depths, turned

ROLES = "--role", "image=small", "--role", "target=large", "--role", "thermal=warm", "--role", "depth=depth"


def add(root, numbers):
    for at in numbers:
        height, width = 20 + at % 5, 30
        put(root / "small" / f"{at}.png", scene(at, height, width))
        put(root / "large" / f"{at}.png", scene(at, 3 * height + at % 3, 3 * width))
        put(root / "warm" / f"{at}.png", encoded(Image.fromarray(7 * depths(at, height, width))))
        put(root / "depth" / f"{at}.png", encoded(Image.fromarray(depths(at + 1, height, width))))
    return root


def run(source, out, *flags, roles=ROLES, status=0):
    done = cli("convert", "pairs", source, out, *roles, *flags)
    assert done.status == status, done.err
    return done.out + done.err


@pytest.fixture
def source(tmp_path):
    return add(tmp_path / "source", range(6))


@pytest.mark.parametrize(
    "flags",
    [
        "", "--resize 13 --crop 16", "--size 16x16 --fit pad --interpolation bicubic", "--store jpeg --quality 95",
        "--store compact --resize 22 --shrink-only", "--dtype float16 --normalize measured", "--dtype uint8",
        "--dtype uint16", "--color gray", "--color rgb", "--color all", "--input-range 0-63000", "--shuffle 3",
    ],
)  # fmt: skip
def test_a_pack_matches_its_source_and_grows_and_mends_under_its_first_options(source, out, flags):
    run(source, out, *flags.split())
    assert is_sound(out, source)
    whole = content(out)
    for lost in ("manifest.json", "image-00000-*", "image-0-roles-*"):
        next(out.glob(lost)).unlink()
        run(source, out, *flags.split(), "--repair")
        assert content(out) == whole
    run(add(source, [6]), out, *flags.split(), "--append")
    run(add(source, [7]), out, "--append", roles=())
    assert Pack(out).samples == 8 and is_sound(out, source)
    whole = content(out)
    flip_bit(next(out.glob("image-00001-*")), -300)
    run(source, out, "--repair", roles=())
    assert content(out) == whole


def test_the_summary_and_a_dry_run_tell_of_each_role(source, out):
    forecast, summary = run(source, out, "--store", "jpeg", "--dry-run"), run(source, out, "--store", "jpeg")
    for text in (forecast, summary):
        assert "target: RGB, uint8, 3 times the size of image, in the jpeg store" in text
        assert "thermal: gray, uint16, the size of image, stays raw" in text
        assert "target: 4 images cut by up to 2 pixels at the bottom and the right" in text
    expected = int(re.search(r"\(([\d,]+) bytes\)", forecast)[1].replace(",", ""))
    assert expected == pytest.approx(sum(map(len, content(out).values())), rel=0.15)
    assert "for images, target, thermal, depth in packtool.Reader(" in summary


def test_measured_statistics_are_each_roles_own(source, out):
    run(source, out, "--normalize", "measured")
    values = np.concatenate([7 * depths(at, 20 + at % 5, 30).ravel() for at in range(6)]) / 65535
    recipe = Pack(out).manifest.roles["thermal"].recipe
    assert [*recipe.mean, *recipe.std] == pytest.approx([values.mean(), values.std()])


def test_a_stopped_conversion_goes_on_from_its_finished_shards(source, out, tmp_path):
    flags = "--shard-size", "25kB", "--workers", "1"
    put(source / "large" / "5.png", noise(0, 50, 90))
    assert "its image is 30 x 20 and its target is 90 x 50" in run(source, out, *flags, status=1)
    first = next(out.glob("image-00000-*"))
    stamp = first.stat().st_mtime_ns
    assert "will be made again" not in run(source, out, *flags, "--on-error", "skip")
    run(source, tmp_path / "unbroken", *flags, "--on-error", "skip")
    assert first.stat().st_mtime_ns == stamp and content(out) == content(tmp_path / "unbroken")


def test_a_sample_has_changed_if_any_of_its_images_has(source, out):
    run(source, out)
    put(source / "large" / "2.png", new := noise(0, 66, 90))
    assert not is_sound(out, source) and "--changed replace" in run(source, out, "--append", status=1)
    run(source, out, "--append", "--changed", "replace")
    assert np.array_equal(image_of(Pack(out), 5, "target"), new) and is_sound(out, source)


def test_other_roles_are_not_appended(source, out):
    run(source, out, roles=(*ROLES[:4], "--ignore", "warm", "--ignore", "depth"))
    assert "has the images image, clean" in run(
        source, out, "--append", roles=("--role", "image=small", "--role", "clean=large"), status=1
    )


def test_a_drop_keeps_the_other_samples_images_together(source, out, tmp_path):
    run(source, out, "--store", "jpeg")
    before = [image_of(Pack(out), at, "depth") for at in range(6)]
    assert cli("relabel", out, "--drop", put(tmp_path / "drop.txt", column(out, "name")[1])).status == 0
    assert all(np.array_equal(image_of(Pack(out), at, "depth"), before[old]) for at, old in enumerate((0, 2, 3, 4, 5)))
    assert is_sound(out, source)


def test_a_held_out_target_is_a_duplicate_whatever_its_input(tmp_path, out):
    for split, numbers in (("train", range(4)), ("val", (4, 5))):
        add(tmp_path / "source" / split, numbers)
    put(tmp_path / "source/val/large/5.png", scene(0, 60, 90))
    assert "1 image of val (50.0%) in train too" in run(tmp_path / "source", out, status=1)
    run(tmp_path / "source", out, "--duplicates", "drop")
    assert json.loads(cli("inspect", out / "train", "--json").out)["samples"] == 3


def test_samples_with_one_first_image_keep_to_one_side_of_a_split(out):
    with packtool.Writer(out, roles=["target"]) as writer:
        for at in range(40):
            writer.add(noise(at // 2), target=noise(100 + at))
    train, val = packtool.Dataset(out).split(0.5)
    assert len(val) and not {*(train // 2)} & {*(val // 2)}


@pytest.mark.parametrize("exif", ["apply", "ignore"])
def test_the_oracle_agrees_on_rotated_pairs(tmp_path, out, exif):
    for at, turns in enumerate([(6, 6), (6, 1), (1, 8), (3, 3), (6, 3)]):
        for folder, image, turn in zip(("small", "large"), (noise(at, 6, 8), noise(at, 13, 17)), turns, strict=True):
            put(tmp_path / "source" / folder / f"{at}.png", encoded(image) if turn == 1 else turned(image, turn))
    put(tmp_path / "source/small/5.png", turned(noise(5, 6, 8), 3))
    put(tmp_path / "source/large/5.png", noise(6, 12, 16))
    run(tmp_path / "source", out, "--exif", exif, "--boxes-on", "stored", roles=ROLES[:4])
    assert is_sound(out, tmp_path / "source")


def test_bands_and_depth_in_tiff_files_need_no_flag(tmp_path, out):
    rng, source = np.random.default_rng(0), tmp_path / "source"
    bands, height = rng.integers(0, 9000, (24, 32, 6), np.uint16), rng.uniform(1, 9, (12, 16)).astype(np.float32)
    height[0, 0] = -9999
    for folder in ("small", "large"):
        (source / folder).mkdir(parents=True)
    tifffile.imwrite(source / "large/a.tif", bands, photometric="minisblack", planarconfig="contig")
    tifffile.imwrite(source / "small/a.tif", height, extratags=[(42113, "s", 0, "-9999")])
    run(source, out, roles=("--role", "image=large", "--role", "depth=small"))
    assert np.array_equal(image_of(Pack(out), 0), bands)
    assert np.array_equal(image_of(Pack(out), 0, "depth")[:, :, 0], height.clip(0)) and is_sound(out, source)


def test_the_first_image_may_be_depth(source, out, tmp_path):
    roles = "--role", "image=depth", "--role", "target=small", "--ignore", "warm", "--ignore", "large"
    run(source, out, "--store", "jpeg", "--normalize", "imagenet", "--resize", 10, roles=roles)
    run(add(source, [6]), out, "--store", "jpeg", "--normalize", "imagenet", "--append", roles=())
    run(source, tmp_path / "like", "--like", out, "--store", "jpeg", roles=roles)
    first, target = (role.recipe for role in Pack(out).manifest.all_roles.values())
    assert (first.depth, first.store, first.std, target.store, target.std[0]) == (True, "raw", (1,), "jpeg", 0.229)
    assert Pack(tmp_path / "like").manifest.all_roles == Pack(out).manifest.all_roles and is_sound(out, source)
    assert cli("export", "hdf5", out, tmp_path / "all.h5").status == 0
    assert cli("convert", tmp_path / "all.h5", tmp_path / "again").status == 0
    assert np.array_equal(image_of(Pack(tmp_path / "again"), 6), image_of(Pack(out), 6))


def test_processes_write_the_bytes_that_threads_do(source, out, tmp_path):
    run(source, out, "--shard-size", "25kB", "--workers", 1)
    run(source, tmp_path / "many", "--shard-size", "25kB", "--workers", 9)
    assert content(out) == content(tmp_path / "many")
