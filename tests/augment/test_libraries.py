"""What packtool assumes of torchvision and timm, against those libraries."""

import copy

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool import PacktoolError, Reader
from tests.augment.making import augmented, pack_of, photo, picture, same

torch, v1 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms")
v2, tv = pytest.importorskip("torchvision.transforms.v2"), pytest.importorskip("torchvision.tv_tensors")
IMAGE = photo(0, 6, 7)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return pack_of([IMAGE], tmp_path_factory.mktemp("one"))


@pytest.mark.parametrize("again", [v1.ConvertImageDtype(torch.float32), v2.ToDtype(torch.float32, scale=True)])
def test_a_conversion_of_floats_to_floats_does_nothing(pack, again):
    for steps in [v1.ToTensor(), again], [v1.ToTensor(), v1.Normalize([0.3] * 3, [0.2] * 3), again]:
        assert np.allclose(
            next(iter(Reader(pack, 1, augment=steps)))[0][0], v1.Compose(steps)(picture(IMAGE)), atol=1e-5
        )


def without(space, name):
    return {key: value for key, value in space.items() if key != name}


@pytest.mark.parametrize(
    ("kind", "name", "edit"),
    [
        (v2.RandAugment, "_AUGMENTATION_SPACE", lambda space: without(space, "Solarize")),
        (v2.TrivialAugmentWide, "_AUGMENTATION_SPACE", lambda space: space | {"Rotate": (lambda *_: None, False)}),
        (v2.AutoAugment, "_policies", lambda policies: policies[:3]),
        (v1.AutoAugment, "policies", lambda policies: policies[:3]),
        (v1.RandAugment, "_augmentation_space", lambda method: lambda *given: without(method(*given), "Rotate")),
    ],
)
def test_a_policy_that_has_been_edited_runs_as_itself(pack, kind, name, edit, monkeypatch):
    step = kind()
    assert "Foreign" not in repr(Reader(pack, 1, augment=step))
    for owner in [step, kind] if name.isupper() else [step]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, edit(getattr(step, name)))
            assert f"Foreign({kind.__name__})" in repr(Reader(pack, 1, augment=step if owner is step else kind()))


@pytest.mark.parametrize(
    "fill",
    [
        {Image.Image: 10, tv.Image: 20, torch.Tensor: 30, "others": 40},
        {tv.Mask: 255, "others": 40},
        {Image.Image: 10, "others": 40},
    ],
)
@pytest.mark.parametrize("before", [[], [v2.ToImage()], [v2.PILToTensor()]])
def test_a_dict_of_fills_is_read_by_the_type_that_the_image_has_there(pack, fill, before):
    steps = v2.Compose([*before, v2.Pad(2, dict(fill))])
    expected = np.asarray(steps(picture(IMAGE)))
    assert np.array_equal(augmented(pack, steps)[0], expected.transpose(1, 2, 0) if before else expected)


def test_a_fill_for_others_beside_the_images_own_is_the_masks(out):
    with packtool.Writer(out) as writer:
        writer.add(IMAGE, mask=np.ones((6, 7), int))
    for fill in 0, 255:
        assert next(iter(Reader(out, 1, augment=v2.Pad(2, {tv.Image: 99, "others": fill}))))[1][0, 0, 0] == fill


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomHorizontalFlip(1)],
        [v2.RandomVerticalFlip(1)],
        [v2.Resize((12, 21)), v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1), v2.Resize((48, 42)), v2.Pad(3)],
        [v2.RandomHorizontalFlip(1), v2.Pad(9), v2.RandomRotation((70, 70)), v2.RandomHorizontalFlip(1)],
    ],
)
def test_torchvisions_flips_put_keypoints_where_torchvision_does(out, steps):
    points = np.array([[[2.0, 1.5, 2], [4.25, 3, 1]]])
    with packtool.Writer(out, flip_idx="0,1") as writer:
        writer.add(IMAGE, [0], boxes=[[1, 1, 6, 5]], keypoints=points)
    _, expected = v2.Compose(steps)(picture(IMAGE), tv.KeyPoints(points[..., :2], canvas_size=(6, 7)))
    ((found,),) = next(iter(Reader(out, 1, augment=steps, fields=["keypoints"])))
    assert np.allclose(found[..., :2], expected, atol=1e-4) and found[0, :, 2].tolist() == [2, 1]


@pytest.mark.parametrize("library", [v1, v2])
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pad_if_needed_gives_the_same_set_of_crops(pack, library, mode):
    step = library.RandomCrop((11, 12), padding=1, pad_if_needed=True, padding_mode=mode)
    theirs = {np.asarray(step(picture(IMAGE))).tobytes() for _ in range(400)}
    assert {each.tobytes() for each in augmented(pack, step, indices=[0] * 400)} == theirs and len(theirs) == 16


def test_a_step_that_is_changed_later_stops_the_next_loop(numbered):
    steps = [mixup := pytest.importorskip("timm.data").Mixup(num_classes=10)]
    reader, kept = (Reader(numbered, 8, seed=0, augment=each) for each in (steps, copy.deepcopy(steps)))
    steps.append(v2.CenterCrop(4))  # the list is the caller's own
    assert same(list(reader), list(kept))
    mixup.mixup_enabled = False
    with pytest.raises(PacktoolError, match="has been changed since"):
        next(iter(reader))
    reader.set_augment(mixup)
    assert next(iter(reader))[1].max(axis=1).min() > 0.9


def test_a_timm_that_is_too_old_is_refused(pack, monkeypatch):
    timm = pytest.importorskip("timm")
    monkeypatch.setattr(timm, "__version__", "0.4.12")
    with pytest.raises(PacktoolError, match=r"needs timm 0\.9\.16 or later"):
        Reader(pack, 1, augment=timm.data.create_transform(4))


@pytest.mark.parametrize("steps", [v1.ToTensor(), v1.Compose([v1.Resize(4), v1.CenterCrop(4), v1.ToTensor()])])
def test_steps_for_one_image_as_the_transform_are_sent_to_augment(pack, steps):
    with pytest.raises(PacktoolError, match="Pass the steps as augment="):
        Reader(pack, 1, transform=steps)
    assert next(iter(Reader(pack, 1, transform=v1.Compose([v1.Lambda(len)])))) == len(Reader(pack, 1).fields)


def test_to_tensor_in_new_steps_does_not_change_the_normalisation_of_a_run(pack):
    def after_a_loop(**options):
        reader = Reader(pack, 1, indices=[0] * 4, **options)
        list(reader)
        reader.set_augment([v1.ToTensor()])
        return next(iter(reader))[0][0]

    assert np.allclose(after_a_loop(normalize="unit"), v1.ToTensor()(picture(IMAGE)))
    assert np.allclose(after_a_loop(augment=[v1.ToTensor()]), v1.ToTensor()(picture(IMAGE)))


def test_nor_that_of_the_packs_own_statistics(out):
    with packtool.Writer(out, normalize="imagenet") as writer:
        writer.add(IMAGE, 0)
    list(reader := Reader(out, 1, indices=[0] * 4))
    with pytest.raises(PacktoolError, match="ToTensor without a Normalize"):
        reader.set_augment([v1.ToTensor()])


def test_to_original_takes_a_list_of_the_indices_as_tensors(pack):
    boxes = [torch.tensor([[1.0, 1, 3, 2]])] * 2
    found = Reader(pack, 1, crop=(4, 5)).to_original(boxes, [torch.tensor(0)] * 2)
    assert [each.tolist() for each in found] == [[[2, 2, 4, 3]]] * 2
