"""Samples whose stored pixels are the same, found by the 64-bit digests that conversion wrote."""

from typing import Any

import numpy as np

from packtool.errors import warn
from packtool.pack.opened import Pack
from packtool.pixels.arrays import Array


def _keys(pack: Pack) -> Array:
    """A digest covers only the values, and a 2 x 8 image may have those of a 4 x 4 one."""
    keys: Array = pack.array(pack.manifest.image.digests) + pack.shapes[:, 0].astype(np.uint64) * np.uint64(
        0x9E3779B97F4A7C15
    )
    return keys


def _label(pack: Pack, index: int, classes: list[str]) -> Any:
    if "label" not in pack.manifest.fields:
        return None
    label = np.asarray(pack.column("label")[index])
    if label.dtype.kind != "i" or label.ndim > 1:
        return label.tolist()
    names = [classes[each] if 0 <= each < len(classes) else str(each) for each in label.ravel().tolist()]
    return sorted(names) if label.ndim else names[0]


def within(pack: Pack) -> list[dict[str, Any]]:
    """Each group of equal images, those with different labels first."""
    keys, classes, names = _keys(pack), pack.manifest.class_names(), pack.column("name")
    order = np.argsort(keys, kind="stable")
    edges = np.flatnonzero(np.r_[True, keys[order][1:] != keys[order][:-1], True])
    groups = []
    for at in np.flatnonzero(np.diff(edges) > 1).tolist():
        indices = order[edges[at] : edges[at + 1]].tolist()
        labels = [_label(pack, index, classes) for index in indices]
        differ = any(label != labels[0] for label in labels)
        groups.append(
            {
                "indices": indices,
                "names": [names[index] for index in indices],
                "labels": labels,
                "labels_differ": differ,
            }
        )
    return sorted(groups, key=lambda group: (not group["labels_differ"], group["indices"]))


def leaks(pack: Pack, other: Pack) -> list[dict[str, Any]]:
    """Each sample that the other pack has too, with its first twin there."""
    looks = ["resize", "crop", "size", "fit", "interpolation", "channels", "dtype", "store", "quality", "exif"]
    looks += ["mean", "std"] * pack.recipe.normalized
    if differing := [name for name in looks if getattr(pack.recipe, name) != getattr(other.recipe, name)]:
        warn(
            f"{pack.place} and {other.place} were converted with another {', '.join(differing)}, so one picture has "
            "other pixels in each, and leaks go unseen. Convert both with the same options."
        )
    keys, (theirs, firsts) = _keys(pack), np.unique(_keys(other), return_index=True)
    nearest = np.minimum(theirs.searchsorted(keys), len(theirs) - 1)
    names, other_names = pack.column("name"), other.column("name")
    twins = ((index, int(firsts[nearest[index]])) for index in np.flatnonzero(theirs[nearest] == keys).tolist())
    return [
        {"index": index, "name": names[index], "other_index": twin, "other_name": other_names[twin]}
        for index, twin in twins
    ]
