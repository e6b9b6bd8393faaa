"""ImageNet's devkit. Its ground truth has ids of its own, which meta.mat turns into wnids."""

import math
import struct
import tarfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.errors import SourceError
from packtool.sources.archives.tar import open_tar
from packtool.sources.buffers.blocks import inflated
from packtool.sources.files.text import RAISE_LIMIT
from packtool.sources.report import Report
from packtool.sources.tables.labels import Labels
from packtool.sources.tables.rows import Rows
from packtool.storage.place import Place

TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_META = "meta.mat"
_MAX_BYTES = 64 << 20  # the real files have under 1 MB
_NUMBERS = {
    1: "i1",
    2: "u1",
    3: "<i2",
    4: "<u2",
    5: "<i4",
    6: "<u4",
    7: "<f4",
    9: "<f8",
    12: "<i8",
    13: "<u8",
    16: "u1",
    17: "<u2",
}
_COMPRESSED, _STRUCT, _CHARS = 15, 2, 4


def read_devkit(place: Place, report: Report) -> tuple[Rows, Labels]:
    """`place` is the archive, its unpacked folder, or the ground truth in that."""
    truth, meta = _files(place, report)
    try:
        leaves = {int(each["ILSVRC2012_ID"]): each["WNID"] for each in _synsets(meta) if not each["num_children"]}
        classes = sorted(leaves.values())
    except (ValueError, KeyError, TypeError, IndexError, OverflowError, StopIteration, struct.error, zlib.error):
        raise SourceError(f"{place}: its {_META} is damaged, or is not the table of ImageNet's synsets.") from None
    index_of = {wnid: index for index, wnid in enumerate(classes)}
    rows, labels = Rows(), Labels("whole", classes)
    rows.begin(place)
    for line, word in enumerate(truth.split(), 1):
        if not word.isdigit() or len(word) > 9 or int(word) not in leaves:
            raise SourceError(f"{place}, line {line:,} of {TRUTH}: {word[:20]!r} is not the id of a class.")
        rows.add(line, f"ILSVRC2012_val_{line:08d}", [leaves[int(word)]])
    for (wnid,) in rows.entries():
        labels.add([index_of[wnid]])
    return rows, labels


def _files(place: Place, report: Report) -> tuple[bytes, bytes]:
    if place.name == TRUTH or place.is_dir():
        folder = place.parent if place.name == TRUTH else place / "data" if (place / "data").is_dir() else place
        if place.is_dir() and not (folder / TRUTH).is_file():
            raise SourceError(
                f"{place} is a folder, but not ImageNet's devkit, which holds {TRUTH}. Give --labels a table's file. "
                "For a folder of masks, use packtool convert segmentation with --masks."
            )
        report.use(folder / TRUTH)
        report.use(folder / _META)
        return (folder / TRUTH).read_small(_MAX_BYTES, RAISE_LIMIT), (folder / _META).read_small(_MAX_BYTES)
    report.use(place)
    found = {}
    try:
        with inflated(place) as stream, open_tar(stream, as_stream=True) as tar:
            for member in tar:
                name = member.name.rpartition("/")[2]
                if name in (TRUTH, _META) and member.isreg() and member.size <= _MAX_BYTES:
                    found[name] = (tar.extractfile(member) or stream).read()
    except tarfile.TarError as error:
        raise SourceError(f"{place} is not ImageNet's devkit, or is cut off ({error}).") from None
    if len(found) < 2:
        raise SourceError(f"{place} is not ImageNet's devkit: that holds {TRUTH} and {_META}.")
    return found[TRUTH], found[_META]


def _elements(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The tagged elements of a MATLAB 5 file. This one table does not justify a dependency on SciPy."""
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        if kind >> 16:  # up to four bytes ride in the tag
            yield kind & 0xFFFF, data[at + 4 : at + 4 + (kind >> 16)]
            at += 8
        else:
            yield kind, data[at + 8 : at + 8 + size]
            at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _synsets(data: bytes) -> list[dict[str, Any]]:
    for kind, body in _elements(data[128:]):
        matrix = next(_elements(zlib.decompressobj().decompress(body, _MAX_BYTES)))[1] if kind == _COMPRESSED else body
        (_, flags), (_, shape), (_, name), *rest = _elements(matrix)
        if name == b"synsets" and flags[0] == _STRUCT:
            width, names, cells = int.from_bytes(rest[0][1], "little"), rest[1][1], rest[2:]
            keys = [names[at : at + width].rstrip(b"\0").decode() for at in range(0, len(names), width)]
            if len(cells) == len(keys) * math.prod(np.frombuffer(shape, "<i4").tolist()):
                values = [_first_value(cell) for _, cell in cells]
                return [dict(zip(keys, values[at:], strict=False)) for at in range(0, len(values), len(keys))]
    raise ValueError("no synsets")


def _first_value(matrix: bytes) -> Any:
    """A matrix's text, or its first number."""
    parts = list(_elements(matrix))
    if len(parts) < 4 or parts[3][0] not in _NUMBERS:
        return None
    values = np.frombuffer(parts[3][1], _NUMBERS[parts[3][0]]).tolist()
    return "".join(map(chr, values)) if parts[0][1][0] == _CHARS else next(iter(values), None)
