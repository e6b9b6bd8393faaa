"""IDX files, plain, gzip or xz: a folder of them, or one file of images.

Files named `emnist-*` are turned upright, which torchvision does not do.
"""

# A file is `00 00 type ndim`, then ndim sizes of 32 bits, then the values in C order. All of it is big-endian.

import functools
import math
import re
import struct
from collections.abc import Iterable

import numpy as np

from packtool.amounts import format_bytes
from packtool.arrays import Array
from packtool.errors import OptionError, SourceError, printable, some
from packtool.images.decode import describe
from packtool.sources.buffers.blocks import BLOCK_BYTES, Inflated, Ranges, blocks_of, inflated, is_compressed
from packtool.sources.files.listing import listing
from packtool.sources.files.text import RAISE_LIMIT, decoded
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Samples, Splits, check_image_size, check_record_size
from packtool.sources.unpacking import labels_place
from packtool.sources.vocabulary import split_in
from packtool.storage.place import Place

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
FILE = re.compile(r"(.*?)[-_.]?(images|labels)[-_.](?:idx\d|ubyte)[\w.-]*|([xy])_(.+)[-_.]idx\d[\w.-]*", re.I)
_MOST_SHRINKAGE = 1040, 8000  # no gzip stream, and no xz stream, holds more bytes for each of its own


class Idx:
    """A file whose length has been checked against its header. With `limits`, it is expected to hold images."""

    def __init__(self, place: Place, report: Report, limits: SourceOptions | None = None) -> None:
        report.use(place)
        self.place, shuffled = place, limits is not None and limits.shuffle is not None
        size, self.stamp = place.stat()
        raw = place.head(6)
        self.is_compressed = is_compressed(raw)
        with inflated(place) as stream:
            start = stream.read(200)
            if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _TYPES or not 1 <= start[3] <= 4:
                raise SourceError(f"{place} is not an IDX file: it is {describe(start)}.")
            self.dtype, self._first = np.dtype(_TYPES[start[2]]), 4 + 4 * start[3]
            if len(start) < self._first:
                raise SourceError(f"{place} is cut off: it ends after {len(start)} bytes, inside its header.")
            self.shape: tuple[int, ...] = struct.unpack_from(f">{start[3]}I", start, 4)
            self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
            expected = self._first + self.shape[0] * self.row_bytes
            may_be_whole = expected <= size * (_MOST_SHRINKAGE[raw[0] == 0xFD] if self.is_compressed else 1)
            if limits and may_be_whole and len(self.shape) >= 3:
                check_record_size(self.row_bytes, limits.max_record_bytes, f"{place}, image 0")
                check_image_size(self.shape[1], self.shape[2], limits.max_pixels, f"{place}, image 0")
            if self.is_compressed and may_be_whole:
                size = len(start)
                while size <= expected and (block := stream.read(BLOCK_BYTES)):
                    size += len(block)
        if size != expected or 0 in self.shape:
            state = (
                "is cut off" if size < expected else "is longer than its header says" if size > expected else "is empty"
            )
            raise SourceError(
                f"{place} {state}: {' x '.join(f'{side:,}' for side in self.shape)} values take {expected:,} bytes, "
                f"and it has {size:,}{'' if size <= expected else ' or more'}."
            )
        self._data = (
            Inflated(functools.partial(blocks_of, place), shuffled) if self.is_compressed else Ranges(place, shuffled)
        )

    def rows(self, first: int, count: int) -> Array:
        data = self._data.read(self._first + first * self.row_bytes, count * self.row_bytes)
        if len(data) != count * self.row_bytes:
            raise SourceError(f"{self.place} changed while it was being read.")
        return np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])


class Mnist(Samples):
    def __init__(self, images: Place, labels: Place | None, options: SourceOptions, report: Report) -> None:
        self._images = Idx(images, report, options)
        shape, self._stamps = self._images.shape, [self._images.stamp]
        if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)):
            raise SourceError(
                f"{images} holds values of the shape {shape}, and not images. Name the images file, or its folder."
            )
        self.count, self.channels, self.is_sequential = shape[0], (*shape, 1)[3], self._images.is_compressed
        self._is_transposed = images.name.lower().startswith("emnist")
        self._labels = self._read_labels(labels, options.max_label_bytes, report) if labels else None
        if labels and not options.labels:
            report.read_as("labels", printable(labels.name))
        if self._is_transposed:
            report.read_as("layout", "EMNIST, whose images are stored transposed")
        self.classes: list[str] | None = None
        mapping = images.parent / (re.sub(r"-(?:train|test)-images.*", "", images.name) + "-mapping.txt")
        if self._is_transposed and mapping.is_file():
            report.use(mapping)
            report.read_as("classes", f"from {printable(mapping.name)}")
            rows = re.findall(r"^\s*(\d{1,4})\s+(\d{1,4})\b", decoded(mapping.read_small(1 << 20)), re.M | re.A)
            names = {int(label): chr(int(code)) for label, code in rows}
            self.classes = [names.get(label, "N/A") for label in range(max(names, default=-1) + 1)] or None

    def split(self) -> Indexed:
        return Indexed(self, classes=self.classes, channels=self.channels)

    def _read_labels(self, place: Place, limit_bytes: int, report: Report) -> Array:
        file = Idx(place, report)
        if len(file.shape) > 2:
            raise SourceError(f"{place} holds images, and not labels.")
        if file.shape[0] != self.count:
            raise SourceError(
                f"{self._images.place} has {self.count:,} images, and {place} has {file.shape[0]:,} labels."
            )
        if self.count * file.row_bytes > limit_bytes:
            raise SourceError(f"{place} holds more labels than the limit of {format_bytes(limit_bytes)}.{RAISE_LIMIT}")
        self._stamps.append(file.stamp)
        values = file.rows(0, self.count)
        if values.shape[1:] == (1,) or (values.shape[1:] == (8,) and values.dtype == ">i4"):  # QMNIST: class first
            report.leave_out("column(s) after the class in QMNIST's labels", count=values.shape[1] - 1)
            values = values[:, 0]
        return labels_of(values)

    def where(self, index: int) -> str:
        return f"{self._images.place}, image {index:,}"

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return [*self._stamps, str(self._is_transposed)]

    def load(self, index: int) -> Sample:
        image = self._images.rows(index, 1).reshape(*self._images.shape[1:3], -1)
        fields = {} if self._labels is None else {"label": self._labels[index]}
        return Sample(image.transpose(1, 0, 2) if self._is_transposed else image, fields)


