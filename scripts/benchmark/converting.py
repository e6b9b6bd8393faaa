"""Conversions against what no converter can beat here. Each side takes its turns in this process, on 2 threads."""

import functools
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import isal.igzip
import numpy as np
import xxhash
from PIL import Image

import packtool
from packtool.kernel import _native
from packtool.storage.place import Place
from packtool.write.convert.spool import Spool
from scripts.benchmark import gil, limits, pairs_files
from scripts.benchmark.setting import IMAGES, THREADS, bytes_in, originals, ratio_row, ratio_table, seconds_of

Rows = list[list[str]]
_TURNS, _PHOTOS, _PNGS = 5, 400, 50_000


def _convert(source: Path, kind: str, **options: Any) -> None:
    packtool.convert(kind, source, source.parent / "out", **{"workers": THREADS, "quiet": True, **options})


def _turns(work: Path, **actions: Callable[[], object]) -> dict[str, list[float]]:
    """After a warm-up. What a turn has written is removed, and synced, before the next."""
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(_TURNS + 1):
        for name, action in actions.items():
            shutil.rmtree(work / "out", ignore_errors=True)
            os.sync()
            times[name].append(seconds_of(action))
    shutil.rmtree(work / "out", ignore_errors=True)
    print({name: np.round(each, 2).tolist() for name, each in times.items()}, file=sys.stderr, flush=True)
    return {name: each[1:] for name, each in times.items()}


def _fastest(times: dict[str, list[float]], *names: str) -> list[float]:
    return min((times[name] for name in names), key=statistics.median)


def write_as_much(work: Path, image_bytes: int, decode: Callable[[int], object] | None = None) -> None:
    """Each thread writes a file of its own. With nothing to decode it is the disk's own time, and so is synced."""
    (work / "out").mkdir()
    pixels = np.random.default_rng(0).bytes(image_bytes)

    def write(first: int) -> None:
        with (work / "out" / str(first)).open("wb", buffering=0) as file:
            for number in range(first, IMAGES, THREADS):
                decode and decode(number)
                file.write(pixels)
            decode or os.fsync(file.fileno())

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(write, range(THREADS)))


def records(work: Path) -> Rows:
    convert = functools.partial(_convert, work / "images.rec", "imagenet")
    convert()
    image_bytes, decode = bytes_in(work / "out") // IMAGES, limits.decoders_of(originals())["turbojpeg"]
    times = _turns(
        work,
        ours=convert,
        compact=functools.partial(convert, store="compact"),
        both=functools.partial(write_as_much, work, image_bytes, decode),
        disk=functools.partial(write_as_much, work, image_bytes),
    )
    limit = list(map(max, times["both"], times["disk"]))
    return [
        ratio_row("ImageNet's `.rec`, to 256", times["ours"], "decoding and writing, or the disk's time", limit),
        ratio_row("the same into the compact store", times["compact"], "raw", times["ours"]),
    ]


def write_photographs(folder: Path) -> list[Path]:
    """Twenty collages of 4,000 x 3,000, saved as a camera would, and linked to under more names."""
    folder.mkdir(parents=True)
    photos, files = pairs_files.photos_in_turn(), [folder / f"{number}.jpg" for number in range(_PHOTOS)]
    for number, file in enumerate(files):
        if number < 20:
            pairs_files.collage(photos, 4000, 3000).save(file, quality=92)
        else:
            file.hardlink_to(files[number % 20])
    return files


def photographs(work: Path) -> Rows:
    files = (
        sorted((work / "photos/one").iterdir())
        if (work / "photos").exists()
        else write_photographs(work / "photos/one")
    )
    convert = functools.partial(_convert, work / "photos", "folder", resize=256)
    times = _turns(work, ours=convert, fast=functools.partial(convert, fast_decode=True), **limits.decoders(files))
    alone = _fastest(times, "turbojpeg", "opencv")
    return [
        ratio_row("12 megapixels, to 256", times["ours"], "decoding alone", alone),
        ratio_row("the same with `--fast-decode`", times["fast"], "decoding alone", alone),
    ]


