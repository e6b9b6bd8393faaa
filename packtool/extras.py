"""Packages that only some users need."""

import contextlib
from collections.abc import Iterator

from packtool.errors import PacktoolError


@contextlib.contextmanager
def needs_extra(extra: str, package: str, what: str) -> Iterator[None]:
    """Around the package's import. `what` is in the plural."""
    try:
        yield
    except ImportError as error:
        raise PacktoolError(f"{what} need packtool's {extra} extra, or pip install {package} ({error}).") from None
