"""How pixels are kept as bytes. Each store but raw is the module of its name here, with an object `STORE`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # --help lists the stores, and loads no NumPy
    from packtool.arrays import Array
    from packtool.pack import Recipe

STORES = {"raw": "is exact, and the default", "compact": "is a third of the size", "jpeg": "is a tenth, and slower"}


class Store:
    """The raw store, whose bytes are the H x W x C values themselves. Another store overrides what differs."""

    is_plain = True  # only then can it hold floats, and the kernel reads it in place
    max_side = 1 << 24
    default_quality: int | None = None  # where it takes --quality
    decoding_cost = 0  # of one pixel, as the bytes that the kernel could write in that time
    description = ""  # for `inspect`. It may name the recipe's members, as in {recipe.quality}

    def encode(self, image: "Array", recipe: "Recipe") -> "tuple[Array, int | None]":
        return image, None  # and the sum of the squared errors, where a store measures that for the manifest's PSNR

    def length(self, heights: Any, widths: Any, pixel_bytes: int) -> Any:
        """The bytes of images of these sizes. None if that depends on their pixels: the pack then lists the lengths."""
        return heights * widths * pixel_bytes

    def bytes_of_rows(self, lengths: "Array", heights: "Array", first: "Array", end: "Array") -> tuple[Any, Any]:
        """For each image: the first byte, and the count of bytes, that its rows from `first` up to `end` need."""
        return first * (lengths // heights), (end - first) * (lengths // heights)

    def decode(self, data: "Array", shape: tuple[int, int, int], dtype: str) -> "Array":
        """Pixels that are valid until this thread's next decode. Raises BadImage."""
        return data.view(dtype).reshape(shape)

    def native_decoder(self) -> "tuple[str, Array] | None":
        """The name of its Decoder in C, and the library to give that. With None, the kernel falls back on `decode`."""
        return None

    def expected_error(self, image: "Array", recipe: "Recipe") -> float:
        """For `verify --source`: by how many levels, on average, the stored image may differ from this one."""
        return 0


RAW = Store()


def store_named(name: str) -> Store:
    return RAW if name == "raw" else importlib.import_module(f"packtool.stores.{name}").STORE
