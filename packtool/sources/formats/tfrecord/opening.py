"""Recognises the layout of TFRecords by their keys, and reads the files that name their classes."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from packtool.errors import OptionError, SourceError, printable
from packtool.sources.files.listing import listing
from packtool.sources.files.text import Malformed, read_classes, read_json, read_text, repeated
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats.tfrecord import objects
from packtool.sources.formats.tfrecord.frames import EXTENSION, NAME_KEYS, Records, is_tfrecord
from packtool.sources.formats.tfrecord.objects import ObjectKeys, Objects
from packtool.sources.layout.shard_sets import shards_in
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits
from packtool.sources.streamed import Part, Streamed
from packtool.sources.tables.records import Declared, RowLayout
from packtool.sources.tables.streams import streams_of
from packtool.sources.unpacking import labels_place
from packtool.storage.place import MissingFileError, Place

_LABEL = "image/class/label"
_CLASS_NAMES = ("image/class/synset", "image/class/text")
# What the encoded image itself says, and what else the layouts keep for each object.
_NEEDLESS = re.compile(r"image/(?:height|width|channels|colorspace|format|key/sha256|object/.*)|objects/.*")


class _Companions:
    """The small files beside a split's records."""

    def __init__(self, parts: Sequence[Part], options: SourceOptions, report: Report) -> None:
        self.folder, self._options, self._report = parts[0].place.parent, options, report
        self.names = _files_in(self.folder, options)

    def _used(self, file: Place) -> Place:
        self._report.use(file)
        self._report.read_as("classes", f"from {printable(file.name)}")
        return file

    def classes_of(self, key: str) -> list[str] | None:
        """TFDS lists them in KEY.labels.txt, and TF-Slim in labels.txt, with lines such as 0:daisy."""
        if (name := key.replace("/", "-") + ".labels.txt") in self.names:
            return read_classes(self._used(self.folder / name), self._options.max_label_bytes)
        if key != _LABEL or "labels.txt" not in self.names:
            return None
        lines = [
            line.partition(":") for line in read_classes(self.folder / "labels.txt", self._options.max_label_bytes)
        ]
        names = {number.strip(): name.strip() for number, _, name in lines}
        if names.keys() != set(map(str, range(len(lines)))):
            return None
        self._used(self.folder / "labels.txt")
        return [names[str(number)] for number in range(len(names))]

    def label_map(self) -> dict[int, str]:
        """The one that --labels names, or the only one beside the records."""
        named = labels_place(self._options, self._report)
        files = [named] if named else [self.folder / name for name in self.names if name.lower().endswith(".pbtxt")]
        maps = {}
        for file in files:
            try:
                maps[file] = objects.label_map(read_text(file, self._options.max_label_bytes))
            except Malformed as error:
                raise error.fatal(file) from None
        maps = {file: classes for file, classes in maps.items() if classes}
        if named and not maps:
            raise SourceError(f"{named} is not a label map, with entries such as item {{ id: 1 name: 'cat' }}.")
        if len({tuple(classes.items()) for classes in maps.values()}) > 1:
            raise SourceError(f"{self.folder} has several label maps. Name one with --labels.")
        for file in maps:
            self._used(file)
        classes = next(iter(maps.values()), {})
        twice = repeated(classes.values())
        return {number: f"{name} ({number})" if name in twice else name for number, name in classes.items()}

    def set_counts(self, parts: Sequence[Part]) -> None:
        """TFDS says how many records each of a split's files has."""
        for name in {"dataset_info.json", "features.json"} & set(self.names):
            self._report.know(self.folder / name)
        if "dataset_info.json" not in self.names:
            return
        with contextlib.suppress(Malformed, KeyError, TypeError, ValueError, IndexError):
            splits = read_json(self.folder / "dataset_info.json", self._options.max_label_bytes)["splits"]
            lengths = {split["name"]: split["shardLengths"] for split in splits}
            for part in parts:
                if found := re.search(r"-([^-]+)\.tfrecord-(\d+)-of-(\d+)$", part.place.name):
                    own = lengths[found[1]]
                    part.count = int(own[int(found[2])]) if len(own) == int(found[3]) else None


def _files_in(folder: Place, options: SourceOptions) -> list[str]:
    try:
        return listing(folder, options)[1]
    except MissingFileError:  # a web server need not list its folders
        return []


def _object_keys(rows: list[dict[str, Any]]) -> ObjectKeys | None:
    """ImageNet's records have boxes too, beside the label of the whole image."""
    keys = {key for row in rows for key in row}
    for each in (objects.DETECTION_API, objects.TFDS):
        if keys.issuperset(each.boxes) and keys & {each.ids, each.names} and not keys & {_LABEL, "label"}:
            flags = tuple(key for key in each.flags if key in keys)[:1]
            return each._replace(flags=flags, image_id=each.image_id if each.image_id in keys else "")
    return None


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    shards = shards_in(place, EXTENSION, "TFRecord file", lambda file: [Records(file, options)], report)
    companions, object_keys = {}, {}
    for parts in shards.parts.values():
        companions[parts[0]] = _Companions(parts, options, report)
        companions[parts[0]].set_counts(parts)
        for part in (part for part in parts if not part.size and part.count is None):
            report.lacks(f"{part.place} is empty. If its download failed, get it again.")

    def declare(parts: Sequence[Part], rows: list[dict[str, Any]]) -> Declared:
        keys = sorted({key for row in rows for key in row})
        object_keys[parts[0]] = of_objects = None if options.label_column else _object_keys(rows)
        if options.labels and not of_objects:
            raise OptionError(f"--labels names a label map, and {parts[0].place} has no boxes. See --classes.")
        classes = {key: companions[parts[0]].classes_of(key) for key in keys if not key.startswith("objects/")}
        return Declared(
            label=_LABEL,
            class_name_key=None if classes.get(_LABEL) else next((key for key in _CLASS_NAMES if key in keys), None),
            classes={key: names for key, names in classes.items() if names},
            used=[*NAME_KEYS, *(of_objects.all() if of_objects else ())],
            needless=list(filter(_NEEDLESS.fullmatch, keys)),
            is_labelled_elsewhere=bool(of_objects),
        )

    streams = streams_of(*shards, declare, options, report)
    for split, stream in streams.items():
        if keys := object_keys[stream.parts[0]]:
            streams[split] = _with_objects(stream, keys, companions[stream.parts[0]], report)
    return streams


def _with_objects(stream: Streamed, keys: ObjectKeys, companions: _Companions, report: Report) -> Streamed:
    is_tfds = keys.ids == objects.TFDS.ids
    classes = dict(enumerate(companions.classes_of(keys.ids) or ())) if is_tfds else companions.label_map()
    assert isinstance(stream.sample_of, RowLayout)
    report.read_as("boxes", f"in {'TFDS' if is_tfds else 'the Object Detection API'}'s layout")
    report.read_as("classes", "numbered from 0, in the order of their ids")
    return replace(
        stream,
        sample_of=Objects(stream.sample_of, keys, classes),
        detection=True,
        boxes_are_relative=True,
        has_class_names=True,
        classes=list(classes.values()) or None,
        is_numbered=False,
        flags_mean="".join("crowd" if key.endswith("crowd") else "difficult" for key in keys.flags),
        category_ids={name: number for number, name in classes.items()},
    )


def _recognise(listing: Listing) -> Sign | None:
    file = listing.folder / listing.others[0] if listing.is_one_file else None
    if file and file.is_file() and (is_tfrecord(listing.start) or is_tfrecord(file.head(12))):
        return Sign(file.name, is_sure=True)
    return listing.container(EXTENSION)


FORMAT = Format(_recognise, splits)
