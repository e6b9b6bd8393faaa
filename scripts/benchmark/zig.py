"""The kernel as Zig builds it, where no C compiler is installed, against this tree's. They take turns on one pack."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import packtool
from scripts.benchmark.setting import ratio_row, ratio_table

_ROOT, _TURNS = Path(__file__).resolve().parents[2], 5
_ROWS = {
    "centre crop": ["--crop", "224"],
    "random resized crop": ["--crop", "resized:224", "--flip"],
    "DeiT": ["--recipe", "deit"],
    "SimCLR": ["--recipe", "simclr"],
}


def _seconds_a_sample(tree: Path, pack: Path, flags: list[str]) -> float:
    command = [sys.executable, "-m", "packtool", "bench", pack, "--json", "--batch-size", "64", *flags]
    return 1 / json.loads(subprocess.check_output(command, cwd=tree))["images_per_second"]


def report(work: Path) -> str:
    own, pack, rows = work / "zig", work / "zig-pack", []
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir", "--target", own]
    subprocess.run([*install, f"git+file://{_ROOT}"], env=os.environ | {"CC": "false"}, check=True)
    packtool.convert("imagenet", work / "images.rec", pack, quiet=True)
    for name, flags in _ROWS.items():
        zigs, ours = zip(
            *([_seconds_a_sample(tree, pack, flags) for tree in (own, _ROOT)] for _ in range(_TURNS)), strict=True
        )
        rows.append(ratio_row(f"{name}, built by Zig", list(zigs), "the system's compiler", list(ours)))
    shutil.rmtree(own)
    shutil.rmtree(pack)
    return ratio_table(rows)
