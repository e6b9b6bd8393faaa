"""Hugging Face's Trainer, for Readers."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import transformers

import packtool
from packtool.accelerate import Loader
from packtool.errors import OptionError
from packtool.extras import require_version
from packtool.read.settings import Batch
from packtool.torch import DetectionReader

__all__ = ["Trainer"]
require_version("transformers")
_DEFAULT_BATCH_SIZE = 8  # of TrainingArguments


def _would_guess_its_loss(model: Any) -> bool:
    return isinstance(model, transformers.PreTrainedModel) and model.config.problem_type != "multi_label_classification"


def _collated(collator: Callable[[list[dict[str, object]]], Batch], batch: Batch) -> Batch:
    if not isinstance(batch, Mapping):
        raise OptionError(f"data_collator takes dicts, and the Reader's transform gives a {type(batch).__name__}.")
    return collator([dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)])


def _gathered(gather: Callable[[object], object], value: object) -> object:
    """In one process. `gather` cuts each tensor of the last batch to its samples, even one whose rows are boxes."""
    return value if isinstance(value, list) and all(isinstance(each, Mapping) for each in value) else gather(value)


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, whose datasets may also be `packtool.torch.Reader`s that give dicts.

    As for a dataset, it shuffles for training and not for scoring, by `data_seed` or `seed` unless the Reader was given
    its own. It honours `dataloader_drop_last`, calls a `data_collator` with the batch's samples, and gives the same
    `eval_loss`. The batch size is the Reader's, and another in the arguments stops. MixUp and label smoothing need a
    `compute_loss_func`.
    """

    def get_train_dataloader(self) -> Any:
        if not isinstance(reader := self.train_dataset, packtool.Reader):
            return super().get_train_dataloader()
        has_own_loss = self.compute_loss_func or type(self).compute_loss is not transformers.Trainer.compute_loss
        if reader.has_soft_labels and not has_own_loss and _would_guess_its_loss(self.model):
            raise OptionError(
                "MixUp, CutMix and label_smoothing give a value for each class, which this model would take for a "
                "multi-label problem. Pass the Trainer compute_loss_func=lambda outputs, labels, **_: "
                "torch.nn.functional.cross_entropy(outputs.logits, labels)."
            )
        loader = self._loader(reader, "per_device_train_batch_size", is_for_training=True)
        if self.args.data_seed not in (None, reader.seed):
            raise OptionError(f"data_seed is {self.args.data_seed}, and the Reader's is {reader.seed}. Leave one out.")
        self._train_batch_size = reader.batch_size
        return loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        reader = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(reader, str):
            reader = self.eval_dataset[reader]
        if not isinstance(reader, packtool.Reader):
            return super().get_eval_dataloader(eval_dataset)
        return self._loader(copy.copy(reader), "per_device_eval_batch_size", is_for_training=False)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, packtool.Reader):
            return super().get_test_dataloader(test_dataset)
        return self._loader(copy.copy(test_dataset), "per_device_eval_batch_size", is_for_training=False)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, Loader):
            return super().get_resumed_dataloader(dataloader, num_batches)
        dataloader.steps_to_skip = num_batches
        return dataloader

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **more: Any) -> Any:
        if isinstance(dataloader, Loader) and self.accelerator.num_processes == 1:
            self.gather_function: Any = functools.partial(_gathered, self.gather_function)  # the loop resets it
        return super().evaluation_loop(dataloader, *arguments, **more)

    def _loader(self, reader: packtool.Reader, size_argument: str, is_for_training: bool) -> Loader:
        collator, arguments = self.data_collator, self.args
        only_stacks = collator is transformers.default_data_collator or type(collator) in (
            transformers.DefaultDataCollator,
            transformers.DataCollatorWithPadding,
        )
        if isinstance(reader, DetectionReader) or not (isinstance(reader.fields, dict) or reader.transform):
            remedy = 'Pass the Reader fields={"pixel_values": "image", "labels": "label"}.'
            if reader._settings.data.manifest.detection:
                remedy = (
                    "For a detector, give a packtool.torch.Reader a transform= that makes them, as the DETR guide does."
                )
            raise OptionError(f"The Trainer needs dicts. {remedy}")
        if "label" in reader.fields and self.label_names == ["labels"] and only_stacks and not reader.transform:
            raise OptionError('The model takes the key "labels". Pass the Reader fields={..., "labels": "label"}.')
        # The Trainer weighs each batch's loss by this argument.
        stated = getattr(arguments, size_argument)
        own = stated if reader.batch_size is None else max(reader.batch_size // max(arguments.n_gpu, 1), 1)
        if stated not in (own, _DEFAULT_BATCH_SIZE, getattr(self, f"_our_{size_argument}", None)):
            raise OptionError(
                f"{size_argument} is {stated}, and the Reader's batch size is {reader.batch_size}. Make them agree, "
                "or leave that argument out."
            )
        setattr(self, f"_our_{size_argument}", own)
        setattr(arguments, size_argument, own)
        seed = arguments.seed if arguments.data_seed is None else arguments.data_seed
        reader.configure(default_seed=seed, drop_last=arguments.dataloader_drop_last or None)
        collate = None if only_stacks else functools.partial(_collated, collator)
        return Loader(self.accelerator, reader, is_for_training, collate)
