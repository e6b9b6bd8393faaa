"""A sample's fields as a caller gets them: masks expanded from their runs, and keypoints without their partners."""

from typing import Any

import numpy as np

from packtool.errors import PackError
from packtool.pack import Field, Manifest
from packtool.pack.kinds import BOXES, IGNORE_INDEX, KEYPOINTS, MASK_RUNS, OBJECT_RUNS, RUN_KINDS, HasColumns
from packtool.pixels import Array, masks

ENCODED_KINDS = (*RUN_KINDS, KEYPOINTS)
_BLOCK = 1 << 22


def is_segmentation(manifest: Manifest) -> bool:
    """Then the pack's classes are those of its masks."""
    mask = manifest.fields.get("mask")
    return bool(mask and mask.kind == MASK_RUNS and "label" not in manifest.fields and not manifest.detection)


def fields_with_shapes(manifest: Manifest) -> list[str] | None:
    """A detection pack's usual fields, and then its objects' masks and keypoints. None if it has neither of those."""
    fields, usual_kinds = manifest.fields, {"masks": OBJECT_RUNS, "keypoints": KEYPOINTS}
    shapes = [name for name, kind in usual_kinds.items() if name in fields and fields[name].kind == kind]
    usual = ["image", BOXES, "label"] if "label" in fields else ["image", BOXES]
    return usual + shapes if manifest.detection and shapes else None


def ignore_index_of(manifest: Manifest) -> int:
    return IGNORE_INDEX if manifest.recipe.ignore_index is None else manifest.recipe.ignore_index


def dtype_and_shape(field: Field, manifest: Manifest) -> tuple[str, tuple[int | None, ...]]:
    """Of the values that `value_of` gives."""
    size = manifest.image.size or (None, None)
    if field.kind in RUN_KINDS:
        return ("int64", size) if field.kind == MASK_RUNS else ("uint8", (None, *size))
    return field.dtype, (*field.shape[:-1], 3) if field.kind == KEYPOINTS else field.shape


def value_of(data: HasColumns, name: str, index: int) -> Any:
    kind, value = data.manifest.fields[name].kind, data.column(name)[index]
    if kind not in RUN_KINDS:
        return without_partners(value) if kind == KEYPOINTS else value
    planes = () if kind == MASK_RUNS else (len(data.column(BOXES)[index]),)
    found = masks.expanded(value, (*planes, *data.sizes[index].tolist()), "uint8" if planes else "int64")
    if found is None:
        raise PackError(f"{data}, sample {index:,}: {masks.NOT_COVERED}. Run packtool verify.")
    return found


def without_partners(keypoints: Array) -> Array:
    return np.ascontiguousarray(keypoints[..., :3])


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
