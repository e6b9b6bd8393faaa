"""COCO's JSON, read as a stream. Classes are numbered from 0 in the order of their ids, and `flags` is `iscrowd`.

Within a split, `instances_*.json` outranks other files. An empty `bbox` is taken from the object's mask or its
keypoints.
"""

import array
import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable
from packtool.kernel.canvas import Size
from packtool.sources.files.json_stream import JsonStream
from packtool.sources.files.text import Malformed, TextFile, repeated
from packtool.sources.formats.detection import coco_boxes, coco_targets, keypoints, turned_boxes
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, corners, stated_size
from packtool.sources.formats.detection.shapes import NO_SHAPE, ObjectShapes
from packtool.sources.formats.detection.turned_boxes import ROTATED, TurnedBoxes
from packtool.sources.names import natural
from packtool.sources.options import SourceOptions
from packtool.sources.splits import Fault


def _id(item: Any, key: str, spot: str) -> str:
    """Tools write an id as 7, 7.0 or "7"."""
    if not isinstance(item, dict) or not isinstance(item.get(key), int | float | str):
        raise Malformed(spot, f"it has no {key}")
    return str(item[key]).removesuffix(".0")


def _as_written(value: int | float | str) -> int | str:
    """An id, for the way back to the file."""
    return int(value) if not isinstance(value, str) and value % 1 == 0 else str(value)


class _Content:
    """What is kept of a file, whose lists may come in any order. A box takes some 60 bytes.

    Ids of images and of categories are numbered as they are met.
    """

    def __init__(self, options: SourceOptions) -> None:
        self.keeps_masks, self.keeps_keypoints = options.keeps("masks"), options.keeps("keypoints")
        self.keeps_turned = options.keeps(ROTATED)
        self.image_numbers: dict[str, int] = {}
        self.category_numbers: dict[str, int] = {}
        self.images: list[tuple[str, Any, Size | None]] = []  # id, file_name and size
        self.image_ids: list[int | str] = []
        self.names: dict[str, str] = {}
        self.category_ids: dict[str, int | str] = {}
        self.point_counts: dict[str, int] = {}  # by category, as are the partners
        self.partners: dict[str, list[int]] = {}
        self.shapes: list[bytes] = []
        self.points: list[bytes] = []
        self.outlines: dict[int, Array] = {}
        self.owners, self.categories = array.array("i"), array.array("i")  # an owner of -1 is a missing image_id
        self.boxes, self.crowds = array.array("d"), array.array("b")
        self.faults: dict[int, Malformed] = {}
        self.notes = collections.Counter[str]()

    def add_image(self, at: int, item: Any) -> None:
        image_id = _id(item, "id", f"images[{at}]")
        self.images.append((image_id, item.get("file_name"), stated_size(item.get("height"), item.get("width"))))
        self.image_ids.append(_as_written(item["id"]))

    def add_category(self, at: int, item: Any) -> None:
        key = _id(item, "id", f"categories[{at}]")
        self.names[key], self.category_ids[key] = _id(item, "name", f"categories[{at}]"), _as_written(item["id"])
        point_names = list(map(str, item["keypoints"])) if isinstance(item.get("keypoints"), list) else []
        self.point_counts[key], self.partners[key] = len(point_names), keypoints.partners_by_name(point_names)

    def add_object(self, at: int, item: Any) -> None:
        spot, owner, category, box = f"annotations[{at}]", -1, -1, [0.0] * 4
        shape, points = NO_SHAPE, b""
        try:
            owner = self.image_numbers.setdefault(_id(item, "image_id", spot), len(self.image_numbers))
            shape = coco_targets.shape_of(item, spot) if self.keeps_masks else shape
            points = coco_targets.point_values(item, spot) if self.keeps_keypoints else points
            box, outline = coco_boxes.box_and_outline(item, spot, self.notes, points, self.keeps_turned)
            if outline is not None:
                self.outlines[at] = outline if turned_boxes.has_four_corners(outline) else turned_boxes.OTHER_SHAPE
            category = self.category_numbers.setdefault(_id(item, "category_id", spot), len(self.category_numbers))
        except Malformed as error:
            self.faults[at] = error.with_traceback(None)
        self.owners.append(owner)
        self.categories.append(category)
        self.boxes.extend(box)
        self.crowds.append(owner >= 0 and item.get("iscrowd") in (1, "1"))
        self.shapes.append(shape)
        self.points.append(points)

    def shapes_of(self, rows: list[int]) -> ObjectShapes | None:
        return ObjectShapes(tuple(self.shapes[row] for row in rows)) if self.keeps_masks else None

    def turned_boxes_of(self, rows: list[int], boxes: Array) -> TurnedBoxes | None:
        return turned_boxes.kept(boxes, list(map(self.outlines.get, rows))) if self.keeps_turned else None

    def keypoints_of(self, rows: list[int], category_ids: list[str]) -> Array | None:
        if not self.keeps_keypoints:
            return None
        keys = [category_ids[self.categories[row]] for row in rows]
        points = [
            coco_targets.points_of(self.points[row], self.point_counts[key], f"annotations[{row}]")
            for row, key in zip(rows, keys, strict=True)
        ]
        return keypoints.stacked(points, [self.partners[key] for key in keys])


