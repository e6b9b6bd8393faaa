"""PACK FOLDER, on two processes that are seeded apart. Each writes the seeds and the shares of its Readers."""

import itertools
import json
import os
import sys
import time
import warnings
from pathlib import Path

import torch
import torch.distributed

import packtool.torch
from examples.gloo import let_gloo_finish

pack, folder, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
found = {"seeds": [], "shares": []}


def reader(batch_size=100, kind=packtool.torch.Reader, **options):
    return kind(pack, batch_size, shuffle=True, fields="index", **options)


def note(each):
    found["shares"].append([index for (indices,) in each for index in indices.tolist()])
    found["seeds"].append(each.seed)


torch.manual_seed(rank)
found["alone"] = reader(distributed=False).seed
torch.manual_seed(rank)
built_early = reader()
torch.distributed.init_process_group("gloo")
note(built_early)
for epoch in range(3):
    if rank == 0:  # a preview, from a Reader that the other rank never builds
        list(itertools.islice(reader(), 2 + epoch))
    rebuilt = reader()
    if rank == 1 and epoch == 1:
        next(iter(rebuilt))
    torch.distributed.barrier()
    note(rebuilt)
note(reader(64, packtool.Reader))

found["capped"] = []
for epoch in range(4):
    capped = reader(10)
    found["capped"].append([index for (indices,) in itertools.islice(capped, 4) for index in indices.tolist()])
    if epoch > 1:  # as in training, where rank 0 also saves a checkpoint
        torch.distributed.barrier()
        time.sleep(1.5 * (rank == 0))

found["errors"] = []
for differing in (reader(20, seed=42 + rank), reader(21, seed=0, indices=range(rank, 900 + rank))):
    try:
        list(differing)
    except packtool.PacktoolError as error:
        found["errors"].append(str(error))
list(reader(22, seed=rank, weights=[1] * 1003))
for epoch in range(3):
    list(reader(23, seed=epoch))

packtool.read.seed.WAIT_SECONDS = 0.2
found["late"] = []
for _ in range(3):  # rank 0 comes too late for each, as after a long validation
    if rank == 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", packtool.PacktoolWarning)
            next(iter(late := reader(8)))
    torch.distributed.barrier()
    found["late"].append([index for (indices,) in (late if rank == 1 else reader(8)) for index in indices.tolist()])
if rank == 1:
    next(iter(late := reader(7)))
torch.distributed.barrier()
note(late if rank == 1 else reader(7))
(folder / f"{rank}.json").write_text(json.dumps(found))
torch.distributed.barrier()
let_gloo_finish()
torch.distributed.destroy_process_group()
