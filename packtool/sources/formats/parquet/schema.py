"""What an Arrow schema declares: the columns' types, and from datasets' metadata the images and the classes."""

import contextlib
import json
from typing import Any

import numpy as np
import yaml

from packtool.extras import needs_extra
from packtool.sources.tables.objects import KEY
from packtool.sources.tables.records import Declared


def load_pyarrow() -> Any:
    with needs_extra("parquet", "pyarrow", "Parquet and Arrow files"):
        import pyarrow.parquet
    return pyarrow


def _example(kind: Any, axes: int = 0) -> Any:
    """A value of an Arrow type. One that no field can hold is a dict."""
    types = load_pyarrow().types
    kind = getattr(kind, "storage_type", kind)
    if hasattr(kind, "value_type") and not types.is_map(kind):
        return _example(kind.value_type, axes + (not types.is_dictionary(kind)))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        name = {"halffloat": "float16", "float": "float32"}.get(str(kind), str(kind))
        return np.zeros((0,) * axes, name)
    is_text = "string" in str(kind)[:16] or types.is_temporal(kind) or types.is_decimal(kind) or types.is_null(kind)
    return {} if not is_text or types.is_nested(kind) or axes > 1 else [""] if axes else ""


def _features(schema: Any) -> dict[str, Any]:
    """What datasets records of each column. For a list, it is what the list holds."""
    try:
        features = dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, ValueError, TypeError, RecursionError):
        return {}
    features = {key: value[0] if isinstance(value, list) and value else value for key, value in features.items()}
    return {key: value.get("feature", value) for key, value in features.items() if isinstance(value, dict)}


def declared_by(schema: Any) -> Declared:
    features = {key: each for key, each in _features(schema).items() if isinstance(each, dict) and key in schema.names}
    inner = features.get(KEY, {})  # which has a feature for each of its own keys
    features |= {f"{KEY}.{key}": each.get("feature", each) for key, each in inner.items() if isinstance(each, dict)}
    names = {
        key: each.get("names")
        for key, each in features.items()
        if isinstance(each, dict) and each.get("_type") == "ClassLabel"
    }
    return Declared(
        images=[key for key, each in features.items() if isinstance(each, dict) and each.get("_type") == "Image"],
        classes={key: list(map(str, each)) for key, each in names.items() if isinstance(each, list) and each},
        examples={each.name: _example(each.type) for each in schema},
        needless=[name for name in schema.names if name.startswith("__index_level_")],  # pandas' row numbers
    )


def classes_on_a_card(text: str) -> dict[str, list[str]]:
    """By key, from the YAML at the top of a README.md. A card with several configurations says nothing."""
    found: dict[str, list[str]] = {}
    with contextlib.suppress(yaml.YAMLError, RecursionError, TypeError, KeyError, IndexError, ValueError):
        about = yaml.load(text.split("---")[1], yaml.BaseLoader)["dataset_info"]
        (about,) = about if isinstance(about, list) else [about]
        features = {each["name"]: each for each in about["features"]}
        inner = next((each for each in features.get(KEY, {}).values() if isinstance(each, list)), [])
        for key, feature in (features | {f"{KEY}.{each['name']}": each for each in inner}).items():
            for kind in (each for each in feature.values() if isinstance(each, dict) and "class_label" in each):
                names = kind["class_label"]["names"]
                listed = names if isinstance(names, list) else [names[str(number)] for number in range(len(names))]
                found |= {key: listed} if all(isinstance(name, str) for name in listed) else {}
    return found
