"""Where an image lands on its canvas, and where its boxes land with it. Sizes and offsets are torchvision's."""

from typing import Any, NamedTuple

import numpy as np

from packtool.pixels.arrays import Array

MAX_SIDE = 1 << 24
Size = tuple[int, int]


class Placement(NamedTuple):
    """A box of an image, resized to the placed size and laid at (top, left) on a black canvas, which may cut it.

    `flip` then mirrors the canvas. Each member is a number, or an array with one number for each image.
    """

    height: Any
    width: Any
    box_top: Any
    box_left: Any
    box_height: Any
    box_width: Any
    placed_height: Any
    placed_width: Any
    top: Any = 0
    left: Any = 0
    flip: Any = 0

    def table(self) -> Array:
        """One row of int64 for each image, as the kernel reads it."""
        rows = np.empty((np.broadcast(*self).size, len(self)), np.int64)
        for column, values in enumerate(self):
            rows[:, column] = values
        return rows


def whole(height: Any, width: Any, top: Any = 0, left: Any = 0) -> Placement:
    """The whole image at its own size."""
    return Placement(height, width, 0, 0, height, width, height, width, top, left)


def center_offset(side: Any, canvas_side: int) -> Any:
    """Where CenterCrop puts an image: it rounds half a cut to even, and half a padding down."""
    excess = side - canvas_side
    cut = excess // 2 + (excess % 4 == 3)
    return (excess < 0) * (-excess // 2) - (excess >= 0) * cut


def short_side_size(height: int, width: int, short_side: int) -> Size:
    """The size that Resize(short_side) gives."""
    if width <= height:
        return int(short_side * height / width), short_side
    return short_side, int(short_side * width / height)


def contained_size(height: int, width: int, canvas: Size) -> Size:
    """The largest size of the same aspect that fits the canvas."""
    scale = min(canvas[0] / height, canvas[1] / width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def place_objects(objects: dict[str, Any], placement: Placement, canvas: Size) -> dict[str, Any]:
    """Move one image's boxes and polygons onto its canvas. Boxes are cut at the picture's edge; polygons stay whole.

    An object whose box has no area left is dropped from every field.
    """
    p = placement
    scale = np.array([p.placed_width / p.box_width, p.placed_height / p.box_height])
    shift = np.array([p.left, p.top]) - scale * (p.box_left, p.box_top)
    low = max(p.left, 0), max(p.top, 0)
    high = min(p.left + p.placed_width, canvas[1]), min(p.top + p.placed_height, canvas[0])
    corners = np.minimum(np.maximum(objects["boxes"].reshape(-1, 2, 2) * scale + shift, low), high)
    if p.flip:
        corners[:, :, 0] = canvas[1] - corners[:, ::-1, 0]
    corners = corners.astype(np.float32)
    moved = {**objects, "boxes": corners.reshape(-1, 4)}
    if "polygons" in objects:
        points = objects["polygons"] * scale + shift
        if p.flip:
            points[..., 0] = canvas[1] - points[..., 0]
        moved["polygons"] = points.astype(np.float32)
    kept = (corners[:, 1] > corners[:, 0]).all(axis=1)
    return {name: values[kept] for name, values in moved.items()}


def upright(image: Array, orientation: int) -> Array:
    """The image as a viewer shows it, given its EXIF orientation."""
    if orientation >= 5:
        image = image.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image


def upright_points(points: Array, orientation: int, upright_size: Size) -> Array:
    """Where (x, y) points of the stored image lie after `upright`."""
    x, y = (points[..., 1], points[..., 0]) if orientation >= 5 else (points[..., 0], points[..., 1])
    if orientation in (2, 3, 6, 7):
        x = upright_size[1] - x
    if orientation in (3, 4, 7, 8):
        y = upright_size[0] - y
    return np.stack([x, y], axis=-1)


def stored_points(points: Array, orientation: int, stored_size: Size) -> Array:
    """The inverse of `upright_points`. Every turn undoes itself, but for the two quarter turns."""
    return upright_points(points, {6: 8, 8: 6}.get(orientation, orientation), stored_size)


def bounding_boxes(points: Array) -> Array:
    """N x P x 2 points to N x 4 boxes."""
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
