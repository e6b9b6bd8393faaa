"""The local engine. Threads share one GIL and one writer, so on many cores each few of them get a process."""

import contextlib
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import IO, Any

from packtool.errors import PacktoolError
from packtool.write.convert.shards import Progress, Task, convert_shards

THREADS_PER_PROCESS = 8
# multiprocessing would run the caller's script again, or fork its threads.
_WORKER = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from packtool.write.convert.processes import serve
serve()
"""


def run(tasks: Sequence[Task], workers: int, progress: Progress) -> None:
    rounds = math.ceil(len(tasks) / math.ceil(workers / THREADS_PER_PROCESS))
    count = math.ceil(len(tasks) / rounds) if tasks else 0
    # Each process would hold a compressed or in-memory source of its own.
    if count <= 1 or not sys.executable or any(job.source.channels or job.source.stays_in_process for job, _ in tasks):
        convert_shards(tasks, workers, progress)
        return
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with contextlib.ExitStack() as stack:
        for share in _shares(tasks, count):
            process = subprocess.Popen([sys.executable, "-c", _WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            talk = threading.Thread(target=_talk, args=(process, share, math.ceil(workers / count), messages))
            talk.start()
            stack.callback(_end, process, talk)
        while count:
            message = messages.get()
            if isinstance(message, BaseException):
                raise message
            if message is None:
                count -= 1
            else:
                progress(message)


def _shares(tasks: Sequence[Task], count: int) -> list[Sequence[Task]]:
    """Shards are dealt in turn, but in stretches where the source can only be read in order."""
    if any(job.source.part_firsts for job, _ in tasks):
        return [tasks[len(tasks) * at // count : len(tasks) * (at + 1) // count] for at in range(count)]
    return [tasks[first::count] for first in range(count)]


def _talk(
    process: "subprocess.Popen[bytes]", tasks: Sequence[Task], threads: int, messages: "queue.SimpleQueue[Any]"
) -> None:
    assert process.stdin and process.stdout
    try:
        process.stdin.write(pickle.dumps(sys.path) + pickle.dumps((tasks, threads)))
        process.stdin.flush()
        while isinstance(message := pickle.load(process.stdout), int):
            messages.put(message)
        messages.put(message)
    except (EOFError, OSError, pickle.UnpicklingError):
        status = process.wait()
        messages.put(
            PacktoolError(
                f"A worker process ended with status {status}, perhaps for lack of memory. Run the command again."
            )
        )
    except BaseException as error:
        messages.put(error)


def _end(process: "subprocess.Popen[bytes]", talk: threading.Thread) -> None:
    process.kill()
    talk.join()
    with contextlib.suppress(OSError), process:
        pass


def _exit_with_parent(pipe: IO[bytes]) -> None:
    os.read(pipe.fileno(), 1)
    os._exit(1)


def serve() -> None:
    """A worker's life. It reports counts of samples, and then None or an exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    tasks, threads = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, args=(sys.stdin.buffer,), daemon=True).start()
    try:
        convert_shards(tasks, threads, lambda count: replies.write(pickle.dumps(count)))
        replies.write(pickle.dumps(None))
    except Exception as error:
        replies.write(pickle.dumps(error))
