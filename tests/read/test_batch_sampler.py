import itertools
import random

import numpy as np
import pytest

import packtool
from packtool import Reader, augment
from packtool.errors import OptionError

COUNT = 24


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """Each image has its index as its level."""
    with packtool.Writer(path := tmp_path_factory.mktemp("sampled") / "pack") as writer:
        for at in range(COUNT):
            writer.add(
                np.full((12, 12 + at % 3, 3), at + 1, np.uint8),
                at % 4,
                name=f"class {at % 4}/{at // 2}.{'png' if at % 2 else 'jpg'}",
            )
    return path


def reading(pack, sampler, **options):
    return Reader(pack, batch_sampler=sampler, **{"fields": ["index"], "seed": 1} | options)


def indices_of(batches):
    return [batch[0].tolist() for batch in batches]


class Seeded:
    def __init__(self, steps=6):
        self.epoch, self.steps = 0, steps

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        rng = random.Random(self.epoch)
        return (
            rng.sample(range(COUNT), rng.randint(1, 5))
            for _ in (range(self.steps) if self.steps else itertools.count())
        )


def test_batches_are_the_samplers_whatever_their_sizes(pack):
    batches = [[3], [0, 0, 5], list(range(COUNT)) * 3, np.array([7, 8])]
    reader = reading(pack, batches, fields=["image", "label", "index"], crop=8, dtype="uint8")
    for _ in range(2):
        for (images, labels, indices), wanted in zip(reader, batches, strict=True):
            assert indices.tolist() == list(wanted) == (images[:, 0, 0, 0] - 1).tolist()
            assert labels.tolist() == [each % 4 for each in wanted]
    assert (len(reader), reader.batch_size, reader.epoch) == (4, None, 2)


def test_indices_are_positions_in_the_selection(pack):
    assert indices_of(reading(pack, [[0, 2], [1]], indices=[10, 20, 5])) == [[10, 5], [20]]


def test_torchs_samplers_give_a_dataloaders_batches(pack):
    torch = pytest.importorskip("torch")

    def sampler():
        shared = torch.utils.data.DistributedSampler(range(COUNT), num_replicas=2, rank=1, seed=4)
        return torch.utils.data.BatchSampler(shared, 5, False)

    reader, theirs = packtool.torch.Reader(pack, batch_sampler=sampler(), fields=["index"]), sampler()
    for epoch in range(3):
        theirs.sampler.set_epoch(epoch)
        assert indices_of(reader) == [
            each.tolist() for each in torch.utils.data.DataLoader(range(COUNT), batch_sampler=theirs)
        ]
    reader.configure(rank=0, world_size=2)
    with pytest.raises(OptionError, match="share that out again"):
        list(reader)


def test_an_epoch_that_the_caller_sets_on_the_sampler_stands(pack):
    reader, oracle = reading(pack, sampler := Seeded()), Seeded()
    for epoch in 7, 7, 2:
        sampler.set_epoch(epoch), oracle.set_epoch(epoch)
        assert indices_of(reader) == list(oracle)


def test_an_endless_sampler_is_read_as_far_as_the_loop_goes(pack):
    reader = reading(pack, Seeded(steps=None))
    assert indices_of(itertools.islice(reader, 1300)) == list(itertools.islice(Seeded(steps=None), 1300))
    with pytest.raises(TypeError, match="no len"):
        len(reader)


@pytest.mark.parametrize("steps", [511, 512, 513, 514, 1024, 1025, 1027])
@pytest.mark.parametrize("world_size", [1, 2])
def test_ranks_take_turns_and_equal_steps(pack, steps, world_size):
    shares = [indices_of(reading(pack, Seeded(steps), rank=rank, world_size=world_size)) for rank in range(world_size)]
    given = [batch for step in zip(*shares, strict=True) for batch in step]
    assert given[:steps] == list(Seeded(steps)) and len(given) == steps + -steps % world_size


@pytest.mark.parametrize("taken", [2, 512, 600])
def test_a_state_resumes_with_the_same_crops(pack, taken):
    options = {"fields": ["index", "crop_top_left"], "crop": packtool.RandomCrop(4)}
    reader = reading(pack, Seeded(700), **options)
    list(reader)
    list(itertools.islice(loop := iter(reader), taken))
    (resumed := reading(pack, Seeded(700), **options)).load_state_dict(reader.state_dict())
    np.testing.assert_equal(list(resumed), list(loop))


def test_a_sampler_that_cannot_repeat_itself_is_not_resumed(pack):
    class Unseeded:
        def __iter__(self):
            return (random.sample(range(COUNT), 8) for _ in range(9))

    (reader := reading(pack, Unseeded())).set_epoch(0, step=3)
    with pytest.raises(OptionError, match="other batches each time"):
        list(reader)


def test_a_mosaic_takes_no_sample_that_the_sampler_leaves_out(pack):
    reader = reading(pack, [[0, 1, 2]] * 30, fields=["image"], augment=augment.Mosaic(16, fill=0), dtype="uint8")
    assert max(images.max() for (images,) in reader) == 3


def test_each_batch_is_padded_to_its_own_largest(pack):
    reader = reading(pack, [[0, 3], [0, 1], [2]], fields=["image"], pad_to_multiple=1)
    assert [images.shape for (images,) in reader] == [(2, 3, 12, 12), (2, 3, 12, 13), (1, 3, 12, 14)]


@pytest.mark.parametrize(
    ("sampler", "options", "cause"),
    [
        (range(5), {}, "BatchSampler"),
        ([[0, COUNT]], {}, "gave the index 24"),
        ([[0], []], {}, "non-empty"),
        ([], {}, "no batch"),
        ([[0]], {"shuffle": True}, "shuffle="),
        ([[0]], {"batch_size": 4}, "batch_size="),
    ],
)
def test_a_wrong_sampler_is_named(pack, sampler, options, cause):
    with pytest.raises(OptionError, match=cause):
        indices_of(reading(pack, sampler, **options))


def test_a_generator_does_not_give_a_second_epoch_of_nothing(pack):
    reader = reading(pack, ([at] for at in range(3)))
    assert indices_of(reader) == [[0], [1], [2]]
    with pytest.raises(OptionError, match="one loop"):
        indices_of(reader)


@pytest.mark.parametrize(
    "names",
    [
        ["class 1/2.png", "class 0/0.jpg"],
        ["class 1\\2.png\r\n", "./class 0/0"],
        np.array(["2.png", "0.jpg"]),
        np.array(["2.png", "0.jpg"], object),
    ],
)
def test_samples_are_selected_by_name(pack, names):
    assert indices_of(Reader(pack, 4, indices=names, fields=["index"])) == [[5, 0]]
    assert packtool.Dataset(pack, ["index"], indices=names)[0] == (5,)


@pytest.mark.parametrize(("name", "cause"), [("2", "fits 2 samples"), ("99.png", "no sample for 1 name")])
def test_a_name_that_fits_no_sample_or_two_is_refused(pack, name, cause):
    with pytest.raises(OptionError, match=cause):
        Reader(pack, 4, indices=["0.jpg", name])
