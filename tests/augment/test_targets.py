"""Class masks, objects' masks, boxes and keypoints stay on a drawn object through any chain of steps."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import packtool
from packtool import PacktoolError, Reader
from packtool import augment as A
from tests.augment.making import PLAIN, same

IGNORED = 250
SIZES = (48, 60), (57, 41), (40, 40)
BOXES = np.float32([[12, 10, 34, 30], [0, 0, 10, 8]])
# The first object has a nose, a left eye, a right eye and a point that nobody labelled.
POINTS = np.float32([[[23, 25, 2], [17, 15, 2], [29, 15, 1], [0, 0, 0]], [[5, 4, 2], *[[0, 0, 0]] * 3]])
FIELDS = {name: name for name in ("image", "mask", "boxes", "label", "masks", "keypoints", "score")}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Blue is the picture, red the first object and green the second. Their classes are 1 and 2."""
    out = tmp_path_factory.mktemp("drawn")
    with packtool.Writer(out, ignore_index=IGNORED, flip_idx="0,2,1,3", kinds={"score": "per_object"}) as writer:
        for size in SIZES:
            masks = np.zeros((2, *size), np.uint8)
            for mask, (left, top, right, bottom) in zip(masks, BOXES.astype(int), strict=True):
                mask[top:bottom, left:right] = 1
            image, classes = np.dstack([*masks, np.ones(size, np.uint8)]) * 255, masks[0] + 2 * masks[1]
            writer.add(image, [1, 2], boxes=BOXES, masks=masks, mask=classes, keypoints=POINTS, score=[10, 20])
    return out


def batch_of(pack, steps=None, times=1, **options):
    options = {"fields": FIELDS, "crop": None, "indices": [0, 1, 2] * times, **PLAIN, **options}
    with Reader(pack, 3 * times, augment=steps, **options) as reader:
        return next(iter(reader))


def samples_of(batch):
    return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]


sides = st.integers(30, 70)
sizes, filters = st.tuples(sides, sides), st.sampled_from(["nearest", "bilinear", "bicubic"])
upright_steps = st.one_of(
    st.builds(A.Resize, sizes | sides, filters),
    st.builds(A.RandomResizedCrop, sizes, st.just((0.4, 1)), interpolation=filters),
    st.builds(A.ScaleJitter, sizes, st.just((0.7, 1.5)), filters),
    st.builds(A.RandomResize, st.just(30), st.just(70)),
    st.builds(A.Letterbox, sizes, interpolation=filters),
    st.builds(A.RandomCrop, sizes, st.integers(0, 5), st.just(True), st.integers(0, 1)),
    st.builds(A.CenterCrop, sizes),
    st.builds(A.Pad, st.integers(0, 6)),
    st.sampled_from([A.RandomHorizontalFlip(), A.RandomVerticalFlip(), A.RandomRotate90()]),
)
slanting_steps = st.one_of(
    st.builds(A.RandomRotation, st.just(180), filters, st.booleans()),
    st.builds(A.RandomAffine, st.just(40), st.just((0.2, 0.2)), st.just((0.8, 1.3)), st.just(15), filters),
    st.just(A.TimmRandAugment(ops=["Rotate", "ShearX", "ShearY", "TranslateYRel"], fill=0, magnitude=5)),
)


def chains_of(steps):
    few = st.lists(steps, min_size=1, max_size=2)
    return st.lists(steps | st.builds(A.RandomApply, few) | st.builds(A.RandomChoice, few), min_size=1, max_size=5)


def inside(region, margin):
    """The pixels that are at least this far from its outline and from the picture's."""
    for _ in range(2):
        padded = np.pad(region, ((margin, margin), (0, 0)))
        region = np.all([padded[at : at + len(region)] for at in range(2 * margin + 1)], axis=0).T
    return region


