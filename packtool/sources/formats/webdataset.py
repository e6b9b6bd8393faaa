"""WebDataset: tars, also compressed, in which the files of one sample stand together and share a key.

`.cls` is the label, `.txt` the field `text`, `.npy` a field, and each key of `.json` a key of the record. Pickles are
never loaded. A `classnames.txt` in SRC names the classes. A sample's name is `FILE/KEY`, so keys may repeat across
files.
"""

import collections
import contextlib
import functools
import io
import itertools
import json
import re
from collections.abc import Generator, Sequence
from typing import IO, Any

import numpy as np

from packtool.errors import SampleError, SourceError, printable
from packtool.images.decode import describe
from packtool.sources.archives.archive import member_path
from packtool.sources.archives.tar import CUT_OFF, fault_after_the_end
from packtool.sources.archives.tar_headers import TarDamageError, TarMember, is_tar, tar_members
from packtool.sources.buffers.blocks import CutOffError, content_head, inflated, inflation_of, is_compressed
from packtool.sources.files.npy_header import read_header
from packtool.sources.files.text import decoded, read_classes
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats.detection import label_files
from packtool.sources.layout.shard_sets import shards_in
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits, check_record_size
from packtool.sources.streamed import Part, Row
from packtool.sources.tables.records import Declared
from packtool.sources.tables.streams import streams_of
from packtool.sources.vocabulary import DEPTH, IMAGE_EXTENSIONS, TARGET, is_junk, is_litter, side_of
from packtool.storage.place import Place

EXTENSION = re.compile(r"\.(?:tar|tgz|tar\.(?:gz|xz|bz2))$", re.I)
_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")  # the extensions that webdataset reads as integers
_TEXTS = ("txt", "text", "caption", "transcript", "label")
_KEY = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.S)
_METADATA = re.compile(r"__.*__")  # a first part of a path that webdataset itself skips
_STRAYS = "files without an extension"
_APART = "A sample's files must stand together in the tar, as tar --sort=name puts them"


def _is_no_data(path: str) -> bool:
    """LICENSE.txt is none, but license_07.txt is the caption of license_07.jpg."""
    *folders, name = path.split("/")
    may_be_a_note = not re.search(r"[\d_-]", name.partition(".")[0]) and not name.lower().endswith(IMAGE_EXTENSIONS)
    is_in_litter = any(is_litter(folder, True) for folder in folders) or _METADATA.fullmatch(path.partition("/")[0])
    return bool(is_in_litter) or is_litter(name, False) or (may_be_a_note and is_junk(name))


def key_and_extension(path: str) -> tuple[str, str] | None:
    """The key ends at the first dot of the file's name. None for a file that belongs to no sample."""
    found = None if _is_no_data(path) else _KEY.fullmatch(path)
    return (found[1], found[2].lower()) if found else None


def is_image(extension: str) -> bool:
    return f".{extension}".endswith(IMAGE_EXTENSIONS)


