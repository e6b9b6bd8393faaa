import json

import numpy as np
import pytest

import packtool
from tests.making import cli, column, convert, left_out, named_labels, names_by_split, noise, put
from tests.sources.making import refusal

ROW, BOX = "0 0.5 0.5 0.5 0.5", [16, 12, 48, 36]


def sample(root, path, rows=ROW):
    """An image at images/PATH.png, or at PATH.png if that holds the word images, and its label file."""
    path = path if "images" in path else f"images/{path}"
    put(root / f"{path}.png", noise(0, 48, 64))
    if rows is not None:
        put(root / f"{path.replace('images', 'labels')}.txt", rows)


@pytest.fixture
def root(tmp_path):
    for path in ("north/n", "south/s", "east/e"):
        sample(tmp_path / "sets/tiles", path)
    return tmp_path / "sets/tiles"


SPLITS = "train: [images/north, images/south]\nval: images/east\n"
FORMS = {
    "lists of folders": ("sets/tiles", SPLITS),
    "a dot": ("sets/tiles", f"path: .\n{SPLITS}test:\n"),
    "elsewhere": ("configs", f"path: ../sets/tiles\n{SPLITS}"),
    "an absolute path": ("configs", "path: {root}\n" + SPLITS),
    "a stale path": ("sets/tiles", f"path: /home/ann/datasets/mine\n{SPLITS}"),
    "a stale path to a folder beside it": ("sets", f"path: C:\\Users\\ann\\tiles\n{SPLITS}"),
    "a stale path to a folder above it": ("sets/tiles/configs", f"path: /content/tiles\n{SPLITS}"),
    "Ultralytics' datasets folder": ("sets", f"path: ../datasets/tiles\n{SPLITS}"),
    "stale splits": ("sets/tiles", SPLITS.replace("images/", "/content/x/images/")),
    "validation": ("sets/tiles", SPLITS.replace("val:", "validation:")),
    "text files": ("sets/tiles", "train: a.txt\nval: [lists/b.txt]\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_yaml_file_decides_the_splits(root, tmp_path, out, form):
    folder, text = FORMS[form]
    put(root / "a.txt", "./images/north/n.png\r\n/old/place/images/south/s.png\r\n")
    put(root / "lists/b.txt", "data/images/east/e.png\n")
    sample(root, "rejected/r")
    file = put(tmp_path / folder / "tiles.yaml", text.format(root=root) + "names: {0: tile}")
    assert "1 image in no split of tiles.yaml" in convert("detection", file, out)
    assert names_by_split(out) == {"train": ["n.png", "s.png"], "val": ["e.png"]}
    assert column(out / "val", "boxes") == [[BOX]] and packtool.Dataset(out / "val").classes == ["tile"]
    assert cli("verify", out, "--source", file, "--quiet")[::2] == (0, "")


@pytest.mark.parametrize("named", ["data.yaml", ".", ".."])
def test_the_yaml_file_outranks_the_folders_names(tmp_path, out, named):
    for path in ("train/a", "val/b"):
        sample(tmp_path / "s/set", path)
    put(tmp_path / "s/set/data.yaml", "train: images/val\nval: images/train\nnames: [tile]")
    assert convert("detection", tmp_path / "s/set" / named, out) == ""
    assert names_by_split(out) == {"train": ["b.png"], "val": ["a.png"]}


def test_roboflows_splits_keep_their_folders_names_and_its_missing_test_is_noted(tmp_path, out):
    for path in ("train/images/a", "valid/images/b"):
        sample(tmp_path / "s", path)
    sample(tmp_path, "train/images/another set")
    text = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [tile]"
    assert "as test, and no image is there" in convert("detection", put(tmp_path / "s/data.yaml", text), out)
    assert names_by_split(out) == {"train": ["a.png"], "valid": ["b.png"]}


def test_a_missing_part_of_a_split_stops(root, out):
    with pytest.raises(packtool.PacktoolError, match="key train: images/west does not exist"):
        convert("detection", put(root / "data.yaml", "train: [images/north, images/west]\nnames: [a]"), out)
    put(root / "a.txt", "images/north/n.png\nimages/north/gone.png")
    with pytest.raises(packtool.PacktoolError, match=r"a\.txt, line 2: there is no image gone\.png"):
        convert("detection", put(root / "data.yaml", "train: a.txt\nnames: [a]"), out)


def test_shared_images_are_one_pack_or_a_warning(root, out):
    convert("detection", put(root / "data.yaml", "train: images\nval: images\nnames: [a]"), out)
    assert names_by_split(out) == {"": ["e.png", "n.png", "s.png"]}
    file = put(root / "data.yaml", "train: images\nval: images/east\nnames: [a]")
    assert "train and val share 1 image" in convert("detection", file, out, overwrite=True)


@pytest.mark.parametrize("yaml", ["train: images/train\nval: images/val\nnames: [a]", "names: [a]", None])
def test_an_image_without_a_label_file_is_a_background(tmp_path, out, yaml):
    for path, rows in {"train/a": ROW, "train/b": None, "train/c": "", "val/b": ROW, "val/a": None}.items():
        sample(tmp_path / "s", path, rows)
    if yaml:
        put(tmp_path / "s/data.yaml", yaml)
    assert "kept as backgrounds" in cli("convert", "detection", tmp_path / "s", out, "--duplicates", "keep").out
    assert (column(out / "train", "boxes"), column(out / "val", "boxes")) == ([[BOX], [], []], [[], [BOX]])


def test_a_set_without_any_label_is_not_all_backgrounds(tmp_path, out):
    sample(tmp_path / "s", "train/a", None)
    put(tmp_path / "s/requirements.txt", "")
    for text in ("train: images/train\nnames: [a]", "names: [a]"):
        assert cli("convert", "detection", put(tmp_path / "s/data.yaml", text), out).status == 1


@pytest.mark.parametrize("flags", [[], ["--labels", "s/boxes"]])
def test_labels_in_an_unusual_folder_are_still_found(tmp_path, out, flags, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split, rows in (("train", ROW), ("val", f"{ROW}\n{ROW}01\n{ROW}")):
        sample(tmp_path / "s", f"{split}/a", None)
        put(tmp_path / f"s/boxes/{split}/a.txt", rows)
    put(tmp_path / "s/data.yaml", "train: images/train\nval: images/val\nnames: [a]")
    assert cli("convert", "detection", "s/data.yaml", out, "--duplicates", "keep", *flags).status == 0
    assert (column(out / "train", "boxes"), column(out / "val", "boxes")) == (
        [[BOX]],
        [[BOX, pytest.approx(BOX, abs=0.1)]],
    )


def test_darknets_lists_outrank_a_folder_called_train(tmp_path, out):
    for name in "abcd":
        put(tmp_path / f"s/obj_train_data/{name}.png", noise(0))
        put(tmp_path / f"s/obj_train_data/{name}.txt", ROW)
    put(tmp_path / "s/train.txt", "data/obj_train_data/a.png\ndata/obj_train_data/b.png")
    put(tmp_path / "s/Validation.txt", "data/obj_train_data/c.png")
    assert "no list names 1 labelled image" in convert("detection", tmp_path / "s", out)
    assert names_by_split(out) == {"train": ["a.png", "b.png"], "val": ["c.png"], "other": ["d.png"]}


def test_a_wrapper_with_a_splits_name_merges_no_splits(tmp_path, out):
    for path in ("train/a", "val/b"):
        sample(tmp_path / "s/test_data", path)
    convert("detection", tmp_path / "s", out)
    assert names_by_split(out) == {"train": ["a.png"], "val": ["b.png"]}


def test_each_class_list_applies_to_its_own_folder(tmp_path, out):
    for path, names in {"train/x/a": "cat\ndog", "train/y/b": "dog\nyak", "val/c": "yak\ncat"}.items():
        sample(tmp_path / "s", path)
        put((tmp_path / "s/labels" / path).parent / "classes.txt", names)
    assert convert("detection", tmp_path / "s", out) == ""
    assert [*named_labels(out / "train").values(), *named_labels(out / "val").values()] == [["cat"], ["dog"], ["yak"]]


def test_class_lists_that_differ_are_named(root, out):
    put(root / "classes.txt", "cat")
    put(root / "obj.names", "dog")
    with pytest.raises(packtool.PacktoolError, match=r"classes\.txt, .*obj\.names differ.*--classes"):
        convert("detection", root, out)
    convert("detection", root, out, classes=root / "obj.names")
    assert packtool.Dataset(out).classes == ["dog"] and cli("verify", out, "--source", root).status == 0
    put(root / "a.yaml", "names: [yak]")
    assert "2 class lists" in convert("detection", root, out, overwrite=True)
    put(root / "b.yaml", "names: [emu]")
    with pytest.raises(packtool.PacktoolError, match=r"a\.yaml, b\.yaml\. Name one"):
        convert("detection", root, out, overwrite=True)


@pytest.mark.parametrize("has_list", [True, False])
def test_label_studios_notes_are_not_coco(root, out, has_list):
    put(root / "notes.json", json.dumps({"categories": [{"id": 1, "name": "slab"}, {"id": 0, "name": "tile"}]}))
    if has_list:
        put(root / "classes.txt", "tile\nslab\n")
    assert convert("detection", root, out) == ""
    assert packtool.Dataset(out).classes == ["tile", "slab"] and left_out(out) == {}


def pose_rows(points, step, count=12):
    rng = np.random.default_rng(points)
    for _ in range(count):
        centre, size = rng.uniform(0.3, 0.7, 2), rng.uniform(0.1, 0.5, 2)
        inside = centre + size * rng.uniform(-0.5, 0.5, (points, 2))
        values = np.c_[inside, rng.integers(1, 3, points)][:, :step]
        yield [0, *centre, *size, *values.ravel()], np.r_[centre - size / 2, centre + size / 2]


def outline_rows(points, count=12):
    rng = np.random.default_rng(points)
    for _ in range(count):
        angles = rng.uniform(0, 6) + np.arange(points) * 2 * np.pi / points
        outline = rng.uniform(0.45, 0.55, 2) + rng.uniform(0.05, 0.3, 2) * np.c_[np.cos(angles), np.sin(angles)]
        yield [0, *outline.ravel()], np.r_[outline.min(axis=0), outline.max(axis=0)]


def converted_boxes(root, out, rows, **options):
    rows, boxes = zip(*rows, strict=True)
    sample(root, "a", "\n".join(" ".join(map(str, row)) for row in rows))
    convert("detection", root, out, **options)
    return column(out, "boxes")[0], np.array(boxes) * [64, 48, 64, 48]


@pytest.mark.parametrize("yaml", ["", "names: [a]", "names: [a]\nkpt_shape: {shape}"])
@pytest.mark.parametrize("shape", [[1, 3], [2, 3], [4, 3], [17, 3], [4, 2], [5, 2], [21, 2]])
def test_pose_rows_give_their_own_boxes(tmp_path, out, shape, yaml):
    if yaml:
        put(tmp_path / "s/data.yaml", yaml.format(shape=shape))
    assert np.allclose(*converted_boxes(tmp_path / "s", out, pose_rows(*shape)), atol=1e-3)
    assert left_out(out) == {"objects of which the keypoints are not kept": 12}


@pytest.mark.parametrize("points", [3, 4, 5, 8, 40])
def test_outlines_give_the_box_around_them(tmp_path, out, points):
    assert np.allclose(*converted_boxes(tmp_path / "s", out, outline_rows(points)), atol=1e-3)


def test_rows_that_may_be_either_are_asked_about(tmp_path, out):
    row = [0, 0.5, 0.5, 0.5, 0.25, 0.375, 0.5]
    with pytest.raises(packtool.PacktoolError, match="--yolo-rows"):
        converted_boxes(tmp_path / "s", out, [(row, BOX)], on_error="skip")
    for choice, box in (("keypoints", [0.25, 0.375, 0.75, 0.625]), ("outlines", [0.375, 0.25, 0.5, 0.5])):
        assert np.allclose(*converted_boxes(tmp_path / "s", out, [(row, box)], yolo_rows=choice, overwrite=True))
        assert cli("verify", out, "--source", tmp_path / "s").status == 0


def test_a_set_of_many_bands_is_refused(root, out):
    with pytest.raises(packtool.PacktoolError, match=r"6 bands.*--color all"):
        convert("detection", put(root / "data.yaml", "train: images\nchannels: 6\nnames: [a]"), out)


def test_a_label_files_name_may_differ_in_case_and_in_how_an_accent_is_spelled(tmp_path, out):
    for image, label in (("a", "a"), ("IMG_1", "img_1"), ("cafe\u0301", "caf\xe9")):
        sample(tmp_path / "s", f"train/{image}", None)
        put(tmp_path / f"s/labels/train/{label}.txt", ROW)
    assert convert("detection", put(tmp_path / "s/data.yaml", "train: images/train\nnc: 3"), out) == ""
    assert column(out, "boxes") == [[BOX]] * 3 and len(packtool.Dataset(out).classes) == 3


@pytest.mark.parametrize("folder", ["labels/train", "flat"])
def test_one_label_file_never_serves_two_splits(tmp_path, out, folder):
    for split in ("train", "val"):
        sample(tmp_path / "s", f"{split}/a", None)
    labels = put(tmp_path / "s" / folder / "a.txt", ROW).parent
    with pytest.raises(packtool.PacktoolError, match="a could be"):
        convert("detection", put(tmp_path / "s/data.yaml", "train: images/train\nval: images/val"), out, labels=labels)


def test_an_angle_after_a_box_stops(root, out):
    sample(root, "north/n", f"{ROW} 45")
    assert "If it is an angle" in refusal("detection", root, out)


def test_another_programs_notes_are_counted(root, out):
    put(root / "notes.json", '{"todo": []}')
    convert("detection", root, out)
    assert left_out(out) == {".json file": 1}
