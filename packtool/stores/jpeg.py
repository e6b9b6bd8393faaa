"""--store jpeg: each sample is a JPEG file. pixels/native/jpeg.c decodes it inside the kernel's task."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import BadImage
from packtool.pixels import Array, jpeg
from packtool.stores import Store

if TYPE_CHECKING:
    from packtool.pack import Recipe


class JpegStore(Store):
    is_plain = False
    max_side = 65_500
    default_quality = 90
    decoding_cost = 100
    description = "compressed as JPEG of quality {recipe.quality}"

    def encode(self, image: Array, recipe: "Recipe") -> Array:
        """Never by libturbojpeg, so that a pack's bytes don't depend on whether that is installed."""
        if max(image.shape) > self.max_side:
            raise BadImage(f"it is {image.shape[1]:,} x {image.shape[0]:,}, and JPEG holds {self.max_side:,} a side")
        quality = recipe.quality or self.default_quality
        if not jpeg.has_opencv():
            return np.frombuffer(_by_pillow(image, quality), np.uint8)
        import cv2

        pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.shape[2] == 3 else image
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].reshape(-1)

    def length(self, heights: Any, widths: Any, pixel_bytes: int) -> None:
        return None

    def bytes_of_rows(self, lengths: Array, heights: Array, first: Array, end: Array) -> tuple[Any, Any]:
        return 0, lengths

    def decode(self, data: Array, shape: tuple[int, int, int], dtype: str) -> Array:
        """The frame's size is checked first, so that a forged one allocates nothing."""
        header = jpeg.read_header(data[:1024].tobytes())
        if header[:3] != shape:
            raise BadImage(f"the stored JPEG has the shape {header[:3]}, and the pack says {shape}")
        try:
            return jpeg.decode_as(data, shape)
        except OSError as error:
            raise BadImage(f"the stored JPEG is damaged ({error})") from None

    def native_decoder(self) -> tuple[str, Array] | None:
        # In the order of Turbo's members in jpeg.c.
        addresses = jpeg.turbo_addresses(
            ("init_decompress", "decompress_header", "decompress", "get_error_str2", "destroy")
        )
        return ("jpeg", np.array(addresses, np.uintp)) if addresses else None

    def expected_error(self, image: Array, recipe: "Recipe") -> float:
        """About that of Pillow's own JPEG."""
        from PIL import Image

        data = _by_pillow(np.rint(image).astype(np.uint8), recipe.quality or self.default_quality)
        return 1 + 1.2 * float(np.abs(np.asarray(Image.open(io.BytesIO(data))).reshape(image.shape) - image).mean())


def _by_pillow(image: Array, quality: int) -> bytes:
    from PIL import Image

    picture = Image.fromarray(image if image.shape[2] == 3 else image[:, :, 0])
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()


STORE = JpegStore()
