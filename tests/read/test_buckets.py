import itertools
import math
import pickle

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool import Buckets, Reader, augment
from packtool.errors import OptionError

BUCKETS = Buckets(area=32 * 32, step=8)
COUNT = 53


@pytest.fixture(scope="module")
def images():
    rng = np.random.default_rng(0)
    small = (rng.integers(0, 256, (4, 4, 3), np.uint8) for _ in range(COUNT))
    return [np.asarray(Image.fromarray(each).resize(rng.integers(24, 90, 2).tolist(), Image.BICUBIC)) for each in small]


@pytest.fixture(scope="module")
def pack(images, tmp_path_factory):
    with packtool.Writer(path := tmp_path_factory.mktemp("buckets") / "pack") as writer:
        for at, image in enumerate(images):
            writer.add(image, caption=f"picture {at}")
    return path


def indices_of(reader):
    return [batch[0].tolist() for batch in reader]


def reading(pack, batch_size=4, **options):
    return Reader(pack, batch_size, **{"buckets": BUCKETS, "shuffle": True, "seed": 3, "fields": ["index"]} | options)


def test_the_shapes_have_those_that_sdxl_was_trained_on_and_none_is_over_the_area():
    shapes = {tuple(each) for each in Buckets().shapes.tolist()}
    assert {(1024, 1024), (896, 1152), (832, 1216), (768, 1344), (1344, 768), (512, 2048)} <= shapes
    assert all(height * width <= 1024**2 and not height % 64 + width % 64 for height, width in shapes)


@pytest.mark.parametrize("random_crop", [False, True])
def test_an_image_is_resized_to_cover_its_nearest_shape_and_cropped_where_the_field_says(pack, images, random_crop):
    fields = ["image", "index", "caption", "original_size", "size", "crop_top_left"]
    buckets, corners = Buckets(32 * 32, 8, random_crop=random_crop), set()
    for batch in reading(pack, buckets=buckets, fields=fields, dtype="uint8", layout="NHWC"):
        assert isinstance(batch[0], np.ndarray)
        for image, index, caption, original, size, (top, left) in zip(*batch, strict=True):
            (height, width), own = image.shape[:2], images[index].shape[:2]
            distances = [abs(math.log(h / w * own[1] / own[0])) for h, w in buckets.shapes.tolist()]
            assert abs(math.log(height / width * own[1] / own[0])) == pytest.approx(min(distances))
            assert (caption, tuple(original), tuple(size)) == (f"picture {index}", own, own)
            scale = max(height / own[0], width / own[1])
            covering = np.asarray(
                Image.fromarray(images[index]).resize([round(each * scale) for each in own[::-1]], Image.LANCZOS)
            )
            assert np.abs(covering[top : top + height, left : left + width].astype(int) - image).max() <= 2
            corners.add((top, left) == ((len(covering) - height) // 2, (covering.shape[1] - width) // 2))
    assert corners == ({True, False} if random_crop else {True})


def test_the_corner_of_a_flipped_crop_is_that_in_the_flipped_image(pack, images):
    steps = [augment.RandomCrop(16), augment.RandomHorizontalFlip(1)]
    fields = ["image", "index", "crop_top_left"]
    for batch in Reader(pack, 8, augment=steps, fields=fields, dtype="uint8", layout="NHWC"):
        for image, index, (top, left) in zip(*batch, strict=True):
            np.testing.assert_array_equal(image, images[index][:, ::-1][top : top + 16, left : left + 16])


@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 4), (2, 4), (3, 8), (7, 2), (8, 64), (26, 5)])
def test_ranks_take_equal_steps_and_each_sample_comes_once(pack, world_size, batch_size):
    readers = [reading(pack, batch_size, rank=rank, world_size=world_size) for rank in range(world_size)]
    epochs = [list(map(indices_of, readers)) for _ in range(2)]
    for shares in epochs:
        assert {*map(len, shares)} == {*map(len, readers)} == {len(readers[0])}
        assert sorted(index for share in shares for batch in share for index in batch) == list(range(COUNT))
        assert all(0 < len(batch) <= batch_size for share in shares for batch in share)
    assert epochs[0] != epochs[1]


