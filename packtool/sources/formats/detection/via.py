"""The VGG Image Annotator, versions 1 and 2: its export of annotations as JSON or CSV, or a saved project.

A region's attributes are the user's own, so the class is its one attribute, or `--label-column`.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError, printable, some
from packtool.sources.files.text import Malformed, TextFile, json_faults, read_json
from packtool.sources.formats.detection import shapes
from packtool.sources.formats.detection.annotation import (
    AROUND,
    MASKS_LEFT_OUT,
    NO_CLASS,
    Annotation,
    Layout,
    Reading,
    member,
    numbers,
)
from packtool.sources.splits import Fault
from packtool.sources.tables.delimited import cut_into_cells
from packtool.sources.tables.table import Table

_SHAPE = "region_shape_attributes"
_CSV_SIGN = rf'(?i)([,;\t])[ "]*{_SHAPE}'
# The attributes of the tool's demo project, which people label in and leave as they are
_UNTOUCHED = {"name": "not_defined", "type": "unknown", "image_quality": "good, frontal, good_illumination"}
_NUMBERS = {
    "rect": ("x", "y", "width", "height"),
    "circle": ("cx", "cy", "r", "r"),
    "ellipse": ("cx", "cy", "rx", "ry"),
}


def _regions(entry: Any) -> list[dict[str, Any]]:
    """Version 1 has them by their numbers."""
    regions = entry.get("regions") if isinstance(entry, dict) else None
    listed = list(regions.values()) if isinstance(regions, dict) else regions if isinstance(regions, list) else []
    return [each for each in listed if isinstance(each, dict)]


def _attribute(region: dict[str, Any], key: str) -> str:
    """A checkbox has its choices by their names."""
    attributes = region.get("region_attributes")
    value = attributes.get(key) if isinstance(attributes, dict) else None
    return (
        ", ".join(name for name in value if value[name])
        if isinstance(value, dict)
        else ""
        if value is None
        else str(value).strip()
    )


def _class_key(regions: list[dict[str, Any]], reading: Reading) -> str:
    """Or "" if the regions have no class."""
    keys = dict.fromkeys(
        key for each in regions if isinstance(each.get("region_attributes"), dict) for key in each["region_attributes"]
    )
    columns = {key: [_attribute(each, key) for each in regions] for key in keys}
    columns = {key: values for key, values in columns.items() if {*values} - {"", _UNTOUCHED.get(key)}}
    if (chosen := reading.options.label_column) and chosen not in (*keys, "none") and regions:
        raise OptionError(
            f"--label-column is {chosen!r}, but the regions of {reading.file} have {some(list(keys), 20)}."
        )
    found = (
        [chosen]
        if chosen
        else list(columns)
        if len(columns) < 2
        else Table(reading.file, columns).label(reading.report)
    )
    if columns and not found:
        choices = {f"For {printable(key)}": ["--label-column", key] for key in columns}
        reading.report.stop(f"The classes of {reading.file} could be in any of {some(list(columns), 12)}.", choices)
    for key in (key for key in columns if key not in found):
        reading.report.leave_out_once("attribute(s) of regions", key)
    return found[0] if found and found[0] in keys else ""


def _outline(shape: dict[str, Any], spot: str) -> Array | None:
    """Its points, or None for one without an area."""
    kind = shape.get("name")
    if kind in ("polygon", "polyline"):
        points = numbers(
            [shape.get("all_points_x"), shape.get("all_points_y")],
            (len(xs) if isinstance(xs := shape.get("all_points_x"), list) else 1,),
            spot,
            "a polygon with as many x as y",
        ).T
        return points if len(points) > 2 else None
    if kind == "point":
        return None
    if not isinstance(kind, str) or kind not in _NUMBERS:
        raise Malformed(spot, f"a region has the shape {printable(repr(kind)[:30])}, which is not known")
    x, y, across, down = numbers([[shape.get(key) for key in _NUMBERS[kind]]], (4,), spot, f"a {kind} of numbers")[
        0
    ].tolist()
    if kind == "rect":
        return np.array([[x, y], [x + across, y + down]])
    radians = numbers([shape.get("theta", 0)], (), spot, "an angle")[0]
    return shapes.ellipse_outline(x, y, across, down, math.degrees(radians)).reshape(-1, 2)


def _annotation(entry: dict[str, Any], name: str, spot: str, key: str, reading: Reading) -> Annotation:
    boxes, labels, masks, keeps_masks = [], [], [], reading.options.keeps("masks")
    for region in _regions(entry):
        if (points := _outline(member(region, "shape_attributes", dict, spot), spot)) is None:
            reading.report.leave_out("point(s) or line(s), which have no box", count=1)
            continue
        if not (label := _attribute(region, key) if key else NO_CLASS):
            raise Malformed(spot, f"one of its regions has no {printable(key)}")
        boxes.append([*points.min(axis=0), *points.max(axis=0)])
        labels.append(label)
        masks.append(shapes.of_polygons([points.ravel()], spot) if keeps_masks else shapes.NO_SHAPE)
        if len(points) > 2:
            reading.report.read_as("boxes", AROUND)
            reading.report.leave_out(MASKS_LEFT_OUT, count=not keeps_masks)
    return Annotation(
        (name,),
        spot,
        np.reshape(boxes, (-1, 4)),
        labels,
        shapes=shapes.ObjectShapes(tuple(masks)) if keeps_masks else None,
    )


def _entries_of_csv(reading: Reading) -> dict[str, Any]:
    """It has a line for each region, and JSON in its cells."""
    text, entries = TextFile(reading.file, reading.limit_bytes), dict[str, Any]()
    delimiter = next((found[1] for line in text.lines() if (found := re.search(_CSV_SIGN, line))), ",")
    headings: list[str] = []
    for line, cells in cut_into_cells(text, delimiter):
        if _SHAPE in map(str.lower, cells):
            headings = [cell.lstrip("#").lower() for cell in cells]
        elif (row := dict(zip(headings, cells, strict=False))) and (name := row.get("filename")):
            with json_faults(line - 1):
                shape, attributes = (json.loads(row.get(key) or "{}") for key in (_SHAPE, "region_attributes"))
            regions = entries.setdefault(name, {"filename": name, "regions": []})["regions"]
            regions += [{"shape_attributes": shape, "region_attributes": attributes}] if shape else []
    return entries


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    is_csv = reading.file.name.lower().endswith(".csv")
    content = _entries_of_csv(reading) if is_csv else read_json(reading.file, reading.limit_bytes)
    entries = content.get("_via_img_metadata", content) if isinstance(content, dict) else None
    if not isinstance(entries, dict):
        raise Malformed("", "it should have an entry for each image, with its filename and regions")
    key = _class_key([region for entry in entries.values() for region in _regions(entry)], reading)
    for id, entry in entries.items():
        spot, name = f"key {printable(id)}", id
        try:
            yield _annotation(entry, name := member(entry, "filename", str, spot), spot, key, reading)
        except Malformed as error:
            yield reading.fault(name, error)


_SIGN = r'"(?:shape_attributes|_via_img_metadata|_via_settings)"\s*:'
JSON = Layout(
    "the VGG Image Annotator",
    ".json",
    _SIGN,
    _read,
    is_per_image=False,
    boxes_on="upright",
    lists_every_image=False,
    has_columns=True,
)
CSV = JSON._replace(extension=".csv", sign=_CSV_SIGN)
