"""Foreign steps run in processes: they hold the GIL, and draw from generators that the whole process shares.

Each loop starts one for each of the Reader's `threads`. Before each sample, it seeds Python's `random`, NumPy, PyTorch,
OpenCV and every generator that the step refers to. So foreign steps repeat and resume as native ones do, unless they
count their calls or keep earlier images.

A step sees your variables as they were when the loop began, and can't use CUDA. Its exception or crash reaches the
loop. On Linux the processes are forks that share memory with the Reader. Elsewhere, and inside a daemon process, they
are new interpreters: steps go to them by cloudpickle and images by pipes, and each loop waits for their imports. A
Reader that holds a lambda can't be pickled.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import pickle
import queue
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from packtool.arrays import Bytes
from packtool.augment.foreign.function import Sample
from packtool.augment.foreign.step import Foreign
from packtool.read.stages import Borrow, Make

T = TypeVar("T")
_ROOM_BYTES, _LEAST_SHARED_BYTES, _ALIGNMENT = 64 << 20, 4096, 64  # a room's pages count only once they are used
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_Parcel = tuple[bytes, list[slice]]  # a pickle, and where its large arrays lie in a room


def _remedy(steps: Sequence[Foreign]) -> str:
    return f"Or one of {', '.join(sorted(set(map(repr, steps))))} has crashed it. To see how, call that step by itself."


def in_a_worker(function: Callable[[], T], steps: Sequence[Foreign]) -> T:
    """For trying foreign steps out, so that neither their draws nor a crash touch this process."""
    from packtool import workers  # a plain read is spared multiprocessing's import

    with workers.started(lambda tell: function(), 1, _remedy(steps), workers.can_fork()) as call:
        result: T = call()
        return result


class _Room:
    """Memory that a process and its forks share, filled from the start. What does not fit goes through the pipe."""

    def __init__(self, memory: Bytes) -> None:
        self.memory, self.used, self._address = memory, 0, memory.ctypes.data

    def borrow(self, use: object, size: int) -> Bytes:
        if size > len(self.memory) - self.used:
            return np.empty(size, np.uint8)
        start, self.used = self.used, self.used + size + -size % _ALIGNMENT
        return self.memory[start : start + size]

    def put(self, sample: Sample) -> _Parcel:
        places: list[slice] = []

        def stays_in_the_pickle(buffer: pickle.PickleBuffer) -> bool:
            values = np.frombuffer(buffer.raw(), np.uint8)
            start = values.ctypes.data - self._address
            if not 0 <= start < self.used:
                if not _LEAST_SHARED_BYTES <= len(values) <= len(self.memory) - self.used:
                    return True
                start = self.used
                self.borrow(None, len(values))[:] = values
            places.append(slice(start, start + len(values)))
            return False

        return pickle.dumps(sample, 5, buffer_callback=stays_in_the_pickle), places


def _keep_freed_memory() -> None:
    """Or glibc gives a step's temporaries back to the system, and each sample pays for their pages again."""
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_TRIM_THRESHOLD, 256 << 20)
        set_option(_M_MMAP_THRESHOLD, 32 << 20)


class _Service:
    """A worker's side. Each of its rooms has one half for each way."""

    def __init__(self, steps: Sequence[Foreign], rooms: list[Bytes]) -> None:
        self._steps, self._rooms, self._runners = steps, rooms, dict[int, Any]()

    def __call__(self, number: int, room: int, parcels: list[_Parcel], seeds: list[int], tell: object) -> Any:
        step, (given, results) = self._steps[number], map(_Room, self._rooms[room])
        if number not in self._runners:
            _keep_freed_memory()
            self._runners[number] = step.runner()
        # Copies, since a step may keep what it is given.
        samples = (
            pickle.loads(data, buffers=[given.memory[each].copy() for each in places]) for data, places in parcels
        )
        return [results.put(step.checked(each)) for each in map(self._runners[number], samples, seeds)], results.used


class ForeignWorkers:
    """A stages.Call for `count` threads at once. Its processes have the steps as they are now, and end with it."""

    def __init__(self, steps: Sequence[Foreign], count: int) -> None:
        from packtool import workers

        forks, stack = workers.can_fork(), contextlib.ExitStack()
        self._numbers, self._free = {id(step): at for at, step in enumerate(steps)}, queue.LifoQueue[int]()
        self._rooms = [
            np.frombuffer(mmap.mmap(-1, _ROOM_BYTES) if forks else b"", np.uint8).reshape(2, -1) for _ in range(count)
        ]
        for room in range(count):
            self._free.put(room)
        self.close = weakref.finalize(self, functools.partial(_close, stack, os.getpid()))
        self._call = stack.enter_context(workers.started(_Service(steps, self._rooms), count, _remedy(steps), forks))

    def __call__(self, step: Foreign, make: Make, seeds: list[int], borrow: Borrow) -> list[Sample]:
        room = self._free.get()
        try:
            given, results = _Room(self._rooms[room][0]), self._rooms[room][1]
            parcels, used = self._call(self._numbers[id(step)], room, list(map(given.put, make(given.borrow))), seeds)
            own = borrow("results", used)
            own[:] = results[:used]
        finally:
            self._free.put(room)
        return [pickle.loads(data, buffers=[own[each] for each in places]) for data, places in parcels]


def _close(stack: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # a fork has a copy, and the processes are not its own
        stack.close()
    stack.pop_all()
