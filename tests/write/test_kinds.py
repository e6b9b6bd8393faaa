"""Whatever belongs to an image's pixels moves with them, in the converter and in the Reader."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import packtool
from packtool import RandomCrop, RandomResizedCrop, Reader
from tests.making import ROOT, cli, column, convert, encoded, noise

pytestmark = pytest.mark.filterwarnings("error::packtool.PacktoolWarning", "ignore:The first mask is")
CORNER, CENTRE = [0, 0, 4, 4], [15, 15, 25, 25]


@pytest.mark.parametrize("cropped_by", ["Writer", "Reader"])
def test_a_value_for_each_object_goes_with_its_box(out, cropped_by):
    with packtool.Writer(out, **({"crop": 20} if cropped_by == "Writer" else {})) as writer:
        writer.add(
            noise(0, 40, 40), [1, 2], boxes=[CORNER, CENTRE], area=[16, 100], score=[[1, 2], [3, 4]], size=[8, 9]
        )
        writer.add(noise(1, 40, 40), [3], boxes=[CENTRE], area=[100], score=[[5, 6]], size=[6, 7])
    boxes, area, score, size = next(iter(Reader(out, 2, crop=20, fields=["boxes", "area", "score", "size"])))
    assert [each.tolist() for each in boxes] == [[[5, 5, 15, 15]]] * 2 and size.tolist() == [[8, 9], [6, 7]]
    assert [each.tolist() for each in (*area, *score)] == [[100], [100], [[3, 4]], [[5, 6]]]


def test_a_list_that_may_be_as_long_as_the_boxes_by_chance_stops_until_its_kind_is_stated(tmp_path):
    def write(name, **options):
        with packtool.Writer(tmp_path / name, crop=20, **options) as writer:
            writer.add(noise(0, 40, 40), boxes=[CORNER, CENTRE], size=[8, 9])
        return column(tmp_path / name, "size")

    with pytest.raises(packtool.PacktoolError, match=r"kinds=\{'size'"):
        write("doubted")
    assert write("plain", kinds={"size": "plain"}) == [[8, 9]]
    assert write("objects", kinds={"size": "per_object"}) == [[9]]


def test_a_list_that_fits_only_the_boxes_that_are_left_stays_plain(out):
    with packtool.Writer(out, crop=30) as writer:
        writer.add(noise(0, 40, 40), boxes=[CORNER, [5, 5, 8, 8], CENTRE], size=[8, 9])
    assert next(iter(Reader(out, 1, crop=12, fields=["size"])))[0].tolist() == [[8, 9]]


@settings(max_examples=60)
@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 70), st.integers(1, 70))
def test_a_resized_mask_is_pillows_nearest(tmp_path, height, width, new_height, new_width):
    mask = np.arange(height * width, dtype=np.int32).reshape(height, width)
    with packtool.Writer(
        tmp_path / "out", size=(new_height, new_width), kinds={"mask": "mask"}, overwrite=True
    ) as writer:
        writer.add(noise(0, height, width)[:, :, 0], mask=mask)
    expected = Image.fromarray(mask).resize((new_width, new_height), Image.Resampling.NEAREST)
    assert column(tmp_path / "out", "mask") == [np.asarray(expected).tolist()]


def drawn(seed):
    """A white square on black, with each kind of field that describes it."""
    left, top = 8 + 5 * (seed % 5), 6 + 3 * (seed % 4)
    mask = np.zeros((40 + seed % 3, 60), np.uint8)
    mask[top : top + 16, left : left + 16] = 1
    objects = {
        "boxes": [[left, top, left + 16, top + 16]],
        "masks": mask[None] > 0,
        "keypoints": [[[left + 8, top + 8, 2]]],
    }
    return mask * 255, {"mask": mask, "depth": mask[None] * 0.5, **objects}


@pytest.mark.parametrize("options", [{}, {"resize": 70}, {"size": (90, 64), "fit": "pad"}, {"resize": 50, "crop": 48}])
@pytest.mark.parametrize("crop", [None, 36, RandomCrop(40, padding=9), RandomResizedCrop((50, 44), scale=(0.1, 1))])
def test_every_kind_stays_on_a_drawn_object(out, options, crop):
    with packtool.Writer(out, kinds={"depth": "mask", "keypoints": "points"}, **options) as writer:
        for image, fields in map(drawn, range(20)):
            writer.add(image, **fields)
    names = ["image", "mask", "depth", "masks", "boxes", "keypoints"]
    for batch in Reader(out, 8, crop=crop, flip=True, dtype="uint8", fields=names):
        for image, mask, depth, masks, boxes, points in zip(*batch, strict=True):
            assert (mask[image[0] == 255] == 1).all() and (mask[image[0] == 0] != 1).all()
            assert np.array_equal(depth[0] == 0.5, mask == 1) and len(masks) == len(boxes) == len(points)
            assert (mask.dtype, masks.dtype) == (np.uint8, bool) and np.array_equal(masks.any(axis=0), mask == 1)
            if masks.any():
                rows, columns = np.nonzero(masks[0])
                assert np.allclose(boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=4)
                x, y, visibility = points[0, 0]
                is_inside = 0 <= x < mask.shape[1] and 0 <= y < mask.shape[0]
                assert visibility == 2 and (not is_inside or mask[int(y), int(x)] == 1)


def test_padding_is_the_ignore_index_and_masks_of_one_size_are_one_array(out):
    with packtool.Writer(out) as writer:
        for side in (4, 6):
            writer.add(noise(0, side, side + 1), mask=np.ones((side, side + 1), np.int64))
    (masks,) = next(iter(Reader(out, 2, crop=RandomCrop((6, 7), padding=1), fields=["mask"])))
    assert masks.shape == (2, 6, 7) and sorted(masks[0].ravel()) == [1] * 20 + [255] * 22


def test_a_mask_turns_with_its_image(out):
    picture, mask = Image.fromarray(noise(0, 6, 9)), noise(0, 6, 9)[:, :, 0]
    picture.getexif()[0x0112] = 6
    with packtool.Writer(out, exif="apply") as writer:
        writer.add(encoded(picture, exif=picture.getexif()), mask=mask)
    assert column(out, "mask") == [np.asarray(ImageOps.exif_transpose(picture))[:, :, 0].tolist()]


def test_a_mask_that_has_the_stored_size_already_is_kept(out):
    with packtool.Writer(out, size=(6, 8)) as writer:
        writer.add(noise(0, 12, 16), mask=(mask := noise(1, 6, 8)[:, :, 0]))
    assert column(out, "mask") == [mask.tolist()]


@pytest.mark.parametrize(
    "field", [{"depth": np.ones((12, 16))}, {"mask": np.ones((3, 4))}, {"keypoints": [[1, 2]]}, {"bbox": [1, 2, 3, 4]}]
)
def test_a_field_that_seems_to_be_left_behind_is_read_only_where_nothing_moves(tmp_path, field):
    (name,) = field
    with (
        pytest.raises(packtool.PacktoolError, match=f"{name} would not be resized"),
        packtool.Writer(tmp_path / "a", size=7) as writer,
    ):
        writer.add(noise(0), **field)
    with packtool.Writer(tmp_path / "b") as writer:
        writer.add(noise(0), **field)
    with pytest.raises(packtool.PacktoolError, match=f"{name} seems to lie on its image.*kinds="):
        Reader(tmp_path / "b", 1, flip=True, fields=["image", name])
    assert np.array_equal(next(iter(Reader(tmp_path / "b", 1, fields=[name])))[0][0], field[name])


@pytest.mark.parametrize(
    ("kinds", "fields", "message"),
    [
        ({"depth": "picture"}, {}, "must be one of plain"),
        (["depth"], {}, "kinds must give"),
        ({"dpeth": "mask"}, {"depth": np.ones((12, 16))}, "first sample lacks"),
        ({"depth": "mask"}, {"depth": np.ones((16, 12))}, r"size \(12, 16\) .* shape \(16, 12\). The kind mask"),
        ({"area": "per_object"}, {"area": [1]}, "a row for each box"),
        ({"area": "per_object"}, {"area": [1, 2], "boxes": [CORNER]}, "a row for each box"),
        ({"note": "points"}, {"note": "text"}, "The kind points"),
        ({"keypoints": "points"}, {"keypoints": np.ones((1, 51))}, "N x 17 x 3"),
        ({"boxes": "plain"}, {"boxes": [CORNER]}, "always of the kind boxes"),
    ],
)
def test_a_wrong_kind_is_named_and_leaves_nothing(out, kinds, fields, message):
    with pytest.raises(packtool.PacktoolError, match=message), packtool.Writer(out, kinds=kinds) as writer:
        writer.add(noise(0), **fields)
    assert not out.exists()


def test_kinds_survive_an_export_and_verify_checks_them_against_pillow(tmp_path, out):
    with packtool.Writer(tmp_path / "first", kinds={"depth": "mask", "keypoints": "points"}) as writer:
        for image, fields in map(drawn, range(6)):
            writer.add(image, **fields, area=[256])
    assert cli("export", "hdf5", tmp_path / "first", tmp_path / "a.h5").status == 0
    convert("hdf5", tmp_path / "a.h5", out, resize=90, crop=24)
    found = {name: field["kind"] for name, field in json.loads(cli("inspect", out, "--json").out)["fields"].items()}
    assert [found[name] for name in ("mask", "depth", "masks", "keypoints", "area", "name")] == [
        "mask", "mask", "object_masks", "points", "per_object", "plain"
    ]  # fmt: skip
    assert {len(each) for each in column(out, "area")} == {0, 1}
    assert cli("verify", out, "--source", tmp_path / "a.h5", "--quiet")[::2] == (0, "")


def test_a_version_2_pack_opens_whole():
    pack = ROOT / "tests/packs/version-2/kinds"
    assert cli("verify", pack).status == 0 and column(pack, "size") == [[4, 6]]
    image, depth, points = next(iter(Reader(pack, 1, crop=2, dtype="uint8", fields=["image", "depth", "points"])))
    assert image[0, 0].tolist() == depth[0].tolist() == [[8, 9], [14, 15]] and points[0].tolist() == [[[1, 1]]]


def test_a_masks_path_as_text_is_refused(out):
    with pytest.raises(packtool.PacktoolError, match="pathlib"), packtool.Writer(out) as writer:
        writer.add(noise(0), mask="a.png")


def test_masks_with_a_channel_axis_are_one_array_after_a_crop_and_go_with_lone_boxes(tmp_path):
    for name, more in {"plain": {}, "boxed": {"boxes": [CORNER]}}.items():
        with packtool.Writer(tmp_path / name) as writer:
            for side in (9, 12):
                writer.add(noise(0, side, side), mask=np.ones((1, side, side), np.uint8), **more)
    assert next(iter(Reader(tmp_path / "plain", 2, seed=0, crop=8, fields=["mask"])))[0].shape == (2, 1, 8, 8)
    masks, boxes = next(iter(Reader(tmp_path / "boxed", 2, crop=8, fields=["mask", "boxes"])))
    assert [each.shape for each in masks] == [(len(each), 8, 8) for each in boxes]
