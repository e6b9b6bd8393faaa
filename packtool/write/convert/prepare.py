"""One sample of a source, made into what a pack stores."""

import dataclasses
import functools
import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from packtool import kernel
from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, printable
from packtool.images import decode, geometry, jpeg, statistics, traits
from packtool.images.psnr import psnr_of
from packtool.kernel.canvas import MAX_SIDE, OutputFormat, Placement, Size
from packtool.pack import IMAGE, Recipe, Role
from packtool.pack.field_types import FieldType
from packtool.pack.placement import placement_for
from packtool.pack.roles import joined_images
from packtool.pack.usual_fields import IMAGE_ID, LABEL_ORIENTATION, ORIGINAL_SIZE
from packtool.sources.splits import ClassName, Sample, class_names_in
from packtool.storage.checksum import digest
from packtool.stores import Store, store_named
from packtool.write.classes import Classes
from packtool.write.convert import alignment, bands, depth
from packtool.write.convert.alignment import Frame
from packtool.write.convert.bands import BandReading
from packtool.write.convert.fields import Boxes, place_fields
from packtool.write.convert.pictures import PictureReading
from packtool.write.convert.plain_files import PlainFile, placed, plain_file
from packtool.write.convert.targets import Change, TargetRules, Targets

_KEPT_CHANGES = 1024
_LEAST_RESIZE = 2  # what is left for the filter after --fast-decode. With less, the error is three times as large


def as_a_file(picture: Image.Image) -> bytes:
    """Which keeps every level and band."""
    picture.save(buffer := io.BytesIO(), "TIFF" if picture.mode in ("I", "F", "CMYK") else "PNG", compress_level=0)
    return buffer.getvalue()


class Encoded(NamedTuple):
    """What is known of one role's stored image."""

    length: int  # in bytes
    digest: int  # 0 for a blank image after the first, which any two samples may share
    psnr: float | None  # where the store measures it
    moments: Any  # an array for statistics, if the preparation `measures`


