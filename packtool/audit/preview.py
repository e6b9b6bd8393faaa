"""A contact sheet of a pack's samples, with their labels and boxes."""

import colorsys
import functools
import io
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from packtool.audit.recipes import options_for
from packtool.errors import OptionError, PacktoolError, printable
from packtool.pack import Recipe
from packtool.pack.kinds import stored_kinds
from packtool.pack.opened import Pack
from packtool.pack.samples import image_of
from packtool.pixels import Array
from packtool.read.reader import Reader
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


class _Sample(NamedTuple):
    number: int
    image: Array  # H x W x C, either uint8 or normalised as the pack says
    fields: dict[str, Any]


def _plain_pixels(image: Array, recipe: Recipe) -> Array:
    if image.dtype != np.uint8:
        image = np.nan_to_num(image.astype(np.float32))
        if recipe.normalized and recipe.mean is None:  # nothing says what black and white are
            image = (image - image.min()) / max(float(np.ptp(image)), 1e-12) * 255
        else:
            scale, bias = recipe.scale_and_bias()
            image = (image - bias) / scale
        image = np.clip(np.rint(image), 0, 255).astype(np.uint8)
    return image.repeat(3 // image.shape[2], axis=2)


def _shown_fields(pack: Pack) -> list[str]:
    names = ("label", "boxes", "polygons") if pack.manifest.detection else ("label",)
    return [name for name in names if name in pack.manifest.fields]


def _spread(pack: Pack, most: int) -> list[int]:
    spread = np.linspace(0, pack.samples - 1, min(most, pack.samples))
    return sorted(set(map(round, spread.tolist())))


def _stored(pack: Pack, most: int) -> Iterator[_Sample]:
    for index in _spread(pack, most):
        yield _Sample(index, image_of(pack, index), {name: pack.column(name)[index] for name in _shown_fields(pack)})


def _augmented(pack: Pack, most: int, recipe: str) -> Iterator[_Sample]:
    """A sample's views follow one another. Batches are of two, so that they show many ways to mix."""
    options, names = options_for(recipe, pack), _shown_fields(pack)
    count = len(options["views"]) if "views" in options else 1
    fields, indices = ["index", "image", *names], _spread(pack, max(most // count, 1))
    with Reader(
        pack.folder.path,
        2,
        shuffle=True,
        rank=0,
        world_size=1,
        indices=indices,
        layout="NHWC",
        fields=fields,
        **options,
    ) as reader:
        for batch_indices, images, *columns in reader:
            if "views" not in options:
                images = [images]
            if "views" not in options or not pack.manifest.detection:  # only fields that move come for each view
                columns = [[column] * count for column in columns]
            for (at, index), view in itertools.product(enumerate(batch_indices.tolist()), range(count)):
                values = {name: column[view][at] for name, column in zip(names, columns, strict=True)}
                yield _Sample(index, images[view][at], values)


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


def _shares(label: Array, classes: list[str]) -> list[str]:
    """The classes that a mixed and smoothed label is mostly of."""
    largest = np.argsort(-label, kind="stable")[:2].tolist()
    return [
        f"{label[each]:.0%} {_names(each, classes)[0][:9]}" for each in largest if label[each] > label.min() + 0.005
    ]


def _tile(pack: Pack, sample: _Sample, side: int, classes: list[str]) -> tuple[Image.Image, str]:
    picture = Image.fromarray(_plain_pixels(sample.image, pack.recipe))
    scale = side / max(picture.size)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    picture = picture.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC)
    label = sample.fields.get("label", [])
    if not pack.manifest.detection:
        is_soft = np.ndim(label) == 1 and "label" in sample.fields and not pack.manifest.fields["label"].shape
        return picture, ", ".join(_shares(label, classes) if is_soft else _names(label, classes)[:20])
    boxes = np.clip(np.nan_to_num(sample.fields["boxes"] * scale), -side, 2 * side).tolist()
    pen = ImageDraw.Draw(picture)
    for at, (left, top, right, bottom) in enumerate(boxes):
        number = label[at].item() if len(label) else 0
        colour = tuple(int(255 * part) for part in colorsys.hsv_to_rgb(hash(number) * 0.618 % 1, 1, 0.95))
        pen.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour, width=1 + (len(boxes) <= 30))
        if "polygons" in sample.fields and len(points := sample.fields["polygons"][at]) > 2:
            pen.polygon(np.clip(np.nan_to_num(points * scale), -side, 2 * side).ravel().tolist(), outline=colour)
        if len(boxes) <= 30 and len(label):
            name = _legible(_names(number, classes)[0], side)
            pen.text((left + 3, top + 1), name, fill="white", font=_font(), stroke_width=1, stroke_fill="black")
    return picture, f"{len(boxes):,} {'box' if len(boxes) == 1 else 'boxes'}"


def write_preview(pack: Pack, file: Place, recipe: str | None = None) -> None:
    """Of samples spread evenly over the pack, as they are stored or as a recipe augments them."""
    kind = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}.get(file.name.lower().rpartition(".")[2])
    if kind is None:
        raise OptionError(f"--preview must name a .png, .jpg or .webp file, not {file}.")
    if place_of(pack.folder.path).contains(file):
        raise PacktoolError(
            f"{file} is inside the pack, which holds nothing but its own files. Name a file outside it."
        )
    stored_kinds(pack, pack.manifest.fields)  # it checks that each box has its label and polygon
    side, columns, most = (380, 4, 12) if pack.manifest.detection else (160, 8, 40)
    classes = list(pack.manifest.classes or ())
    samples = _augmented(pack, most, recipe) if recipe else _stored(pack, most)
    tiles = [(each.number, *_tile(pack, each, side, classes)) for each in samples]
    columns = max(columns, len(tiles) // len({index for index, *_ in tiles}))  # all of a sample's views in one row
    columns, across, down = min(columns, len(tiles)), side + _GAP, side + 2 * _LINE + _GAP + 2
    sheet = Image.new("RGB", (columns * across + _GAP, math.ceil(len(tiles) / columns) * down + _GAP), (235, 235, 235))
    pen = ImageDraw.Draw(sheet)
    for at, (index, picture, caption) in enumerate(tiles):
        left, top = _GAP + at % columns * across, _GAP + at // columns * down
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
