"""Processes that run a function for this one. None outlives it, and one that dies is an error and not a hang."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Protocol

from packtool.errors import PacktoolError

# multiprocessing's own way to a new interpreter would run the caller's script again.
_FRESH = (
    "import os, pickle, sys; incoming = open(os.dup(0), 'rb'); sys.path[:] = pickle.load(incoming); "
    "import packtool.workers as w; w.serve_on_pipes(incoming)"
)
Tell = Callable[[Any], object]


class _Channel(Protocol):
    def send(self, message: Any, /) -> None: ...

    def recv(self) -> Any: ...


class _Pipes(NamedTuple):
    incoming: IO[bytes]
    outgoing: IO[bytes]

    def send(self, message: Any, /) -> None:
        self.outgoing.write(pickle.dumps(message))
        self.outgoing.flush()

    def recv(self) -> Any:
        return pickle.load(self.incoming)


class _WorkersTraceback(Exception):
    """Where in the worker an error was raised, as text."""


class Workers:
    """Any thread may call it. The call runs `function(*arguments, tell)` in a process that is idle."""

    def __init__(self, channels: list[_Channel], remedy: str) -> None:
        self._idle, self._remedy = queue.SimpleQueue[_Channel](), remedy
        for channel in channels:
            self._idle.put(channel)

    def __call__(self, *arguments: Any, tell: Tell = id) -> Any:
        channel = self._idle.get()
        try:
            channel.send(arguments)
            while (message := channel.recv())[0] == "told":
                tell(message[1])
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise PacktoolError(f"A worker process has ended, perhaps for lack of memory. {self._remedy}") from None
        finally:
            self._idle.put(channel)
        if message[0] == "failed":
            raise message[1] from _WorkersTraceback(message[2])
        return message[1]


def can_fork() -> bool:
    """multiprocessing allows a daemon no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


@contextlib.contextmanager
def started(function: Callable[..., Any], count: int, remedy: str, inherits: bool = False) -> Iterator[Workers]:
    """Each is a new interpreter, so cloudpickle must take `function`. Where it `inherits`, it is a fork instead: the
    function must then need no lock that a thread may hold.
    """
    with contextlib.ExitStack() as stack:
        channels: list[_Channel] = []
        for _ in range(count):
            channels.append(_inheriting(function, channels, stack) if inherits else _fresh(function, stack))
        yield Workers(channels, remedy)


def _inheriting(function: Callable[..., Any], earlier: list[_Channel], stack: contextlib.ExitStack) -> _Channel:
    context: Any = multiprocessing.get_context("fork")
    near, far = context.Pipe()
    process = context.Process(
        target=_serve_as_a_child, args=(function, far, [*earlier, stack.enter_context(near)]), daemon=True
    )
    with far:
        process.start()
    stack.callback(process.join)
    stack.callback(process.kill)
    channel: _Channel = near
    return channel


def _fresh(function: Callable[..., Any], stack: contextlib.ExitStack) -> _Channel:
    import cloudpickle

    pickled = cloudpickle.dumps(function)
    process = subprocess.Popen([sys.executable, "-c", _FRESH], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stack.callback(_end, process)
    assert process.stdin and process.stdout
    channel = _Pipes(process.stdout, process.stdin)
    with contextlib.suppress(OSError):  # its first call tells that it has ended
        channel.send(sys.path)
        channel.send(pickled)
    return channel


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with contextlib.suppress(OSError), process:
        pass


def _serve_as_a_child(function: Callable[..., Any], channel: _Channel, parents_ends: list[Any]) -> None:
    """It ends with its parent, whose ends of the pipes it must therefore not hold."""
    for each in parents_ends:
        each.close()
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()  # or every process would make the same random draws. Python's own module does this itself
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    gc.freeze()  # or a collection would go through all of the parent's objects, and copy their pages
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    _serve(function, channel.send, channel.recv)


def _end_with_the_parent() -> None:
    """Even in a call that never returns."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def serve_on_pipes(incoming: IO[bytes]) -> None:
    """A call may take minutes, so a thread waits for the next one, and ends the process when its parent has gone."""
    channel, calls = _Pipes(incoming, os.fdopen(os.dup(1), "wb")), queue.SimpleQueue[Any]()
    os.dup2(2, 1)
    with open(os.devnull) as nothing:  # on Windows, loading a library may wait for as long as a thread reads stdin
        os.dup2(nothing.fileno(), 0)
    function = pickle.loads(channel.recv())

    def listen() -> None:
        try:
            while True:
                calls.put(channel.recv())
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    _serve(function, channel.send, calls.get)


def _serve(function: Callable[..., Any], send: Callable[[Any], None], next_call: Callable[[], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The cores are shared out already, and a library's threads don't survive a fork.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            arguments = next_call()
            try:
                reply: tuple[object, ...] = "done", function(*arguments, lambda news: send(("told", news)))
            except Exception as error:
                reply = "failed", _sendable(error), "\n" + traceback.format_exc()
            send(reply)


def _sendable(error: Exception) -> Exception:
    """Not every exception can be made again from its pickle."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return PacktoolError(f"{type(error).__name__}: {error}")
    return error
