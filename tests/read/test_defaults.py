"""What a Reader does when it is told nothing, and the ordinary mistakes that it stops."""

import contextlib
import copy
import itertools
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

import packtool
from packtool import Dataset, PacktoolError, RandomCrop, RandomResizedCrop, Reader
from packtool import augment as A
from packtool.errors import warn
from packtool.pack import joins
from tests.augment.making import same
from tests.making import cli, convert, noise, python, scene


def indices(batches):
    return [index for batch in batches for index in batch[0].tolist()]


def shuffled(pack, **options):
    return Reader(pack, 10, shuffle=True, **{"fields": "index", "indices": range(100), **options})


def test_a_reader_that_is_built_again_has_another_order_and_tells_its_seed(numbered):
    first, second = shuffled(numbered), shuffled(numbered)
    assert (order := indices(first)) != indices(second) and order == indices(shuffled(numbered, seed=first.seed))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert second.seed == first.seed and indices(second) == indices(first)


def test_two_programs_draw_two_seeds(numbered):
    code = "import sys, random, packtool; random.seed(0); print(packtool.Reader(sys.argv[1], 1).seed)"
    assert len({python("-c", code, numbered).stdout for _ in range(2)}) == 2


def test_ranks_that_cannot_ask_each_other_all_take_0(numbered):
    assert [shuffled(numbered, rank=rank, world_size=2).seed for rank in range(2)] == [0, 0]


def test_dataset_and_sampler_are_the_selection_and_pack_is_the_whole(numbered):
    reader = Reader(numbered, 8, shuffle=True, indices=range(500, 540), fields=["index", "label"])
    assert (len(reader.dataset), len(reader.sampler), len(reader.pack)) == (40, 40, 1003)
    assert reader.dataset[-1] == (539, 9) and reader.dataset.targets == [index % 10 for index in range(40)]
    assert [reader.dataset[place][0] for place in reader.sampler] == indices(reader)
    assert len(pickle.loads(pickle.dumps(reader.dataset))) == len(Dataset(numbered, indices=range(40))) == 40
    assert len(Reader(numbered, 8, indices=range(41), rank=1, world_size=2, drop_last=True).sampler) == 20
    with pytest.raises(PacktoolError, match=r"reader\.pack"):
        reader.dataset.split(0.2)


@pytest.mark.parametrize(
    "crop", [A.CenterCrop(20), A.CenterCrop(64), RandomCrop(30, 4), RandomResizedCrop(16, interpolation="bicubic")]
)
@pytest.mark.parametrize("rest", [[], [A.RandomRotation(30), A.RandomInvert()]])
def test_crop_and_flip_are_shorthand_for_steps(mixed, crop, rest):
    short = Reader(mixed, 7, seed=3, crop=crop, flip=True, augment=rest)
    assert same(list(short), list(Reader(mixed, 7, seed=3, augment=[crop, A.RandomHorizontalFlip(), *rest])))
    assert (RandomCrop, RandomResizedCrop) == (A.RandomCrop, A.RandomResizedCrop)


def test_an_image_too_wide_for_a_tile_is_read_whole_and_cropped(out):
    with packtool.Writer(out) as writer:
        writer.add(image := noise(0, 2, 40_000))
    options = {"dtype": "uint8", "layout": "NHWC"}
    assert np.array_equal(next(iter(Reader(out, 1, **options)))[0][0], image)
    assert np.array_equal(next(iter(Reader(out, 1, crop=(2, 35_000), **options)))[0][0], image[:, 2500:-2500])


@pytest.mark.parametrize("options", [{"crop": RandomResizedCrop(6)}, {"flip": True}])
def test_each_view_has_a_crop_and_a_flip_of_its_own(numbered, options):
    (one, other), _ = next(iter(Reader(numbered, 400, views=[[], []], **options)))
    assert 0.4 < (one != other).any(axis=(1, 2, 3)).mean() < (0.6 if "flip" in options else 1.01)


