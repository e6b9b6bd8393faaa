"""One sample of a source, made into what a pack stores."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import SampleError
from packtool.pack.checksum import digest
from packtool.pack.manifest import OBJECT_FIELDS
from packtool.pack.recipe import Recipe
from packtool.pixels import decode, geometry, jpeg, kernel, traits
from packtool.pixels.arrays import Array
from packtool.pixels.canvas import Style
from packtool.pixels.geometry import MAX_SIDE, Placement, Size
from packtool.sources.base import Sample
from packtool.write import arrays
from packtool.write.classes import Classes
from packtool.write.options import bounds_of


class Prepared(NamedTuple):
    """`values` is the H x W x C image, or its JPEG. `traits` are the odd kinds that it is of."""

    values: Array
    size: Size
    digest: int
    fields: dict[str, Any]
    traits: list[str]


@dataclass(frozen=True)
class Boxes:
    """How to take a source's boxes. `is_sure` says that the user has said which picture they were drawn on."""

    are_relative: bool = False
    are_upright: bool = False
    is_sure: bool = False


@dataclass(frozen=True)
class Preparation:
    """`stated_range` is --input-range. Unlike the recipe's range, it holds for image files too."""

    recipe: Recipe
    classes: Classes
    max_pixels: int
    boxes: Boxes | None
    stated_range: str | None = None

    @functools.cached_property
    def _styles(self) -> dict[bool, Style]:
        """By whether the image is uint8."""
        recipe = self.recipe
        levels, bicubic, clip = (
            recipe.statistics.levels(),
            recipe.interpolation == "bicubic",
            recipe.input_range != "normalized",
        )
        return {
            name == "uint8": Style(levels, name, recipe.dtype, False, bicubic, clip) for name in ("uint8", "float32")
        }

    def __call__(self, sample: Sample) -> Prepared:
        """Raises SampleError with the cause alone."""
        try:
            return self._prepare(sample)
        except jpeg.BadImage as error:
            raise SampleError(str(error)) from None

    def _prepare(self, sample: Sample) -> Prepared:
        recipe, fields = self.recipe, sample.fields
        if "label" in fields and self.classes.count is not None:
            fields = {**fields, "label": self.classes.apply(fields["label"])}
        image, orientation, found = self._pixels(sample.image)
        stored = image.shape[:2]
        if orientation != 1:
            found.append(traits.ROTATED)
            image = geometry.upright(image, orientation) if recipe.exif == "apply" else image
        placement, size = recipe.place(*image.shape[:2])
        decode.check_pixels(placement.placed_height, placement.placed_width, self.max_pixels, "resized, it would be")
        if max(placement) > MAX_SIDE:
            raise SampleError(f"it has a side of {max(placement):,} pixels, and a pack holds {MAX_SIDE:,}")
        if self.boxes:
            fields = self._objects(fields, self.boxes, sample.stated_size, stored, orientation, placement, size, found)
        if recipe.dtype == "uint8" and size == image.shape[:2] == placement[6:8]:
            values = np.array(image, order="C")  # a copy, since the decoder reuses its buffer
        else:
            values = kernel.draw(image, placement, size, self._styles[image.dtype == np.uint8])
        if recipe.quality:
            values = jpeg.encode(values, recipe.quality)
        return Prepared(values, size, digest(values), fields, found)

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

    def _objects(
        self, fields: dict[str, Any], boxes: Boxes, stated: Size | None, stored: Size, orientation: int,
        placement: Placement, size: Size, found: list[str],
    ) -> dict[str, Any]:  # fmt: skip
        """Boxes are moved from the picture that they were drawn on, stored or upright, to the one that is kept."""
        upright: Size = stored[::-1] if orientation >= 5 else stored
        size_tells = stated is not None and upright != stored
        are_upright = stated == upright if size_tells and not boxes.is_sure else boxes.are_upright
        drawn_on = upright if are_upright else stored
        if stated and stated != drawn_on:
            remedy = "No choice of --exif makes them agree, so it may have been resized since it was labelled"
            raise SampleError(
                f"it is {drawn_on[1]} x {drawn_on[0]}, and its annotation says {stated[1]} x {stated[0]}. "
                + ("Look at --boxes-on" if size_tells and stated in (stored, upright) else remedy)
            )
        if orientation != 1 and are_upright and not size_tells and not boxes.is_sure:
            found.append(traits.GUESSED_UPRIGHT)

        def moved(points: Array) -> Array:
            points = points * drawn_on[::-1] if boxes.are_relative else points
            if are_upright == (self.recipe.exif == "apply"):
                return points
            if are_upright:
                return geometry.stored_points(points, orientation, stored)
            return geometry.upright_points(points, orientation, upright)

        objects = {name: np.asarray(fields[name]) for name in OBJECT_FIELDS if name in fields}
        objects["boxes"] = geometry.bounding_boxes(moved(objects["boxes"].reshape(-1, 2, 2)))
        if "polygons" in objects:
            objects["polygons"] = moved(objects["polygons"])
        placed = geometry.place_objects(objects, placement, size)
        if lost := len(objects["boxes"]) - len(placed["boxes"]):
            uncropped = geometry.place_objects(objects, geometry.whole(*placement[:2]), placement[:2])
            empty = len(objects["boxes"]) - len(uncropped["boxes"])
            found += [traits.EMPTY_BOXES] * empty + [traits.CROPPED_BOXES] * (lost - empty)
        return {**fields, **placed}
