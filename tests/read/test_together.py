import collections
import itertools

import numpy as np
import pytest

import packtool
from packtool import Reader, augment
from packtool.errors import OptionError


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    """7 labelled gray images, and 22 of colour and another size with no labels."""
    folder, rng = tmp_path_factory.mktemp("together"), np.random.default_rng(0)
    with packtool.Writer(folder / "few") as few, packtool.Writer(folder / "many") as many:
        for at in range(7):
            few.add(rng.integers(0, 256, (10, 10, 1), np.uint8), at % 2)
        for _ in range(22):
            many.add(rng.integers(0, 256, (12, 14, 3), np.uint8))
    return [folder / "few", folder / "many"]


def reading(packs, batch_size=4, **options):
    return Reader(packs, batch_size, **{"together": True, "shuffle": True, "seed": 2} | options)


def test_each_step_has_a_batch_of_each_pack_with_its_own_fields(packs):
    reader = reading(packs)
    shapes = [(images.shape, labels.shape, others.shape) for (images, labels), (others,) in reader]
    assert shapes == [((count, 1, 10, 10), (count,), (count, 3, 12, 14)) for count in (4, 4, 4, 4, 4, 2)]
    assert len(reader) == 6 and [len(each.dataset) for each in reader.members] == [7, 22]


@pytest.mark.parametrize("world_size", [1, 2, 3])
def test_the_longest_comes_once_an_epoch_and_the_others_go_round(packs, world_size):
    readers = [reading(packs, fields=["index"], rank=rank, world_size=world_size) for rank in range(world_size)]
    few = collections.Counter()
    for _ in range(7):
        steps = [batch for step in zip(*readers, strict=True) for batch in step]
        assert sorted(np.concatenate([many for _, (many,) in steps])) == list(range(22))
        few.update(np.concatenate([own for (own,), _ in steps]).tolist())
        assert len(few) == 7 and max(few.values()) - min(few.values()) <= 1


def test_one_pack_twice_has_other_orders_and_draws(packs):
    steps = list(reading([packs[1]] * 2, 22, crop=packtool.RandomCrop(4), fields=["index", "crop_top_left"]))
    ((order, corners), (other_order, other_corners)), *_ = steps
    assert (order != other_order).any() and (corners != other_corners).any()


def test_unshuffled_packs_come_in_order_every_epoch(packs):
    reader = reading(packs, 11, shuffle=False, fields={"at": "index"})
    for _ in range(2):
        assert np.concatenate([few["at"] for few, _ in reader]).tolist() == [at % 7 for at in range(22)]


def test_a_dict_gives_one_pack_its_own_arguments(packs):
    views = [[augment.RandomCrop(8)], [augment.RandomCrop(6)]]
    reader = reading([{"path": packs[0], "batch_size": 1}, {"path": packs[1], "views": views}], 6)
    (images, _), ((weak, strong),) = next(iter(reader))
    assert (len(reader), images.shape, weak.shape, strong.shape) == (7, (1, 1, 10, 10), (6, 3, 8, 8), (6, 3, 6, 6))


def test_a_state_resumes_every_pack(packs):
    reader = reading(packs, crop=packtool.RandomCrop(6), flip=True)
    list(reader)
    list(itertools.islice(loop := iter(reader), 3))
    resumed = reading(packs, crop=packtool.RandomCrop(6), flip=True, seed=None)
    resumed.load_state_dict(state := reader.state_dict())
    np.testing.assert_equal([list(resumed), list(resumed)], [list(loop), list(reader)])
    with pytest.raises(OptionError, match="another"):
        reading([{"path": packs[0], "indices": [0, 1]}, packs[1]]).load_state_dict(state)


def test_torch_gives_tensors_on_a_device(packs):
    pytest.importorskip("torch")
    (images, labels), (others,) = next(iter(packtool.torch.Reader(packs, 2, together=True, device="meta")))
    assert images.is_meta and labels.is_meta and others.shape == (2, 3, 12, 14)


def test_what_is_one_packs_is_asked_of_its_member(packs):
    reader = reading(packs, shuffle=False)
    _, (images,) = next(iter(reader))
    with pytest.raises(OptionError, match="members"):
        reader.denormalize(images)
    np.testing.assert_array_equal(
        reader.members[1].denormalize(images)[0].transpose(1, 2, 0), packtool.Dataset(packs[1])[0][0]
    )
    with pytest.raises(OptionError, match="two or more"):
        reading(packs[0])


def test_a_state_goes_on_only_with_each_packs_own_steps(packs):
    reader, flip = reading(packs), [augment.RandomHorizontalFlip()]
    reader.members[0].set_augment(flip)
    list(itertools.islice(loop := iter(reader), 3))
    (resumed := reading(packs)).load_state_dict(reader.state_dict())
    with pytest.raises(OptionError, match="other steps"):
        list(resumed)
    resumed.members[0].set_augment(flip)
    np.testing.assert_equal(list(resumed), list(loop))

    resumed.load_state_dict(reading(packs).state_dict())  # between two epochs, new steps must come after it
    with pytest.raises(OptionError, match="other steps"):
        list(resumed)
    resumed.set_augment(flip)
    assert len(list(resumed)) == 6
