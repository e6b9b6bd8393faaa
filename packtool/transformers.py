"""Hugging Face's Trainer, for Readers."""

from typing import Any

import transformers

import packtool
from packtool.accelerate import Loader
from packtool.errors import OptionError, warn

__all__ = ["Trainer"]
_DEFAULT_BATCH_SIZE = 8  # of TrainingArguments


def _would_guess_its_loss(model: Any) -> bool:
    return isinstance(model, transformers.PreTrainedModel) and model.config.problem_type != "multi_label_classification"


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, whose datasets may also be `packtool.torch.Reader`s that give dicts.

    Their batches reach the model as they are, so the Reader's batch size holds, and no collator is called.
    """

    def get_train_dataloader(self) -> Any:
        if not isinstance(reader := self.train_dataset, packtool.Reader):
            return super().get_train_dataloader()
        if not reader._settings.order.shuffle:
            warn("The Trainer can't shuffle a Reader, and this one is not shuffled. Pass it shuffle=True.")
        if self.args.data_seed is not None or (self.args.dataloader_drop_last and not reader._settings.drop_last):
            warn("data_seed and dataloader_drop_last don't reach a Reader. Pass it seed= and drop_last=.")
        augmentation = reader._settings.augmentation
        has_own_loss = self.compute_loss_func or type(self).compute_loss is not transformers.Trainer.compute_loss
        if augmentation and augmentation.labels and not has_own_loss and _would_guess_its_loss(self.model):
            raise OptionError(
                "MixUp, CutMix and label_smoothing give a value for each class, which this model would take for a "
                "multi-label problem. Pass the Trainer compute_loss_func=lambda outputs, labels, **_: "
                "torch.nn.functional.cross_entropy(outputs.logits, labels)."
            )
        loader = self._loader(reader, "per_device_train_batch_size", is_for_training=True)
        self._train_batch_size = reader.batch_size
        return loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        reader = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(reader, str):
            reader = self.eval_dataset[reader]
        if not isinstance(reader, packtool.Reader):
            return super().get_eval_dataloader(eval_dataset)
        return self._loader(reader, "per_device_eval_batch_size", is_for_training=False)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, packtool.Reader):
            return super().get_test_dataloader(test_dataset)
        return self._loader(test_dataset, "per_device_eval_batch_size", is_for_training=False)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, Loader):
            return super().get_resumed_dataloader(dataloader, num_batches)
        dataloader.steps_to_skip = num_batches
        return dataloader

    def _loader(self, reader: packtool.Reader, size_argument: str, is_for_training: bool) -> Loader:
        settings = reader._settings
        if not settings.keys and not settings.transform:
            raise OptionError(
                'The Trainer needs dicts. Pass the Reader fields={"pixel_values": "image", "labels": "label"}.'
            )
        if settings.order.shuffle and not is_for_training:
            raise OptionError(
                "A Reader to evaluate or predict on must not be shuffled. Make a second one, "
                "without shuffle=, weights= or shares=."
            )
        if "label" in (settings.keys or ()) and self.label_names == ["labels"] and not settings.transform:
            raise OptionError('The model takes the key "labels". Pass the Reader fields={..., "labels": "label"}.')
        is_usual_collator = getattr(self.data_collator, "__module__", type(self.data_collator).__module__).startswith(
            "transformers."
        )
        if not is_usual_collator:
            warn("A Reader's batches come collated, so data_collator is not called. Give the Reader a transform=.")
        # The Trainer weighs each batch's loss by this argument.
        stated, own = getattr(self.args, size_argument), max(reader.batch_size // max(self.args.n_gpu, 1), 1)
        if stated not in (own, _DEFAULT_BATCH_SIZE, getattr(self, f"_our_{size_argument}", None)):
            warn(
                f"{size_argument} is {stated}, and the Reader's batch size is {reader.batch_size}. The Reader's holds."
            )
        setattr(self, f"_our_{size_argument}", own)
        setattr(self.args, size_argument, own)
        return Loader(self.accelerator, reader, is_for_training)
