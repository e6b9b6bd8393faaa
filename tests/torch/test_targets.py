"""Masks, keypoints and bands as tensors, on every device that is here."""

import numpy as np
import pytest

import packtool
from packtool import PacktoolError
from tests.making import noise
from tests.read.test_targets import FIELDS, STEPS, bands, pack, rows  # noqa: F401

torch = pytest.importorskip("torch")
Reader = pytest.importorskip("packtool.torch").Reader


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return request.param


def check_against_numpy(pack, device, own, **shared):  # noqa: F811
    shared = {"fields": FIELDS, "shuffle": True, **shared}
    found, expected = (
        rows(Reader(pack, 5, seed=0, device=device, **own, **shared)),
        rows(packtool.Reader(pack, 5, seed=0, **shared)),
    )
    for tensors, arrays in zip(found, expected, strict=True):
        for name, tensor, array in zip(FIELDS, tensors, arrays, strict=True):
            assert tensor.device.type == device and tensor.shape == array.shape
            if name == "image":
                assert np.allclose(tensor.float().cpu(), array, rtol=0.01 if "dtype" in own else 0, atol=1e-5)
            else:
                assert np.array_equal(tensor.cpu(), array) and tensor.cpu().numpy().dtype == array.dtype


@pytest.mark.parametrize("own", [{}, {"memory_format": torch.channels_last}, {"dtype": torch.bfloat16}])
def test_tensors_hold_what_the_arrays_do(pack, device, own):  # noqa: F811
    check_against_numpy(pack, device, own, augment=STEPS)
    check_against_numpy(pack, device, own, augment=STEPS[:1], crop=None)


def test_another_device_gets_every_field_in_its_shape_and_type(pack):  # noqa: F811
    here, there = (rows(Reader(pack, 5, seed=0, fields=FIELDS, augment=STEPS, device=each)) for each in ("cpu", "meta"))
    for own, other in zip(here, there, strict=True):
        assert [(each.shape, each.dtype, True) for each in own] == [(e.shape, e.dtype, e.is_meta) for e in other]


def test_a_resident_pack_moves_its_targets_and_bands_are_refused(pack, bands, device):  # noqa: F811
    if bands:
        with pytest.raises(PacktoolError, match=r"resident=True is for gray or RGB.*Leave resident out"):
            Reader(pack, 5, resident=True)
    else:
        check_against_numpy(pack, device, {"resident": True}, crop=packtool.RandomCrop(44, 4), flip=True)


@pytest.mark.parametrize("own", [{}, {"memory_format": torch.channels_last}])
def test_each_role_reaches_the_device_as_it_does_the_cpu(out, device, own):
    with packtool.Writer(out, roles=["target", "depth"]) as writer:
        for seed in range(40):
            depth = noise(seed, 24, 32, 1)[:, :, 0].astype(np.uint16) * 100
            writer.add(noise(seed, 24, 32), target=noise(seed + 99, 48, 64), depth=depth)
    options = {"shuffle": True, "seed": 0, "crop": packtool.RandomCrop(16), "flip": True, "prefetch": 2}
    found = list(Reader(out, 4, device=device, **options, **own))
    for tensors, arrays in zip(found, packtool.Reader(out, 4, **options), strict=True):
        for tensor, array in zip(tensors, arrays, strict=True):
            assert tensor.device.type == device and np.allclose(tensor.cpu(), array, atol=1e-6)
