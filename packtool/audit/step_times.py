"""`packtool bench`: what each step adds to the time of a sample, on one core."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from packtool import augment
from packtool.augment.foreign.step import Foreign
from packtool.augment.pipeline import Pipeline
from packtool.augment.step import Step
from packtool.augment.target_rules import LimitBoxes
from packtool.images.moves import BoxLimits
from packtool.read.augmentation import Augmentation
from packtool.read.foreign_workers import in_a_worker
from packtool.read.memory import BatchMemory
from packtool.read.stages import InThisProcess, Stored, format_of, staged

T = TypeVar("T")
_ROUNDS, _MOST_SAMPLES, _MOST_PIXELS = 3, 128, 16 << 20
_UNWRITTEN = (
    LimitBoxes(BoxLimits()),
    augment.CenterCrop(1),
)  # the kernel makes the whole tile, and writes one pixel of it


def measure(augmentation: Augmentation) -> list[dict[str, Any]]:
    """A row for each step of each view, and one for the rest."""
    function = functools.partial(_rows, augmentation)
    return in_a_worker(function, augmentation.foreign) if augmentation.foreign else function()


def _rows(augmentation: Augmentation) -> list[dict[str, Any]]:
    data, count = augmentation.data, min(_MOST_PIXELS // max(augmentation.pixels) + 1, _MOST_SAMPLES)
    stored, rows = Stored.of(data, np.arange(count) * data.samples // count), []
    for number, view in enumerate(augmentation.views):
        if view.sibling and view.foreign:  # those steps run once, for the first
            continue
        timed, steps, before = (
            functools.partial(_seconds, augmentation, view, stored),
            view.steps.transforms,
            (0.0, 0.0),
        )
        for at, step in enumerate(steps):
            if any(leaf._erases for leaf in step._leaves()):  # it is part of the writing
                continue
            is_foreign = any(isinstance(leaf, Foreign) for leaf in step._leaves())
            now = timed(steps[: at + 1], is_written=False)
            rows.append((number, repr(step), is_foreign, now[1] - before[1] + is_foreign * (now[0] - before[0])))
            before = now
        rows.append((number, "normalising, erasing and writing", False, timed(steps, is_written=True)[1] - before[1]))
    return [
        {"view": view, "step": step, "foreign": is_foreign, "seconds": max(seconds, 0) / count}
        for view, step, is_foreign, seconds in rows
    ]


def _seconds(
    augmentation: Augmentation, view: Pipeline, stored: Stored, steps: list[Step], is_written: bool
) -> tuple[float, float]:
    """Up to the end of the last foreign step, and after it."""
    own, call, memory = dataclasses.replace(view, steps=augment.Compose(steps)), InThisProcess(), BatchMemory(1, 64)
    recipe = own.foreign[-1].after if own.foreign else stored.data.recipe
    if not is_written and not (own.foreign and recipe.normalized):
        own = dataclasses.replace(view, steps=augment.Compose([*steps, *_UNWRITTEN]))
    staging, found = _least(lambda: staged(own, stored, 0, np.arange(len(stored.indices)), call, memory.borrow))
    if not is_written and own.foreign and recipe.normalized:
        return staging, 0.0
    format = augmentation.format if is_written else format_of(recipe)
    return staging, _least(lambda: found.drawings["image"].arrays(format, memory.borrow)[0].shape)[0]


def _least(action: Callable[[], T]) -> tuple[float, T]:
    times = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return min(times), result


def text(rows: list[dict[str, Any]]) -> list[str]:
    has_views, lines = rows[-1]["view"] > 0, ["each step, in microseconds a sample on one core, counting its chance:"]
    for row in rows:
        view, step = f"view {row['view']}: " if has_views else "", row["step"]
        mark = "foreign" if row["foreign"] else ""
        lines.append(
            f"{row['seconds'] * 1e6:>10,.0f}  {mark:<7}  {view}{step if len(step) < 96 else step[:92] + ' ...'}"
        )
    return lines
