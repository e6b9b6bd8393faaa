"""Python reports a thread that can't start as a bare RuntimeError. This gives the cause and the remedy."""

import contextlib
from collections.abc import Iterator

from packtool.errors import PacktoolError


def raise_if_thread_limit(error: RuntimeError) -> None:
    if "can't start new thread" in str(error):
        raise PacktoolError(
            "The system refused to start another thread. Ask for fewer with --workers or threads=, or raise the limit "
            "on processes or on memory (ulimit -u, ulimit -v)."
        ) from None


@contextlib.contextmanager
def thread_limit_named() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise_if_thread_limit(error)
        raise
