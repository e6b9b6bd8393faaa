"""Starts and ends a run on several processes, with PyTorch's gloo backend."""

import os
import time


def shared_among_ranks(net):
    """The network itself, unless torchrun has started several processes."""
    import torch

    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return net
    torch.distributed.init_process_group("gloo")
    return torch.nn.parallel.DistributedDataParallel(net)


def leave_the_group() -> None:
    import torch

    if torch.distributed.is_initialized():
        let_gloo_finish()
        torch.distributed.destroy_process_group()


def let_gloo_finish() -> None:
    """Call this after the last exchange between processes, before the program ends, with or without packtool.

    A thread of gloo's frees that exchange's tensors a moment later, and needs the interpreter lock to do so. If Python
    is exiting by then, the process aborts with "terminate called without an active exception". The thread outlives
    `destroy_process_group` while anything refers to the group, and a barrier only makes the abort rarer.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        time.sleep(0.5)
