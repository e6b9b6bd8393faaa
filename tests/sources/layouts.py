"""A dataset as a dict of paths and contents, and its packs as one line of text."""

import json
import shlex

import numpy as np
from PIL import Image

import packtool
from tests.making import column, encoded, noise, put

BOX = [16, 12, 48, 36]
_FORMATS = {"jpg": "JPEG", "jpeg": "JPEG", "gif": "GIF", "bmp": "BMP", "ppm": "PPM", "tif": "TIFF"}


def images(*paths):
    """Each will be a picture of its own, 64 x 48. {a,b} in a path stands for both, as in a shell."""
    found = {}
    for path in paths:
        start, _, rest = path.partition("{")
        words, _, end = rest.partition("}")
        found |= images(*(start + word + end for word in words.split(","))) if rest else {path: None}
    return found


def boxed(inside=255, outside=0, dtype=np.uint8):
    """A mask, or a gray image, that shows BOX."""
    mask = np.full((48, 64), outside, dtype)
    mask[12:36, 16:48] = inside
    return mask


def pages(*arrays):
    first, *others = map(Image.fromarray, arrays)
    return encoded(first, "TIFF", save_all=True, append_images=others)


def written(root, files):
    """Dicts and lists are written as JSON. A function is given the path."""
    for seed, (path, content) in enumerate(files.items()):
        if content is None:
            content = encoded(noise(seed, 48, 64), _FORMATS.get(path.rpartition(".")[2].lower(), "PNG"))
        if callable(content):
            put(root / path, b"").unlink()
            content(root / path)
        else:
            put(root / path, json.dumps(content) if isinstance(content, dict | list) else content)
    return root


def packs_in(out):
    if (out / "manifest.json").exists():
        return {"": out}
    return {path.name: path for path in sorted(out.iterdir(), key=lambda path: ("train" not in path.name, path.name))}


def outcome(out):
    """Such as "train 4, val 2: elm oak", or "3 with 5 boxes: tile". A pack without names of classes has none."""
    parts = []
    for split, pack in packs_in(out).items():
        dataset, fields = packtool.Dataset(pack, ["name"]), json.loads((pack / "manifest.json").read_text())["fields"]
        boxes = f" with {sum(map(len, column(pack, 'boxes')))} boxes" if "boxes" in fields else ""
        extra = " with masks" if "mask" in fields else "" if boxes or "label" in fields else " unlabelled"
        parts.append(f"{split} {len(dataset)}{boxes}{extra}".strip())
    classes = packtool.Dataset(next(iter(packs_in(out).values())), ["name"]).classes
    are_named = not all(name == str(number) for number, name in enumerate(classes or ()))
    return ", ".join(parts) + (f": {' '.join(classes)}" if are_named else "")


def choices_in(message):
    """The flags of each choice that a stopped conversion offers."""
    return [shlex.split(line[line.index(": --") + 2 :]) for line in message.splitlines() if line.startswith("  ")]


def coco(names, box=(16, 12, 32, 24)):
    return {
        "images": [{"id": at, "file_name": name, "width": 64, "height": 48} for at, name in enumerate(names)],
        "annotations": [{"id": at, "image_id": at, "category_id": 1, "bbox": list(box)} for at in range(len(names))],
        "categories": [{"id": 1, "name": "tile"}],
    }


def voc(name, label="tile"):
    corners = "".join(
        f"<{key}>{value}</{key}>" for key, value in zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True)
    )
    thing = f"<object><name>{label}</name><bndbox>{corners}</bndbox></object>"
    return f"<annotation><filename>{name}</filename>{thing}</annotation>"


def labelme(name):
    shape = {"label": "tile", "points": [BOX[:2], BOX[2:]], "shape_type": "rectangle"}
    return {"shapes": [shape], "imagePath": name, "imageHeight": 48, "imageWidth": 64}


def via(names, attributes):
    region = {"shape_attributes": {"name": "rect", "x": 16, "y": 12, "width": 32, "height": 24}}
    return {f"{name}1": {"filename": name, "regions": [{**region, "region_attributes": attributes}]} for name in names}


def each(pattern, keys, content):
    """A file for each key. `content` may be a function of the key."""
    return {pattern.format(key): content(key) if callable(content) else content for key in keys}


YOLO_ROW = "0 0.5 0.5 0.5 0.5\n"
