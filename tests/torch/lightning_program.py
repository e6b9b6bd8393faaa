"""Fits and validates for three epochs with Lightning: PACK FOLDER DEVICES STEPS.

With STEPS -1 it resumes, and then also validates, tests and predicts.
"""

import os
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import packtool.torch

pack, folder, devices, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def step(self, stage, batch):
        with (folder / f"{stage}-{self.global_rank}.txt").open("a") as log:
            print(*batch[1].tolist(), file=log)
        return self.layer(batch[0]).mean()

    def training_step(self, batch):
        return self.step(self.current_epoch, batch)

    def validation_step(self, batch):
        self.log("one", 1.0, sync_dist=True)
        self.log("index", batch[1].double().mean(), sync_dist=True, batch_size=len(batch[1]))
        self.step(f"{'sanity' if self.trainer.sanity_checking else 'validation'}{self.current_epoch}", batch)

    def test_step(self, batch):
        self.step("test", batch)

    def predict_step(self, batch):
        return self.step("predict", batch)

    def configure_optimizers(self):
        if steps < 0 and devices == 2:  # this makes Lightning set up its loaders before it reads their state
            assert self.trainer.estimated_stepping_batches == 33
        return torch.optim.SGD(self.parameters(), 0.01)


torch.manual_seed(steps + 100 + int(os.environ.get("LOCAL_RANK", 0)))  # another for each run, and for each process
saving = ModelCheckpoint(folder, "saved", every_n_train_steps=steps) if steps > 0 else None
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=devices,
    max_epochs=3,
    max_steps=steps,
    logger=False,
    callbacks=saving,
    enable_checkpointing=steps > 0,
    enable_progress_bar=False,
)
reader = packtool.torch.Reader(pack, 50, shuffle=True, fields=["image", "index"])
held_out = packtool.torch.Reader(pack, 50, indices=range(203), fields=["image", "index"])
trainer.fit(model := Model(), reader, held_out, ckpt_path=None if steps > 0 else folder / "saved.ckpt")
if steps < 0:
    (means,) = trainer.validate(model, held_out)
    assert means["one"] == 1 and abs(means["index"] - 101) < 1e-3, means
    for stage in (trainer.test, trainer.predict):
        stage(model, held_out)