def check_on_the_drawing(sample, is_upright):
    image, mask, labels = sample["image"], sample["mask"], sample["label"].tolist()
    assert mask.dtype == np.int64 and mask.shape == image.shape[:2] and set(np.unique(mask)) <= {0, 1, 2, IGNORED}
    assert sample["masks"].dtype == np.uint8 and sample["masks"].shape == (len(labels), *mask.shape)
    assert sample["keypoints"].shape == (len(labels), 4, 3) and sample["score"].tolist() == [10 * n for n in labels]
    margin = 3  # filters blur an outline, and each resize can move a mask's by half a pixel
    for shown, marked in (image[..., 0], mask == 1), (image[..., 1], mask == 2), (image[..., 2], mask != IGNORED):
        is_wrong = (shown > 127) != marked
        assert is_wrong[inside(marked, margin) | inside(~marked, margin)].sum() <= 2  # the tip of a sliver
    assert all(label in labels for label in (1, 2) if inside(mask == label, 2).any())
    for label, box, own, points in zip(labels, sample["boxes"], sample["masks"], sample["keypoints"], strict=True):
        assert np.array_equal(own, mask == label) and (box[:2] < box[2:]).all()
        assert (box >= 0).all() and (box[2:] <= mask.shape[::-1]).all()
        if own.any():
            rows, columns = np.nonzero(own)
            slack = (np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) - box) * (1, 1, -1, -1)
            assert slack.min() > -margin and (not is_upright or slack.max() < margin)
        assert not points[points[:, 2] == 0].any() and not points[3].any()
        for x, y in points[points[:, 2] > 0, :2]:
            assert 0 <= x <= mask.shape[1] and 0 <= y <= mask.shape[0]
            near = own[max(int(y) - 2, 0) : int(y) + 3, max(int(x) - 2, 0) : int(x) + 3]
            assert near.any() or own.sum() < 20  # nearest neighbour can miss an object of a few pixels
        if points[:3, 2].all():  # seen from the nose, the left eye stays on the same side of the right one
            assert np.linalg.det(points[1:3, :2] - points[0, :2]) > 0


@settings(max_examples=120)
@given(chains_of(upright_steps), st.booleans(), st.integers(0, 99))
def test_targets_stay_on_their_object_through_crops_resizes_and_flips(drawn, steps, flip, seed):
    for sample in samples_of(batch_of(drawn, steps, flip=flip, seed=seed)):
        check_on_the_drawing(sample, is_upright=True)


@settings(max_examples=120)
@given(chains_of(slanting_steps | upright_steps), chains_of(slanting_steps), st.integers(0, 99))
def test_targets_stay_on_their_object_through_warps_in_each_view(drawn, one, other, seed):
    batch = batch_of(drawn, views=[one, other], seed=seed)
    for view in (0, 1):
        for sample in samples_of({name: each[view] for name, each in batch.items()}):
            check_on_the_drawing(sample, is_upright=False)


@pytest.mark.filterwarnings("ignore:A crop of")
@pytest.mark.parametrize(
    "crop", [None, 30, (64, 20), packtool.RandomCrop(50, 2, pad_if_needed=True), packtool.RandomResizedCrop(44)]
)
def test_targets_follow_the_readers_own_crop_and_flip(drawn, crop, path):
    for sample in samples_of(batch_of(drawn, crop=crop, flip=True, times=4)):
        check_on_the_drawing(sample, is_upright=True)


@pytest.mark.parametrize("policy", [A.RandAugment(3, 15), A.TrivialAugmentWide(), A.AutoAugment()])
def test_a_policy_moves_masks_boxes_and_points_together(drawn, policy):
    samples = samples_of(batch_of(drawn, policy, times=15))
    for sample in samples:  # the policy has changed the colours, so the class mask stands in for them
        mask = sample["mask"]
        check_on_the_drawing(sample | {"image": np.dstack([mask == 1, mask == 2, mask != IGNORED]) * 255}, False)
    assert any(IGNORED in sample["mask"] for sample in samples)


@pytest.fixture(scope="module")
def speckled(tmp_path_factory):
    """Each image has its mask's ids as its levels. The last one has a single run, of more than 65,535 pixels."""
    out, rng = tmp_path_factory.mktemp("speckled"), np.random.default_rng(0)
    masks = [rng.integers(1, 200, size, np.uint8) for size in ((37, 50), (64, 21))] + [np.full((270, 260), 3, np.uint8)]
    with packtool.Writer(out, ignore_index=0) as writer:
        for mask in masks:
            writer.add(mask, mask=mask)
    return masks, out