def small_files(work: Path) -> Rows:
    files = [work / "pngs" / f"class_{number % 10}" / f"{number}.png" for number in range(_PNGS)]
    images = [Image.open(file).convert("RGB").resize((32, 32)) for file in originals()[:500]]
    for number, file in enumerate(() if (work / "pngs").exists() else files):
        file.parent.mkdir(parents=True, exist_ok=True)
        images[number % 500].save(file, icc_profile=None)
    paths = list(map(str, files))
    readers = {"opencv": cv2.imread, "pillow": lambda path: np.asarray(Image.open(path))}
    times = _turns(
        work,
        ours=functools.partial(_convert, work / "pngs", "folder"),
        **{name: limits.on_threads(read, paths) for name, read in readers.items()},
    )
    return [ratio_row("PNG files of 32 x 32", times["ours"], "reading and decoding them", _fastest(times, *readers))]


def gzipped(work: Path) -> Rows:
    from scripts.benchmark import containers  # which needs the libraries of every container

    if not (work / "tar").exists():
        (work / "tar").mkdir()
        containers.gzipped_tar(work / "tar", containers.Size(IMAGES))
    (file,) = (work / "tar").iterdir()

    def inflate() -> None:
        with isal.igzip.open(file) as stream:
            while stream.read(1 << 20):
                continue

    times = _turns(
        work,
        ours=lambda: packtool.convert("folder", file, work / "out", resize=256, workers=THREADS, quiet=True),
        rec=functools.partial(_convert, work / "images.rec", "imagenet"),
        inflate=inflate,
    )
    return [
        ratio_row("class folders in a `.tar.gz`", times["ours"], words, times[name])
        for name, words in (("rec", "the `.rec`"), ("inflate", "inflating it once"))
    ]


def fast_decode_error(work: Path) -> str:
    """On the collages, and on those of ImageNet's photos that are large enough for it."""
    (work / "large/one").mkdir(parents=True)
    for file in (*originals()[:500], *(work / f"photos/one/{number}.jpg" for number in range(20))):
        if min(Image.open(file).size) >= 1024:
            shutil.copy(file, work / "large/one")
    for name in ("exact", "fast"):
        packtool.convert("folder", work / "large", work / name, resize=256, fast_decode=name == "fast", quiet=True)
    pairs = zip(packtool.Dataset(work / "exact"), packtool.Dataset(work / "fast"), strict=True)
    errors = [np.abs(exact[0].astype(int) - fast[0]) for exact, fast in pairs]
    mean, most = np.mean([each.mean() for each in errors]), max(each.max() for each in errors)
    return (
        f"`--fast-decode` moves the pixels of {len(errors)} images by {mean:.2f} levels on average, and {most} at most."
    )


def gil_share(work: Path) -> str:
    files = [(_native, "read_files"), (_native, "stamp_files"), (Place, "read"), (Spool, "write"), (Spool, "finish")]
    shares = []
    with gil.seconds_inside([*gil.KERNEL_CALLS, *files, (xxhash, "xxh3_64_intdigest")]) as inside:
        for _ in range(3):
            shares.append(gil.share_outside(functools.partial(_convert, work / "images.rec", "imagenet"), inside))
            shutil.rmtree(work / "out")
    return (
        f"{statistics.median(shares):.1%} of the `.rec`'s CPU time is outside the kernel, the files and the checksums."
    )


def report(work: Path) -> str:
    (own := work / "converting").mkdir()
    for name in ("images.rec", "images.idx"):
        (own / name).hardlink_to(work / name)
    rows = [*records(own), *photographs(own), *small_files(own), *gzipped(own)]
    parts = ratio_table(rows), fast_decode_error(own), gil_share(own)
    shutil.rmtree(own)
    return "\n\n".join(parts)