class Shard(Part):
    def __init__(self, place: Place, options: SourceOptions) -> None:
        super().__init__(place)
        self._limit_bytes = options.max_record_bytes
        self._is_literal = options.is_literal
        self._named = {options.images, *(key for keys in options.stated_roles.values() for key in keys)}
        self._stem = EXTENSION.sub("", place.name)

    @functools.cached_property
    def _has_dotted_keys(self) -> bool:
        """Whether keys end at the last dot: by the first, clip.1.jpg and clip.2.jpg would each have its own .cls."""
        labelled = collections.defaultdict(set)
        with inflated(self.place) as file, contextlib.suppress(TarDamageError, CutOffError):
            for member in itertools.takewhile(
                lambda each: each.start < 1 << 22, itertools.islice(tar_members(file), 12)
            ):
                if member.kind == "file" and (named := key_and_extension(member_path(member.name))):
                    middle, _, kind = named[1].rpartition(".")
                    labelled[named[0], middle].add(is_image(kind))
                if member.size > 1 << 22:
                    break
        keys = [key for (key, middle), kinds in labelled.items() if middle and len(kinds) == 2]
        return len(set(keys)) < len(keys) and all(middle for _, middle in labelled) and not any(self._named)

    def inflation(self) -> float:
        return inflation_of(self.place)

    def rows(self) -> Generator[Row, None, None]:
        count = 0
        try:
            with inflated(self.place) as file:
                for row in self._rows_in(file):
                    count += 1
                    yield row
                if cause := fault_after_the_end(file):
                    yield Row(self.place.name, SampleError(cause), 512)
        except (TarDamageError, CutOffError):
            if not count and self.size and not is_tar(start := content_head(self.place)):
                raise SourceError(f"{self.place} is not a tar archive: it is {describe(start)}.") from None
            yield Row(self.place.name, SampleError(CUT_OFF), 512)

    def _rows_in(self, file: IO[bytes]) -> Generator[Row, None, None]:
        """A sample at a cut may have lost its last files, so it is lost too."""
        key, members, first_byte, has_strays = "", dict[str, bytes | SampleError](), 0, False
        for member in (member for member in tar_members(file) if member.kind != "folder"):
            if not (named := key_and_extension(path := member_path(member.name))):
                has_strays |= not _is_no_data(path)
                continue
            if self._has_dotted_keys:
                named = path.rpartition(".")[0], path.rpartition(".")[2].lower()
            elif self._is_literal and re.match(r"__\w*__", path):
                continue
            if members and (named[0] != key or named[1] in members):
                yield self._row(key, members, member.start - first_byte, has_strays)
                members, first_byte, has_strays = {}, member.start, False
            key, members[named[1]] = named[0], self._data(member, file, member.start - first_byte)
            last_byte = member.offset + member.size
        if members:
            yield self._row(key, members, last_byte - first_byte, has_strays)

    def _data(self, member: TarMember, file: IO[bytes], earlier_bytes: int) -> bytes | SampleError:
        if member.kind != "file":
            return SampleError(f"{printable(member.name)} is a link, and not a file")
        try:
            check_record_size(earlier_bytes + member.size, self._limit_bytes)
        except SampleError as error:
            if is_compressed(self.place.head(10)):  # passing it would inflate it
                raise SourceError(f"{self.place}, {printable(member.name)}: {error}.") from None
            return error
        return file.read(member.size)

    def _row(self, key: str, members: dict[str, bytes | SampleError], size: int, has_strays: bool) -> Row:
        """Keys may repeat across shards, so the name has the shard's too.

        Files near it that belong to no sample become a binary value, so that they are reported as left out.
        """
        name = f"{self._stem}/{key}"
        try:
            return Row(name, self._values(members) | ({_STRAYS: b""} if has_strays else {}), size)
        except SampleError as error:
            return Row(name, error, size)

    def _values(self, members: dict[str, bytes | SampleError]) -> dict[str, Any]:
        """By extension, and then the keys of the JSON. A lone image is "image", so that JPEG and PNG may alternate."""
        images = list(filter(is_image, members))
        if not images and self._named.isdisjoint(members):
            raise SampleError(f"it has no image, only .{printable(', .'.join(members))}. {_APART}")
        values: dict[str, Any] = {}
        dotted = images[0][: images[0].rfind(".") + 1] if len(images) == 1 else ""  # as in Roboflow's a_jpg.rf.7f3.jpg
        for extension, data in members.items():
            if isinstance(data, SampleError):
                raise data
            is_lone_image = images == [extension] and extension not in self._named
            values["image" if is_lone_image else extension.removeprefix(dotted)] = _value(extension, data)
        if isinstance(values.get("json"), dict):
            values |= {f"json.{key}" if key in values else key: value for key, value in values.pop("json").items()}
        return values


def _value(extension: str, data: bytes) -> Any:
    """Pickles, such as .pyd and .pth, stay bytes and are left out."""
    kind = extension.rpartition(".")[2]
    try:
        if kind in _NUMBERS or kind in _TEXTS:
            text = decoded(data).strip()
            return int(text) if kind in (*_NUMBERS, "label") and re.fullmatch(r"-?\d{1,18}", text, re.A) else text
        if kind in ("json", "jsn"):
            return json.loads(decoded(data), strict=False)
        return np.load(io.BytesIO(data), allow_pickle=False) if kind == "npy" and _is_plain_array(data) else data
    except (ValueError, RecursionError, EOFError) as error:
        raise SampleError(f"its .{printable(extension)} can't be read ({printable(error)})") from None


