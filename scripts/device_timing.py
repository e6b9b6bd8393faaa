"""Times drawn images from a pack to normalised batches on a device. `scripts/on-gpu` runs it after the CUDA tests."""

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

import packtool.torch
from packtool import augment
from scripts.benchmark.setting import SIDE, table
from scripts.sample import SHAPES, drawn_jpeg, write_rec

_DRAWN = 200
_CROP: dict[str, Any] = {"crop": packtool.RandomResizedCrop(SIDE), "flip": True}
_RECIPE = [augment.RandomResizedCrop(SIDE), augment.RandomHorizontalFlip(), augment.RandAugment()]
_WORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "random resized crop, float32": ("raw", _CROP),
    "the same in bfloat16, channels last": (
        "raw",
        {**_CROP, "dtype": "bfloat16", "memory_format": torch.channels_last},
    ),
    "float32 from a compact pack": ("compact", _CROP),
    "float32 from a JPEG pack": ("jpeg", _CROP),
    "RandAugment": ("raw", {"augment": _RECIPE}),
    "RandAugment and erasing": ("raw", {"augment": [*_RECIPE, augment.RandomErasing()]}),
}


def _write_packs(work: Path, count: int) -> None:
    drawn = [(seed % len(SHAPES), drawn_jpeg(seed % len(SHAPES), seed)) for seed in range(_DRAWN)]
    write_rec(work / "images.rec", (drawn[index % _DRAWN] for index in range(count)))
    for store in {store for store, _ in _WORKS.values()}:
        packtool.convert("imagenet", work / "images.rec", work / store, store=store, quiet=True)


def _epoch(batches: Iterable[Any], device: str) -> int:
    """The device reads every value, and the epoch ends only when it has."""
    count, total = 0, torch.zeros((), device=device)
    for images, _ in batches:
        count, total = count + len(images), total + images.sum()
    if not total.isfinite():
        raise SystemExit("A batch has a value that is not a number.")
    return count


def _rate(reader: Any, device: str, seconds: float) -> float:
    def on_device() -> Iterator[Any]:
        return ((images.to(device), labels.to(device)) for images, labels in reader)

    with reader:
        _epoch(on_device(), device)  # to warm up
        count, start = 0, time.perf_counter()
        while not count or time.perf_counter() - start < seconds:
            count += _epoch(on_device(), device)
        return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints images a second, with device= and with .to(device).")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=10_000, help="each takes 400 kB of the temporary folder")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=5, help="for each figure")
    arguments = parser.parse_args()
    device, rows = arguments.device, []
    with tempfile.TemporaryDirectory() as folder:
        _write_packs(Path(folder), arguments.images)
        for name, (store, options) in _WORKS.items():
            readers = (
                packtool.torch.Reader(Path(folder, store), arguments.batch_size, shuffle=True, **options, **where)
                for where in ({"device": device}, {})
            )
            direct, moved = (_rate(reader, device, arguments.seconds) for reader in readers)
            rows.append([name, f"{direct:,.0f}", f"{moved:,.0f}", f"{direct / moved:.2f} x"])
    print(
        torch.cuda.get_device_name(device) if device.startswith("cuda") else device, "with PyTorch", torch.__version__
    )
    print(table(["images a second", f'`device="{device}"`', "`.to(device)` in the loop", "ratio"], rows))


if __name__ == "__main__":
    main()
