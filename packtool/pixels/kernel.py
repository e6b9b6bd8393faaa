"""The kernel's front door. It picks the fastest path that this machine has."""

import functools
import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from packtool.errors import BadImage, DamagedSampleError, OptionError, PacktoolError
from packtool.pixels import Array
from packtool.pixels import _native as native
from packtool.pixels.canvas import OutputFormat, Size

if TYPE_CHECKING:
    from packtool.stores import Store

PATHS = native.paths()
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
    return path


def run(function: Any, path: str, *arguments: Any) -> None:
    """One of C's tasks, with this thread's scratch memory."""
    # It is taken away meanwhile, since a Python step may call the kernel while its own tile lies there.
    scratch = vars(_this_thread).pop("scratch", None) or native.scratch()
    damage = function(PATHS.index(path), scratch, *arguments)
    _this_thread.scratch = scratch
    if damage:
        raise DamagedSampleError(*damage)


def render(buffers: Buffers, locations: Array, views: tuple[Any, ...], format: OutputFormat, path: str = "") -> None:
    """Decode each sample once, and draw it for each view. `locations` has int64 rows of (buffer, first byte, bytes)."""
    try:
        if buffers.is_decoded_in_python:
            buffers, locations = _decoded(buffers, locations, views[0][0], format)
        run(native.render, path or chosen_path(), buffers.for_native, locations, views, format.for_native)
    except ValueError as error:
        raise PacktoolError(f"The kernel refused its input: {error}.") from None


def _decoded(buffers: Buffers, locations: Array, placements: Array, format: OutputFormat) -> tuple[Buffers, Array]:
    """The samples as plain pixels, for a store that C can't decode here, as JPEG is without libturbojpeg."""
    images, sizes = [], np.broadcast_to(placements[:, :2], (len(locations), 2)).tolist()
    for row, ((number, start, length), (height, width)) in enumerate(zip(locations.tolist(), sizes, strict=True)):
        if not 0 <= number < len(buffers.each) or not 0 <= start <= start + length <= buffers.each[number][0].nbytes:
            raise ValueError("an image lies outside its source")
        array, store = buffers.each[number]
        data = array.reshape(-1).view(np.uint8)[start : start + length]
        try:  # a decoder uses its memory again, hence the copy
            images.append(store.decode(data, (height, width, format.channels), "uint8").copy() if store else data)
        except BadImage as error:
            raise DamagedSampleError(row, str(error)) from None
    plain = np.array([(at, 0, image.nbytes) for at, image in enumerate(images)], np.int64)
    return Buffers((image, None) for image in images), plain
