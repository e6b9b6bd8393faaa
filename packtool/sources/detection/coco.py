"""COCO's JSON. Classes are numbered from 0 in the order of their ids, and `flags` is iscrowd. Masks are left out."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.errors import printable
from packtool.sources.base import Fault
from packtool.sources.detection.annotation import Annotation, Layout, Reading, corners, member, numbers, stated_size
from packtool.sources.names import natural
from packtool.sources.text import Malformed, read_json, repeated


def _without_masks(item: dict[str, Any]) -> dict[str, Any]:
    """They are most of the file, and dropping each as it is parsed saves gigabytes."""
    item.pop("segmentation", None)
    return item


def _id(item: Any, key: str, spot: str) -> str:
    """Tools write an id as 7, 7.0 or "7"."""
    if not isinstance(item, dict) or not isinstance(item.get(key), int | float | str):
        raise Malformed(spot, f"it has no {key}")
    return str(item[key]).removesuffix(".0")


def _read(reading: Reading) -> Iterator[Annotation | Fault]:
    content = read_json(reading.file, reading.limit_bytes, _without_masks)
    images = member(content, "images", list)
    names = {
        _id(item, "id", f"categories[{at}]"): _id(item, "name", f"categories[{at}]")
        for at, item in enumerate(member(content, "categories", list))
    }
    twice = repeated(names.values())  # Roboflow gives its root category the name of a real one
    names = {key: f"{name} ({key})" if name in twice else name for key, name in names.items()}
    in_order = sorted(names, key=lambda key: (not key.startswith("-"), natural(key)))
    reading.classes.extend(names[key] for key in in_order if names[key] not in reading.classes)
    ids = [_id(image, "id", f"images[{at}]") for at, image in enumerate(images)]
    if twice := repeated(ids):
        raise Malformed("key images", f"several images have the id {printable(twice[0])}")
    objects, known = collections.defaultdict(list), set(ids)
    for at, item in enumerate(member(content, "annotations", list)):
        try:
            if (image_id := _id(item, "image_id", f"annotations[{at}]")) not in known:
                raise Malformed(f"annotations[{at}]", f"no image has its image_id, {printable(image_id)}")
            objects[image_id].append((at, item))
        except Malformed as error:
            yield reading.fault(f"annotations[{at}]", error)
    for at, (image_id, image) in enumerate(zip(ids, images, strict=True)):
        try:
            yield _annotation(image, f"images[{at}]", objects.pop(image_id, []), names)
        except Malformed as error:
            yield reading.fault(str(image.get("file_name", image_id)), error)


def _annotation(image: dict[str, Any], spot: str, objects: list[tuple[int, Any]], names: dict[str, str]) -> Annotation:
    boxes, labels = np.empty((len(objects), 4)), []
    for row, (at, item) in enumerate(objects):
        where = f"annotations[{at}]"
        boxes[row] = numbers([item.get("bbox")], (4,), f"{where}.bbox", "[x, y, width, height]")[0]
        if (category := _id(item, "category_id", where)) not in names:
            raise Malformed(where, f"no category has its category_id, {printable(category)}")
        labels.append(names[category])
    boxes[:, 2:] += boxes[:, :2]
    flags = np.array([item.get("iscrowd") in (1, "1") for _, item in objects], bool)
    size = stated_size(image.get("height"), image.get("width"))
    return Annotation((member(image, "file_name", str, spot),), spot, corners(boxes), labels, None, flags, size)


_SIGN = r'"(?:images|annotations|categories)"\s*:\s*\['
INSTANCES = Layout(".json", _SIGN, _read, is_per_image=False, boxes_on="upright", lists_every_image=False)
