"""Masks, keypoints and bands as tensors, on every device that is here."""

import numpy as np
import pytest

import packtool
from packtool import PacktoolError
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
