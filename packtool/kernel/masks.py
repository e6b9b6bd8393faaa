"""Masks as runs: rows of (length, value), along each row of each plane in turn. The kernel draws them from those."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from packtool import kernel
from packtool.arrays import Array
from packtool.kernel.program import Program

_LONGEST_RUN, _BLOCK = 0xFFFF, 1 << 22
NOT_COVERED = "its mask does not cover its image"


def runs_of(planes: Iterable[Array]) -> Array:
    """uint16, unless a value needs int32."""
    parts = [np.zeros((0, 2), np.int64)]
    for values in map(np.ravel, planes):
        begins = np.empty(len(values), bool)
        np.not_equal(values[1:], values[:-1], out=begins[1:])
        begins[::_LONGEST_RUN] = True
        starts = np.flatnonzero(begins)
        parts.append(np.stack([np.diff(starts, append=len(values)), values[starts].astype(np.int64)], axis=1))
    runs = np.concatenate(parts)
    return runs.astype(np.uint16 if 0 <= runs.min(initial=0) <= runs.max(initial=0) <= 0xFFFF else np.int32)


def expanded(runs: Array, shape: tuple[int, ...], dtype: str) -> Array | None:
    """None if the runs don't fill this shape."""
    lengths = runs[:, 0].astype(np.int64).clip(0)
    return np.repeat(runs[:, 1].astype(dtype), lengths).reshape(shape) if lengths.sum() == np.prod(shape) else None


class MaskTask(NamedTuple):
    """Some samples' masks. `spans` has int64 rows of (first run, end of its runs, planes).

    Only the planes where `kept` is true are drawn, one after another. `fill` is the value of padding.
    """

    runs: Array
    spans: Array
    program: Program
    kept: Array
    fill: int


class Undrawn(NamedTuple):
    """Masks that are left for a pool's threads. `out` is as for `draw`, and `indices` name the samples."""

    task: MaskTask
    out: Array
    indices: Array


def _for_native(task: MaskTask, out: Array, path: str = "") -> tuple[object, ...]:
    tables, runs = task.program.for_each(len(task.spans)).tables, (task.runs, task.runs.dtype == np.int32)
    return kernel.path_number(path), *runs, task.spans, tables, task.kept, out.itemsize > 1, task.fill, out


def draw(task: MaskTask, out: Array, path: str = "") -> None:
    """`out` is flat, and int64 for class ids or else uint8. Raises DamagedSampleError."""
    kernel.checked(kernel.native.draw_masks, kernel.scratch(), _for_native(task, out, path))


def start(task: MaskTask, out: Array, inbox: object) -> object:
    """The same as a job. See kernel.Drawing."""
    return kernel.checked(kernel.native.start_masks, inbox, _for_native(task, out))


def pixels_by_value(runs: Array) -> dict[int, int]:
    """How many pixels have each value, in the order of the values. `runs` may be flat."""
    totals: dict[int, int] = {}
    runs = runs.reshape(-1, 2)
    for first in range(0, len(runs), _BLOCK):
        lengths, values = runs[first : first + _BLOCK].T
        found, numbers = np.unique(values, return_inverse=True)
        for value, pixels in zip(found.tolist(), np.bincount(numbers, lengths).tolist(), strict=True):
            totals[value] = totals.get(value, 0) + int(pixels)
    return dict(sorted(totals.items()))
