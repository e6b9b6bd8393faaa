"""PACK PORT RANK, on two processes that nothing keeps in step. Rank 0 holds the store, and ends first."""

import os
import sys

import torch.distributed

import packtool

pack, port, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
batches = iter(packtool.Reader(pack, 10, shuffle=True, fields="index"))
count = len(next(batches)[0])
torch.distributed.barrier()
sys.stdin.readline()  # until rank 0 has ended
count += sum(len(indices) for (indices,) in batches)
print(count, sum(len(indices) for (indices,) in packtool.Reader(pack, 7, distributed=True, fields="index")))
try:
    next(iter(packtool.Reader(pack, 9, shuffle=True)))
except packtool.PacktoolError as error:
    print(error)
sys.stdout.flush()
os._exit(0)
