"""Samples whose stored pixels are the same, found by the 64-bit digests that conversion wrote."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, PackError, warn
from packtool.pack import older
from packtool.pack.pack import Pack
from packtool.pack.samples import picture_keys, stored_bytes
from packtool.pack.usual_fields import is_segmentation
from packtool.storage.checksum import digest
from packtool.stores import Store


class LazyList:
    """A list whose items are made as they are asked for: a million samples may all be duplicates."""

    def __init__(self, keys: Array, item: Callable[[int], Any]) -> None:
        self._keys, self._item = keys, item

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return (self._item(int(key)) for key in self._keys)


def _label(pack: Pack, index: int) -> Any:
    if is_segmentation(pack.manifest):
        return f"mask {digest(pack.column('mask')[index]):016x}"[:13]
    if "label" not in pack.manifest.fields:
        return None
    label = np.asarray(pack.column("label")[index])
    if label.dtype.kind != "i" or label.ndim > 1:
        return label.tolist()
    classes = pack.manifest.classes or ()
    names = [classes[each] if 0 <= each < len(classes) else str(each) for each in label.ravel().tolist()]
    return sorted(names) if label.ndim else names[0]


def within(pack: Pack) -> LazyList:
    """Each group of equal images, those with different labels first."""
    keys, names = picture_keys(pack)[:, 0], pack.column("name")
    order = np.argsort(keys, kind="stable")
    edges = np.flatnonzero(np.r_[True, keys[order][1:] != keys[order][:-1], True])
    groups, differ = np.flatnonzero(np.diff(edges) > 1), np.zeros(len(edges), bool)
    for at in groups:
        first = _label(pack, int(order[edges[at]]))
        differ[at] = any(_label(pack, int(index)) != first for index in order[edges[at] + 1 : edges[at + 1]])

    def group(at: int) -> dict[str, Any]:
        indices = order[edges[at] : edges[at + 1]]
        return {
            "indices": LazyList(indices, int),
            "names": LazyList(indices, names.__getitem__),
            "labels": LazyList(indices, lambda index: _label(pack, index)),
            "labels_differ": bool(differ[at]),
        }

    return LazyList(groups[np.lexsort((order[edges[groups]], ~differ[groups]))], group)


def _other_store(pack: Pack) -> Store | None:
    try:
        return older.store_of(pack.recipe, stored_bytes(Pack(pack.folder.path), 0))
    except (PackError, BadImage):  # the digests alone will do, with shards that are damaged or elsewhere
        return None


def leaks(pack: Pack, other: Pack) -> LazyList:
    """Each sample that the other pack has too, with its first twin there."""
    looks = ["resize", "crop", "size", "fit", "interpolation", "channels", "dtype", "store", "quality", "exif"]
    looks += ["shrink_only", "subsampling", "fast_decode"]
    if pack.recipe.normalized:
        looks += ["mean", "std", "value_range"]
    if differing := [name for name in looks if getattr(pack.recipe, name) != getattr(other.recipe, name)]:
        warn(
            f"{pack} and {other} were converted with another {', '.join(differing)}, so one picture has "
            "other pixels in each, and leaks go unseen. Convert both with the same options."
        )
    elif pack.recipe.store == "jpeg" and _other_store(pack) != _other_store(other):
        warn(
            f"Of {pack} and {other}, one was made by a packtool that wrote JPEG without restart markers, so one "
            "picture has other bytes in each, and leaks go unseen. Convert the older one again."
        )
    keys, other_keys = picture_keys(pack), picture_keys(other)
    theirs, firsts = np.unique(other_keys, return_index=True)
    nearest = np.minimum(theirs.searchsorted(keys), len(theirs) - 1)
    is_shared = theirs[nearest] == keys
    names, other_names = pack.column("name"), other.column("name")

    def leak(index: int) -> dict[str, Any]:
        twin = int(firsts[nearest[index, is_shared[index].argmax()]]) // other_keys.shape[1]
        return {"index": index, "name": names[index], "other_index": twin, "other_name": other_names[twin]}

    return LazyList(np.flatnonzero(is_shared.any(axis=1)), leak)
