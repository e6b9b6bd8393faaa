"""--store jpeg: each sample is a JPEG file. kernel/native/jpeg.c decodes it inside the kernel's task."""

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage
from packtool.images import jpeg
from packtool.stores import Store

if TYPE_CHECKING:
    from packtool.pack import Recipe


_LEAST_PIECE_PIXELS = 256  # a restart marker costs 3 or 4 bytes


@dataclass(frozen=True)
class JpegStore(Store):
    """Restart markers cut a JPEG into pieces, and the kernel decodes only those that a crop touches."""

    is_plain = False
    max_side = 65_500
    default_quality = 90
    decoding_cost = 100
    description = "compressed as JPEG of quality {recipe.quality}"

    def encode(self, image: Array, recipe: "Recipe") -> tuple[Array, None]:
        """Never by libturbojpeg, so that a pack's bytes don't depend on whether that is installed."""
        if max(image.shape) > self.max_side:
            raise BadImage(f"it is {image.shape[1]:,} x {image.shape[0]:,}, and JPEG holds {self.max_side:,} a side")
        halves_chroma = image.shape[2] == 3 and recipe.subsampling != "444"
        interval = self.restart_interval(image.shape[1], 16 if halves_chroma else 8)
        encoder = _by_opencv if jpeg.has_opencv() else _by_pillow
        return encoder(image, recipe.quality or self.default_quality, halves_chroma, interval), None

    def restart_interval(self, width: int, unit_side: int) -> int:
        """The count of units in a piece. It must divide a row's, for the pieces to make a grid."""
        units = -(-width // unit_side)
        counts = range(_LEAST_PIECE_PIXELS // unit_side**2, units)
        return next((count for count in counts if units % count == 0), units)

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
        return jpeg.native_decoder("jpeg")

    def expected_error(self, image: Array, recipe: "Recipe") -> float:
        """About that of Pillow's own JPEG."""
        from PIL import Image

        levels = np.rint(image).astype(np.uint8)
        data = _by_pillow(levels, recipe.quality or self.default_quality, recipe.subsampling != "444", 0)
        return 1 + 1.2 * float(
            np.abs(np.asarray(Image.open(io.BytesIO(data.data))).reshape(image.shape) - image).mean()
        )


def _by_opencv(image: Array, quality: int, halves_chroma: bool, interval: int) -> Array:
    import cv2

    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if halves_chroma else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, interval]
    if image.shape[2] == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        settings += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    return cv2.imencode(".jpg", image, settings)[1].reshape(-1)


def _by_pillow(image: Array, quality: int, halves_chroma: bool, interval: int) -> Array:
    from PIL import Image

    picture = Image.fromarray(image if image.shape[2] == 3 else image[:, :, 0])
    sampling = "4:2:0" if halves_chroma and image.shape[2] == 3 else "4:4:4"
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality, subsampling=sampling, restart_marker_blocks=interval)
    return np.frombuffer(buffer.getvalue(), np.uint8)


STORE = JpegStore()
