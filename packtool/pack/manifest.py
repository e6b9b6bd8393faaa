"""manifest.json: everything about a pack but its values. docs/format.md describes it."""

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from packtool.errors import MissingFileError, NewerFormatError, PackError, printable, some
from packtool.pack import schema
from packtool.pack.place import Place
from packtool.pack.recipe import Recipe
from packtool.pixels.geometry import MAX_SIDE

VERSION = 1
MANIFEST = "manifest.json"
UNFINISHED = "unfinished.json"
DATA_FILE = re.compile(r"(?:image|field)-\d{1,9}(?:-[a-z]{1,9})?-[0-9a-f]{16}\.npy", re.ASCII)
OBJECT_FIELDS = ("boxes", "label", "polygons", "flags")
MAX_MANIFEST_BYTES = 1 << 30
MAX_CLASSES = 1 << 26

FieldType = Literal[
    "text", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
]  # fmt: skip


@dataclass(frozen=True)
class File:
    name: str
    bytes: int
    xxh3: str


@dataclass(frozen=True)
class Shard:
    file: File
    samples: int


@dataclass(frozen=True)
class Images:
    """Either `size` or `shapes` is set. `lengths` is set for JPEG."""

    size: tuple[int, int] | None
    shapes: File | None
    lengths: File | None
    digests: File
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class Field:
    """`shape` is one sample's, with None for a side that varies. Only then is `shapes` set, and `values` flat."""

    dtype: FieldType
    shape: tuple[int | None, ...]
    values: File
    shapes: File | None


@dataclass(frozen=True)
class Skipped:
    """`position` is in the source's order after any shuffle, or None for what never was a sample."""

    position: int | None
    name: str
    reason: str


@dataclass(frozen=True)
class Origin:
    """How to read the source again. `options` has those that bear on which samples and labels it gives."""

    kind: str
    split: str
    options: dict[str, str]
    shuffle: int | None
    samples_per_shard: int


@dataclass(frozen=True)
class Manifest:
    """`classes` is None where labels are bare numbers. `counts` has the traits of pixels/traits.py."""

    samples: int
    detection: bool
    class_count: int
    classes: tuple[str, ...] | None
    recipe: Recipe
    origin: Origin
    counts: dict[str, int]
    skipped: tuple[Skipped, ...]
    fields: dict[str, Field]
    image: Images

    @property
    def input_range(self) -> str:
        """What black and white were in the source."""
        return self.origin.options.get("input_range", self.recipe.input_range)

    def class_name(self, label: int) -> str:
        return self.classes[label] if self.classes and 0 <= label < len(self.classes) else str(label)

    def column_files(self) -> list[File]:
        files = [self.image.shapes, self.image.lengths, self.image.digests]
        files += [file for field in self.fields.values() for file in (field.values, field.shapes)]
        return [file for file in files if file]

    def files(self) -> list[File]:
        return [shard.file for shard in self.image.shards] + self.column_files()

    def class_names(self) -> list[str]:
        return list(self.classes or map(str, range(self.class_count)))

    def encode(self) -> bytes:
        body = {"format": "packtool", "version": VERSION, **dataclasses.asdict(self)}
        return layout({**body, "digest": digest_of(body)})


def layout(body: Any) -> bytes:
    """The one way that a manifest is laid out, so that `verify` can notice any changed byte."""
    return json.dumps(body, indent=1).encode() + b"\n"


