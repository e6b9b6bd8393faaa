"""Boxes, polygons and masks stay on the pixels that they mark."""

import numpy as np
import pytest

import packtool
from packtool import PacktoolError, Reader
from packtool import augment as A

BOX = 14, 8, 30, 22
GEOMETRY = [
    [A.RandomRotation(180, expand=True), A.Resize((50, 50))],
    [A.RandomResizedCrop(48, (0.5, 1)), A.RandomHorizontalFlip(), A.RandAugment(3, 15)],
    [A.RandomAffine(30, (0.1, 0.1), (0.8, 1.3), 10, "bilinear"), A.RandomCrop(40, 4), A.RandomHorizontalFlip()],
    [A.RandomVerticalFlip(), A.RandomRotate90(), A.Pad(3), A.CenterCrop(44)],
    [A.Resize((60, 60)), A.TimmRandAugment(ops=["Rotate", "ShearX", "ShearY", "TranslateXRel"], fill=0, magnitude=4)],
]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """One bright box on black, a mask of it, and its corners. The second box lies in a corner of the image."""
    out, mask = tmp_path_factory.mktemp("marked"), np.zeros((40, 46), np.uint8)
    left, top, right, bottom = BOX
    mask[top:bottom, left:right] = 1
    corners = np.float32([[[left, top], [right, top], [right, bottom], [left, bottom]], [[0, 0]] * 4])
    with packtool.Writer(out, kinds={"mask": "mask"}) as writer:
        writer.add(mask[:, :, None] * 255, [4, 5], boxes=np.float32([BOX, (0, 0, 2, 2)]), polygons=corners, mask=mask)
    return out


def read(pack, **options):
    fields = ["image", "boxes", "label", "polygons", "mask"]
    return next(iter(Reader(pack, 60, indices=[0] * 60, fields=fields, dtype="uint8", layout="NHWC", **options)))


def is_inside(polygon, size):
    y, x = np.indices(size) + 0.5
    edges = zip(polygon, np.roll(polygon, 1, axis=0), strict=True)
    sides = np.array([(x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) for (x0, y0), (x1, y1) in edges])
    return (sides > 0).all(axis=0) | (sides < 0).all(axis=0)


@pytest.mark.parametrize("steps", GEOMETRY)
def test_fields_follow_every_step_that_moves_pixels(marked, steps):
    keeps_colors = not any(isinstance(step, A.RandAugment) for step in steps)
    batch = read(marked, augment=steps)
    assert isinstance(batch[4], np.ndarray) and isinstance(batch[1], list)
    seen = 0
    for image, boxes, labels, polygons, mask in zip(*batch, strict=True):
        assert len(boxes) == len(labels) == len(polygons) and (boxes >= 0).all() and (boxes <= len(image)).all()
        if (mask == 1).sum() > 20:
            seen += 1
            rows, columns = np.nonzero(mask == 1)
            if keeps_colors:
                assert np.allclose(
                    np.argwhere(image[:, :, 0] > 127).mean(axis=0), [rows.mean(), columns.mean()], atol=1.05
                )
            assert labels[0] == 4 and is_inside(polygons[0], mask.shape)[mask == 1].mean() > 0.85
            assert (
                boxes[0] * (1, 1, -1, -1) <= np.array([columns.min(), rows.min(), -columns.max(), -rows.max()]) + 1.5
            ).all()
    assert seen > 45


def test_boxes_move_as_torchvisions_do_and_one_that_leaves_is_dropped(marked):
    v2, tv_tensors = (pytest.importorskip(f"torchvision.{name}") for name in ("transforms.v2", "tv_tensors"))
    given = tv_tensors.BoundingBoxes(np.float32([BOX]), format="XYXY", canvas_size=(40, 46))
    for step in v2.RandomRotation((40, 40)), v2.RandomAffine((-25, -25), scale=(1.3, 1.3), shear=(9, 9)):
        _, boxes, labels, *_ = read(marked, augment=step)
        assert labels[0].tolist() == [4] and np.allclose(boxes[0], step(given), atol=1e-3)


def test_with_views_each_field_that_moves_has_a_value_for_each_view(marked):
    _, boxes, labels, _, masks = read(marked, views=[[], [A.RandomHorizontalFlip(1), A.CenterCrop(36)]])
    assert [each[0][0].tolist() for each in boxes] == [list(BOX), [11, 6, 27, 20]]
    assert [each[0].tolist() for each in labels] == [[4, 5], [4]]
    assert [each.shape for each in masks] == [(60, 40, 46), (60, 36, 36)]


def test_a_step_that_fields_cannot_follow_is_refused(marked):
    with pytest.raises(PacktoolError, match=r"boxes can't follow Python.*moves_pixels=False"):
        read(marked, augment=A.Python(lambda image, rng: image))
    with pytest.raises(PacktoolError, match="CutMix needs one label for each image"):
        read(marked, augment=A.CutMix())
    images, boxes, *_ = read(marked, augment=A.Python(lambda image, rng: ~image, moves_pixels=False))
    assert images[0, 0, 0] == 255 and boxes[0][0].tolist() == list(BOX)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_a_mask_is_mirrored_with_its_image(marked, mode):
    images, boxes, *_, masks = read(marked, augment=A.Pad((20, 15), padding_mode=mode))
    assert np.array_equal(masks[0] * 255, images[0, :, :, 0]) and boxes[0][0].tolist() == [34, 23, 50, 37]
