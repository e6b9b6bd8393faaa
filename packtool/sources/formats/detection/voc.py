"""Pascal VOC's XML. Coordinates are taken as written, as torchvision takes them, and `flags` is <difficult>."""

from collections.abc import Iterator

import numpy as np

from packtool.sources.files.text import Malformed
from packtool.sources.formats.detection.annotation import (
    TURNED,
    Annotation,
    Layout,
    Reading,
    around_turned,
    corners,
    numbers,
    stated_size,
)
from packtool.sources.formats.detection.xml_text import read_xml


def _read(reading: Reading) -> Iterator[Annotation]:
    root = read_xml(reading, "annotation")
    boxes, labels, flags = np.empty((len(objects := root.findall("object")), 4)), [], []
    for at, item in enumerate(objects):
        spot = f"<object> {at + 1:,}"
        sides = [(item.findtext(f"bndbox/{side}") or "").strip() for side in ("xmin", "ymin", "xmax", "ymax")]
        boxes[at] = numbers([sides], (4,), spot, "a <bndbox> of the numbers xmin, ymin, xmax and ymax")[0]
        if not (name := (item.findtext("name") or "").strip()):
            raise Malformed(spot, "it has no <name>")
        labels.append(name)
        for attribute in item.findall("attributes/attribute"):  # as CVAT writes them
            if attribute.findtext("name") == "rotation" and (value := attribute.findtext("value")):
                degrees = numbers([value], (), spot, "a rotation in degrees")[0]
                boxes[at] = around_turned(boxes[at].tolist(), degrees)
                if degrees % 180:
                    reading.report.read_as("boxes", TURNED)
        further = len(item.findall("bndbox")) - 1
        reading.report.leave_out("box(es) after an object's first", hint="Give each an <object>.", count=further)
        reading.report.leave_out("part(s) of objects, such as hands", count=len(item.findall("part")))
        flags.append((item.findtext("difficult") or "").strip().lower() in ("1", "true"))
    size = stated_size(root.findtext("size/height"), root.findtext("size/width"))
    references = reading.reference, (root.findtext("filename") or "").strip()  # <filename> outlives renaming
    yield Annotation(tuple(filter(None, references)), "", corners(boxes), labels, None, np.array(flags, bool), size)


XML = Layout(
    "Pascal VOC",
    ".xml",
    r"(?i)<(?:\w+:)?annotation[\s>/]",
    _read,
    is_per_image=True,
    boxes_on="upright",
    flags_mean="difficult",
)
