"""Readers for Keras 3, on any of its backends."""

import threading
from collections.abc import Iterator
from typing import Any

import keras

from packtool.errors import OptionError, warn
from packtool.read.reader import Reader

__all__ = ["PyDataset"]


class PyDataset(keras.utils.PyDataset):  # type: ignore[misc]
    """A Reader for `fit`, `evaluate` and `predict`. Each of their epochs is one loop over it.

    The Reader decides the order and works ahead, so `dataset[i]` is its next batch, whatever `i` is.
    """

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        if not isinstance(reader, Reader):
            raise OptionError(
                'packtool.keras.PyDataset takes a Reader, as in packtool.Reader(path, 64, layout="NHWC").'
            )
        settings = reader._settings
        is_planar = "image" in settings.fields and settings.spec.format.planar and not settings.transform
        if is_planar and keras.config.image_data_format() == "channels_last":
            warn('Keras takes images with their channels last. Pass the Reader layout="NHWC".')
        self.reader, self._lock = reader, threading.Lock()
        self._batches: Iterator[Any] = iter(())

    @property
    def num_batches(self) -> int:
        distribution = keras.distribution.distribution()
        if getattr(distribution, "auto_shard_dataset", False) and getattr(distribution, "num_data_shards", 1) > 1:
            raise OptionError(
                "Keras would share out the Reader's batches wrongly. Make the distribution with "
                "auto_shard_dataset=False, and give the Reader rank= and world_size=."
            )
        return len(self.reader)

    def __len__(self) -> int:
        return self.num_batches

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There are {len(self):,} batches, so there is no batch {index:,}.")
        with self._lock:
            if (batch := next(self._batches, None)) is None:
                self._batches = iter(self.reader)
                batch = next(self._batches)
            return batch

    def __iter__(self) -> Iterator[Any]:
        return iter(self.reader)

    def on_epoch_begin(self) -> None:
        with self._lock:
            self._batches = iter(())
