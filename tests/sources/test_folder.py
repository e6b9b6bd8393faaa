import json
import os
import shutil
import sys

import numpy as np
import pytest

import packtool
from tests.making import class_folders, cli, column, content, convert, encoded, left_out, named_labels, noise, put
from tests.sources.making import refusal
from tests.systems import linux_only, posix_only


def tree(root, *paths):
    for seed, path in enumerate(paths):
        put(root / path, noise(seed))
    return root


@pytest.mark.slow
def test_classes_order_and_pixels_are_imagefolders(tmp_path, out):
    datasets = pytest.importorskip("torchvision.datasets")
    paths = [
        "b/2.png",
        "b/10.png",
        "b/Z.PNG",
        "b/a.jpeg",
        "b/x/1.png",
        "b/x-y/1.png",
        "b/x/z/0.png",
        "b/y.png",
        "b/.h.png",
    ]
    source = tree(
        tmp_path / "s", *paths, "B/1.webp", "10/1.bmp", "2/1.tif", "a b/é 猫.png", "a/1.png", "a/no.gif", "top.png"
    )
    put(source / "a/notes.txt", "text")
    (source / "linked").symlink_to(source / "b/x")
    notes, expected = convert("folder", source, out, infer="none"), datasets.ImageFolder(source)
    assert packtool.Dataset(out).classes == expected.classes
    assert [(str(source / name), label) for name, label in packtool.Dataset(out, ["name", "label"])] == expected.samples
    assert all(
        np.array_equal(image, np.asarray(other))
        for image, (other, _) in zip(column(out, "image"), expected, strict=True)
    )
    assert "--extensions gif" in notes and "1 image outside" in notes
    convert("folder", source, tmp_path / "default")
    assert [name for name in column(tmp_path / "default", "name") if name != "a/no.gif"] == column(out, "name")
    assert "a/no.gif" in column(tmp_path / "default", "name")


def test_litter_shifts_no_class(tmp_path, out):
    litter = [
        ".ipynb_checkpoints/a.png",
        "__MACOSX/cat/._1.png",
        "cat/._1.png",
        "cat/.ipynb_checkpoints/1.png",
        ".DS_Store",
        "dog/Thumbs.db",
    ]
    assert convert("folder", tree(tmp_path / "s", "cat/1.png", "dog/1.JPG", *litter), out) == ""
    assert (column(out, "name"), column(out, "label")) == (["cat/1.png", "dog/1.JPG"], [0, 1])


@linux_only("names that are not text")
def test_names_stay_text_and_control_characters_stay_off_the_terminal(tmp_path, out):
    names = sorted([os.fsdecode(b"caf\xe9/\xff.png"), "\x1b[31mred/[bold]a\nb.png", "猫/{0}%s.png"])
    done = cli("convert", "folder", tree(tmp_path / "s", *names), out)
    assert column(out, "name") == names and packtool.Dataset(out).classes == [name.split("/")[0] for name in names]
    shown = done.out + cli("inspect", out, "--preview", tmp_path / "sheet.png").out
    assert "\x1b" not in shown and r"\x1b[31mred" in shown and r"caf\xe9" in shown and "猫" in shown


@posix_only("links")
def test_a_loop_of_links_is_left_out(tmp_path, out):
    source = tree(tmp_path / "s", "cat/1.png", "dog/1.png")
    (source / "cat/up").symlink_to(source)
    (source / "again").symlink_to(source)
    (source / "dog/self").symlink_to("self")
    assert "2 links to a folder above: again, cat/up" in cli("convert", "folder", source, out).out
    assert named_labels(out) == {"cat/1.png": "cat", "dog/1.png": "dog"} and column(out, "label") == [0, 1]


@posix_only("links")
def test_a_dangling_link_and_a_pipe_are_bad_samples(tmp_path, out):
    source = tree(tmp_path / "s", "cat/1.png")
    (source / "cat/2.png").symlink_to("nowhere")
    os.mkfifo(source / "cat/3.png")
    assert "2 skipped (cat/2.png, cat/3.png)" in convert("folder", source, out, on_error="skip")


def test_numbered_folders_keep_torchvisions_order_until_classes_says_otherwise(tmp_path, out):
    source = tree(tmp_path / "s", *(f"{number}/a.png" for number in range(11)))
    warning = convert("folder", source, out)
    assert '"10" sorts before "2"' in warning and "--classes" in warning and packtool.Dataset(out).classes[2] == "10"
    assert (
        convert(
            "folder", source, out, overwrite=True, classes=put(tmp_path / "c.txt", "\r\n".join(map(str, range(11))))
        )
        == ""
    )
    assert column(out, "label") == [0, 1, 10, *range(2, 10)]


