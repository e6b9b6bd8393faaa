"""What a TIFF's first directory declares. Pillow drops bands without a word, and calls what it can't read damaged."""

import io
import logging
from typing import Any

import numpy as np
from PIL import TiffImagePlugin

from packtool.arrays import Array
from packtool.errors import BadImage

_BITS, _COMPRESSION, _PHOTOMETRIC, _BANDS, _PLANAR, _SAMPLE_FORMAT = 258, 259, 262, 277, 284, 339
BANDS_REMEDY = "To keep every band, pass --color all"

# Before it refuses a file of many bands, Pillow logs a line, which Python would print if nothing handled it.
logging.getLogger(TiffImagePlugin.__name__).addHandler(logging.NullHandler())


def _first(tags: Any, tag: int) -> int:
    value = tags.get(tag, 1)
    return int(value[0] if isinstance(value, tuple) else value)


def bits(picture: Any) -> int:
    return _first(picture.tag_v2, _BITS)


def gray_values(picture: Any) -> Array:
    """Of any picture of more than 8 bits. Pillow inverts a TIFF whose 0 is white only up to 8 bits."""
    values = np.asarray(picture)
    is_inverted = (
        picture.format == "TIFF" and picture.mode.startswith("I;16") and not _first(picture.tag_v2, _PHOTOMETRIC)
    )
    return (1 << bits(picture)) - 1 - values if is_inverted else values


def bands_lost(picture: Any) -> int:
    """How many bands are not among the colours. Alpha counts: many programs label any fourth band so."""
    return max(_first(picture.tag_v2, _BANDS) - len(set(picture.getbands()) - {"A", "a", "X"}), 0)


def check_planes(picture: Any) -> None:
    """Pillow reads uncompressed planes as 8 bits a value, whatever they hold."""
    tags = picture.tag_v2
    if (
        _first(tags, _PLANAR) == 2
        and _first(tags, _BANDS) > 1
        and bits(picture) > 8
        and _first(tags, _COMPRESSION) == 1
    ):
        raise BadImage(f"it is a TIFF of {bits(picture)}-bit planes, which Pillow does not read. {BANDS_REMEDY}")


def why_unread(data: bytes) -> str | None:
    """For a TIFF that Pillow has refused: what it is, if its directory is sound."""
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if 43 in data[2:4] else 8])
        stream = io.BytesIO(data)
        stream.seek(tags.next or 0)
        tags.load(stream)
        bands, depth, is_float = _first(tags, _BANDS), _first(tags, _BITS), _first(tags, _SAMPLE_FORMAT) == 3
    except (OSError, SyntaxError, ValueError, TypeError, IndexError, OverflowError):
        return None
    if not (273 in tags or 324 in tags):  # it has no strips and no tiles
        return None
    kind = f"{depth}-bit {'floats' if is_float else 'integers'}"
    if bands not in (1, 3):
        return f"it is a TIFF with {bands} bands of {kind}. {BANDS_REMEDY}"
    return f"it is a TIFF with {kind} in a form that Pillow does not read. {BANDS_REMEDY}"
