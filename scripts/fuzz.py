"""Fuzzes a parser or the kernel with atheris. Anything but a PacktoolError is a fault.

pip install atheris
python -m scripts.fuzz recordio|idx|tfrecord|webdataset|archive|arrays|boxes|manifest|kernel|masks|compact|jpeg [OPTION]

An option is libFuzzer's, such as -max_total_time=600.
For the last four, run it through scripts/sanitized, which builds the kernel with AddressSanitizer and UBSan.
"""

import contextlib
import gzip
import hashlib
import io
import json
import shutil
import struct
import sys
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import atheris
import google_crc32c
import numpy as np
from PIL import Image

with atheris.instrument_imports(include=["packtool"]):
    import packtool.read.reader
    from packtool import kernel
    from packtool.audit import summary
    from packtool.kernel import masks, program
    from packtool.kernel.canvas import DTYPES, OutputFormat, Placement
    from packtool.pack import manifest
    from packtool.pack.pack import Pack
    from packtool.sources.format import format_named
    from packtool.sources.formats import FORMATS, mnist, recordio
    from packtool.sources.formats.detection import mxnet
    from packtool.sources.opening import open_splits, with_indices
    from packtool.sources.options import SourceOptions
    from packtool.sources.report import Report
    from packtool.storage.place import Place
    from packtool.stores import compact, store_named
    from scripts.sample import MAGIC, frames
    from tests.reference import compact as compact_twin

    _FORMATS = list(map(format_named, FORMATS))  # they are loaded late, and must be instrumented too

PACKS = Path(__file__).resolve().parents[1] / "tests/packs"
SEPARATOR = b"\xff|\xff"  # between two files of one input
_PNG = b"\x89PNG"  # sources only pass an image on


def _load_all(splits: dict[str, Any]) -> None:
    for source in (with_indices(each).samples for each in splits.values()):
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
    for splits in (recordio.splits, mxnet.splits):
        _load_all(splits(Place(str(folder / "a.rec")), SourceOptions(), Report(Place(str(folder)), SourceOptions())))


def fuzz_idx(data: bytes, folder: Path) -> None:
    images, _, labels = data[1:].partition(SEPARATOR)
    (folder / "a-images-idx3").write_bytes(gzip.compress(images, 1) if data[:1] == b"z" else images)
    (folder / "a-labels-idx1").write_bytes(labels)
    _load_all(
        mnist.splits(Place(str(folder / "a-images-idx3")), SourceOptions(), Report(Place(str(folder)), SourceOptions()))
    )


def _load_file(kind: str, file: Path, data: bytes, source: Path | None = None, **options: Any) -> None:
    file.write_bytes(data)
    _load_all(open_splits(kind, Place(str(source or file)), SourceOptions(max_record_size="1MB", **options))[0])


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def fuzz_tfrecord(data: bytes, folder: Path) -> None:
    """Records are framed with the right CRCs, or nothing would get past those. The last piece is a label map."""
    *records, label_map = data.split(SEPARATOR)
    (folder / "a.pbtxt").write_bytes(label_map)
    lengths = (struct.pack("<Q", len(each)) for each in records)
    framed = (
        length + _masked_crc(length) + each + _masked_crc(each) for length, each in zip(lengths, records, strict=True)
    )
    _load_file("tfrecord", folder / "a.tfrecord", b"".join(framed) or data)


def _with_tar_checksums(data: bytes) -> bytes:
    mended = bytearray(data)
    for at in (at for at in range(0, len(data) - 511, 512) if data[at + 257 : at + 262] == b"ustar"):
        mended[at + 148 : at + 156] = b" " * 8
        mended[at + 148 : at + 155] = b"%06o\0" % sum(mended[at : at + 512])
    return bytes(mended)


def fuzz_webdataset(data: bytes, folder: Path) -> None:
    _load_file("webdataset", folder / "a.tar", _with_tar_checksums(data))


def fuzz_archive(data: bytes, folder: Path) -> None:
    packed = data if data.startswith(b"PK") else gzip.compress(_with_tar_checksums(data), 1)
    _load_file("folder", folder / "a.zip", packed)


def fuzz_arrays(data: bytes, folder: Path) -> None:
    _load_file("arrays", folder / ("a.npy" if data.startswith(b"\x93") else "a.csv"), data)


