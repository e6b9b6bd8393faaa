"""--with masks. pycocotools says what a mask is."""

import base64
import json
import pickle
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import packtool
from packtool.sources.opening import open_splits
from packtool.sources.options import SourceOptions
from packtool.storage.paths import place_of
from scripts.sample import write_rec
from tests.making import cli, column, convert, encoded, left_out, noise, put
from tests.sources.drawn_objects import HEIGHT, WIDTH, coco_set, with_first, write_coco
from tests.sources.making import refusal

coco_masks = pytest.importorskip("pycocotools.mask")
COCO = pytest.importorskip("pycocotools.coco").COCO
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def masks_of(pack):
    return [masks for (masks,) in packtool.Dataset(pack, ["masks"])]


def assert_as_pycocotools_draws(pack, file):
    truth, compared = COCO(file), 0
    for image_id, masks in packtool.Dataset(pack, ["image_id", "masks"]):
        expected = [truth.annToMask(each) for each in truth.imgToAnns[int(image_id)]]
        assert masks.dtype == np.uint8 and len(masks) == len(expected) and all(map(np.array_equal, masks, expected))
        compared += len(masks)
    assert compared == len(truth.anns)


@pytest.mark.parametrize("folder", ["coco-instances/tiny-coco", "coco-keypoints/mmpose"])
def test_the_real_masks(data, out, folder):
    assert convert("detection", data / folder, out, with_="masks") == ""
    assert_as_pycocotools_draws(out, next((data / folder).glob("*.json")))
    assert "objects of which the mask is not kept" not in left_out(out)


@pytest.mark.parametrize("form", ["polygons", "packed runs", "runs"])
def test_random_masks_in_each_form(tmp_path, out, form):
    rng = np.random.default_rng(0)

    def change(content):
        content["annotations"] = [content["annotations"][at % 9] | {"id": at} for at in range(150)]
        for each in content["annotations"]:  # tenths are the ties of its rounding, and some points are outside
            pieces = [
                rng.uniform(-20, 110, 2 * rng.integers(3, 9)).round(1).tolist() for _ in range(rng.integers(1, 4))
            ]
            packed = coco_masks.merge(coco_masks.frPyObjects(pieces, HEIGHT, WIDTH))
            changes = np.flatnonzero(np.diff(coco_masks.decode(packed).ravel("F"), prepend=0))
            runs = np.diff(changes, prepend=0, append=HEIGHT * WIDTH).tolist()
            counts = runs if form == "runs" else packed["counts"].decode()
            each["segmentation"] = pieces if form == "polygons" else packed | {"counts": counts}

    file = write_coco(tmp_path / "s", change=change)
    convert("detection", tmp_path / "s", out, with_="masks")
    assert_as_pycocotools_draws(out, file)


@pytest.mark.parametrize(
    "spelled",
    [
        lambda flat: flat,
        lambda flat: np.reshape(flat, (-1, 2)).tolist(),
        lambda flat: [np.reshape(flat, (-1, 2)).tolist()],
        lambda flat: [[1, 1, 50, 50], [], list(map(str, flat))],
    ],
)
def test_other_spellings_of_a_polygon(tmp_path, out, spelled):
    images, content = coco_set()
    write_coco(tmp_path / "s", change=with_first(segmentation=spelled(content["annotations"][0]["segmentation"][0])))
    assert convert("detection", tmp_path / "s", out, with_="masks") == ""
    assert np.array_equal(masks_of(out)[0][0] * 255, images["0.png"][..., 0])


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ([[0, 0, 9, 9, 1e12, 0]], "annotations[0].segmentation: its polygon has the coordinate 1e+12"),
        ([[0, 0, 9, 9, float("nan"), 0]], "the coordinate nan"),
        ([[0, 0, 9e6, 9, 0, 9e6]], "the mask of its object 1 has an outline of"),
        ([[0, 0, 9, 9, 0, 9, 1]], "it should be a list of polygons"),
        ("mask.png", "it should be a list of polygons"),
        (7, "it should be a list of polygons"),
        ({"size": [WIDTH, HEIGHT], "counts": [5, 5755]}, "is an RLE of 60 x 96, and the image is 96 x 60"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 2**30]}, "do not add up to its 5,760 pixels"),
        ({"size": [HEIGHT, WIDTH], "counts": [5765, -5]}, "whole numbers"),
        ({"size": [HEIGHT, WIDTH], "counts": "b'5é'"}, "counts that are no RLE"),
        ({"counts": [5, 5755]}, "with a size [height, width]"),
    ],
)
def test_a_bad_mask_costs_its_image_only_if_masks_are_kept(tmp_path, out, mask, cause):
    source = write_coco(tmp_path / "s", change=with_first(segmentation=mask))
    assert cause in refusal("detection", source, out, with_="masks")
    convert("detection", source, out, with_="masks", on_error="skip", overwrite=True)
    assert column(out, "image_id") == [107, 114]
    convert("detection", source, out, overwrite=True)
    assert len(packtool.Dataset(out)) == 3


