"""XXH3, as `xxhsum -H3` prints it."""

from collections.abc import Iterable
from typing import Any

import xxhash


def checksum(chunks: Iterable[Any]) -> str:
    state = xxhash.xxh3_64()
    for chunk in chunks:
        state.update(chunk)
    return state.hexdigest()


def digest(values: Any) -> int:
    """What the digests column holds for one image's stored bytes."""
    return xxhash.xxh3_64_intdigest(values)
