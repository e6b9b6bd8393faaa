"""The outlines of one image's objects, which are drawn as masks only when the image is converted."""

import abc

from packtool.pixels import Array
from packtool.pixels.canvas import Size


class ObjectShapes(abc.ABC):
    @abc.abstractmethod
    def drawn(self, at: int, size: Size) -> Array:
        """One object's mask, as uint8 H x W of 0 and 1. Raises SampleError."""
