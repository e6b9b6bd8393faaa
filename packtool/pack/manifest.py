"""Reads manifest.json. docs/format.md describes it, and encoding.py writes it."""

import hashlib
import json
import re
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple

from packtool.errors import REPAIR, NewerFormatError, PackError, printable, some
from packtool.kernel.canvas import MAX_SIDE
from packtool.pack import VERSION, Field, Images, Manifest, Origin, Recipe, Role, Shard, Skipped, older, roles
from packtool.pack.field_types import FIELD_TYPES, FieldType
from packtool.storage import File
from packtool.stores import STORES, store_named

# What `needs` may list, beside the stores.
FEATURES = {"field-kinds", "dropped-samples", "mask-runs", "bands", "roles", "depth"}
MANIFEST, MAX_MANIFEST_BYTES, MAX_CLASSES, MOST_SCALE = "manifest.json", 1 << 30, 1 << 26, 64
DATA_FILE = re.compile(r"(?:image|field)-\d{1,9}(?:-[a-z]{1,9})?-[0-9a-f]{16}\.npy", re.ASCII)
NAMED_RANGES = {"0-255", "0-1", "0-65535", "normalized"}
NUMBERS = {"bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


class OrNull(NamedTuple):
    schema: Any


_SIGNED = OrNull(range(-(2**31), 2**31))
# The keys of each JSON object. A key whose member has a default may be missing, and other keys are passed over.
# A set is a choice, [x] a list, (x, y) a list of that length, and {str: x} an object with any keys.
SCHEMA: dict[type, dict[str, Any]] = {
    Manifest: {
        "samples": int, "detection": bool, "class_count": int, "classes": OrNull([str]), "recipe": Recipe,
        "origin": Origin, "counts": {str: int}, "skipped": [Skipped], "fields": {str: Field}, "image": Images,
        "psnr": OrNull((float, float)), "edits": OrNull(File), "spare": OrNull(File), "history": [File],
        "roles": {str: Role},
    },
    Recipe: {
        "channels": set(range(1, 65)), "dtype": {"uint8", "uint16", "int16", "float16", "float32"}, "normalized": bool,
        "mean": OrNull([float]), "value_range": OrNull((float, float)), "nodata": _SIGNED, "ignore_index": _SIGNED,
        "std": OrNull([float]), "input_range": NAMED_RANGES, "resize": OrNull(int), "crop": OrNull(int),
        "size": OrNull((int, int)), "fit": {"stretch", "pad"}, "interpolation": {"bilinear", "bicubic"},
        "exif": {"apply", "ignore"}, "background": OrNull((int, int, int)), "store": STORES.keys(),
        "quality": OrNull(int), "default_crop": OrNull(int), "shrink_only": bool, "subsampling": OrNull({"444"}),
        "depth": bool, "grid": int, "fast_decode": bool,
    },
    Role: {"recipe": Recipe, "scale": (int, int), "psnr": OrNull((float, float))},
    Origin: {"kind": str, "split": str, "options": {str: str}, "shuffle": OrNull(int), "samples_per_shard": int},
    Skipped: {"position": OrNull(int), "name": str, "reason": str},
    Field: {"dtype": {"text", *NUMBERS}, "shape": [OrNull(int)], "values": File, "shapes": OrNull(File),
            "kind": FieldType},
    Images: {
        "size": OrNull((int, int)), "shapes": OrNull(File), "lengths": OrNull(File), "digests": File, "shards": [Shard],
        "kept": OrNull(File), "role_digests": OrNull(File),
    },
    Shard: {"file": File, "samples": int},
    File: {"name": str, "bytes": int, "xxh3": str},
}  # fmt: skip


def digest_of(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def decode(data: bytes, where: str) -> tuple[Manifest, str]:
    """A checked manifest, and its digest."""
    try:
        body = json.loads(data)
        if not isinstance(body, dict) or body.get("format") != "packtool":
            raise PackError(f"{where} is not a packtool manifest.")
        version, digest = _read(int, body.get("version"), "version"), body.pop("digest", None)
        is_known = version <= VERSION and (version < 2 or "needs" in body)
        if is_known and (version < 1 or digest != digest_of(body)):
            raise ValueError("its content does not match its digest")
        features = {*FEATURES, *(f"store:{name}" for name in STORES)}
        if lacking := [each for each in _read([str], body.get("needs", []), "needs") if each not in features]:
            raise NewerFormatError(f"needs {some(lacking)}, which this packtool lacks")
        if not is_known:
            raise NewerFormatError(f"has format version {version}, in a form that this packtool does not know")
        manifest = older.upgraded(replace(_read(Manifest, body, "manifest"), version=version))
        _check(manifest)
    except NewerFormatError as error:
        raise NewerFormatError(f"{where} {error}. Upgrade packtool.") from None
    except (ValueError, RecursionError) as error:
        raise PackError(f"{where} is damaged: {printable(error)}. {REPAIR}") from None
    return manifest, digest


def _read(schema: Any, value: Any, key: str) -> Any:
    """A JSON value as its schema describes it. Raises ValueError, naming the key."""
    if type(value) is int and (0 <= value < 2**63 if schema is int else type(schema) is range and value in schema):
        return value
    if schema is float and type(value) in (int, float) and abs(value) < 2**63:
        return float(value)
    if schema in (str, bool) and type(value) is schema:
        return value
    if schema is FieldType and type(value) is str:
        return FIELD_TYPES[_read(FIELD_TYPES.keys(), value, key)]
    if isinstance(schema, type) and schema in SCHEMA and type(value) is dict:
        keys = SCHEMA[schema]
        members = {name: _read(keys[name], value[name], f"{key}.{name}") for name in keys.keys() & value}
        try:
            return schema(**members)
        except TypeError:
            raise ValueError(f"{key} needs some of {some(sorted(keys.keys() - members), 20)}") from None
    if isinstance(schema, OrNull):
        return None if value is None else _read(schema.schema, value, key)
    if isinstance(schema, list) and type(value) is list:
        return tuple(_read(schema[0], each, f"{key}[{at}]") for at, each in enumerate(value))
    if isinstance(schema, tuple) and type(value) is list and len(value) == len(schema):
        return _read([schema[0]], value, key)
    if isinstance(schema, dict) and type(value) is dict:
        return {name: _read(schema[str], each, f"{key}[{name!a}]") for name, each in value.items()}
    if isinstance(schema, Set) and type(value) in (int, str):
        if value not in schema:
            raise NewerFormatError(f"has {ascii(value)[:60]} for {key}, which this packtool does not know")
        return value
    raise ValueError(f"{key} can't be {ascii(value)[:60]}")


def _check(manifest: Manifest) -> None:
    image, fields = manifest.image, manifest.fields
    for role in manifest.all_roles.values():
        _check_rules(_rules_of(role))
    dropped = (stored := sum(each.samples for each in image.shards)) - manifest.samples
    rules = {
        "a file name is not one that packtool writes": all(
            DATA_FILE.fullmatch(file.name) and file.name.endswith(f"-{file.xxh3}.npy") for file in manifest.files()
        ),
        "a file is listed twice": len({file.name for file in manifest.files()}) == len(manifest.files()),
        "the shards don't add up to its samples": 0 < manifest.samples <= stored and (dropped > 0) == bool(image.kept),
        "a shard is empty": all(each.samples for each in image.shards),
        "a size is out of range": all(1 <= side <= MAX_SIDE for side in image.size or ()),
        "the images need either a size or shapes": (image.size is None) != (image.shapes is None),
        "the lengths don't go with the store": bool(image.lengths) == roles.lists_lengths(manifest),
        "there are too many classes": manifest.class_count <= MAX_CLASSES,
        "the classes differ from their count": manifest.classes is None
        or len(manifest.classes) == manifest.class_count,
        "a field has a reserved name": not {"image", "index"} & fields.keys(),
        "a role has the name of a field": not {"image", "index", *fields} & manifest.roles.keys(),
        "the names are missing": "name" in fields and fields["name"].dtype == "text",
        "the boxes are missing": not manifest.detection or ("boxes" in fields and fields["boxes"].shape == (None, 4)),
        "a field's shape contradicts its files": all(map(_is_sound, fields.values())),
    }
    _check_rules(rules)


def _rules_of(role: Role) -> dict[str, object]:
    recipe = role.recipe
    store, mean, std = store_named(recipe.store), recipe.mean or (), recipe.std or ()
    sides = [*(recipe.size or ()), recipe.resize, recipe.crop, recipe.default_crop]
    has_statistics = len(mean) == len(std) == recipe.channels and min(std) >= (1e-20 if recipe.value_range else 1e-6)
    low, high = recipe.value_range or (0, 255)
    return {
        "a size is out of range": all(1 <= side <= MAX_SIDE for side in sides if side is not None),
        "a role's scale is out of range": all(1 <= each <= MOST_SCALE for each in (*role.scale, recipe.grid)),
        "a size is off its grid": not any(side % max(recipe.grid, 1) for side in sides if side),
        "float pixels, and no others, are normalised": recipe.normalized == recipe.dtype.startswith("float"),
        "this store holds only 8-bit gray or RGB": store.is_plain or recipe.is_8_bit_gray_or_rgb,
        "the range of the values is empty": high - low > 1e-12,
        "the statistics don't fit the channels": has_statistics or (recipe.normalized and recipe.mean is recipe.std),
        "the statistics are not in units of 0..1": recipe.value_range or max(map(abs, (0, *mean, *std))) <= 1,
        "depth is not in its own units": not recipe.depth
        or (
            recipe.dtype != "uint8" and recipe.input_range != "normalized" and (low, high, *mean, *std) == (0, 1, 0, 1)
        ),
    }


def _check_rules(rules: Mapping[str, object]) -> None:
    for broken, holds in rules.items():
        if not holds:
            raise ValueError(broken)


def _is_sound(field: Field) -> bool:
    is_small = len(field.shape) <= 16 and all(side is None or side < 2**31 for side in field.shape)
    has_its_files = (None in field.shape) == (field.shapes is not None)
    return is_small and has_its_files and (field.dtype != "text" or field.shape == (None,))
