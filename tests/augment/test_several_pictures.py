"""A step that gives a list of pictures, as SimCLR's, MoCo's and DINO's do, makes a view of each."""

import json
import multiprocessing
import random

import numpy as np
import pytest
from PIL import ImageOps

import packtool
from packtool import PacktoolError, Reader, augment
from tests.augment.making import PLAIN, picture, same
from tests.making import cli

torch = pytest.importorskip("torch")
T = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
pytestmark = pytest.mark.filterwarnings("ignore:.*pictures by itself:packtool.PacktoolWarning")
FLOATS = [T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.25))]


class Pictures:
    def __init__(self, *recipes):
        self.recipes = recipes

    def __call__(self, image):
        return [recipe(image) for recipe in self.recipes]


def two_crops(image):
    return T.RandomCrop(8)(image), T.RandomCrop(8)(image)


def test_the_batches_are_those_of_a_dataloader(squares):
    images, pack = squares
    step = Pictures(*(T.Compose([first, *FLOATS]) for first in (T.Resize(30), T.CenterCrop(9), ImageOps.mirror)))
    samples = [(step(picture(image)), at % 7) for at, image in enumerate(images)]
    with pytest.warns(packtool.PacktoolWarning, match="its 3 pictures by itself.*views="):
        reader = packtool.torch.Reader(pack, 20, augment=step)
    assert same(list(reader), list(torch.utils.data.DataLoader(samples, 20)))
    assert same(packtool.Dataset(pack, augment=step)[7], samples[7])
    assert same(packtool.Preprocess(pack, augment=step)(images[7]), samples[7][0])


def test_plain_pictures_are_normalised_once(squares):
    options = {"normalize": "imagenet", "threads": 3, "prefetch": 1}
    found = Reader(squares[1], 20, augment=Pictures(ImageOps.flip, ImageOps.mirror), **options)
    flips = [[augment.RandomVerticalFlip(1)], [augment.RandomHorizontalFlip(1)]]
    assert same(list(found), list(Reader(squares[1], 20, views=flips, **options)))


def test_a_list_of_one_stays_a_list(squares):
    images, pack = squares
    step = Pictures(ImageOps.flip)
    assert same(next(iter(Reader(pack, 53, augment=step, **PLAIN)))[0], [images[:, ::-1]])
    assert same(packtool.Preprocess(pack, augment=step, **PLAIN)(images[0]), [images[0, ::-1]])


@pytest.mark.parametrize("has_looped", [False, True])
def test_an_earlier_normalize_outlasts_a_step_that_gives_floats(squares, has_looped):
    reader = Reader(squares[1], 53, augment=FLOATS)
    expected, _ = next(iter(reader))
    reader.set_augment(Pictures(T.ToTensor(), T.ToTensor()))
    if has_looped:
        list(reader)
        with pytest.raises(PacktoolError, match="keep their scale"):
            reader.set_augment(None)
    else:
        reader.set_augment(None)
        assert same(next(iter(reader))[0], expected)


@pytest.mark.parametrize("steps", [Pictures(T.ToTensor(), T.ToTensor()), augment.FiveCrop(8)])
def test_a_detection_reader_has_no_views(out, squares, steps):
    with packtool.Writer(out) as writer:
        writer.add(squares[0][0], [0], boxes=np.float32([[1, 2, 20, 21]]))
    with pytest.raises(PacktoolError, match=r"DetectionReader.*several pictures"):
        packtool.torch.DetectionReader(out, 1, augment=steps)
    reader = packtool.torch.DetectionReader(out, 1)
    with pytest.raises(PacktoolError, match=r"DetectionReader.*several pictures"):
        reader.set_augment(steps)
    assert next(iter(reader))[0][0].shape == (3, 24, 24)


