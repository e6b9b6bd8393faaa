"""One set of small images in several layouts. Finding and checking the files takes much of their conversion's time."""

import io
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image

from scripts.benchmark.setting import IMAGES, originals

_SIDE, _CLASSES, _BOXES = 32, 10, 5


def _encoded(image: Image.Image, kind: str) -> bytes:
    image.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def _images() -> Iterator[tuple[str, int, bytes]]:
    """Each stem, label and JPEG. Each is another crop, so that none is a duplicate."""
    for label, file in enumerate(originals()[:500]):
        whole = Image.open(file).convert("RGB").resize((2 * _SIDE, 2 * _SIDE))
        for at in range(IMAGES // 500):
            yield (
                f"{label:03d}{at:03d}",
                label % _CLASSES,
                _encoded(whole.crop((at, at, at + _SIDE, at + _SIDE)), "JPEG"),
            )


def _write(file: Path, content: bytes | str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def _in_one_folder(source: Path) -> dict[str, int]:
    labels = {}
    for stem, labels[stem], data in _images():
        _write(source / f"images/{stem}.jpg", data)
    return labels


def class_folders(source: Path) -> None:
    for stem, label, data in _images():
        _write(source / f"class {label}/{stem}.jpg", data)


def zipped(source: Path) -> None:
    class_folders(source / "all")
    shutil.make_archive(str(source / "images"), "zip", source / "all")
    shutil.rmtree(source / "all")


def table(source: Path) -> None:
    rows = (f"{stem}.jpg,class{label}\n" for stem, label in _in_one_folder(source).items())
    _write(source / "metadata.csv", "file_name,label\n" + "".join(f"images/{row}" for row in rows))


def coco(source: Path) -> None:
    labels = _in_one_folder(source)
    images = [{"id": int(stem), "file_name": f"{stem}.jpg", "height": _SIDE, "width": _SIDE} for stem in labels]
    boxes = [
        {"id": int(stem) * _BOXES + at, "image_id": int(stem), "category_id": label, "bbox": [at, at, 9, 9]}
        for stem, label in labels.items()
        for at in range(_BOXES)
    ]
    classes = [{"id": label, "name": f"class {label}"} for label in range(_CLASSES)]
    _write(source / "instances.json", json.dumps({"images": images, "annotations": boxes, "categories": classes}))


def yolo(source: Path) -> None:
    for stem, label in _in_one_folder(source).items():
        _write(source / f"labels/{stem}.txt", "".join(f"{label} 0.{at + 3} 0.5 0.2 0.2\n" for at in range(_BOXES)))
    _write(source / "classes.txt", "".join(f"class {label}\n" for label in range(_CLASSES)))


def voc(source: Path) -> None:
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>20</xmax><ymax>20</ymax></bndbox>"
    for stem, label in _in_one_folder(source).items():
        boxes = "".join(f"<object><name>class {label}</name>{box.format(at + 1)}</object>" for at in range(_BOXES))
        _write(source / f"Annotations/{stem}.xml", f"<annotation><filename>{stem}.jpg</filename>{boxes}</annotation>")


def masks(source: Path) -> None:
    for stem, label in _in_one_folder(source).items():
        mask = np.pad(np.full((_SIDE - 8, _SIDE - 8), label, np.uint8), 4)
        _write(source / f"masks/{stem}.png", _encoded(Image.fromarray(mask), "PNG"))


def parquet(source: Path) -> None:
    rows = [{"image": {"bytes": data, "path": f"{stem}.jpg"}, "label": label} for stem, label, data in _images()]
    source.mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), source / "train.parquet", row_group_size=1000)


SOURCES: dict[str, Callable[[Path], None]] = {
    "class folders": class_folders,
    "a zip": zipped,
    "a CSV": table,
    "COCO": coco,
    "YOLO": yolo,
    "VOC": voc,
    "masks": masks,
    "Parquet": parquet,
}
