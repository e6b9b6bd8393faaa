"""The foot of a preview: which colour is which class, and notes on what is shown."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from packtool.arrays import Array
from packtool.pack.description import short_name
from packtool.preview import lettering, overlays
from packtool.preview.lettering import LINE
from packtool.preview.overlays import Colour

_MOST_ENTRIES, _ENTRY_WIDTH, _SWATCH = 60, 190, 12


class Legend(NamedTuple):
    """For the ids in some masks. `names` has the largest class first. The background has no colour."""

    names: dict[int, str]
    colours: dict[int, Colour]
    ignore_index: int
    has_ignored: bool


def legend_of(masks: Sequence[Array], classes: Sequence[str], ignore_index: int) -> Legend:
    pixels = collections.Counter[int]()
    for mask in masks:
        ids, counts = np.unique(mask, return_counts=True)
        pixels.update(dict(zip(ids.tolist(), counts.tolist(), strict=True)))
    has_ignored = bool(pixels.pop(ignore_index, 0))
    names = {id: short_name(classes[id]) if 0 <= id < len(classes) else str(id) for id, _ in pixels.most_common()}
    coloured = [id for id, name in names.items() if id != 0 or name.lower().strip("_") not in ("background", "0")]
    colours = {id: _colour(names[id], number) for number, id in enumerate(sorted(coloured))}
    return Legend(names, colours, ignore_index, has_ignored)


def _colour(name: str, number: int) -> Colour:
    """A class that is named after its colour in the source keeps that."""
    if not re.fullmatch("#[0-9a-f]{6}", name):
        return overlays.distinct_colour(number)
    red, green, blue = bytes.fromhex(name[1:])
    return red, green, blue


def _entries(legend: Legend) -> list[tuple[Image.Image, str]]:
    entries = []
    for id in sorted(list(legend.names)[:_MOST_ENTRIES]):
        text = str(id) if legend.names[id] == str(id) else f"{id} {legend.names[id]}"
        swatch = Image.new("RGB", (_SWATCH, _SWATCH), legend.colours.get(id, "white"))
        entries.append((swatch, text if id in legend.colours else f"{text} (not tinted)"))
    if legend.has_ignored:
        overlays.hatch(swatch := Image.new("RGB", (_SWATCH, _SWATCH), "gray"), np.ones((_SWATCH, _SWATCH), bool))
        entries.append((swatch, f"{legend.ignore_index} ignored"))
    return entries


def _wrapped(text: str, width: int) -> list[str]:
    first, *words = text.split()
    lines = [first]
    for word in words:
        if lettering.font().getlength(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def foot(legend: Legend, notes: list[str], width: int, ground: Colour) -> Image.Image:
    """It has no height if there is nothing to say."""
    entries, columns = _entries(legend), max(width // _ENTRY_WIDTH, 1)
    if (more := len(legend.names) - _MOST_ENTRIES) > 0:
        notes = [f"And {more:,} smaller classes.", *notes]
    rows, lines = -(-len(entries) // columns), [line for note in notes for line in _wrapped(note, width)]
    picture = Image.new("RGB", (width, (rows + len(lines)) * (LINE + 1)), ground)
    pen = ImageDraw.Draw(picture)
    for at, (swatch, text) in enumerate(entries):
        left, top = at % columns * _ENTRY_WIDTH, at // columns * (LINE + 1)
        picture.paste(swatch, (left, top + 1))
        text = lettering.legible(text, _ENTRY_WIDTH - 2 * _SWATCH)
        pen.text((left + _SWATCH + 4, top), text, fill="black", font=lettering.font())
    for row, line in enumerate(lines, rows):
        pen.text((0, row * (LINE + 1)), line, fill="black", font=lettering.font())
    return picture
