"""What only Windows needs. conftest.py leaves this file out elsewhere."""

import errno
import gc
import os
import shutil

import numpy as np
import pytest

import packtool
from packtool import kernel
from packtool.storage.paths import place_of
from tests.making import noise, put, python
from tests.sources.making import refusal


@pytest.mark.parametrize("name", ["C:", "a?", "nul", "val."])
def test_a_split_that_windows_cannot_name_is_refused(out, name):
    splits = {"train": [(noise(0), 0)], name: [(noise(1), 0)]}
    assert "can't name a folder" in refusal("dataset", splits, out, workers=1) and not out.exists()


def test_a_mapped_file_that_windows_will_not_delete_goes_once_it_is_unmapped(numbered, out, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "as on exFAT, and on NTFS before Windows 10")

    dataset, shard = packtool.Dataset(shutil.copytree(numbered, out)), next(out.glob("image-00000-*"))
    others = set(out.iterdir()) - {shard}
    monkeypatch.setattr(os, "remove", refuse)
    place_of(shard).remove()
    assert not shard.exists() and np.array_equal(dataset[5][0], packtool.Dataset(numbered)[5][0])
    del dataset
    gc.collect()
    assert set(out.iterdir()) == others


LOADING = """
import ctypes, turbojpeg
from packtool.images import jpeg
mode, load = ctypes.windll.kernel32.GetThreadErrorMode, turbojpeg.cdll.LoadLibrary
turbojpeg.cdll.LoadLibrary = lambda path: print(mode()) or load(path)
print(jpeg.decoder_name(), mode())"""


def test_a_broken_libturbojpeg_is_tried_with_dialogs_off_and_passed_over(tmp_path):
    put(tmp_path / "turbojpeg.dll", "no library")
    done = python("-c", LOADING, env={"PATH": f"{tmp_path};{os.environ['PATH']}"}, timeout=60)
    assert done.stdout.split() == ["1", "opencv", "0"]


def test_the_kernel_has_the_vector_path_of_this_cpu():
    has_avx2 = np._core._multiarray_umath.__cpu_features__["AVX2"]
    assert ("avx2" in kernel.PATHS) == has_avx2
