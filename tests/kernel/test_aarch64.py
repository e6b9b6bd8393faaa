import shutil
import struct
import subprocess

import numpy as np
import pytest

from packtool import augment, kernel
from packtool.augment.pipeline import pipeline_of
from packtool.augment.plan import Plan
from packtool.kernel.canvas import OutputFormat
from packtool.pack import Recipe
from tests.kernel.test_kernel import random_bands, random_case
from tests.making import ROOT, noise
from tests.reference import compact as compact_twin
from tests.reference import placing


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """Runs draw.c on some cases."""
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("Debian's gcc-aarch64-linux-gnu and qemu-user are not installed")
    native, binary = ROOT / "packtool/kernel/native", tmp_path_factory.mktemp("aarch64") / "draw"
    sources = [
        ROOT / "tests/kernel/draw.c",
        *(file for file in native.glob("*.c") if not file.name.startswith("module")),
    ]
    flags = ["-O3", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-static", "-I", native]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, *sources, "-lm", "-o", binary], check=True)

    def run(path, cases, programs=None, is_compact=False):
        given = []
        for at, (image, placement, size, format) in enumerate(cases):
            ops = programs[at] if programs else np.empty(0)
            _, source_type, type, planar, clip, stream, _, nodata = format.for_native
            switches = planar, format.bicubic, clip, stream
            numbers = source_type, type, format.channels, *size, *switches, len(ops), is_compact, nodata
            settings = struct.pack("<12i11q", *numbers, *placement)
            given += [settings, format.scale_and_bias.tobytes(), image.tobytes(), ops.tobytes()]
        command = ["qemu-aarch64", binary, path]
        return subprocess.run(command, input=b"".join(given), capture_output=True, check=True).stdout

    return run


@pytest.mark.parametrize("path", ["portable", "neon"])
def test_each_path_gives_the_twins_bytes_on_aarch64(emulated, path):
    cases = [random_case(seed) for seed in range(1500)]
    cases += [case for case in map(random_bands, range(200)) if case[3].dtype != "uint8"]
    assert emulated(path, cases) == b"".join(placing.draw(*case).tobytes() for case in cases)


def test_compact_is_written_and_read_as_the_twin_does_on_aarch64(emulated):
    cases, expected = [case for case in map(random_case, range(400)) if case[0].dtype == np.uint8], []
    for image, *rest in cases:
        stored = compact_twin.expand(data := compact_twin.compress(image), image.shape)
        error, picture = ((stored.astype(int) - image) ** 2).sum(), placing.draw(stored, *rest)
        expected += [data.tobytes(), struct.pack("<q", error), picture.tobytes()]
    assert emulated("neon", cases, is_compact=True) == b"".join(expected)


def as_torchvision():
    return [
        augment.RandomResizedCrop((21, 40)), augment.ColorJitter(1, 1, 1, 0.5), augment.GaussianBlur(9),
        augment.TimmRandAugment(p=1, magnitude_std=9, interpolation="random"), augment.TrivialAugmentWide(),
        augment.RandomCrop(33, 9, padding_mode="reflect"), augment.RandomErasing(value="rand"),
    ]  # fmt: skip


def as_albumentations():
    A = pytest.importorskip("albumentations")
    return [
        A.RandomResizedCrop((21, 40)), A.RandomScale((-0.9, 0)), A.D4(), A.Perspective(border_mode=4),
        A.GridDistortion(1),
        A.OpticalDistortion(0.5), A.ColorJitter(), A.HueSaturationValue(), augment.RandomHSV(0.5),
        augment.RandomZoomOut(9), augment.Resize((33, 33), "lanczos"),
    ]  # fmt: skip


@pytest.mark.parametrize("recipe", [as_torchvision, as_albumentations])
def test_augmenting_gives_this_machines_bytes_on_aarch64(emulated, recipe):
    steps = recipe()
    image, format = noise(0, 50, 60), OutputFormat(np.full((2, 3), 0.3, np.float32), dtype="float32", planar=True)
    count, outputs = 300, np.empty((300, 3, 33, 33), np.float32)
    plan = Plan(count, (50, 60), format)
    planned = pipeline_of(steps, Recipe(3, "uint8", False, None, None), True).plan(plan, 0, np.arange(count)).program()
    locations = np.array([[0, 0, image.nbytes]] * count)
    kernel.render(kernel.Buffers([(image, None)]), locations, [kernel.View(planned, (33, 33), (outputs,))], format)
    cases = [(image, row, (33, 33), format) for row in planned.placements.tolist()]
    assert emulated("neon", cases, [planned.ops[first:end] for first, end in planned.ranges]) == outputs.tobytes()
