"""PACKS: asserts which batches Keras is given."""

import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import packtool.keras

packs, seen = Path(sys.argv[1]), []


def reader(split="train", **options):
    return packtool.Reader(packs / split, 32, layout="NHWC", seed=0, **options)


class Noting(packtool.keras.PyDataset):
    def __getitem__(self, index):
        images, labels, names = super().__getitem__(index)
        seen.extend(names)
        return images, labels


def fitted(each, times=1, **options):
    """The names that the model is given, without the batch that Keras takes to build it."""
    seen.clear()
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    dataset, clearing = Noting(each), keras.callbacks.LambdaCallback(on_train_begin=lambda logs: seen.clear())
    for time in range(times):
        model.fit(
            dataset,
            verbose=0,
            callbacks=([] if time else [clearing]) + [packtool.keras.Epochs(dataset)] * ("initial_epoch" in options),
            **options,
        )
    return model, list(seen)


SHUFFLED = {"shuffle": True, "fields": ["image", "label", "name"]}
plain = reader(**SHUFFLED)
epochs = [name for _ in range(3) for batch in plain for name in batch[2]]
assert fitted(reader(**SHUFFLED), epochs=3)[1] == fitted(reader(**SHUFFLED), times=3)[1] == epochs
assert fitted(reader(**SHUFFLED), epochs=3, initial_epoch=2)[1] == epochs[406:]

resumed = reader(**SHUFFLED)
resumed.load_state_dict(resumed.state_dict() | {"epoch": 1, "position": 64})
with pytest.raises(packtool.PacktoolError, match=r"set_epoch\(1, step=0\)"):
    fitted(resumed)
resumed.set_epoch(1, step=0)
model, names = fitted(resumed)
assert names == epochs[203:406]
assert sorted(fitted(reader(fields=SHUFFLED["fields"]))[1]) == sorted(epochs[:203])

val, expected = packtool.keras.PyDataset(reader("val")), list(reader("val"))
assert all(np.array_equal(val[index][0], expected[index][0]) for index in (0, 0, 3, 1, -1, 2, 3))
assert np.allclose(
    model.predict(val, verbose=0), model.predict(np.concatenate([each[0] for each in expected]), verbose=0), atol=1e-5
)
assert len(list(val)) == 4

short = fitted(reader(**SHUFFLED), epochs=4, steps_per_epoch=1)[1]
assert len(set(short)) > 64  # an epoch of one step is an epoch all the same
for wrong, words in ({"layout": "NCHW"}, "channels last"), ({"fields": ["image", "label", "index"]}, "weights"):
    with pytest.raises(packtool.PacktoolError, match=words):
        packtool.keras.PyDataset(packtool.Reader(packs / "val", 8, **{"layout": "NHWC", **wrong}))
