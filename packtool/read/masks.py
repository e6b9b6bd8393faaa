"""Draws a batch's masks from their runs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from packtool.errors import DamagedSampleError
from packtool.pack import kinds
from packtool.pack.samples import cause_of
from packtool.pack.targets import ignore_index_of
from packtool.pixels import Array, masks
from packtool.pixels.canvas import Size
from packtool.pixels.program import Program
from packtool.read.batches import BatchMemory
from packtool.read.uneven import borrowed

if TYPE_CHECKING:
    from packtool.read.data import Data


def bytes_of_a_pixel(data: "Data", name: str) -> int:
    """In a typical sample."""
    if data.manifest.fields[name].kind == kinds.MASK_RUNS:
        return 8
    return len(data.column(kinds.BOXES).values) // (4 * data.samples) + 1


def drawn(
    data: "Data", name: str, indices: Array, program: Program, kept: list[Array], size: Size | None,
    memory: BatchMemory, view: int,
) -> Any:  # fmt: skip
    """One int64 array for class masks of one `size`, or else a list. `kept` says which objects each sample has left."""
    column: Any = data.column(name)
    are_ids, count = column.field.kind == kinds.MASK_RUNS, len(indices)
    kept = [np.ones(1, bool)] * count if are_ids else kept
    planes = np.array(list(map(len, kept)))
    spans = np.stack([column.starts[indices] // 2, column.starts[indices + 1] // 2, planes], axis=1)
    shapes = np.column_stack([[np.count_nonzero(each) for each in kept], program.sizes]).astype(np.int64)
    ends, dtype = shapes.prod(axis=1).cumsum(), np.dtype(np.int64 if are_ids else np.uint8)
    out = borrowed(memory, (name, view), int(ends[-1]) * dtype.itemsize).view(dtype)
    fill = ignore_index_of(data.manifest) if are_ids else 0
    try:
        masks.draw(masks.MaskTask(column.values.reshape(-1, 2), spans, program, np.concatenate(kept), fill), out)
    except DamagedSampleError as error:
        raise cause_of(error, data, indices) from None
    if are_ids and size:
        return out.reshape(count, *size)
    parts = zip(np.split(out, ends[:-1]), shapes.tolist(), strict=True)
    return [values.reshape(shape[1:] if are_ids else shape) for values, shape in parts]
