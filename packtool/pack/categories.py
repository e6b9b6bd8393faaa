"""The source's own ids of its classes, such as COCO's 1 to 90. A pack has them as JSON among its origin's options."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from packtool.errors import PackError
from packtool.pack import Origin

_KEY = "category_ids"


def ids_by_name(origin: Origin) -> dict[str, Any]:
    """Empty if the source has no ids of its own."""
    try:
        return dict(json.loads(origin.options.get(_KEY, "{}")))
    except (ValueError, TypeError, RecursionError):
        raise PackError("The pack's category_ids are damaged. Convert it again.") from None


def with_ids(origin: Origin, ids: Mapping[str, Any]) -> Origin:
    """Those that it has already stay."""
    joined = {**ids, **ids_by_name(origin)}
    return dataclasses.replace(origin, options=origin.options | {_KEY: json.dumps(joined)}) if joined else origin
