"""One XML file, exported as "CVAT for images". Classes are in the order of its labels, and `flags` is `occluded`.

Subsets are splits. For a polygon, ellipse, mask or turned box, the box around it is stored. Tags, points and lines are
left out, and a video's tracks are refused.
"""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable
from packtool.sources.files.text import Malformed
from packtool.sources.formats.detection import shapes, turned_boxes
from packtool.sources.formats.detection.annotation import (
    AROUND,
    MASKS_LEFT_OUT,
    TURNED,
    Annotation,
    Layout,
    Reading,
    corners,
    numbers,
    stated_size,
)
from packtool.sources.formats.detection.turned_boxes import OTHER_SHAPE, ROTATED
from packtool.sources.formats.detection.xml_text import read_xml
from packtool.sources.splits import Fault

_SHAPES = ("box", "polygon", "ellipse", "mask")


def _attributes(shape: Element, names: str, spot: str) -> list[float]:
    """A rotation may be missing."""
    values = [shape.get(name, "0" if name == "rotation" else "") for name in names.split()]
    return list(numbers([values], (len(values),), spot, f"a <{shape.tag}> with the numbers {names}")[0].tolist())


def _box_and_outline(shape: Element, spot: str, reading: Reading) -> tuple[list[float], Array | None]:
    """An upright box has no outline. CVAT writes a turned one as it was before it was turned about its centre."""
    if shape.tag == "box":
        *box, degrees = _attributes(shape, "xtl ytl xbr ybr rotation", spot)
        if not degrees % 360:
            return box, None
        reading.report.read_as("boxes", TURNED)
        points = turned_boxes.about_its_centre(box, degrees)
        turned_boxes.tell_left_out([points], reading.report)
        return turned_boxes.box_around(points), points
    reading.report.read_as("boxes", AROUND)
    if shape.tag == "mask":
        left, top, width, height = _attributes(shape, "left top width height", spot)
        return [left, top, left + width, top + height], OTHER_SHAPE
    if shape.tag == "ellipse":
        x, y, across, down, degrees = _attributes(shape, "cx cy rx ry rotation", spot)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
        return [x - across, y - down, x + across, y + down], OTHER_SHAPE
    points = _points(shape, spot)
    return turned_boxes.box_around(points), points


def _points(polygon: Element, spot: str) -> Array:
    pairs = [pair.split(",") for pair in polygon.get("points", "").strip("; ").split(";")]
    return numbers(pairs, (2,), spot, "a <polygon> with points such as 1,2;3,4;5,6")


def _mask(shape: Element, spot: str) -> bytes:
    if shape.tag == "polygon":
        return shapes.of_polygons([_points(shape, spot).ravel()], spot)
    if shape.tag == "ellipse":
        return shapes.of_polygons([shapes.ellipse_outline(*_attributes(shape, "cx cy rx ry rotation", spot))], spot)
    if shape.tag == "mask":
        left, top, width, height = map(int, _attributes(shape, "left top width height", spot))
        runs = numbers(shape.get("rle", "").split(","), (), spot, "a <mask> with an rle such as 3, 1, 4")
        return shapes.of_patch(top, left, (height, width), runs, spot)
    return shapes.NO_SHAPE


def _annotation(image: Element, name: str, spot: str, reading: Reading) -> Annotation:
    objects = [each for each in image if each.tag in _SHAPES]
    if not name or not all(each.get("label", "").strip() for each in objects):
        raise Malformed(spot, "one of its shapes has no label" if name else "it has no name")
    drawn = [_box_and_outline(each, spot, reading) for each in objects]
    boxes = corners(np.array([box for box, _ in drawn], np.float64).reshape(-1, 4))
    for each in (each for each in image if each.tag not in _SHAPES):
        reading.report.leave_out(f"<{printable(each.tag[:20])}> shape(s), which have no box", count=1)
    reading.report.leave_out("attribute(s) of objects", count=sum(len(each.findall("attribute")) for each in objects))
    flags = np.array([each.get("occluded") == "1" for each in objects], bool)
    size = stated_size(image.get("height"), image.get("width"))
    subset, labels = image.get("subset", "").strip(), [each.get("label") for each in objects]
    references = (f"{subset}/{name}", name) if subset else (name,)  # a project's images lie in their subsets' folders
    masks = None
    if reading.options.keeps("masks"):
        masks = shapes.ObjectShapes(tuple(_mask(each, spot) for each in objects))
    else:
        reading.report.leave_out(MASKS_LEFT_OUT, count=sum(each.tag != "box" for each in objects))
    turned = turned_boxes.kept(boxes, [outline for _, outline in drawn]) if reading.options.keeps(ROTATED) else None
    return Annotation(references, spot, boxes, labels, None, flags, size, split=subset, shapes=masks, turned=turned)


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    root = read_xml(reading, "annotations")
    if root.find("track") is not None:
        raise Malformed("", 'it has the tracks of a video. Export the task as "CVAT for images"')
    for label in root.iterfind("meta//labels/label"):
        is_a_class = (
            label.findtext("type") not in ("tag", "skeleton", "points", "polyline") and label.find("parent") is None
        )
        if is_a_class and (name := (label.findtext("name") or "").strip()) and name not in reading.classes:
            reading.classes.append(name)
    for at, image in enumerate(root.findall("image")):
        name, spot = image.get("name", ""), f"<image> {at + 1:,}"
        try:
            yield _annotation(image, name, spot, reading)
        except Malformed as error:
            yield reading.fault(name or spot, error)


XML = Layout(
    "CVAT",
    ".xml",
    r"<annotations[\s>]",
    _read,
    is_per_image=False,
    boxes_on="upright",
    lists_every_image=False,
    flags_mean="occluded",
)
