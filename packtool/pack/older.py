"""All that packtool knows of what its earlier releases wrote. No other code knows that there were older packs.

"The first release" wrote format version 1 alone. "The second" wrote version 1 wherever that could hold the pack.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from packtool.arrays import Array
from packtool.images import jpeg
from packtool.pack import CROWD, DECLARED_SPLITS, FLAGS_MEAN, UNNAMED, Manifest, Origin, Recipe
from packtool.pack.field_types import PLAIN, Shapes
from packtool.pack.usual_fields import (
    DETECTION_TYPES,
    IMAGE_ID,
    ORIGINAL_SIZE,
    is_segmentation,
    is_surely_plain,
    type_by_shapes,
)
from packtool.stores import Store
from packtool.stores.jpeg import JpegStore

# Neither release made splits of a table's column unless it was told to.
_IGNORING_SPLITS = {"split_column": "none"}
# Neither looked for tables, lists or part folders, and both went on past a doubt.
_LITERAL = {"infer": "none"}


def upgraded(manifest: Manifest) -> Manifest:
    """Neither release named a field's type unless it was stated. In a detection pack, four names stood for theirs."""
    fields, options = dict(manifest.fields), manifest.origin.options
    for name, field in fields.items():
        if field.kind == UNNAMED and manifest.detection and name in DETECTION_TYPES:
            fields[name] = replace(field, kind=DETECTION_TYPES[name])
        elif field.kind == UNNAMED and (
            field.dtype == "text" or is_surely_plain(name, len(field.shape), manifest.detection)
        ):
            fields[name] = replace(field, kind=PLAIN)
    if manifest.origin.kind == "detection" and {"flags", ORIGINAL_SIZE} <= fields.keys():
        # Of the label files that have flags, only COCO's have ids for their classes.
        options = {FLAGS_MEAN: CROWD if "category_ids" in options else "difficult or occluded"} | options
    return replace(manifest, fields=fields, origin=replace(manifest.origin, options=options))


def with_types(manifest: Manifest, shapes_of: Callable[[str], Shapes]) -> Manifest:
    """The rest of `upgraded`, for which the pack must be open."""
    found = {
        name: replace(field, kind=type_by_shapes(name, [shapes_of(name)]))
        for name, field in manifest.fields.items()
        if field.kind == UNNAMED
    }
    return replace(manifest, fields=manifest.fields | found) if found else manifest


def with_types_of(rebuilt: Manifest, manifest: Manifest) -> Manifest:
    """A repair names no type that the pack's own manifest leaves unnamed."""
    unnamed = {name for name, field in manifest.fields.items() if field.kind == UNNAMED} & rebuilt.fields.keys()
    return replace(
        rebuilt, fields=rebuilt.fields | {name: replace(rebuilt.fields[name], kind=UNNAMED) for name in unnamed}
    )


@dataclass(frozen=True)
class _JpegWithoutMarkers(JpegStore):
    """The first release's. Equal images have equal bytes only if one encoder wrote them."""

    def restart_interval(self, width: int, unit_side: int) -> int:
        return 0


def store_of(recipe: Recipe, stored_image: Array) -> Store | None:
    """The encoder that wrote one of a pack's images, if that is not today's."""
    if recipe.store != "jpeg":
        return None
    head = stored_image[:1024].tobytes()
    has_markers = head[: jpeg.read_header(head).scan_start][-6:-2] == b"\xff\xdd\x00\x04"
    return None if has_markers else _JpegWithoutMarkers()


def possible_stores(recipe: Recipe) -> list[Store | None]:
    """For a pack whose images may be lost: today's encoder, as None, and any earlier one."""
    return [None, _JpegWithoutMarkers()] if recipe.store == "jpeg" else [None]


def unrecorded_options(origin: Origin) -> dict[str, Any]:
    """With these, a source gives the splits, the labels and the order that it gave when this pack was made."""
    is_older = "infer" not in origin.options
    is_by_a_column = DECLARED_SPLITS in origin.options or origin.options.get("split_column", "none") != "none"
    return (_LITERAL if is_older else {}) | (
        {} if is_by_a_column or (origin.split and not is_older) else _IGNORING_SPLITS
    )


def possible_options() -> list[dict[str, Any]]:
    """For a pack whose manifest is lost. The first release kept neither captions nor a table's other columns."""
    return [_LITERAL, _LITERAL | _IGNORING_SPLITS, _LITERAL | _IGNORING_SPLITS | {"columns": "none"}]


def as_its_files_were(rebuilt: Manifest, survivors: Collection[str]) -> Manifest:
    """The first release gave a detection pack no ids and no original sizes, and later ones gave those sizes only to
    packs with boxes or class masks. Such a pack's files are all the others."""
    later = (IMAGE_ID, ORIGINAL_SIZE) if rebuilt.detection else (ORIGINAL_SIZE,)
    fields = {name: field for name, field in rebuilt.fields.items() if name not in later}
    options = {
        name: value for name, value in rebuilt.origin.options.items() if name not in ("category_ids", FLAGS_MEAN)
    }
    earlier = replace(rebuilt, fields=fields, origin=replace(rebuilt.origin, options=options))
    is_earlier = fields != rebuilt.fields and {*survivors} == {file.name for file in earlier.files()}
    return earlier if is_earlier and not is_segmentation(rebuilt) else rebuilt
