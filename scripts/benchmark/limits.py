"""What no loader can beat on this machine: writing the batch, and decoding the JPEGs."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.setting import BATCH, IMAGES, SIDE, THREADS, drain, medians, originals

_BUFFERS = 5  # as many as a Reader has in use


def filler(
    dtype: str, shape: tuple[int, ...] = (BATCH, 3, SIDE, SIDE), batches: int = IMAGES // BATCH
) -> Callable[[], None]:
    """So many batches of memset, into reused buffers."""
    buffers = [np.ones(shape, dtype).view(np.uint8) for _ in range(_BUFFERS)]
    return on_threads(lambda step: buffers[step % _BUFFERS].fill(step % 256), range(batches))


def decoders_of(files: list[Path]) -> dict[str, Callable[[int], None]]:
    """Each decodes one of these JPEGs, from memory. libturbojpeg gets a reused buffer."""
    import cv2
    from turbojpeg import TurboJPEG

    read, turbo, local = functools.cache(lambda file: file.read_bytes()), TurboJPEG(), threading.local()
    contents = list(map(read, files))

    def by_turbo(number: int) -> None:
        width, height = turbo.decode_header(data := contents[number])[:2]
        if getattr(local, "size", 0) < width * height * 3:
            local.size, local.memory = width * height * 3, np.empty(width * height * 3, np.uint8)
        turbo.decode(data, pixel_format=0, dst=local.memory[: width * height * 3].reshape(height, width, 3))

    def by_opencv(number: int) -> None:
        cv2.imdecode(np.frombuffer(contents[number], np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)

    return {"turbojpeg": by_turbo, "opencv": by_opencv}


def on_threads(call: Callable[[Any], object], items: Sequence[Any]) -> Callable[[], None]:
    def run() -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda first: drain(map(call, items[first::THREADS])), range(THREADS)))

    return run


def decoders(files: list[Path]) -> dict[str, Callable[[], None]]:
    """Each decodes them all."""
    return {name: on_threads(decode, range(len(files))) for name, decode in decoders_of(files).items()}


def measure() -> dict[str, float]:
    """Images a second."""
    fills = medians(7, fill32=filler("float32"), fill16=filler("float16"), fill8=filler("uint8"))
    return {name: IMAGES / seconds for name, seconds in fills.items()} | {
        "decode": 2000 / min(medians(3, **decoders(originals()[:2000])).values())
    }
