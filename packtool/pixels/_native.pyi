from typing import Any

from numpy.typing import NDArray

def paths() -> tuple[str, ...]: ...
def read_ahead(sources: tuple[Any, ...], ranges: NDArray[Any], /) -> None: ...
def render(
    path: int,
    sources: tuple[Any, ...],
    numbers: NDArray[Any],
    offsets: NDArray[Any],
    placements: NDArray[Any],
    out: NDArray[Any],
    levels: NDArray[Any],
    source_type: int,
    type: int,
    channels: int,
    height: int,
    width: int,
    planar: bool,
    bicubic: bool,
    clip: bool,
    stream: bool,
    /,
) -> None: ...