def _is_plain_array(data: bytes) -> bool:
    """Of numbers, and no larger than its file."""
    try:
        header = read_header(io.BytesIO(data))
    except ValueError:
        return False
    return header.dtype.kind in "biuf" and header.end <= len(data)


def _declared(classes: list[str] | None, parts: Sequence[Part], rows: list[dict[str, Any]]) -> Declared:
    keys = {key for row in rows for key in row}
    return Declared(
        images=[key for key in keys if key == "image" or is_image(key)],
        label="cls",
        classes={"cls": classes} if classes else {},
        field_names={} if "text" in keys else {"txt": "text"},
    )


def _classes_beside(place: Place, options: SourceOptions, report: Report) -> list[str] | None:
    """CLIP benchmark's datasets name their classes in this file."""
    if not place.is_dir() or not (file := place / "classnames.txt").is_file():
        return None
    report.use(file)
    report.read_as("classes", f"from {file.name}")
    return read_classes(file, options.max_label_bytes)


def _know_img2datasets_files(place: Place, parts: Sequence[Part], report: Report) -> None:
    """It writes a table and statistics beside each shard. The table only repeats the samples' JSON."""
    stems_by_folder = collections.defaultdict(set)
    for part in parts if place.is_dir() else ():
        stems_by_folder[part.place.parent].add(EXTENSION.sub("", part.place.name))
    for folder, stems in stems_by_folder.items():
        for entry in folder.entries():
            if re.sub(r"(?:\.parquet|_stats\.json)$", "", entry.name) in stems and not entry.is_dir:
                report.leave_out_file("table(s) and statistics beside the shards", entry.place)


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    shards = shards_in(place, EXTENSION, "tar file", lambda file: [Shard(file, options)], report)
    _know_img2datasets_files(place, [part for parts in shards.parts.values() for part in parts], report)
    declare = functools.partial(_declared, _classes_beside(place, options, report))
    return {**streams_of(*shards, declare, options, report)}


def _look_like_a_shard(paths: list[str]) -> bool:
    """In a shard, each image has its label or caption next to it, or the images lie in no folder."""
    named = filter(None, map(key_and_extension, paths))
    samples = [{extension for _, extension in group} for _, group in itertools.groupby(named, lambda each: each[0])]
    images = [extensions for extensions in samples if any(map(is_image, extensions))]
    is_flat = len(images) == len(samples) and not any("/" in path for path in paths)
    sides = collections.Counter(side_of(path.partition(".")[0]) for path in paths)
    is_flat &= 4 * (sides[TARGET] + sides[DEPTH]) < len(paths)  # as 1_LR.png and 1_HR.png are a folder's pair
    is_in_class_folders = any("/" in path for path in paths) and not any(each & {"cls", "json"} for each in images)
    are_paired = 2 * sum(len(extensions) > 1 for extensions in images) > len(samples) and not is_in_class_folders
    return bool(images) and (is_flat or are_paired)


def _holds_boxes(file: Place) -> bool:
    """Whether a tar's first text files are a detection set's."""
    with inflated(file) as stream, contextlib.suppress(TarDamageError):
        for member in itertools.islice(tar_members(stream), 20):
            is_small = (
                member.kind == "file"
                and 0 < member.size < 1 << 24
                and member.name.lower().endswith(label_files.EXTENSIONS)
            )
            if is_small and label_files.layout_in(member.name, stream.read(min(member.size, 1 << 16))):
                return True
    return False


def _recognise(listing: Listing) -> Sign | None:
    if not (tar := listing.first_tar) or listing.options.labels or not _look_like_a_shard(listing.first_members):
        return None
    return None if _holds_boxes(tar) else Sign(tar.name, is_sure=True)


FORMAT = Format(_recognise, splits)
