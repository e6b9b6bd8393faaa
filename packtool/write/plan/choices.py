"""What the options and the --like pack settle before any sample is seen. `convert` and `Writer` both plan from it."""

import dataclasses

from packtool.pack import Manifest, Origin, Recipe
from packtool.pack.finding import manifest_at
from packtool.pack.manifest import NAMED_RANGES
from packtool.pixels import Array
from packtool.sources.base import PixelMetadata
from packtool.sources.options import TABLE_OPTIONS
from packtool.storage.paths import place_of
from packtool.write.classes import Classes, given_classes
from packtool.write.convert.fields import Boxes
from packtool.write.convert.prepare import Preparation
from packtool.write.options import Options
from packtool.write.plan import recipes

RECORDED = (*TABLE_OPTIONS, "extensions", "images", "axes", "boxes_on", "yolo_rows", "box_format")


class Choices:
    """`kind` is the kind of source, or "python" for a Writer. `repaired` is a pack whose recipe is kept."""

    def __init__(self, kind: str, options: Options, repaired: Manifest | None = None) -> None:
        self.kind = kind
        self.like = manifest_at(place_of(options.like)) if options.like else None
        if self.like and not options.input_range:
            options = dataclasses.replace(options, input_range=self.like.origin.options.get("input_range"))
        self.options = options
        self.classes = given_classes(options, self.like)
        self._stated_range = options.input_range or (repaired.origin.options.get("input_range") if repaired else None)

    @property
    def labels_are_lists(self) -> bool:
        """If the --like pack's are, these must be too, even if each sample has one label."""
        return self.like is not None and "label" in self.like.fields and self.like.fields["label"].shape == (None,)

    def recipe(self, detection: bool, metadata: PixelMetadata, images: list[Array], where: str) -> Recipe:
        like = self.like.recipe if self.like else None
        return recipes.choose_recipe(self.kind, self.options, like, detection, metadata, images, where)

    def preparation(self, recipe: Recipe, classes: Classes, boxes: Boxes | None, kinds: dict[str, str]) -> Preparation:
        return Preparation(recipe, classes, self.options.max_pixels, boxes, self._stated_range, kinds)

    def origin(self, split: str = "", has_files: bool = False, samples_per_shard: int = 0) -> Origin:
        options = self.options
        recorded = {name: str(value) for name, value in options.given().items() if name in RECORDED}
        if options.input_range and (has_files or options.input_range not in NAMED_RANGES):  # the recipe can't tell it
            recorded["input_range"] = options.input_range
        if options.labels:  # a path would tie the bytes to a machine
            recorded["labels"] = str(options.labels) if options.labels_are_a_key(self.kind) else ""
        return Origin(self.kind, split, recorded, options.shuffle, samples_per_shard)
