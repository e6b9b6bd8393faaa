"""Readers under Lightning's Trainer, which finds the callback here by an entry point, and says so as it starts.

That happens in every program that uses Lightning, so the callback does nothing until it meets a Reader.

- Every Reader is shared among the processes, as a DataLoader is, and a logged mean is that of all the samples.
  `predict` gives each process every n-th sample, which the field `index` puts in order.
- A checkpoint holds the training Reader's seed and position, so `ckpt_path=` resumes in the middle of an epoch.
  Lightning skips `on_train_epoch_start` for that epoch, so call `set_augment` in `on_train_start` too.
- A Reader that is cycled beside a longer one has a new order each time. With `overfit_batches`, every epoch has the
  same batches.
"""

import functools
import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch.utils.data

from packtool.errors import OptionError
from packtool.extras import require_version
from packtool.read.reader import Reader
from packtool.read.sampler import Sampler

__all__ = ["callback"]
_ENDLESS_LOOPS = 1 << 20  # in one epoch, beside a loader that has no length


def callback(package: str = "lightning.pytorch") -> object:
    """For `callbacks=`, where packtool is on the path but not installed. The other package is pytorch_lightning."""
    return _callback_class(package)(package)


def callback_for_pytorch_lightning() -> object:
    return callback("pytorch_lightning")


@functools.cache
def _callback_class(package: str) -> type:
    """Each of the two packages accepts only subclasses of its own Callback."""
    return type("PacktoolReaders", (_Hooks, importlib.import_module(package).Callback), {})


def _reader_in(loader: object) -> Reader | None:
    found = loader.dataset if isinstance(loader, torch.utils.data.DataLoader) else loader
    return found if isinstance(found, Reader) else None


class _CycledSampler(Sampler):
    """Lightning loops several times an epoch over the shorter of its loaders. Each loop is an epoch of the Reader."""

    def __init__(self, reader: Reader, trainer: Any) -> None:
        super().__init__(reader)
        self._trainer = trainer

    def __reduce__(self) -> tuple[object, ...]:
        return Sampler, (self.reader,)

    def set_epoch(self, epoch: int) -> None:
        batches, state = self._trainer.num_training_batches, self.reader.state_dict()
        loops = _ENDLESS_LOOPS if batches == math.inf else math.ceil(batches / len(self.reader))
        is_resumed = state["position"] > 0 and state["epoch"] // loops == epoch
        self.reader.set_epoch(state["epoch"] if is_resumed else epoch * loops)


class _OverfittingSampler(Sampler, torch.utils.data.SequentialSampler):
    """Every epoch has the same batches, which is what Lightning takes a SequentialSampler to promise."""

    def set_epoch(self, epoch: int) -> None:
        self.reader.set_epoch(0)


class _Hooks:
    def __init__(self, package: str) -> None:
        self._package = package
        self._readers: list[Reader] = []
        self._saved: list[Mapping[str, Any]] | None = None  # the loaders' states, until a resumed run's first batch

    def __reduce__(self) -> tuple[object, ...]:
        return callback, (self._package,)

    def setup(self, trainer: Any, module: object, stage: str) -> None:
        trainer.strategy.process_dataloader = functools.partial(self._process, trainer)
        for source in self._sources(trainer):  # Lightning checks their samplers before it processes them
            source.dataloader = functools.partial(self._overfitting, functools.partial(type(source).dataloader, source))

    def teardown(self, trainer: Any, module: object, stage: str) -> None:
        vars(trainer.strategy).pop("process_dataloader", None)
        for source in self._sources(trainer):
            vars(source).pop("dataloader", None)
        for reader in self._readers:
            vars(reader).pop("sampler", None)
        self._readers, self._saved = [], None

    def _sources(self, trainer: Any) -> list[Any]:
        loops = trainer.fit_loop, trainer.fit_loop.epoch_loop.val_loop, trainer.validate_loop
        return [loop._data_source for loop in loops] if trainer.overfit_batches else []

    def _flattened(self, loaders: object) -> list[object]:
        combined = importlib.import_module(f"{self._package}.utilities").CombinedLoader
        return list((loaders if isinstance(loaders, combined) else combined(loaders)).flattened)

    def _overfitting(self, request: Callable[[], object]) -> object:
        for reader in filter(None, map(_reader_in, self._flattened(loaders := request()))):
            reader.configure(default_seed=0)
            reader.sampler = _OverfittingSampler(reader)
        return loaders

    def _process(self, trainer: Any, loader: object) -> object:
        if (reader := _reader_in(loader)) is not None:
            require_version(self._package)
            if loader is not reader:
                raise OptionError("Give Lightning the Reader itself. In a DataLoader, it could not keep its position.")
            ranks = trainer.distributed_sampler_kwargs
            if ranks and (reader._is_shared_unasked or trainer._accelerator_connector.use_distributed_sampler):
                reader.configure(rank=ranks["rank"], world_size=ranks["num_replicas"])
            if trainer.training and not trainer.overfit_batches:
                reader.sampler = _CycledSampler(reader, trainer)
            self._readers = [each for each in self._readers[-15:] if each is not reader] + [reader]
        return type(trainer.strategy).process_dataloader(trainer.strategy, loader)

    # Lightning hands a loader its state only in the middle of an epoch, and not if a scheduler has asked for the
    # count of steps first. A Reader needs it always, for its seed.

    def on_load_checkpoint(self, trainer: Any, module: object, checkpoint: Mapping[str, Any]) -> None:
        self._saved = checkpoint.get("loops", {}).get("fit_loop", {}).get("state_dict", {}).get("combined_loader", [])

    def on_train_start(self, trainer: Any, module: object) -> None:
        loaders = self._flattened(trainer.train_dataloader) if self._saved and self._readers else []
        stateful = [each for each in loaders if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")]
        for loader, state in zip(stateful, self._saved or (), strict=False):
            if isinstance(loader, Reader) and _can_be_handed(loader, state):
                loader.load_state_dict(state)

    def on_train_batch_start(self, trainer: Any, module: object, batch: object, batch_index: int) -> None:
        saved, self._saved = self._saved, None
        if saved is None or not batch_index or not self._readers or trainer.overfit_batches:
            return
        readers = [each for each in self._flattened(trainer.train_dataloader) if isinstance(each, Reader)]
        longest = max(readers, key=len, default=None)
        if longest is None:
            return
        is_cycled = len(longest) < trainer.num_training_batches
        resumed = [(state.get("seed"), state.get("epoch")) for state in saved if state.get("position")]
        if not saved or (not is_cycled and (longest.seed, longest.epoch) not in resumed):
            raise OptionError(
                f"Lightning resumes at batch {batch_index} of epoch {trainer.current_epoch}, and the checkpoint does "
                "not say where the Reader stood, so that epoch would repeat some samples and miss others. Resume from "
                "a checkpoint that was saved with this Reader or at the end of an epoch, or load only the weights."
            )

    # Lightning averages the processes' counts of samples as whole numbers, which is right only if they are equal.

    def on_train_batch_end(self, trainer: Any, *arguments: object, **more: object) -> None:
        for metric in (trainer._results or {}).values() if self._readers and trainer.world_size > 1 else ():
            if hasattr(metric, "cumulated_batch_size"):
                metric.cumulated_batch_size = metric.cumulated_batch_size.float()

    on_validation_batch_end = on_test_batch_end = on_train_batch_end


def _can_be_handed(reader: Reader, state: Mapping[str, Any]) -> bool:
    """A run may go on between two epochs with other samples. In the middle of one, Lightning has raised for that."""
    own = reader.state_dict()
    return all(own[key] == state.get(key) for key in ("pack", "order"))
