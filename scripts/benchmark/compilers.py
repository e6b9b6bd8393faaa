"""The kernel as Clang builds it, and as Zig does where there is no compiler, against this tree's. They take turns."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import packtool
from packtool import augment
from scripts.benchmark.setting import ratio_row, ratio_table

_ROOT, _TURNS = Path(__file__).resolve().parents[2], 5
_ROWS = {
    "centre crop": ["--crop", "224"],
    "random resized crop": ["--crop", "resized:224", "--flip"],
    "RandAugment and erasing": ["--augment", f"{__file__}:RAND"],
    "DeiT": ["--recipe", "deit"],
    "SimCLR: jitter with blur": ["--recipe", "simclr"],
}
_COMPILERS = {"Clang": "clang", "Zig": "false"}
RAND = [
    augment.RandomResizedCrop(224), augment.RandomHorizontalFlip(), augment.RandAugment(interpolation="bilinear"),
    augment.RandomErasing(0.25),
]  # fmt: skip


def _seconds_a_sample(tree: Path, pack: Path, flags: list[str]) -> float:
    command = [sys.executable, "-m", "packtool", "bench", pack, "--json", "--batch-size", "64", *flags]
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (tree, _ROOT)))}
    return 1 / json.loads(subprocess.check_output(command, cwd=tree, env=os.environ | paths))["images_per_second"]


def report(work: Path) -> str:
    pack, trees, rows = work / "compilers/pack", [work / "compilers" / name for name in _COMPILERS], []
    for tree, compiler in zip(trees, _COMPILERS.values(), strict=True):
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir", "--target", tree]
        subprocess.run([*install, f"git+file://{_ROOT}"], env=os.environ | {"CC": compiler}, check=True)
    packtool.convert("imagenet", work / "images.rec", pack, quiet=True)
    for name, flags in _ROWS.items():
        turns = ([_seconds_a_sample(tree, pack, flags) for tree in (_ROOT, *trees)] for _ in range(_TURNS))
        own, *others = map(list, zip(*turns, strict=True))
        rows += [
            ratio_row(f"{name}, built by {by}", each, "GCC", own) for by, each in zip(_COMPILERS, others, strict=True)
        ]
    shutil.rmtree(work / "compilers")
    return ratio_table(rows)
