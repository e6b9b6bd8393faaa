import dataclasses
import shutil
import struct
import subprocess

import pytest

from packtool.pixels import kernel
from packtool.pixels.canvas import DTYPES, whole
from tests.making import ROOT
from tests.pixels.test_kernel import random_case


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """Runs draw.c on some cases."""
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("Debian's gcc-aarch64-linux-gnu and qemu-user are not installed")
    native, program = ROOT / "packtool/pixels/native", tmp_path_factory.mktemp("aarch64") / "draw"
    sources = [ROOT / "tests/pixels/draw.c", *(file for file in native.glob("*.c") if file.name != "module.c")]
    flags = ["-O3", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-static", "-I", native]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, *sources, "-lm", "-o", program], check=True)

    def run(cases, *arguments):
        given = []
        for image, placement, size, format in cases:
            types = list(DTYPES).index(format.source_dtype), list(DTYPES).index(format.dtype)
            switches = format.planar, format.bicubic, format.clip, format.stream
            settings = struct.pack("<9i11q", *types, format.channels, *size, *switches, *placement)
            given += [settings, format.scale_and_bias.tobytes(), image.tobytes()]
        command = ["qemu-aarch64", program, *arguments]
        return subprocess.run(command, input=b"".join(given), capture_output=True, check=True).stdout

    return run


def test_the_portable_path_gives_the_twins_bytes_on_aarch64(emulated):
    cases = [random_case(seed) for seed in range(1500)]
    assert emulated(cases) == b"".join(kernel.draw(*case, "numpy").tobytes() for case in cases)


def test_a_step_sees_uint8_between_the_resize_and_the_normalising(emulated):
    cases, expected = [case for case in map(random_case, range(200)) if case[3].source_dtype == "uint8"], []
    for image, placement, size, format in cases:
        tile = kernel.draw(image, placement, size, dataclasses.replace(format, dtype="uint8", planar=False), "numpy")
        expected.append(kernel.draw(255 - tile, whole(*size), size, format, "numpy").tobytes())
    assert emulated(cases, "invert") == b"".join(expected)
