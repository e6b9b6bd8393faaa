"""Among the named arrays of an HDF5, .npz or .mat file: which are images, of which split, and which their labels."""

import math
import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from packtool.amounts import format_bytes
from packtool.arrays import Array
from packtool.errors import SourceError, printable, some
from packtool.images import bands
from packtool.sources.files.text import RAISE_LIMIT
from packtool.sources.formats.arrays.flat_images import square_side
from packtool.sources.formats.mnist import labels_of
from packtool.sources.report import Report
from packtool.sources.vocabulary import split_in
from packtool.storage.place import Place

_NO_LABELS = r"(?<!class_)(?<!label_)(?<![a-z])(?:ids?|index|indices|files?|filenames?|paths?)$"
CLASS_KEYS = ("classes", "class_names", "list_classes", "label_names")


def text_of(value: Any) -> str:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)


def is_planar(place: Place, key: str, shape: tuple[int, ...], axes: str | None, keeps_bands: bool) -> bool:
    """Whether an array of images is NCHW. `axes` is the option."""
    if len(shape) == 3:
        return False
    has_its_shape = f"{place}: {printable(key)} has the shape {shape}"
    counts = {"NHWC": shape[3], "NCHW": shape[1]} if len(shape) == 4 else {}
    fitting = [name for name, count in counts.items() if count in (1, 3, 4)]
    if keeps_bands and counts:
        axis = bands.channel_axis(shape[1:])
        if axes or axis is not None:
            fitting = [axes or ("NCHW" if axis == 0 else "NHWC")]
        fitting = [name for name in fitting or counts if counts.get(name, math.inf) <= bands.MOST_BANDS]
    if axes in fitting or (len(fitting) == 1 and not axes):
        return (axes or fitting[0]) == "NCHW"
    if len(fitting) == 2:
        raise SourceError(f"{has_its_shape}, which may be NHWC or NCHW. Pass --axes.")
    wanted = f"{has_its_shape}, and images are {axes or 'NHW, NHWC or NCHW'} with"
    if keeps_bands:
        raise SourceError(f"{wanted} at most {bands.MOST_BANDS} bands. --axes says which axis counts those.")
    raise SourceError(f"{wanted} 1, 3 or 4 channels. With --color all they may have up to {bands.MOST_BANDS}.")


def is_list_of_classes(names: Any, count: int) -> bool:
    """As against one name for each sample, which would repeat."""
    is_text = getattr(names, "ndim", 0) == 1 and names.dtype.kind in "OSU" and 0 < len(names) < 1 << 26
    return is_text and (len(names) != count or len(set(map(text_of, names[()]))) == count)


def _words(key: str) -> str:
    """trainX and ytest as words apart."""
    return re.sub(r"(training|train|testing|test|validation|valid|val(?!ue))", r"_\1_", key.lower())


def is_a_key_of_labels(key: str) -> bool:
    return bool(re.search(r"(?<![a-z])(?:labels?|targets?|y)(?![a-z]|_names)", _words(key)))


def labels_for(
    place: Place, key: str, datasets: Mapping[str, Any], others: list[str], report: Report, axis: int = 0
) -> str | None:
    """The key of the labels of the images `key`, which `axis` counts. `others` are no labels."""
    count, split = datasets[key].shape[axis], split_in(_words(key))
    own = {
        name: each for name, each in datasets.items()
        if name not in others and split_in(_words(name)) in ("", split) and not re.search(_NO_LABELS, _words(name))
        and not (posixpath.basename(name) in CLASS_KEYS and is_list_of_classes(each, count))
    }  # fmt: skip
    fitting = [name for name, each in own.items() if 1 <= each.ndim <= 2 and count in each.shape]
    named = list(filter(is_a_key_of_labels, own))
    candidates = [name for name in fitting if name in named] or named or fitting
    if len(candidates) > 1:
        raise SourceError(f"{place}: the labels could be any of {some(candidates, 12)}. Pass --labels KEY.")
    if candidates and not named:
        report.note(
            f"{place}: {printable(candidates[0])} is taken as the labels of {printable(key)}. --labels KEY settles it."
        )
    elif not candidates and len(datasets) > len({*others}):
        report.note(f"{place}: nothing looks like the labels of {printable(key)}, so its pack has none. See --labels.")
    return next(iter(candidates), None)