@given(st.tuples(st.integers(1, 150), st.integers(1, 150)), st.booleans(), filters)
def test_a_resized_mask_is_pillows_nearest(speckled, size, is_flipped_first, interpolation):
    masks, pack = speckled
    steps = [A.RandomHorizontalFlip(int(is_flipped_first)), A.Resize(size, interpolation)]
    for found, mask in zip(batch_of(pack, steps, fields=None)[1], masks, strict=True):
        picture = Image.fromarray(mask[:, ::-1] if is_flipped_first else mask)
        assert np.array_equal(found, picture.resize(size[::-1], Image.Resampling.NEAREST))


def with_nearest(steps):
    for step in steps:
        yield type(step)(
            **vars(step) | {name: to for name, to in [("interpolation", "nearest"), ("fill", 0)] if name in vars(step)}
        )


mirroring_pads = st.builds(A.Pad, st.integers(1, 30), padding_mode=st.sampled_from(["edge", "reflect", "symmetric"]))


@given(st.lists(upright_steps | slanting_steps | mirroring_pads, max_size=5), st.integers(0, 99))
def test_a_mask_gets_the_pixels_that_nearest_gives_its_image_whatever_the_filter(speckled, steps, seed):
    images, masks = batch_of(speckled[1], list(with_nearest(steps)), fields=None, seed=seed)
    assert same([image[..., 0] for image in images], list(masks))
    assert same(list(batch_of(speckled[1], steps, fields=None, seed=seed)[1]), list(masks))


def test_steps_that_move_no_pixel_leave_every_target_alone(drawn):
    steps = [
        A.ColorJitter(1, 1, 1, 0.5), A.GaussianBlur(5), A.RandomInvert(1), A.RandomEqualize(1),
        A.Python(lambda image, rng: image // 2, moves_pixels=False), A.RandomErasing(1),
    ]  # fmt: skip
    changed, plain = batch_of(drawn, steps), batch_of(drawn)
    assert [name for name in FIELDS if not same(changed[name], plain[name])] == ["image"]
    assert same(plain["keypoints"], [POINTS] * 3) and same(plain["boxes"], [BOXES] * 3)


def test_a_flip_swaps_the_eyes_and_a_crop_hides_points_and_drops_whole_objects(drawn):
    sample = samples_of(batch_of(drawn, A.RandomHorizontalFlip(1)))[0]
    assert sample["keypoints"][0].tolist() == [[37, 25, 2], [31, 15, 1], [43, 15, 2], [0, 0, 0]]
    sample = samples_of(batch_of(drawn, A.CenterCrop(20)))[0]
    assert sample["keypoints"].tolist() == [[[3, 11, 2], [0, 0, 0], [9, 1, 1], [0, 0, 0]]]
    assert sample["label"].tolist() == [1] and sample["masks"].sum(axis=(1, 2)).tolist() == [14 * 16]
    empty = samples_of(batch_of(drawn, [A.Pad((0, 0, 200, 0)), A.CenterCrop(9)]))[0]
    assert empty["masks"].shape == (0, 9, 9) and empty["keypoints"].shape == (0, 4, 3)
    assert (empty["mask"] == IGNORED).all()


def test_a_flip_of_points_whose_sides_are_unknown_stops(out):
    with packtool.Writer(out) as writer:
        writer.add(np.zeros((40, 40, 3), np.uint8), [0, 0], boxes=BOXES, keypoints=POINTS)
    for options in {"flip": True}, {"augment": A.RandomApply([A.RandomVerticalFlip()])}:
        with pytest.raises(packtool.PacktoolError, match=r"a flip can't swap.*--flip-idx"):
            Reader(out, 1, fields=["keypoints"], **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        Reader(out, 1, fields=["keypoints"], augment=A.RandomRotate90())


def test_steps_that_masks_cannot_follow_are_refused_by_name(speckled):
    for step in A.MixUp(), A.CutMix(), A.TimmMixup():
        with pytest.raises(PacktoolError, match=f"{type(step).__name__} needs one label for each image.*has masks"):
            Reader(speckled[1], 2, augment=[A.Resize((9, 9)), step])
    with pytest.raises(PacktoolError, match=r"mask can't follow Python.*moves_pixels=False"):
        Reader(speckled[1], 2, crop=None, augment=A.Python(lambda image, rng: image))
