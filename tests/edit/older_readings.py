"""Sources that commit 1965f6d read otherwise than today's defaults do. Its packs of them are in ARCHIVE.

To write that again: python -m tests.edit.older_readings CHECKOUT, where CHECKOUT is that commit, built in place.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.making import ROOT, encoded, noise, python
from tests.sources.layouts import YOLO_ROW, boxed, coco, each, images, labelme, pages, written
from tests.sources.making import png, tar

ARCHIVE = ROOT / "tests/packs/older-readings.zip"
NEW = encoded(noise(99, 48, 64))
ROWS = "file,label\n" + "".join(f"{number}.png,{'ab'[number % 2]}\n" for number in (10, 2, 1))
CLASSES = images("elm/e{1,2}.png", "oak/o{1,2}.png")


def ink(level):
    return np.dstack([boxed(0)] * 3 + [boxed(level)])


def shard(*numbers):
    return tar({f"{at}.{key}": data for at in numbers for key, data in (("png", png(at)), ("cls", "0"))})


# The kind and its flags, the source, and the files that give it one more sample. SRC stands for the source.
CASES = {
    "a table that was not looked for": ("folder", images("{10,2,1}.png") | {"labels.csv": ROWS}, {"3.png": NEW}),
    "a table's order": (
        "folder --labels SRC/labels.csv",
        images("{10,2,1}.png") | {"labels.csv": ROWS},
        {"3.png": NEW, "labels.csv": ROWS + "3.png,a\n"},
    ),
    "NA as a class": (
        "folder --labels SRC/t.csv",
        images("{1,2}.png") | {"t.csv": "file,label\n1.png,NA\n2.png,elm\n"},
        {"3.png": NEW, "t.csv": "file,label\n1.png,NA\n2.png,elm\n3.png,NA\n"},
    ),
    **{
        name: (
            "folder --labels SRC/t.csv",
            images("{a,b}.png") | {"t.csv": f"file,{heading}\na.png,{one}\nb.png,{other}\n"},
            {"c.png": NEW, "t.csv": f"file,{heading}\na.png,{one}\nb.png,{other}\nc.png,{other}\n"},
        )
        for name, heading, one, other in (
            ("the labels -1 and 1", "label", "-1", "1"),
            ("codes as fractions", "class", "1.1", "2.5"),
            ("boxes in a cell", "PredictionString", "p 1 2 3 4", "q 1 2 3 4"),
        )
    },
    "fractions under x and y": (
        "detection",
        images("a.png") | {"t.csv": "file,x,y,w,h\na.png,0.75,0.75,0.5,0.5\n"},
        {"b.png": NEW, "t.csv": "file,x,y,w,h\na.png,0.75,0.75,0.5,0.5\nb.png,0.75,0.75,0.5,0.5\n"},
    ),
    "a number and a name": (
        "folder --labels SRC/t.txt",
        images("{a,b}.png") | {"t.txt": "a.png 7 elm\nb.png 3 oak\n"},
        {"c.png": NEW, "t.txt": "a.png 7 elm\nb.png 3 oak\nc.png 3 oak\n"},
    ),
    "decimal commas in a field": (
        "folder",
        images("{a,b}.png") | {"metadata.csv": "file_name;size\na.png;1,5\nb.png;2,25\n"},
        {"c.png": NEW, "metadata.csv": "file_name;size\na.png;1,5\nb.png;2,25\nc.png;0,5\n"},
    ),
    "a column called name": (
        "folder",
        images("{a,b}.png") | {"metadata.csv": "file_name,name,age\na.png,x,1\nb.png,y,2\n"},
        {"c.png": NEW, "metadata.csv": "file_name,name,age\na.png,x,1\nb.png,y,2\nc.png,z,3\n"},
    ),
    "metadata without a row": (
        "folder",
        CLASSES | {"metadata.csv": "file_name,age\nelm/e1.png,1\n"},
        {"elm/e3.png": NEW},
    ),
    "an unknown shape": (
        "detection",
        images("a.png") | {"a.json": {"shapes": [*labelme("a.png")["shapes"], {"label": "x", "shape_type": "cuboid"}]}},
        {"b.png": NEW, "b.json": labelme("b.png")},
    ),
    "no data": (
        "folder --color all",
        {"a.tif": encoded(boxed(-9999, 5, np.float32), "TIFF")},
        {"b.tif": encoded(boxed(-9999, 7, np.float32), "TIFF")},
    ),
    "lists of splits": (
        "folder",
        CLASSES | {"train.txt": "elm/e1.png\noak/o1.png\n", "test.txt": "elm/e2.png\noak/o2.png\n"},
        {"elm/e3.png": NEW},
    ),
    "splits in names": ("folder", images("W_{Train,Test}/{elm,oak}/1.png"), {"W_Train/elm/2.png": NEW}),
    "splits inside classes": ("folder", images("{elm,oak}/{train,test}/1.png"), {"elm/train/2.png": NEW}),
    "parts": ("folder", images("part_{0,1}/{elm,oak}/1.png"), {"part_0/elm/2.png": NEW}),
    "figures": ("folder", images("data/{elm,oak}/{1,2}.png", "docs/1.png"), {"data/elm/3.png": NEW}),
    "GIFs": ("folder", CLASSES | images("elm/x.gif"), {"elm/e3.png": NEW}),
    "a folder without images": ("folder", CLASSES | {"code/a.py": "pass"}, {"elm/e3.png": NEW}),
    "pairs": ("folder", images("{HR,LR}/{1,2}.png"), {"HR/3.png": NEW}),
    "the text of lines": ("folder", images("{1,2}.png") | each("{}.gt.txt", "12", "some words"), {"3.png": NEW}),
    "ink in alpha": ("folder", {"a/1.png": ink(255), "b/1.png": ink(200)}, {"a/2.png": NEW}),
    "twelve bits": (
        "folder",
        {"a/1.png": boxed(4000, 9, np.uint16), "b/1.png": boxed(2000, 9, np.uint16)},
        {"a/2.png": boxed(3000, 9, np.uint16)},
    ),
    "pages": ("folder", {"a.tif": pages(boxed(9), boxed(99))}, {"b.tif": pages(boxed(77), boxed(99))}),
    "zero and one": (
        "arrays",
        {"a.npz": lambda path: np.savez(path, x=np.stack([boxed(1), boxed(0, 1)]), y=[0, 1])},
        {"a.npz": lambda path: np.savez(path, x=np.stack([boxed(1), boxed(0, 1), boxed(1, 1)]), y=[0, 1, 0])},
    ),
    "a YOLO row twice": (
        "detection",
        images("images/a.png") | {"labels/a.txt": YOLO_ROW * 2},
        {"images/b.png": NEW, "labels/b.txt": YOLO_ROW},
    ),
    "a score and a track": (
        "detection",
        images("images/a.png") | {"labels/a.txt": "0 0.5 0.5 0.6 0.7 0.9 1\n"},
        {"images/b.png": NEW, "labels/b.txt": "0 0.5 0.5 0.6 0.7 0.9 1\n"},
    ),
    "a test split without labels": (
        "detection",
        images("{train,test}/images/a.png") | {"train/labels/a.txt": YOLO_ROW},
        {"train/images/b.png": NEW, "train/labels/b.txt": YOLO_ROW},
    ),
    "train and holdout": (
        "detection",
        images("{a,b}.png") | {"train.json": coco(["a.png"]), "holdout.json": coco(["b.png"])},
        {"c.png": NEW, "train.json": coco(["a.png", "c.png"])},
    ),
    "trainset and valset": (
        "webdataset",
        {"trainset-0.tar": shard(0), "valset-0.tar": shard(1)},
        {"valset-0.tar": shard(1, 2)},
    ),
    "masks of three grays": (
        "segmentation",
        images("images/{a,b}.png") | {"masks/a.png": boxed(128), "masks/b.png": boxed(255)},
        {"images/c.png": NEW, "masks/c.png": boxed(128)},
    ),
}


def arguments(name, source, out):
    kind, *flags = CASES[name][0].split()
    return ["convert", kind, source, out, *(flag.replace("SRC", str(source)) for flag in flags)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, files, _) in CASES.items():
            source = written(Path(folder, "sources", name), files)
            python(
                "-m", "packtool", *arguments(name, source, Path(folder, "packs", name)), "--size", 6, cwd=sys.argv[1]
            )
        shutil.make_archive(str(ARCHIVE.with_suffix("")), "zip", Path(folder, "packs"))
