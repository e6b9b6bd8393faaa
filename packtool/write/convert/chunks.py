"""Many samples' values of one column, held flat until the pack's columns are written."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.pack.encoding import encode_text

SIZES, LENGTHS, DIGESTS = "/sizes", "/lengths", "/digests"  # no field's name has a slash
ROLE_DIGESTS = "/roles"
PSNRS = "/psnrs/"  # and then a role. In hundredths of a dB, so that their sum does not depend on its order
KEPT = "/kept"  # for each of the source's boxes, whether it is left


class ColumnChunk(NamedTuple):
    """`shapes` has a row for each sample, and no columns if each is one number."""

    values: Array
    shapes: Array
    is_text: bool = False

    def shapes_in(self, axes: int) -> Array:
        """Among lists, a lone number is a list of one."""
        return self.shapes if self.shapes.shape[1] == axes else np.ones((len(self.shapes), axes), np.int32)


def common_dtype(parts: Iterable[Array]) -> Any:
    """Small whole numbers among floats take the floats' dtype, and an empty list has no say."""
    arrays = list(parts)
    dtypes = {each.dtype for each in arrays if each.size} or {arrays[0].dtype}
    if any(each.dtype.kind in "iu" and each.size and np.abs(each).max() > 2048 for each in arrays if len(dtypes) > 1):
        return np.result_type(*dtypes)
    return np.result_type(*({dtype for dtype in dtypes if dtype.kind == "f"} or dtypes)).newbyteorder("=")


def chunk_of(values: Sequence[Any]) -> ColumnChunk:
    if isinstance(values[0], str):
        texts = [encode_text(text) for text in values]
        return ColumnChunk(
            np.frombuffer(b"".join(texts), np.uint8), np.array([len(text) for text in texts], np.int32)[:, None], True
        )
    if all(type(value) is int for value in values):
        return fixed(np.array(values, np.int64))
    arrays = [np.asarray(value, np.int64 if type(value) is int else None) for value in values]
    axes = max(each.ndim for each in arrays)
    shapes = np.array([each.shape or (1,) * axes for each in arrays], np.int32).reshape(len(arrays), axes)
    return ColumnChunk(
        np.concatenate([each.ravel() for each in arrays], dtype=common_dtype(arrays), casting="unsafe"), shapes
    )


def fixed(rows: Array) -> ColumnChunk:
    return ColumnChunk(rows.ravel(), np.tile(np.array(rows.shape[1:], np.int32), (len(rows), 1)))


def joined(parts: list[ColumnChunk]) -> ColumnChunk:
    axes, dtype = max(part.shapes.shape[1] for part in parts), common_dtype(part.values for part in parts)
    values = np.concatenate([part.values for part in parts], dtype=dtype, casting="unsafe")
    return ColumnChunk(values, np.concatenate([part.shapes_in(axes) for part in parts]), parts[0].is_text)


def extremes(chunk: ColumnChunk) -> ColumnChunk:
    """A few values and shapes that have the same dtype, least and greatest as all of them."""
    values = (
        np.array([chunk.values.min(), chunk.values.max()], chunk.values.dtype) if chunk.values.size else chunk.values
    )
    return ColumnChunk(values, np.stack([chunk.shapes.min(axis=0), chunk.shapes.max(axis=0)]), chunk.is_text)
