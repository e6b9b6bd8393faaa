"""python -m examples.with_transformers PACKS, or torchrun --nproc-per-node 2 -m examples.with_transformers PACKS"""

import tempfile

import torch
import transformers

import packtool.transformers
from examples.checking import BATCH_SIZE, EPOCHS, check_once, of_all_ranks, packs
from examples.gloo import let_gloo_finish

TRAIN, VAL = packs()
FIELDS = {"pixel_values": "image", "labels": "label", "index": "index"}  # the index is only for the checks

train = packtool.torch.Reader(TRAIN, BATCH_SIZE, shuffle=True, flip=True, fields=FIELDS)
val = packtool.torch.Reader(VAL, BATCH_SIZE, fields=FIELDS)
config = transformers.ResNetConfig(
    num_channels=len(train.dataset.mean), embedding_size=16, hidden_sizes=[32], depths=[1], layer_type="basic",
    id2label=dict(enumerate(train.dataset.classes)),
)  # fmt: skip
trained = {}


class CheckedTrainer(packtool.transformers.Trainer):
    def compute_loss(self, model, inputs, *arguments, **more):
        indices = inputs.pop("index").tolist()
        if model.training:
            trained.setdefault(train.epoch, []).extend(indices)
        return super().compute_loss(model, inputs, *arguments, **more)


def metrics(prediction):
    labels, indices = prediction.label_ids
    check_once("scored", indices, VAL)
    return {"accuracy": (prediction.predictions.argmax(1) == labels).mean()}


with tempfile.TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=EPOCHS, learning_rate=1e-2, eval_strategy="epoch", save_strategy="no",
        label_names=["labels", "index"], use_cpu=not torch.cuda.is_available(), report_to="none", disable_tqdm=True,
    )  # fmt: skip
    model = transformers.ResNetForImageClassification(config)
    trainer = CheckedTrainer(model, arguments, train_dataset=train, eval_dataset=val, compute_metrics=metrics)
    trainer.train()
    for epoch in range(EPOCHS):
        check_once(f"trained in epoch {epoch}", of_all_ranks(trained[epoch]), TRAIN)
    print(f"accuracy {trainer.predict(val).metrics['test_accuracy']:.2%}")
    let_gloo_finish()
    trainer.accelerator.end_training()
