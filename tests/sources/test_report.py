"""Every file of a source is used, is junk, or is named as left out."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packtool
from scripts.sample import write_rec
from tests.making import cli, column, convert, encoded, left_out, named_labels, noise, put
from tests.sources.making import refusal
from tests.sources.test_folder import tree
from tests.sources.test_imagenet import tar
from tests.sources.test_mnist import pair

FOLDERS = ["", "train/", "val/", "train/ant/", "train/bee/", "val/ant/", "extra/", "ant/", "ant/deep/"]
FILES = ["a.png", "b.jpg", "c.gif", "a.txt", "notes.pdf", "data.npy", "labels.csv", "noname"]


@settings(max_examples=60)
@given(paths=st.sets(st.tuples(st.sampled_from(FOLDERS), st.sampled_from(FILES)).map("".join), min_size=1, max_size=14))
def test_samples_and_what_is_left_out_add_up_to_the_files(tmp_path_factory, paths):
    root = tmp_path_factory.mktemp("any")
    for path in paths:
        put(root / "s" / path, noise(0) if path.endswith(("png", "jpg", "gif")) else "7")
    status, printed, _ = cli("convert", "folder", root / "s", root / "out")
    assert status in (0, 1)
    if status == 0:
        packs = [file.parent for file in (root / "out").rglob("manifest.json")]
        assert sum(len(packtool.Dataset(pack)) for pack in packs) + sum(left_out(packs[0]).values()) == len(paths)
        assert ("left out" in printed) == bool(left_out(packs[0]))


def test_the_summary_a_dry_run_and_inspect_tell_the_same(tmp_path, out):
    source = tree(tmp_path / "s", "train/ant/1.png", "train/bee/1.png", "val/ant/1.png")
    for name in ("train/ant/a.pdf", "b.pdf", "README.md", "LICENSE", "train/.DS_Store", "train/labels.cache"):
        put(source / name, "text")
    dry, done = cli("convert", "folder", source, out, "--dry-run"), cli("convert", "folder", source, out)
    for printed in (dry.out, done.out, cli("inspect", out / "val").out):
        assert "left out   2 .pdf files: b.pdf, train/ant/a.pdf\n" in printed and "README" not in printed
        assert "gives 12 x 16" in printed
    for printed in (dry.out, done.out):
        assert "a folder for each class" in printed and "the folders train, val" in printed and "ant, bee" in printed
    assert "warning" not in dry.err + done.err


def test_the_summary_gives_the_readers_size(pictures, out):
    assert "gives 56 x 56, the centre" in cli("convert", "imagenet", pictures, out, "--resize", 64).out
    assert "needs crop=" in cli("convert", "folder", pictures, out, "--overwrite").out


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.cls", "--labels"),
        ("a.txt", "convert detection"),
        ("a.png.json", "--labels"),
        ("answers.csv", "--labels"),
        ("metadata.csv", "--labels"),
        ("scan.dcm", "packtool.Writer"),
    ],
)
def test_what_looks_like_labels_or_data_stops_with_a_remedy(tmp_path, out, name, remedy):
    source = tree(tmp_path / "s", "a.png")
    put(source / name, "1")
    assert remedy in refusal("folder", source, out)
    assert convert("folder", source, out, ignore=name) == "" and sum(left_out(out).values()) == 1


def test_an_image_with_an_unknown_extension_is_noticed(tmp_path, out):
    assert "--extensions dat" in refusal("folder", tree(tmp_path / "s", "ant/a.png", "ant/b.dat"), out)


def test_a_split_that_is_still_packed_stops_the_conversion(tmp_path, out):
    source = tree(tmp_path / "s", "val/ant/1.png", "val/bee/1.png")
    put(source / "train/all.zip", "PK")
    with pytest.raises(packtool.PacktoolError, match=r"train/all\.zip may hold samples"):
        convert("folder", source, out)


def test_a_webdataset_shard_is_refused_by_name(tmp_path, out):
    shard = put(tmp_path / "a.tar", tar({"0.png": encoded(noise(0)), "0.cls": b"1"}))
    with pytest.raises(packtool.PacktoolError, match="webdataset"):
        convert("folder", shard, out)
    convert("folder", shard, out, labels=put(tmp_path / "a.csv", "0.png,1"))
    assert column(out, "label") == [1]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("img/{}.png", "label/{}_gt.png"),
        ("train/{}.jpg", "train_masks/{}_mask.gif"),
        ("set/JPEGImages/{}.jpg", "set/SegmentationClass/{}.png"),
    ],
)
def test_masks_are_neither_a_class_nor_samples(tmp_path, out, images, masks):
    source = tree(tmp_path / "s", *(form.format(name) for form in (images, masks) for name in ("car", "bus")))
    assert "left out 2 masks" in convert("folder", source, out)
    assert len(packtool.Dataset(out)) == 2 and packtool.Dataset(out).labels is None


@pytest.mark.parametrize("paths", [("mask/1.png", "no_mask/1.png"), ("image/a.png", "label/b.png")])
def test_a_class_may_be_called_mask(tmp_path, out, paths):
    assert convert("folder", tree(tmp_path / "s", *paths), out) == ""
    assert list(named_labels(out)) == list(paths)


def test_masks_among_the_images_stop(tmp_path, out):
    assert "a/1_mask.png" in refusal("folder", tree(tmp_path / "s", "a/1.png", "a/1_mask.png", "b/1.png"), out)


def test_sources_that_are_not_folders_of_images_are_accounted_for_too(tmp_path):
    pair(tmp_path / "mnist")
    (tmp_path / "recordio").mkdir()
    write_rec(tmp_path / "recordio/a.rec", [(0, encoded(noise(0)))])
    for kind in ("mnist", "recordio"):
        put(tmp_path / kind / "more/part2.npz", "data")
        assert "more/part2.npz" in convert(kind, tmp_path / kind, tmp_path / f"{kind}-pack")
        assert left_out(tmp_path / f"{kind}-pack") == {".npz file": 1}


def test_a_new_note_in_the_source_does_not_prevent_a_repair(tmp_path, out):
    source = tree(tmp_path / "s", "ant/1.png", "bee/1.png")
    convert("folder", source, out)
    before = json.loads((out / "manifest.json").read_text())
    next(out.glob("field-0-*")).unlink()
    put(source / "notes.pdf", "text")
    convert("folder", source, out, repair=True)
    assert json.loads((out / "manifest.json").read_text()) == before and np.array_equal(column(out, "label"), [0, 1])


@pytest.mark.parametrize("classes", [("face", "face_mask"), ("chart", "image", "label")])
def test_numbered_files_do_not_make_a_class_into_masks(tmp_path, out, classes):
    convert("folder", tree(tmp_path / "s", *(f"{name}/0.png" for name in classes)), out)
    assert list(named_labels(out).values()) == list(classes)


def test_classes_says_that_masks_are_a_class(tmp_path, out):
    convert("folder", tree(tmp_path / "s", "images/0.png", "masks/0.png"), out, classes=["masks", "images"])
    assert column(out, "label") == [1, 0]


@pytest.mark.parametrize("classes", [None, ["south", "north"]])
def test_masks_inside_class_folders_stay_out_with_classes_and_in_verify(tmp_path, out, classes):
    paths = [f"{name}/{kind}/0.png" for name in ("north", "south") for kind in ("images", "masks")]
    assert "left out 2 masks" in convert("folder", tree(tmp_path / "s", *paths), out, classes=classes)
    assert named_labels(out) == {"north/images/0.png": "north", "south/images/0.png": "south"}
    assert cli("verify", out, "--source", tmp_path / "s", "--quiet")[::2] == (0, "")
