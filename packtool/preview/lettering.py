"""Text on a preview."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from packtool.errors import printable

LINE = 15  # pixels from one line of text to the next
_WIDEST_NAME = 160
_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


@functools.cache
def font() -> Any:
    for name in _FONTS:
        try:
            return ImageFont.truetype(name, 12)
        except OSError:
            continue
    return ImageFont.load_default(12)


def legible(text: str, width: int) -> str:
    """A character that the font lacks is spelled out, since a row of empty boxes would say nothing."""
    missing = bytes(font().getmask("\U0010fffd"))
    text = "".join(
        each if each.isascii() or bytes(font().getmask(each)) != missing else ascii(each)[1:-1]
        for each in printable(text)[:80]
    )
    while len(text) > 3 and font().getlength(text) > width:
        text = text[:-3] + ".."
    return text


def write_names(picture: Image.Image, names: Iterable[tuple[str, float, float]]) -> None:
    """Each at its left and top, or moved inside the picture. One that would cover an earlier one is left out."""
    pen, is_free = ImageDraw.Draw(picture), np.ones(picture.size[::-1], bool)
    for name, x, y in names:
        text = legible(name, _WIDEST_NAME)
        width = round(font().getlength(text))
        left, top = max(min(int(x), picture.width - width - 1), 1), max(min(int(y), picture.height - LINE), 0)
        if (room := is_free[top + 2 : top + LINE - 2, left : left + width]).all():
            room[...] = False
            pen.text((left, top), text, fill="white", font=font(), stroke_width=1, stroke_fill="black")
