"""A small COCO set with masks and keypoints. Each object is painted in a colour channel of its own."""

import json

import numpy as np

from tests.making import put

HEIGHT, WIDTH = 60, 96
POINT_NAMES = ["nose", "left_eye", "right_eye"]
CATEGORIES = [{"id": 18, "name": "dog", "keypoints": POINT_NAMES}, {"id": 3, "name": "cat", "keypoints": POINT_NAMES}]


def corner_shape(left, top, side=24):
    """An L, whose mask tells every turn and mirror apart."""
    third = side // 3
    points = [(0, 0), (third, 0), (third, side - third), (side - 4, side - third), (side - 4, side), (0, side)]
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[top : top + side, left : left + third] = mask[top + side - third : top + side, left : left + side - 4] = 1
    keypoints = [left + 4, top + 4, 2, left + 4, top + side - 4, 1, left + side - 8, top + side - 4, 2]
    return mask, {
        "segmentation": [[each for x, y in points for each in (left + x, top + y)]],
        "bbox": [left, top, side - 4, side],
        "area": int(mask.sum()),
        "keypoints": keypoints,
        "num_keypoints": 3,
        "iscrowd": 0,
    }


def coco_set(count=3):
    """The images by their names, and the JSON's content. Each has three objects, at its left, middle and right."""
    images, content = {}, {"info": {}, "images": [], "annotations": [], "categories": CATEGORIES}
    for number in range(count):
        name, image_id = f"{number}.png", 100 + 7 * number
        masks, objects = zip(*(corner_shape(2 + 35 * at + number, 8 + 9 * at + number) for at in range(3)), strict=True)
        images[name] = np.stack(masks, axis=2) * 255
        content["images"].append({"id": image_id, "file_name": name, "height": HEIGHT, "width": WIDTH})
        for at, each in enumerate(objects):
            ids = {"id": 1 + 3 * number + at, "image_id": image_id, "category_id": (18, 3, 18)[at]}
            content["annotations"].append(ids | each)
    return images, content


def write_coco(root, split="val2017", change=lambda content: None, task="instances"):
    """In COCO's own folders. It gives the label file."""
    images, content = coco_set()
    content = json.loads(json.dumps(content))
    change(content)
    for name, image in images.items():
        put(root / split / name, image)
    return put(root / f"annotations/{task}_{split}.json", json.dumps(content))


def with_first(**keys):
    """A `change` of the first annotation."""
    return lambda content: content["annotations"][0].update(keys)
