"""Writes manifest.json."""

import json
from typing import Any

from packtool.pack import UNNAMED, VERSION, Manifest
from packtool.pack.field_types import FieldType
from packtool.pack.manifest import SCHEMA, OrNull, digest_of


def needs_of(manifest: Manifest) -> list[str]:
    """The features without which a reader would misread this pack."""
    needs, recipes = ["field-kinds"], manifest.recipes.values()
    needs += dict.fromkeys(f"store:{recipe.store}" for recipe in recipes if recipe.store != "raw")
    if manifest.image.kept:
        needs.append("dropped-samples")
    needs += dict.fromkeys(need for field in manifest.fields.values() for need in field.kind.needs)
    if any(recipe.value_range or recipe.channels not in (1, 3) for recipe in recipes):
        needs.append("bands")
    if manifest.roles:
        needs.append("roles")
    if any(recipe.depth for recipe in recipes):
        needs.append("depth")
    return needs


def encode(manifest: Manifest) -> bytes:
    body = {"format": "packtool", "version": VERSION, "needs": needs_of(manifest), **_as_json(manifest)}
    return layout({**body, "digest": digest_of(body)})


def layout(body: object) -> bytes:
    """The one way that a manifest is laid out, so that `verify` can notice any changed byte."""
    return json.dumps(body, indent=1).encode() + b"\n"


def _as_json(value: object) -> Any:
    if keys := SCHEMA.get(type(value)):
        members = {key: each for key in keys if (each := getattr(value, key)) != UNNAMED}
        return {key: _as_json(each) for key, each in members.items() if each is not None or type(keys[key]) is OrNull}
    if isinstance(value, FieldType):
        return value.name
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    return [_as_json(each) for each in value] if isinstance(value, tuple) else value


def encode_text(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which JSON and Windows names can hold
        return text.encode("utf-8", "backslashreplace")
