"""The C kernel's Python face. It runs programs on stored images, by the fastest path that this machine has."""

import functools
import os
import statistics
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from packtool.arrays import Array, Bytes, Floats, Integers, Records
from packtool.errors import BadImage, DamagedSampleError, OptionError, PacktoolError
from packtool.kernel import _native as native
from packtool.kernel import called
from packtool.kernel.canvas import DTYPES, OutputFormat, Placement, Size
from packtool.kernel.program import BILINEAR, NOISE_VALUES, Program, placing

if TYPE_CHECKING:
    from packtool.stores import Store

T = TypeVar("T")
Decoder = tuple[str, Array]  # its name in C, and the addresses of its library's functions
Outputs = tuple[tuple[Array, ...], ...]  # for each view
PATHS = native.paths()
_this_thread = threading.local()


class Buffers:
    """Arrays in which samples lie, each with the store that encoded them, or with None for plain pixels."""

    def __init__(self, arrays_and_stores: Iterable[tuple[Array, "Store | None"]]) -> None:
        self.each = tuple(arrays_and_stores)
        stores = {store for _, store in self.each if store}
        decoders = {store: store.native_decoder() or functools.partial(_decoded, store) for store in stores}
        self.for_native = native.buffers(tuple((each, decoders[store] if store else None) for each, store in self.each))

    @classmethod
    def of_files(cls, files: Iterable[tuple[Any, ...]]) -> "Buffers":
        """Each begins with a source's file as bytes, and its Decoder."""
        (buffers := cls(())).for_native = native.buffers(tuple([each[:2] for each in files]))
        return buffers

    def release(self) -> None:
        del self.each, self.for_native


class Partners(NamedTuple):
    """What a program's PARTNER and JOIN ops take, in the order of its samples and their ops."""

    locations: Integers
    stencils: Bytes  # for each JOIN that is CUT_OUT, a byte for each pixel of its upper tile


class View(NamedTuple):
    """One picture of each sample. Its canvases fill the arrays of `outputs`, one after another."""

    program: Program
    size: Size  # of every canvas, or (0, 0) where they differ
    outputs: tuple[Array, ...]
    mixes: Records | None = None  # a MIX row for each sample, which then says what canvas it has
    partners: Partners | None = None

    def for_native(self) -> tuple[object, ...]:
        program = self.program
        table = None if program.only_places and self.mixes is None else noise()
        return (
            program.placements,
            self.size,
            (program.ops, program.ranges, self.mixes, table, called.changed),
            *(self.partners or ()),
        )


@functools.cache
def chosen_path() -> str:
    """The path in use: the fastest, unless PACKTOOL_KERNEL names another."""
    path = os.environ.get("PACKTOOL_KERNEL") or PATHS[-1]
    if path not in PATHS:
        raise OptionError(f"PACKTOOL_KERNEL is {path!r}, but this machine has only {', '.join(PATHS)}.")
    return path


def path_number(path: str = "") -> int:
    return PATHS.index(path or chosen_path())


def scratch() -> object:
    """This thread's working memory."""
    if not hasattr(_this_thread, "scratch"):
        _this_thread.scratch = native.scratch()
    return _this_thread.scratch


def checked(function: Callable[..., T | tuple[int, str]], *arguments: object) -> T:
    """Calls one of C's functions, and raises what it reports."""
    try:
        result = function(*arguments)
    except ValueError as error:
        raise PacktoolError(f"The kernel refused its input: {error}.") from None
    if isinstance(result, tuple):
        raise DamagedSampleError(*result)
    return result


class Drawing:
    """Decodes each sample once, and draws it for each view. `locations` has rows of (buffer, first byte, bytes).

    It is made ready ahead of time, and so is given each view's outputs only as it starts. In a DamagedSampleError,
    the rows of the views' partners count on from the samples'.
    """

    def __init__(
        self, buffers: Buffers, locations: Integers, views: Sequence[View], format: OutputFormat, path: str = ""
    ) -> None:
        self._given = path_number(path), buffers.for_native, locations, tuple([view.for_native() for view in views])
        self._format = format.for_native

    def run(self, outputs: Outputs) -> None:
        checked(native.render, scratch(), (*self._given, outputs, self._format))

    def start(self, outputs: Outputs, inbox: object, parts: int) -> object:
        """Leaves it to the threads that serve an inbox, and gives a job for `native.wait`. Dropping that ends it."""
        return checked(native.start, inbox, (*self._given, outputs, self._format), parts)


def render(buffers: Buffers, locations: Integers, views: Sequence[View], format: OutputFormat, path: str = "") -> None:
    """A Drawing onto the views' own outputs, in this thread."""
    Drawing(buffers, locations, views, format, path).run(tuple([view.outputs for view in views]))


def draw(image: Array, placement: Placement, size: Size, format: OutputFormat, path: str = "") -> Array:
    """`render` for one H x W x C image, onto a new canvas."""
    canvas = np.empty(format.shape(*size), DTYPES[format.dtype])
    view = View(_one_placed(placement, *size, format.bicubic), size, (canvas,))
    buffers = Buffers([(np.ascontiguousarray(image), None)])
    render(buffers, np.array([[0, 0, image.nbytes]], np.int64), (view,), format, path)
    return canvas


@functools.lru_cache(1024)  # most of a source's images have one of a few sizes
def _one_placed(placement: Placement, height: int, width: int, bicubic: bool) -> Program:
    return placing(np.array([placement], np.int64), height, width, BILINEAR + bicubic)


@functools.cache
def noise() -> Floats:
    """Evenly spread quantiles of the normal distribution. Random bits choose among them."""
    quantile = statistics.NormalDist().inv_cdf
    return np.array([quantile((at + 0.5) / NOISE_VALUES) for at in range(NOISE_VALUES)], np.float32)


def _decoded(store: "Store", data: bytes, shape: tuple[int, int, int]) -> Array | str:
    """The kernel calls this for a store that it can't decode here, as JPEG is without libturbojpeg."""
    try:
        return np.ascontiguousarray(store.decode(np.frombuffer(data, np.uint8), shape, "uint8"))
    except BadImage as error:
        return str(error)
