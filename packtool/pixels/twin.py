"""The kernel in NumPy: the oracle in tests, and the fallback where no compiler was found. Same bytes, less speed."""

from typing import Any

import numpy as np

from packtool.pixels.arrays import Array
from packtool.pixels.canvas import Style
from packtool.pixels.geometry import MAX_SIDE, Placement


def render(
    sources: tuple[Any, ...], numbers: Array, offsets: Array, placements: Array, out: Array, style: Style
) -> None:
    canvases = out.transpose(0, 2, 3, 1) if style.planar else out
    rows = placements.tolist() * (len(out) if len(placements) == 1 else 1)
    for number, offset, row, canvas in zip(numbers.tolist(), offsets.tolist(), rows, canvases, strict=True):
        p = Placement(*row)
        values = p.height * p.width * style.channels
        if not (0 <= number < len(sources) and _is_sound(p) and 0 <= offset <= sources[number].size - values):
            raise ValueError("an image or its box lies outside its source")
        image = sources[number].reshape(-1)[offset : offset + values].reshape(p.height, p.width, -1)
        canvas[...] = _cast(_draw(image, p, canvas.shape, style), style)


def _is_sound(p: Placement) -> bool:
    return bool(
        0 <= p.box_top < p.box_top + p.box_height <= p.height <= MAX_SIDE
        and 0 <= p.box_left < p.box_left + p.box_width <= p.width <= MAX_SIDE
        and min(p.placed_height, p.placed_width) >= 1
        and max(p.placed_height, p.placed_width, abs(p.top), abs(p.left)) <= MAX_SIDE
    )


def _draw(image: Array, p: Placement, shape: tuple[int, ...], style: Style) -> Array:
    canvas = np.zeros(shape, np.uint8) if image.dtype == np.uint8 else np.full(shape, style.levels[1], np.float32)
    rows = np.arange(max(-p.top, 0), min(p.placed_height, shape[0] - p.top))
    columns = np.arange(max(-p.left, 0), min(p.placed_width, shape[1] - p.left))
    if len(rows) and len(columns):
        box = image[p.box_top : p.box_top + p.box_height, p.box_left : p.box_left + p.box_width]
        if style.bicubic and p.box_height - p.placed_height > max(0, 2 * (p.box_width - p.placed_width)):
            # See height_goes_first in render.c.
            down = _resize(box, (p.placed_height, p.box_width), rows, np.arange(p.box_width), style)
            shown = _resize(down, (len(rows), p.placed_width), np.arange(len(rows)), columns, style)
        else:
            shown = _resize(box, (p.placed_height, p.placed_width), rows, columns, style)
        top, left = max(p.top, 0), max(p.left, 0)
        canvas[top : top + len(rows), left : left + len(columns)] = shown
    return canvas[:, ::-1] if p.flip else canvas


def _resize(box: Array, size: tuple[int, int], rows: Array, columns: Array, style: Style) -> Array:
    """The wanted rows and columns of the box at another size."""
    if box.shape[:2] == size:
        return box[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    across = _resample(box.transpose(1, 0, 2), size[1], columns, style)
    return _resample(across.transpose(1, 0, 2), size[0], rows, style)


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


def _resample(image: Array, outputs: int, wanted: Array, style: Style) -> Array:
    """Resize along the first axis."""
    taps, weights, shift = _weights(len(image), outputs, wanted, style.bicubic)
    if image.dtype != np.uint8:
        weights = weights.astype(np.float32) / np.float32(1 << shift)
    image = np.ascontiguousarray(image)
    total = np.zeros((len(wanted), *image.shape[1:]), weights.dtype)
    for tap in range(taps.shape[1]):
        total += weights[:, tap, None, None] * image[taps[:, tap]]
    if image.dtype == np.uint8:
        total = np.clip((total + (1 << (shift - 1))) >> shift, 0, 255).astype(np.uint8)
    elif style.clip and style.bicubic:
        scale, black = style.levels
        total = np.clip(total, black, np.float32(255) * scale + black)
    return total


def _cast(canvas: Array, style: Style) -> Array:
    if canvas.dtype == np.uint8 and style.dtype != "uint8":
        canvas = canvas * style.levels[0] + style.levels[1]
    if style.dtype == "bfloat16":
        bits = np.ascontiguousarray(canvas).view(np.uint32)
        canvas = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return canvas
