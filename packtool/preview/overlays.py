"""Draws class masks, objects' masks and keypoints on a picture. Masks are given at the picture's size."""

import colorsys
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from packtool.arrays import Array
from packtool.preview import lettering

Colour = tuple[int, int, int]
KEYPOINTS_NOTE = "Keypoints: of a mirror pair, the first is green and the second orange. A hidden one is a ring."
_OPACITY = 0.45
_MOST_NAMED, _LEAST_NAMED_SHARE = 10, 0.01  # of the classes in one picture
_SIDE_COLOURS = {1: (0, 255, 90), -1: (255, 150, 0), 0: (255, 255, 255)}


def distinct_colour(number: int) -> Colour:
    """Steps of the golden ratio keep hues apart, and later rounds are paler or darker."""
    saturation, value = ((1, 1), (0.5, 1), (1, 0.6))[number // 8 % 3]
    red, green, blue = (int(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618 % 1, saturation, value))
    return red, green, blue


def scaled(mask: Array, size: tuple[int, int]) -> Array:
    """The last two axes at this width and height, by nearest neighbour."""
    (height, width), (new_width, new_height) = mask.shape[-2:], size
    rows, columns = ((np.arange(new) + 0.5) * old // new for old, new in ((height, new_height), (width, new_width)))
    nearest: Array = mask.take(rows.astype(int), -2).take(columns.astype(int), -1)
    return nearest


def _edges(mask: Array) -> Array:
    around = np.pad(mask, 1, "edge")
    is_edge: Array = (mask != around[:-2, 1:-1]) | (mask != around[2:, 1:-1])
    is_edge |= (mask != around[1:-1, :-2]) | (mask != around[1:-1, 2:])
    return is_edge


def tint(picture: Image.Image, is_inside: Array, colour: Colour) -> None:
    """The area shows through, and its edge is solid."""
    opacity = np.where(_edges(is_inside), 255, round(255 * _OPACITY)) * is_inside
    picture.paste(colour, mask=Image.fromarray(opacity.astype(np.uint8)))


def hatch(picture: Image.Image, is_inside: Array) -> None:
    rows, columns = np.indices(is_inside.shape)
    stripes = Image.fromarray(np.where((rows + columns) % 6 < 3, 255, 60).astype(np.uint8)).convert("RGB")
    picture.paste(stripes, mask=Image.fromarray(is_inside.astype(np.uint8) * 150))


def draw_class_mask(picture: Image.Image, mask: Array, colours: Mapping[int, Colour], ignore_index: int) -> None:
    """An id without a colour leaves the picture clear."""
    ids, numbers = np.unique(mask, return_inverse=True)
    table = np.array([(*colours[id], 1) if id in colours else (0, 0, 0, 0) for id in ids.tolist()], np.uint8)
    layer = table[numbers.reshape(mask.shape)]
    layer[:, :, 3] *= np.where(_edges(mask), np.uint8(255), np.uint8(255 * _OPACITY))
    picture.paste(Image.fromarray(layer), mask=Image.fromarray(layer[:, :, 3]))
    hatch(picture, mask == ignore_index)


def name_classes(picture: Image.Image, mask: Array, names: Mapping[int, str]) -> None:
    """Many colours are hard to tell apart, so each large class gets its name, where it is thickest."""
    ids, counts = np.unique(mask, return_counts=True)
    large = ids[np.argsort(-counts)][: np.count_nonzero(counts >= _LEAST_NAMED_SHARE * mask.size)]
    placed = []
    for id in [id for id in large.tolist() if id in names][:_MOST_NAMED]:
        area = Image.fromarray(np.pad((mask == id).astype(np.uint8) * 255, 1))
        thickness = np.asarray(area.filter(ImageFilter.GaussianBlur(14)))[1:-1, 1:-1] * (mask == id)
        y, x = divmod(int(thickness.argmax()), mask.shape[1])
        placed.append((names[id], x - lettering.font().getlength(names[id]) / 2, y - lettering.LINE / 2))
    lettering.write_names(picture, placed)


def draw_keypoints(picture: Image.Image, keypoints: Array, partners: Array) -> None:
    """`keypoints` is objects x K x 3, in the picture's pixels. `partners` has each of the K's mirror partner, or -1."""
    pen, radius = ImageDraw.Draw(picture), 3 if keypoints.shape[1] <= 30 else 1.5
    sides = np.where(partners < 0, 0, np.sign(partners - np.arange(len(partners))))
    for at, number in np.argwhere(keypoints[:, :, 2] > 0).tolist():
        (x, y, visibility), colour = keypoints[at, number].tolist(), _SIDE_COLOURS[int(sides[number])]
        fill, outline = (None, colour) if visibility == 1 else (colour, (0, 0, 0))
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill, outline)
