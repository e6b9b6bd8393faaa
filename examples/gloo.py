"""Avoids a race in PyTorch's gloo backend. It happens with or without packtool."""

import os
import time


def let_gloo_finish() -> None:
    """Call this after the last exchange between processes, before the program ends.

    A thread of gloo's frees that exchange's tensors a moment later, and needs the interpreter lock to do so. If Python
    is exiting by then, the process aborts with "terminate called without an active exception". The thread outlives
    `destroy_process_group` while anything refers to the group, and a barrier only makes the abort rarer.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        time.sleep(0.5)
