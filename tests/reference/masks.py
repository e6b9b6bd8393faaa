"""Draws masks through a program's geometry. It is masks.c and lookup.c, through Pillow."""

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.images import geometry
from packtool.images.geometry import place_mask
from packtool.kernel import program
from packtool.kernel.canvas import Placement, Size
from packtool.kernel.masks import MaskTask
from packtool.kernel.program import Code, Program


def draw(task: MaskTask, out: Array) -> None:
    """As masks.draw."""
    kept = task.kept
    for row, (first, end, count) in enumerate(task.spans.tolist()):
        lengths, values = task.runs[first:end].T
        planes = np.repeat(values.astype(out.dtype), lengths).reshape(count, task.program.placements[row, :2].prod())
        numbers = _pixel_numbers(task.program, row).ravel()
        drawn = np.where(numbers < 0, task.fill, planes[kept[:count]][:, numbers]).ravel()
        out[: len(drawn)] = drawn
        out, kept = out[len(drawn) :], kept[count:]


def _pixel_numbers(of_view: Program, row: int) -> Array:
    """The stored pixel nearest to each of one sample's. Pixels are numbered along the rows, and padding is -1."""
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
            numbers = place_mask(numbers, geometry.placement_of(op["values"], before, size), size, -1)
        elif op["code"] == Code.CROP:
            rows, columns = geometry.window_of(op["values"], op["mode"], before).indices(size)
            numbers = np.where((rows < 0) | (columns < 0), np.int32(-1), numbers[rows, columns])
        elif op["code"] in (Code.WARP, Code.TURN):
            matrix, picture = op["values"][:6].tolist(), Image.fromarray(numbers)
            numbers = np.asarray(picture.transform(size[::-1], Image.Transform.AFFINE, matrix, fillcolor=-1))
    return numbers
