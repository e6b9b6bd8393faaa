"""MXNet's RecordIO: one .rec file, a folder of them, or `x.rec` for `x.rec.part000` and so on.

The `.idx` is optional, but only it can show that a file was cut exactly between two records. InsightFace's records
without images are left out.
"""

# A frame is a magic number, a word of 3 flag bits and 29 length bits, the payload, and padding to a multiple of 4.
# Where a payload holds the magic at an aligned offset, the writer drops it and starts a new frame, so an aligned magic
# always begins one. A payload is the header `u32 flag, f32 label, u64 id, u64 id2`, `flag` more labels, and the image.

import array
import bisect
import collections
import fnmatch
import itertools
import re
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError, SampleError, SourceError, printable, some
from packtool.images.decode import describe
from packtool.sources.buffers.blocks import Ranges
from packtool.sources.files.listing import listing
from packtool.sources.files.text import RAISE_LIMIT, decoded
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.names import Names, natural
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Samples, Splits, check_record_size
from packtool.sources.vocabulary import split_in
from packtool.storage.place import Place

MAGIC = b"\x0a\x23\xd7\xce"
NAME = re.compile(r"(.*)\.rec(?:\.part\d+|[-.]\d+(?:-of-\d+)?)?", re.I)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEADER = struct.Struct("<IfQQ")
_IMAGELESS_BYTES = 8 + _HEADER.size + 8  # InsightFace's records of two numbers
_AT_ONCE_BYTES = 16 << 20


def _frame(data: bytes) -> tuple[int, int] | None:
    """The kind and length of the frame that `data` begins with."""
    return divmod(int.from_bytes(data[4:8], "little"), 1 << 29) if len(data) >= 8 and data[:4] == MAGIC else None


