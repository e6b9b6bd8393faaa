import json
import shutil

import numpy as np
import pytest
from PIL import Image

import packtool
from tests.making import cli, convert, flip_bit, noise, put
from tests.sources.test_detection import coco
from tests.sources.test_mnist import IMAGES, pair
from tests.systems import linux_only


def test_inspect_says_what_is_there_and_what_was_done(mixed):
    found = json.loads(cli("inspect", mixed, "--json").out)
    assert (found["samples"], found["classes"], found["class_counts"]) == (30, 3, [10, 10, 10])
    assert found["bytes"] == sum(file.stat().st_size for file in mixed.glob("*.npy"))
    heights = [len(image) for image, _ in packtool.Dataset(mixed)]
    assert found["height"] == [min(heights), max(heights)]
    assert "divided by 255 and normalised by the Reader: do not do it again" in cli("inspect", mixed).out


def test_a_float_packs_preview_is_a_uint8_packs(pictures, tmp_path):
    for dtype in ("uint8", "float16"):
        convert("folder", pictures, tmp_path / dtype, dtype=dtype)
        assert cli("inspect", tmp_path / dtype, "--preview", tmp_path / f"{dtype}.png").status == 0
    plain, floats = (np.asarray(Image.open(tmp_path / f"{dtype}.png")) for dtype in ("uint8", "float16"))
    assert np.array_equal(plain, floats) and plain.std() > 30


def test_a_preview_draws_boxes(tmp_path, out):
    with packtool.Writer(out) as writer:
        writer.add(np.zeros((380, 380, 3), np.uint8), boxes=[[50, 100, 300, 200]])
    cli("inspect", out, "--preview", tmp_path / "sheet.png")
    assert Image.open(tmp_path / "sheet.png").crop((6, 6, 386, 386)).getbbox() == (50, 100, 301, 201)


def test_duplicates_and_leaks_are_named(tmp_path, out):
    files = {
        "train/ant/a": 0,
        "train/ant/b": 0,
        "train/ant/c": 1,
        "train/bee/d": 1,
        "train/bee/e": 2,
        "val/ant/f": 2,
        "val/bee/g": 3,
    }
    for name, seed in files.items():
        put(tmp_path / f"s/{name}.png", noise(seed))
    put(tmp_path / "s/train/bee/other shape.png", noise(0).reshape(16, 12, 3))
    convert("folder", tmp_path / "s", out)
    groups = json.loads(cli("inspect", out / "train", "--json").out)["duplicates"]
    assert [(each["names"], each["labels_differ"]) for each in groups] == [
        (["ant/c.png", "bee/d.png"], True),
        (["ant/a.png", "ant/b.png"], False),
    ]
    text = cli("inspect", out / "val", "--against", out / "train").out
    assert "1 sample also in" in text and "ant/f.png = bee/e.png" in text
    assert json.loads(cli("inspect", out, "--json").out)["splits"]["val"]["samples"] == 2


@pytest.mark.slow
def test_one_flipped_bit_in_any_file_is_caught(mixed, out):
    shutil.copytree(mixed, out)
    rng = np.random.default_rng(0)
    for file in sorted(out.iterdir()):
        size = file.stat().st_size
        for at in {0, size - 1, *rng.integers(size, size=300 if file.suffix == ".json" else 3).tolist()}:
            flip_bit(file, at, bit := int(rng.integers(8)))
            status, _, error = cli("verify", out, "--quiet")
            assert status == 1 and file.name in error, (file.name, at, bit)
            flip_bit(file, at, bit)
    assert cli("verify", out).status == 0


