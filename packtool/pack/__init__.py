"""What a pack says of itself, as the rest of packtool sees it. manifest.py reads it, and encoding.py writes it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.arrays import Floats
from packtool.kernel.canvas import Size
from packtool.pack.field_types import IGNORE_INDEX, FieldType
from packtool.storage import File

VERSION = 2  # of the format
IMAGE = "image"  # the role of a sample's first image
DECLARED_SPLITS = "declared_splits"  # among an origin's options: the table's column that made the splits unasked
LONE_SPLIT = "lone_split"  # and what the source of a lone pack calls its one split
FLAGS_MEAN, CROWD = "flags_mean", "crowd"  # and what the field flags says of an object, where that is known
UNNAMED = FieldType()  # of a field whose manifest names none, until its pack is opened. See older.py


@dataclass(frozen=True)
class Recipe:
    """What was done to the pixels, and what is left for the Reader to do. docs/format.md explains each member."""

    channels: int
    dtype: str
    normalized: bool
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    input_range: str = "0-255"
    resize: int | None = None
    shrink_only: bool = False
    crop: int | None = None
    size: Size | None = None
    fit: str = "stretch"
    interpolation: str = "bilinear"
    exif: str = "ignore"
    background: tuple[int, int, int] | None = None
    store: str = "raw"
    quality: int | None = None
    subsampling: str | None = None
    default_crop: int | None = None
    value_range: tuple[float, float] | None = None
    nodata: int | None = None
    ignore_index: int | None = None
    depth: bool = False
    grid: int = 1
    fast_decode: bool | None = None

    @property
    def changes_sizes(self) -> bool:
        return bool(self.resize or self.size or self.crop) or self.grid > 1

    @property
    def is_8_bit_gray_or_rgb(self) -> bool:
        """Which every store can hold, and so can Pillow."""
        return self.dtype == "uint8" and self.channels in (1, 3)

    def scale_and_bias(self) -> Floats:
        """Two rows with a column for each channel: level * scale + bias is (level / 255 - mean) / std."""
        mean, std = np.array([self.mean or [0.0] * self.channels, self.std or [1.0] * self.channels])
        low, high = self.value_range or (0, 255)  # a range stands in for the 255
        return np.array([1 / ((high - low) * std), 0 - (mean + low / (high - low)) / std], np.float32)


@dataclass(frozen=True)
class Role:
    """One of the images that each sample has. Its sides are to those of `image` as the two numbers of `scale`."""

    recipe: Recipe
    scale: tuple[int, int] = (1, 1)
    psnr: tuple[float, float] | None = None

    def scaled(self, sides: Any) -> Any:
        return sides if self.scale == (1, 1) else sides * self.scale[0] // self.scale[1]


@dataclass(frozen=True)
class Shard:
    file: File
    samples: int


@dataclass(frozen=True, kw_only=True)
class Images:
    size: Size | None = None  # of them all. Otherwise `shapes` has each one's
    shapes: File | None = None
    lengths: File | None = None  # where the store can't tell them from the sizes
    digests: File
    role_digests: File | None = None  # where a sample has several images
    shards: tuple[Shard, ...]
    kept: File | None = None  # where samples were dropped: for each of the others, its row among the stored images


@dataclass(frozen=True)
class Field:
    dtype: str
    shape: tuple[int | None, ...]  # of one sample, with None for a side that varies
    values: File
    shapes: File | None = None  # only where a side varies, and then `values` is flat
    kind: FieldType = UNNAMED


@dataclass(frozen=True)
class Skipped:
    position: int | None  # in the source's order after any shuffle, or None for what never was a sample
    name: str
    reason: str


@dataclass(frozen=True)
class Origin:
    """How to read the source again. `options` has those that bear on which samples and labels it gives."""

    kind: str = "python"
    split: str = ""
    options: dict[str, str] = field(default_factory=dict)
    shuffle: int | None = None
    samples_per_shard: int = 0


@dataclass(frozen=True, kw_only=True)
class Manifest:
    samples: int
    detection: bool = False
    class_count: int = 0
    classes: tuple[str, ...] | None = None  # None where labels are bare numbers
    recipe: Recipe
    psnr: tuple[float, float] | None = None  # of a lossy store's images, in dB: the mean and the least
    origin: Origin = field(default_factory=Origin)
    counts: dict[str, int] = field(default_factory=dict)  # of the traits in images/traits.py
    skipped: tuple[Skipped, ...] = ()
    fields: dict[str, Field]
    image: Images
    roles: dict[str, Role] = field(default_factory=dict)  # of a sample's images after the first
    edits: File | None = None  # what --append and relabel did. Reading needs neither this nor `spare`, a copy to repair
    spare: File | None = None
    history: tuple[File, ...] = ()  # of an edited pack. See history.py
    version: int = field(default=VERSION, compare=False)  # that it was read from. It is always written as VERSION

    @property
    def ignore_index(self) -> int:
        return IGNORE_INDEX if self.recipe.ignore_index is None else self.recipe.ignore_index

    @functools.cached_property
    def all_roles(self) -> Mapping[str, Role]:
        return {IMAGE: Role(self.recipe, psnr=self.psnr), **self.roles}

    @property
    def recipes(self) -> dict[str, Recipe]:
        """By their roles."""
        return {name: role.recipe for name, role in self.all_roles.items()}

    @property
    def shard_dtype(self) -> str:
        return "uint8" if self.roles else self.recipe.dtype

    def column_files(self) -> list[File]:
        image = self.image
        files = [image.shapes, image.lengths, image.digests, image.role_digests, image.kept, self.edits, self.spare]
        files += [file for each in self.fields.values() for file in (each.values, each.shapes)]
        return [file for file in (*files, *self.history) if file]

    def files(self) -> list[File]:
        return [shard.file for shard in self.image.shards] + self.column_files()
