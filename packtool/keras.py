"""Readers for Keras 3, on any of its backends."""

import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import keras

from packtool.errors import OptionError, warn
from packtool.read.cursor import Cursor, Loop
from packtool.read.reader import Reader
from packtool.read.schedule import Schedule

__all__ = ["PyDataset"]


def _epoch_of_fit() -> int | None:
    """Keras tells a dataset neither its epoch nor that it is only taking a batch to build the model."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_name == "fit" and str(frame.f_globals.get("__name__")).startswith("keras.")):
        frame = frame.f_back
    return frame.f_locals.get("epoch") if frame else None


class PyDataset(keras.utils.PyDataset):  # type: ignore[misc]
    """A Reader for `fit`, `evaluate` and `predict`. `dataset[i]` is batch i of the Reader's epoch.

    `fit` asks for batches in a random order. A shuffled Reader gives them in its own, so that it can work ahead.
    """

    def __init__(self, reader: Reader, **options: Any) -> None:
        super().__init__()
        if options:
            raise OptionError(f"Leave {next(iter(options))}= out: a Reader has threads of its own, and works ahead.")
        if not isinstance(reader, Reader):
            raise OptionError(
                'packtool.keras.PyDataset takes a Reader, as in packtool.Reader(path, 64, layout="NHWC").'
            )
        settings = reader._settings
        fields = () if settings.transform else settings.fields
        if "image" in fields and settings.spec.format.planar and keras.config.image_data_format() == "channels_last":
            warn('Keras takes images with their channels last. Pass the Reader layout="NHWC".')
        if fields[2:] == ("index",) and not settings.keys:
            warn("Keras takes a batch's third field for the samples' weights, and here that is the index.")
        self.reader, self._lock = reader, threading.Lock()
        self._batches: Iterator[Any] | None = None
        self._epoch = self._next_step = 0
        self._is_in_epoch = self._counts = False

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
        count = len(self.reader)
        if not -count <= index < count:
            raise IndexError(f"There are {count:,} batches, so there is no batch {index:,}.")
        with self._lock:
            is_own_order = self._is_in_epoch and self.reader._settings.order.shuffle
            step = (self._next_step if is_own_order else index) % count
            if self._batches is None or step != self._next_step:
                self._batches = self._batches_from(step)
            self._next_step = step + 1
            return next(self._batches)

    def _batches_from(self, step: int) -> Iterator[Any]:
        reader, settings = self.reader, self.reader._settings
        if not self._is_in_epoch:
            self._epoch = self._coming_epoch()
        start = Loop(self._epoch, Schedule(settings, 0, 0, reader._ranks()).position(step), reader._ranks().world_size)
        reader._cursor = Cursor(settings.order.count, start)
        return iter(reader)

    def _coming_epoch(self) -> int:
        _, position = self.reader._cursor.next_start(1)
        if position and self._batches is None:
            warn("Keras resumes only at the start of an epoch, so the Reader's epoch starts again.")
        return self.reader.epoch

    def on_epoch_begin(self) -> None:
        with self._lock:
            of_fit = _epoch_of_fit()
            self._epoch, self._counts = max(self._coming_epoch(), of_fit or 0), of_fit is not None
            self._batches, self._next_step, self._is_in_epoch = None, 0, True

    def on_epoch_end(self) -> None:
        with self._lock:
            if self._is_in_epoch:
                is_used = self._counts or self._next_step == len(self.reader) > 1
                self.reader._cursor = Cursor(self.reader._settings.order.count, Loop(self._epoch + is_used))
                self._batches, self._is_in_epoch = None, False
