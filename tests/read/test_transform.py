import functools

import numpy as np
import pytest

import packtool
from packtool import Reader
from tests.making import MEAN, STD, convert


def test_a_transform_is_given_its_batchs_epoch_though_it_runs_ahead(numbered):
    reader = Reader(numbered, 400, fields=["index"], transform=lambda batch, epoch: epoch)
    found = [list(reader), list(reader)]
    reader.set_epoch(7)
    assert [*found, list(reader), list(reader)] == [[epoch] * 3 for epoch in (0, 1, 7, 8)]


def draws(pack, seed=0, **options):
    return Reader(pack, 100, seed=seed, fields=["index"], transform=lambda batch, *, rng=None: rng.random(), **options)


def test_a_transforms_rng_follows_the_seed_the_epoch_and_the_batch(numbered):
    reader = draws(numbered, threads=1)
    epochs = [list(reader), list(reader)]
    others = [*draws(numbered, seed=1), *draws(numbered, rank=1, world_size=2)]
    assert epochs[0] == list(draws(numbered, threads=5)) and len({*epochs[0], *epochs[1], *others}) == 39
    resumed = draws(numbered)
    resumed.load_state_dict({**reader.state_dict(), "epoch": 1, "position": 300})
    assert list(resumed) == epochs[1][3:]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (functools.partial(lambda batch, rng: rng, rng="own"), "own"),
        (lambda batch, rng="own": rng, "own"),
        (lambda batch, epoch=5: epoch, 5),
        (lambda batch, epoch=0: epoch, 3),
        (lambda batch, **others: others, {}),
        (len, 2),
    ],
)
def test_a_parameter_that_the_caller_has_bound_keeps_its_value(numbered, transform, expected):
    reader = Reader(numbered, 10, transform=transform)
    reader.set_epoch(3)
    assert next(iter(reader)) == expected


def by_channel(values):
    return np.asarray(values, np.float32)[:, None, None]


@pytest.fixture(scope="module")
def photos(pictures, tmp_path_factory):
    convert("folder", pictures, out := tmp_path_factory.mktemp("photos"), size=32)
    return out


def fault_of(pack, change, kind=Reader, **options):
    reader = kind(pack, 6, transform=lambda batch: (change(batch[0]), batch[1]), **options)
    try:
        assert len([*reader, *reader]) == 10
    except packtool.PacktoolError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda images: (images - by_channel(MEAN)) / by_channel(STD), {}, "a second time"),
        (lambda images: (images - MEAN) / STD, {"layout": "NHWC"}, "a second time"),
        (lambda images: images[..., ::-1] * 2 - 1, {}, "a second time"),
        (lambda images: np.clip(images * 1.2, 0, 1), {}, "clamp"),
        (lambda images: (images - by_channel(MEAN)) / by_channel(STD), {"normalize": "unit"}, None),
        (lambda images: np.clip(images * 1.2, 0, 1), {"normalize": "unit"}, None),
        (lambda images: np.clip(images * by_channel(STD) + by_channel(MEAN), 0, 1), {}, None),
        (lambda images: images * (np.arange(32) > 12), {}, None),
        (lambda images: images[:, :, 4:20, 4:20] * 3, {}, None),
        (lambda images: (images + images[::-1]) / 2, {}, None),
    ],
)
def test_normalising_twice_or_clamping_stops(photos, change, options, words):
    found = fault_of(photos, change, **options)
    assert words in found if words else not found


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("Normalize", (MEAN.tolist(), STD.tolist()), "a second time"),
        ("ColorJitter", (0.4, 0.4, 0.4), "clamp"),
        ("RandomErasing", (1,), None),
        ("GaussianBlur", (5,), None),
        ("RandomRotation", (40,), None),
    ],
)
@pytest.mark.slow
def test_torchvisions_own_steps_are_told_apart(photos, name, arguments, words):
    torch, steps = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    torch.manual_seed(0)
    found = fault_of(photos, getattr(steps, name)(*arguments), packtool.torch.Reader, threads=1)
    assert words in found if words else not found
