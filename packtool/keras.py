"""Readers for Keras 3, on any of its backends."""

import threading
from collections.abc import Iterator

import keras

from packtool.errors import OptionError
from packtool.extras import require_version
from packtool.read.reader import Reader
from packtool.read.settings import Batch

__all__ = ["Epochs", "PyDataset"]
require_version("keras")
_MOST_BATCHES_TO_BUILD = 3  # that Keras takes, with those that it fetches ahead


class PyDataset(keras.utils.PyDataset):  # type: ignore[misc]
    """A Reader for `fit`, `evaluate` and `predict`. `dataset[i]` is batch i of the Reader's epoch.

    `fit` asks for batches in a random order. A shuffled Reader gives them in its own, so that it can work ahead. For
    several processes, give the unshuffled Readers `distributed=True`, which is tested on the torch backend.
    """

    def __init__(self, reader: Reader, **options: object) -> None:
        super().__init__()
        if options:
            raise OptionError(f"Leave {next(iter(options))}= out: a Reader has threads of its own, and works ahead.")
        if not isinstance(reader, Reader):
            raise OptionError(
                'packtool.keras.PyDataset takes a Reader, as in packtool.Reader(path, 64, layout="NHWC").'
            )
        fields = () if reader.transform else reader.fields
        has_images = "image" in (fields.values() if isinstance(fields, dict) else fields)
        if has_images and reader.layout == "NCHW" and keras.config.image_data_format() == "channels_last":
            raise OptionError(
                'Keras takes images with their channels last. Pass the Reader layout="NHWC", or for a model that has '
                'them first, call keras.config.set_image_data_format("channels_first").'
            )
        if isinstance(fields, tuple) and fields[2:] == ("index",):
            raise OptionError(
                "Keras takes a batch's third field for the samples' weights, and here that is the index. Leave it out."
            )
        self.reader, self._lock = reader, threading.Lock()
        self._batches: Iterator[Batch] | None = None
        self._epoch = self._next_step = 0
        self._is_in_epoch = self._has_had_an_epoch = False

    @property
    def num_batches(self) -> int:
        distribution = keras.distribution.distribution()
        if getattr(distribution, "auto_shard_dataset", False) and getattr(distribution, "num_data_shards", 1) > 1:
            raise OptionError(
                "Keras would share out the Reader's batches wrongly. Make the distribution with "
                "auto_shard_dataset=False, and give the Reader distributed=True."
            )
        return len(self.reader)

    def __len__(self) -> int:
        return self.num_batches

    def __getitem__(self, index: int) -> Batch:
        count = len(self.reader)
        if not -count <= index < count:
            raise IndexError(f"There are {count:,} batches, so there is no batch {index:,}.")
        with self._lock:
            step = (self._next_step if self._is_in_epoch and self.reader.shuffle else index) % count
            if self._batches is None or step != self._next_step:
                self._epoch = self._epoch if self._is_in_epoch else self._coming_epoch()
                self.reader.set_epoch(self._epoch, step=step)
                self._batches = iter(self.reader)
            self._next_step = step + 1
            return next(self._batches)

    def _coming_epoch(self) -> int:
        state = self.reader.state_dict()
        if self._batches is None and 0 < state["position"] < len(self.reader.dataset):
            raise OptionError(
                f"This Reader is in the middle of epoch {state['epoch']}, and Keras resumes only at the start of one. "
                f"To take that epoch again, call reader.set_epoch({state['epoch']}, step=0), or name the next."
            )
        return self.reader.epoch

    def on_epoch_begin(self) -> None:
        with self._lock:
            self._epoch = self._coming_epoch()
            self._batches, self._next_step, self._is_in_epoch = None, 0, True

    def on_epoch_end(self) -> None:
        """To build a model, Keras begins an epoch and ends it after a batch or two. That is no epoch of the Reader."""
        with self._lock:
            if self._is_in_epoch:
                counts = self._has_had_an_epoch or self._next_step > _MOST_BATCHES_TO_BUILD
                self.reader.set_epoch(self._epoch + counts, step=0)
                self._batches, self._is_in_epoch, self._has_had_an_epoch = None, False, True


class Epochs(keras.callbacks.Callback):  # type: ignore[misc]
    """Makes a PyDataset's epochs those of `fit`, for a run that resumes by `initial_epoch` or `BackupAndRestore`."""

    def __init__(self, dataset: PyDataset) -> None:
        super().__init__()
        self._dataset = dataset

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._dataset.reader.set_epoch(epoch, step=0)
