"""Crops, resizes and normalises one image, to the kernel's very bytes."""

import dataclasses

import numpy as np

from packtool import kernel
from packtool.arrays import Array
from packtool.kernel import band_formats, program
from packtool.kernel.canvas import DTYPES, OutputFormat, Placement, Size


def draw(image: Array, placement: Placement, size: Size, format: OutputFormat) -> Array:
    if is_of_bands := band_formats.is_of_bands(format):
        format = dataclasses.replace(band_formats.of_float_tiles(format), clip=False)
        image = band_formats.normalized(image, format.scale_and_bias, format.nodata)
    canvas = cast(_draw(image, placement, (*size, format.channels), format, is_of_bands), format)
    return (canvas.transpose(2, 0, 1) if format.planar else canvas).astype(DTYPES[format.dtype], order="C")


def _draw(image: Array, p: Placement, shape: tuple[int, ...], format: OutputFormat, is_of_bands: bool) -> Array:
    canvas = (
        np.zeros(shape, np.uint8) if image.dtype == np.uint8 else np.full(shape, format.scale_and_bias[1], np.float32)
    )
    rows = np.arange(max(-p.top, 0), min(p.placed_height, shape[0] - p.top))
    columns = np.arange(max(-p.left, 0), min(p.placed_width, shape[1] - p.left))
    if len(rows) and len(columns):
        box = image[p.box_top : p.box_top + p.box_height, p.box_left : p.box_left + p.box_width]
        rows_lost, columns_lost = p.box_height - p.placed_height, p.box_width - p.placed_width
        if format.bicubic and not is_of_bands and rows_lost > max(0, 2 * columns_lost):
            # See height_goes_first in image.c.
            down = _resize(box, (p.placed_height, p.box_width), rows, np.arange(p.box_width), format)
            shown = _resize(down, (len(rows), p.placed_width), np.arange(len(rows)), columns, format)
        else:
            shown = _resize(box, (p.placed_height, p.placed_width), rows, columns, format)
        top, left = max(p.top, 0), max(p.left, 0)
        canvas[top : top + len(rows), left : left + len(columns)] = shown
    return canvas[:, ::-1] if p.flip else canvas


def _resize(box: Array, size: tuple[int, int], rows: Array, columns: Array, format: OutputFormat) -> Array:
    """The wanted rows and columns of the box at another size."""
    if box.shape[:2] == size:
        return box[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    across = _resample(box.transpose(1, 0, 2), size[1], columns, format)
    return _resample(across.transpose(1, 0, 2), size[0], rows, format)


def _weights(inputs: int, outputs: int, wanted: Array, bicubic: bool) -> tuple[Array, Array, int]:
    """For each wanted output: which inputs, their weights, and the weights' fraction bits. See filter.c."""
    scale = inputs / outputs
    stretch = max(scale, 1.0)
    support = (2.0 if bicubic else 1.0) * stretch
    shift = min(13 + int(stretch).bit_length(), 22)
    center = ((wanted + 0.5) * scale)[:, None]
    first = np.maximum((center - support + 0.5).astype(np.int64), 0)
    end = np.minimum((center + support + 0.5).astype(np.int64), inputs)
    taps = first + np.arange((end - first).max())
    x = np.abs((taps - center + 0.5) * (1.0 / stretch))
    if bicubic:
        far = np.where(x < 2.0, (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5, 0.0)
        exact = np.where(x < 1.0, (1.5 * x - 2.5) * x * x + 1.0, far)
    else:
        exact = np.maximum(1.0 - x, 0.0)
    totals = np.cumsum(exact * (taps < end), axis=1)
    rounded = (totals * ((1 << shift) / totals[:, -1:]) + 8388608.5).astype(np.int32) - 8388608
    return np.minimum(taps, inputs - 1), np.diff(rounded, axis=1, prepend=0).astype(np.int32), shift


def _resample(image: Array, outputs: int, wanted: Array, format: OutputFormat) -> Array:
    """Resize along the first axis."""
    taps, weights, shift = _weights(len(image), outputs, wanted, format.bicubic)
    if image.dtype != np.uint8:
        weights = weights.astype(np.float32) / np.float32(1 << shift)
    image = np.ascontiguousarray(image)
    total = np.zeros((len(wanted), *image.shape[1:]), weights.dtype)
    for tap in range(taps.shape[1]):
        total += weights[:, tap, None, None] * image[taps[:, tap]]
    if image.dtype == np.uint8:
        total = np.clip((total + (1 << (shift - 1))) >> shift, 0, 255).astype(np.uint8)
    elif format.clip and format.bicubic:
        scale, black = format.scale_and_bias
        total = np.clip(total, black, np.float32(255) * scale + black)
    return total


def cast(canvas: Array, format: OutputFormat) -> Array:
    if canvas.dtype == np.uint8 and format.dtype != "uint8":
        canvas = canvas * format.scale_and_bias[0] + format.scale_and_bias[1]
    if canvas.dtype != np.uint8 and format.dtype == "uint8":
        canvas = np.clip(canvas + np.float32(0.5), 0, 255).astype(np.uint8)
    if format.dtype == "bfloat16":
        bits = np.ascontiguousarray(canvas).view(np.uint32)
        canvas = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return canvas


def placed_view(placements: Array, size: Size, outputs: tuple[Array, ...], bicubic: bool = False) -> kernel.View:
    """A view that only places. With a size of (0, 0), each canvas has that of its placed image."""
    return kernel.View(
        program.placing(placements, *(size if any(size) else placements.T[6:8]), program.BILINEAR + bicubic),
        size,
        outputs,
    )
