"""The same images in each container: the rate of their conversion against a .rec file's, and its peak memory."""

import functools
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet
import tfrecord
import webdataset
from isal import igzip
from PIL import Image

from scripts.benchmark.memory import cost_of
from scripts.benchmark.setting import IMAGES, SHORT_SIDE, load_into_cache, originals, seconds_of, table
from scripts.sample import write_rec

_ROUNDS, _SHARD_IMAGES = 3, 1000
Samples = Iterator[tuple[int, int, bytes]]


@functools.cache
def _file(number: int, is_quick: bool) -> bytes:
    """A quick one has the original's bytes behind a thumbnail, so that it is as large and takes no time to decode."""
    data = originals()[number].read_bytes()
    if not is_quick:
        return data
    Image.open(io.BytesIO(data)).convert("RGB").resize((32, 32)).save(thumbnail := io.BytesIO(), "JPEG")
    return thumbnail.getvalue() + data[thumbnail.tell() :]


def _samples(first: int, count: int, is_quick: bool) -> Samples:
    """Each index, label and JPEG. A comment makes each file unique, or Parquet would store 500 and refer to them."""
    for index in range(first, first + count):
        data = _file(index % 500, is_quick)
        yield index, index % 500, data[:2] + b"\xff\xfe\x00\x0a%08d" % index + data[2:]


class Size(NamedTuple):
    count: int
    is_quick: bool = False

    def samples(self) -> Samples:
        return _samples(0, *self)


def _shards(folder: Path, size: Size, extension: str) -> Iterator[tuple[Path, Samples]]:
    for number, first in enumerate(range(0, size.count, _SHARD_IMAGES)):
        yield (
            folder / f"{number:05d}-of-{size.count // _SHARD_IMAGES:05d}{extension}",
            _samples(first, _SHARD_IMAGES, size.is_quick),
        )


def _gzipped(folder: Path) -> None:
    for file in list(folder.iterdir()):
        with file.open("rb") as plain, igzip.open(f"{file}.gz", "wb") as packed:
            shutil.copyfileobj(plain, packed)
        file.unlink()


def rec(folder: Path, size: Size) -> None:
    write_rec(folder / "images.rec", ((label, data) for _, label, data in size.samples()))


def _write_shard(file: Path, samples: Samples) -> None:
    with webdataset.TarWriter(str(file)) as writer:
        for index, label, data in samples:
            writer.write({"__key__": f"{index:08d}", "jpg": data, "cls": label})


def shards(folder: Path, size: Size) -> None:
    for file, samples in _shards(folder, size, ".tar"):
        _write_shard(file, samples)


def one_gzipped_shard(folder: Path, size: Size) -> None:
    _write_shard(folder / "images.tar", size.samples())
    _gzipped(folder)


def tfrecords(folder: Path, size: Size) -> None:
    for file, samples in _shards(folder, size, ".tfrecord"):
        writer = tfrecord.TFRecordWriter(str(file))
        for index, label, data in samples:
            texts = {
                "filename": f"{index}.JPEG",
                "class/synset": f"n{label:08d}",
                "format": "JPEG",
                "colorspace": "RGB",
            }
            numbers = {"class/label": label + 1, "height": 375, "width": 500, "channels": 3}
            example = {f"image/{key}": (text.encode(), "byte") for key, text in texts.items()}
            example |= {f"image/{key}": (number, "int") for key, number in numbers.items()}
            writer.write({"image/encoded": (data, "byte"), **example})
        writer.close()


def _table(samples: Samples) -> pyarrow.Table:
    rows = [{"image": {"bytes": data, "path": f"{index}.jpg"}, "label": label} for index, label, data in samples]
    return pyarrow.Table.from_pylist(rows)


def parquet(folder: Path, size: Size, group_rows: int = 100) -> None:
    for file, samples in _shards(folder, size, ".parquet"):
        pyarrow.parquet.write_table(_table(samples), file, row_group_size=group_rows)


def arrow(folder: Path, size: Size) -> None:
    for file, samples in _shards(folder, size, ".arrow"):
        rows = _table(samples)
        with pyarrow.ipc.new_stream(file, rows.schema) as writer:
            writer.write_table(rows)


def zipped(folder: Path, size: Size) -> None:
    with zipfile.ZipFile(
        folder / "images.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=0 if size.is_quick else 6
    ) as archive:
        for index, label, data in size.samples():
            archive.writestr(f"{label:03d}/{index}.jpg", data)