def labels_of(values: Array) -> Array:
    """An array of labels as a pack keeps them: int64 for whole numbers, one to a sample, and float32 otherwise."""
    with np.errstate(invalid="ignore", over="ignore"):
        whole = values.astype(np.int64)
        return whole if values.ndim == 1 and np.array_equal(whole, values) else values.astype(np.float32)


def _prefix_and_role(match: re.Match[str]) -> tuple[str, str]:
    """Of train-images-idx3-ubyte, or of X_train-idx3-ubyte."""
    if match[2]:
        return match[1].lower(), match[2].lower()
    return match[4].lower(), "images" if match[3] in "xX" else "labels"


def _idx_files(folder: Place, options: SourceOptions) -> dict[tuple[str, str], Place]:
    """By prefix and role. Of x and x.gz the packed one is taken, since its checksum shows damage."""
    folders, files = listing(folder, options)
    paths = [
        *files,
        *(
            f"{name}/{inner}"
            for name in folders
            if FILE.fullmatch(name)
            for inner in listing(folder / name, options)[1]
        ),
    ]
    found = {}
    for path in sorted(paths, key=lambda path: path.endswith((".gz", ".xz"))):
        if (match := FILE.fullmatch(path.rpartition("/")[2])) and not path.endswith((".md5", ".part", ".txt", ".zip")):
            found[_prefix_and_role(match)] = folder / path
    return found


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    labels = labels_place(options, report)
    if not place.is_dir():
        place.size()
        match = FILE.fullmatch(place.name)
        labels = labels or (
            _idx_files(place.parent, options).get((_prefix_and_role(match)[0], "labels")) if match else None
        )
        source = Mnist(place, labels, options, report)
        if labels is None:
            report.note(f"No labels file is beside {place}, so its pack has no labels. Name one with --labels.")
        return {"": source.split()}
    files = _idx_files(place, options) or next(
        (_idx_files(place / name, options) for name in ("raw", "MNIST/raw") if (place / name).is_dir()), {}
    )
    prefixes = sorted(prefix for prefix, role in files if role == "images")
    if not prefixes:
        raise SourceError(f"{place} holds no IDX images file, such as train-images-idx3-ubyte.gz.")
    names = {split_in(prefix.replace("t10k", "test")) or prefix: prefix for prefix in prefixes}
    if len(names) < len(prefixes):
        raise SourceError(
            f"{place} holds several datasets ({some(prefixes, 12)}). Name one images file, or give one of them a "
            "folder of its own."
        )
    for file in files.values():  # torchvision keeps each file both packed and unpacked
        report.know(file.parent / re.sub(r"\.[gx]z$", "", file.name))
    if labels and len(names) > 1:
        raise OptionError(
            f"--labels names one file, and {place} has the splits {some(list(names))}. Name one images file."
        )
    for prefix in prefixes:
        if not labels and (prefix, "labels") not in files:
            Idx(files[prefix, "images"], report, options)  # if its download failed, that is the cause to report
            raise SourceError(
                f"{files[prefix, 'images']} has no labels file beside it. Add that, or name the images file alone."
            )
    return {
        split: Mnist(files[prefix, "images"], labels or files[prefix, "labels"], options, report).split()
        for split, prefix in names.items()
    }


def _recognise(listing: Listing) -> Sign | None:
    """Such a name is no chance, so it outranks copies as .npy files."""
    magics = (bytes([0, 0, code, axes]) for code in _TYPES for axes in (3, 4))
    sign = listing.container(re.compile(f"^(?:{FILE.pattern})$", re.I), *magics)
    return sign._replace(is_sure=True) if sign and not listing.images and not listing.is_one_file else sign


FORMAT = Format(_recognise, splits)
