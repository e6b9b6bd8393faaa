"""Progress bars, on stderr."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def bar(doing: str, total: int, done: int = 0, *, is_shown: bool = True) -> Iterator[Callable[[int], object]]:
    """Gives the function that moves it on. "checking" counts bytes, and everything else images."""
    if not is_shown:
        yield int
        return
    from tqdm import tqdm

    is_bytes, seconds = doing == "checking", 0.2 if sys.stderr.isatty() else 10.0  # a log wants few lines
    unit = "B" if is_bytes else " images"
    with tqdm(
        desc=doing, total=total, initial=done, unit=unit, unit_scale=is_bytes, mininterval=seconds, smoothing=0.05
    ) as shown:
        yield shown.update
