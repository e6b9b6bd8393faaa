"""The kernel for one image at a time, as the converter calls it."""

import numpy as np

from packtool.pixels import Array, kernel
from packtool.pixels.canvas import DTYPES, OutputFormat, Placement, Size


def draw(image: Array, placement: Placement, size: Size, format: OutputFormat, path: str = "") -> Array:
    """kernel.render for one H x W x C image, onto a new canvas."""
    canvas = np.empty(format.shape(*size), DTYPES[format.dtype])
    view = kernel.View(np.array([placement], np.int64), size, (canvas,))
    buffers = kernel.Buffers([(np.ascontiguousarray(image), None)])
    kernel.render(buffers, np.array([[0, 0, image.nbytes]], np.int64), (view,), format, path)
    return canvas
