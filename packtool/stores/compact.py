"""--store compact: blocks of 4 x 4 at a fixed rate, so that a crop reads only its own. docs/format.md specifies it."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool import kernel
from packtool.arrays import Array
from packtool.kernel.canvas import OutputFormat, whole
from packtool.kernel.program import placing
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
        image = np.empty(shape, np.uint8)
        view = kernel.View(placing(whole(*shape[:2]).table(), *shape[:2]), shape[:2], (image,))
        kernel.render(
            kernel.Buffers([(data, self)]), np.array([[0, 0, len(data)]], np.int64), (view,), _PLAIN[shape[2]]
        )
        return image

    def native_decoder(self) -> tuple[str, Array]:
        return "compact", _NO_LIBRARY

    def expected_error(self, image: Array, recipe: "Recipe") -> float:
        """About that of a plain encoder with these blocks. It shares no code with the kernel, which it is to check."""
        levels = np.pad(np.rint(image), ((0, -image.shape[0] % 8), (0, -image.shape[1] % 8), (0, 0)), "edge")
        tints = np.zeros_like(levels)
        if image.shape[2] == 3:
            red, green, blue = levels.transpose(2, 0, 1)
            orange, green = _at_half_size((red - blue) / 2), _at_half_size((2 * green - red - blue) / 4)
            tints = np.stack([orange - green, green, -orange - green], axis=2)
        stored = (tints + _in_blocks((levels - tints).mean(axis=2))[:, :, None]).clip(0, 255)
        return 1 + 1.2 * float(np.abs(stored[: image.shape[0], : image.shape[1]] - image).mean())


def _in_blocks(plane: Array) -> Array:
    """With 16 levels in each block of 4 x 4."""
    blocks = plane.reshape(len(plane) // 4, 4, -1, 4)
    low = blocks.min(axis=(1, 3), keepdims=True)
    step = np.maximum((blocks.max(axis=(1, 3), keepdims=True) - low) / 15, 1)
    rounded: Array = low + np.rint((blocks - low) / step) * step
    return rounded.reshape(plane.shape)


def _at_half_size(plane: Array) -> Array:
    """What is left of a chroma plane."""
    from PIL import Image

    half = _in_blocks(np.asarray(Image.fromarray(plane.astype(np.float32)).reduce(2)))
    return np.asarray(Image.fromarray(half).resize(plane.shape[::-1], Image.Resampling.BILINEAR))


def compress(image: Array, path: str) -> tuple[Array, int]:
    """An image's bytes, which are the same on each of the kernel's paths, and the sum of its squared errors."""
    data, pixels = np.empty(STORE.length(*image.shape), np.uint8), np.ascontiguousarray(image)
    return data, kernel.native.compress_compact(kernel.scratch(), kernel.path_number(path), pixels, image.shape, data)


STORE = CompactStore()
