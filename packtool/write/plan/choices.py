"""What the options and the --like pack settle before any sample is seen. `convert` and `Writer` both plan from it."""

import copy
import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from packtool.arrays import Array
from packtool.images.bands import Bands
from packtool.pack import IMAGE, Manifest, Origin, Recipe, older
from packtool.pack.field_types import IGNORE_INDEX, MASK_RUNS, FieldType
from packtool.pack.folders import manifest_at
from packtool.pack.manifest import NAMED_RANGES
from packtool.pack.roles import OWN_OPTIONS, as_role
from packtool.sources.options import TABLE_OPTIONS
from packtool.sources.splits import PixelMetadata, Source
from packtool.storage.paths import place_of
from packtool.write.classes import Classes, given_classes
from packtool.write.convert.bands import BandReading
from packtool.write.convert.fields import Boxes
from packtool.write.convert.prepare import Preparation
from packtool.write.convert.targets import TargetRules
from packtool.write.options import Options, bounds_of, checked, takes
from packtool.write.plan import band_recipes, recipes

# The options that a manifest keeps, so that the source can be read again in the same way.
RECORDED = (
    *TABLE_OPTIONS, "extensions", "images", "axes", "boxes_on", "yolo_rows", "box_format", "mask_values", "snap_masks",
    "ignore_index", "with_", "flip_idx", "nodata", "color", "ignore", "infer", "box_units", "unlabelled",
    "name_labels", "class_folders", "role", "side_by_side",
)  # fmt: skip
_OF_ONE_ROLE = (*OWN_OPTIONS, "dtype")
_WITH_MASK_FILES = ("segmentation", "anomaly")


def as_recorded(kind: str, origin: Origin) -> dict[str, Any]:
    """The options with which a source is read as the pack says that it was."""
    recorded = {name: value for name, value in origin.options.items() if name in RECORDED}
    return {name: value for name, value in (older.unrecorded_options(origin) | recorded).items() if takes(kind, [name])}


def with_recorded(kind: str, options: Options, recorded: Mapping[str, Any]) -> Options:
    """Those that are given outrank the recorded ones, but add to what is ignored."""
    given = options.given()
    patterns = dict.fromkeys(line for each in (recorded, given) for line in str(each.get("ignore") or "").splitlines())
    return checked(kind, {**recorded, **given, "ignore": "\n".join(patterns) or None})


