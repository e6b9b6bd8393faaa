"""A 16-bit file's black and white are 0 and 65535. A uint8 pack keeps the high 8 bits, where Pillow would clip.

`--dtype uint16`, or a float pack, keeps every level. Cameras and scanners often fill only 10 or 12 bits, which would
come out nearly black, so such a set is stored as uint16 with measured statistics. For another dtype, or a mix with
8-bit files, state the range, as in `--input-range 0-4095`.

Signed and float files need a range, such as `--input-range -1024-3071`, and a value outside it makes a bad sample.
8-bit files keep their own range, unless the stated one ends at 2 to 255.
"""

from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage
from packtool.images import jpeg, jpeg2000, tiff


class DeepImage(NamedTuple):
    """H x W x C values as the file has them. `white` is None where the format gives no range. `alpha` is in 0..1."""

    values: Array
    white: int | None
    alpha: Array | None = None


def white_of(picture: Any, data: bytes) -> int | None:
    """The greatest value that the file can hold. Ask before the picture is loaded."""
    if picture.format == "PPM" and picture.mode != "F" and picture.tile and picture.tile[0][0].startswith("ppm"):
        return int(picture.tile[0][3][-1]) if picture.mode != "1" else 255
    if picture.mode == "F" or (picture.mode == "I" and picture.format not in ("PPM", "PNG")):
        return None
    header = jpeg2000.header_of(data) if picture.format == "JPEG2000" else None
    if header and 8 < header.bits <= 16 and not header.is_signed and header.bands != 2:  # those that OpenCV reads
        return (1 << header.bits) - 1
    if picture.format == "TIFF":
        return (1 << max(tiff.bits(picture), 8)) - 1
    is_deep = picture.mode.startswith("I") or (";16" in str(picture.tile) and picture.format != "BMP")
    return 65535 if is_deep else 255


def read(picture: Any, data: bytes, white: int | None) -> DeepImage:
    """`picture` is Pillow's loaded reading of `data`."""
    is_stretched = white is not None and (picture.format == "PPM" or (picture.format == "JPEG2000" and white < 65535))
    if picture.mode[0] in "IF" and not is_stretched:
        values = tiff.gray_values(picture)[:, :, None]
        transparent = picture.info.get("transparency")
        return DeepImage(values, white, None if transparent is None else values != transparent)
    values = _by_opencv(picture, data)
    alpha = values[:, :, 3:] / np.float32(white or 65535) if values.shape[2] == 4 else None
    return DeepImage(values[:, :, 2::-1] if values.shape[2] >= 3 else values[:, :, :1], white, alpha)


def _by_opencv(picture: Any, data: bytes) -> Array:
    """Blue first. Pillow keeps only the high 8 bits of colour, and stretches the values of PPM and JPEG 2000."""
    if not jpeg.has_opencv():
        raise BadImage("keeping more than 8 bits of colour needs OpenCV, which is not installed")
    import cv2

    try:
        values: Any = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        values = None
    if values is not None and values.dtype == np.uint16 and values.shape[:2] == picture.size[::-1]:
        values = values.reshape(*values.shape[:2], -1)
        if picture.format in ("PPM", "JPEG2000"):
            return np.asarray(values)
        if np.array_equal(values[:, :, 0] >> 8, np.asarray(picture.convert("RGB"))[:, :, 2]):
            return np.asarray(values)
    jpeg.rule_out_memory(picture.height, picture.width)
    raise BadImage("only the high 8 bits of this kind of file can be read. Save it as PNG, or use packtool.Writer")
