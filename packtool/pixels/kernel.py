"""The kernel's front door. It picks the fastest path that this machine has; without C, that is twin.py."""

import functools
import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from packtool.errors import DamagedSampleError, OptionError, PacktoolError, warn
from packtool.pixels import Array
from packtool.pixels.canvas import OutputFormat, Size

if TYPE_CHECKING:
    from packtool.stores import Store

try:
    from packtool.pixels import _native as native
except ImportError:
    from packtool.pixels import native_in_python as native  # type: ignore[no-redef]

PATHS = ("numpy", *native.paths())
_this_thread = threading.local()


class Buffers:
    """Arrays in which samples lie, each with the store that encoded them, or with None for plain pixels."""

    def __init__(self, arrays_and_stores: Iterable[tuple[Array, "Store | None"]]) -> None:
        self.each = tuple(arrays_and_stores)
        decoders = {store: store.native_decoder() for store in {store for _, store in self.each if store}}
        self.is_decoded_in_python = None in decoders.values()
        self.for_native = native.buffers(tuple((each, decoders[store] if store else None) for each, store in self.each))

    def release(self) -> None:
        del self.each, self.for_native


class View(NamedTuple):
    """One picture of each sample. Its canvases fill the arrays of `outputs`, one after another."""

    placements: Array  # a Placement.table(): a row for each sample, or one for all
    size: Size  # of every canvas, or (0, 0) for the size of each placed image
    outputs: tuple[Array, ...]


@functools.cache
def chosen_path() -> str:
    """The path in use: the fastest, unless PACKTOOL_KERNEL names another."""
    path = os.environ.get("PACKTOOL_KERNEL") or PATHS[-1]
    if path not in PATHS:
        raise OptionError(f"PACKTOOL_KERNEL is {path!r}, but this machine has only {', '.join(PATHS)}.")
    if len(PATHS) == 1:
        warn(
            "packtool's C kernel was not built, so its NumPy twin and Pillow run, many times slower. "
            "Install a C compiler and the Python headers, then install packtool again."
        )
    return path


def run(function: Any, path: str, *arguments: Any) -> None:
    """One of C's tasks, with this thread's scratch memory."""
    # It is taken away meanwhile, since a Python step may call the kernel while its own tile lies there.
    scratch = vars(_this_thread).pop("scratch", None) or native.scratch()
    damage = function(PATHS.index(path) - 1, scratch, *arguments)
    _this_thread.scratch = scratch
    if damage:
        raise DamagedSampleError(*damage)


def render(buffers: Buffers, locations: Array, views: tuple[Any, ...], format: OutputFormat, path: str = "") -> None:
    """Decode each sample once, and draw it for each view. `locations` has int64 rows of (buffer, first byte, bytes)."""
    path = path or chosen_path()
    try:
        if path == "numpy" or buffers.is_decoded_in_python:
            from packtool.pixels import single, twin

            draw_one = twin.draw if path == "numpy" else functools.partial(single.draw, path=path)
            twin.run_task(buffers.each, locations, views, format, draw_one)
        else:
            run(native.render, path, buffers.for_native, locations, views, format.for_native)
    except ValueError as error:
        raise PacktoolError(f"The kernel refused its input: {error}.") from None
