"""Which stored pixel is nearest to each pixel of a program's result. It is lookup.c, through Pillow."""

import numpy as np
from PIL import Image

from packtool.pixels import Array, program
from packtool.pixels.canvas import Placement, Size
from packtool.pixels.geometry import place_mask
from packtool.pixels.program import Code, Program


def pixel_numbers(of_view: Program, row: int) -> Array:
    """For one sample. Pixels are numbered along the rows, and padding is -1."""
    (start, *ops), p = of_view.ops[slice(*of_view.ranges[row])], Placement(*of_view.placements[row].tolist())
    numbers = np.arange(p.height * p.width, dtype=np.int32).reshape(p.height, p.width)
    size: Size = int(start["height"]), int(start["width"])
    if start["values"][program.MIRRORED_FIRST]:
        numbers = numbers[:, ::-1]
        left = size[1] - p.left - p.placed_width
        p = p._replace(box_left=p.width - p.box_left - p.box_width, left=left, flip=not p.flip)
    numbers = place_mask(numbers, p, size, -1)
    for op in ops:
        before, size = size, (int(op["height"]), int(op["width"]))
        if op["code"] == Code.PLACE:
            numbers = place_mask(numbers, program.placement_of(op["values"], before, size), size, -1)
        elif op["code"] == Code.CROP:
            rows, columns = program.window_of(op["values"], op["mode"], before).indices(size)
            numbers = np.where((rows < 0) | (columns < 0), np.int32(-1), numbers[rows, columns])
        elif op["code"] == Code.WARP:
            matrix, picture = op["values"][:6].tolist(), Image.fromarray(numbers)
            numbers = np.asarray(picture.transform(size[::-1], Image.Transform.AFFINE, matrix, fillcolor=-1))
    return numbers
