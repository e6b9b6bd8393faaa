"""Decode image datasets once, then feed them to a model at close to memory speed."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from packtool.augment import RandomCrop, RandomResizedCrop
    from packtool.errors import PacktoolError, PacktoolWarning
    from packtool.preprocess import Preprocess
    from packtool.read.buckets import Buckets
    from packtool.read.dataset import Dataset
    from packtool.read.reader import Reader
    from packtool.write.conversion import convert
    from packtool.write.writer import Writer

__version__ = "0.2.0"
__all__ = [
    "Buckets", "Dataset", "PacktoolError", "PacktoolWarning", "Preprocess", "RandomCrop", "RandomResizedCrop", "Reader",
    "Writer", "convert",
]  # fmt: skip

# Each name is imported at its first use, so that reading never loads a decoder and --help never loads NumPy.
_HOMES = {
    "Buckets": "read.buckets",
    "Dataset": "read.dataset",
    "PacktoolError": "errors",
    "PacktoolWarning": "errors",
    "Preprocess": "preprocess",
    "RandomCrop": "augment",
    "RandomResizedCrop": "augment",
    "Reader": "read.reader",
    "Writer": "write.writer",
    "convert": "write.conversion",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("augment", "torch", "yolo", "accelerate", "transformers", "keras", "lightning"):
            return importlib.import_module(f"packtool.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'packtool' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"packtool.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