@pytest.mark.parametrize("nothing", [[], None, [[]], [[1, 1, 5, 5]]])
def test_an_object_without_a_mask_is_named(tmp_path, out, nothing):
    source = write_coco(tmp_path / "s", change=with_first(segmentation=nothing))
    assert "1 of 9 objects without a mask, in val2017/0.png" in refusal("detection", source, out, with_="masks")
    convert("detection", source, out, with_="masks", infer="none")
    assert masks_of(out)[0].any(axis=(1, 2)).tolist() == [False, True, True]


def test_what_is_left_out_names_the_option(tmp_path, out):
    said = cli("convert", write_coco(tmp_path / "s"), out).out
    assert "--with masks" in said and "--with keypoints" in said
    assert "--with" not in cli("convert", tmp_path / "s", out, "--with", "masks,keypoints", "--overwrite").out


@pytest.mark.parametrize("what", ["masks", "keypoints"])
def test_asking_for_what_the_labels_lack(tmp_path, out, what):
    def only_boxes(content):
        for each in content["annotations"]:
            each.update(segmentation=[], keypoints=[0] * 9)

    write_rec(tmp_path / "a.rec", [([2, 5, 0, 0, 0, 1, 1], encoded(noise(0)))])
    for source in (write_coco(tmp_path / "s", change=only_boxes), tmp_path / "a.rec"):
        assert f"--with {what} finds none" in refusal("detection", source, out, with_=what)


def test_only_polygons_need_the_extra(tmp_path, out, monkeypatch):
    def as_runs(content):
        for each in content["annotations"]:
            each["segmentation"] = {"size": [HEIGHT, WIDTH], "counts": [HEIGHT, HEIGHT * (WIDTH - 1)]}

    monkeypatch.setitem(sys.modules, "pycocotools", None)
    assert "coco extra" in refusal("detection", write_coco(tmp_path / "s"), out, with_="masks")
    convert("detection", write_coco(tmp_path / "s", change=as_runs), out, with_="masks", overwrite=True)
    assert masks_of(out)[0][0, 0, :3].tolist() == [0, 1, 1]


def test_an_object_that_is_cropped_away_takes_all_that_is_its(tmp_path, out):
    source = write_coco(tmp_path / "s", change=with_first(iscrowd=1))
    convert("detection", source, out, with_="masks,keypoints", crop=40)
    image, boxes, labels, flags, masks, points = packtool.Dataset(
        out, ["image", "boxes", "label", "flags", "masks", "keypoints"]
    )[0]
    assert (boxes.tolist(), labels.tolist(), flags.tolist()) == ([[9, 7, 29, 31]], [0], [False])
    assert np.array_equal(masks * 255, [image[..., 1]]) and points.tolist() == [[[13, 11, 2], [13, 27, 1], [25, 27, 2]]]


@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_masks_and_points_follow_an_exif_turn(tmp_path, out, orientation, exif):
    source, tags = write_coco(tmp_path / "s"), Image.Exif()
    for name, upright in coco_set()[0].items():
        stored = Image.fromarray(upright)
        stored.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
        tags[0x0112] = orientation
        ImageOps.exif_transpose(stored).save(tmp_path / "s/val2017" / name, exif=tags)
    convert("detection", source, out, with_="masks,keypoints", exif=exif)
    is_mirrored = exif == "ignore" and orientation in (2, 4, 5, 7)
    for image, masks, points in packtool.Dataset(out, ["image", "masks", "keypoints"]):
        assert np.array_equal(masks * 255, image.transpose(2, 0, 1))
        assert all(mask[int(y), int(x)] for mask, own in zip(masks, points, strict=True) for x, y, _ in own)
        assert points[..., 2].tolist() == [[2, 2, 1] if is_mirrored else [2, 1, 2]] * 3


