"""Calls a user's `dataset[index]` in processes of its own, as a DataLoader does: few datasets are safe for threads."""

import contextlib
import multiprocessing
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from packtool.errors import PacktoolError


class Loaders:
    """Outside `started`, and in a pickled copy, it calls `load` in the caller's process, one thread at a time."""

    def __init__(self, load: Callable[..., Any]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._idle: queue.SimpleQueue[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaders, (self._load,)

    @contextlib.contextmanager
    def started(self, count: int) -> Iterator[None]:
        """Call it before any thread is started or any lock is taken, since the processes are forked on Linux."""
        if count <= 1 or multiprocessing.current_process().daemon:
            yield
            return
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
        with contextlib.ExitStack() as stack:
            self._idle, ours = queue.SimpleQueue(), []
            stack.callback(setattr, self, "_idle", None)
            for _ in range(count):
                near, far = context.Pipe()
                ours.append(stack.enter_context(near))
                process = context.Process(target=_serve, args=(self._load, far, ours), daemon=True)
                with far:
                    process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
                self._idle.put(near)
            yield

    def __call__(self, *arguments: Any) -> Any:
        if (idle := self._idle) is None:
            with self._lock:
                return self._load(*arguments)
        connection = idle.get()
        try:
            connection.send(arguments)
            result = connection.recv()
        except (EOFError, OSError):
            raise PacktoolError(
                "A process that reads the dataset has ended, perhaps for lack of memory. Run the call again. With "
                "workers=1, the dataset is read in this process."
            ) from None
        finally:
            idle.put(connection)
        if isinstance(result, PacktoolError):
            raise result
        return result


def _serve(load: Callable[..., Any], connection: Connection, parents_ends: list[Connection]) -> None:
    """It ends with its parent, whose end of the pipe it must therefore not hold."""
    for each in parents_ends:
        each.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    np.random.seed()  # or every process would make the same random draws. Python's own module does this itself
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            arguments = connection.recv()
            try:
                result = load(*arguments)
            except PacktoolError as error:
                result = error
            connection.send(result)
