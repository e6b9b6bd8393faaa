"""All that reading asks of its data. A Pack is one such thing, and JoinedPacks is the other."""

from typing import Protocol

from packtool.pack import Manifest, Recipe
from packtool.pack.opened import Column
from packtool.pixels import Array
from packtool.pixels.canvas import Size
from packtool.pixels.kernel import Buffers
from packtool.storage.cache import Cache
from packtool.stores import Store


class Data(Protocol):
    """Only the type checker loads this. `str(data)` names it in messages."""

    # What it is.
    digest: str
    manifest: Manifest
    recipe: Recipe
    store: Store
    samples: int
    is_remote: bool
    verify: bool

    # Sizes.
    size: Size | None  # of every image, if they have one
    sizes: Array  # samples x 2

    # Locations.
    shard_firsts: Array  # each shard's first sample, and then the count of samples
    shard_bytes: Array

    def locate(self, indices: Array) -> Array: ...

    # Buffers.
    @property
    def buffers(self) -> Buffers: ...

    def buffer(self, number: int, cache: Cache | None = None) -> tuple[Array, Store | None]: ...

    def check_intact(self) -> None: ...

    # Columns.
    def column(self, name: str) -> Column: ...
