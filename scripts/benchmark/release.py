"""This tree against the last release. Each runs in a process of its own, and they take turns on the same packs."""

import compileall
import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import packtool
from scripts.benchmark import masks_and_bands
from scripts.benchmark.scale import write_large_pack
from scripts.benchmark.setting import FASHION, ratio_row, ratio_table
from scripts.benchmark.sources import SOURCES
from scripts.benchmark.storage import serving
from scripts.benchmark.training import write_documents

RELEASE = "1965f6d"
_ROOT = Path(__file__).resolve().parents[2]


def _build_release(folder: Path) -> None:
    folder.mkdir()
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "packtool", "setup.py", "pyproject.toml", "README.md"], cwd=_ROOT
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    subprocess.run([sys.executable, "setup.py", "build_ext", "--inplace"], cwd=folder, check=True, capture_output=True)
    (folder / "scripts").symlink_to(_ROOT / "scripts")


def write_packs(work: Path) -> None:
    for store in ("raw", "jpeg"):
        packtool.convert("imagenet", work / "images.rec", work / store, store=store, shuffle=0, quiet=True)
    packtool.convert("mnist", FASHION, work / "fashion", normalize="measured", quiet=True)
    for name, row in masks_and_bands.ROWS.items():
        row.write(work / name / "source", work / name / "pack")
    for name, write in SOURCES.items():
        write(work / name)
    write_documents(work)
    write_large_pack(work / "large")


@contextlib.contextmanager
def _side(tree: Path, work: Path) -> Iterator["subprocess.Popen[str]"]:
    command, pipe = [sys.executable, "-m", "scripts.benchmark.turns", str(work)], subprocess.PIPE
    with subprocess.Popen(command, cwd=tree, stdin=pipe, stdout=pipe, text=True) as process:
        yield process


def _turn(side: "subprocess.Popen[str]", row: str) -> float:
    print(row, file=side.stdin, flush=True)
    return float(side.stdout.readline())


def compare(work: Path, release: Path) -> Iterator[list[str]]:
    with _side(_ROOT, work) as ours, _side(release, work) as theirs:
        rows, _ = (json.loads(side.stdout.readline()) for side in (ours, theirs))
        for row, turns in rows.items():
            if row.startswith("S3") and "AWS_ENDPOINT_URL" not in os.environ:
                continue
            times = {ours: [], theirs: []}
            for turn in range(turns + 1):  # the first is a warm-up
                for side in (ours, theirs) if turn % 2 else (theirs, ours):
                    times[side].append(_turn(side, row))
            cells = ratio_row(row, times[ours][1:], RELEASE, times[theirs][1:])
            print(*cells, sep=" | ", file=sys.stderr, flush=True)
            yield cells


def report(work: Path) -> str:
    (own := work / "against-release").mkdir()
    (own / "images.rec").symlink_to(work / "images.rec")
    _build_release(own / "release")
    for tree in (_ROOT, own / "release"):  # as an install does, whatever PYTHONDONTWRITEBYTECODE says
        compileall.compile_dir(tree / "packtool", quiet=1)
    write_packs(own)
    with serving(own, own / "raw") if shutil.which("weed") else contextlib.nullcontext():
        rows = list(compare(own, own / "release"))
    shutil.rmtree(own)
    return ratio_table(rows)
