"""Writes manifest.json, in the lowest version of the format that can hold it."""

import dataclasses
import json
from typing import Any

from packtool.pack import Field, Images, Manifest, Recipe
from packtool.pack.kinds import RUN_KINDS
from packtool.pack.manifest import SCHEMA, digest_of, upgraded

# Version 1 has no place for these. Later versions have them only where they are set.
_LATER_KEYS = {
    (Field, "kind"), (Recipe, "shrink_only"), (Recipe, "subsampling"), (Images, "kept"), (Manifest, "psnr"),
    (Manifest, "edits"), (Manifest, "spare"), (Recipe, "value_range"), (Recipe, "nodata"), (Recipe, "ignore_index"),
}  # fmt: skip
_FIRST_STORES = ("raw", "jpeg")


def needs_of(manifest: Manifest) -> list[str]:
    """The features without which a reader would misread this pack."""
    needs, unstated = [], {name: dataclasses.replace(field, kind=None) for name, field in manifest.fields.items()}
    if upgraded(dataclasses.replace(manifest, fields=unstated)).fields != manifest.fields:
        needs.append("field-kinds")
    if manifest.recipe.store not in _FIRST_STORES:
        needs.append(f"store:{manifest.recipe.store}")
    if manifest.image.kept:
        needs.append("dropped-samples")
    if any(field.kind in RUN_KINDS for field in manifest.fields.values()):
        needs.append("mask-runs")
    if manifest.recipe.value_range or manifest.recipe.channels not in (1, 3):
        needs.append("bands")
    return needs


def version_of(manifest: Manifest) -> int:
    has_later_keys = manifest.recipe.shrink_only or manifest.recipe.subsampling or manifest.edits
    return 2 if needs_of(manifest) or has_later_keys else 1


def encode(manifest: Manifest) -> bytes:
    version = version_of(manifest)
    body: dict[str, Any] = {"format": "packtool", "version": version}
    if version > 1:
        body["needs"] = needs_of(manifest)
    body |= _as_json(manifest, version)
    return layout({**body, "digest": digest_of(body)})


def layout(body: Any) -> bytes:
    """The one way that a manifest is laid out, so that `verify` can notice any changed byte."""
    return json.dumps(body, indent=1).encode() + b"\n"


def _as_json(value: Any, version: int) -> Any:
    if type(value) in SCHEMA:
        members = {key: getattr(value, key) for key in SCHEMA[type(value)]}
        return {
            key: _as_json(member, version)
            for key, member in members.items()
            if (type(value), key) not in _LATER_KEYS or (version > 1 and member is not None and member is not False)
        }
    if isinstance(value, dict):
        return {key: _as_json(each, version) for key, each in value.items()}
    return [_as_json(each, version) for each in value] if isinstance(value, tuple) else value


def encode_text(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which JSON and Windows names can hold
        return text.encode("utf-8", "backslashreplace")
