"""One sample at a time, for a DataLoader and any augmentation library."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from packtool.errors import OptionError
from packtool.pack.describe import class_names
from packtool.pack.opened import Pack
from packtool.pack.samples import image_of
from packtool.storage import PathLike


class Dataset:
    """`dataset[i]` is a tuple in `fields` order. Its image is a writable uint8 H x W x C array, through `transform`.

    With `normalized=True` the image is normalised float32 instead. A float pack has nothing else, so it needs that.
    """

    def __init__(
        self,
        path: PathLike | Pack,
        fields: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        *,
        normalized: bool = False,
        verify: bool = False,
    ) -> None:
        pack = path if isinstance(path, Pack) else Pack(path, verify=bool(verify))  # a Reader shares its own
        self._pack, self._transform, self._normalized = pack, transform, normalized
        self.fields = pack.choose_fields(fields)
        if pack.recipe.normalized and not normalized and "image" in self.fields:
            raise OptionError(
                f"{pack} holds normalised {pack.recipe.dtype}, and most transforms would normalise it again. "
                "Pass normalized=True if yours doesn't"
                + ("." if pack.recipe.input_range == "normalized" else ", or convert the source with --dtype uint8.")
            )

    def __len__(self) -> int:
        return self._pack.samples

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"{self._pack} has {len(self):,} samples, so there is no sample {number:,}.")
        sample = tuple(self._value(name, number % len(self)) for name in self.fields)
        self._pack.check_intact()
        return sample

    def _value(self, name: str, index: int) -> Any:
        if name != "image":
            return index if name == "index" else self._pack.column(name)[index]
        image, recipe = image_of(self._pack, index), self._pack.recipe
        if recipe.normalized:
            image = image.astype(np.float32, copy=False)
        elif self._normalized:
            scale, bias = recipe.scale_and_bias()
            image = image * scale + bias
        return self._transform(image) if self._transform else image

    @property
    def classes(self) -> list[str]:
        """The names in index order. Where the source has only numbers, these are "0", "1" and so on."""
        return class_names(self._pack.manifest)

    @property
    def labels(self) -> Any:
        """Every sample's label: one array, a list where their lengths vary, or None for a pack without labels."""
        if "label" not in self._pack.manifest.fields:
            return None
        labels = self._pack.column("label").take(np.arange(len(self)))
        self._pack.check_intact()
        return labels

    @property
    def mean(self) -> tuple[float, ...] | None:
        """For each channel, in units of 0..1. None if the source came normalised by statistics that nobody stated."""
        return self._pack.recipe.mean

    @property
    def std(self) -> tuple[float, ...] | None:
        return self._pack.recipe.std

    def __repr__(self) -> str:
        return f"<packtool.Dataset of {len(self):,} samples at {self._pack}>"
