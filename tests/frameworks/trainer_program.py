"""PACKS FOLDER, on several processes: the first writes the eval_loss of Readers, and of the same as datasets."""

import json
import sys
from pathlib import Path

import transformers

import packtool.transformers
from examples.gloo import let_gloo_finish
from tests.frameworks.test_transformers import FIELDS, Model

packs, folder = map(Path, sys.argv[1:])
arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to="none", disable_tqdm=True)
trainer, losses = packtool.transformers.Trainer(Model(), arguments), []
for count in (101, 77, 5):
    (batch,) = packtool.torch.Reader(packs / "val", count, fields=FIELDS, indices=range(count))
    samples = [{key: values[at] for key, values in batch.items()} for at in range(count)]
    reader = packtool.torch.Reader(packs / "val", 8, fields=FIELDS, indices=range(count))
    losses.append([trainer.evaluate(each)["eval_loss"] for each in (reader, samples)])
if trainer.is_world_process_zero():
    (folder / "losses.json").write_text(json.dumps(losses))
let_gloo_finish()
trainer.accelerator.end_training()
