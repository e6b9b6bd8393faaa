"""The kinds of source. Each is the module of that name here, with a function `splits`."""

import importlib
import os
import re
import shlex
from typing import TYPE_CHECKING

from packtool.errors import OptionError, SourceError, one_of, printable, some

if TYPE_CHECKING:
    from packtool.sources.account import Account
    from packtool.sources.base import Splits
    from packtool.sources.options import SourceOptions
    from packtool.storage.place import Place

KINDS = {
    "imagenet": ".rec files, class folders or the ILSVRC tars, with --resize 256 and a default crop of 224",
    "recordio": "an MXNet .rec file, or a folder of them",
    "folder": "class folders, or images with a --labels table, or images alone",
    "mnist": "IDX files of MNIST, Fashion-MNIST, KMNIST, QMNIST or EMNIST",
    "cifar": "CIFAR-10 or CIFAR-100, as a folder or .tar.gz",
    "detection": "COCO, Pascal VOC, YOLO, docTR, FUNSD or an MXNet detection .rec",
    "hdf5": "an HDF5 file of image arrays",
}
_BY_NAME = {
    r"\.rec\b|imagenet|ilsvrc": "imagenet", r"\.(h5|hdf5)$": "hdf5", "mnist|ubyte": "mnist", "cifar": "cifar",
    r"\.(json|ya?ml)$|coco|yolo|voc\d*\b": "detection",
}  # fmt: skip


def checked_kind(word: object) -> str:
    """People often leave the kind out, and then `word` is their SRC."""
    if isinstance(word, str) and word in KINDS:
        return word
    if not isinstance(word, str) or not (os.path.exists(word) or re.search(r"[/\\.]", word)):
        return one_of("The kind of source", word, KINDS)
    likely = next((kind for pattern, kind in _BY_NAME.items() if re.search(pattern, word.lower())), "folder")
    raise OptionError(
        f"The kind of source comes first, as in: packtool convert {likely} {printable(shlex.quote(word))} OUT\n"
        f"The kinds are {', '.join(KINDS)}."
    )


def open_splits(kind: str, place: "Place", options: "SourceOptions") -> tuple["Splits", "Account"]:
    """A source's splits, training first, and the account of what they leave out. A lone split is called ""."""
    from packtool.sources import leftovers
    from packtool.sources.account import Account
    from packtool.sources.names import training_first

    account = Account(place)
    found: Splits = importlib.import_module(f"packtool.sources.{kind}").splits(place, options, account)
    if len(found) == 1:
        account.lone_split = next(iter(found)) or account.lone_split
        found = {"": next(iter(found.values()))}
    elif odd := [name for name in found if not name.strip(".") or "/" in name]:
        raise SourceError(f"{place} has a split called {printable(odd[0])!r}, which can't name a folder.")
    account.lone_split = account.lone_split if len(found) == 1 else ""
    found = {name: found[name] for name in sorted(found, key=training_first)}
    if len(found) > 1 and "splits" not in account.guesses:
        account.guess("splits", f"{some(list(found))}, by the names in the source")
    leftovers.count(account, list(found.values()), options)
    account.give_warnings()
    return found, account
