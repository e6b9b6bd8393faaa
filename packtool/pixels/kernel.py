"""The kernel's front door: picks the fastest path that this machine has, and reports what the path refuses."""

import functools
import os
from typing import Any

import numpy as np

from packtool.errors import OptionError, PacktoolError, warn
from packtool.pixels import twin
from packtool.pixels.arrays import Array
from packtool.pixels.canvas import DTYPES, Style
from packtool.pixels.geometry import Placement, Size

try:
    from packtool.pixels import _native
except ImportError:
    PATHS: tuple[str, ...] = ("numpy",)
else:
    PATHS = ("numpy", *_native.paths())

_TYPE_CODES = {name: code for code, name in enumerate(DTYPES)}
_ZERO = np.zeros(1, np.int64)


@functools.cache
def chosen_path() -> str:
    """The path in use: the fastest, unless PACKTOOL_KERNEL names another."""
    path = os.environ.get("PACKTOOL_KERNEL") or PATHS[-1]
    if path not in PATHS:
        raise OptionError(f"PACKTOOL_KERNEL is {path!r}, but this machine has only {', '.join(PATHS)}.")
    if len(PATHS) == 1:
        warn(
            "packtool's C kernel was not built, so its NumPy twin runs: the same pixels, many times slower. "
            "Install a C compiler and the Python headers, then install packtool again."
        )
    return path


def render(
    sources: tuple[Any, ...],
    numbers: Array,
    offsets: Array,
    placements: Array,
    out: Array,
    style: Style,
    path: str | None = None,
) -> None:
    """Draw on each out[i] the image that starts offsets[i] values into sources[numbers[i]].

    `placements` is a `Placement.table()`: a row for each image, or one for all. Integer arrays are int64.
    """
    path = path or chosen_path()
    try:
        if path == "numpy":
            twin.render(sources, numbers, offsets, placements, out, style)
            return
        if style.planar:
            _, channels, height, width = out.shape
        else:
            _, height, width, channels = out.shape
        _native.render(
            PATHS.index(path) - 1, sources, numbers, offsets, placements, out, style.levels,
            _TYPE_CODES[style.source_dtype], _TYPE_CODES[style.dtype], channels, height, width,
            style.planar, style.bicubic, style.clip, style.stream,
        )  # fmt: skip
    except ValueError as error:
        raise PacktoolError(f"The kernel refused its input: {error}.") from None


def draw(image: Array, placement: Placement, size: Size, style: Style, path: str | None = None) -> Array:
    """`render` for one H x W x C image, onto a new canvas."""
    out = np.empty((1, *style.shape(*size)), DTYPES[style.dtype])
    render((np.ascontiguousarray(image),), _ZERO, _ZERO, np.array([placement], np.int64), out, style, path)
    canvas: Array = out[0]
    return canvas


def read_ahead(sources: tuple[Any, ...], ranges: Array) -> None:
    """Have the system start reading rows of (source number, first byte, bytes) of mapped files. The twin can't."""
    if len(PATHS) > 1:
        try:
            _native.read_ahead(sources, ranges)
        except ValueError as error:
            raise PacktoolError(f"The kernel refused its input: {error}.") from None
