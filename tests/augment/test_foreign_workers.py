"""The processes of foreign steps: they work at once, a crash is an error, and none outlives its Reader."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from packtool import PacktoolError, Reader, augment
from tests.augment.making import PLAIN, pack_of
from tests.making import heed_ctrl_c, python
from tests.systems import linux_only


def its_process(image, rng):
    return np.resize(np.array([os.getpid()], np.int32).view(np.uint8), image.shape)


def processes_of(batch):
    return set(batch[0].reshape(len(batch[0]), -1)[:, :4].copy().view(np.int32).ravel().tolist())


def is_running(process):
    try:
        with open(f"/proc/{process}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] not in ("Z", "X")
    except (FileNotFoundError, ProcessLookupError):  # it may end between the opening and the reading
        return False


def have_ended(processes):
    deadline = time.monotonic() + 20
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not any(map(is_running, processes))


@linux_only("a fork")
def test_each_thread_has_a_process_and_they_work_at_once(squares):
    barrier, is_tried = multiprocessing.get_context("fork").Barrier(3), [True]

    def meet(image, rng):
        if not is_tried[0]:
            barrier.wait(60)
        return its_process(image, rng)

    reader = Reader(squares[1], 6, indices=range(12), augment=meet, threads=3, prefetch=1, **PLAIN)
    is_tried[0] = False
    assert len(set.union(*map(processes_of, reader)) - {os.getpid()}) == 3


@pytest.mark.parametrize("end", ["whole loop", "break", "close", "drop"])
@linux_only("/proc")
def test_no_process_outlives_its_loop_or_its_reader(squares, end):
    reader = Reader(squares[1], 4, augment=its_process, threads=2, **PLAIN)
    batches = iter(reader)
    processes = processes_of(next(batches))
    assert all(map(is_running, processes))
    if end == "whole loop":
        list(batches)
    elif end == "close":
        reader.close()
    else:
        del batches
        reader = reader if end == "break" else None
        gc.collect()
    assert have_ended(processes)


STUCK = """
import os, sys, time, packtool
def stuck(image, rng):
    if is_looping:
        print(os.getpid(), flush=True)
        time.sleep(600)
    return image
is_looping = False
reader = packtool.Reader(sys.argv[1], 4, augment=stuck, threads=1)
is_looping = True
list(reader)"""


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
@linux_only("/proc")
def test_a_step_that_never_returns_ends_with_its_program(squares, name):
    with subprocess.Popen(
        [sys.executable, "-c", STUCK, squares[1]],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=heed_ctrl_c,
    ) as program:
        worker = int(program.stdout.readline())
        program.send_signal(signal.Signals[name])
        program.wait(60)
    assert have_ended([worker])


class NeedsTwo(Exception):
    def __init__(self, one, other):
        super().__init__(f"{one} and {other}")


def fail(image):
    raise NeedsTwo("this", "that")


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    ("crash", "kind", "message"),
    [
        (lambda image: os.kill(os.getpid(), signal.SIGTERM), PacktoolError, r"has ended.*Python\(step\) has crashed"),
        (lambda image: sys.exit(3), PacktoolError, "has ended"), (fail, PacktoolError, "NeedsTwo: this and that"),
        (lambda image: image[99], IndexError, "index 99"),
    ],
)  # fmt: skip
def test_a_crash_or_an_error_reaches_the_caller(squares, crash, kind, message, is_late):
    images, pack = squares

    def step(image, rng):
        return crash(image) if not is_late or np.array_equal(image, images[52]) else image

    with pytest.raises(kind, match=message) as caught:
        list(Reader(pack, 4, augment=step))
    assert kind is PacktoolError or "in step" in str(caught.value.__cause__)


def test_an_image_that_is_larger_than_the_shared_memory_goes_through_the_pipe(out):
    image = np.resize(np.arange(251, dtype=np.uint8), (3500, 3500, 3))
    ((found, _),) = Reader(pack_of([image], out), 1, augment=augment.Python(lambda image, rng: ~image), **PLAIN)
    assert np.array_equal(found[0], ~image)


IN_A_DAEMON = """
import multiprocessing, sys, packtool
def read(offset):
    batches = packtool.Reader(sys.argv[1], 53, augment=lambda image, rng: image * 0 + offset, dtype="uint8")
    print(*{int(value) for images, _ in batches for value in images.ravel()})
process = multiprocessing.get_context("fork").Process(target=read, args=[7], daemon=True)
process.start(), process.join()"""


@linux_only("a fork")
def test_where_no_fork_is_allowed_a_closure_goes_to_a_new_interpreter(squares):
    """As on macOS and Windows."""
    assert python("-c", IN_A_DAEMON, squares[1]).stdout == "7\n"
