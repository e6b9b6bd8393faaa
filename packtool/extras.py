"""Packages that only some users need."""

import contextlib
import importlib
import re
from collections.abc import Iterator

from packtool.errors import PacktoolError

# The oldest release of each library that has what packtool uses of it. docs/installing.md says what that is.
FLOORS = {
    "torch": "2.3", "torchvision": "0.18", "timm": "0.9.16", "albumentations": "2.0.8",
    "lightning.pytorch": "2.5", "pytorch_lightning": "2.5",
    "accelerate": "1.10", "transformers": "5.25", "keras": "3.5",
}  # fmt: skip


def require_version(module: str) -> None:
    found, floor = str(importlib.import_module(module).__version__), FLOORS[module]
    if module == "albumentations" and _numbers(found) != _numbers(floor):  # its last; the fork after it is another
        raise PacktoolError(
            f"packtool needs albumentations {floor}, and this is {found}. Run pip install albumentations=={floor}."
        )
    if _numbers(found) < _numbers(floor):
        package = module.partition(".")[0]
        raise PacktoolError(
            f"packtool needs {package} {floor} or later, and this is {found}. Run pip install --upgrade {package}."
        )


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)[:3]))


@contextlib.contextmanager
def needs_extra(extra: str, package: str, what: str) -> Iterator[None]:
    """Around the package's import. `what` is in the plural."""
    try:
        yield
    except ImportError as error:
        raise PacktoolError(f"{what} need packtool's {extra} extra, or pip install {package} ({error}).") from None
