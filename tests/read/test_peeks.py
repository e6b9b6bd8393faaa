"""`next(iter(reader))`, and what `reader.epoch` says when a loop ends early."""

import itertools
import pickle

import pytest

import packtool
from packtool import Reader


def shuffled(pack, **options):
    return Reader(pack, 10, seed=0, shuffle=True, indices=range(100), fields=["index"], **options)


def indices(batches):
    return [index for (batch,) in batches for index in batch.tolist()]


def by_dropping_the_iterator(reader):
    next(iter(reader))


def by_keeping_the_iterator(reader):
    next(batches := iter(reader))
    return batches


def twice(reader):
    for _ in range(2):
        for _ in reader:
            break


@pytest.mark.parametrize("peek", [by_dropping_the_iterator, by_keeping_the_iterator, twice])
def test_a_peek_on_one_rank_does_not_part_the_ranks(numbered, peek):
    first, second, untouched = (shuffled(numbered, rank=rank, world_size=2) for rank in (0, 1, 0))
    for epoch in range(3):
        kept = peek(first)
        assert first.epoch == second.epoch == epoch
        seen = indices(first)
        assert seen == indices(untouched) and sorted(seen + indices(second)) == list(range(100))
        assert first.state_dict() == second.state_dict()
        del kept


def test_a_peek_inside_a_loop_changes_neither_its_epoch_nor_its_state(numbered):
    first, second = (shuffled(numbered, rank=rank, world_size=2) for rank in range(2))
    for epoch in range(2):
        for step, _ in enumerate(zip(first, second, strict=True)):
            if step in (0, 2, 4):
                next(iter(first))
            assert first.epoch == epoch and first.state_dict() == second.state_dict()


def test_a_peek_before_the_ranks_are_known_is_forgotten(numbered, monkeypatch):
    pytest.importorskip("torch")
    reader = packtool.torch.Reader(numbered, 10, shuffle=True, indices=range(100), fields=["index"])
    next(iter(reader))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert indices(reader) == indices(shuffled(numbered, rank=1, world_size=2))


@pytest.mark.parametrize("sets_the_epoch", [False, True])
def test_a_peek_after_resuming_loses_no_sample(numbered, sets_the_epoch):
    saved, resumed = shuffled(numbered), shuffled(numbered)
    seen = indices(itertools.islice(saved, 3))
    resumed.load_state_dict(saved.state_dict())
    next(iter(resumed))
    if sets_the_epoch:
        resumed.set_epoch(0)
    assert sorted(seen + indices(resumed)) == list(range(100)) and resumed.epoch == 1


def test_taking_every_batch_by_a_peek_stops_among_ranks(numbered):
    reader = shuffled(numbered, rank=0, world_size=2)
    with pytest.raises(packtool.PacktoolError, match="keep the iterator"):
        for _ in range(5):
            next(iter(reader))


@pytest.mark.parametrize("where", ["transform", "loop"])
def test_after_an_exception_epoch_names_the_next_loop(numbered, where):
    failing = set(indices(shuffled(numbered))[30:40])

    def fail(batch):
        return 1 / (set(batch[0].tolist()) != failing) and batch

    reader, fresh = shuffled(numbered, transform=fail if where == "transform" else None), shuffled(numbered)
    with pytest.raises(ZeroDivisionError) as caught:
        for batch in reader:
            fail(batch)
    fresh.set_epoch(reader.epoch)
    assert caught.traceback and reader.epoch == 1 and indices(reader) == indices(fresh)


def test_a_reader_can_be_pickled_inside_a_loop(numbered):
    reader = shuffled(numbered)
    copies = [pickle.loads(pickle.dumps(reader)) for _ in reader]
    assert copies[4].state_dict()["position"] == 50 and indices(copies[4]) == indices(reader)


def test_the_last_batch_of_a_restored_epoch_ends_it_though_nobody_asks_for_more(numbered):
    reader = shuffled(numbered)
    reader.load_state_dict({**reader.state_dict(), "position": 90})
    assert len(indices(itertools.islice(reader, 1))) == 10 and reader.epoch == 1 and len(indices(reader)) == 100
