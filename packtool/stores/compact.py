"""--store compact: blocks of 4 x 4 at a fixed rate, so that a crop reads only its own. docs/format.md specifies it."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.pixels import Array, compact_twin, kernel
from packtool.pixels.canvas import OutputFormat, whole
from packtool.pixels.psnr import squared_error
from packtool.stores import Store

if TYPE_CHECKING:
    from packtool.pack import Recipe

_NO_LIBRARY = np.empty(0, np.uintp)
_PLAIN = {channels: OutputFormat(np.zeros((2, channels), np.float32)) for channels in (1, 3)}
_this_thread = threading.local()


def _bands(rows: Any) -> Any:
    return (rows + 7) // 8


class CompactStore(Store):
    is_plain = False
    decoding_cost = 1
    description = "stored as compact blocks"

    def encode(self, image: Array, recipe: "Recipe") -> tuple[Array, int]:
        return compress(image, kernel.chosen_path())

    def length(self, heights: Any, widths: Any, pixel_bytes: int) -> Any:
        return _bands(heights) * _bands(widths) * (60 if pixel_bytes == 3 else 40)

    def bytes_of_rows(self, lengths: Array, heights: Array, first: Array, end: Array) -> tuple[Any, Any]:
        """The kernel expands one more row on each side, for its chroma."""
        first, end = np.maximum(first - 1, 0) // 8, _bands(np.minimum(end + 1, heights))
        return super().bytes_of_rows(lengths, _bands(heights), first, end)

    def decode(self, data: Array, shape: tuple[int, int, int], dtype: str) -> Array:
        if kernel.chosen_path() == "numpy":
            return compact_twin.expand(data, shape)
        image = np.empty(shape, np.uint8)
        view = kernel.View(whole(*shape[:2]).table(), shape[:2], (image,))
        kernel.render(
            kernel.Buffers([(data, self)]), np.array([[0, 0, len(data)]], np.int64), (view,), _PLAIN[shape[2]]
        )
        return image

    def native_decoder(self) -> tuple[str, Array]:
        return "compact", _NO_LIBRARY

    def expected_error(self, image: Array, recipe: "Recipe") -> float:
        """That of the NumPy twin, which is written apart from the C."""
        levels = np.rint(image).astype(np.uint8)
        return 1 + 1.2 * float(np.abs(compact_twin.expand(compact_twin.compress(levels), image.shape) - image).mean())


def compress(image: Array, path: str) -> tuple[Array, int]:
    """An image's bytes, which are the same on each of the kernel's paths, and the sum of its squared errors."""
    if path == "numpy":
        data = compact_twin.compress(image)
        return data, squared_error(compact_twin.expand(data, image.shape), image)
    if not hasattr(_this_thread, "scratch"):
        _this_thread.scratch = kernel.native.scratch()
    data, number = np.empty(STORE.length(*image.shape), np.uint8), kernel.PATHS.index(path) - 1
    return data, kernel.native.compress_compact(
        number, _this_thread.scratch, np.ascontiguousarray(image), image.shape, data
    )


STORE = CompactStore()
