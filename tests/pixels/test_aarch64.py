import shutil
import struct
import subprocess

import pytest

from packtool.pixels import kernel
from packtool.pixels.canvas import DTYPES
from tests.making import ROOT
from tests.pixels.test_kernel import random_case


def test_the_portable_path_gives_the_twins_bytes_on_aarch64(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("Debian's gcc-aarch64-linux-gnu and qemu-user are not installed")
    native = ROOT / "packtool/pixels/native"
    sources = [ROOT / "tests/pixels/draw.c", *(file for file in native.glob("*.c") if file.name != "module.c")]
    flags = ["-O3", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-static", "-I", native]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, *sources, "-lm", "-o", tmp_path / "draw"], check=True)
    cases, types, given = [random_case(seed) for seed in range(1500)], list(DTYPES), []
    for image, placement, size, style in cases:
        settings = [
            types.index(style.source_dtype),
            types.index(style.dtype),
            style.channels,
            *size,
            style.planar,
            style.bicubic,
            style.clip,
            style.stream,
        ]
        given += [struct.pack("<9i11q", *settings, *placement), style.levels.tobytes(), image.tobytes()]
    drawn = subprocess.run(
        ["qemu-aarch64", tmp_path / "draw"], input=b"".join(given), capture_output=True, check=True
    ).stdout
    assert drawn == b"".join(kernel.draw(*case, "numpy").tobytes() for case in cases)
