"""Ordinary JPEG and small PNG files, which one call of the kernel decodes, resizes and places, many at a time."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from packtool import kernel
from packtool.arrays import Array
from packtool.errors import BadImage, DamagedSampleError
from packtool.images import decode, jpeg, png, traits
from packtool.kernel.canvas import DTYPES, OutputFormat, Size
from packtool.kernel.program import BILINEAR, placing
from packtool.write.convert.targets import Change


class PlainFile(NamedTuple):
    data: bytes
    decoder: kernel.Decoder
    size: Size
    is_gray: bool
    orientation: int
    traits: list[str]


def plain_file(image: object) -> PlainFile | None:
    """By its header alone, so the kernel may yet refuse it."""
    if not isinstance(image, bytes):
        return None
    if (shape := png.plain_shape(image)) and (decoder := png.native_decoder()):
        is_gray = shape[2] == 1
        return PlainFile(image, decoder, shape[:2], is_gray, 1, [traits.GRAY, "PNG"] if is_gray else ["PNG"])
    if not image.startswith(jpeg.START) or not (decoder := jpeg.native_decoder("jpeg file")):
        return None
    try:
        header = jpeg.read_header(image)
    except BadImage:
        return None
    if header.bits != 8 or header.components not in (1, 3) or header.is_lossless or jpeg.is_cut_off(image, header):
        return None
    found = decode.traits_of_jpeg(image, header)
    return PlainFile(image, decoder, header[:2], header.components == 1, header.orientation, found)


def placed(files: Sequence[PlainFile], changes: Sequence[Change], format: OutputFormat) -> list[Array | None]:
    """None for a file at which a decoder has found anything odd."""
    shapes = [(*change.canvas, format.channels) for change in changes]
    edges = [0, *itertools.accumulate(height * width * channels for height, width, channels in shapes)]
    memory = np.empty(edges[-1], DTYPES[format.dtype])
    images: list[Array | None] = [
        memory[first:end].reshape(shape) for shape, first, end in zip(shapes, edges, edges[1:], strict=False)
    ]
    own = changes[:1] if all(change is changes[0] for change in changes) else changes
    heights, widths = np.array([change.canvas for change in own]).T
    program = placing(
        np.array([change.placement for change in own], np.int64), heights, widths, BILINEAR + format.bicubic
    )
    buffers, locations = kernel.Buffers.of_files(files), np.zeros((len(files), 3), np.int64)
    locations[:, 0], locations[:, 2] = np.arange(len(files)), [len(file.data) for file in files]
    first = 0
    while first < len(files):
        view = kernel.View(program.of_rows(slice(first, None)), (0, 0), (memory[edges[first] :],))
        try:
            kernel.render(buffers, locations[first:], [view], format)
            break
        except DamagedSampleError as error:
            images[first + error.args[0]] = None
            first += error.args[0] + 1
    return images