def _parse(reading: Reading) -> _Content:
    content = _Content(reading.options)
    adders = {"images": content.add_image, "categories": content.add_category, "annotations": content.add_object}
    with TextFile(reading.file, reading.limit_bytes).open() as text:
        stream = JsonStream(text)
        for key in stream.keys():  # noqa: SIM118
            if stream.peek() != "[":
                stream.value()
                continue
            add = adders.pop(key, None)
            for at, item in enumerate(stream.items()):
                if add:
                    add(at, item)
        if adders:
            raise Malformed("", f"it has no list under the key {next(iter(adders))!r}")
        stream.end()
    return content


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    content = _parse(reading)
    twice = repeated(content.names.values())  # Roboflow gives its root category the name of a real one
    names = {key: f"{name} ({key})" if name in twice else name for key, name in content.names.items()}
    in_order = sorted(names, key=lambda key: (not key.startswith("-"), natural(key)))
    reading.classes.extend(names[key] for key in in_order if names[key] not in reading.classes)
    if twice := repeated(image_id for image_id, _, _ in content.images):
        raise Malformed("key images", f"several images have the id {printable(twice[0])}")
    coco_boxes.report(content.notes, reading)
    ids_by_name = {names[key]: content.category_ids[key] for key in in_order}
    owners, categories = (np.frombuffer(each, np.intc) for each in (content.owners, content.categories))
    image_ids, category_ids = list(content.image_numbers), list(content.category_numbers)
    listed = [content.image_numbers.get(image_id, -2) for image_id, _, _ in content.images]
    for at in np.flatnonzero(~np.isin(owners, listed)).tolist():
        spot = f"annotations[{at}]"
        cause = (
            f"no image has its image_id, {printable(image_ids[owners[at]])}"
            if owners[at] >= 0
            else "it has no image_id"
        )
        yield Fault(reading.file, spot, spot, cause)
    boxes, crowds = np.frombuffer(content.boxes, np.float64).reshape(-1, 4), np.frombuffer(content.crowds, bool)
    order = np.argsort(owners, kind="stable")
    starts, ends = (owners[order].searchsorted(listed, side).tolist() for side in ("left", "right"))
    for at, (image_id, file_name, size) in enumerate(content.images):
        rows, spot = order[starts[at] : ends[at]], f"images[{at}]"
        try:
            labels = [_label(content, names, category_ids, row, categories[row]) for row in rows.tolist()]
            points = content.keypoints_of(rows.tolist(), category_ids)
            if not isinstance(file_name, str):
                raise Malformed(spot, "it has no text under the key 'file_name'")
        except Malformed as error:
            yield reading.fault(str(image_id if file_name is None else file_name), error)
        else:
            own = corners(boxes[rows])
            yield Annotation(
                (file_name,), spot, own, labels, None, crowds[rows], size,
                shapes=content.shapes_of(rows.tolist()), keypoints=points, image_id=content.image_ids[at],
                category_ids=ids_by_name, turned=content.turned_boxes_of(rows.tolist(), own),
            )  # fmt: skip


def _label(content: _Content, names: dict[str, str], category_ids: list[str], row: int, category: int) -> str:
    if row in content.faults:
        raise content.faults[row]
    if category_ids[category] not in names:
        raise Malformed(f"annotations[{row}]", f"no category has its category_id, {printable(category_ids[category])}")
    return names[category_ids[category]]


# Label Studio's notes.json has categories and no more, so they count only where the sniffed start ends before the file.
_SIGN = r'(?s)\A(?!\s*\[)(?:.*?"(?:images|annotations)"\s*:\s*\[|(?=.{60000}).*?"categories"\s*:\s*\[)'
INSTANCES = Layout(
    "COCO", ".json", _SIGN, _read, is_per_image=False, boxes_on="upright", lists_every_image=False, flags_mean="crowd"
)
