"""PACKS FOLDER, on three processes: each way to use a Reader under Accelerate. The first writes what came of them."""

import json
import os
import sys
from pathlib import Path

import torch
from accelerate import Accelerator, skip_first_batches
from torch.utils.data import DataLoader

import packtool.accelerate
from examples.gloo import let_gloo_finish

packs, folder = map(Path, sys.argv[1:])
torch.manual_seed(int(os.environ["RANK"]))
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=100)


with packtool.Writer(shaped := folder / f"shaped-{os.environ['RANK']}") as writer:
    for index in range(101):
        writer.add(torch.zeros(8 + index % 11, 12, 3, dtype=torch.uint8).numpy())


def reader(batch_size=8, **options):
    return packtool.torch.Reader(packs / "val", batch_size, fields="index", **options)


def prepared(each):
    return packtool.accelerate.prepare(accelerator, each)


def gathered(loader):
    return torch.cat([accelerator.gather_for_metrics(indices) for (indices,) in loader]).tolist()


def syncs():
    found = []
    for _ in prepared(reader(shuffle=True)):
        with accelerator.accumulate():
            found.append(accelerator.sync_gradients)
    return found


def resumed():
    loader, taken = prepared(reader(shuffle=True)), []
    for (indices,) in loader:
        taken += indices.tolist()
        if len(taken) == 16:
            accelerator.save_state(folder / "saved")
            break
    accelerator.wait_for_everyone()
    list(loader)
    accelerator.load_state(folder / "saved")
    return sorted(accelerator.gather_for_metrics(taken + [index for (batch,) in loader for index in batch.tolist()]))


def last_rate(loader):
    """Of a schedule that falls to 0 over three epochs, by their length before `prepare`."""
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], 1.0)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, 3 * len(loader))
    optimizer, scheduler, loader = packtool.accelerate.prepare(accelerator, optimizer, scheduler, loader)
    accelerator.sync_gradients = True
    for _ in range(2):
        for _ in loader:
            optimizer.step()
            scheduler.step()
    return scheduler.get_last_lr()[0]


def in_buckets():
    loader = prepared(packtool.torch.Reader(shaped, 8, shuffle=True, buckets=packtool.Buckets(256, 4), fields="index"))
    return sorted(gathered(loader))


def together():
    members = [{"path": packs / "val", "indices": [0, 1]}, packs / "val"]
    loader = prepared(packtool.torch.Reader(members, 8, together=True, shuffle=True, fields="index"))
    return sorted(torch.cat([accelerator.gather_for_metrics(indices) for _, (indices,) in loader]).tolist())


def passed_by():
    len(train := reader(shuffle=True))  # as for a scheduler
    return [indices.tolist() for (indices,) in accelerator.prepare(train)]


WAYS = {
    "prepared": lambda: gathered(prepared(reader())),
    "prepared, few": lambda: gathered(prepared(reader(indices=[7, 5]))),
    "prepared, by ones": lambda: gathered(prepared(reader(1))),
    "syncs": syncs,
    "in buckets": in_buckets,
    "together": together,
    "sampled": lambda: gathered(prepared(reader(None, batch_sampler=[[5], [1, 2, 3], [4, 4], [9, 8], [7], [6]]))),
    "resumed": resumed,
    "bare, sums": lambda: sum(
        int(accelerator.gather_for_metrics(each.sum()).sum()) for (each,) in reader(shuffle=True)
    ),
    "passed by": passed_by,
    # After an error inside one of its loaders, Accelerate takes that loader to be running still.
    "skipped": lambda: list(skip_first_batches(prepared(reader(shuffle=True)), 2)),
    "in a DataLoader": lambda: gathered(accelerator.prepare(DataLoader(reader(shuffle=True), batch_size=None))),
    "batched again": lambda: gathered(accelerator.prepare(DataLoader(reader(), batch_size=2))),
    "unshared in a DataLoader": lambda: gathered(accelerator.prepare(DataLoader(reader(), batch_size=None))),
    "bare": lambda: gathered(reader()),
    "bare, uneven": lambda: gathered(reader(distributed=True)),
    "shuffled, uneven": lambda: sorted(gathered(prepared(reader(shuffle=True)))),
    "shuffled, by ones": lambda: sorted(set(gathered(prepared(reader(1, shuffle=True))))),
    "scheduler": lambda: [last_rate(reader(shuffle=True)), last_rate(DataLoader(range(101), 8, shuffle=True))],
    "bare, even": lambda: sorted(gathered(reader(distributed=True, indices=range(99)))),
    "bare, parts": lambda: sorted(gathered(reader(indices=range(accelerator.process_index, 99, 3)))),
}
found = {}
for name, way in WAYS.items():
    try:
        found[name] = way()
    except packtool.PacktoolError as error:
        found[name] = str(error)
if accelerator.is_main_process:
    (folder / "found.json").write_text(json.dumps(found))
let_gloo_finish()
accelerator.end_training()
