"""python -m examples.with_jax PACKS

For several processes, start each with RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT set.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

import packtool
from examples.checking import BATCH_SIZE, EPOCHS, check_once, packs

TRAIN, VAL = packs()
if int(os.environ.get("WORLD_SIZE", 1)) > 1:
    address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(
        address, int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"]), coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )  # fmt: skip
over_devices = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ["batch"]), jax.P("batch"))


def reader(pack, **options):
    def to_one_shape(batch):
        """jit compiles for each shape, so a short batch is padded, and `is_real` marks its own rows."""
        count = len(batch["label"])
        if count < BATCH_SIZE:
            batch = {name: np.resize(values, (BATCH_SIZE, *values.shape[1:])) for name, values in batch.items()}
        return batch | {"is_real": np.arange(BATCH_SIZE) < count}

    return packtool.Reader(
        pack, BATCH_SIZE, layout="NHWC", distributed=True,
        fields={name: name for name in ("image", "label", "index")}, transform=to_one_shape, **options,
    )  # fmt: skip


def on_devices(batches):
    return (jax.make_array_from_process_local_data(over_devices, batch) for batch in batches)


def logits(weights, images):
    return images.reshape(len(images), -1) @ weights


@jax.jit
def trained_on(weights, batch):
    def loss(weights):
        scores = jax.nn.log_softmax(logits(weights, batch["image"]))
        return -jnp.take_along_axis(scores, batch["label"][:, None], 1)[:, 0].mean(where=batch["is_real"])

    return weights - 0.05 * jax.grad(loss)(weights)


@jax.jit
def hits_in(weights, batch):
    return ((logits(weights, batch["image"]).argmax(1) == batch["label"]) & batch["is_real"]).sum()


def real_indices(batch):
    indices, is_real = multihost_utils.process_allgather((batch["index"], batch["is_real"]), tiled=True)
    return indices[is_real].tolist()


train, val = reader(TRAIN, shuffle=True, flip=True), reader(VAL)
weights = np.zeros((train.dataset[0]["image"].size, len(train.dataset.classes)), np.float32)
for epoch in range(EPOCHS):
    trained, scored, hits = [], [], 0
    for batch in on_devices(train):
        weights = trained_on(weights, batch)
        trained += real_indices(batch)
    check_once(f"trained in epoch {epoch}", trained, TRAIN)

    for batch in on_devices(val):
        hits += int(hits_in(weights, batch))
        scored += real_indices(batch)
    check_once("scored", scored, VAL)
    print(f"accuracy {hits / len(scored):.2%}")