def keys_of_images(arrays: Mapping[str, Any], maybe_by_columns: Collection[str] = ()) -> list[str]:
    """Rows of pixels count only where nothing has the axes of images. MATLAB may have a column for each image."""
    numeric = {key: each for key, each in arrays.items() if each.dtype.kind in "biuf"}
    flat = [
        key
        for key, each in numeric.items()
        if each.ndim == 2 and min(each.shape) > 1 and not is_a_key_of_labels(key)
        if square_side(each.shape[1]) or (key in maybe_by_columns and square_side(each.shape[0]))
    ]
    return [key for key, each in numeric.items() if each.ndim in (3, 4)] or flat


def splits_of_images(
    place: Place, arrays: Mapping[str, Any], candidates: list[str], images: str | None, labels: str | None
) -> dict[str, str]:
    """The key of each split's images. `images` and `labels` are the keys that the user gave."""
    keys = [images] if images else candidates
    if not keys:
        shapes = [f"{key} {each.shape}".strip() for key, each in arrays.items()]
        raise SourceError(
            f"{place} has no dataset of images, with 3 or 4 axes or with a square image in each row. It has "
            f"{some(shapes, 20) or 'none'}. If rows are images of another shape, save them as N x H x W."
        )
    names = [split_in(_words(key)) or ("extra" if "extra" in key else "") for key in keys]  # SVHN has that split
    if len(keys) > 1 and (labels or not all(names) or len(set(names)) < len(keys)):
        raise SourceError(f"{place}: the images could be any of {some(keys, 12)}. Pass --images KEY.")
    return dict(zip(names, keys, strict=True))


def _labels_and_classes(values: Array, where: str) -> tuple[Array, list[str] | None]:
    """Names become their indices among the sorted names."""
    if values.dtype.kind in "biuf":
        return labels_of(values), None
    if values.dtype.kind not in "OSU" or values.ndim != 1 or not all(isinstance(each, str | bytes) for each in values):
        raise SourceError(f"{where} holds {values.dtype}, and labels are numbers or names.")
    names = [text_of(value) for value in values]
    classes = sorted(set(names))
    index_of = {name: index for index, name in enumerate(classes)}
    return np.array([index_of[name] for name in names]), classes


def read_labels(array: Any, count: int, limit_bytes: int, where: str) -> tuple[Array, list[str] | None]:
    """A label for each of `count` images, and the classes' names if the labels are names."""
    is_row = array.shape[1:] == (count,) != array.shape[:1]  # as MATLAB writes
    if array.shape[:1] != (count,) and not is_row:
        raise SourceError(f"{where} has labels of the shape {array.shape}, and there are {count:,} images.")
    if array.nbytes > limit_bytes:
        raise SourceError(f"{where} holds more labels than the limit of {format_bytes(limit_bytes)}.{RAISE_LIMIT}")
    values = array[()]
    return _labels_and_classes(values.reshape(-1) if values.size == count else values.T if is_row else values, where)


def report_unused(
    kind: str, arrays: Mapping[str, Any], used: Collection[str], candidates: list[str], report: Report
) -> None:
    """One that may hold images, labels or splits is a doubt, unless the user has named those."""
    options = report.options
    counts = {arrays[key].shape[0] for key in used if key in arrays and arrays[key].ndim}
    for key in sorted(arrays.keys() - used):
        report.leave_out(kind, [key], shown=20)
        is_for_each = arrays[key].ndim and arrays[key].shape[0] in counts
        if re.search(r"split|(?:train|val|test)\w*(?:idx|ind|ids)", key.lower()):
            cause = f"{printable(key)} may give the splits, and is not read. For those, pass indices= to the Reader."
        elif (key in candidates and not options.images) or (
            is_for_each and re.search("mask|box", key.lower()) and not (options.labels or options.images)
        ):
            cause = (
                f"{printable(key)} may hold images or their targets, and would be left out. Choose with --images and "
                "--labels."
            )
        else:
            continue
        report.doubt(cause)
