"""--with keypoints, from COCO and YOLO."""

import numpy as np
import pytest
import tifffile

import packtool
from packtool.augment import RandomHorizontalFlip
from packtool.sources.formats.detection.keypoints import partners_by_name
from tests.making import column, convert, left_out, noise, put
from tests.sources.drawn_objects import WIDTH, with_first, write_coco
from tests.sources.making import refusal

FIRST = [[6, 12, 2], [6, 28, 1], [18, 28, 2]]


def flipped(pack):
    """The first image's."""
    return next(iter(packtool.Reader(pack, 1, augment=[RandomHorizontalFlip(1)], fields=["image", "keypoints"])))[1][0]


def mirrored(points, order, width=WIDTH):
    return [
        [width - x, y, visibility] if visibility else [0, 0, 0] for x, y, visibility in (points[at] for at in order)
    ]


@pytest.mark.parametrize(
    ("names", "partners"),
    [
        ("nose left_eye right_eye right_ear left_ear", [0, 2, 1, 4, 3]),
        ("L_Eye R_Eye L_F_Paw L_B_Paw R_F_Paw R_B_Paw", [1, 0, 4, 5, 2, 3]),
        ("leftHip rightHip Neck", [1, 0, 2]),
        ("lsho rsho LKnee RKnee ankleL ankleR", [1, 0, 3, 2, 5, 4]),
        ("top-left top-right bottom-right bottom-left", [1, 0, 3, 2]),
        ("left_eye_left left_eye_right right_eye_left right_eye_right", [3, 2, 1, 0]),
        ("left_hand tail", []),
        ("1 2 3", []),
    ],
)
def test_names_tell_the_partners(names, partners):
    assert partners_by_name(names.split()) == partners


def test_the_real_keypoints_and_their_mirror_image(data, out):
    truth = pytest.importorskip("pycocotools.coco").COCO(data / "coco-keypoints/mmpose/test_coco.json")
    assert convert("detection", data / "coco-keypoints/mmpose", out, with_="keypoints") == ""
    order = [0, *(at + 1 if at % 2 else at - 1 for at in range(1, 17))]
    fields = ["image", "image_id", "keypoints"]
    reader = packtool.Reader(out, 1, crop=None, augment=[RandomHorizontalFlip(1)], fields=fields)
    for (_, (image_id,), (points,)), stored in zip(reader, column(out, "keypoints"), strict=True):
        expected = [np.reshape(each["keypoints"], (17, 3)).tolist() for each in truth.imgToAnns[int(image_id)]]
        assert stored == expected
        assert points.tolist() == [mirrored(each, order, truth.imgs[int(image_id)]["width"]) for each in expected]


def test_without_partners_a_flip_is_warned_of_and_the_option_settles_it(tmp_path, out):
    def unnamed(content):
        content["categories"] = [{"id": each["id"], "name": each["name"]} for each in content["categories"]]

    source = write_coco(tmp_path / "s", change=unnamed)
    assert "Pass --flip-idx" in convert("detection", source, out, with_="keypoints")
    assert convert("detection", source, out, with_="keypoints", flip_idx="2,1,0", overwrite=True) == ""
    assert flipped(out)[0].tolist() == mirrored(FIRST, [2, 1, 0])
    assert "has 3 keypoints" in refusal("detection", source, tmp_path / "no", with_="keypoints", flip_idx="1,0")


def test_categories_with_fewer_points_are_padded_and_keep_their_own_partners(tmp_path, out):
    def change(content):
        content["categories"][1]["keypoints"] = ["l", "r"]
        for each in content["annotations"][1::3]:
            each["keypoints"] = each["keypoints"][:6]
        del content["annotations"][2]["keypoints"]

    assert convert("detection", write_coco(tmp_path / "s", change=change), out, with_="keypoints") == ""
    cat = [[41, 21, 2], [41, 37, 1], [0, 0, 0]]
    assert column(out, "keypoints")[0] == [FIRST, cat, [[0, 0, 0]] * 3]
    assert flipped(out)[:2].tolist() == [mirrored(FIRST, [0, 2, 1]), mirrored(cat, [1, 0, 2])]


@pytest.mark.parametrize(
    ("written", "points"),
    [
        (FIRST, FIRST),
        ([6, 12, 0, 0, 18, 28], [FIRST[0], [0, 0, 0], FIRST[2]]),
        ([6, 12, 2, None, None, 2, 18, 28, -1], [FIRST[0], [0, 0, 0], [0, 0, 0]]),
        ([6, 12, 2, 9, 9, 0, 500, 28, 2], [FIRST[0], [0, 0, 0], [0, 0, 0]]),
    ],
)
def test_other_spellings_and_points_that_are_not_there(tmp_path, out, written, points):
    convert("detection", write_coco(tmp_path / "s", change=with_first(keypoints=written)), out, with_="keypoints")
    assert column(out, "keypoints")[0][0] == points
    assert left_out(out).get("keypoint outside the image or the crop, now invisible", 0) == (500 in written)


