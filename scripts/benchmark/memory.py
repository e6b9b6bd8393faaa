"""The peak memory of jobs whose inputs are large or uneven, each at a tenth of its size and at its size."""

import gzip
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from scripts.benchmark.setting import originals, table

_LINKS_TO_A_FILE = 50_000  # ext4 allows 65,000
# A child's peak would include that of the process it was forked from, so it reads its own, as it ends.
_MEASURED = """
import atexit, sys
def tell():
    print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1], file=sys.stderr)
atexit.register(tell)
from packtool.cli.main import main
main()
"""


def cost_of(*arguments: object, status: int = 0) -> tuple[int, float]:
    """Runs a command, and gives the bytes of its peak resident memory, and its seconds."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode != status:
        raise RuntimeError(done.stderr[-2000:])
    return int(done.stderr.split()[-1]) * 1024, time.perf_counter() - start


def _packtool(*arguments: object, status: int = 0) -> str:
    peak_bytes, seconds = cost_of(*arguments, status=status)
    return f"{peak_bytes / 1e6:,.0f} MB, {seconds:.1f} s"


def _jpeg(width: int, height: int) -> bytes:
    Image.open(originals()[0]).convert("RGB").resize((width, height)).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def _copies(data: bytes, folder: Path, names: Iterable[str]) -> None:
    """As hard links, which take no room."""
    folder.mkdir(parents=True, exist_ok=True)
    for count, name in enumerate(names):
        if count % _LINKS_TO_A_FILE == 0:
            (first := folder / name).write_bytes(data)
        else:
            os.link(first, folder / name)


def photos_among_thumbnails(work: Path, share: float) -> dict[str, str]:
    _copies(_jpeg(64, 64), work / "s/a", (f"{number}.jpg" for number in range(int(6000 * share))))
    _copies(_jpeg(4000, 3000), work / "s/b", (f"{number}.jpg" for number in range(int(60 * share))))
    cost = _packtool("convert", "folder", work / "s", work / "out", "--quiet")
    largest = max(file.stat().st_size for file in (work / "out").iterdir())
    return {
        "6,000 thumbnails and 60 photos of 12 megapixels, no resize": f"{cost}; largest shard {largest / 1e6:.0f} MB"
    }


def coco(work: Path, share: float) -> dict[str, str]:
    images, objects, rng = int(118_287 * share), int(860_001 * share), np.random.default_rng(0)
    _copies(_jpeg(16, 16), work / "s/train2017", (f"{number:012d}.jpg" for number in range(images)))
    outline = json.dumps([rng.uniform(0, 600, 48).round(2).tolist()])
    with (work / "s/instances_train2017.json").open("w") as file:
        listed = [{"id": at, "file_name": f"{at:012d}.jpg", "height": 16, "width": 16} for at in range(images)]
        file.write(f'{{"images": {json.dumps(listed)}, "annotations": [')
        for at, owner in enumerate(rng.integers(images, size=objects).tolist()):
            file.write(
                f'{"," if at else ""}{{"segmentation": {outline}, "area": 702.1057499999998, "iscrowd": 0, '
                f'"image_id": {owner}, "bbox": [1.25, 2.5, 8.75, 9.5], "category_id": {at % 80}, "id": {at}}}'
            )
        file.write(f'], "categories": {json.dumps([{"id": at, "name": f"class {at}"} for at in range(80)])}}}')
    cost = _packtool("convert", "detection", work / "s", work / "out", "--quiet")
    return {"COCO of train2017's size: 118,287 images, 860,001 objects": cost}


def long_table(work: Path, share: float) -> dict[str, str]:
    """Every image is the same, so each is a duplicate and a leak, which is `inspect`'s worst case."""
    count, rng = int(1_000_000 * share), np.random.default_rng(0)
    names = [f"{number:016x}" for number in rng.integers(2**62, size=count).tolist()]
    _copies(_jpeg(4, 4), work / "s", (f"{name}.jpg" for name in names))
    (work / "a.csv").write_text("id,label\n" + "".join(f"{name},class {at % 1000}\n" for at, name in enumerate(names)))
    flags = "--labels", work / "a.csv", "--label-separator", "none", "--quiet"
    return {
        "a CSV of 1 million rows": _packtool("convert", "folder", work / "s", work / "out", *flags),
        "`inspect --json --against`, 1 million samples": _packtool(
            "inspect", work / "out", "--json", "--against", work / "out"
        ),
    }


def huge_label(work: Path, share: float) -> dict[str, str]:
    _copies(_jpeg(4, 4), work / "s", ["a.jpg"])
    (work / "a.csv").write_text(f"a.jpg,{int(60_000_000 * share)}")
    _packtool("convert", "folder", work / "s", work / "out", "--labels", work / "a.csv")
    return {"`inspect` on one image labelled 60,000,000": _packtool("inspect", work / "out", "--json")}


def huge_idx(work: Path, share: float) -> dict[str, str]:
    rows = int(30_000 * share)
    header, hundred_rows = struct.pack(">4I", 0x803, 1, rows, 30_000), bytes(100 * 30_000)
    (work / "a.gz").write_bytes(gzip.compress(header) + gzip.compress(hundred_rows) * (rows // 100))
    cost = _packtool("convert", "mnist", work / "a.gz", work / "out", "--max-pixels", 50_000_000, status=1)
    return {"refusing an IDX image of 900 million pixels": cost}


def report(work: Path) -> str:
    rows: dict[str, list[str]] = {}
    for job in (photos_among_thumbnails, coco, long_table, huge_label, huge_idx):
        for share in (0.1, 1):
            (folder := work / "memory").mkdir()
            for name, cost in job(folder, share).items():
                rows.setdefault(name, []).append(cost)
            shutil.rmtree(folder)
    return table(["work", "at a tenth", "at that size"], ([name, *costs] for name, costs in rows.items()))
