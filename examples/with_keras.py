"""KERAS_BACKEND=jax python -m examples.with_keras PACKS

With KERAS_BACKEND=torch, also torchrun --nproc-per-node 2 -m examples.with_keras PACKS
"""

import os

import keras
import numpy as np

import packtool.keras
from examples.checking import BATCH_SIZE, EPOCHS, packs
from examples.gloo import let_gloo_finish

TRAIN, VAL = packs()
world_size = int(os.environ.get("WORLD_SIZE", 1))
if world_size > 1:
    import torch.distributed

    torch.distributed.init_process_group("gloo")  # Keras then trains with DistributedDataParallel


def batches(pack, **options):
    def with_index_in_target(batch):  # only for the check
        images, labels, indices = batch
        return images, np.stack([labels, indices], axis=1)

    reader = packtool.Reader(
        pack, BATCH_SIZE, layout="NHWC", distributed=True, seed=0, fields=["image", "label", "index"],
        transform=with_index_in_target, **options,
    )  # fmt: skip
    return packtool.keras.PyDataset(reader)


class SeenOnce(keras.metrics.Metric):
    """How many samples the model has been given exactly once in an epoch, less those that it was given more often."""

    def __init__(self, count):
        super().__init__(name="once")
        self.times = self.add_variable((count,), "zeros")

    def update_state(self, targets, outputs, sample_weight=None):
        indices = keras.ops.cast(targets[:, 1:], "int32")
        self.times.assign_add(keras.ops.scatter(indices, keras.ops.ones_like(outputs[:, 0]), self.times.shape))

    def result(self):
        return keras.ops.sum(keras.ops.where(keras.ops.equal(self.times, 1), 1.0, -self.times))


def loss(targets, outputs):
    return keras.losses.sparse_categorical_crossentropy(targets[:, 0], outputs, from_logits=True)


def accuracy(targets, outputs):
    return keras.metrics.sparse_categorical_accuracy(targets[:, 0], outputs)


train, val = batches(TRAIN, shuffle=True, flip=True), batches(VAL)
counts = len(train.reader.dataset), len(val.reader.dataset)
layers = [keras.layers.Conv2D(16, 3, 2, activation="relu"), keras.layers.Flatten()]
model = keras.Sequential([*layers, keras.layers.Dense(len(train.reader.dataset.classes))])
model.compile(keras.optimizers.Adam(3e-3), loss, metrics=[accuracy, SeenOnce(max(counts))])
history = model.fit(train, validation_data=val, epochs=EPOCHS, verbose=0).history

for epoch in range(EPOCHS):
    assert (history["once"][epoch], history["val_once"][epoch]) == counts, history
    print(f"trained in epoch {epoch}: each of {counts[0]} samples once\nscored: each of {counts[1]} samples once")
print(f"accuracy {model.evaluate(val, verbose=0, return_dict=True)['accuracy']:.2%}")
if world_size == 1:
    assert len(model.predict(val, verbose=0)) == counts[1]
else:
    let_gloo_finish()
    torch.distributed.destroy_process_group()
