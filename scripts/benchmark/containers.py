"""The same images in each container: the rate of their conversion against a .rec file's, and its peak memory."""

import gzip
import io
import os
import shutil
import statistics
import subprocess
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import tfrecord
import webdataset
from PIL import Image

from scripts.benchmark.memory import cost_of
from scripts.benchmark.setting import IMAGES, SHORT_SIDE, load_into_cache, originals, seconds_of, table
from scripts.sample import write_rec

_ROUNDS, _SHARD_IMAGES, _SMALL_SIDE = 5, 1000, 64
Samples = Iterator[tuple[int, int, bytes]]


def _samples(first: int, count: int) -> Samples:
    """Each index, label and JPEG. A comment makes each file unique, or Parquet would store 500 and refer to them."""
    files = originals()[:500]
    for index in range(first, first + count):
        data = files[index % 500].read_bytes()
        yield index, index % 500, data[:2] + b"\xff\xfe\x00\x0a%08d" % index + data[2:]


def _shards(folder: Path, count: int, extension: str) -> Iterator[tuple[Path, Samples]]:
    for number, first in enumerate(range(0, count, _SHARD_IMAGES)):
        yield folder / f"{number:05d}-of-{count // _SHARD_IMAGES:05d}{extension}", _samples(first, _SHARD_IMAGES)


def _gzipped(folder: Path) -> None:
    for file in list(folder.iterdir()):
        with file.open("rb") as plain, gzip.open(f"{file}.gz", "wb", 1) as packed:
            shutil.copyfileobj(plain, packed)
        file.unlink()


def rec(folder: Path, count: int) -> None:
    write_rec(folder / "images.rec", ((label, data) for _, label, data in _samples(0, count)))


def _write_shard(file: Path, samples: Samples) -> None:
    with webdataset.TarWriter(str(file)) as writer:
        for index, label, data in samples:
            writer.write({"__key__": f"{index:08d}", "jpg": data, "cls": label})


def shards(folder: Path, count: int) -> None:
    for file, samples in _shards(folder, count, ".tar"):
        _write_shard(file, samples)


def one_gzipped_shard(folder: Path, count: int) -> None:
    _write_shard(folder / "images.tar", _samples(0, count))
    _gzipped(folder)


def tfrecords(folder: Path, count: int) -> None:
    for file, samples in _shards(folder, count, ".tfrecord"):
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


def parquet(folder: Path, count: int, group_rows: int = 100) -> None:
    for file, samples in _shards(folder, count, ".parquet"):
        pyarrow.parquet.write_table(_table(samples), file, row_group_size=group_rows)


def arrow(folder: Path, count: int) -> None:
    for file, samples in _shards(folder, count, ".arrow"):
        rows = _table(samples)
        with pyarrow.ipc.new_stream(file, rows.schema) as writer:
            writer.write_table(rows)


def zipped(folder: Path, count: int) -> None:
    with zipfile.ZipFile(folder / "images.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index, label, data in _samples(0, count):
            archive.writestr(f"{label:03d}/{index}.jpg", data)


def _write_class_folders(file: Path, samples: Samples) -> None:
    with tarfile.open(file, "w") as archive:
        for index, label, data in samples:
            member = tarfile.TarInfo(f"{label:03d}/{index}.jpg")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def tars(folder: Path, count: int) -> None:
    for file, samples in _shards(folder, count, ".tar"):
        _write_class_folders(file, samples)


def gzipped_tar(folder: Path, count: int) -> None:
    _write_class_folders(folder / "images.tar", _samples(0, count))
    _gzipped(folder)


def npz(folder: Path, count: int) -> None:
    """Decoded already, so it has less to do. Ten times the images are a third as wide, to fit the disk."""
    side = SHORT_SIDE if count <= IMAGES else SHORT_SIDE // 3
    images = np.stack([Image.open(file).convert("RGB").resize((side, side)) for file in originals()[:500]])
    np.savez(folder / "images.npz", x=np.tile(images, (count // 500, 1, 1, 1)), y=np.arange(count) % 500)


Write = Callable[[Path, int], None]
CONTAINERS: dict[str, tuple[str, Write]] = {
    "`.rec`": ("recordio", rec),
    "WebDataset": ("webdataset", shards),
    "TFRecord": ("tfrecord", tfrecords),
    "Parquet, row groups of 100": ("parquet", parquet),
    "Parquet, row groups of 1,000": ("parquet", lambda folder, count: parquet(folder, count, 1000)),
    "Arrow, batches of 1,000": ("parquet", arrow),
    "class folders in a deflated zip": ("folder", zipped),
    "class folders in several tars": ("folder", tars),
    "`.npz` of decoded images": ("arrays", npz),
    "WebDataset in one `.tar.gz`": ("webdataset", one_gzipped_shard),
    "class folders in one `.tar.gz`": ("folder", gzipped_tar),
}


def _cost(kind: str, source: Path, out: Path, side: int) -> tuple[float, float]:
    os.sync()
    load_into_cache(source)
    cost = cost_of("convert", kind, source, out, "--resize", side, "--quiet")
    shutil.rmtree(out)
    return cost


def _inflating(source: Path) -> float:
    command = ["gzip", "--test", *source.iterdir()]
    return seconds_of(lambda: subprocess.run(command, check=True))


def _rates(work: Path) -> list[list[str]]:
    """Each container takes turns with the .rec file."""
    rows, out = [], work / "out"
    for name, (kind, write) in CONTAINERS.items():
        (source := work / ("rec" if write is rec else "source")).mkdir()
        write(source, IMAGES)
        if write is rec:
            continue
        pairs = [
            (_cost("recordio", work / "rec", out, SHORT_SIDE), _cost(kind, source, out, SHORT_SIDE))
            for _ in range(_ROUNDS)
        ]
        low, middle, high = statistics.quantiles([theirs[1] / ours[1] for theirs, ours in pairs], method="inclusive")
        seconds, peak_bytes = statistics.median(ours[1] for _, ours in pairs), max(ours[0] for _, ours in pairs)
        gzips = f" ({_inflating(source) / seconds:.2f} x `gzip --test`)" if ".gz" in name else ""
        rows.append(
            [
                name,
                f"{IMAGES / seconds:,.0f}",
                f"{middle:.2f} x{gzips}",
                f"{low:.2f} to {high:.2f}",
                f"{peak_bytes / 1e6:.0f} MB",
            ]
        )
        shutil.rmtree(source)
    shutil.rmtree(work / "rec")
    return rows


def _peaks(work: Path) -> list[list[str]]:
    rows = []
    for name, (kind, write) in CONTAINERS.items():
        rows.append([name])
        for count in (IMAGES, 10 * IMAGES):
            (source := work / "source").mkdir()
            write(source, count)
            rows[-1].append(f"{_cost(kind, source, work / 'out', _SMALL_SIDE)[0] / 1e6:.0f} MB")
            shutil.rmtree(source)
    return rows


def report(work: Path) -> str:
    rates = table(["container", "images a second", "against `.rec`", "quartiles", "peak memory"], _rates(work))
    return f"{rates}\n\n{table(['container', '10,000 images', '100,000 images'], _peaks(work))}"