def test_ranks_that_cannot_take_equal_steps_are_refused_or_padded(pack):
    with pytest.raises(OptionError, match="can't take equal steps"):
        indices_of(reading(pack, 1, rank=0, world_size=2))
    shares = []
    for rank in range(2):
        (reader := reading(pack, 1)).configure(rank=rank, world_size=2)
        shares.append(indices_of(reader))
    assert len(shares[0]) == len(shares[1]) == 27 and len({batch[0] for share in shares for batch in share}) == COUNT


@pytest.mark.parametrize("world_size", [1, 3])
def test_a_state_or_a_step_resumes_with_the_same_pixels(pack, world_size):
    options = {"buckets": Buckets(32 * 32, 8, random_crop=True), "flip": True, "fields": ["image", "index"]}
    options |= {"rank": world_size - 1, "world_size": world_size}
    reader, states, batches = reading(pack, **options), [], []
    for batch in reader:
        states.append(reader.state_dict()), batches.append(batch)
    for step, state in enumerate(states[:-1], 1):
        (resumed := reading(pack, **options | {"seed": 99})).load_state_dict(state)
        (stepped := pickle.loads(pickle.dumps(reading(pack, **options)))).set_epoch(0, step=step)
        for each in resumed, stepped:
            np.testing.assert_equal(list(each), batches[step:])


def test_other_ranks_finish_an_epoch_with_each_sample_once(pack):
    first = [reading(pack, rank=rank, world_size=2) for rank in range(2)]
    loops = list(map(iter, first))
    seen = [index for loop in loops for (batch,) in itertools.islice(loop, 3) for index in batch.tolist()]
    shares = []
    for rank in range(5):
        (reader := reading(pack, rank=rank, world_size=5)).load_state_dict(first[0].state_dict())
        shares.append(indices_of(reader))
    assert len({*map(len, shares)}) == 1
    assert sorted(seen + [index for share in shares for batch in share for index in batch]) == list(range(COUNT))


def test_a_selection_and_foreign_steps_and_threads_keep_one_shape_to_a_batch(pack):
    steps = [augment.Python(lambda image, rng: 255 - image, moves_pixels=False)]
    options = {"fields": ["image", "index"], "indices": range(0, COUNT, 2), "dtype": "uint8"}
    plain, inverted = list(reading(pack, threads=1, **options)), list(reading(pack, augment=steps, **options))
    np.testing.assert_equal([(255 - images, index) for images, index in plain], inverted)
    assert sorted(np.concatenate([index for _, index in plain])) == list(range(0, COUNT, 2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"crop": 16}, "in place of crop="),
        ({"augment": [augment.Resize(16)]}, "no step can change that"),
        ({"augment": [augment.RandomRotate90()]}, "no step can change that"),
        ({"weights": np.ones(COUNT)}, "can't go with weights="),
        ({"drop_last": True, "batch_size": 16}, "would never come"),
    ],
)
def test_what_would_undo_the_buckets_is_refused(pack, options, cause):
    with pytest.raises(OptionError, match=cause):
        list(reading(pack, **options))


def test_a_side_in_place_of_an_area_is_refused():
    with pytest.raises(OptionError, match=r"area=1024 \* 1024"):
        Buckets(1024)


def test_drop_last_gives_only_full_batches(pack):
    assert {*map(len, indices_of(reading(pack, 4, drop_last=True, patches_per_image=5)))} == {4}


def test_another_batch_size_goes_on_only_between_epochs(pack):
    list(itertools.islice(loop := iter(first := reading(pack, 4)), 5))
    with pytest.raises(OptionError, match="saved with batch_size=4"):
        reading(pack, 7).load_state_dict(first.state_dict())
    list(loop)
    (resumed := reading(pack, 7)).load_state_dict(first.state_dict())
    assert resumed.epoch == 1 and sum(map(len, indices_of(resumed))) == COUNT


def test_buckets_far_larger_than_the_images_are_a_cost_to_warn_of(pack):
    with pytest.warns(packtool.PacktoolWarning, match="gains no detail"):
        Reader(pack, 4, buckets=Buckets(256 * 256))
