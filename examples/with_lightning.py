"""python -m examples.with_lightning PACKS, or torchrun --nproc-per-node 2 -m examples.with_lightning PACKS"""

import os
import tempfile

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import packtool.torch
from examples.checking import BATCH_SIZE, EPOCHS, check_once, of_all_ranks, packs, small_cnn
from examples.gloo import let_gloo_finish

TRAIN, VAL = packs()
FIELDS = ["image", "label", "index"]


class Data(lightning.LightningDataModule):
    def train_dataloader(self):
        return packtool.torch.Reader(TRAIN, BATCH_SIZE, shuffle=True, flip=True, fields=FIELDS)

    def val_dataloader(self):
        return packtool.torch.Reader(VAL, BATCH_SIZE, fields=FIELDS)

    test_dataloader = predict_dataloader = val_dataloader


class Classifier(lightning.LightningModule):
    def __init__(self, trained):
        super().__init__()
        self.net, self.trained, self.scored = small_cnn(TRAIN), trained, []

    def training_step(self, batch):
        images, labels, indices = batch
        self.trained.setdefault(self.current_epoch, []).extend(indices.tolist())
        return torch.nn.functional.cross_entropy(self.net(images), labels)

    def validation_step(self, batch):
        images, labels, indices = batch
        self.scored += indices.tolist()
        hits = self.net(images).argmax(1) == labels
        self.log("accuracy", hits.float().mean(), sync_dist=True)

    def on_validation_epoch_end(self):
        if not self.trainer.sanity_checking:
            check_once("scored", of_all_ranks(self.scored), VAL)
        self.scored = []

    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end

    def predict_step(self, batch):
        images, _, indices = batch
        return indices, self.net(images).argmax(1)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 3e-3)


def trainer(**options):
    devices = int(os.environ.get("WORLD_SIZE", 1))
    return lightning.Trainer(
        accelerator="cpu", devices=devices, max_epochs=EPOCHS, logger=False, enable_progress_bar=False, **options
    )


torch.manual_seed(0)
trained = {}
with tempfile.TemporaryDirectory() as folder:
    # Stop in the middle of the first epoch, and go on from the checkpoint. The Reader's position is in it.
    saving = ModelCheckpoint(folder, every_n_train_steps=2)
    trainer(max_steps=2, callbacks=saving, limit_val_batches=0).fit(Classifier(trained), Data())
    resumed, model = trainer(enable_checkpointing=False), Classifier(trained)
    resumed.fit(model, Data(), ckpt_path=saving.best_model_path)
for epoch in range(EPOCHS):
    check_once(f"trained in epoch {epoch}", of_all_ranks(trained[epoch]), TRAIN)
resumed.validate(model, Data(), verbose=False)
print(f"accuracy {resumed.test(model, Data(), verbose=False)[0]['accuracy']:.2%}")
predictions = resumed.predict(model, Data())
check_once("predicted", of_all_ranks([index for indices, _ in predictions for index in indices.tolist()]), VAL)
let_gloo_finish()
