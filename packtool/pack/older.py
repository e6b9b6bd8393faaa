"""All that packtool knows of what its earlier releases wrote. No other code knows that there were older packs.

"The first release" wrote format version 1 alone. "The second" wrote version 1 wherever that could hold the pack.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from packtool.pack import DECLARED_SPLITS, Manifest, Origin, Recipe
from packtool.pack.kinds import DETECTION_KINDS, IMAGE_ID, ORIGINAL_SIZE
from packtool.pixels import Array, jpeg
from packtool.stores import Store
from packtool.stores.jpeg import JpegStore

# Neither release made splits of a table's column unless it was told to.
_IGNORING_SPLITS = {"split_column": "none"}


def upgraded(manifest: Manifest) -> Manifest:
    """Version 1 has no key for a field's kind. In a detection pack, the field's name stood for it."""
    kinds = DETECTION_KINDS if manifest.detection else {}
    fields = {name: replace(field, kind=field.kind or kinds.get(name)) for name, field in manifest.fields.items()}
    return replace(manifest, fields=fields)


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
    """With these, a source gives the splits that it gave when this pack was made."""
    is_by_a_column = DECLARED_SPLITS in origin.options or origin.options.get("split_column", "none") != "none"
    return {} if is_by_a_column else _IGNORING_SPLITS


def possible_options() -> list[dict[str, Any]]:
    """For a pack whose manifest is lost. The first release kept neither captions nor a table's other columns."""
    return [_IGNORING_SPLITS, {"columns": "none"} | _IGNORING_SPLITS]


def as_its_files_were(rebuilt: Manifest, survivors: Collection[str]) -> Manifest:
    """The first release gave a detection pack no ids and no original sizes. Its files are all the others."""
    fields = {name: field for name, field in rebuilt.fields.items() if name not in (IMAGE_ID, ORIGINAL_SIZE)}
    options = {name: value for name, value in rebuilt.origin.options.items() if name != "category_ids"}
    earlier = replace(rebuilt, fields=fields, origin=replace(rebuilt.origin, options=options))
    is_earlier = fields != rebuilt.fields and {*survivors} == {file.name for file in earlier.files()}
    return earlier if rebuilt.detection and is_earlier else rebuilt
