"""A line for each image, with its name and then `xmin,ymin,xmax,ymax,class` for each object, as keras-yolo3 has it.

An image may also have several lines. Roboflow calls the file `_annotations.txt`, and names the classes in
`_classes.txt` beside it.
"""

import re
from collections.abc import Iterator

from packtool.errors import printable
from packtool.sources.files.listing import listing
from packtool.sources.files.text import Malformed, TextFile, read_classes
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, corners, numbers
from packtool.sources.splits import Fault

_NAME = r'(?i:"?(.*?\.(?:jpe?g|png|bmp|tiff?|webp|ppm))"?)(?=\s|$)'


def _classes_beside(reading: Reading) -> list[str]:
    names = listing(reading.file.parent, reading.options)[1]
    lists = sorted(name for name in names if re.fullmatch(r"(?i).*classes\.txt|.*\.names", name))
    if len(lists) != 1 and "_classes.txt" not in lists:
        return []
    reading.report.use(file := reading.file.parent / ("_classes.txt" if "_classes.txt" in lists else lists[0]))
    return read_classes(file, reading.limit_bytes)


def _annotation(name: str, rest: str, spot: str, classes: list[str]) -> Annotation:
    written = [word.split(",") for word in re.sub(r"\s*,\s*", ",", rest).split()]
    rows = numbers(written, (5,), spot, "an image's name, and then xmin,ymin,xmax,ymax,class for each object")
    for label in rows[:, 4].tolist():
        if not label.is_integer() or not 0 <= label < (len(classes) or 2**31):
            raise Malformed(
                spot, f"it has the class {label:g}" + (f", and {len(classes):,} are named" if classes else "")
            )
    labels = rows[:, 4].astype(int).tolist()
    return Annotation((name,), spot, corners(rows[:, :4]), [classes[label] for label in labels] if classes else labels)


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    classes = _classes_beside(reading)
    reading.classes.extend(name for name in classes if name not in reading.classes)
    images = dict[str, tuple[str, list[str]]]()  # each one's first line, and what its lines say
    for number, line in enumerate(map(str.strip, TextFile(reading.file, reading.limit_bytes).lines()), 1):
        spot = f"line {number:,}"
        if named := re.match(_NAME, line):
            images.setdefault(named[1], (spot, []))[1].append(line[named.end() :])
        elif line and not line.startswith("#"):
            cause = f"it should begin with an image's name, and is {printable(line[:40])}"
            yield reading.fault(spot, Malformed(spot, cause))
    for name, (spot, rests) in images.items():
        try:
            yield _annotation(name, " ".join(dict.fromkeys(rests)), spot, classes)
        except Malformed as error:
            yield reading.fault(name, error)


_SIGN = r'(?i)\.(?:jpe?g|png|bmp|tiff?|webp|ppm)"?[ \t]+(?:-?[\d.]+, ?){4}\d+(?![\d,.])'
TEXT = Layout(
    "boxes on a line for each image",
    ".txt",
    _SIGN,
    _read,
    is_per_image=False,
    boxes_on="upright",
    lists_every_image=False,
)
