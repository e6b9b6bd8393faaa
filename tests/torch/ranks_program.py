"""What each of torchrun's processes runs: PACK FOLDER STEP. At STEP it saves its state and is killed."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed

import packtool.torch
from examples.gloo import let_gloo_finish

pack, folder, last_step = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
reader = packtool.torch.Reader(pack, 16, shuffle=True, fields=["image", "index"])
torch.distributed.init_process_group("gloo")
if (folder / "state.json").exists():
    reader.load_state_dict(json.loads((folder / "state.json").read_text()))
with (folder / f"{torch.distributed.get_world_size()}-{torch.distributed.get_rank()}.txt").open(
    "w", buffering=1
) as log:
    for step, (images, indices) in enumerate(reader, 1):
        torch.distributed.all_reduce(images.sum())  # it would hang if the ranks' steps differed
        print(*indices.tolist(), file=log)
        if step == last_step:
            if torch.distributed.get_rank() == 0:
                (folder / "state.json").write_text(json.dumps(reader.state_dict()))
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
assert "/dev/shm" not in Path("/proc/self/maps").read_text()
let_gloo_finish()
torch.distributed.destroy_process_group()
