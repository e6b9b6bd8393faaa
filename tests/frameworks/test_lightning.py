"""On one process. tests/torch/test_training.py has two."""

import importlib

import pytest

import packtool

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(params=["lightning.pytorch", "pytorch_lightning"])
def fit(request, tmp_path):
    """Gives each step's epoch and batch. Every step has a checkpoint."""
    lightning = pytest.importorskip(request.param)

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch):
            parts = batch if isinstance(batch, dict) else {"": batch}
            self.seen.append((self.current_epoch, {key: each[0].tolist() for key, each in parts.items()}))
            return self.weight.sum()

        def validation_step(self, batch):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def run(train, val=None, resume=None, **options):
        every = {"every_n_epochs": 1} if options.pop("at_epoch_ends", False) else {"every_n_train_steps": 1}
        saving = lightning.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **every)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(accelerator="cpu", callbacks=saving, **quiet, **options)
        trainer.fit(model := Model(), train, val, ckpt_path=resume and tmp_path / f"step={resume}.ckpt")
        return model.seen

    return run


def reader(pack, count, **options):
    return packtool.torch.Reader(pack, 10, shuffle=True, indices=range(count), fields="index", **options)


def test_a_reader_that_is_cycled_beside_a_longer_one_has_a_new_order_each_time_and_resumes(fit, numbered):
    def loaders():
        return {"short": reader(numbered, 30), "long": reader(numbered, 80)}

    seen = fit(loaders(), max_epochs=4)
    assert len({frozenset(batch["short"]) for _, batch in seen}) == len(seen) == 32
    for step in (10, 11, 15):
        assert fit(loaders(), resume=step, max_epochs=4) == seen[step:]


def test_a_run_that_resumes_between_two_epochs_has_the_saved_seed(fit, numbered):
    seen = fit(reader(numbered, 30), max_epochs=3, at_epoch_ends=True)
    assert fit(reader(numbered, 30), resume=3, max_epochs=3) == seen[3:]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 10, "shuffle": True, "buckets": packtool.Buckets(64, 4)},
        {"batch_sampler": [[3, 1], [4], [1, 5, 9]]},
    ],
)
def test_buckets_and_a_batch_sampler_resume_in_the_middle_of_an_epoch(fit, numbered, options):
    seen = fit(packtool.torch.Reader(numbered, indices=range(30), fields="index", **options), max_epochs=3)
    assert len(seen) == 9
    assert (
        fit(packtool.torch.Reader(numbered, indices=range(30), fields="index", **options), resume=5, max_epochs=3)
        == seen[5:]
    )


def test_resuming_stops_where_the_checkpoint_has_no_position(fit, numbered):
    fit(torch.utils.data.DataLoader([(index,) for index in range(50)], 10), max_epochs=1)
    with pytest.raises(packtool.PacktoolError, match="does not say where the Reader stood"):
        fit(reader(numbered, 50), resume=2, max_epochs=1)
    assert len(fit(reader(numbered, 50), resume=5, max_epochs=2)) == 5


def test_overfitting_gives_the_same_batches_in_each_epoch(fit, numbered):
    train = reader(numbered, 100)
    batches = [batch for _, batch in fit(train, reader(numbered, 20), overfit_batches=2, max_epochs=3)]
    assert batches == batches[:2] * 3 and batches[0] != batches[1]
    train.sampler.set_epoch(5)
    assert train.epoch == 5


def test_a_reader_inside_a_dataloader_is_refused(fit, numbered):
    with pytest.raises(packtool.PacktoolError, match="the Reader itself"):
        fit(torch.utils.data.DataLoader(reader(numbered, 30), None), max_epochs=1)


def test_a_release_that_is_too_old_is_refused_only_with_a_reader(fit, numbered, monkeypatch):
    for package in ("lightning.pytorch", "pytorch_lightning"):
        monkeypatch.setattr(importlib.import_module(package), "__version__", "2.4.0")
    assert len(fit(torch.utils.data.DataLoader([(0,)] * 4, 2), max_epochs=1)) == 2
    with pytest.raises(packtool.PacktoolError, match=r"lightning 2\.5 or later, and this is 2\.4\.0"):
        fit(reader(numbered, 30), max_epochs=1)