class Choices:
    """`kind` is the kind of source, or "python" for a Writer. `repaired` is a pack whose recipe is kept.

    Where a sample has several images, or depth, each has choices of its own among `roles`.
    """

    def __init__(self, kind: str, options: Options, repaired: Manifest | None = None) -> None:
        self.kind, self.options, self._given = kind, options, options
        self.roles: dict[str, Choices] = {}
        self.is_a_role = self.has_unit_default = False
        # Only the user's own word counts here, and not what a --like pack or the source settles.
        self._masks_are_ids = kind in _WITH_MASK_FILES or bool({"ignore_index", "mask_values"} & options.given().keys())
        self.like = manifest_at(place_of(options.like)) if options.like else None
        if self.like:
            self.settle(_inherited(self.like, kind))
        if repaired and repaired.origin.options.get("color") == "all":  # which tells a source how to read its arrays
            self.settle({"color": "all"})
        self._repaired = repaired
        has_a_table = kind == "segmentation" and isinstance(options.classes, str)  # which its source reads
        self.classes = None if has_a_table else given_classes(self.options, self.like)

    def settle(self, values: Mapping[str, Any]) -> None:
        """Take these for the options that were not given."""
        given = self.options.given()
        self.options = dataclasses.replace(self.options, **{name: values[name] for name in values if name not in given})

    def change(self, **values: Any) -> None:
        """Whether they were given or not."""
        self.options = dataclasses.replace(self.options, **values)

    def of_role(self, name: str) -> "Choices":
        """They begin as the user's own, without what the --like pack or the source says of another role."""
        if name not in self.roles:
            own = self.roles[name] = copy.copy(self)
            own.roles, own.is_a_role = {}, True
            own.change(**{key: None if self._repaired else getattr(self._given, key) for key in _OF_ONE_ROLE})
            if self._repaired:
                own._repaired = as_role(self._repaired, name)
                own.settle({key: own._repaired.origin.options.get(key) for key in OWN_OPTIONS})
            elif self.like:
                own.like = as_role(self.like, name)
                own.settle(_inherited(own.like, self.kind))
        return self.roles[name]

    def settle_by(self, source: Source) -> None:
        """A segmentation set has worked out the id of each value. Later packs need that, and not the word colors."""
        self.settle(source.settled)
        if self.kind == "segmentation":
            self.options = dataclasses.replace(self.options, mask_values=source.settled["mask_values"])

    @property
    def labels_are_lists(self) -> bool:
        """If the --like pack's are, these must be too, even if each sample has one label."""
        return self.like is not None and "label" in self.like.fields and self.like.fields["label"].shape == (None,)

    @property
    def _stated_range(self) -> str | None:
        return self.options.input_range or (
            self._repaired.origin.options.get("input_range") if self._repaired else None
        )

    @property
    def band_reading(self) -> BandReading | None:
        """None unless values are kept as they are. A pack that exists goes on as it was made."""
        options, stated = self.options, self._stated_range
        if self._repaired:
            recorded, recipe = self._repaired.origin.options, self._repaired.recipe
            options = Options(
                color=recorded.get("color"),
                nodata=recorded.get("nodata"),
                dtype=recipe.dtype,
                input_range=recipe.input_range,
            )
        if not options.keeps_bands:
            return None
        return BandReading(options.color == "all", options.nodata, bounds_of(stated) if stated else None)

    @property
    def depth_reading(self) -> BandReading:
        return BandReading(True, self.options.nodata)

    def measures(self, metadata: PixelMetadata) -> bool:
        """Whether the statistics are the source's own. For bands they are, unless someone has stated others."""
        options = self.options
        is_stated = options.normalize or options.mean is not None or self.like or metadata.mean
        is_stated = is_stated or self.has_unit_default
        return options.normalize == "measured" or (options.keeps_bands and not is_stated)

    def recipe(
        self, detection: bool, metadata: PixelMetadata, images: list[Array], bands: list[Bands], where: str,
        kinds: Mapping[str, FieldType], usual_color: str | None = None,
    ) -> Recipe:  # fmt: skip
        """`images` and `bands` are as for `choose_recipe`, and `kinds` are those of the fields."""
        options, like = self.options, self.like.recipe if self.like else None
        options = dataclasses.replace(options, color=options.color or usual_color)
        if (self.kind == "python" or self.is_a_role) and not like and band_recipes.leaves_the_sign_open(options, bands):
            options = dataclasses.replace(options, dtype="int16")  # a Writer can't look at the images to come
        recipe = recipes.choose_recipe(self.kind, options, like, detection, metadata, images, where, bands)
        recipe = dataclasses.replace(recipe, grid=1, depth=False)  # whatever the --like pack's are
        if MASK_RUNS not in kinds.values():
            return dataclasses.replace(recipe, ignore_index=None)
        ignore_index = IGNORE_INDEX if options.ignore_index is None else options.ignore_index
        return dataclasses.replace(recipe, ignore_index=ignore_index)

    def boxes(self, are_relative: bool = False, drawn_on: str = "stored") -> Boxes:
        """From what the format says, unless the options say otherwise."""
        units, boxes_on = self.options.box_units, self.options.boxes_on
        return Boxes(
            units == "fraction" if units else are_relative, (boxes_on or drawn_on) == "upright", bool(boxes_on)
        )

    def preparation(
        self, recipe: Recipe, classes: Classes, boxes: Boxes | None, kinds: dict[str, FieldType],
        others: Mapping[str, Recipe] = MappingProxyType({}),
    ) -> Preparation:  # fmt: skip
        """`others` has the recipes of a sample's images after the first."""
        if not self.is_a_role and (others or recipe.depth):
            roles = {name: self.of_role(name).preparation(each, Classes(), None, {}) for name, each in others.items()}
            return dataclasses.replace(self.of_role(IMAGE).preparation(recipe, classes, boxes, kinds), roles=roles)
        options = self.options
        masks_on = options.boxes_on or ("stored" if self.kind not in _WITH_MASK_FILES else None)
        return Preparation(
            recipe,
            classes,
            options.max_pixels,
            boxes,
            stated_range=self._stated_range,
            kinds=kinds,
            targets=TargetRules(recipe.ignore_index, masks_on, options.flip_idx, is_strict=self._masks_are_ids),
            bands=self.depth_reading if recipe.depth else self.band_reading,
            lines_up=options.boxes_on,
            refuses_colour=self.is_a_role and recipe.channels == 1 and not options.color,
        )

    def origin(self, split: str = "", has_files: bool = False, samples_per_shard: int = 0) -> Origin:
        options = self.options
        recorded = {name: str(value) for name, value in options.given().items() if name in RECORDED}
        if options.color != "all":  # the recipe tells the others
            recorded.pop("color", None)
        is_in_the_recipe = options.input_range in NAMED_RANGES and not has_files and not options.keeps_bands
        if options.input_range and not is_in_the_recipe:
            recorded["input_range"] = options.input_range
        for name, role in self.roles.items():
            own = {key: str(value) for key in OWN_OPTIONS if (value := getattr(role.options, key)) is not None}
            if name == IMAGE:
                recorded = {key: value for key, value in recorded.items() if key not in OWN_OPTIONS}
            recorded |= {key if name == IMAGE else f"{name}/{key}": value for key, value in own.items()}
        if options.labels:  # a path would tie the bytes to a machine
            recorded["labels"] = str(options.labels) if options.labels_are_a_key(self.kind) else ""
        if options.masks:
            recorded["masks"] = ""
        if options.duplicates == "drop":  # which holds for appends. A consent to the leaks of one run does not
            recorded["duplicates"] = options.duplicates
        return Origin(self.kind, split, recorded, options.shuffle, samples_per_shard)


def _inherited(like: Manifest, kind: str) -> dict[str, Any]:
    """The options that say what the --like pack's values mean, as far as this kind of source takes them."""
    recorded, recipe = like.origin.options, like.recipe
    values: dict[str, Any] = {name: recorded.get(name) for name in ("input_range", "color", "nodata", "mask_values")}
    values |= {"ignore_index": recipe.ignore_index, "snap_masks": "snap_masks" in recorded}
    if recipe.value_range and recipe.input_range != "normalized":
        values["dtype"] = recipe.dtype
    return {name: value for name, value in values.items() if value is not None and takes(kind, [name])}
