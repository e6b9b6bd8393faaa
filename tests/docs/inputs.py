"""Drawn stand-ins for the datasets that the manual's examples name."""

import gzip
import io
import re
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image, ImageOps

from scripts.sample import drawn_jpeg, write_rec
from tests.making import encoded, idx, noise, put, scene
from tests.segmentation.making import ids
from tests.sources.drawn_objects import write_coco
from tests.sources.making import write_shard, write_shards
from tests.sources.test_cifar import cifar10

CLASSES = "ant", "cat", "dog"


def _picture(file, height=60, width=80):
    """Each path has a picture of its own, so no two splits share one."""
    pixels = scene(list(str(file).encode()), height, width)
    put(file, encoded(pixels, "JPEG" if file.suffix == ".jpg" else "PNG"))
    return pixels


def _photos(folder):
    for split, count in (("train", 10), ("val", 3)):
        for name in CLASSES:
            for number in range(count):
                _picture(folder / f"{split}/{name}/{number}.png", 60 + 3 * number)


def _pictures(*paths):
    return lambda folder: [_picture(folder / path) for path in paths]


def _competition(folder):
    rows = [f"t{number},{CLASSES[number % 3]},p{number // 2},{number // 8}\n" for number in range(24)]
    put(folder / "train.csv", "image_id,label,patient_id,fold\n" + "".join(rows))
    put(folder / "sample_submission.csv", "image_id,label\n" + "".join(f"u{number},ant\n" for number in (2, 0, 3, 1)))
    _pictures(*(f"train_images/t{n}.jpg" for n in range(24)), *(f"test_images/u{n}.jpg" for n in range(4)))(folder)


def _coco(folder):
    for split in ("train2017", "val2017"):
        write_coco(folder, split)
    for file in folder.glob("val2017/*"):  # or they are training's
        ImageOps.invert(Image.open(file)).save(file)


def _cells(folder):
    put(folder / "data.yaml", "train: images/train\nval: images/val\nnames: [red, white]\n")
    for name in ("train/0", "train/1", "train/2", "val/0", "val/1"):
        _picture(folder / f"images/{name}.jpg")
        put(folder / f"labels/{name}.txt", "0 0.3 0.4 0.3 0.4\n1 0.7 0.6 0.2 0.3\n")


def _streets(folder):
    for split in ("train", "val"):
        for number in range(3):
            _picture(folder / f"{split}/images/{number}.jpg", 24, 32)
            put(folder / f"{split}/masks/{number}.png", ids(number))


def _tiles(folder):
    for number in range(20):
        values, file = np.random.default_rng(number).integers(1, 10_000, (64, 64, 12), np.uint16), io.BytesIO()
        pytest.importorskip("tifffile").imwrite(file, values, photometric="minisblack", planarconfig="contig")
        put(folder / f"{('forest', 'lake')[number % 2]}/{number}.tif", file.getvalue())


def _restoration(folder):
    for split, number in (("train", 0), ("train", 1), ("val", 2), ("val", 3)):
        large = _picture(folder / f"{split}/HR/{number}.png", 200 + 40 * number, 320)
        put(folder / f"{split}/LR/{number}x4.png", large[::4, ::4])


def _rooms(folder):
    for number in range(4):
        put(folder / f"depth/{number}.png", _picture(folder / f"rgb/{number}.png")[..., 0] * np.uint16(40))


def _captioned(folder):
    for number in range(6):
        _picture(folder / f"{number}.png", 100 + 40 * number, 200)
        put(folder / f"{number}.txt", f"a blurred scene, number {number}")


def _bottle(folder):
    _pictures("train/good/0.png", "train/good/1.png", "test/good/0.png", "test/crack/0.png")(folder)
    put(folder / "ground_truth/crack/0_mask.png", ids(0, 2, 64, 80)[:60] * 255)


def _shards(folder):
    for number in range(4):
        write_shard(folder / f"{number:03d}.tar", [{"__key__": "a", "png": encoded(noise(number)), "cls": number % 2}])


def _mnist(folder):
    put(folder / "train-images-idx3-ubyte.gz", gzip.compress(idx(noise(0, 4, 28, 28))))
    put(folder / "train-labels-idx1-ubyte.gz", gzip.compress(idx(np.uint8([0, 1, 2, 1]))))


def _cifar(file):
    for name, content in cifar10(2).items():
        put(Path("cifar-10-batches-py", name), content)
    with tarfile.open(file, "w:gz") as archive:
        archive.add("cifar-10-batches-py")


def _hdf5(file):
    with h5py.File(file, "w") as arrays:
        arrays.update(x=noise(0, 4, 28, 28), y=[0, 1, 2, 1])


def _words(folder):
    with pytest.importorskip("lmdb").open(str(folder)) as database, database.begin(write=True) as transaction:
        for key, value in {
            "num-samples": b"1",
            "image-000000001": encoded(noise(0)),
            "label-000000001": b"exit",
        }.items():
            transaction.put(key.encode(), value)


MAKERS = {
    "val.rec": lambda file: write_rec(file, ((seed % 3, drawn_jpeg(seed % 3, seed)) for seed in range(24))),
    "photos/": _photos,
    "new-photos/": _pictures("dog/new.png"),
    "second-camera/": _pictures("cat/a.png", "dog/b.png"),
    "fixes.csv": lambda file: put(file, "cat/7.png,dog\n"),
    "blurred.txt": lambda file: put(file, "ant/0.png\n"),
    "unlabelled/": _pictures(*(f"{number}.jpg" for number in range(8))),
    "horse2zebra/": _pictures(*(f"{domain}/{domain}{n}.jpg" for domain in ("trainA", "trainB") for n in range(3))),
    "competition/": _competition,
    "coco/": _coco,
    "cells/": _cells,
    "streets/": _streets,
    "tiles/": _tiles,
    "restoration/": _restoration,
    "rooms/": _rooms,
    "captioned/": _captioned,
    "bottle/": _bottle,
    "data/": lambda folder: write_shards("parquet", folder, [3, 3]),
    "records/": lambda folder: write_shards("tfrecord", folder, [3, 3]),
    "shards/": _shards,
    "mnist/": _mnist,
    "cifar-10-python.tar.gz": _cifar,
    "digits.npz": lambda file: np.savez(file, x=noise(0, 4, 28, 28), y=[0, 1, 2, 1]),
    "scans.h5": _hdf5,
    "words/": _words,
}


def make_inputs(commands):
    """In the working folder, those that these commands name."""
    for name, make in MAKERS.items():
        if re.search(rf"[ ']{re.escape(name)}", commands):
            make(Path(name))
