"""One sample at a time, for a DataLoader and any augmentation library."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from packtool.errors import OptionError
from packtool.pack.opened import Pack
from packtool.pack.place import PathLike


class Dataset:
    """`dataset[i]` is a tuple in `fields` order. Its image is a writable uint8 H x W x C array, through `transform`.

    With `normalized=True` the image is normalised float32 instead. A float pack has nothing else, so it needs that.
    """

    def __init__(
        self,
        path: PathLike,
        fields: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        *,
        normalized: bool = False,
    ) -> None:
        self._open(Pack(path), fields, transform, normalized)

    def _open(self, pack: Pack, fields: Any, transform: Callable[[Any], Any] | None, normalized: bool) -> "Dataset":
        self._pack, self._transform, self._normalized = pack, transform, normalized
        self.fields = pack.choose_fields(fields)
        if pack.recipe.normalized and not normalized and "image" in self.fields:
            raise OptionError(
                f"{pack.place} holds normalised {pack.recipe.dtype}, and most transforms would normalise it again. "
                "Pass normalized=True if yours doesn't"
                + ("." if pack.recipe.input_range == "normalized" else ", or convert the source with --dtype uint8.")
            )
        return self

    def __len__(self) -> int:
        return self._pack.samples

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"{self._pack.place} has {len(self):,} samples, so there is no sample {number:,}.")
        return tuple(self._value(name, number % len(self)) for name in self.fields)

    def _value(self, name: str, index: int) -> Any:
        if name != "image":
            return index if name == "index" else self._pack.column(name)[index]
        image, recipe = self._pack.image(index), self._pack.recipe
        if recipe.normalized:
            image = image.astype(np.float32, copy=False)
        elif self._normalized:
            scale, bias = recipe.statistics.levels()
            image = image * scale + bias
        return self._transform(image) if self._transform else image

    @property
    def classes(self) -> list[str]:
        """The names in index order. Where the source has only numbers, these are "0", "1" and so on."""
        return self._pack.manifest.class_names()

    @property
    def labels(self) -> Any:
        """Every sample's label: one array, a list where their lengths vary, or None for a pack without labels."""
        return self._pack.column("label").take(np.arange(len(self))) if "label" in self._pack.manifest.fields else None

    @property
    def mean(self) -> tuple[float, ...] | None:
        """For each channel, in units of 0..1. None if the source came normalised by statistics that nobody stated."""
        return self._pack.recipe.mean

    @property
    def std(self) -> tuple[float, ...] | None:
        return self._pack.recipe.std

    def __repr__(self) -> str:
        return f"<packtool.Dataset of {len(self):,} samples at {self._pack.place}>"
