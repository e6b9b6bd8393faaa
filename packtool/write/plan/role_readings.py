"""What some samples show of each role: how its values are to be read, and its size among the others."""

import collections
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, SourceError, printable
from packtool.images import bands, decode, deep, jpeg, tiff
from packtool.kernel.canvas import Size
from packtool.pack.manifest import MOST_SCALE
from packtool.write.convert import arrays
from packtool.write.options import Options, bounds_of

_BITS = {"bool": 8, "uint8": 8, "uint16": 16, "int16": 16}


class Outline(NamedTuple):
    """A *picture* is gray or RGB with a known black and white. Any other image's values are kept as they are."""

    size: Size
    is_gray: bool
    is_picture: bool
    bits: int  # 8, 16, or 32 for floats and wider integers


def outline_of(image: bytes | Array, max_pixels: int) -> Outline:
    """Of a file, from its header if that will do. Raises BadImage."""
    if not isinstance(image, bytes):
        bits, count = _BITS.get(image.dtype.name, 32), image.shape[2]
        is_picture = count in (1, 3, 4) if bits == 8 else count in (1, 3) and bits != 16 and _has_a_range(image)
        return Outline(image.shape[:2], count == 1, is_picture, bits)
    try:
        size = decode.size_of(image, max_pixels)
    except BadImage:
        values = bands.read(image, max_pixels).values
        return Outline(values.shape[:2], values.shape[2] == 1, False, _BITS.get(values.dtype.name, 32))
    if image.startswith(b"\xff\xd8\xff"):
        return Outline(size, jpeg.read_header(image).components == 1, True, 8)
    picture = decode.opened(io.BytesIO(image), image)
    white = deep.white_of(picture, image)
    bits = 32 if white is None else 16 if white > 255 else 8
    has_bands = picture.format == "TIFF" and tiff.bands_lost(picture) > ("A" in picture.getbands())
    return Outline(size, decode.is_gray(picture), bits == 8 and not has_bands, bits)


def _has_a_range(image: Array) -> bool:
    try:
        return bool(arrays.guess_range([image], ""))
    except SourceError:
        return False


def options_for(outlines: Sequence[Outline], images: Sequence[bytes | Array], options: Options) -> dict[str, Any]:
    """The changes to the options with which one role keeps its values whole."""
    changes: dict[str, Any] = {}
    if all(each.bits == 8 for each in outlines) and _is_for_deeper_images(options.input_range, images):
        changes["input_range"] = None
    are_pictures = all(each.is_picture for each in outlines)
    if not options.color and (not are_pictures or (options.keeps_bands and all(each.is_gray for each in outlines))):
        changes["color"] = "all"
    elif options.color != "all" and not options.dtype and max(each.bits for each in outlines) == 16:
        changes["dtype"] = "uint16"
    if not are_pictures and changes.keys() & {"color", "dtype"}:
        changes["background"] = None
    return changes


def _is_for_deeper_images(input_range: str | None, images: Sequence[bytes | Array]) -> bool:
    if input_range is None or input_range == "normalized":
        return bool(input_range)
    white = bounds_of(input_range)[1]
    return white > 255 or (white <= 1 and any(not isinstance(each, bytes) and each.max() > 1 for each in images))


def grids_of(samples: Sequence[Mapping[str, Size]]) -> dict[str, int]:
    """Each role's size, in that of the smallest, as most of these samples have it. Raises SampleError."""
    votes = collections.Counter(grids for sizes in samples if (grids := _grids(list(sizes.values()))))
    if not votes:
        sizes = " and ".join(f"its {printable(name)} is {size[1]} x {size[0]}" for name, size in samples[0].items())
        raise SampleError(
            f"{sizes}. Each of a sample's images must have the size of the smallest, or up to {MOST_SCALE} "
            "whole times that. If they belong together, resize one of them first"
        )
    return dict(zip(samples[0], votes.most_common(1)[0][0], strict=True))


def _grids(sizes: list[Size]) -> tuple[int, ...] | None:
    """Sides are sorted, since EXIF may turn one image and not another."""
    sides = np.sort(sizes)
    smallest = sides[sides.sum(axis=1).argmin()]
    grids = sides[:, 1] // smallest[1]
    fits = grids.min() >= 1 and grids.max() <= MOST_SCALE and (sides // grids[:, None] == smallest).all()
    return tuple(grids.tolist()) if fits else None