def fuzz_boxes(data: bytes, folder: Path) -> None:
    (folder / "images").mkdir(exist_ok=True)
    (folder / "images/a.png").write_bytes(_PNG)
    labels = folder / {b"<": "a.xml", b"{": "a.json"}.get(data[:1], "a.csv")
    _load_file("detection", labels, data, folder / "images", labels=str(labels))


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

    channels = given.PickValueInList([1, 3, 3, 2, 4, 13, 64])
    source_dtype = given.PickValueInList(["uint8", "uint8", "uint16", "int16", "float16", "float32"])
    dtype = given.PickValueInList(list(DTYPES)[source_dtype != "uint8" :])
    format = OutputFormat(
        np.array([[1 / 255] * channels, [0] * channels], np.float32),
        source_dtype,
        dtype,
        *(given.ConsumeBool() for _ in range(4)),
        nodata=given.PickValueInList([None, 7]),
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
    for path in kernel.PATHS:
        out = np.zeros(format.shape(*size), DTYPES[dtype])
        with contextlib.suppress(packtool.PacktoolError):
            kernel.render(
                buffers,
                location,
                (
                    kernel.View(
                        program.placing(np.array([row]), *size, program.BILINEAR + format.bicubic), size, (out,)
                    ),
                ),
                format,
                path,
            )
        results.add(out.tobytes())
    assert len(results) == 1
    with contextlib.suppress(ValueError):
        kernel.native.read_ahead(buffers.for_native, np.array([[number(0, 0), number(0, 99), number(0, 99)]]))


def _draws(data: bytes) -> np.random.Generator:
    return np.random.default_rng(list(hashlib.sha256(data).digest()))


def _moves(draws: np.random.Generator, height: int, width: int) -> program.Program:
    """A placement and some ops that move pixels. A few of their numbers are wild."""
    sizes = draws.integers(1, 70, (draws.integers(1, 5), 2))
    ops = np.zeros(len(sizes), program.OP)
    ops["height"], ops["width"] = sizes.T
    for op, before in zip(ops[1:], sizes, strict=False):
        op["code"] = draws.choice([program.Code.PLACE, program.Code.CROP, program.Code.WARP])
        op["mode"] = draws.integers(4 if op["code"] == program.Code.CROP else 3)
        op["values"][:9] = draws.normal(size=9) * (1, 1, 30, 1, 1, 30, 1, 1, 1) * draws.integers(2, size=9)
        if op["code"] == program.Code.PLACE:
            op["values"][:4] = *(corner := draws.integers(before)), *draws.integers(1, before - corner + 1)
        if draws.random() < 0.1:
            op["values"][draws.integers(6)] = draws.choice([2**22, -(2**22), 1e30, np.nan, -1, 0.5])
    placed = Placement(height, width, 0, 0, height, width, *draws.integers(1, 90, 2), *draws.integers(-20, 20, 3))
    return program.Program(placed.table(), np.array([[0, len(ops)]]), ops)


def fuzz_masks(data: bytes, folder: Path) -> None:
    """Every path must refuse the same runs and moves, or make the same masks and the same bands of them."""
    draws, results = _draws(data), set()
    planes, height, width = draws.integers((0, 1, 1), (4, 40, 90)).tolist()
    moves, runs = (
        _moves(draws, height, width),
        masks.runs_of(draws.random((planes, height, width)) < draws.random() ** 4),
    )
    if len(runs) and draws.random() < 0.2:
        runs = runs.astype(np.int32)
        runs[draws.integers(len(runs))] = draws.choice([0, -1, 2**31 - 1, 99], 2)
    span = np.array([[0, len(runs), planes]]) + (draws.random(3) < 0.02) * draws.choice([-1, 1, 2**62], 3)
    task = masks.MaskTask(runs, span, moves, draws.random(planes) < 0.8, int(draws.choice([0, 255])))
    size: Any = tuple(moves.sizes[0].tolist())
    dtype = draws.choice(["int64", "uint8"])
    image = draws.integers(0, 9999, (height, width, draws.integers(1, 10)), np.uint16)
    format = OutputFormat(np.ones((2, image.shape[2]), np.float32), "uint16", "float32", bool(draws.integers(2)))
    for path in kernel.PATHS:
        drawn, bands = np.zeros((task.kept.sum(), *size), dtype), np.zeros(format.shape(*size), np.float32)
        with contextlib.suppress(packtool.PacktoolError):
            masks.draw(task, drawn.reshape(-1), path)
        with contextlib.suppress(packtool.PacktoolError):
            view, location = kernel.View(moves, size, (bands,)), np.array([[0, 0, image.nbytes]])
            kernel.render(kernel.Buffers([(image, None)]), location, [view], format, path)
        results.add(drawn.tobytes() + bands.tobytes())
    assert len(results) == 1


def _crop(stored: np.ndarray, store: str | None, shape: tuple[int, ...], path: str, key: bytes) -> bytes:
    """A box of the image, which is resized half the time, and half the time cut by a window. `key` chooses it."""
    draws, (height, width, channels) = _draws(key), shape
    (top, bottom), (left, right) = (np.sort(draws.choice(side + 1, 2, replace=False)) for side in (height, width))
    box = int(bottom - top), int(right - left)
    size: Any = tuple(draws.integers(1, 40, 2).tolist()) if draws.integers(2) else box
    format = OutputFormat(np.zeros((2, channels), np.float32), "uint8", "uint8", *draws.integers(2, size=2).tolist())
    placement = Placement(height, width, top, left, *box, *size, 0, 0, draws.integers(2))
    if draws.integers(2):
        placement = placement._replace(top=-draws.integers(size[0]), left=-draws.integers(size[1]))
        size = tuple(draws.integers(1, 20, 2).tolist())
    out = np.zeros(format.shape(*size), np.uint8)
    view = kernel.View(program.placing(placement.table(), *size, program.BILINEAR + format.bicubic), size, (out,))
    buffers = kernel.Buffers([(stored.copy(), store_named(store) if store else None)])  # a copy ends at a red zone
    kernel.render(buffers, np.array([[0, 0, stored.nbytes]]), (view,), format, path)
    return out.tobytes()


def fuzz_compact(data: bytes, folder: Path) -> None:
    """Every path must give the twin's bytes of any pixels and the twin's pixels of any bytes, or refuse their count."""
    draws = _draws(data)
    shape = (int(draws.integers(1, 50)), int(draws.integers(1, 150)), int(draws.choice([1, 3])))
    image = draws.integers(0, draws.integers(1, 257), shape, np.uint8)
    compressed = compact_twin.compress(image)
    stored = draws.integers(0, 256, len(compressed), np.uint8)
    wrong = np.resize(stored, len(stored) + draws.choice([-20, -1, 1, 60]))
    pixels = np.ascontiguousarray(compact_twin.expand(stored, shape)).ravel()
    for path in kernel.PATHS:
        assert np.array_equal(compact.compress(image, path)[0], compressed)
        assert _crop(stored, "compact", shape, path, data) == _crop(pixels, None, shape, path, data)
        with contextlib.suppress(packtool.PacktoolError):
            _crop(wrong, "compact", shape, path, data)


def fuzz_jpeg(data: bytes, folder: Path) -> None:
    """The input is the pack's height, width and channels, then the stored JPEG, of which a part is decoded."""
    assert store_named("jpeg").native_decoder(), "only libturbojpeg decodes a part, and it is not installed"
    if len(data) > 3 and data[0] and data[1]:
        shape = (data[0], data[1], 1 if data[2] == 1 else 3)
        _crop(np.frombuffer(data[3:], np.uint8), "jpeg", shape, kernel.PATHS[-1], data)


def _jpeg_seed(shape: tuple[int, int, int], subsampling: str, interval: int) -> bytes:
    pixels = _draws(b"").integers(0, 256, shape, np.uint8)
    picture = Image.fromarray(pixels if shape[2] == 3 else pixels[:, :, 0])
    picture.save(buffer := io.BytesIO(), "JPEG", quality=20, subsampling=subsampling, restart_marker_blocks=interval)
    return bytes(shape) + buffer.getvalue()


def _sized(number: int, data: bytes) -> bytes:
    """A protobuf field of under 16,384 bytes."""
    return bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data


def _example(features: dict[str, tuple[int, bytes]]) -> bytes:
    entries = (
        _sized(1, key.encode()) + _sized(2, _sized(kind, _sized(1, data))) for key, (kind, data) in features.items()
    )
    return _sized(1, b"".join(_sized(1, entry) for entry in entries))


def _archive_seeds(members: dict[str, bytes]) -> list[bytes]:
    """Two kinds of tar, and a zip."""
    buffers = [io.BytesIO() for _ in range(3)]
    for buffer, form in zip(buffers, (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT), strict=False):
        with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    with zipfile.ZipFile(buffers[2], "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in members.items():
            zipped.writestr(name, data)
    return [each.getvalue().rstrip(b"\0") + bytes(1024) for each in buffers[:2]] + [buffers[2].getvalue()]


def _container_seeds(target: str) -> list[bytes]:
    np.save(array := io.BytesIO(), np.zeros((2, 4, 4), np.uint8))
    if target == "tfrecord":
        image = {"image/encoded": (1, _PNG), "score": (2, bytes(4))}
        sides = {f"image/object/bbox/{side}": (2, bytes(4)) for side in ("xmin", "ymin", "xmax", "ymax")}
        labelled = _example({**image, "image/class/label": (3, b"\1"), "image/class/text": (1, b"a")})
        boxed = _example({**image, **sides, "image/object/class/label": (3, b"\1")})
        return [SEPARATOR.join([each, each, b"item { id: 1 name: 'a' }"]) for each in (labelled, boxed)]
    if target == "webdataset":
        about = b'{"label": [1, 2], "n": 1.5, "deep": {"a": null}}'
        named = {"0.png": _PNG, "0.json": about, "1.png": _PNG, "1.json": about}
        return [
            *_archive_seeds(named),
            *_archive_seeds({"é" * 60 + ".png": _PNG, "é" * 60 + ".cls": b"1", "é" * 60 + ".npy": array.getvalue()}),
        ]
    if target == "archive":
        return _archive_seeds({"a/0.png": _PNG, "a/0.txt": b"a cat", "b/" + "é" * 60 + ".png": _PNG})
    if target == "arrays":
        headings, row = ",".join(f"p{at}" for at in range(16)), ",".join(["7"] * 16)
        tables = (
            f"label,{headings}\n1,{row}\n",
            f"1,{row}\n2,{row}",
            f"y,pixels,Usage\n1,{row.replace(',', ' ')},Training",
        )
        return [array.getvalue(), *(each.encode() for each in tables)]
    return [
        b"filename,width,height,class,xmin,ymin,xmax,ymax\na.png,64,48,dog,16,12,48,36\n",
        b"a.png,16,12,48,36,1\na.png,,,,,\n",
        b'image_id;bbox\na;"[16, 12, 3, 4]"\n',
        b'<annotations><image name="a.png"><box label="a" xtl="1" ytl="1" xbr="2" ybr="2" rotation="9"/><polygon '
        b'label="a" points="1,2;3,4"/><ellipse label="a" cx="1" cy="1" rx="1" ry="1"/></image></annotations>',
        b'{"shapes": [{"label": "a", "shape_type": "circle", "group_id": 1, "points": [[1, 2], [3, 4]]}], "flags": {}}',
    ]


def _seeds(target: str, folder: Path) -> list[bytes]:
    if target in ("tfrecord", "webdataset", "archive", "arrays", "boxes"):
        return _container_seeds(target)
    if target == "recordio":
        first = frames(struct.pack("<IfQQ7f", 7, 0, 0, 0, 2, 5, 1, 0, 0, 1, 1) + MAGIC + b"image")
        records = first + frames(struct.pack("<IfQQ2f", 2, 0, 0, 0, 1, 2)) + frames(bytes(30))
        return [records, records + SEPARATOR + b"1\t0\n0\t%d\n2\t%d\n" % (len(first), len(first) + 40)]
    if target == "idx":
        images, labels = struct.pack(">4I", 0x803, 2, 2, 2) + bytes(8), struct.pack(">2I", 0x801, 2) + bytes(2)
        return [start + images + SEPARATOR + labels for start in (b"-", b"z")] + [
            b"-" + gzip.compress(images) + SEPARATOR + labels
        ]
    if target == "jpeg":
        kinds = (3, "4:2:0"), (3, "4:4:4"), (1, "4:4:4")
        return [
            _jpeg_seed((*size, channels), subsampling, interval)
            for size in ((35, 61), (20, 17), (40, 3))
            for channels, subsampling in kinds
            for interval in (0, 1, 2)
        ]
    if target == "manifest":
        for pack in PACKS.glob("*/*"):
            shutil.copytree(pack, folder, dirs_exist_ok=True)
        bodies = [json.loads(file.read_text()) for file in PACKS.glob("*/*/manifest.json")]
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