def test_steps_that_are_given_as_views_stop(numbered):
    with pytest.raises(PacktoolError, match=r"views=\[steps, steps\]"):
        Reader(numbered, 4, views=[RandomCrop(4), A.RandomInvert()])


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("done", [0, 3])
def test_a_state_that_is_saved_after_peeks_loses_no_sample(numbered, world_size, done):
    ranks = [{"rank": rank, "world_size": world_size} for rank in range(world_size)]
    readers = [shuffled(numbered, **each) for each in ranks]
    seen = [index for reader in readers for index in indices(itertools.islice(reader, done))]
    for _ in range(2):
        next(iter(readers[0]))
    for reader in (shuffled(numbered, **each) for each in ranks):
        reader.load_state_dict(readers[0].state_dict())
        seen += indices(reader)
    assert sorted(seen) == list(range(100))


def grain(image, rng):
    return image


@pytest.mark.parametrize("later", [[RandomCrop(4)], [RandomCrop(6), A.Python(grain)], None])
@pytest.mark.parametrize("batches", [3, 10])
def test_a_state_knows_its_steps(numbered, later, batches):
    def built():
        return shuffled(numbered, fields=["image"], augment=[RandomCrop(6)])

    (saved := built()).set_augment(later)
    loop = iter(saved)
    list(itertools.islice(loop, batches))
    state, resumed = saved.state_dict(), built()
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    with pytest.raises(PacktoolError, match="saved with other steps"):
        next(iter(resumed))
    resumed.set_augment(later)
    assert same(list(resumed), list(loop) or list(saved))

    del state["steps"]
    (resumed := built()).load_state_dict(state)
    assert next(iter(resumed))[0].shape[2:] == (6, 6)


def test_between_two_epochs_a_schedule_may_go_on_to_other_steps_but_not_within_one(numbered):
    saved, resumed = (shuffled(numbered, fields=["image"], augment=RandomCrop(6)) for _ in range(2))
    states = [saved.state_dict() for _ in saved]
    resumed.load_state_dict(states[4])
    resumed.set_augment(RandomCrop(7))
    with pytest.raises(PacktoolError, match="saved with other steps"):
        next(iter(resumed))
    resumed.load_state_dict(states[-1])
    resumed.set_augment(RandomCrop(7))
    assert next(iter(resumed))[0].shape[2:] == (7, 7)


def test_the_digest_of_steps_stays_what_saved_states_have(numbered):
    """If a step gains an argument, its text must stay the same for as long as that has its default."""
    steps = [RandomResizedCrop(6), A.RandomHorizontalFlip(), A.ColorJitter(0.4), A.RandAugment(), A.RandomErasing()]
    assert [Reader(numbered, 4, augment=each).state_dict()["steps"] for each in (None, steps)] == [
        "d91124798b67d4c9",
        "b573a6f99961cd78",
    ]


