"""PACKS FOLDER, on four processes: two copies of a model, each shared by two. Each process writes what it is given."""

import json
import os
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.distributed.device_mesh import init_device_mesh

import packtool.accelerate
from examples.gloo import let_gloo_finish

packs, folder = map(Path, sys.argv[1:])
torch.manual_seed(rank := int(os.environ["RANK"]))
accelerator = Accelerator(cpu=True)
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp_replicate", "tp"))
accelerator.state.device_mesh = mesh  # as a ParallelismConfig leaves it, which Accelerate refuses without GPUs


def given(wrap=lambda reader: reader, **options):
    reader = packtool.torch.Reader(packs / "val", 8, shuffle=True, flip=True, fields=["image", "index"], **options)
    images, indices = map(torch.cat, zip(*wrap(reader), strict=True))
    return {"indices": indices.tolist(), "corners": images[:, 0, 0, 0].tolist()}


found = {
    "argument": given(device_mesh=mesh),
    "accelerate": given(lambda reader: packtool.accelerate.prepare(accelerator, reader)),
}
(folder / f"{rank}.json").write_text(json.dumps(found))
accelerator.wait_for_everyone()
let_gloo_finish()
accelerator.end_training()