def digest_of(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def decode(data: bytes, where: object) -> tuple[Manifest, str]:
    """A checked manifest and its digest."""
    try:
        body = json.loads(data)
        if not isinstance(body, dict) or body.get("format") != "packtool":
            raise PackError(f"{where} is not a packtool manifest.")
        version, digest = body.get("version"), body.pop("digest", None)
        if type(version) is int and version > VERSION:
            raise NewerFormatError(
                f"{where} has format version {version}, and this packtool reads up to {VERSION}. Upgrade packtool."
            )
        if version != VERSION or digest != digest_of(body):
            raise ValueError("its content does not match its digest")
        del body["format"], body["version"]
        manifest = schema.build(Manifest, body, "manifest")
        _check(manifest)
    except (ValueError, RecursionError) as error:
        raise PackError(f"{where} is damaged: {printable(error)}. Convert again with --repair.") from None
    return manifest, digest


def _check(manifest: Manifest) -> None:
    recipe, image, fields = manifest.recipe, manifest.image, manifest.fields
    sides = [*(image.size or ()), *(recipe.size or ()), recipe.resize, recipe.crop, recipe.default_crop]
    stated = recipe.mean is not None and recipe.std is not None
    rules = {
        "a file name is not one that packtool writes": all(
            DATA_FILE.fullmatch(file.name) and file.name.endswith(f"-{file.xxh3}.npy") for file in manifest.files()
        ),
        "the shards don't add up to its samples": 0 < manifest.samples == sum(each.samples for each in image.shards),
        "a shard is empty": all(each.samples for each in image.shards),
        "a size is out of range": all(1 <= side <= MAX_SIDE for side in sides if side is not None),
        "the images need either a size or shapes": (image.size is None) != (image.shapes is None),
        "lengths go with JPEG alone": (image.lengths is not None) == (recipe.store == "jpeg"),
        "float pixels, and no others, are normalised": recipe.normalized == (recipe.dtype != "uint8"),
        "JPEG holds only uint8": recipe.store == "raw" or recipe.dtype == "uint8",
        "the statistics are missing": stated or (recipe.normalized and recipe.mean is recipe.std),
        "the statistics don't fit the channels": not stated
        or (len(recipe.mean or ()) == len(recipe.std or ()) == recipe.channels and min(recipe.std or ()) >= 1e-6),
        "the statistics are not in units of 0..1": all(
            abs(each) <= 1 for each in (*(recipe.mean or ()), *(recipe.std or ()))
        ),
        "the classes differ from their count": manifest.class_count <= MAX_CLASSES
        and (manifest.classes is None or len(manifest.classes) == manifest.class_count),
        "a field has a reserved name": not {"image", "index"} & fields.keys(),
        "the names are missing": "name" in fields and fields["name"].dtype == "text",
        "a field's shape contradicts its files": all(
            (None in field.shape) == (field.shapes is not None)
            and len(field.shape) <= 16
            and all(side is None or side < 2**31 for side in field.shape)
            and (field.dtype != "text" or field.shape == (None,))
            for field in fields.values()
        ),
        "the objects' fields have the wrong shapes": not manifest.detection or _objects_fit(fields),
    }
    for broken, holds in rules.items():
        if not holds:
            raise ValueError(broken)


def _objects_fit(fields: dict[str, Field]) -> bool:
    shapes: dict[str, list[Any]]
    shapes = {"boxes": [(None, 4)], "polygons": [(None, None, 2)], "label": [(None,)], "flags": [(None,)]}
    return "boxes" in fields and all(
        fields[name].shape in allowed and fields[name].dtype != "text"
        for name, allowed in shapes.items()
        if name in fields
    )


def load(folder: Place) -> tuple[Manifest, str]:
    """The manifest of the pack in a folder. Where there is none, the error says what is there instead."""
    file = folder / MANIFEST
    try:
        return decode(file.read_small(MAX_MANIFEST_BYTES), file)
    except MissingFileError:
        raise PackError(_why_not_a_pack(folder)) from None


def _why_not_a_pack(folder: Place) -> str:
    for marker in (folder / UNFINISHED, folder.parent / UNFINISHED):
        if marker.is_file():
            try:
                command = json.loads(marker.read_small(1 << 20))["command"]
            except (ValueError, KeyError, TypeError, RecursionError):
                command = "the same packtool convert command"
            return f"{folder} is an unfinished pack: its conversion stopped, or still runs. To finish it, run:\n  " + (
                printable(command)
            )
    if folder.is_file():
        return f"{folder} is a file, and a pack is a folder. Make one with packtool convert."
    if not folder.is_dir():
        return f"{folder} does not exist."
    inside = [each.place for each in folder.entries()[:50] if each.is_dir and (each.place / MANIFEST).is_file()]
    if inside:
        return f"{folder} holds one pack for each split. Open one of them: {some(inside)}."
    return f"{folder} is not a pack: it has no {MANIFEST}. Make one with packtool convert."