def test_a_copy_goes_on_by_itself(numbered):
    reader = shuffled(numbered)
    twin = copy.copy(reader)
    assert indices(twin) == indices(reader) and twin.epoch == reader.epoch == 1


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    with packtool.Writer(out := tmp_path_factory.mktemp("segmented"), ignore_index=-100) as writer:
        for index in range(3):
            writer.add(scene(index, 60, 80), mask=1 + np.arange(60 * 80).reshape(60, 80) // 8 % 3)
    return out


def on_pillow(change):
    return lambda image: np.asarray(change(Image.fromarray(image)))


CHANCE = np.random.default_rng(0)


@pytest.mark.parametrize(
    "transform",
    [
        np.fliplr,
        lambda image: image[::-1] if CHANCE.random() < 0.3 else image,
        lambda image: np.roll(image, 1, 0),
        lambda image: image[:50].transpose(2, 0, 1),
        lambda image: {"pixel_values": np.flip(image, 1) / 255},
        on_pillow(lambda picture: picture.rotate(4)),
        on_pillow(lambda picture: picture.resize((80, 60), box=(0, 0, 72, 54))),
    ],
)
def test_a_datasets_transform_that_moves_the_image_and_not_its_mask_stops(segmented, transform):
    with pytest.raises(PacktoolError, match="mask would not follow"):
        Dataset(segmented, transform=transform)
    with pytest.raises(PacktoolError, match="mask would not follow"):
        Dataset(segmented).transform = transform
    assert len(Dataset(segmented, ["image"], transform)[0]) == 1
    assert len(Dataset(segmented, transform=transform, moves_pixels=False)[0]) == 2


@pytest.mark.parametrize(
    "transform",
    [
        np.invert,
        lambda image: image[None],
        lambda image: (image / 255).transpose(2, 0, 1),
        lambda image: image[:, :, ::-1] + CHANCE.normal(0, 30, image.shape),
        lambda image: image * (np.arange(80) > 30)[:, None],
        lambda image: image[:, :, 0] * 0,
        on_pillow(lambda picture: picture.convert("L").filter(ImageFilter.GaussianBlur(3))),
    ],
)
def test_one_that_only_changes_colours_is_applied(segmented, transform):
    image, mask = Dataset(segmented, transform=transform)[0]
    assert image.size % mask.size == 0 and not np.array_equal(image, Dataset(segmented)[0][0])


def test_one_that_resizes_only_some_images_stops_at_the_first_of_those(out):
    with packtool.Writer(out) as writer:
        for side in (40, 50):
            writer.add(noise(0, side, side), mask=np.zeros((side, side), int))
    dataset = Dataset(out, transform=lambda image: image[:40, :40])
    assert dataset[0][0].shape[:2] == dataset[0][1].shape
    with pytest.raises(PacktoolError, match="mask would not follow"):
        dataset[1]


@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_what_a_crop_hid_comes_back_as_the_ignore_index(segmented, dtype):
    reader, truth = Reader(segmented, 1, crop=40), Dataset(segmented)[0][1]
    expected = np.pad(truth[10:50, 20:60], ((10, 10), (20, 20)), constant_values=-100)
    (mask,) = next(iter(reader))[1]
    assert np.array_equal(reader.to_original(mask.astype(dtype), 0), expected)
    assert np.array_equal(reader.to_original(mask / 2, 0), expected.clip(0) / 2)  # scores, and not classes


def test_a_pack_that_does_not_record_which_labels_were_turned_is_refused(tmp_path, out):
    tags = Image.Exif()
    tags[0x0112] = 3
    for split, options in {"first": {}, "later": {"exif": tags}}.items():
        for folder in ("images", "labels"):
            (tmp_path / split / folder).mkdir(parents=True)
        Image.fromarray(scene(len(options), 20, 30)).save(tmp_path / split / f"images/{split}.jpg", **options)
        (tmp_path / split / f"labels/{split}.txt").write_text("0 0.25 0.25 0.2 0.2\n")
        convert("detection", tmp_path / split, out, append=split == "later")
    with pytest.raises(PacktoolError, match="can't turn them back"):
        Reader(out, 1).to_original([[0, 0, 1, 1]], 1)


def test_the_line_that_convert_prints_shuffles_a_training_split(tmp_path, out):
    for seed, name in enumerate(["train/a", "train/b", "val/a", "val/b"]):
        (tmp_path / "source" / name).mkdir(parents=True)
        Image.fromarray(noise(seed)).save(tmp_path / "source" / name / "0.png")
    lines = [line for line in cli("convert", "folder", tmp_path / "source", out).out.splitlines() if "Reader(" in line]
    assert [("train" in line.partition(out.as_posix())[2], "shuffle=True" in line) for line in lines] == [
        (True, True),
        (False, False),
    ]


@pytest.mark.parametrize(
    "steps",
    [
        lambda: A.Resize(15_000),
        lambda: [A.Resize(32_000), A.RandomInvert(1), A.CenterCrop(8)],
        lambda: A.MixUp(num_classes=10**10),
        lambda: A.RandomAffine(0, scale=(1e300, 1e300)),
        lambda: A.RandomAffine(1e300),
        lambda: A.RandomRotation(30, center=(1e300, 0)),
        lambda: [A.ScaleJitter(30_000, (1e6, 1e6)), A.CenterCrop(8)],
        lambda: A.RandomResizedCrop(8, ratio=(1e300, 1e300)),
        lambda: A.Pad(30_000),
    ],
)
def test_absurd_steps_stop_before_memory_is_asked_for(numbered, steps, monkeypatch):
    monkeypatch.setattr("packtool.read.step_arguments.memory_bytes", lambda: 4 << 30)
    with pytest.raises(PacktoolError):
        Reader(numbered, 8, augment=steps())


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is that of Linux")
def test_memory_that_the_system_refuses_is_an_error_of_packtools(numbered):
    code = """
import resource, sys, packtool
reader = packtool.Reader(sys.argv[1], 1, threads=1, augment=packtool.augment.Resize(8000))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400_000_000,) * 2)
next(iter(reader))"""
    assert "PacktoolError: There is not enough memory" in python("-c", code, numbered, check=False).stderr


def test_joining_the_classes_of_many_packs_is_linear(tmp_path, monkeypatch):
    for number in range(60):
        with packtool.Writer(tmp_path / str(number)) as writer:
            writer.add(noise(0, 2, 2), f"class {number}")
    calls, composed = [], joins._composed
    monkeypatch.setattr(joins, "_composed", lambda name: calls.append(name) or composed(name))
    ((_, labels),) = Reader([tmp_path / str(number) for number in range(60)], 60)
    assert labels.tolist() == list(range(60)) and len(calls) <= 5 * 60


def test_a_warning_points_at_the_users_line(numbered):
    with pytest.warns(packtool.PacktoolWarning) as caught:
        Reader(numbered, 4, crop=64)
        with contextlib.ExitStack() as stack:
            stack.callback(warn, "from inside a context manager")
    assert [each.filename for each in caught] == [__file__] * 2


def test_no_module_but_that_of_warnings_looks_up_the_call_stack():
    files = Path(packtool.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "_getframe" in file.read_text() or "inspect.stack" in file.read_text()] == [
        "errors.py"
    ]


def test_new_steps_that_would_crop_the_readers_own_random_crop_stop(numbered):
    with pytest.raises(PacktoolError, match="first crop in augment="):
        Reader(numbered, 8, crop=RandomResizedCrop(4)).set_augment([RandomResizedCrop(8)])
    reader = Reader(numbered, 8, crop=RandomResizedCrop(8), augment=[RandomResizedCrop(4)])
    reader.set_augment([RandomResizedCrop(6)])
    assert next(iter(reader))[0].shape[2:] == (6, 6)


@pytest.mark.parametrize("flip", [0.1, "False", "horizontal"])
def test_a_flip_that_is_neither_on_nor_off_stops(numbered, flip):
    with pytest.raises(PacktoolError, match="RandomHorizontalFlip"):
        Reader(numbered, 8, flip=flip)


def test_a_transform_that_wants_the_fields_one_by_one_stops(numbered):
    with pytest.raises(PacktoolError, match="also wants labels"):
        Reader(numbered, 8, transform=lambda images, labels: (images, labels))


@pytest.mark.parametrize("name", ["obb", "rboxes", "quads", "kpts"])
def test_positions_under_another_name_are_not_left_behind_by_a_flip(out, name):
    with packtool.Writer(out) as writer:
        for count in (1, 2):
            writer.add(noise(16, 16), [0] * count, boxes=[[0, 0, 8, 8]] * count, **{name: np.ones((count, 4, 2))})
    with pytest.raises(PacktoolError, match="seems to lie on its image"):
        Reader(out, 2, flip=True, fields=["image", name])
