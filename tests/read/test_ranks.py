import itertools
import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packtool
from packtool import RandomResizedCrop, Reader
from tests.making import convert, noise


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """400 samples in 40 shards."""
    with packtool.Writer(out := tmp_path_factory.mktemp("sharded"), shard_size=10 * 48) as writer:
        for index in range(400):
            writer.add(noise(index, 4, 4), index % 7)
    return out


def ranks(pack, world_size, batch_size, **options):
    options = {"fields": ["index"], "threads": 1, **options}
    return [Reader(pack, batch_size, seed=0, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def indices(batches):
    return [index for batch in batches for index in batch[0].tolist()]


@settings(max_examples=200)
@given(
    st.integers(1, 120),
    st.integers(1, 12),
    st.integers(1, 7),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, 1, 3]),
)
def test_ranks_take_equal_steps_and_each_sample_once(
    sharded, count, batch_size, world_size, shuffle, drop_last, window
):
    readers = ranks(
        sharded,
        world_size,
        batch_size,
        indices=range(count),
        shuffle=shuffle,
        drop_last=drop_last,
        shuffle_window=window if shuffle else None,
    )
    is_possible = count % world_size == 0 or (batch_size > 1 and count > world_size)
    if (shuffle and not is_possible and not drop_last) or (drop_last and count < batch_size * world_size):
        for reader in readers:
            with pytest.raises(packtool.PacktoolError, match="drop_last=True"):
                next(iter(reader))
        return
    epochs = [list(reader) for reader in readers]
    seen, sizes = (
        [index for epoch in epochs for index in indices(epoch)],
        {len(batch[0]) for epoch in epochs for batch in epoch},
    )
    assert len(set(seen)) == len(seen) and [len(epoch) for epoch in epochs] == [len(reader) for reader in readers]
    assert sizes <= set(range(1, batch_size + 1))
    assert len(set(map(len, epochs))) == 1 or not (is_possible or shuffle or drop_last)
    if drop_last:
        assert sizes <= {batch_size} and count - len(seen) == count % (batch_size * world_size)
    else:
        assert len(seen) == count


def test_a_short_tail_is_shared_so_that_no_batch_has_one_sample(numbered):
    assert [[len(batch[0]) for batch in reader][-3:] for reader in ranks(numbered, 2, 100)] == [
        [100, 51, 51],
        [100, 51, 50],
    ]


@given(st.integers(0, 9), st.integers(1, 4), st.integers(1, 4), st.integers(2, 30), st.booleans())
def test_a_resume_gives_just_the_rest_with_the_same_augmentation(
    sharded, steps, before, after, batch_size, is_weighted
):
    options = {
        "shuffle": True,
        "crop": RandomResizedCrop(3),
        "flip": True,
        "fields": ["index", "image"],
        "indices": range(0, 400, 2),
    }
    options["weights"] = np.arange(200) if is_weighted else None

    def samples(batches):
        return [(int(index), image.tobytes()) for batch in batches for index, image in zip(*batch, strict=True)]

    (alone,), first = ranks(sharded, 1, 64, **options), ranks(sharded, before, 5, **options)
    loops = list(map(iter, first))
    found = [sample for loop in loops for sample in samples(itertools.islice(loop, steps))]
    (state,) = {json.dumps(reader.state_dict()) for reader in first}
    second = ranks(sharded, after, batch_size, **options)
    for reader in second:
        reader.load_state_dict(json.loads(state))
        reader.set_epoch(0)
        iter(reader)
    for _ in range(2):
        found += [sample for reader in second for sample in samples(reader)]
        assert sorted(found) == sorted(samples(alone))
        found = []


def test_after_a_break_the_state_stays_and_the_next_loop_is_a_new_epoch(numbered):
    reader, fresh = (Reader(numbered, 10, seed=0, shuffle=True, fields=["index"]) for _ in range(2))
    epochs = [indices(fresh), indices(fresh)]
    assert indices(itertools.islice(reader, 3)) == epochs[0][:30]
    state = reader.state_dict()
    assert (state["epoch"], state["position"]) == (0, 30) and indices(reader) == epochs[1]
    fresh.load_state_dict(state)
    assert indices(fresh) == epochs[0][30:]


def test_a_state_from_another_pack_or_subset_is_refused(numbered, sharded):
    state = Reader(numbered, 10).state_dict()
    for reader, message in ((Reader(sharded, 10), "another pack"), (Reader(numbered, 10, indices=[1]), "indices")):
        with pytest.raises(packtool.PacktoolError, match=message):
            reader.load_state_dict(state)


def test_weights_balance_classes(numbered):
    labels = packtool.Dataset(numbered).labels
    weights = np.array([9.0, 0, *[1] * 8])[labels]
    drawn = np.concatenate(
        [each for reader in ranks(numbered, 2, 50, weights=weights, fields=["label"]) for (each,) in reader]
    )
    assert len(drawn) == 1003 and 1 not in drawn and (drawn == 0).mean() == pytest.approx(9 / 17, abs=0.05)


def test_a_window_keeps_few_shards_open_and_deals_them_anew(sharded):
    readers, dealt = ranks(sharded, 4, 10, shuffle=True, shuffle_window=5), set()
    for _ in range(3):
        for reader in readers:
            shards = np.array(indices(reader)) // 10
            assert len(set(shards)) == 10 and len(set(shards[:50])) == 5 and len(set(shards[:10])) > 2
            dealt.add(frozenset(shards))
    assert len(dealt) == 12


def test_a_window_resumes_only_with_the_same_world_size(sharded):
    options = {"shuffle": True, "shuffle_window": 3}
    first, second = ranks(sharded, 3, 7, **options), ranks(sharded, 3, 11, **options)
    seen = [index for reader in first for index in indices(itertools.islice(reader, 4))]
    for reader in second:
        reader.load_state_dict(first[0].state_dict())
        seen += indices(reader)
    assert sorted(seen) == list(range(400))
    with pytest.raises(packtool.PacktoolError, match="world size of 3"):
        ranks(sharded, 2, 7, **options)[0].load_state_dict(first[0].state_dict())


def test_a_window_on_a_pack_sorted_by_class_stops(mixed, pictures, out):
    with pytest.raises(packtool.PacktoolError, match="--shuffle"):
        Reader(mixed, 4, crop=8, shuffle=True, shuffle_window=2)
    convert("folder", pictures, out, shuffle=0, shard_size="60kB")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(list(Reader(out, 4, crop=8, shuffle=True, shuffle_window=2))) == 8


def test_under_torchrun_a_shuffled_reader_takes_its_ranks_share(numbered, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    shares = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        shares.append(indices(Reader(numbered, 100, shuffle=True, fields="index")))
    assert list(map(len, shares)) == [502, 501] and sorted(shares[0] + shares[1]) == list(range(1003))
    choices = {}, {"distributed": True}, {"shuffle": True, "distributed": False}
    assert [len(indices(Reader(numbered, 100, fields="index", **each))) for each in choices] == [1003, 501, 1003]


def test_outside_a_loop_epoch_names_the_next_one(numbered):
    reader, seen = Reader(numbered, 600, shuffle=True), []
    for _ in range(2):
        reader.set_epoch(reader.epoch)
        for _ in reader:
            seen.append(reader.epoch)
            break
    states = [reader.state_dict() for _ in reader]
    reader.load_state_dict(states[-1])
    assert (seen, reader.epoch) == ([0, 1], 3)


def test_stop_iteration_in_a_transform_drops_no_batch_silently(numbered):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Reader(numbered, 100, transform=lambda batch: next(iter(()))))