class Prepared(NamedTuple):
    """`values` are its images as their stores have encoded them. `traits` are the odd kinds that it is of.

    `last_fields` are stored after the name, so that they don't change the numbers in the other fields' file names.
    """

    values: Array
    size: Size
    original_size: Size  # as it was decoded and turned
    digest: int
    fields: dict[str, Any]
    traits: list[str]
    images: dict[str, Encoded]  # by their roles
    class_names: Sequence[ClassName] = ()
    last_fields: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class Preparation:
    """`stated_range` is --input-range. Unlike the recipe's range, it holds for image files too.

    `bands` is set for --color all and 16 bits. With `measures`, each prepared sample comes with its moments.
    `roles` has one for each of a sample's images after the first.
    """

    recipe: Recipe
    classes: Classes
    max_pixels: int
    boxes: Boxes | None
    stated_range: str | None = None
    kinds: dict[str, FieldType] = field(default_factory=dict)  # of the fields for which one is stated
    other_store: Store | None = None  # for a pack that exists: its own encoder, where that is not today's
    targets: TargetRules = field(default_factory=TargetRules)
    bands: BandReading | None = None
    measures: bool = False
    roles: dict[str, "Preparation"] = field(default_factory=dict)
    lines_up: str | None = None  # "stored" or "upright", if the user has said in which form the roles do
    refuses_colour: bool = False  # it is gray because the images that were tried are, and nobody has asked for that

    def __repr__(self) -> str:
        """All that a shard's bytes depend on, since a resumed conversion compares it.

        Statistics that the Reader applies are left out: mending one file of a source changes those that are measured.
        """
        members = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        if not self.recipe.normalized:
            members["recipe"] = dataclasses.replace(self.recipe, mean=None, std=None)
        return f"Preparation({members})"

    @functools.cached_property
    def _formats(self) -> dict[str, OutputFormat]:
        """By the dtype of the decoded image."""
        recipe = self.recipe
        bicubic = recipe.interpolation == "bicubic"
        clip = recipe.input_range != "normalized" and not recipe.value_range
        return {
            dtype: OutputFormat(recipe.scale_and_bias(), dtype, recipe.dtype, bicubic=bicubic, clip=clip)
            for dtype in ("uint8", "float32")
        }

    @functools.cached_property
    def _pictures(self) -> PictureReading:
        return PictureReading(self.recipe, self.max_pixels, self.stated_range, self.refuses_colour)

    @functools.cached_property
    def store(self) -> Store:
        return self.other_store or store_named(self.recipe.store)

    @property
    def all_roles(self) -> dict[str, "Preparation"]:
        return {IMAGE: self, **self.roles}

    @property
    def stored_roles(self) -> dict[str, Role]:
        """As the manifest will list them."""
        return {
            name: Role(each.recipe, Fraction(each.recipe.grid, self.recipe.grid).as_integer_ratio())
            for name, each in self.roles.items()
        }

    @property
    def shard_dtype(self) -> str:
        return "uint8" if self.roles else self.recipe.dtype

    def with_each(self, change: Callable[[str, "Preparation"], "Preparation"]) -> "Preparation":
        """With this change to every role's own."""
        roles = {name: change(name, each) for name, each in self.roles.items()}
        return dataclasses.replace(change(IMAGE, self), roles=roles)

    def __call__(self, sample: Sample) -> Prepared:
        """Raises SampleError with the cause alone."""
        try:
            return self._prepare(sample)
        except BadImage as error:
            raise SampleError(str(error)) from None

    def of_files(self, samples: Sequence[Sample], most_bytes: int) -> Iterator[Prepared | SampleError]:
        """The same for some whose image is a file. Plain ones are drawn together, as far as `most_bytes` go."""
        files, changes, format = dict[int, PlainFile](), list[Change](), self._formats["uint8"]
        most_pixels = most_bytes // (format.channels * np.dtype(format.dtype).itemsize)
        for at, sample in enumerate(samples if self._takes_plain_files else ()):
            if (file := plain_file(sample.image)) and (change := self._change_if_plain(file)):
                if (most_pixels := most_pixels - change.canvas[0] * change.canvas[1]) < 0 and files:
                    break
                files[at] = file
                changes.append(change)
        images = placed([*files.values()], changes, format) if files else []
        drawn = dict(zip(files, zip(files.values(), changes, images, strict=True), strict=True))
        for at, sample in enumerate(samples):
            file, change, values = drawn.get(at, (None, None, None))
            try:
                if file and change and values is not None:
                    yield self._finished(
                        sample, Frame(file.size, file.orientation, 1), change, file.traits, values, None
                    )
                else:
                    yield self(sample)
            except SampleError as error:
                yield error

    @functools.cached_property
    def _takes_plain_files(self) -> bool:
        recipe = self.recipe
        return not (
            self.bands or self.stated_range or self.roles or recipe.grid > 1 or recipe.input_range == "normalized"
        )

    def _change_if_plain(self, file: PlainFile) -> Change | None:
        """None if it needs more than the kernel does, or is a bad sample."""
        needs_gray, is_turned = self.recipe.channels == 1 or self.refuses_colour, self.recipe.exif == "apply"
        if (
            (needs_gray and not file.is_gray)
            or (is_turned and file.orientation != 1)
            or math.prod(file.size) > self.max_pixels
        ):
            return None
        try:
            is_reduced = self.recipe.fast_decode and self._reduction(file.data)[0] > 1
            return None if is_reduced else self._change(file.size, file.orientation)
        except (SampleError, BadImage):
            return None

    def _reduction(self, image: bytes | Array) -> tuple[int, Size | None]:
        """For --fast-decode: by how much a file is decoded smaller, and if it is, its own size."""
        if not (
            self.recipe.fast_decode
            and self._takes_plain_files
            and isinstance(image, bytes)
            and image.startswith(jpeg.START)
        ):
            return 1, None
        header = jpeg.read_header(image)
        if header.components not in (1, 3) or header.is_lossless:
            return 1, None
        p = self._change(header[:2], header.orientation).placement
        spare = min(p.box_height // p.placed_height, p.box_width // p.placed_width) // _LEAST_RESIZE
        whole = math.gcd(header.height, header.width)  # part of a pixel at an edge would stretch the picture
        return next(((each, header[:2]) for each in (8, 4, 2) if each <= spare and whole % each == 0), (1, None))

    def from_pillow(self, picture: Image.Image) -> tuple[Array | bytes, list[str]]:
        """As a Sample's image, and its traits."""
        recipe = self.recipe
        if self.bands:
            return as_a_file(picture), []
        if picture.mode[0] in "IF" and (self.stated_range or recipe.normalized):
            return as_a_file(picture), []
        if recipe.input_range != "0-255":
            raise SampleError(
                f"it is a Pillow image, and the other images are arrays of the range {recipe.input_range}"
            )
        decode.check_pixels(picture.height, picture.width, self.max_pixels)
        try:
            image, _, found = decode.from_pillow(picture, recipe.background)
        except (OSError, ValueError, SyntaxError) as error:
            raise SampleError(f"its image is cut off or damaged ({printable(error)})") from None
        if (orientation := decode.orientation_of(picture)) != 1:
            found.append(traits.ROTATED)
            image = geometry.upright(image, orientation) if recipe.exif == "apply" else image
        if picture.mode.startswith("I;16"):
            found += traits.darkness(int(image.max()) << 8)
        return image, found

    def fields_of(self, sample: Sample) -> dict[str, Any] | None:
        """The fields that it would be stored with, or None if only decoding its image can tell. Raises SampleError."""
        if not (self.boxes or self.kinds or [each for each in sample.fields.values() if getattr(each, "ndim", 0) > 1]):
            return self._with_final_label(sample.fields)
        if self.bands or not isinstance(sample.image, bytes) or not sample.image.startswith(b"\xff\xd8\xff"):
            return None
        try:
            header = jpeg.read_header(sample.image)
            change = self._change((header.height, header.width), header.orientation)
            return self._placed_fields(sample, self._with_final_label(sample.fields), change, [])
        except BadImage as error:
            raise SampleError(str(error)) from None

    def _with_final_label(self, fields: dict[str, Any]) -> dict[str, Any]:
        if "label" in fields and (self.classes.count is not None or class_names_in(fields["label"]) is not None):
            return {**fields, "label": self.classes.apply(fields["label"])}
        return fields

    def _placed_fields(
        self, sample: Sample, fields: dict[str, Any], change: Change, found: list[str]
    ) -> dict[str, Any]:
        class_count = len(self.classes.names) if self.classes.names and "label" not in fields else None
        targets = Targets(self.targets, self.kinds, class_count, change, found)
        return place_fields(fields, targets, self.boxes, sample.stated_size)

    def _prepare(self, sample: Sample) -> Prepared:
        reduction, own_size = self._reduction(sample.image)
        (image, orientation, found), moments = self._decoded(sample.image, reduction)
        frame = Frame(own_size or image.shape[:2], orientation, self.recipe.grid)
        change = self._change(frame.size, orientation)
        image = geometry.upright(image, orientation) if change.is_turned else image
        return self._finished(
            sample, frame, change, found, self._placed(image, change.placement, change.canvas), moments
        )

    def _finished(
        self, sample: Sample, frame: Frame, change: Change, found: list[str], values: Array, moments: Array | None
    ) -> Prepared:
        """From its first image as it is to be stored, and that one's traits."""
        fields, class_names = self._with_final_label(sample.fields), class_names_in(sample.fields.get("label"))
        found += (*sample.traits, *_traits_of(frame))
        try:
            fields, (data, first) = self._placed_fields(sample, fields, change, found), self._encoded(values, moments)
            others = {name: each._beside(frame, name, sample.roles[name], found) for name, each in self.roles.items()}
        except BadImage as error:
            raise SampleError(str(error)) from None
        images, whole_digest, size = {IMAGE: first}, first.digest, change.placement[:2]
        if others:
            images |= {name: encoded for name, (_, encoded) in others.items()}
            whole_digest = digest(data := joined_images([data, *(values for values, _ in others.values())]))
        turn = geometry.undoing(frame.orientation) if change.is_turned else frame.orientation
        last_fields = self._last_fields(sample, size, turn if traits.TURNED_LABELS in found else 1)
        return Prepared(data, change.canvas, size, whole_digest, fields, found, images, class_names or (), last_fields)

    def _beside(self, first: Frame, name: str, given: bytes | Array, found: list[str]) -> tuple[Array, Encoded]:
        """A role after the first. Its traits are added to `found`."""
        try:
            (image, orientation, own), moments = self._decoded(given)
        except (SampleError, BadImage) as error:
            raise SampleError(f"as for its {printable(name)}, {error}") from None
        frame = Frame(image.shape[:2], orientation, self.recipe.grid)
        image = alignment.aligned(name, image, frame, first, self.recipe.exif == "apply", self.lines_up, own)
        found += [traits.in_role(trait, name) for trait in (*own, *_traits_of(frame))]
        change = self._change(image.shape[:2], 1)
        values = self._placed(image, change.placement, change.canvas)
        data, encoded = self._encoded(values, moments)
        return data, encoded._replace(digest=0) if values.min() == values.max() else encoded

    def _encoded(self, values: Array, band_moments: Array | None) -> tuple[Array, Encoded]:
        moments = statistics.moments(values) if self.measures and not self.bands else band_moments
        data, error = self.store.encode(values, self.recipe)
        return data, Encoded(data.nbytes, digest(data), None if error is None else psnr_of(error, values.size), moments)

    def statistics_of(self, moments: Array) -> statistics.Statistics:
        """From the sum of some samples' moments."""
        if self.bands:
            return statistics.measured_bands(moments, self.recipe.value_range or (0, 255))
        return statistics.measured(moments)

    def _decoded(self, image: bytes | Array, reduction: int = 1) -> tuple[decode.Decoded, Array | None]:
        """And the moments of bands, which are measured here, while it is known which values are missing."""
        if not self.bands:
            return self._pictures.pixels_of(image, reduction), None
        if self.recipe.depth:
            depths = self.bands.bands_of(image, self.max_pixels)
            return depth.stored_depth(depths, self.recipe, self.bands.nodata is not None), None
        found = self.bands.measurements_of(image, self.recipe, self.max_pixels)
        moments = statistics.band_moments(found.values, found.is_missing) if self.measures else None
        return decode.Decoded(bands.stored_values(found, self.recipe), found.orientation, found.traits), moments

    @functools.cached_property
    def _changes(self) -> dict[tuple[Size, int], Change]:
        return {}

    def _change(self, decoded: Size, orientation: int) -> Change:
        """Small images mostly have one size, and working this out again would be a fifth of their time."""
        if (change := self._changes.get((decoded, orientation))) is None:
            change = self._new_change(decoded, orientation)
            if len(self._changes) < _KEPT_CHANGES:
                self._changes[decoded, orientation] = change
        return change

    def _new_change(self, decoded: Size, orientation: int) -> Change:
        is_turned, grid = self.recipe.exif == "apply", self.recipe.grid
        if min(decoded) < grid:
            raise SampleError(f"it is {decoded[1]} x {decoded[0]}, and the pack's sides are multiples of {grid}")
        placement, size = placement_for(self.recipe, *(decoded[::-1] if is_turned and orientation >= 5 else decoded))
        decode.check_pixels(placement.placed_height, placement.placed_width, self.max_pixels, "resized, it would be")
        if max(placement) > MAX_SIDE:
            raise SampleError(f"it has a side of {max(placement):,} pixels, and a pack holds {MAX_SIDE:,}")
        return Change(decoded, orientation, is_turned, placement, size)

    def _placed(self, image: Array, placement: Placement, size: Size) -> Array:
        if self.recipe.fast_decode and image.shape[:2] != placement[:2]:  # it was decoded smaller
            height, width = image.shape[:2]
            placement = placement._replace(height=height, width=width, box_height=height, box_width=width)
        if self.recipe.grid > 1:
            image = image[: placement.box_height, : placement.box_width]
            placement = placement._replace(height=placement.box_height, width=placement.box_width)
        if self.recipe.depth:
            return geometry.place_mask(image, placement, size, 0)
        is_unmoved = size == image.shape[:2] == (placement.placed_height, placement.placed_width)
        if is_unmoved and not self.recipe.normalized:
            return np.array(image, order="C")  # a copy, since the decoder reuses its buffer
        if self.recipe.dtype.endswith("int16"):
            return bands.placed_16_bits(image, placement, size, self.recipe)
        return kernel.draw(image, placement, size, self._formats["uint8" if image.dtype == np.uint8 else "float32"])

    def _last_fields(self, sample: Sample, size: Size, label_orientation: int) -> dict[str, Any]:
        """What it takes to undo the geometry, and to score predictions against the source's own labels."""
        is_scored = self.boxes or self.recipe.ignore_index is not None
        if not is_scored and not self.recipe.changes_sizes:
            return {}
        fields = {
            IMAGE_ID: sample.image_id if is_scored else None,
            ORIGINAL_SIZE: np.array(size, np.int64),
            LABEL_ORIENTATION: np.array(label_orientation, np.uint8) if is_scored else None,
        }
        return {name: value for name, value in fields.items() if value is not None and name not in sample.fields}


def _traits_of(frame: Frame) -> list[str]:
    return [traits.ROTATED] * (frame.orientation != 1) + [traits.EXCESS] * frame.has_excess
