"""YOLO's text: `class x y width height` in 0..1 on each line. An outline's line gives the box around it."""

import re
from collections.abc import Iterator

import numpy as np
import yaml

from packtool.errors import SourceError, printable
from packtool.pack.place import Place
from packtool.sources.detection.annotation import Annotation, Layout, Reading, corners, numbers
from packtool.sources.files import listing
from packtool.sources.text import Malformed, lines_of, read_classes, read_text

_MAX_YAML_BYTES = 4 << 20


def _read(reading: Reading) -> Iterator[Annotation]:
    boxes, labels = [], []
    for number, line in enumerate(lines_of(read_text(reading.file, reading.limit_bytes)), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        spot = f"line {number:,}"
        label, *values = numbers(words, (), spot, "a class and four numbers").tolist()
        if len(values) in (4, 5):  # a fifth is a detector's confidence
            x, y, width, height = values[:4]
            boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        elif len(values) >= 6 and len(values) % 2 == 0:
            boxes.append([min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])])
        else:
            raise Malformed(spot, f"it should have a class and four numbers, and has {len(words)} values")
        if not label.is_integer() or not 0 <= label < 2**31:
            raise Malformed(spot, f"the class should be a whole number, and is {printable(words[0])}")
        if max(map(abs, boxes[-1])) > 2:
            raise Malformed(spot, "its numbers should be in 0..1, and look like pixels")
        labels.append(int(label))
    yield Annotation((reading.reference,), "", corners(np.array(boxes).reshape(-1, 4)), labels)


def class_names(named: list[Place], folders: list[Place]) -> list[str]:
    """From the YAML file that was named, or else the first data.yaml, classes.txt or .names file in these folders."""
    if named and (names := _yaml_names(named[0])):
        return names
    for folder in folders:
        for name in sorted(listing(folder)[1], key=lambda name: not name.startswith("data.")):
            if name.lower().endswith((".yaml", ".yml")) and (names := _yaml_names(folder / name)):
                return names
            if name.lower() == "classes.txt" or name.lower().endswith((".names", ".labels")):
                return read_classes(folder / name, _MAX_YAML_BYTES)
    return []


def _yaml_names(file: Place) -> list[str]:
    try:
        content = yaml.load(read_text(file, _MAX_YAML_BYTES), yaml.BaseLoader)  # all text, so "no" stays a name
    except (yaml.YAMLError, RecursionError, Malformed) as error:
        raise SourceError(f"{file} is not YAML: {printable(' '.join(str(error).split()))}.") from None
    if not isinstance(content, dict):
        return []
    if "kpt_shape" in content:
        raise SourceError(f"{file} describes a set of keypoints, and only boxes and outlines are read.")
    names = content.get("names", [])
    if isinstance(names, dict) and all(re.fullmatch(r"\d{1,6}", key, re.ASCII) for key in names):
        by_number = {int(key): name for key, name in names.items()}
        names = [by_number.get(number, str(number)) for number in range(max(by_number, default=-1) + 1)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise SourceError(f"{file}, key names: it should be a list of class names.")
    return names


_SIGN = r"(?m)\A\s*\Z|^[ \t]*\d+(?:\.0*)?(?:[ \t]+[-+.\deE]+){4}"
TEXT = Layout(".txt", _SIGN, _read, is_per_image=True, boxes_on="upright", is_relative=True)