def test_a_validation_split_keeps_the_training_indices(tmp_path, out):
    source = tree(tmp_path / "s", "train/ant/1.png", "train/bee/1.png", "train/cat/1.png", "val/cat/2.png")
    convert("folder", source, out, normalize="measured", resize=8)
    train, val = packtool.Dataset(out / "train"), packtool.Dataset(out / "val")
    assert (val.classes, val.mean, val.labels.tolist(), column(out / "val", "name")) == (
        train.classes,
        train.mean,
        [2],
        ["cat/2.png"],
    )
    convert("folder", source / "val", tmp_path / "alone", like=out / "train")
    alone = packtool.Dataset(tmp_path / "alone")
    assert (alone.classes, alone.std, alone[0][1], alone[0][0].shape) == (train.classes, train.std, 2, (8, 10, 3))


def test_an_unknown_validation_class_is_an_error(tmp_path, out):
    status, _, error = cli("convert", "folder", tree(tmp_path / "s", "train/ant/1.png", "val/yak/1.png"), out)
    assert status == 1 and "the training split lacks: yak" in error and not out.exists()


def test_a_class_called_train_is_no_split(tmp_path, out):
    convert("folder", tree(tmp_path / "s", "car/1.png", "train/1.png", "test_tube/1.png"), out)
    assert packtool.Dataset(out).classes == ["car", "test_tube", "train"]


def test_a_flat_folder_gives_a_pack_without_labels(tmp_path, out):
    convert("folder", tree(tmp_path / "s", "b.png", "a.gif"), out)
    assert column(out, "name") == ["a.gif", "b.png"] and packtool.Dataset(out).labels is None
    assert len(next(iter(packtool.Reader(out, 2)))) == 1


def test_packs_inside_the_source_are_no_classes(tmp_path):
    source = class_folders(tmp_path / "s", each=1)
    for name in ("a/first", "a/second", "third"):
        convert("folder", source, source / name)
    assert content(source / "third") == content(source / "a/first")
    assert packtool.Dataset(source / "third").classes == ["ant", "bee", "cat"]


def test_a_damaged_image_stops_or_is_skipped_with_labels_aligned(tmp_path, out):
    source = tree(tmp_path / "s", "ant/1.png", "bee/2.png", "cat/1.png")
    put(source / "bee/1.jpg", encoded(noise(0, 64, 64), "JPEG")[:1500])
    status, printed, error = cli("convert", "folder", source, out, "--quiet")
    assert (status, printed) == (1, "") and not out.exists()
    assert error == (
        f"error: {source.as_posix()}/bee/1.jpg: the JPEG is cut off: it ends after 1,500 bytes. Replace it, or pass "
        "--on-error skip.\n"
    )
    assert "bee/1.jpg: the JPEG is cut off" in cli("convert", "folder", source, out, "--on-error", "skip").out
    assert named_labels(out) == {"ant/1.png": "ant", "bee/2.png": "bee", "cat/1.png": "cat"}
    assert [each["name"] for each in json.loads(cli("inspect", out, "--json").out)["skipped"]] == ["bee/1.jpg"]


@pytest.mark.parametrize("form", ["set/{split}/{name}", "{split}/{split}/{name}", "set/set/{split}/images/{name}"])
def test_folders_that_only_wrap_are_no_classes(tmp_path, out, form):
    paths = [form.format(split=split, name=name) for split in ("train", "val") for name in ("a/1.png", "b/1.png")]
    convert("folder", tree(tmp_path / "s", *paths), out)
    assert named_labels(out / "val") == {"a/1.png": "a", "b/1.png": "b"}


@pytest.mark.parametrize("packed", ["", "tar", "zip"])
def test_a_caption_beside_each_image_is_a_field(tmp_path, out, packed):
    for name in ("a", "b", "c"):
        put(tmp_path / f"s/{name}.png", noise(0))
    put(tmp_path / "s/a.txt", "a café,\r\nat night\r\n".encode("utf-16"))
    put(tmp_path / "s/b.png.txt", "1girl, solo")
    source = shutil.make_archive(tmp_path / "all", packed, tmp_path / "s") if packed else tmp_path / "s"
    assert "1 image without a caption" in convert("folder", source, out)
    assert column(out, "text") == ["a café,\nat night", "1girl, solo", ""] and not left_out(out)
    assert cli("verify", out, "--source", source).status == 0
    assert "a.txt" in cli("convert", "folder", source, out, "--columns", "none", "--overwrite").out


@pytest.mark.parametrize("text", ["0 0.5 0.5 0.2 0.2", "Car 0.00 0 -1.57 599.41 156.40 629.75 189.25", "3", ""])
def test_boxes_and_numbers_are_no_captions(tmp_path, out, text):
    put(tmp_path / "s/a.png", noise(0))
    assert "a.txt" in refusal("folder", put(tmp_path / "s/a.txt", text).parent, out)


def test_heic_is_upright_and_needs_its_extra(data, tmp_path, out, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    assert convert("auto", data / "heic", out) == ""
    (image,) = column(out, "image")
    assert image.shape == (4032, 3024, 3)
    assert np.array_equal(image, np.asarray(pillow_heif.open_heif(data / "heic/iphone-arrow/arrow.heic")))
    assert cli("verify", out, "--source", data / "heic").status == 0
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    for source in (data / "heic", data / "heic/iphone-arrow"):
        assert "heic extra" in cli("convert", source, tmp_path / "other").err
