import json

import pytest

import packtool
from tests.torch.test_training import torchrun

transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
pytestmark = pytest.mark.slow
FIELDS = {"pixel_values": "image", "labels": "label"}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(16 * 16 * 3, 3)

    def forward(self, pixel_values, labels):
        logits = self.layer(pixel_values.flatten(1))
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def trainer(packs, folder, kind=None, fields=FIELDS, **options):
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to="none", disable_tqdm=True, **options)
    reader = packtool.torch.Reader(packs / "train", 32, shuffle=True, flip=True, fields=fields)
    return (kind or packtool.transformers.Trainer)(Model(), arguments, train_dataset=reader)


@pytest.mark.parametrize(("step", "accumulation"), [(3, 1), (7, 1), (9, 1), (6, 2)])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(packs, tmp_path, step, accumulation):
    options = {"num_train_epochs": 3, "save_steps": step, "gradient_accumulation_steps": accumulation}
    unbroken, resumed = (trainer(packs, tmp_path / name, **options) for name in "ab")
    unbroken.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / f"a/checkpoint-{step}"))
    assert torch.equal(unbroken.model.layer.weight, resumed.model.layer.weight)


def test_the_loss_and_the_predictions_are_those_of_all_the_samples_in_order(packs, tmp_path):
    chosen, fitted = range(100, 30, -1), trainer(packs, tmp_path)
    found = fitted.predict(packtool.torch.Reader(packs / "val", 32, fields=FIELDS, indices=chosen))
    with torch.no_grad():
        expected = fitted.model(*next(iter(packtool.torch.Reader(packs / "val", 70, indices=chosen))))
    assert found.metrics["test_loss"] == pytest.approx(float(expected["loss"]), 1e-5)
    assert torch.allclose(torch.from_numpy(found.predictions), expected["logits"], atol=1e-5)


def test_the_wrong_ways_say_what_to_write(packs, tmp_path):
    with pytest.raises(packtool.PacktoolError, match=r"use packtool\.transformers\.Trainer"):
        trainer(packs, tmp_path, transformers.Trainer).train()
    with pytest.raises(packtool.PacktoolError, match="needs dicts"):
        trainer(packs, tmp_path, fields=None).train()
    with pytest.raises(packtool.PacktoolError, match="is 4, and the Reader's batch size is 32"):
        trainer(packs, tmp_path, per_device_train_batch_size=4).get_train_dataloader()
    fitted = trainer(packs, tmp_path)
    with pytest.raises(packtool.PacktoolError, match="each sample once, in order"):
        fitted.evaluate(packtool.torch.Reader(packs / "val", 32, fields=FIELDS, weights=range(101)))
    with pytest.raises(packtool.PacktoolError, match='takes the key "labels"'):
        trainer(packs, tmp_path, fields={"pixel_values": "image", "label": "label"}).train()
    fitted.model = transformers.ResNetForImageClassification(transformers.ResNetConfig(depths=[1], hidden_sizes=[8]))
    fitted.train_dataset.set_augment(packtool.augment.MixUp())
    with pytest.raises(packtool.PacktoolError, match="compute_loss_func"):
        fitted.get_train_dataloader()


def test_it_shuffles_for_training_and_not_for_scoring_by_its_own_seed(packs, tmp_path):
    def order(stage="train", seed=None, **options):
        fitted = trainer(packs, tmp_path, **options)
        fitted.train_dataset = packtool.torch.Reader(packs / "train", 32, seed=seed, fields={"index": "index"})
        loader = fitted.get_train_dataloader()
        loader = loader if stage == "train" else fitted.get_eval_dataloader(fitted.train_dataset)
        return [index for batch in loader for index in batch["index"].tolist()]

    assert order("eval") == sorted(order()) == list(range(203)) != order()
    assert order() == order(data_seed=42) == order(seed=42) != order(data_seed=1)
    assert len(order(dataloader_drop_last=True)) == 192
    with pytest.raises(packtool.PacktoolError, match="data_seed is 1"):
        order(seed=2, data_seed=1)


def test_a_data_collator_is_called_with_the_samples(packs, tmp_path):
    def collate(samples):
        images = torch.stack([sample["pixel_values"] for sample in samples])
        return {"pixel_values": images * 0, "labels": torch.tensor([sample["label"] for sample in samples])}

    fitted = trainer(packs, tmp_path, fields={"pixel_values": "image", "label": "label"}, weight_decay=0)
    fitted.data_collator = collate
    fitted.train()
    assert torch.equal(fitted.model.layer.weight, Model().layer.weight)
    assert not torch.equal(fitted.model.layer.bias, Model().layer.bias)


def test_on_several_processes_the_eval_loss_is_that_of_a_dataset(packs, tmp_path):
    torchrun(3, "-m", "tests.frameworks.trainer_program", packs, tmp_path)
    for ours, of_a_dataset in json.loads((tmp_path / "losses.json").read_text()):
        assert ours == pytest.approx(of_a_dataset, 1e-6)
