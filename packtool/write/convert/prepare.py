"""One sample of a source, made into what a pack stores."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import BadImage, SampleError
from packtool.pack import Recipe
from packtool.pixels import Array, decode, geometry, single, traits
from packtool.pixels.canvas import MAX_SIDE, OutputFormat, Placement, Size, center_offset
from packtool.pixels.psnr import psnr_of
from packtool.sources.base import ClassName, Sample, class_names_in
from packtool.storage.checksum import digest
from packtool.stores import Store, store_named
from packtool.write.classes import Classes
from packtool.write.convert import arrays
from packtool.write.convert.fields import Boxes, Change, place_fields
from packtool.write.options import bounds_of


def placement_for(recipe: Recipe, height: int, width: int) -> tuple[Placement, Size]:
    """Where a decoded image lands, and the size that is stored."""
    placed = canvas = height, width
    if recipe.resize and not (recipe.shrink_only and min(height, width) <= recipe.resize):
        placed = canvas = geometry.short_side_size(height, width, recipe.resize)
    if recipe.size:
        canvas = recipe.size
        placed = geometry.contained_size(height, width, canvas) if recipe.fit == "pad" else canvas
    if recipe.crop:
        canvas = recipe.crop, recipe.crop
    top, left = center_offset(placed[0], canvas[0]), center_offset(placed[1], canvas[1])
    return Placement(height, width, 0, 0, height, width, *placed, top, left), canvas


class Prepared(NamedTuple):
    """`values` is the image as its store has encoded it. `traits` are the odd kinds that it is of."""

    values: Array
    size: Size
    digest: int
    fields: dict[str, Any]
    traits: list[str]
    psnr: float | None  # where the store measures it
    class_names: Sequence[ClassName] = ()


@dataclass(frozen=True)
class Preparation:
    """`stated_range` is --input-range. Unlike the recipe's range, it holds for image files too."""

    recipe: Recipe
    classes: Classes
    max_pixels: int
    boxes: Boxes | None
    stated_range: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)  # of the fields for which one is stated
    other_store: Store | None = None  # for a repair: one that writes the recipe's store as an earlier release did

    @functools.cached_property
    def _formats(self) -> dict[str, OutputFormat]:
        """By the dtype of the decoded image."""
        recipe = self.recipe
        bicubic, clip = recipe.interpolation == "bicubic", recipe.input_range != "normalized"
        return {
            dtype: OutputFormat(recipe.scale_and_bias(), dtype, recipe.dtype, bicubic=bicubic, clip=clip)
            for dtype in ("uint8", "float32")
        }

    @functools.cached_property
    def store(self) -> Store:
        return self.other_store or store_named(self.recipe.store)

    def __call__(self, sample: Sample) -> Prepared:
        """Raises SampleError with the cause alone."""
        try:
            return self._prepare(sample)
        except BadImage as error:
            raise SampleError(str(error)) from None

    def _prepare(self, sample: Sample) -> Prepared:
        recipe, fields = self.recipe, sample.fields
        class_names = class_names_in(fields.get("label"))
        if class_names is not None or ("label" in fields and self.classes.count is not None):
            fields = {**fields, "label": self.classes.apply(fields["label"])}
        image, orientation, found = self._pixels(sample.image)
        found += sample.traits
        stored = image.shape[:2]
        if orientation != 1:
            found.append(traits.ROTATED)
            image = geometry.upright(image, orientation) if recipe.exif == "apply" else image
        placement, size = placement_for(recipe, *image.shape[:2])
        decode.check_pixels(placement.placed_height, placement.placed_width, self.max_pixels, "resized, it would be")
        if max(placement) > MAX_SIDE:
            raise SampleError(f"it has a side of {max(placement):,} pixels, and a pack holds {MAX_SIDE:,}")
        change = Change(stored, orientation, recipe.exif == "apply", placement, size)
        fields = place_fields(fields, self.kinds, self.boxes, sample.stated_size, change, found)
        if recipe.dtype == "uint8" and size == image.shape[:2] == placement[6:8]:
            values = np.array(image, order="C")  # a copy, since the decoder reuses its buffer
        else:
            values = single.draw(
                image, placement, size, self._formats["uint8" if image.dtype == np.uint8 else "float32"]
            )
        data, error = self.store.encode(values, recipe)
        psnr = None if error is None else psnr_of(error, values.size)
        return Prepared(data, size, digest(data), fields, found, psnr, class_names or ())

    def _pixels(self, image: bytes | Array) -> decode.Decoded:
        if isinstance(image, bytes):
            return self._from_file(image)
        decode.check_pixels(image.shape[0], image.shape[1], self.max_pixels)
        found: list[str] = []
        return decode.Decoded(arrays.pixels_of(image, self.recipe, self.stated_range, found), 1, found)

    def _from_file(self, data: bytes) -> decode.Decoded:
        recipe, stated = self.recipe, self.stated_range
        if recipe.input_range == "normalized":
            raise SampleError("it is an image file, and only arrays can be normalised already (--input-range)")
        decoded = decode.decode(data, self.max_pixels, recipe.background, bool(stated) or recipe.normalized)
        found = decoded.traits
        if isinstance(decoded, decode.DeepDecoded):
            values, white, alpha = decoded.image
            if not stated and white is None:
                raise SampleError(decode.NO_RANGE)
            if not stated and white == 65535:
                found += traits.darkness(values.max())
            pixels = arrays.scaled(values, alpha, stated or f"0-{white}", recipe, found)
        elif stated and stated != "0-255" and 1 < bounds_of(stated)[1] <= 255:
            pixels = arrays.scaled(decoded.image, None, stated, recipe, found)
        else:
            pixels = decode.with_channels(decoded.image, recipe.channels)
            if stated and stated != "0-255":  # it is the range of the source's deeper files
                found.append(traits.OWN_RANGE)
        return decode.Decoded(pixels, decoded.orientation, found)