def test_the_source_pickles_and_its_stamps_follow_masks_and_points(tmp_path):
    file, stamps = write_coco(tmp_path / "s"), set()
    for keys in ({}, {}, {"segmentation": [[0, 0, 9, 9, 0, 9]]}, {"keypoints": [5, 9, 2] * 3}):
        content = coco_set()[1]
        with_first(**keys)(content)
        put(file, json.dumps(content))
        source = open_splits("detection", place_of(file), SourceOptions(with_="masks,keypoints"))[0][""]
        stamps.add(tuple(pickle.loads(pickle.dumps(source)).samples.stamps([0])))
    assert len(stamps) == 3


def test_yolos_outlines(tmp_path, out):
    images, content = coco_set(1)
    outlines = [np.reshape(each["segmentation"], (-1, 2)) / (WIDTH, HEIGHT) for each in content["annotations"]]
    put(tmp_path / "s/labels/train/a.txt", "\n".join(" ".join(map(str, [0, *each.ravel()])) for each in outlines))
    put(tmp_path / "s/labels/val/b.txt", "0 0.5 0.5 0.5 0.5")
    for name in ("train/a", "train/background", "val/b"):
        put(tmp_path / f"s/images/{name}.png", images["0.png"])
    put(tmp_path / "s/data.yaml", "train: images/train\nval: images/val\nnames: [cat]")
    assert "1 of 4 objects without a mask" in convert("detection", tmp_path / "s", out, with_="masks", infer="none")
    outlined, background = masks_of(out / "train")
    assert np.array_equal(outlined * 255, images["0.png"].transpose(2, 0, 1)) and background.shape == (0, HEIGHT, WIDTH)
    assert masks_of(out / "val")[0].shape == (1, HEIGHT, WIDTH) and not left_out(out / "train")


def test_cvats_and_labelmes_shapes(tmp_path):
    patch, expected = np.array([[0, 1, 1], [1, 0, 0]], np.uint8), np.zeros((3, 48, 64), np.uint8)
    expected[0, 2:10, 4:20] = 1
    expected[1, 46:48, 62:64] = patch[:, :2]
    y, x = np.indices((48, 64)) + 0.5
    expected[2] = np.hypot(x - 30, y - 25) < 10
    cvat = """<annotations><image name="a.png"><polygon label="a" points="4,2;20,2;20,10;4,10"/>
    <mask label="a" rle="1, 3, 2" left="62" top="46" width="3" height="2"/>
    <ellipse label="a" cx="30" cy="25" rx="10" ry="10" rotation="30"/></image></annotations>"""
    labelme = [
        {"points": [[4, 2], [9, 2], [9, 10], [4, 10]], "group_id": 1},
        {"points": [[9, 2], [20, 2], [20, 10], [9, 10]], "group_id": 1},
        {"shape_type": "mask", "points": [[62, 46], [64, 47]], "mask": base64.b64encode(encoded(patch)).decode()},
        {"shape_type": "circle", "points": [[30, 25], [36, 33]]},
    ]
    labels = {"annotations.xml": cvat, "a.json": json.dumps({"shapes": [{"label": "a"} | each for each in labelme]})}
    for name, text in labels.items():
        source, out = tmp_path / f"with {name}", tmp_path / f"from {name}"
        put(source / "a.png", noise(0, 48, 64))
        put(source / name, text)
        assert convert("detection", source, out, with_="masks") == ""
        wrong = (masks_of(out)[0] != expected).sum(axis=(1, 2))
        assert wrong[0] == wrong[1] == 0 and wrong[2] < 16  # of the circle's 316 pixels
        assert "Export the labels as one of those" in refusal("detection", source, tmp_path / "no", with_="keypoints")
