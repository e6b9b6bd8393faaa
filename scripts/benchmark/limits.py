"""What no loader can beat on this machine: writing the batch, and decoding the JPEGs."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from scripts.benchmark.setting import BATCH, IMAGES, SIDE, THREADS, medians, originals

_BUFFERS = 5  # as many as a Reader has in use


def filler(dtype: str) -> Callable[[], None]:
    """An epoch of memset, into reused buffers."""
    buffers = [np.ones(BATCH * 3 * SIDE * SIDE, dtype).view(np.uint8) for _ in range(_BUFFERS)]

    def epoch() -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda step: buffers[step % _BUFFERS].fill(step), range(IMAGES // BATCH)))

    return epoch


def decoders(count: int) -> dict[str, Callable[[], None]]:
    """Each decodes this many of the originals, from memory. libturbojpeg gets a reused buffer."""
    import cv2
    from turbojpeg import TurboJPEG

    read, turbo, local = functools.cache(lambda file: file.read_bytes()), TurboJPEG(), threading.local()
    files = [read(file) for file in originals()[:count]]

    def by_turbo(data: bytes) -> None:
        width, height = turbo.decode_header(data)[:2]
        if getattr(local, "size", 0) < width * height * 3:
            local.size, local.memory = width * height * 3, np.empty(width * height * 3, np.uint8)
        turbo.decode(data, pixel_format=0, dst=local.memory[: width * height * 3].reshape(height, width, 3))

    def by_opencv(data: bytes) -> None:
        cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)

    def run(decode: Callable[[bytes], None]) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda first: [decode(data) for data in files[first : first + 20]], range(0, count, 20)))

    return {"turbojpeg": functools.partial(run, by_turbo), "opencv": functools.partial(run, by_opencv)}


def measure() -> dict[str, float]:
    """Images a second."""
    fills = medians(7, fill32=filler("float32"), fill16=filler("float16"), fill8=filler("uint8"))
    return {name: IMAGES / seconds for name, seconds in fills.items()} | {
        "decode": 2000 / min(medians(3, **decoders(2000)).values())
    }