class Part:
    """One file. `offsets` has where each record starts, and then the file's end."""

    def __init__(self, place: Place, options: SourceOptions, report: Report) -> None:
        report.use(place)
        self.file, self._limit_bytes = Ranges(place, options.shuffle is not None), options.max_record_bytes
        if not (start := self.file.read(0, 200)).startswith(MAGIC):
            raise SourceError(f"{place} is not a RecordIO file: it is {describe(start)}.")
        names = re.sub(r"\.rec(?!.*\.rec)", ".idx", place.name, flags=re.I), place.name + ".idx"
        self._index = next(
            (place.parent / name for name in names if name != place.name and (place.parent / name).is_file()), None
        )
        self.keys, self.offsets = Names(), array.array("q")
        if self._index:
            report.use(self._index)
            self._read_index(self._index, options.max_label_bytes)
        else:
            self._scan()
        self.offsets.append(max(self.file.size, self.offsets[-1]))

    def _read_index(self, index: Place, limit_bytes: int) -> None:
        keys, offsets = Names(), array.array("q")
        for number, line in enumerate(
            re.finditer(r"[^\r\n]*(?:\r*\n|\r|$)", decoded(index.read_small(limit_bytes, RAISE_LIMIT))), 1
        ):
            if found := re.fullmatch(r"(.*\S)\s+(\d{1,18})", line[0].strip()[:4096], re.ASCII):
                keys.append(found[1])
                offsets.append(int(found[2]))
            elif line[0].strip():
                raise self._disagreement(
                    f"line {number:,} should be a key and an offset, and is {line[0].strip()[:40]!r}"
                )
        starts, firsts = np.unique(np.array(offsets, np.int64), return_index=True)
        if not len(starts) or starts[0] or len(starts) < len(offsets):
            raise self._disagreement(
                "it lists a record twice" if len(starts) < len(offsets) else "it lacks the first record"
            )
        self.offsets = array.array("q", starts.tobytes())
        for at in firsts:
            self.keys.append(keys[int(at)])

    def _disagreement(self, how: str) -> SourceError:
        return SourceError(f"{self._index} does not belong to {self.file.place}: {how}. Remove it: the .rec is enough.")

    def _scan(self) -> None:
        at, size = 0, self.file.size
        head = self.file.read(0, 32)
        while at < size:
            frame = _frame(head)
            if frame is None or frame[0] in (_WHOLE, _FIRST):
                has_id = frame is not None and frame[1] >= _HEADER.size and len(head) == 32
                self.keys.append(str(_HEADER.unpack_from(head, 8)[2] if has_id else len(self.offsets)))
                self.offsets.append(at)
            end = at + 8 + frame[1] + -frame[1] % 4 if frame else size + 1
            head = self.file.read(end, 32)
            if end != size and _frame(head) is None:  # damage, which reading the record will report
                end = min(end, self._next_magic(at + 4))
                head = self.file.read(end, 32)
            at = end
        if not self.offsets or self.offsets[0]:
            raise SourceError(f"{self.file.place} begins in the middle of a record.")

    def _next_magic(self, at: int) -> int:
        while block := self.file.read(at, 1 << 20):
            hits = np.flatnonzero(np.frombuffer(block, "S4", len(block) // 4) == MAGIC)
            if len(hits):
                return at + 4 * int(hits[0])
            at += len(block)
        return at

    def payload(self, number: int) -> memoryview:
        start, end = self.offsets[number], self.offsets[number + 1]
        if end - start <= min(_AT_ONCE_BYTES, self._limit_bytes):
            data = self.file.read(start, end - start)
            frame = _frame(data)
            if frame and frame[0] == _WHOLE and 8 + frame[1] + -frame[1] % 4 == len(data) == end - start:
                return memoryview(data)[8 : 8 + frame[1]]
        return memoryview(MAGIC.join(self.file.read(*span) for span in self._frames(number)))

    def _frames(self, number: int) -> list[tuple[int, int]]:
        """The offset and length of each piece of a record, once they are found to be sound."""
        (at, end), size, total = self.offsets[number : number + 2], self.file.size, 0
        cut_off = SampleError(f"the file is cut off: it ends after {size:,} bytes, before this record does")
        spans: list[tuple[int, int]] = []
        while True:
            if at + 8 > size:
                raise cut_off
            frame = _frame(self.file.read(at, 8))
            if frame is None or frame[0] not in ((_MIDDLE, _LAST) if spans else (_WHOLE, _FIRST)):
                said = f", where {printable(self._index.name)} puts one" if self._index and not spans else ""
                raise SampleError(f"no record starts at byte {at:,}{said}, so the file is damaged there")
            if at + 8 + frame[1] > size:
                raise cut_off if end >= size else SampleError("its stated length runs past the end of the file")
            check_record_size(total := total + frame[1] + (4 if spans else 0), self._limit_bytes)
            spans.append((at + 8, frame[1]))
            at += 8 + frame[1] + -frame[1] % 4
            if frame[0] in (_WHOLE, _LAST):
                break
        if at != end and not at > end == size:
            if self._index and (at == size or _frame(self.file.read(at, 8))):
                raise self._disagreement(f"record {number:,} ends at byte {at:,}, and it lists no record there")
            raise SampleError(f"it ends at byte {at:,}, and no record starts there, so the file is damaged")
        return spans


def unpack(payload: memoryview) -> tuple[Array, bytes]:
    """A record's labels and its image."""
    flag = _HEADER.unpack_from(payload)[0] if len(payload) >= _HEADER.size else 1 << 32
    if _HEADER.size + 4 * flag > len(payload):
        raise SampleError("it has no image header, so this is RecordIO of something other than images")
    labels = np.frombuffer(payload, "<f4", flag or 1, _HEADER.size if flag else 4).copy()
    return labels, payload[_HEADER.size + 4 * flag :].tobytes()


class Records(Samples):
    def __init__(self, places: list[Place], options: SourceOptions, report: Report) -> None:
        self._parts = [Part(place, options, report) for place in places]
        self._firsts = [0, *itertools.accumulate(len(part.keys) for part in self._parts)]
        self._kept = self._faces()
        self.count = self._firsts[-1] if self._kept is None else len(self._kept)
        report.leave_out("record(s) without an image, in InsightFace's layout", count=self._firsts[-1] - self.count)
        for part in self._parts:  # a stale .idx shows at the end, and it is better to hear of it now
            try:
                part.payload(len(part.keys) - 1)
            except SampleError:
                continue

    def _faces(self) -> Array | None:
        """The records with an image, if this is InsightFace's layout: there, record 0 has two numbers and no image."""
        is_short = np.concatenate([np.diff(part.offsets) == _IMAGELESS_BYTES for part in self._parts])
        for number in np.flatnonzero(is_short).tolist():
            part, own = self._locate(number)
            if part.keys[own] == "0" and part.file.read(part.offsets[own] + 8, 4) == b"\2\0\0\0":
                return np.flatnonzero(~is_short)
        return None

    def _find(self, index: int) -> tuple[Part, int]:
        return self._locate(index if self._kept is None else int(self._kept[index]))

    def _locate(self, number: int) -> tuple[Part, int]:
        """The part that holds this record, counting all of them, and its number there."""
        at = bisect.bisect_right(self._firsts, number) - 1
        return self._parts[at], number - self._firsts[at]

    def name(self, index: int) -> str:
        part, number = self._find(index)
        return part.keys[number]

    def where(self, index: int) -> str:
        part, number = self._find(index)
        key = part.keys[number]
        return f"{part.file.place}, record {number:,}" + ("" if key == str(number) else f" (key {printable(key)})")

    def stamps(self, indices: Iterable[int]) -> Iterable[str]:
        return [*(f"{part.file.stamp} {len(part.keys)}" for part in self._parts), *map(self.name, indices)]

    def changed_at(self, index: int) -> float:
        return self._find(index)[0].file.changed_at

    def load(self, index: int) -> Sample:
        part, number = self._find(index)
        labels, image = unpack(part.payload(number))
        return Sample(image, self._fields(labels))

    def _fields(self, labels: Array) -> dict[str, Any]:
        if len(labels) > 1 and self._kept is None:
            return {"label": labels}
        number = float(labels[0])
        return {"label": int(number) if number.is_integer() and abs(number) < 2**53 else labels[0]}


def record_files(place: Place, report: Report) -> dict[str, list[Place]]:
    """The files of each split. `place` is a file, a folder, a pattern with *, or x.rec for x.rec.part000 and so on."""
    if place.is_file():
        if re.search(r"\.rec\.part0+$", place.name) and (place.parent / (place.name[:-1] + "1")).is_file():
            report.note(f"{place} is one part of several. To convert them all, leave out what follows .rec.")
        return {"": [place]}
    if not place.is_dir():
        names = listing(place.parent, report.options)[1] if place.parent.is_dir() else []
        parts = [
            name for name in names if name.startswith(place.name + ".part") or fnmatch.fnmatchcase(name, place.name)
        ]
        parts = [name for name in parts if not name.endswith(".idx")]
        return {"": [place.parent / name for name in sorted(parts, key=natural)] or [place]}
    stems = {name: found[1] for name in listing(place, report.options)[1] if (found := NAME.fullmatch(name))}
    has_splits = any(map(split_in, stems.values()))
    groups = collections.defaultdict(list)
    for name in sorted(stems, key=natural):
        groups[(split_in(stems[name]) or stems[name]) if has_splits else ""].append(place / name)
    return groups


def files_by_split(place: Place, options: SourceOptions, report: Report) -> dict[str, list[Place]]:
    if options.labels:
        raise OptionError("--labels does not go with .rec files, which hold their own labels.")
    if not (groups := record_files(place, report)):
        raise SourceError(f"{place} holds no .rec file.")
    for split, places in groups.items() if place.is_dir() else ():
        report.read_as("splits", f"{printable(split) or 'one'} from {some([each.name for each in places])}")
    return groups


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    return {
        split: Indexed(Records(places, options, report))
        for split, places in files_by_split(place, options, report).items()
    }


def recognise(listing: Listing) -> Sign | None:
    """Its content makes it no surer, since the records may have boxes."""
    sign = listing.container(re.compile(f"^{NAME.pattern}$", re.I), MAGIC)
    return sign and Sign(sign.text, sign.is_sure and not listing.is_one_file)


FORMAT = Format(recognise, splits)
