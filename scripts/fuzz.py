"""Fuzzes a parser or the kernel with atheris. Anything but a PacktoolError is a fault.

pip install atheris
python -m scripts.fuzz recordio|idx|manifest|kernel [-max_total_time=600]

For the kernel, run it through scripts/sanitized, which builds that with AddressSanitizer and UBSan.
"""

import contextlib
import gzip
import hashlib
import json
import shutil
import struct
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import atheris
import numpy as np

with atheris.instrument_imports(include=["packtool"]):
    import packtool.read.reader
    from packtool.audit import summary
    from packtool.pack import manifest
    from packtool.pack.opened import Pack
    from packtool.pixels import kernel
    from packtool.pixels.canvas import DTYPES, OutputFormat
    from packtool.sources import mnist, recordio
    from packtool.sources.account import Account
    from packtool.sources.detection.mxnet import DetectionRecords
    from packtool.sources.options import SourceOptions
    from packtool.storage.place import Place
    from scripts.sample import MAGIC, frames

PACKS = Path(__file__).resolve().parents[1] / "tests/packs/version-1"
SEPARATOR = b"\xff|\xff"  # between two files of one input


def _load_all(splits: dict[str, Any]) -> None:
    for source in splits.values():
        for index in range(min(source.count, 50)):
            source.where(index)
            with contextlib.suppress(packtool.PacktoolError):
                source.load(index)


def fuzz_recordio(data: bytes, folder: Path) -> None:
    records, has_index, index = data.partition(SEPARATOR)
    (folder / "a.rec").write_bytes(records)
    (folder / "a.idx").unlink(missing_ok=True)
    if has_index:
        (folder / "a.idx").write_bytes(index)
    for kind in (recordio.Records, DetectionRecords):
        _load_all(recordio.splits(Place(str(folder / "a.rec")), SourceOptions(), Account(Place(str(folder))), kind))


def fuzz_idx(data: bytes, folder: Path) -> None:
    images, _, labels = data[1:].partition(SEPARATOR)
    (folder / "a-images-idx3").write_bytes(gzip.compress(images, 1) if data[:1] == b"z" else images)
    (folder / "a-labels-idx1").write_bytes(labels)
    _load_all(mnist.splits(Place(str(folder / "a-images-idx3")), SourceOptions(), Account(Place(str(folder)))))


def fuzz_manifest(data: bytes, folder: Path) -> None:
    """The digest is made right, as a forger would make it, or nothing would get past that check."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        body = json.loads(data)
        data = json.dumps({**body, "digest": manifest.digest_of(body)}).encode()
    (folder / "manifest.json").write_bytes(data)
    pack = Pack(folder)
    if pack.manifest.class_count < 10_000:
        summary.text(pack, summary.facts(pack, None), None)
    with packtool.Reader(folder, 2, crop=3, flip=True, fields=["image", *pack.manifest.fields], threads=1) as reader:
        list(reader)


def fuzz_kernel(data: bytes, folder: Path) -> None:
    """Every path must refuse the same input, or make the same bytes of it."""
    given = atheris.FuzzedDataProvider(hashlib.shake_128(data).digest(256))  # C gives no coverage to steer by

    def number(low: int, high: int) -> int:
        if given.ConsumeIntInRange(0, 40) == 40:
            return int(given.PickValueInList([0, -1, 2**24, 2**24 + 1, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]))
        return int(given.ConsumeIntInRange(low, high))

    channels, source_dtype = given.PickValueInList([1, 3]), given.PickValueInList(["uint8", "float16", "float32"])
    dtype = given.PickValueInList(list(DTYPES)[source_dtype != "uint8" :])
    format = OutputFormat(
        np.array([[1 / 255] * channels, [0] * channels], np.float32),
        source_dtype,
        dtype,
        *(given.ConsumeBool() for _ in range(4)),
    )
    height, width = given.ConsumeIntInRange(1, 80), given.ConsumeIntInRange(1, 300)
    source = (np.arange(height * width * channels) * 7 % 251).astype(source_dtype)
    box = [number(0, 3), number(0, 3), number(1, height), number(1, width)]
    row = [
        number(height, height),
        number(width, width),
        *box,
        number(1, 90),
        number(1, 90),
        number(-9, 9),
        number(-9, 9),
        number(0, 1),
    ]
    buffers = kernel.Buffers([(source, None)])
    location = np.array([[number(0, 0), number(0, 0), number(source.nbytes, source.nbytes)]])
    size, results = (given.ConsumeIntInRange(1, 70), given.ConsumeIntInRange(1, 70)), set()
    for path in kernel.PATHS[1:]:
        out = np.zeros(format.shape(*size), DTYPES[dtype])
        with contextlib.suppress(packtool.PacktoolError):
            kernel.render(buffers, location, (kernel.View(np.array([row]), size, (out,)),), format, path)
        results.add(out.tobytes())
    assert len(results) == 1
    with contextlib.suppress(ValueError):
        kernel.native.read_ahead(buffers.for_native, np.array([[number(0, 0), number(0, 99), number(0, 99)]]))


def _seeds(target: str, folder: Path) -> list[bytes]:
    if target == "recordio":
        first = frames(struct.pack("<IfQQ7f", 7, 0, 0, 0, 2, 5, 1, 0, 0, 1, 1) + MAGIC + b"image")
        records = first + frames(struct.pack("<IfQQ2f", 2, 0, 0, 0, 1, 2)) + frames(bytes(30))
        return [records, records + SEPARATOR + b"1\t0\n0\t%d\n2\t%d\n" % (len(first), len(first) + 40)]
    if target == "idx":
        images, labels = struct.pack(">4I", 0x803, 2, 2, 2) + bytes(8), struct.pack(">2I", 0x801, 2) + bytes(2)
        return [start + images + SEPARATOR + labels for start in (b"-", b"z")] + [
            b"-" + gzip.compress(images) + SEPARATOR + labels
        ]
    if target == "manifest":
        for pack in PACKS.iterdir():
            shutil.copytree(pack, folder, dirs_exist_ok=True)
        bodies = [json.loads(file.read_text()) for file in PACKS.glob("*/manifest.json")]
        return [
            json.dumps({key: value for key, value in body.items() if key != "digest"}, separators=",:").encode()
            for body in bodies
        ]
    return [bytes(range(64))]


def main() -> None:
    if len(sys.argv) < 2 or f"fuzz_{sys.argv[1]}" not in globals():
        sys.exit(__doc__)
    target, folder, corpus = globals()[f"fuzz_{sys.argv[1]}"], Path(tempfile.mkdtemp()), Path(tempfile.mkdtemp())
    for number, seed in enumerate(_seeds(sys.argv[1], folder)):
        (corpus / str(number)).write_bytes(seed)
    warnings.simplefilter("ignore")

    @atheris.instrument_func
    def one(data: bytes) -> None:
        with contextlib.suppress(packtool.PacktoolError):
            target(data, folder)

    atheris.Setup([sys.argv[0], str(corpus), "-max_total_time=600", "-timeout=20", *sys.argv[2:]], one)
    atheris.Fuzz()


main()
