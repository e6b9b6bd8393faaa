"""Jobs that threads share in parts, and draw without the GIL."""

import sys
import threading
import time
import weakref

import numpy as np
import pytest

from packtool import kernel
from packtool.errors import BadImage, DamagedSampleError, PacktoolError
from packtool.kernel.canvas import OutputFormat, whole
from packtool.kernel.program import placing
from packtool.read.threads import ThreadPool
from packtool.stores import Store
from tests.making import noise

IMAGES = np.stack([noise(seed) for seed in range(30)])


def drawing(store=None, images=IMAGES):
    locations = np.array([(0, at * IMAGES[0].nbytes, IMAGES[0].nbytes) for at in range(len(IMAGES))])
    view = kernel.View(placing(whole(12, 16).table(), 12, 16), (12, 16), ())
    format = OutputFormat(np.zeros((2, 3), np.float32))
    return kernel.Drawing(kernel.Buffers([(images, store)]), locations, [view], format)


class InPython(Store):
    def __init__(self, before_each):
        self._before_each = before_each

    def decode(self, data, shape, dtype):
        self._before_each(next(at for at, image in enumerate(IMAGES) if image.tobytes() == data.tobytes()))
        return data


@pytest.mark.parametrize(("threads", "parts"), [(1, 1), (3, 7), (2, 100), (0, 4)])
def test_the_parts_of_many_jobs_fill_their_outputs(threads, parts):
    pool, outputs = ThreadPool(threads), np.zeros((50, *IMAGES.shape), np.uint8)
    jobs = [drawing().start(((out[:11], out[11:]),), pool.inbox, parts) for out in outputs]
    for job in jobs:
        pool.wait(job, helps=not threads)
    assert (outputs == IMAGES).all()


def test_jobs_are_drawn_while_another_thread_keeps_the_gil():
    pool, outputs, interval = ThreadPool(2), np.zeros((20, *IMAGES.shape), np.uint8), sys.getswitchinterval()
    time.sleep(0.3)  # the threads need it once, to begin
    sys.setswitchinterval(1000)
    try:
        ready, deadline = drawing(), time.monotonic() + 60
        jobs = [ready.start(((out,),), pool.inbox, 3) for out in outputs]
        while outputs.tobytes() != IMAGES.tobytes() * len(jobs):  # nothing here lets go of it
            assert time.monotonic() < deadline
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(("kind", "raised"), [(BadImage, DamagedSampleError), (KeyError, KeyError)])
def test_the_first_samples_fault_is_raised_though_a_later_one_is_found_sooner(kind, raised):
    is_later_found = threading.Event()

    def fail(number):
        if number == 25:
            is_later_found.set()
        if number == 25 or (number == 3 and is_later_found.wait(30)):
            raise kind(f"number {number}")

    pool = ThreadPool(2)
    with pytest.raises(raised, match="number 3"):
        pool.wait(drawing(InPython(fail)).start(((np.empty_like(IMAGES),),), pool.inbox, 2), helps=False)


def test_a_refused_job_writes_nothing():
    pool, out = ThreadPool(2), np.zeros_like(IMAGES)
    with pytest.raises(PacktoolError, match="outside its source"):
        pool.wait(drawing(images=IMAGES[:29]).start(((out,),), pool.inbox, 5), helps=True)
    assert not out.any()


def test_a_dropped_job_begins_no_other_part_and_keeps_its_memory_until_the_running_one_ends():
    has_begun, may_go_on, drawn = threading.Event(), threading.Event(), []
    store = InPython(lambda number: (drawn.append(number), has_begun.set(), may_go_on.wait(30)))
    pool, out = ThreadPool(1), np.empty_like(IMAGES)
    job, memory = drawing(store).start(((out,),), pool.inbox, 3), weakref.ref(out)
    assert has_begun.wait(30)
    del job, out
    assert memory() is not None
    may_go_on.set()
    pool.wait(drawing().start(((np.empty_like(IMAGES),),), pool.inbox, 1), helps=False)
    assert memory() is None and drawn == list(range(10))