def test_the_steps_run_once_for_a_sample_and_its_pictures_share_the_earlier_draws(squares):
    calls = multiprocessing.Value("i", 0)

    def counted(image):
        with calls.get_lock():
            calls.value += 1
        return image.rotate(random.uniform(0, 360))

    steps = [counted, T.RandomCrop(12), Pictures(ImageOps.flip, ImageOps.invert, ImageOps.mirror)]
    reader = Reader(squares[1], 53, augment=steps, **PLAIN)
    calls.value = 0
    (((flipped, inverted, mirrored), _),) = reader
    assert calls.value == 53
    assert same(flipped[:, ::-1], 255 - inverted) and same(mirrored[:, :, ::-1], 255 - inverted)


def test_the_pictures_differ_and_repeat_with_their_seed(squares):
    def epoch(batch_size, **options):
        batches = [views for views, _ in Reader(squares[1], batch_size, augment=two_crops, **PLAIN, **options)]
        return list(map(np.concatenate, zip(*batches, strict=True)))

    one, other = epoch(53, seed=1)
    assert not same(one, other) and same([one, other], epoch(5, seed=1, threads=3))
    assert not same(one, epoch(53, seed=2)[0])


@pytest.mark.parametrize(("last", "count"), [(two_crops, 2), (augment.FiveCrop(8), 5)])
def test_each_member_of_views_has_draws_of_its_own(squares, last, count):
    (((*views,), _),) = Reader(squares[1], 53, views=[[augment.RandomCrop(12), last]] * 2, **PLAIN)
    assert len(views) == 2 * count and not same(views[0], views[count])


@pytest.fixture
def with_masks(out, squares):
    with packtool.Writer(out, ignore_index=255) as writer:
        for image in squares[0][:4]:
            writer.add(image, mask=image[:, :, 0] // 64)
    return out


def test_a_mask_follows_pictures_whose_pixels_stay(with_masks):
    steps = [T.RandomCrop(16), Pictures(lambda image: image, ImageOps.invert)]
    (((plain, inverted), masks),) = Reader(with_masks, 4, augment=steps, fields=["image", "mask"], **PLAIN)
    assert same(masks, [plain[..., 0] // 64] * 2) and same(inverted, 255 - plain)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Pictures(ImageOps.invert, ImageOps.mirror), "mask can't follow.*views="),
        ([Pictures(ImageOps.invert, ImageOps.invert), v2.ToImage()], "ToImage takes one image.*a list of 2"),
        (lambda image, mask: ([image, image], mask), "a list of 2.*takes no targets"),
    ],
)
def test_a_mask_that_could_not_follow_each_is_refused(with_masks, step, message):
    with pytest.raises(PacktoolError, match=message):
        Reader(with_masks, 4, augment=step, fields=["image", "mask"])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda image: (image, 3), r"a tuple of 2 \(a Pillow image of the mode RGB; a int\), which is not one image"),
        (Pictures(T.ToTensor(), ImageOps.flip), "a Tensor.*a Pillow image.*one type"),
        (lambda image: [image] * random.randint(2, 9), "as many every time"),
        (T.RandomApply([two_crops]), "as many every time"),
        ([two_crops, augment.RandomHorizontalFlip()], "RandomHorizontalFlip.*comes after Foreign.two_crops"),
        ([two_crops, augment.MixUp()], "MixUp.*comes after"),
        ([two_crops, T.FiveCrop(4)], "several pictures"),
        ([augment.MixUp(), two_crops], "MixUp mixes whole batches"),
        ([augment.RandomApply([augment.FiveCrop(8)]), ImageOps.flip], "FiveCrop makes views"),
    ],
)
def test_what_makes_no_views_is_refused(squares, steps, message):
    with pytest.raises(PacktoolError, match=message):
        Reader(squares[1], 4, augment=steps)


def test_the_commands_take_such_a_step(squares, tmp_path):
    (file := tmp_path / "train.py").write_text("def step(image):\n    return [image, image.rotate(90)]")
    found = cli("bench", squares[1], "--epochs", 1, "--warmup", 0, "--json", "--augment", f"{file}:step")
    assert [each["foreign"] for each in json.loads(found.out)["steps"]] == [True, False]
    assert cli("inspect", squares[1], "--preview", tmp_path / "sheet.png", "--augment", f"{file}:step").status == 0
