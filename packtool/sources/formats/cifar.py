"""CIFAR-10 and CIFAR-100, binary or Python, unpacked or as .tar.gz. They are small, so they are read into memory.

The pickles can run nothing. CIFAR-100's `label` is the fine one, and `coarse_label` is a field.
"""

import bisect
import codecs
import itertools
import pickle
import re
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import SourceError, printable
from packtool.images.decode import describe
from packtool.sources.archives.tar import open_tar
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.buffers.blocks import inflated
from packtool.sources.files.listing import listing
from packtool.sources.files.text import decoded
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.names import natural
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Samples, Splits, check_record_size
from packtool.sources.vocabulary import is_junk
from packtool.storage.place import Place

_PIXELS = 3 * 32 * 32
_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_NAMES = ("batches.meta.txt", "fine_label_names.txt", "batches.meta", "meta")


class _Values:
    """Stands in for NumPy's array and dtype while unpickling, so that the file calls nothing of NumPy's."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> Array:
        if self.state:
            _, shape, dtype, is_fortran, data = self.state
        else:  # protocol 5
            data, dtype, shape, order = self.arguments[:4]
            is_fortran = order == "F"
        code = _text(dtype.arguments[0])
        if not re.fullmatch(r"[ui][1248]", code):
            raise ValueError(f"an array has the dtype {code}")
        return np.frombuffer(data, _text(dtype.state[1]) + code).reshape(shape, order="F" if is_fortran else "C")


def _latin1(text: str, encoding: str) -> bytes:
    return codecs.encode(text, "latin1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Values
        if (module, name) == ("_codecs", "encode"):  # how Python 3 spells bytes in protocol 2
            return _latin1
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and CIFAR's files run nothing")


def _text(value: Any) -> str:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)


def _array(value: Any) -> Array:
    return value.array() if isinstance(value, _Values) else np.array(value, np.int64)


class _Batch(NamedTuple):
    where: str
    pixels: Array
    fields: dict[str, Array]


def _unpickled(file: IO[bytes]) -> dict[str, Any]:
    return {_text(key): value for key, value in _Unpickler(file, encoding="bytes").load().items()}


def _read(name: str, file: IO[bytes], size: int, where: str, limit_bytes: int) -> Any:
    """A batch, or a list of class names."""
    check_record_size(size, limit_bytes, where)
    if name.endswith(".txt"):
        return [line.strip() for line in decoded(file.read(size)).splitlines() if line.strip()]
    if name.endswith(".bin"):
        data, keys = file.read(size), ("label",) if "batch" in name else ("coarse_label", "label")
        if not data or len(data) % (_PIXELS + len(keys)):
            raise SourceError(
                f"{where} is cut off, or is not CIFAR: its {len(data):,} bytes are no whole number of rows of "
                f"{_PIXELS + len(keys):,}. It is {describe(data[:200])}."
            )
        rows = np.frombuffer(data, np.uint8).reshape(-1, _PIXELS + len(keys))
        return _Batch(where, rows[:, len(keys) :], {key: rows[:, at].astype(np.int64) for at, key in enumerate(keys)})
    try:
        content = _unpickled(file)
        if name in _NAMES:
            return [_text(each) for each in content.get("fine_label_names") or content["label_names"]]
        keys_of = {"coarse_labels": "coarse_label", "fine_labels": "label", "labels": "label"}
        fields = {field: _array(content[key]).astype(np.int64) for key, field in keys_of.items() if key in content}
        pixels = _array(content["data"])
        if pixels.dtype != np.uint8 or pixels.shape[1:] != (_PIXELS,) or "label" not in fields:
            raise ValueError(f"its data is {pixels.dtype} of the shape {pixels.shape}, or it has no labels")
        if any(values.shape != (len(pixels),) for values in fields.values()):
            raise ValueError(f"it has {len(pixels):,} images and {fields['label'].size:,} labels")
    except (OSError, SourceError, MemoryError):
        raise
    except Exception as error:  # pickle raises a dozen kinds on damaged files
        raise SourceError(f"{where} is cut off, or is not CIFAR: {printable(error) or type(error).__name__}.") from None
    return _Batch(where, pixels, fields)


def _members(place: Place, limit_bytes: int, report: Report) -> Iterator[tuple[str, Any, str]]:
    """The name, content and stamp of each file of CIFAR's."""
    if place.is_dir():
        folders, files = listing(place, report.options)
        if not any(map(_BATCH.fullmatch, files)):
            inner = [name for name in (*folders, *files) if name.lower().startswith("cifar")]
            if len({name.lower().startswith("cifar-100") for name in inner}) > 1:
                raise SourceError(f"{place} holds both CIFAR-10 and CIFAR-100. Name one of them.")
            if inner:  # an unpacked folder and its archive hold the same
                report.read_as("layout", f"CIFAR's files in {printable(inner[0])}")
                for name in sorted(set(inner[1:]) & set(files)):
                    report.leave_out_file("other download(s) of CIFAR", place / name)
                yield from _members(place / inner[0], limit_bytes, report)
            return
        places = [place / name for name in files if _BATCH.fullmatch(name) or name in _NAMES]
    elif _BATCH.fullmatch(place.name):
        places = [place, *(place.parent / name for name in _NAMES if (place.parent / name).is_file())]
    else:
        yield from _in_archive(place, limit_bytes, report)
        return
    for each in places:
        report.use(each)
        with each.open() as file, each.faults():
            yield each.name, _read(each.name, file, each.size(), str(each), limit_bytes), each.stat()[1]