@pytest.mark.parametrize("written", [[1, 2, 2, 1], "1,2,2", {"nose": [1, 2]}, [[1, 2, 2], [1]]])
def test_bad_keypoints_are_named(tmp_path, out, written):
    source = write_coco(tmp_path / "s", change=with_first(keypoints=written))
    assert "annotations[0].keypoints: it " in refusal("detection", source, out, with_="keypoints")


def test_an_object_of_points_alone_gets_the_box_around_them(tmp_path, out):
    source = write_coco(tmp_path / "s", change=with_first(bbox=[], segmentation=[]))
    convert("detection", source, out, with_="keypoints")
    assert column(out, "boxes")[0][0] == [5.5, 11.5, 18.5, 28.5]


@pytest.mark.parametrize("named", ["", "val2017"])
def test_cocos_file_of_keypoints_is_used_when_they_are_asked_for(tmp_path, out, named):
    def without_points(content):
        content["annotations"] = [each | {"keypoints": []} for each in content["annotations"][:2]]

    for split in ("train2017", "val2017"):
        write_coco(tmp_path / "s", split, without_points)
        write_coco(tmp_path / "s", split, task="person_keypoints")
    for kept, objects in (("masks", 2), ("masks,keypoints", 3)):
        convert("detection", tmp_path / "s" / named, out, with_=kept, overwrite=True)
        assert len(column(out if named else out / "val", "masks")[0]) == objects


def yolo(root, row, yaml=None):
    for name in ("train/a", "train/background", "val/b"):
        put(root / f"images/{name}.png", noise(0, 48, 64))
    put(root / "labels/train/a.txt", f"0 0.5 0.5 0.9 0.9 {row}\n")
    put(root / "labels/val/b.txt", "")
    if yaml is not None:
        put(root / "data.yaml", f"train: images/train\nval: images/val\nnames: [cat]\n{yaml}")
    return root


@pytest.mark.parametrize(
    ("row", "yaml", "flip_idx"),
    [
        ("0.25 0.5 2 0.5 0.25 2 0 0 0", "kpt_shape: [3, 3]\nflip_idx: [1, 0, 2]", None),
        ("0.25 0.5 2 0.5 0.25 2 0 0 0 0.87", "kpt_shape: [3, 3]\nflip_idx: [1, 0, 2]", None),
        ("0.25 0.5 0.5 0.25 -1 -1", "kpt_shape: [3, 2]\nflip_idx: [1, 0, 2]", None),
        ("0.25 0.5 0.5 0.25 0 0", "kpt_shape: [3, 2]\nflip_idx: [0, 0]", "1,0,2"),
        ("0.25 0.5 2 0.5 0.25 2 0 0 0", None, "1,0,2"),
        ("0.25 0.5 0.5 0.25 0 0", None, "1,0,2"),
    ],
)
def test_yolos_pose_rows(tmp_path, out, row, yaml, flip_idx):
    options = {"flip_idx": flip_idx} | ({} if yaml else {"yolo_rows": "keypoints"})
    assert "flip" not in convert("detection", yolo(tmp_path / "s", row, yaml), out, with_="keypoints", **options)
    points = [[16, 24, 2], [32, 12, 2], [0, 0, 0]]
    assert column(out / "train", "keypoints") == [[points], []]
    assert flipped(out / "train").tolist() == [mirrored(points, [1, 0, 2], 64)]
    assert packtool.Dataset(out / "val", ["keypoints"])[0][0].shape == (0, 3, 3)


@pytest.mark.filterwarnings("ignore:.*without a label file")
def test_yolos_faults(tmp_path, out):
    row, source = "0.25 0.5 2 0.5 0.25 2", tmp_path / "s"
    assert "key flip_idx" in refusal("detection", yolo(source, row, "flip_idx: [0, 0]"), out, with_="keypoints")
    assert "like pixels" in refusal("detection", yolo(source, "16 24 2", "kpt_shape: [1, 3]"), out, with_="keypoints")
    assert "--flip-idx" in convert("detection", yolo(source, row, "kpt_shape: [2, 3]"), out, with_="keypoints")


def test_a_yolo_set_of_many_bands(tmp_path, out):
    bands = noise(0, 48, 64, 6)
    put(tmp_path / "s/labels/train/a.txt", "0 0.5 0.5 0.5 0.5")
    put(tmp_path / "s/data.yaml", "train: images/train\nnames: [cat]\nchannels: 6")
    (tmp_path / "s/images/train").mkdir(parents=True)
    tifffile.imwrite(tmp_path / "s/images/train/a.tiff", bands.transpose(2, 0, 1), photometric="minisblack")
    assert "--color all" in refusal("detection", tmp_path / "s", out)
    convert("detection", tmp_path / "s", out, color="all")
    assert np.array_equal(column(out, "image"), [bands]) and column(out, "boxes") == [[[16, 12, 48, 36]]]
