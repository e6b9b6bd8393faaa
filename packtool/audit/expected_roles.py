"""How each of a sample's images should lie beside its first. Like expected.py, it shares no code with the converter."""

import numpy as np
from PIL import Image

from packtool.audit.expected import Picture, Size, pixel_numbers, upright
from packtool.pack import Recipe


def cut(picture: Picture, grid: int) -> Picture:
    """To whole multiples of the grid, from the top left."""
    width, height = picture.planes[0].size
    box = 0, 0, width - width % grid, height - height % grid
    return picture._replace(planes=[plane.crop(box) for plane in picture.planes])


def beside(own: Picture, grid: int, first: Picture, recipe: Recipe, lines_up: str | None) -> Picture:
    """`own` is as its file stores it, and `first` as its `recipe` keeps it. `lines_up` is what the user said."""
    is_turned, cells = recipe.exif == "apply", np.array(first.planes[0].size) // recipe.grid

    def lined_up(as_shown: bool) -> Picture:
        planes = [upright(plane, own.orientation) for plane in own.planes] if as_shown else own.planes
        planes = cut(own._replace(planes=planes), grid).planes
        if as_shown != is_turned:
            planes = [(upright if is_turned else _unturned)(plane, first.orientation) for plane in planes]
        return own._replace(planes=planes)

    is_likely_shown = own.orientation != first.orientation and lines_up != "stored"
    ways = [lined_up(is_likely_shown), lined_up(not is_likely_shown)]
    return next((way for way in ways if way.planes[0].size == tuple(cells * grid)), ways[0])


def _unturned(plane: Image.Image, orientation: int) -> Image.Image:
    """The picture that `upright` turns into this one."""
    size: Size = plane.size[::-1] if orientation >= 5 else plane.size
    numbers = np.asarray(upright(Image.fromarray(pixel_numbers(size)), orientation))
    return Image.fromarray(np.asarray(plane).ravel()[numbers.argsort(axis=None)].reshape(size[::-1]))
