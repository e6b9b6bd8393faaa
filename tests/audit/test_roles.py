"""What inspect, export, verify and bench make of several images to a sample."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image

import packtool
from packtool import tiny
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of
from tests.making import cli, convert, is_sound, noise, scene
from tests.write.test_roles import depths, written


def of_every_form(at, height, width):
    rng = np.random.default_rng(at)
    return {
        "image": scene(at, height, width),
        "target": scene(at, 2 * height, 2 * width)[:, :, 0],
        "depth": rng.uniform(0, 90, (height, width)).astype(np.float32),
        "thermal": depths(at, height, width),
        "flow": rng.normal(0, 50, (height, width, 2)).astype(np.float32),
    }


def test_inspect_gives_each_roles_form_and_a_line_that_reads_them(out):
    with packtool.Writer(out, roles=["target", "depth"], store="compact") as writer:
        for at in range(3):
            writer.add(scene(at, 60, 60 + at), at, target=scene(at, 240, 240 + 4 * at), depth=depths(at, 60, 60 + at))
    text, found = cli("inspect", out).out, json.loads(cli("inspect", out, "--json").out)
    assert "target: RGB, uint8, 4 times the size of image, in the compact store" in text
    assert "depth: depth, uint16, the size of image, stays raw" in text
    assert "image, target: The pixels are divided by 255" in text and "depth: The depth stays in its own units" in text
    assert {name: each["scale"] for name, each in found["roles"].items()} == {
        "image": [1, 1],
        "target": [4, 1],
        "depth": [1, 1],
    }
    assert found["fields"]["depth"] == {"dtype": "uint16", "shape": [None, None, 1], "kind": "image"}
    assert found["roles"]["target"]["psnr"]["least"] > 30 and found["roles"]["depth"]["psnr"] is None
    exec(text.splitlines()[-1].strip(), names := {"packtool": packtool})
    assert [names[each].shape for each in ("images", "target", "depth", "labels")] == [
        (3, 3, 48, 48), (3, 3, 192, 192), (3, 1, 48, 48), (3,),
    ]  # fmt: skip


def test_a_preview_shows_the_roles_side_by_side_and_marks_holes(out, tmp_path):
    depth = np.tile(np.arange(1000, 1063, dtype=np.uint16), (63, 1))
    depth[:21] = 0
    red, green = np.full((63, 63, 3), (200, 0, 0), np.uint8), np.full((126, 126, 3), (0, 200, 0), np.uint8)
    written(out, [{"image": red, "target": green, "depth": depth}])
    assert "Holes are magenta" in cli("inspect", out, "--preview", tmp_path / "sheet.png").err
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet[40, [130, 390, 650]].tolist() == [[200, 0, 0], [0, 200, 0], [255, 0, 255]]
    assert sheet[200, [523, 772]].tolist() == [[0, 0, 0], [255, 255, 255]]


@pytest.mark.parametrize("growth", [0, 1])
@pytest.mark.parametrize("options", [{}, {"dtype": "float16", "mean": 0.5, "std": 0.25}])
def test_hdf5_gives_every_role_back(tmp_path, out, growth, options):
    first = written(tmp_path / "first", [of_every_form(at, 12 + growth * at, 16) for at in range(3)], **options)
    assert cli("export", "hdf5", tmp_path / "first", tmp_path / "all.h5").status == 0
    assert not convert("hdf5", tmp_path / "all.h5", out)
    for name, role in first.manifest.all_roles.items():
        again = Pack(out).manifest.all_roles[name]
        assert (again.scale, again.recipe.mean, again.recipe.depth) == (role.scale, role.recipe.mean, role.recipe.depth)
        assert all(np.array_equal(image_of(Pack(out), at, name), image_of(first, at, name)) for at in range(3)), name
    assert is_sound(out, tmp_path / "all.h5")


@pytest.mark.parametrize("role", ["target", "depth", "thermal", "flow"])
def test_verify_names_the_role_that_differs_from_its_source(tmp_path, out, role):
    written(tmp_path / "first", [of_every_form(at, 24, 32) for at in range(3)])
    cli("export", "hdf5", tmp_path / "first", file := tmp_path / "all.h5")
    convert("hdf5", file, out, resize=15, crop=16)
    assert is_sound(out, file)
    with h5py.File(file, "r+") as content:
        content[f"roles/{role}"][1] = content[f"roles/{role}"][1][:, ::-1]
    done = cli("verify", out, "--source", file)
    assert done.status == 1 and "Sample 1 (" in done.err and f"as for its {role}, " in done.err
    assert "1 difference." in done.err


def test_leaks_are_found_by_any_picture_but_a_blank_one(tmp_path):
    blank = np.zeros((12, 16, 3), np.uint8)
    for name, pairs in {
        "one": [(noise(0), noise(1)), (noise(2), noise(3)), (noise(4), blank)],
        "other": [(noise(5), blank), (noise(6), noise(1)), (noise(2), noise(7))],
    }.items():
        written(tmp_path / name, [{"image": image, "target": target, "depth": depths(0)} for image, target in pairs])
    leaks = json.loads(cli("inspect", tmp_path / "one", "--json", "--against", tmp_path / "other").out)["leaks"]
    assert [(each["index"], each["other_index"]) for each in leaks] == [(0, 1), (1, 2)]


@pytest.mark.parametrize("flags", [(), ("--crop", "random:8", "--flip"), ("--recipe", "trivial", "--crop", "8")])
def test_bench_reads_every_role(out, flags):
    written(out, [{"image": noise(at), "target": noise(at, 24, 32), "depth": depths(at)} for at in range(8)])
    done = cli("bench", out, "--json", "--warmup", 0, "--iterations", 1, *flags)
    assert done.status == 0, done.err
    assert json.loads(done.out)["images_per_second"] > 0


def test_the_tiny_reader_refuses_roles_by_name(out):
    written(out, [{"image": noise(0), "depth": depths(0)}])
    with pytest.raises(ValueError, match="needs roles, depth"):
        tiny.Reader(out, 1)


def test_inspect_lists_the_buckets_that_a_reader_fills(out):
    with packtool.Writer(out) as writer:
        for height, width in ((40, 40), (44, 40), (20, 80)):
            writer.add(noise(0, height, width))
    found = json.loads(cli("inspect", out, "--json", "--buckets", "32x32", "--bucket-step", 16).out)["buckets"]
    assert found == [
        {"height": 16, "width": 64, "samples": 1, "cropped": 0},
        {"height": 32, "width": 32, "samples": 2, "cropped": pytest.approx(4 / 44 / 2)},
    ]
    assert "32 x 32: 2 samples, 4.5% cropped" in cli("inspect", out, "--buckets", 1024, "--bucket-step", 16).out
    for flags in (("--buckets", "large"), ("--buckets", 1024), ("--bucket-step", 16)):
        assert cli("inspect", out, *flags).status == 2
