"""The kinds of source. Each is the module of that name here, with a function `splits(place, options)`."""

import importlib
from typing import TYPE_CHECKING

from packtool.errors import SourceError, printable

if TYPE_CHECKING:
    from packtool.pack.place import Place
    from packtool.sources.base import Splits
    from packtool.sources.options import SourceOptions

KINDS = {
    "imagenet": ".rec files, class folders or the ILSVRC tars, with --resize 256 and a default crop of 224",
    "recordio": "an MXNet .rec file, or a folder of them",
    "folder": "class folders, or images with a --labels table, or images alone",
    "mnist": "IDX files of MNIST, Fashion-MNIST, KMNIST, QMNIST or EMNIST",
    "cifar": "CIFAR-10 or CIFAR-100, as a folder or .tar.gz",
    "detection": "COCO, Pascal VOC, YOLO, docTR, FUNSD or an MXNet detection .rec",
    "hdf5": "an HDF5 file of image arrays",
}


def open_splits(kind: str, place: "Place", options: "SourceOptions") -> "Splits":
    """A source's splits, training first. A lone one is called ""."""
    from packtool.sources.names import training_first

    found: Splits = importlib.import_module(f"packtool.sources.{kind}").splits(place, options)
    if len(found) == 1:
        return {"": next(iter(found.values()))}
    if odd := [name for name in found if not name.strip(".") or "/" in name]:
        raise SourceError(f"{place} has a split called {printable(odd[0])!r}, which can't name a folder.")
    return {name: found[name] for name in sorted(found, key=training_first)}
