"""The share of a Reader's work that holds the GIL, which is what limits a machine of many cores."""

import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scripts.benchmark import gil
from scripts.benchmark.native_recipes import LARGE, remove_packs
from scripts.benchmark.setting import THREADS, drain, seconds_of, table

_TURNS, _SECONDS = 5, 1.0


def _turn_of(reader: Any) -> Callable[[], None]:
    """Whole epochs of about a second, from a Reader that has warmed up."""
    epochs = max(round(_SECONDS / min(seconds_of(lambda: drain(reader)) for _ in range(2))), 1)
    return lambda: drain(batch for _ in range(epochs) for batch in reader)


def row_of(opened: Callable[[int], Any]) -> list[str]:
    with gil.seconds_inside(gil.KERNEL_CALLS) as inside, opened(THREADS) as reader:
        turn = _turn_of(reader)
        outside = [gil.share_outside(turn, inside) for _ in range(_TURNS)]
    with opened(1) as reader:
        turn = _turn_of(reader)
        turns = [(seconds_of(turn), *gil.beside_a_loop(turn)) for _ in range(_TURNS)]
    lost, kept = zip(*((lost, alone / beside) for alone, beside, lost in turns), strict=True)
    return [f"{statistics.median(outside):.1%}", f"{statistics.median(lost):.1%}", f"{statistics.median(kept):.0%}"]


def report(work: Path) -> str:
    rows = [[name, *row_of(functools.partial(opened, work))] for name, opened in LARGE.items()]
    remove_packs(work)
    return table(["recipe", "outside the kernel", "a Python loop loses", "one thread keeps, beside that loop"], rows)