def _write_class_folders(file: Path, samples: Samples) -> None:
    with tarfile.open(file, "w") as archive:
        for index, label, data in samples:
            member = tarfile.TarInfo(f"{label:03d}/{index}.jpg")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def tars(folder: Path, size: Size) -> None:
    for file, samples in _shards(folder, size, ".tar"):
        _write_class_folders(file, samples)


def gzipped_tar(folder: Path, size: Size) -> None:
    _write_class_folders(folder / "images.tar", size.samples())
    _gzipped(folder)


def npz(folder: Path, size: Size) -> None:
    """Decoded already, so it has less to do. Quick ones are a third as wide, to fit the disk."""
    side = SHORT_SIDE // 3 if size.is_quick else SHORT_SIDE
    images = np.stack([Image.open(file).convert("RGB").resize((side, side)) for file in originals()[:500]])
    np.savez(folder / "images.npz", x=np.tile(images, (size.count // 500, 1, 1, 1)), y=np.arange(size.count) % 500)


Write = Callable[[Path, Size], None]
CONTAINERS: dict[str, tuple[str, Write]] = {
    "WebDataset": ("webdataset", shards),
    "TFRecord": ("tfrecord", tfrecords),
    "Parquet, row groups of 100": ("parquet", parquet),
    "Parquet, row groups of 1,000": ("parquet", functools.partial(parquet, group_rows=1000)),
    "Arrow, batches of 1,000": ("parquet", arrow),
    "class folders in a deflated zip": ("folder", zipped),
    "class folders in several tars": ("folder", tars),
    "`.npz` of decoded images": ("arrays", npz),
    "WebDataset in one `.tar.gz`": ("webdataset", one_gzipped_shard),
    "class folders in one `.tar.gz`": ("folder", gzipped_tar),
}


_REPEATED = ("Parquet, row groups of 1,000", "class folders in several tars", "WebDataset in one `.tar.gz`")


def _cost(kind: str, source: Path, *flags: object) -> tuple[float, float]:
    """Peak bytes, and seconds."""
    os.sync()
    load_into_cache(source)
    cost = cost_of("convert", kind, source, out := source.with_name("out"), *flags, "--quiet")
    shutil.rmtree(out)
    return cost


def _inflating(source: Path) -> float:
    command = ["gzip", "--test", *source.iterdir()]
    return seconds_of(lambda: subprocess.run(command, check=True))


def rates(work: Path) -> str:
    """Each run of a container is set against the runs of the .rec file just before and after it."""
    rows, flags = [], ("--resize", SHORT_SIDE)
    (records := work / "rec").mkdir()
    rec(records, Size(IMAGES))
    for name, (kind, write) in CONTAINERS.items():
        (source := work / "source").mkdir()
        write(source, Size(IMAGES))
        theirs, ours, peaks = [_cost("recordio", records, *flags)[1]], [], []
        for _ in range(_ROUNDS):
            peak_bytes, seconds = _cost(kind, source, *flags)
            ours.append(seconds)
            peaks.append(peak_bytes)
            theirs.append(_cost("recordio", records, *flags)[1])
        low, *_, high = ratios = sorted(statistics.mean(theirs[at : at + 2]) / own for at, own in enumerate(ours))
        seconds = statistics.median(ours)
        speed = f"{statistics.median(ratios):.2f} x"
        speed += f", and {_inflating(source) / seconds:.2f} x `gzip --test`" if ".gz" in name else ""
        rows.append([name, f"{IMAGES / seconds:,.0f}", speed, f"{low:.2f} to {high:.2f}", f"{max(peaks) / 1e6:.0f} MB"])
        print(rows[-1], file=sys.stderr)
        shutil.rmtree(source)
    shutil.rmtree(records)
    return table(["container", "images a second", "against `.rec`", "range", "peak memory"], rows)


def growth(work: Path) -> str:
    rows = []
    for name, (kind, write) in ((name, each) for name, each in CONTAINERS.items() if name not in _REPEATED):
        rows.append([name])
        for count in (IMAGES, 10 * IMAGES):
            (source := work / "source").mkdir()
            write(source, Size(count, is_quick=True))
            rows[-1].append(f"{_cost(kind, source, '--resize', 32)[0] / 1e6:.0f} MB")
            shutil.rmtree(source)
        print(rows[-1], file=sys.stderr)
    return table(["container", "10,000 images", "100,000 images"], rows)


def report(work: Path) -> str:
    return f"{rates(work)}\n\n{growth(work)}"
