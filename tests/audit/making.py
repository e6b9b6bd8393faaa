"""Small sources with class masks, instance masks and keypoints, and bands. Sample n is the same in every source."""

import json

import numpy as np
import tifffile
from PIL import Image

from tests.making import convert, encoded, put, scene

CLASSES = ("ground", "tree", "roof", "pond")
POINTS = ["nose", "left_eye", "right_eye"]


def size_of(number):
    return 40 + 3 * number, 64 - 2 * number


def class_mask(number):
    """Blocks of the ids 0 to 2, with an unlabelled corner."""
    blocks = np.random.default_rng(number).integers(0, 3, (5, 6), np.uint8)
    blocks[0, 0] = 255
    return np.array(Image.fromarray(blocks).resize(size_of(number)[::-1], Image.Resampling.NEAREST))


def picture(number, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(scene(number, *size_of(number)), exif=exif)


def with_class_masks(root, numbers=range(4), masks="masks", orientation=1):
    for number in numbers:
        put(root / f"images/{number}.png", picture(number, orientation))
        put(root / f"{masks}/{number}.png", class_mask(number))
    return root


def with_objects(root, numbers=range(4), orientation=1):
    """COCO. Each image but number 1 has two triangles with three points each. A centre crop loses the second."""
    images, objects = [], []
    for number in numbers:
        put(root / f"images/{number}.png", picture(number, orientation))
        height, width = size_of(number)
        images.append({"id": 100 + number, "file_name": f"{number}.png", "height": height, "width": width})
        for category, (x, y, side) in [] if number == 1 else [(7, (18 + number, 10, 24)), (3, (1, 1, 6))]:
            objects.append({
                "id": len(objects) + 1, "image_id": 100 + number, "category_id": category, "iscrowd": 0,
                "bbox": [x, y, side, side], "area": side * side / 2, "num_keypoints": 2,
                "segmentation": [[x, y, x + side, y, x, y + side]],
                "keypoints": [0, 0, 0, x + side - 1, y + 1, 2, x + 1, y + side - 1, 1],
            })  # fmt: skip
    categories = [{"id": id, "name": name, "keypoints": POINTS} for id, name in ((3, "ant"), (7, "bee"))]
    put(root / "instances.json", json.dumps({"images": images, "annotations": objects, "categories": categories}))
    return root


def bands(number, count=5, dtype="uint16"):
    """Smooth, with values from 100 to about 3,400. The top left corner is 9999, which tests call no-data."""
    planes = np.dstack([scene([number, band], *size_of(number))[:, :, 0] for band in range(count)])
    values = (planes.astype(np.int32) * 13 + 100).astype(dtype)
    values[:9, :11] = 9999
    return values


def put_tiff(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, values, **{"photometric": "minisblack", "planarconfig": "contig", **options})


def with_bands(root, numbers=range(4)):
    for number in numbers:
        put_tiff(root / f"{CLASSES[number % 2]}/{number}.tif", bands(number))
    return root


SOURCES = {  # how to make each, its kind, and the options that keep all of it
    "class masks": (with_class_masks, "segmentation", {"classes": CLASSES}),
    "objects": (with_objects, "detection", {"with_": "masks,keypoints"}),
    "bands": (with_bands, "folder", {"color": "all", "dtype": "uint16", "nodata": 9999}),
}
STORED = [
    (name, store) for name in SOURCES for store in ("raw", "compact", "jpeg") if name != "bands" or store == "raw"
]


def converted(name, source, out, numbers=range(4), **options):
    """Makes the source too. Gives the warnings."""
    make, kind, own = SOURCES[name]
    return convert(kind, make(source, numbers), out, **own | options)
