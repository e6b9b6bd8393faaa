"""One sample of a preview: its picture with everything drawn on it, and its caption."""

import colorsys
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.images.geometry import bounding_boxes
from packtool.pack import IMAGE, Manifest
from packtool.pack.field_types import HasColumns
from packtool.preview import contrast, lettering, overlays
from packtool.preview.legend import Legend
from packtool.preview.samples import Sample

_MOST_NAMED_BOXES = 30


class Tile(NamedTuple):
    """`fields` are at the picture's scale, and the pictures of the other `roles` have its size."""

    number: int
    picture: Image.Image
    fields: dict[str, Any]
    roles: dict[str, Image.Image]


def tile_of(manifests: Mapping[str, Manifest], sample: Sample, side: int) -> Tile:
    """`manifests` has one for each role."""
    picture = Image.fromarray(contrast.as_rgb(sample.image, manifests[IMAGE]))
    scale, fields = side / max(picture.size), dict(sample.fields)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    if "mask" in fields:
        fields["mask"] = overlays.scaled(fields["mask"], size)
    if "masks" in fields:
        fields["masks"] = map(functools.partial(overlays.scaled, size=size), fields["masks"])
    if "rotated_boxes" in fields:
        fields.setdefault("boxes", bounding_boxes(fields["rotated_boxes"]))
        # A corner that is pulled in would bend its sides, so only those that are absurdly far are.
        fields["rotated_boxes"] = np.clip(np.nan_to_num(fields["rotated_boxes"] * scale), -50 * side, 50 * side)
    for key in fields.keys() & {"boxes", "polygons"}:
        fields[key] = np.clip(np.nan_to_num(fields[key] * scale), -side, 2 * side)
    if "keypoints" in fields:
        fields["keypoints"] = fields["keypoints"] * (scale, scale, 1)
    roles = {
        name: _resized(Image.fromarray(contrast.as_rgb(image, manifests[name])), size, manifests[name].recipe.depth)
        for name, image in sample.roles.items()
    }
    return Tile(sample.number, _resized(picture, size, manifests[IMAGE].recipe.depth), fields, roles)


def _resized(picture: Image.Image, size: tuple[int, int], is_depth: bool) -> Image.Image:
    is_sharp = is_depth or max(size) >= 2 * max(picture.size)
    return picture.resize(size, Image.Resampling.NEAREST if is_sharp else Image.Resampling.BICUBIC)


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


def caption(pack: HasColumns, tile: Tile, legend: Legend) -> str:
    classes, label = list(pack.manifest.classes or ()), tile.fields.get("label", [])
    if pack.manifest.detection:
        return counted(len(tile.fields["boxes"]), "box") if "boxes" in tile.fields else ""
    if "label" not in tile.fields and "mask" in tile.fields:
        ids, counts = np.unique(tile.fields["mask"], return_counts=True)
        shares = sorted(zip((counts / counts.sum()).tolist(), ids.tolist(), strict=True), reverse=True)[:4]
        names = {id: f"id {id}" if name == str(id) else name for id, name in legend.names.items()}
        return ", ".join(f"{share:.0%} {names.get(id, 'ignored')}" for share, id in shares)
    is_soft = np.ndim(label) == 1 and "label" in tile.fields and not pack.manifest.fields["label"].shape
    return ", ".join(_shares(label, classes) if is_soft else _names(label, classes)[:20])


def draw(pack: HasColumns, tile: Tile, legend: Legend, shown: dict[str, str]) -> None:
    picture, fields = tile.picture, tile.fields
    if "mask" in fields:
        overlays.draw_class_mask(picture, fields["mask"], legend.colours, legend.ignore_index)
        overlays.name_classes(picture, fields["mask"], {id: legend.names[id] for id in legend.colours})
    if "boxes" in fields:
        _draw_objects(picture, fields, list(pack.manifest.classes or ()))
    if "keypoints" in fields and fields["keypoints"].size:
        count = fields["keypoints"].shape[-2]
        partners = pack.column(shown["keypoints"])[tile.number].reshape(-1, count, 4)[0, :, 3]
        overlays.draw_keypoints(picture, fields["keypoints"].reshape(-1, count, 3), partners)


def _class_colour(label: Any) -> overlays.Colour:
    red, green, blue = (int(255 * part) for part in colorsys.hsv_to_rgb(hash(label) * 0.618 % 1, 1, 0.95))
    return red, green, blue


def _draw_objects(picture: Image.Image, fields: dict[str, Any], classes: list[str]) -> None:
    """A colour stands for a class. With masks it stands for an object, so that neighbours can be told apart."""
    boxes, pen = fields["boxes"].tolist(), ImageDraw.Draw(picture)
    labels = fields["label"].tolist() if "label" in fields else [0] * len(boxes)
    colours, are_few = list(map(_class_colour, labels)), len(boxes) <= _MOST_NAMED_BOXES
    if "masks" in fields:
        colours = list(map(overlays.distinct_colour, range(len(boxes))))
        for mask, colour in zip(fields["masks"], colours, strict=True):
            overlays.tint(picture, mask > 0, colour)
    for at, (left, top, right, bottom) in enumerate(boxes):
        width = 2 if are_few and "masks" not in fields else 1
        if "rotated_boxes" in fields:
            pen.line(fields["rotated_boxes"][at, [0, 1, 2, 3, 0]].ravel().tolist(), colours[at], width)
        else:
            pen.rectangle((left, top, max(left, right), max(top, bottom)), outline=colours[at], width=width)
        if "polygons" in fields and len(points := fields["polygons"][at]) > 2:
            pen.polygon(points.ravel().tolist(), outline=colours[at])
    if are_few and "label" in fields:
        largest_first = np.argsort(-(fields["boxes"][:, 2:] - fields["boxes"][:, :2]).prod(axis=1)).tolist()
        spots = [box[:2] for box in boxes]
        if "rotated_boxes" in fields:  # the upright box's corner may be far from the object
            spots = [min(corners, key=sum) for corners in fields["rotated_boxes"].tolist()]
        names = ((_names(labels[at], classes)[0], spots[at][0] + 3, spots[at][1] + 1) for at in largest_first)
        lettering.write_names(picture, names)