def test_verify_names_the_damaged_samples(mixed, out):
    shutil.copytree(mixed, out)
    flip_bit(sorted(out.glob("image-0????-*"))[-1], -1)
    assert "1 of them is damaged: cat/9.png" in cli("verify", out).err


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resize": 33, "crop": 40, "interpolation": "bicubic"},
        {"size": (20, 50), "fit": "pad", "dtype": "float16"},
        {"color": "gray", "resize": 20},
        {"store": "jpeg", "shuffle": 4},
        {"store": "jpeg", "subsampling": "444"},
        {"store": "compact", "resize": 33},
        {"store": "compact", "color": "gray"},
        {"resize": 60, "shrink_only": True},
    ],
)
def test_verify_compares_with_the_source(pictures, tmp_path, out, options):
    source = shutil.copytree(pictures, tmp_path / "s")
    put(source / "ant/5.png", b"broken")
    convert("folder", source, out, on_error="skip", **options)
    assert "matches its source in the 29 samples" in cli("verify", out, "--source", source, "--all").out
    put(source / "bee/3.png", 255 - np.asarray(Image.open(source / "bee/3.png")))
    (source / "bee/9.png").rename(source / "cat/.0.png")
    status, _, error = cli("verify", out, "--source", source, "--quiet")
    assert (
        status == 1
        and "bee/3.png): its pixels differ" in error
        and "its label is [1], and the source's is [2]" in error
    )


@pytest.mark.parametrize("folder", ["exif", "pngsuite", "libjpeg-turbo", "pillow"])
@pytest.mark.parametrize("options", [{}, {"exif": "apply", "background": "teal", "resize": 24}])
def test_odd_images_raise_no_false_alarm(data, out, folder, options):
    convert("folder", data / "images" / folder, out, on_error="skip", on_doubt="note", **options)
    assert cli("verify", out, "--source", data / "images" / folder, "--quiet")[::2] == (0, "")


def test_other_sources_verify_too(tmp_path):
    coco(tmp_path / "detection")
    pair(tmp_path / "mnist", images=(IMAGES / 300).astype("f4"))
    for kind in ("detection", "mnist"):
        convert(kind, tmp_path / kind, tmp_path / f"{kind}-pack", resize=20, crop=10)
        assert cli("verify", tmp_path / f"{kind}-pack", "--source", tmp_path / kind, "--quiet")[::2] == (0, "")


def test_bench_reports_rates_waits_and_the_limit(numbered):
    found = json.loads(
        cli(
            "bench",
            numbered,
            "--json",
            "--batch-size",
            500,
            "--step-ms",
            100,
            "--iterations",
            1,
            "--warmup",
            0,
            "--crop",
            "resized:4",
        ).out
    )
    assert 0 < found["images_per_second"] <= 1003 / 0.3 and 0 <= found["wait_share"] < 1
    assert found["wait_median_seconds"] <= found["wait_p99_seconds"] and found["first_batch_seconds"] > 0


@linux_only("dropping a file from the cache")
def test_bench_reads_from_a_cold_cache(numbered):
    assert "is the limit" in cli("bench", numbered, "--cold", "--iterations", 1).out.splitlines()[-1]


def test_json_is_laid_out_as_pythons_own(mixed):
    printed = cli("inspect", mixed, "--json", "--against", mixed).out
    assert printed == json.dumps(json.loads(printed), indent=1) + "\n" and len(json.loads(printed)["leaks"]) == 30


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    10,\n", "    12,\n", "its box 0 is"),
        ('"iscrowd": 0', '"iscrowd": 1', "its flag 0 is"),
        ("    50,\n", "    0,\n", "it has 3 boxes"),
    ],
)
def test_verify_compares_boxes(tmp_path, out, old, new, message):
    file = coco(tmp_path / "s")
    convert("detection", tmp_path / "s", out, size=(64, 80), fit="pad")
    assert cli("verify", out, "--source", tmp_path / "s").status == 0
    file.write_text(file.read_text().replace(old, new, 1))
    status, _, error = cli("verify", out, "--source", tmp_path / "s")
    assert status == 1 and message in error


def test_verify_does_not_share_a_fault_in_the_converters_geometry(tmp_path, out, monkeypatch):
    coco(tmp_path / "s")
    monkeypatch.setattr("packtool.pack.placement.center_offset", lambda side, canvas: (canvas - side) // 2 + 3)
    convert("detection", tmp_path / "s", out, resize=100, crop=90)
    error = cli("verify", out, "--source", tmp_path / "s").err
    assert "its pixels differ" in error and "its box" in error
