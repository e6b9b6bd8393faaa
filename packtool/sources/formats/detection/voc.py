"""Pascal VOC's XML. Coordinates are taken as written, as torchvision takes them, and `flags` is `difficult`.

`train.txt`, `val.txt` and `test.txt` in `ImageSets/Main` make splits.
"""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from packtool.arrays import Array
from packtool.sources.files.text import Malformed
from packtool.sources.formats.detection import turned_boxes
from packtool.sources.formats.detection.annotation import (
    TURNED,
    Annotation,
    Layout,
    Reading,
    corners,
    numbers,
    stated_size,
)
from packtool.sources.formats.detection.turned_boxes import ROTATED
from packtool.sources.formats.detection.xml_text import read_xml

_CORNERS = [f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]


def _numbers_in(item: Element, tag: str, names: list[str], spot: str) -> list[float]:
    texts = [(item.findtext(f"{tag}/{name}") or "").strip() for name in names]
    expected = f"a <{tag}> of the numbers {', '.join(names[:-1])} and {names[-1]}"
    return list(numbers([texts], (len(names),), spot, expected)[0].tolist())


def _robndbox(item: Element, spot: str, reading: Reading) -> Array:
    """Its corners. DIOR-R lists them, and roLabelImg gives a centre, a size and a clockwise angle."""
    if item.find(f"robndbox/{_CORNERS[0]}") is not None:
        return np.reshape(_numbers_in(item, "robndbox", _CORNERS, spot), (4, 2))
    x, y, width, height, radians = _numbers_in(item, "robndbox", ["cx", "cy", "w", "h", "angle"], spot)
    if abs(radians) > math.tau + 0.01:
        raise Malformed(spot, f"its <angle> should be in radians, and {radians:g} looks like degrees")
    tags = [each.tag for each in item.iterfind("robndbox/*")]
    if tags.index("h") < tags.index("w"):
        reading.report.doubt(
            "Its <robndbox> has <h> before <w>, unlike roLabelImg's, so the angle may be that of either side. If it is "
            "that of <h>, swap the two tags' names.",
            {"If it is that of <w>": ["--on-doubt", "note"]},
        )
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return turned_boxes.about_its_centre(box, math.degrees(radians))


def _box_and_corners(item: Element, spot: str, reading: Reading) -> tuple[list[float], Array | None]:
    """An upright box has no corners. Of an object with both boxes, the turned one is read only if it is kept."""
    has_both = item.find("bndbox") is not None and item.find("robndbox") is not None
    if has_both and not reading.options.keeps(ROTATED):
        reading.report.leave_out(turned_boxes.LEFT_OUT, count=1)
    elif item.find("robndbox") is not None:
        return turned_boxes.box_around(points := _robndbox(item, spot, reading)), points
    box = _numbers_in(item, "bndbox", ["xmin", "ymin", "xmax", "ymax"], spot)
    for attribute in item.findall("attributes/attribute"):  # as CVAT writes them
        value = attribute.findtext("value") if attribute.findtext("name") == "rotation" else None
        if value and (degrees := numbers([value], (), spot, "a rotation in degrees")[0]) % 360:
            return turned_boxes.box_around(points := turned_boxes.about_its_centre(box, degrees)), points
    return box, None


def _read(reading: Reading) -> Iterator[Annotation]:
    root = read_xml(reading, "annotation")
    boxes, labels, flags, outlines = np.empty((len(objects := root.findall("object")), 4)), [], [], []
    for at, item in enumerate(objects):
        spot = f"<object> {at + 1:,}"
        boxes[at], points = _box_and_corners(item, spot, reading)
        outlines.append(points)
        if not (name := (item.findtext("name") or "").strip()):
            raise Malformed(spot, "it has no <name>")
        labels.append(name)
        further = max(len(item.findall(tag)) for tag in ("bndbox", "robndbox")) - 1
        reading.report.leave_out("box(es) after an object's first", hint="Give each an <object>.", count=further)
        reading.report.leave_out("part(s) of objects, such as hands", count=len(item.findall("part")))
        flags.append((item.findtext("difficult") or "").strip().lower() in ("1", "true"))
    if of_turned := [points for points in outlines if points is not None]:
        reading.report.read_as("boxes", TURNED)
        turned_boxes.tell_left_out(of_turned, reading.report)
    boxes = corners(boxes)
    turned = turned_boxes.kept(boxes, outlines) if reading.options.keeps(ROTATED) else None
    size = stated_size(root.findtext("size/height"), root.findtext("size/width"))
    references = reading.reference, (root.findtext("filename") or "").strip()  # <filename> outlives renaming
    yield Annotation(
        tuple(filter(None, references)), "", boxes, labels, None, np.array(flags, bool), size, turned=turned
    )


XML = Layout(
    "Pascal VOC",
    ".xml",
    r"(?i)<(?:\w+:)?annotation[\s>/]",
    _read,
    is_per_image=True,
    boxes_on="upright",
    flags_mean="difficult",
)
