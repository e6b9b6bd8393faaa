"""One sample of a source, made into what a pack stores."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from packtool.errors import SampleError
from packtool.pack.checksum import digest
from packtool.pack.manifest import OBJECT_FIELDS
from packtool.pack.recipe import Recipe
from packtool.pixels import decode, geometry, jpeg, kernel
from packtool.pixels.arrays import Array
from packtool.pixels.canvas import Style
from packtool.pixels.geometry import MAX_SIDE, Placement, Size
from packtool.sources.base import Sample
from packtool.write import arrays
from packtool.write.classes import Classes

ROTATED, GUESSED, LOST_BOXES = "EXIF rotation", "boxes assumed to fit the upright picture", "boxes without area dropped"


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
    recipe: Recipe
    classes: Classes
    max_pixels: int
    boxes: Boxes | None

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
        image, orientation, traits = self._pixels(sample.image)
        stored = image.shape[:2]
        if orientation != 1:
            traits.append(ROTATED)
            image = geometry.upright(image, orientation) if recipe.exif == "apply" else image
        placement, size = recipe.place(*image.shape[:2])
        decode.check_pixels(placement.placed_height, placement.placed_width, self.max_pixels, "resized, it would be")
        if max(placement) > MAX_SIDE:
            raise SampleError(f"it has a side of {max(placement):,} pixels, and a pack holds {MAX_SIDE:,}")
        if self.boxes:
            fields = self._objects(fields, self.boxes, sample.stated_size, stored, orientation, placement, size, traits)
        if recipe.dtype == "uint8" and size == image.shape[:2] == placement[6:8]:
            values = np.array(image, order="C")  # a copy, since the decoder reuses its buffer
        else:
            values = kernel.draw(image, placement, size, self._styles[image.dtype == np.uint8])
        if recipe.quality:
            values = jpeg.encode(values, recipe.quality)
        return Prepared(values, size, digest(values), fields, traits)

    def _pixels(self, image: bytes | Array) -> decode.Decoded:
        recipe = self.recipe
        if isinstance(image, bytes):
            if recipe.input_range == "normalized":
                raise SampleError("it is an image file, and the other images are normalised arrays")
            pixels, orientation, traits = decode.decode(image, self.max_pixels, recipe.background)
            return decode.Decoded(decode.with_channels(pixels, recipe.channels), orientation, traits)
        decode.check_pixels(image.shape[0], image.shape[1], self.max_pixels)
        traits = []
        return decode.Decoded(arrays.pixels_of(image, recipe, traits), 1, traits)

    def _objects(
        self, fields: dict[str, Any], boxes: Boxes, stated: Size | None, stored: Size, orientation: int,
        placement: Placement, size: Size, traits: list[str],
    ) -> dict[str, Any]:  # fmt: skip
        shown: Size = placement[:2]
        is_turned = orientation != 1 and self.recipe.exif == "apply"
        is_told = boxes.is_sure or (stated is not None and shown != stored)
        are_upright = stated == shown if is_told and not boxes.is_sure else boxes.are_upright
        drawn_on = shown if are_upright else stored
        if stated and stated != drawn_on:
            fits_turned = orientation >= 5 and stated == stored[::-1] and not is_turned
            remedy = "Its EXIF turns it to that size: pass --exif apply" if fits_turned else (
                "No choice of --exif makes them agree, so it may have been resized since it was labelled"
                if not boxes.is_sure else "Look at --exif and --boxes-on"
            )  # fmt: skip
            raise SampleError(
                f"it is {drawn_on[1]} x {drawn_on[0]}, and its annotation says {stated[1]} x {stated[0]}. {remedy}"
            )
        traits += [GUESSED] * (is_turned and are_upright and not is_told)

        def moved(points: Array) -> Array:
            points = points * drawn_on[::-1] if boxes.are_relative else points
            return geometry.upright_points(points, orientation, shown) if is_turned and not are_upright else points

        objects = {name: np.asarray(fields[name]) for name in OBJECT_FIELDS if name in fields}
        objects["boxes"] = geometry.bounding_boxes(moved(objects["boxes"].reshape(-1, 2, 2)))
        if "polygons" in objects:
            objects["polygons"] = moved(objects["polygons"])
        placed = geometry.place_objects(objects, placement, size)
        traits += [LOST_BOXES] * (len(placed["boxes"]) < len(objects["boxes"]))
        return {**fields, **placed}
