"""A contact sheet of a pack's samples, with their labels and boxes."""

import colorsys
import functools
import io
import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from packtool.errors import OptionError, PacktoolError, printable
from packtool.pack.kinds import stored_kinds
from packtool.pack.opened import Pack
from packtool.pack.samples import image_of
from packtool.pixels import Array
from packtool.storage.paths import place_of
from packtool.storage.place import Place

_GAP, _LINE = 6, 15
_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


@functools.cache
def _font() -> Any:
    for name in _FONTS:
        try:
            return ImageFont.truetype(name, 12)
        except OSError:
            continue
    return ImageFont.load_default(12)


def _legible(text: str, width: int) -> str:
    """A character that the font lacks is spelled out, since a row of empty boxes would say nothing."""
    font = _font()
    missing = bytes(font.getmask("\U0010fffd"))
    text = "".join(
        each if each.isascii() or bytes(font.getmask(each)) != missing else ascii(each)[1:-1]
        for each in printable(text)[:80]
    )
    while len(text) > 3 and font.getlength(text) > width:
        text = text[:-3] + ".."
    return text


def _plain_pixels(pack: Pack, index: int) -> Array:
    image, recipe = image_of(pack, index), pack.recipe
    if recipe.normalized:
        image = np.nan_to_num(image.astype(np.float32))
        if recipe.mean is None:  # nothing says what black and white are
            image = (image - image.min()) / max(float(np.ptp(image)), 1e-12) * 255
        else:
            scale, bias = recipe.scale_and_bias()
            image = (image - bias) / scale
        image = np.clip(np.rint(image), 0, 255).astype(np.uint8)
    return image.repeat(3 // image.shape[2], axis=2)


def _names(label: Any, classes: list[str]) -> list[str]:
    values = np.ravel(label).tolist()
    if len(values) == len(classes) > 1 and isinstance(values[0], float):  # one value for each class
        return [name for name, value in zip(classes, values, strict=True) if value > 0]
    return [
        classes[each]
        if isinstance(each, int) and 0 <= each < len(classes)
        else f"{each:g}"
        if isinstance(each, float)
        else str(each)
        for each in values
    ]


def _tile(pack: Pack, index: int, side: int, classes: list[str]) -> tuple[Image.Image, str]:
    picture = Image.fromarray(_plain_pixels(pack, index))
    scale = side / max(picture.size)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    picture = picture.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC)
    label = pack.column("label")[index] if "label" in pack.manifest.fields else []
    if not pack.manifest.detection:
        return picture, ", ".join(_names(label, classes)[:20])
    boxes, pen = (
        np.clip(np.nan_to_num(pack.column("boxes")[index] * scale), -side, 2 * side).tolist(),
        ImageDraw.Draw(picture),
    )
    for at, (left, top, right, bottom) in enumerate(boxes):
        number = label[at].item() if len(label) else 0
        colour = tuple(int(255 * part) for part in colorsys.hsv_to_rgb(hash(number) * 0.618 % 1, 1, 0.95))
        pen.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour, width=1 + (len(boxes) <= 30))
        if "polygons" in pack.manifest.fields and len(points := pack.column("polygons")[index][at]) > 2:
            pen.polygon(np.clip(np.nan_to_num(points * scale), -side, 2 * side).ravel().tolist(), outline=colour)
        if len(boxes) <= 30 and len(label):
            name = _legible(_names(number, classes)[0], side)
            pen.text((left + 3, top + 1), name, fill="white", font=_font(), stroke_width=1, stroke_fill="black")
    return picture, f"{len(boxes):,} {'box' if len(boxes) == 1 else 'boxes'}"


def write_preview(pack: Pack, file: Place) -> None:
    """Of samples spread evenly over the pack."""
    kind = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}.get(file.name.lower().rpartition(".")[2])
    if kind is None:
        raise OptionError(f"--preview must name a .png, .jpg or .webp file, not {file}.")
    if place_of(pack.folder.path).contains(file):
        raise PacktoolError(
            f"{file} is inside the pack, which holds nothing but its own files. Name a file outside it."
        )
    stored_kinds(pack, pack.manifest.fields)  # it checks that each box has its label and polygon
    side, columns, most = (380, 4, 12) if pack.manifest.detection else (160, 8, 40)
    indices = np.unique(np.linspace(0, pack.samples - 1, min(most, pack.samples)).round().astype(int)).tolist()
    columns, across, down = min(columns, len(indices)), side + _GAP, side + 2 * _LINE + _GAP + 2
    sheet = Image.new(
        "RGB", (columns * across + _GAP, math.ceil(len(indices) / columns) * down + _GAP), (235, 235, 235)
    )
    pen, classes = ImageDraw.Draw(sheet), list(pack.manifest.classes or ())
    for at, index in enumerate(indices):
        left, top = _GAP + at % columns * across, _GAP + at // columns * down
        picture, caption = _tile(pack, index, side, classes)
        sheet.paste(picture, (left + (side - picture.width) // 2, top + side - picture.height))
        name = pack.column("name")[index].rpartition("/")[2]
        pen.text((left, top + side + 1), _legible(caption, side), fill="black", font=_font())
        pen.text(
            (left, top + side + 1 + _LINE),
            _legible(f"#{index} {name if name != str(index) else ''}", side),
            fill=(90, 90, 90),
            font=_font(),
        )
    sheet.save(buffer := io.BytesIO(), kind)
    file.write(buffer.getvalue())