def _in_archive(place: Place, limit_bytes: int, report: Report) -> Iterator[tuple[str, Any, str]]:
    report.use(place)
    with inflated(place) as stream:
        if not is_tar(start := stream.read(512)):
            raise SourceError(f"{place} is not CIFAR's archive or folder: it is {describe(start)}.")
    with inflated(place) as stream, open_tar(stream, as_stream=True) as tar:
        for member in tar:
            name = member.name.rpartition("/")[2]
            if member.isreg() and (_BATCH.fullmatch(name) or name in _NAMES):
                file = tar.extractfile(member) or stream
                yield name, _read(name, file, member.size, f"{place}, {name}", limit_bytes), place.stat()[1]
            elif member.isreg() and not is_junk(name):
                report.leave_out("other file(s) in the archive", [name])
        while stream.read(1 << 20):  # to gzip's checksum
            continue


class Cifar(Samples):
    def __init__(self, batches: list[_Batch], stamps: list[str]) -> None:
        self._batches, self._stamps = batches, stamps
        self._firsts = [0, *itertools.accumulate(len(batch.pixels) for batch in batches)]
        self.count = self._firsts[-1]

    def _find(self, index: int) -> tuple[_Batch, int]:
        at = bisect.bisect_right(self._firsts, index) - 1
        return self._batches[at], index - self._firsts[at]

    def where(self, index: int) -> str:
        batch, row = self._find(index)
        return f"{batch.where}, image {row:,}"

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return self._stamps

    def load(self, index: int) -> Sample:
        batch, row = self._find(index)
        image = batch.pixels[row].reshape(3, 32, 32).transpose(1, 2, 0)
        return Sample(image, {name: values[row] for name, values in batch.fields.items()})


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    found, stamps = {}, []
    try:
        for name, content, stamp in _members(place, options.max_record_bytes, report):
            if name.removesuffix(".bin") in found:
                raise SourceError(
                    f"{place} holds {name.removesuffix('.bin')} twice. Give each copy a folder of its own."
                )
            found[name.removesuffix(".bin")] = content
            stamps.append(stamp)
    except tarfile.TarError as error:
        raise SourceError(f"{place} is cut off or damaged: {printable(error)}. Get it again.") from None
    classes = next((found[name] for name in _NAMES if name in found), None)
    names = sorted(filter(_BATCH.fullmatch, found), key=natural)
    if not names:
        raise SourceError(f"{place} holds none of CIFAR's files, such as data_batch_1 or train.bin.")
    numbers = [int(name.rpartition("_")[2]) for name in names if name.startswith("data_batch")]
    if len(numbers) > 1 and numbers != list(range(1, len(numbers) + 1)):
        raise SourceError(f"{place} lacks data_batch_{min(set(range(1, len(numbers) + 2)) - set(numbers))}.")
    groups = {
        split: [found[name] for name in names if name.startswith("test") == (split == "test")]
        for split in ("train", "test")
    }
    return {
        split: Indexed(Cifar(batches, stamps), classes=classes, channels=3)
        for split, batches in groups.items()
        if batches
    }


def _recognise(listing: Listing) -> Sign | None:
    name = re.compile(r"^(?:(?:data_batch_\d|test_batch)(?:\.bin)?|fine_label_names\.txt|meta)$")
    member = next((path for path in listing.first_members if name.search(path.rpartition("/")[2])), None)
    return Sign(member, is_sure=True) if member else listing.container(name)


FORMAT = Format(_recognise, splits)
