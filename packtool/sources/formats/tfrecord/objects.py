"""Boxes in a tf.Example, in 0..1: as the Object Detection API keeps them, or as TFDS does."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.images.geometry import bounding_boxes
from packtool.sources.splits import ClassName, Sample
from packtool.sources.tables.record_fields import numbers_in
from packtool.sources.tables.records import RowLayout


class ObjectKeys(NamedTuple):
    """`boxes` are the keys of xmin, ymin, xmax and ymax, or the one key of TFDS's rows: ymin, xmin, ymax, xmax."""

    boxes: tuple[str, ...]
    ids: str
    names: str
    flags: tuple[str, ...]
    image_id: str = ""

    def all(self) -> tuple[str, ...]:
        return *self.boxes, self.ids, self.names, *self.flags


DETECTION_API = ObjectKeys(
    tuple(f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")),
    "image/object/class/label",
    "image/object/class/text",
    ("image/object/is_crowd", "image/object/difficult"),
    "image/source_id",
)
TFDS = ObjectKeys(("objects/bbox",), "objects/label", "", ("objects/is_crowd", "objects/is_difficult"))
_ITEM = re.compile(r"""\bitem\s*:?\s*\{((?:"[^"\n]*"|'[^'\n]*'|\{[^{}]*\}|[^{}"'])*)\}""")
_ENTRY = re.compile(r"""\{[^{}]*\}|(\w+)\s*:\s*(?:"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|(-?\d{1,18}))""")


def label_map(text: str) -> dict[int, str]:
    """The classes of a .pbtxt, by their ids. A display name outranks a name, which may be a code such as /m/01g317."""
    found = {}
    for item in _ITEM.findall(re.sub(r"""("[^"\n]*"|'[^'\n]*')|#.*""", r"\1", text)):
        entries = {key: double or single or number for key, double, single, number in _ENTRY.findall(item)}
        if re.fullmatch(r"-?\d{1,18}", entries.get("id", ""), re.A):
            found[int(entries["id"])] = _unescaped(entries.get("display_name") or entries.get("name") or entries["id"])
    return dict(sorted(found.items()))


def _unescaped(text: str) -> str:
    """protobuf's text format writes the bytes of a letter beyond ASCII in octal."""

    def spelled(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8)]) if found[1] else found[2]

    return re.sub(rb"\\(?:([0-3][0-7]{2})|(.))", spelled, text.encode(errors="replace")).decode(errors="replace")


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


@dataclass(frozen=True)
class Objects:
    """Makes a sample of a row, as `layout` does, and adds its objects. `classes` are by id, if a file lists them."""

    layout: RowLayout
    keys: ObjectKeys
    classes: dict[int, str]

    def __call__(self, values: dict[str, Any]) -> Sample:
        sample, boxes = self.layout(values), self._boxes(values)
        ids, names = _listed(values.get(self.keys.ids)), _listed(values.get(self.keys.names))
        ids, names = ids or [-1] * len(names), names or [""] * len(ids)
        if not len(ids) == len(names) == len(boxes) or not all(type(each) is int for each in ids):
            raise SampleError(f"it has {len(boxes):,} boxes, and not a class for each")
        fields = {"boxes": boxes, "label": list(map(self._class, ids, map(str, names)))}
        for key in self.keys.flags[:1]:
            flags = _listed(values.get(key)) or [0] * len(boxes)
            if len(flags) != len(boxes):
                raise SampleError(f"it has {len(boxes):,} boxes, and {len(flags):,} values of {key}")
            fields["flags"] = np.array([each == 1 for each in flags], bool)
        image_id = str(values.get(self.keys.image_id, "")) if self.keys.image_id else None
        return sample._replace(fields=fields | sample.fields, image_id=image_id)

    def _boxes(self, values: dict[str, Any]) -> Array:
        sides = numbers_in([_listed(values.get(key)) for key in self.keys.boxes])
        if sides is None or sides.size % 4 or not np.isfinite(sides).all():
            raise SampleError("its boxes do not each have four numbers")
        boxes = sides.T if len(sides) == 4 else sides.reshape(-1, 4)[:, [1, 0, 3, 2]]
        return bounding_boxes(boxes.astype(np.float64).reshape(-1, 2, 2))

    def _class(self, number: int, name: str) -> ClassName:
        if not self.classes or number < 0:
            return ClassName(number, name or str(number))
        if number not in self.classes:
            raise SampleError(f"it has the class id {number}, which the label map lacks")
        if name != self.classes[number] and name in self.classes.values():
            raise SampleError(
                f"it has a {printable(name)} with the id that the label map gives {printable(self.classes[number])}"
            )
        return ClassName(number, self.classes[number])
